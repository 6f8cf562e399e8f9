add_executable(net-tests channel.c contract.c gpudirect_aborts.c gpudirect_fixture.c
  gpudirect_messages.c gpudirect_objects.c gpudirect_setup.c messages.c stopped.c windows.c)
target_link_options(net-tests PRIVATE LINKER:--wrap=PMPI_Isend LINKER:--wrap=PMPI_Testsome
  LINKER:--wrap=weir_net_send)
target_link_libraries(net-tests PRIVATE harness)
set_target_properties(net-tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# A new transport gets a job like net-mpi.
set(program $<TARGET_FILE:net-tests>)
set(split WEIR_RANKS_PER_NODE=1)
library_test(net-mpi RANKS 2 SUITES net channel far_windows trips ENV ${split} WEIR_NET=mpi
  ON sim LABELS tcp)
library_test(net-shuffled RANKS 3 SUITES net breaches channel far_windows ENV ${split} TEST_NET=1
  ON sim LABELS threads)
# Open MPI gets a low eager limit, as it has on other networks.
library_test(stopped-peer RANKS 3 SUITES stopped_peer ENV ${split} OMPI_MCA_btl_tcp_eager_limit=4096
  OMPI_MCA_btl_tcp_rndv_eager_limit=4096 ON sim LABELS tcp)

# GPUDirect RDMA. On a real GPU the adapter's stream must not share a hardware queue with a wait.
set(direct ${split} WEIR_GPUDIRECT=1 TEST_NET=5 CUDA_DEVICE_MAX_CONNECTIONS=32)
library_test(gpudirect-flushed RANKS 2 SUITES gpudirect adapter cached late_abort
  ENV ${direct} TEST_ADAPTER=unordered ON sim)
library_test(gpudirect-blocked RANKS 2 SUITES blocked_free ENV ${direct} TEST_ADAPTER=unordered
  ON sim LABELS threads)
library_test(gpudirect-ordered RANKS 3 SUITES gpudirect silent_adapter
  ENV ${direct} TEST_ADAPTER=ordered TEST_LINKS=pcie ON sim)
library_test(gpudirect RANKS 2 SUITES gpudirect adapter ENV ${direct} TEST_ADAPTER=unordered ON gpu)
library_test(gpudirect-trials RANKS 3 SUITES trials ENV ${direct} TEST_ADAPTER=unordered ON sim)
library_test(gpudirect-on-mpi RANKS 2 SUITES no_gpudirect ENV ${split} WEIR_GPUDIRECT=1
  WEIR_NET=mpi ON sim gpu)

# The library's own suites, on the transport that takes every liberty.
set(program $<TARGET_FILE:library-tests>)
set(objects plans windows)
library_test(shuffled RANKS 2 SUITES messages errors ${objects} collectives GPU_SUITES nodes
  ENV ${split} TEST_NET=2)
library_test(shuffled RANKS 4 SUITES model halos disagreements staged
  ENV WEIR_RANKS_PER_NODE=2 TEST_NET=3 TEST_ROUNDS=8 ON sim)
library_test(unfinished-shuffled RANKS 2 SUITES unfinished ENV ${split} TEST_NET=4 ON host)

if(WEIR_HAVE_CUDA)
  library_test(gpudirect-library RANKS 2 SUITES messages ${objects} collectives kernels
    ENV ${direct} TEST_ADAPTER=unordered ON gpu)
endif()
library_test(doorbell-library RANKS 3 SUITES ${objects} ON sim LABELS variant
  ENV WEIR_RANKS_PER_NODE=2 WEIR_DOORBELL=1 WEIR_GPU_WAIT=kernel TEST_NET=6)
library_test(doorbell-varying RANKS 2 SUITES plan_model binding reversal device_counts ON sim
  ENV ${split} WEIR_DOORBELL=1 WEIR_GPU_WAIT=kernel TEST_NET=7 TEST_PLAN_MODELS=6)
if(WEIR_DOORBELL)
  library_test(doorbell-library RANKS 2 SUITES ${objects} ENV ${split} WEIR_DOORBELL=1 WEIR_NET=ucx
    ON gpu)
endif()

if(WEIR_HAVE_UCX)
  include(ucx.cmake)
endif()
