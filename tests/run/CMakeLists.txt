add_executable(run_probe probe.c)
target_link_libraries(run_probe PRIVATE MPI::MPI_C)
set_target_properties(run_probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_library(run_mock_driver SHARED mock_driver.c)
set_target_properties(run_mock_driver PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/mock)

function(add_run_test name)
  weir_add_test(NAME run-${name} LABELS ${ARGN}
    ENV TEST_RUN=$<TARGET_FILE:weir-run> TEST_PROBE=$<TARGET_FILE:run_probe>
        TEST_MOCK_DRIVER=$<TARGET_FILE_DIR:run_mock_driver>
    COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/test_${name}.py)
endfunction()

add_run_test(placement host)
add_run_test(usage host)
add_run_test(launch host)
add_run_test(launchers host)
add_run_test(mps host)
add_run_test(two_hosts host)
add_run_test(slurm slurm)
add_run_test(gpu gpu)
