target_sources(weir_objects PRIVATE records.c report.c signals.c table.c tally.c)

# NVTX is only headers, so a host-only build can have it too.
find_path(NVTX_INCLUDE_DIR nvtx3/nvToolsExt.h HINTS ${CUDAToolkit_INCLUDE_DIRS} ENV CUDA_HOME
  PATHS /usr/local/cuda PATH_SUFFIXES include DOC "The folder with NVTX's headers")
if(NVTX_INCLUDE_DIR)
  target_sources(weir_objects PRIVATE nvtx.c)
  set_source_files_properties(nvtx.c TARGET_DIRECTORY weir_objects PROPERTIES
    COMPILE_OPTIONS -isystem${NVTX_INCLUDE_DIR})
else()
  message(STATUS "Leaving out NVTX ranges: no nvtx3/nvToolsExt.h. Set NVTX_INCLUDE_DIR")
  target_sources(weir_objects PRIVATE nvtx_absent.c)
endif()
