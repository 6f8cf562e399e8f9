if(NOT TARGET weir_fortran)
  weir_add_test(NAME fortran LABELS host COMMAND sh -c "echo no Fortran compiler; exit 77")
  return()
endif()
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(CMAKE_Fortran_PREPROCESS OFF)

# The harness has libweir's objects, so this takes the module's archive without libweir.
set(sources each_mode.f90 host.f90 rig.f90)
add_executable(fortran-tests cases.c ${sources})
add_dependencies(fortran-tests weir_fortran)
set_source_files_properties(${sources} PROPERTIES OBJECT_DEPENDS ${WEIR_FORTRAN_SOURCE})
get_target_property(module_folder weir_fortran Fortran_MODULE_DIRECTORY)
target_include_directories(fortran-tests PRIVATE ${module_folder})
target_compile_options(fortran-tests PRIVATE $<$<COMPILE_LANG_AND_ID:Fortran,GNU>:-O0;-Wno-compare-reals;-Wno-maybe-uninitialized>)
target_link_libraries(fortran-tests PRIVATE
  $<TARGET_FILE:weir_fortran> $<TARGET_NAME_IF_EXISTS:MPI::MPI_Fortran> harness)
set_target_properties(fortran-tests PROPERTIES LINKER_LANGUAGE Fortran)
set(program $<TARGET_FILE:fortran-tests>)
weir_add_test(NAME fortran-host RANKS 2 LABELS host COMMAND ${program} each_mode host)
weir_add_test(NAME fortran-sim RANKS 4 LABELS host ENV TEST_SIM=1 COMMAND ${program} each_mode gpu)
weir_add_test(NAME fortran-gpu RANKS 4 LABELS gpu ENV TEST_GPU=1 COMMAND ${program} each_mode gpu)

add_executable(example_halo ${PROJECT_SOURCE_DIR}/examples/halo.f90)
target_link_libraries(example_halo PRIVATE weir::fortran)
weir_add_test(NAME example-fortran RANKS 4 LABELS host COMMAND $<TARGET_FILE:example_halo>)
if(WEIR_HAVE_CUDA)
  add_executable(example_halo_gpu ${PROJECT_SOURCE_DIR}/examples/halo_gpu.f90)
  target_link_libraries(example_halo_gpu PRIVATE weir::fortran CUDA::cudart_static)
  weir_add_test(NAME example-fortran-gpu RANKS 3 LABELS gpu COMMAND $<TARGET_FILE:example_halo_gpu>)
  set_tests_properties(example-fortran-gpu PROPERTIES
    SKIP_REGULAR_EXPRESSION "this example needs a GPU")
endif()

# Programs that are not sanitized themselves cannot load a sanitized library.
if(NOT WEIR_SANITIZE)
  weir_add_test(NAME fortran-module LABELS host
    ENV TEST_MPI=${WEIR_MPI_NAME} TEST_MPICC=${WEIR_MPICC} TEST_MPIFORT=${WEIR_MPIFORT}
        TEST_MODULES=${module_folder} TEST_ARCHIVE=$<TARGET_FILE:weir_fortran>
        TEST_LIBRARY=$<TARGET_FILE:weir> TEST_BINDING_H=${WEIR_FORTRAN_BINDING_H}
    COMMAND env PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/install
            python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/test_module.py)
endif()
