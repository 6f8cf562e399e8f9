if(NOT WEIR_PYTHON)
  foreach(name ranks exits package)
    weir_add_test(NAME python-${name} LABELS python
      COMMAND sh -c "echo skipped: it needs WEIR_PYTHON=ON && exit 77")
  endforeach()
  return()
endif()

# It has libweir's soname, and a link with the driver's, so that it takes the places of both.
file(READ ${PROJECT_SOURCE_DIR}/src/weir.map exports)
string(REPLACE "local:" "sim_*; cu*;\nlocal:" exports "${exports}")
file(GENERATE OUTPUT sim_gpu.map CONTENT "${exports}")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/weir.map)
set(sim_folder ${CMAKE_CURRENT_BINARY_DIR}/sim)
add_library(python_sim_gpu SHARED sim_gpu.c)
target_link_libraries(python_sim_gpu PRIVATE harness weir_objects)
target_link_options(python_sim_gpu PRIVATE LINKER:-soname,$<TARGET_SONAME_FILE_NAME:weir>
  LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/sim_gpu.map)
set_target_properties(python_sim_gpu PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1 NO_SONAME ON
  LIBRARY_OUTPUT_DIRECTORY ${sim_folder})

# mpi4py's wheel would take the system's default MPI, and asks for MPICH by a name that Debian's lacks.
list(GET MPI_C_LIBRARIES 0 libmpi)
set(environment PYTHONPATH=${PROJECT_BINARY_DIR}/python MPI4PY_LIBMPI=${libmpi}
  OPENBLAS_NUM_THREADS=1)
if(WEIR_MPI_IS_MPICH)
  file(CREATE_LINK ${libmpi} ${CMAKE_CURRENT_BINARY_DIR}/libmpi.so.12 SYMBOLIC)
  list(APPEND environment LD_LIBRARY_PATH=${CMAKE_CURRENT_BINARY_DIR}:$ENV{LD_LIBRARY_PATH})
endif()
set(python ${Python_EXECUTABLE} -B)
set(cases ${python} ${CMAKE_CURRENT_SOURCE_DIR}/test_ranks.py)
set(example ${python} ${PROJECT_SOURCE_DIR}/examples/halo.py)

weir_add_test(NAME python-ranks RANKS 4 LABELS python ENV ${environment} COMMAND ${cases})
weir_add_test(NAME python-ranks-split RANKS 3 LABELS python variant
  ENV ${environment} WEIR_RANKS_PER_NODE=2 COMMAND ${cases})
weir_add_test(NAME python-ranks-sim RANKS 2 LABELS python
  ENV ${environment} TEST_ARRAYS=sim_cupy OMPI_MCA_opal_cuda_support=0
  COMMAND env LD_LIBRARY_PATH=${sim_folder}:${CMAKE_CURRENT_BINARY_DIR}
          LD_PRELOAD=$<TARGET_FILE:python_sim_gpu> ${cases})
weir_add_test(NAME python-ranks-torch-cpu RANKS 2 LABELS python variant
  ENV ${environment} TEST_ARRAYS=torch_cpu COMMAND ${cases})
weir_add_test(NAME python-example RANKS 2 LABELS python ENV ${environment} COMMAND ${example})
foreach(library cupy torch)
  weir_add_test(NAME python-ranks-${library} RANKS 2 LABELS gpu
    ENV ${environment} TEST_ARRAYS=${library} COMMAND ${cases})
  weir_add_test(NAME python-example-${library} RANKS 2 LABELS gpu ENV ${environment}
    COMMAND ${example} ${library})
  set_tests_properties(python-example-${library} PROPERTIES
    SKIP_REGULAR_EXPRESSION "No module named '${library}'")
endforeach()
foreach(name exits package)
  weir_add_test(NAME python-${name} LABELS python ENV ${environment} TEST_MPI=${WEIR_MPI_NAME}
    COMMAND ${python} ${CMAKE_CURRENT_SOURCE_DIR}/test_${name}.py)
endforeach()
