# The launcher loads it too, so it must not need a sanitizer's library.
add_library(mpich_preload MODULE mpich_preload.c)
set_target_properties(mpich_preload PROPERTIES COMPILE_OPTIONS -fno-sanitize=all LINK_OPTIONS ""
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(mpich_preload PRIVATE ${CMAKE_DL_LIBS})

add_library(harness STATIC check.c gauges.c pattern.c rig.c rig_host.c tcp.c
  ../net/shuffle.c ../sim/kernels.c ../sim/memory.c ../sim/sim.c)
set_source_files_properties(pattern.c PROPERTIES COMPILE_OPTIONS "-O3;-fno-sanitize=all")
target_include_directories(harness PUBLIC .. PRIVATE ${PROJECT_SOURCE_DIR}/tools/common)
target_link_libraries(harness PUBLIC weir_objects)
if(WEIR_HAVE_CUDA)
  target_sources(harness PRIVATE rig_cuda.cu)
  target_compile_definitions(harness PRIVATE TEST_HAVE_CUDA)
  target_link_libraries(harness PUBLIC CUDA::cudart_static)
endif()

add_executable(harness-samples samples.c)
target_link_libraries(harness-samples PRIVATE harness)
target_link_options(harness-samples PRIVATE LINKER:--wrap=available_memory)
set_target_properties(harness-samples PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
weir_add_test(NAME harness LABELS python
  ENV TEST_SAMPLES=$<TARGET_FILE:harness-samples> TEST_MPI=${WEIR_MPI_NAME}
  COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/test_verdicts.py)
