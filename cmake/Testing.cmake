set(WEIR_TEST_SLOWDOWN 1 CACHE STRING "A factor for the tests' deadlines, on a slow machine")

# All that the tests labelled `threads` run, so that TSan's build can leave out the rest.
add_custom_target(threads-programs)

# weir_add_test(NAME name RANKS n [ENV VAR=value...] [LABELS label...] [TIMEOUT seconds]
#               COMMAND program args...)
#
# Runs the program on n ranks through tests/launch. Without RANKS the command runs as it is, and
# finds the launcher in $TEST_LAUNCH. A test shows as skipped if it exits with 77, or if it is a
# Python file that skips a case. So a case that is not meant for a job is left undefined there.
#
# CI runs a test labelled `any-mpi` only under ASan, on MPICH, and one labelled `many-ranks` only in
# the plain build, on Open MPI. Only Open MPI's split jobs use TCP, so one labelled `tcp` runs in
# both. CI leaves out a `variant`, whose cases another job runs with other ranks or memory.
# Together, the tests labelled `gpu-quick` launch each of the library's kernels and take each path.
function(weir_add_test)
  cmake_parse_arguments(PARSE_ARGV 0 test "" "NAME;RANKS;TIMEOUT" "ENV;LABELS;COMMAND")
  set(launch ${PROJECT_SOURCE_DIR}/tests/launch)
  if(NOT test_TIMEOUT)
    set(test_TIMEOUT 300)
  endif()
  math(EXPR test_TIMEOUT "${test_TIMEOUT} * ${WEIR_TEST_SLOWDOWN}")
  if(test_RANKS)
    list(PREPEND test_COMMAND ${launch} ${test_RANKS})
  endif()
  # Tests run side by side, but those on the GPU would compete for its memory and its time.
  set(lock "")
  if(gpu IN_LIST test_LABELS)
    list(PREPEND test_COMMAND ${PROJECT_SOURCE_DIR}/tests/with_gpu)
    set(lock gpu)
  elseif(large IN_LIST test_LABELS)
    list(PREPEND test_COMMAND ${PROJECT_SOURCE_DIR}/tests/if_large)
    set(lock memory)
  endif()
  if(test_RANKS GREATER 3)
    list(APPEND test_LABELS many-ranks)
  endif()
  if(test_ENV MATCHES WEIR_RANKS_PER_NODE AND NOT test_ENV MATCHES TEST_NET
     AND host IN_LIST test_LABELS)
    list(APPEND test_LABELS between-nodes)
  endif()
  if(test_LABELS MATCHES "many-ranks|tcp" OR NOT host IN_LIST test_LABELS)
    list(REMOVE_ITEM test_LABELS any-mpi)
  endif()
  math(EXPR last_resort "${test_TIMEOUT} + 15")
  list(APPEND test_ENV
    TEST_LAUNCH=${launch} TEST_MPIEXEC=${WEIR_MPIEXEC} TEST_DEADLINE=${test_TIMEOUT})
  if(WEIR_MPI_IS_MPICH)
    list(APPEND test_ENV TEST_PRELOAD=$<TARGET_FILE:mpich_preload>)
  endif()
  if(threads IN_LIST test_LABELS)
    string(REGEX MATCHALL "TARGET_FILE:[^>]+" programs "${test_COMMAND};${test_ENV}")
    list(TRANSFORM programs REPLACE TARGET_FILE: "")
    add_dependencies(threads-programs ${programs})
  endif()
  add_test(NAME ${test_NAME} COMMAND ${test_COMMAND})
  set_tests_properties(${test_NAME} PROPERTIES RESOURCE_LOCK "${lock}"
    ENVIRONMENT "${test_ENV}" LABELS "${test_LABELS}" TIMEOUT ${last_resort} SKIP_RETURN_CODE 77)
  # Python's unittest exits with 0 when it has skipped a case, and says this only if none failed.
  set_tests_properties(${test_NAME} PROPERTIES SKIP_REGULAR_EXPRESSION "\nOK \\(skipped=")
  # UCX says this of a message that MPI_Finalize finds unreceived.
  set_tests_properties(${test_NAME} PROPERTIES FAIL_REGULAR_EXPRESSION "was not matched")
endfunction()
