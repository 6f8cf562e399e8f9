target_sources(weir_objects PRIVATE device.c host.c worker.c)
if(WEIR_HAVE_CUDA)
  target_sources(weir_objects PRIVATE cuda.c cuda_driver.c cuda_idle.c cuda_link.c cuda_memory.c
    cuda_queue.c nvml.c)
  target_include_directories(weir_objects SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
else()
  target_sources(weir_objects PRIVATE cuda_absent.c)
endif()
