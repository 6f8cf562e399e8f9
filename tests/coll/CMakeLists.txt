add_executable(coll-tests aborts.c first_call.c late.c links.c memory.c nodes.c single_copies.c stress.c
  ../library/collective_case.c)
target_link_libraries(coll-tests PRIVATE harness)
set_target_properties(coll-tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# coll_test(NAME RANKS n SUITES suite... [ENV VAR=value...] [GPU])
# A test on the simulated GPU, and with GPU one on the real GPU too. Kernels spin in both.
function(coll_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "GPU" "RANKS" "SUITES;ENV")
  set(job RANKS ${test_RANKS} TIMEOUT 300 COMMAND $<TARGET_FILE:coll-tests> ${test_SUITES})
  weir_add_test(NAME coll-${name}-sim LABELS host any-mpi
    ENV TEST_SIM=${test_RANKS} WEIR_GPU_WAIT=kernel ${test_ENV} ${job})
  if(test_GPU)
    weir_add_test(NAME coll-${name}-gpu LABELS gpu gpu-quick
      ENV TEST_GPU=1 WEIR_GPU_WAIT=kernel ${test_ENV} ${job})
  endif()
endfunction()

coll_test(registered RANKS 3 SUITES single_copies late aborts giving_back ENV TEST_LINKS=nvlink GPU)
coll_test(first-call RANKS 3 SUITES first_call GPU)
coll_test(split RANKS 2 SUITES aborts_between_nodes ENV WEIR_RANKS_PER_NODE=1)
coll_test(pushes-split RANKS 3 SUITES pushes ENV TEST_LINKS=pcie WEIR_RANKS_PER_NODE=2)
coll_test(islands RANKS 4 SUITES islands ENV TEST_LINKS=islands GPU)
coll_test(islands-split RANKS 6 SUITES sums_round_as_they_do_on_the_cpu
  ENV TEST_LINKS=islands WEIR_RANKS_PER_NODE=5)
coll_test(one-way RANKS 3 SUITES islands ENV TEST_LINKS=one-way)
coll_test(wide-node RANKS 17 SUITES wide_node)
set_property(TEST coll-wide-node-sim PROPERTY LABELS host many-ranks)
coll_test(nodes RANKS 4 SUITES nodes ENV WEIR_RANKS_PER_NODE=2 GPU)
coll_test(stress-split RANKS 5 SUITES stress ENV WEIR_RANKS_PER_NODE=2 TEST_BUSY_RANK=4)
