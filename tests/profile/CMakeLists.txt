add_executable(mpi_traffic mpi_traffic.c)
target_link_libraries(mpi_traffic PRIVATE weir_mpi MPI::MPI_C)
add_executable(weir_traffic weir_traffic.c)
target_link_libraries(weir_traffic PRIVATE harness)
set_target_properties(mpi_traffic weir_traffic PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

weir_add_test(NAME profile LABELS host
  ENV TEST_KERNELS=$<TARGET_FILE:kernel-sim-tests> TEST_BAR=1
      TEST_MPI_TRAFFIC=$<TARGET_FILE:mpi_traffic> TEST_WEIR_TRAFFIC=$<TARGET_FILE:weir_traffic>
  COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/test_profile.py)
if(WEIR_HAVE_CUDA)
  weir_add_test(NAME profile-gpu LABELS gpu gpu-quick
    ENV TEST_GPU=1 TEST_KERNELS=$<TARGET_FILE:kernel-gpu-tests>
        TEST_MPI_TRAFFIC=$<TARGET_FILE:mpi_traffic>
        TEST_WEIR_TRAFFIC=$<TARGET_FILE:weir_traffic>
    COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/test_profile.py -k test_gpu)
endif()

set(profiler "")
if(NVTX_INCLUDE_DIR)
  add_library(profiler MODULE profiler.c)
  target_compile_options(profiler PRIVATE -isystem${NVTX_INCLUDE_DIR})
  set_target_properties(profiler PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  set(profiler $<TARGET_FILE:profiler>)
endif()
weir_add_test(NAME profile-ranges LABELS host
  ENV TEST_PROFILER=${profiler} TEST_WEIR_TRAFFIC=$<TARGET_FILE:weir_traffic>
  COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/test_ranges.py)
