# A distribution's matplotlib is for its own Python, which need not be the first on the path.
set(python python3)
execute_process(COMMAND /usr/bin/python3 -c "import matplotlib" RESULT_VARIABLE lacks ERROR_QUIET)
if(NOT lacks)
  set(python /usr/bin/python3)
endif()

foreach(name readers labels nccl_tests spreadsheets output plots waiting cliffs growth)
  weir_add_test(NAME report-${name} LABELS python
    ENV TEST_REPORT=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/weir-report
        TEST_BENCH=$<TARGET_FILE:weir-bench>
    COMMAND ${python} -B ${CMAKE_CURRENT_SOURCE_DIR}/test_${name}.py)
endforeach()
