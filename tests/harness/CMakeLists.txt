# The launcher loads it too, so it must not need a sanitizer's library.
add_library(mpich_preload MODULE mpich_preload.c)
set_target_properties(mpich_preload PROPERTIES COMPILE_OPTIONS -fno-sanitize=all LINK_OPTIONS ""
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(mpich_preload PRIVATE ${CMAKE_DL_LIBS})

# The compiler calls a function for each access of these kernels: see sim/instrument.h.
add_library(strict_kernels OBJECT ../sim/kernels.c)
target_include_directories(strict_kernels PRIVATE ..)
target_compile_definitions(strict_kernels PRIVATE SIM_STRICT)
target_compile_options(strict_kernels PRIVATE -O1 "SHELL:-fno-sanitize=all -fsanitize=thread"
  $<IF:$<C_COMPILER_ID:GNU>,--param=tsan-instrument-func-entry-exit=0,-Wno-pass-failed>)
target_link_libraries(strict_kernels PRIVATE weir_objects)
set_target_properties(strict_kernels PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

add_library(harness STATIC check.c gauges.c pattern.c rig.c rig_host.c tcp.c virtual_gpus.c
  ../net/adapter.c ../net/doorbell_adapter.c ../net/shuffle.c
  ../sim/access.c ../sim/fault.c ../sim/kernels.c ../sim/memory.c
  ../sim/order.c ../sim/sim.c $<TARGET_OBJECTS:strict_kernels>)
set_source_files_properties(pattern.c PROPERTIES COMPILE_OPTIONS "-O3;-fno-sanitize=all")
target_include_directories(harness PUBLIC .. PRIVATE ${PROJECT_SOURCE_DIR}/tools/common)
target_link_libraries(harness PUBLIC weir_objects)
if(WEIR_HAVE_UCX)
  # Nothing names it, so the linker would not take it from the archive.
  add_library(ucx_bar OBJECT ucx_bar.c)
  target_include_directories(ucx_bar PRIVATE ..)
  target_link_libraries(ucx_bar PRIVATE weir_objects)
  target_sources(harness INTERFACE $<TARGET_OBJECTS:ucx_bar>)
endif()
if(WEIR_HAVE_CUDA)
  target_sources(harness PRIVATE rig_cuda.cu)
  target_compile_definitions(harness PRIVATE TEST_HAVE_CUDA)
  target_link_libraries(harness PUBLIC CUDA::cudart_static)
endif()

# It has libweir's soname, so that with LD_PRELOAD it takes that library's place.
add_library(virtual-gpus SHARED virtual_gpus.c virtual_preload.c)
target_include_directories(virtual-gpus PRIVATE ..)
target_link_libraries(virtual-gpus PRIVATE weir_objects)
target_link_options(virtual-gpus PRIVATE LINKER:-soname,$<TARGET_SONAME_FILE_NAME:weir>
  LINKER:--version-script=${PROJECT_SOURCE_DIR}/src/weir.map)
set_target_properties(virtual-gpus PROPERTIES NO_SONAME ON
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(harness-samples samples.c)
target_link_libraries(harness-samples PRIVATE harness)
target_link_options(harness-samples PRIVATE LINKER:--wrap=available_memory)
set_target_properties(harness-samples PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
weir_add_test(NAME harness LABELS python
  ENV TEST_SAMPLES=$<TARGET_FILE:harness-samples> TEST_MPI=${WEIR_MPI_NAME}
  COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/test_verdicts.py)
