weir_add_test(NAME release-life LABELS host
  ENV TEST_LIFE=$<TARGET_FILE:weir-life> PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/life
  COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/test_life.py)
weir_add_test(NAME release-report LABELS python
  ENV TEST_REPORT=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/weir-report
      PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/report
  COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/test_report.py)
