# Users' kernels. Each case runs on the real GPU, and with many threads a block on the simulated one.
enable_language(CXX)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(kernel-sim-tests on_sim.cpp proxy_calls.c tree.c ../library/plan_model.c
  ../sim/grid.c)
target_include_directories(kernel-sim-tests BEFORE PRIVATE ../sim/cuda)
target_compile_features(kernel-sim-tests PRIVATE cxx_std_17)
set_source_files_properties(on_sim.cpp PROPERTIES COMPILE_DEFINITIONS TEST_ON_SIM COMPILE_OPTIONS
  "-O1;-ffp-contract=off;-fno-strict-aliasing;-fno-exceptions;-fsanitize=thread")
target_link_libraries(kernel-sim-tests PRIVATE harness)
set(counted LINKER:--wrap=weir_net_send,--wrap=weir_net_put,--wrap=weir_net_get)
target_link_options(kernel-sim-tests PRIVATE ${counted})
if(WEIR_HAVE_CUDA)
  add_executable(kernel-gpu-tests adds.cu cg.cu collectives.cu plans.cu profile.cu
    ../library/plan_model.c)
  target_link_libraries(kernel-gpu-tests PRIVATE harness)
endif()

# As library_test, for both GPUs. Kernels take addresses as they are, hence TEST_BAR.
function(kernel_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "" "ENV;SUITES;RANKS;LABELS")
  set(arguments ${name} RANKS ${test_RANKS} SUITES ${test_SUITES} LABELS ${test_LABELS} ENV ${test_ENV})
  set(program $<TARGET_FILE:kernel-sim-tests>)
  library_test(${arguments} TEST_BAR=1 ON sim)
  if(WEIR_HAVE_CUDA)
    set(program $<TARGET_FILE:kernel-gpu-tests>)
    library_test(${arguments} ON gpu)
  endif()
endfunction()

set(suites adds plans collectives cg)
set(few TEST_PLAN_MODELS=3)
kernel_test(device-calls RANKS 1 SUITES ${suites} ENV ${few} LABELS variant)
kernel_test(device-calls RANKS 3 SUITES ${suites} types failures ENV ${few} TEST_LINKS=bridges
  LABELS gpu-quick)
kernel_test(device-calls-split RANKS 3 SUITES ${suites} ENV ${few} WEIR_RANKS_PER_NODE=2 TEST_LINKS=same)
kernel_test(device-calls-one-way RANKS 2 SUITES ${suites} ENV ${few} TEST_LINKS=one-way LABELS variant)
kernel_test(device-calls-stream-waits RANKS 2 SUITES ${suites} ENV ${few} WEIR_GPU_WAIT=stream
  LABELS variant)
kernel_test(device-calls-levels RANKS 10 SUITES collectives ENV WEIR_RANKS_PER_NODE=9 LABELS variant)
kernel_test(device-calls-hangs RANKS 2 SUITES hangs ENV WEIR_TIMEOUT=2)
weir_add_test(NAME device-calls-tree RANKS 1 LABELS host any-mpi
  COMMAND $<TARGET_FILE:kernel-sim-tests> tree)

# The doorbell: on the test transport's stand-in, and on the real GPU through UCX's lane cuda_ipc.
set(ringing WEIR_DOORBELL=1 WEIR_RANKS_PER_NODE=1 WEIR_GPU_WAIT=kernel)
set(program $<TARGET_FILE:kernel-sim-tests>)
library_test(doorbell RANKS 3 SUITES doorbell doorbell_faults ENV ${ringing} TEST_BAR=1 TEST_NET=1
  ON sim)
library_test(doorbell-on-mpi RANKS 2 SUITES no_doorbell ON sim
  ENV ${ringing} TEST_BAR=1 WEIR_NET=mpi TEST_REASON=WEIR_NET=ucx)
if(WEIR_DOORBELL)
  add_executable(doorbell-gpu-tests doorbell.cu doorbell_latency.cu proxy_calls.c)
  target_link_libraries(doorbell-gpu-tests PRIVATE harness)
  target_link_options(doorbell-gpu-tests PRIVATE ${counted})
  set(program $<TARGET_FILE:doorbell-gpu-tests>)
  library_test(doorbell RANKS 3 SUITES doorbell ENV ${ringing} WEIR_NET=ucx ON gpu LABELS gpu-quick)
  library_test(doorbell-without-lane RANKS 2 SUITES no_doorbell ON gpu
    ENV ${ringing} WEIR_NET=ucx UCX_TLS=^cuda_ipc,rc_gda "TEST_REASON=no lane")
endif()
