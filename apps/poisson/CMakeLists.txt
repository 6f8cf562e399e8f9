add_executable(weir-poisson cpu.c fail.c grid.c main.c mode_mpi.c mode_stream.c options.c solve.c)
target_link_libraries(weir-poisson PRIVATE tools_mpi m)

if(WEIR_HAVE_CUDA)
  target_sources(weir-poisson PRIVATE gpu.c gpu_cycle.cu gpu_passes.cu mode_gpu.c)
  target_compile_features(weir-poisson PRIVATE cuda_std_17)
  target_link_libraries(weir-poisson PRIVATE CUDA::cudart_static)
else()
  target_sources(weir-poisson PRIVATE gpu_absent.c)
endif()

install(TARGETS weir-poisson)
