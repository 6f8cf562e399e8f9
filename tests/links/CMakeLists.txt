add_executable(link-tests
  fences.c paths.c reads.c strictness.c workload.c ../library/collective_case.c)
target_link_libraries(link-tests PRIVATE harness)
set_target_properties(link-tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# link_test(NAME LINKS RANKS DEVICE PROGRAM suite... [ENV VAR=value...] [LABELS label...])
function(link_test name links ranks device program)
  cmake_parse_arguments(PARSE_ARGV 5 test "" "" "ENV;LABELS")
  set(sim_env TEST_SIM=${ranks})
  set(gpu_env TEST_GPU=1)
  set(sim_labels host any-mpi)
  set(gpu_labels gpu)
  weir_add_test(NAME ${name}-${links}-${ranks}-${device} RANKS ${ranks}
    LABELS ${${device}_labels} ${test_LABELS}
    ENV ${${device}_env} TEST_LINKS=${links} TEST_ROUNDS=12 TEST_REPLAYS=16 TEST_HEAD_ON_MIB=12
        ${test_ENV}
    COMMAND $<TARGET_FILE:${program}> ${test_UNPARSED_ARGUMENTS})
endfunction()

# These take too long under ASan.
set(suites library-tests messages memory streams plans halos windows collectives LABELS many-ranks)
link_test(suites nvlink 2 sim ${suites})
link_test(suites pcie 3 sim ${suites})
link_test(suites none 2 sim ${suites})
link_test(suites one-way 2 sim ${suites})
link_test(suites islands 4 sim ${suites})

link_test(links nvlink 2 sim link-tests link_paths pulls two_gpus)
link_test(links pcie 2 sim link-tests link_paths two_gpus strictness fences)
link_test(links pcie 3 sim link-tests pushes)
link_test(links one-way 3 sim link-tests link_paths)
link_test(links islands 4 sim link-tests link_paths)
link_test(stream-waits bridges 3 sim link-tests link_paths ENV WEIR_GPU_WAIT=stream)
link_test(links broken 2 sim link-tests link_paths)
weir_add_test(NAME survey-fences LABELS large TIMEOUT 900
  COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/survey_fences.py $<TARGET_FILE:link-tests>)

link_test(links pcie 2 gpu link-tests link_paths LABELS gpu-quick)
link_test(links nvlink 2 gpu link-tests link_paths)
link_test(links one-way 2 gpu link-tests link_paths)
link_test(links islands 4 gpu link-tests link_paths)
link_test(suites pcie 2 gpu library-tests messages memory halos windows collectives)
if(WEIR_HAVE_CUDA)
  weir_add_test(NAME links-preload-gpu LABELS gpu
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/preload.sh $<TARGET_FILE:virtual-gpus> $<TARGET_FILE:weir-info>)
endif()
