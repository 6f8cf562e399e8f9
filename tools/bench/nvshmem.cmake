# NVSHMEM, where it is installed. Its Python package has versioned names only.
set(NVSHMEM_HOME "$ENV{NVSHMEM_HOME}" CACHE PATH "NVSHMEM's folder, for weir-bench")

find_path(NVSHMEM_INCLUDE_DIR nvshmem.h HINTS ${NVSHMEM_HOME} PATH_SUFFIXES include)
find_library(NVSHMEM_HOST_LIBRARY NAMES nvshmem_host libnvshmem_host.so.3
  HINTS ${NVSHMEM_HOME} PATH_SUFFIXES lib)
find_library(NVSHMEM_DEVICE_LIBRARY nvshmem_device HINTS ${NVSHMEM_HOME} PATH_SUFFIXES lib)
if(NVSHMEM_INCLUDE_DIR AND NVSHMEM_HOST_LIBRARY AND NVSHMEM_DEVICE_LIBRARY)
  message(STATUS "Weir: weir-bench measures NVSHMEM too")
  # A library of its own, as only these kernels need relocatable device code.
  add_library(bench_nvshmem STATIC gpu/nvshmem_calls.cu)
  set_target_properties(bench_nvshmem PROPERTIES
    CUDA_SEPARABLE_COMPILATION ON CUDA_RESOLVE_DEVICE_SYMBOLS ON)
  target_include_directories(bench_nvshmem PRIVATE .)
  target_include_directories(bench_nvshmem SYSTEM PRIVATE ${NVSHMEM_INCLUDE_DIR})
  target_compile_definitions(bench_nvshmem PUBLIC BENCH_HAS_NVSHMEM)
  target_link_libraries(bench_nvshmem
    PRIVATE tools_mpi ${NVSHMEM_DEVICE_LIBRARY} ${NVSHMEM_HOST_LIBRARY})
  target_link_libraries(bench_objects PUBLIC bench_nvshmem)
elseif(NVSHMEM_HOME)
  message(FATAL_ERROR "NVSHMEM_HOME is ${NVSHMEM_HOME}, which lacks nvshmem.h or the libraries")
endif()
