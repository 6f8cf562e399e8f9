get_property(libraries GLOBAL PROPERTY WEIR_LIBRARIES)
list(JOIN libraries "|" libraries)
list(GET MPI_C_LIBRARIES 0 mpi_library)

function(add_install_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "" "LABELS;UNDER")
  weir_add_test(NAME install-${name} LABELS install ${test_LABELS} TIMEOUT 900
    ENV TEST_BUILD=${PROJECT_BINARY_DIR} TEST_LIBRARIES=${libraries} TEST_MPI=${WEIR_MPI_NAME}
        TEST_MPICC=${WEIR_MPICC} TEST_MPI_LIBRARY=${mpi_library} TEST_VERSION=${PROJECT_VERSION}
    COMMAND ${test_UNDER} python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/test_${name}.py)
endfunction()

# Programs that are not sanitized themselves cannot load a sanitized library.
if(NOT WEIR_SANITIZE)
  add_install_test(exports)
  add_install_test(other_mpi)
  add_install_test(options)
  add_install_test(builds LABELS variant)
  add_install_test(tree UNDER ${CMAKE_CURRENT_SOURCE_DIR}/with_moved_tree ${PROJECT_BINARY_DIR})
endif()
weir_add_test(NAME install-manuals LABELS install
  COMMAND python3 -B ${PROJECT_SOURCE_DIR}/scripts/manuals.py --check ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
