# The UCX transport, over TCP. Any other split job runs on it too, if WEIR_NET=ucx is set for ctest.
target_sources(net-tests PRIVATE ucx.c)
option(WEIR_TEST_VERBS "The tests will run on a verbs adapter, as in scripts/test-rdma" OFF)
set(ucx ${split} WEIR_NET=ucx)
set(program $<TARGET_FILE:net-tests>)
library_test(net-ucx RANKS 3 SUITES net channel far_windows stopped_peer ENV ${ucx} ON sim
  LABELS threads)
# The protocol that UCX takes on an RDMA adapter.
library_test(ucx-rendezvous RANKS 2 SUITES net ENV ${ucx} UCX_RNDV_THRESH=16k ON host)
library_test(ucx-gpudirect RANKS 2 SUITES ucx_gpu gpu_ends gpudirect
  ENV ${ucx} WEIR_GPUDIRECT=1 TEST_BAR=1 ON sim)

set(death ${PROJECT_SOURCE_DIR}/tests/faults/death.sh)
weir_add_test(NAME ucx-dead-peer LABELS host ENV ${ucx} WEIR_GPUDIRECT=1 TEST_BAR=1 TEST_SIM=1
  COMMAND ${death} 2 ${program} dead_peer)
# On verbs, UCX 1.13 may abort if an endpoint closes as it connects. 1.14 removed that assertion.
set_property(TEST ucx-dead-peer APPEND PROPERTY SKIP_REGULAR_EXPRESSION
  "ucp_request.c.*Assertion.*UCP_WIREUP_MSG_EP_REMOVED")
weir_add_test(NAME ucx-dead-node LABELS host ENV ${ucx}
  COMMAND ${death} 3 $<TARGET_FILE:fault-tests> lost_node)

# MPICH may be linked with UCX.
if(WEIR_MPI_IS_OPENMPI)
  add_library(old_ucx SHARED old_ucx.c)
  target_include_directories(old_ucx SYSTEM PRIVATE ${UCX_INCLUDE_DIR})
  set_target_properties(old_ucx PROPERTIES
    OUTPUT_NAME ucp SOVERSION 0 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/old_ucx)
  weir_add_test(NAME ucx-missing LABELS host ENV ${split}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/ucx_missing.sh ${program} $<TARGET_FILE_DIR:old_ucx>)
endif()

set(program $<TARGET_FILE:library-tests>)
library_test(ucx RANKS 2 SUITES messages errors ${objects} collectives
  ENV ${ucx} TEST_ONE_MPI_THREAD=1 ON host)
library_test(ucx RANKS 4 SUITES model halos ENV WEIR_RANKS_PER_NODE=2 WEIR_NET=ucx TEST_ROUNDS=8
  ON sim)

# Only an adapter refuses a key, and the cases for opening expect the loopback.
if(WEIR_TEST_VERBS)
  set(direct ${ucx} WEIR_GPUDIRECT=1 TEST_BAR=1)
  library_test(verbs-gpudirect RANKS 2 SUITES ${objects} errors collectives ENV ${direct} ON sim)
  set(program $<TARGET_FILE:net-tests>)
  library_test(verbs-keys RANKS 2 SUITES gpu_keys ENV ${direct} ON sim)
else()
  set(program $<TARGET_FILE:net-tests>)
  library_test(ucx-opening RANKS 2 SUITES ucx ENV ${ucx} ON host LABELS tcp)
endif()
