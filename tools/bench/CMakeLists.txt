# The tests link these objects to a faulty MPI.
add_library(bench_objects OBJECT
  benchmark.c buffer.c csv.c dot.c gpu_memory.c group.c idle.c job.c lineup.c main.c measure.c
  neighbours.c options.c output.c pattern.c payload.c place.c result.c schedule.c series.c
  statistics.c sweep.c table.c
  cg/iteration.c cg/problem.c cg/reference.c cg/solver.c
  growth/growth.c growth/messages.c growth/setup.c growth/threads.c
  modes/dot_methods.c modes/memcpy.c modes/mode.c modes/mpi.c modes/mpi_calls.c modes/nccl.c
  modes/nccl_library.c modes/nccl_start.c modes/nvshmem.c modes/staged.c modes/weir.c
  modes/weir_cg.c modes/weir_collectives.c modes/weir_messages.c modes/weir_plans.c
  modes/weir_windows.c
  overlap/compute.c overlap/hidden.c overlap/operation.c overlap/overlap.c overlap/overlap_table.c
  overlap/slowdown.c
  particles/atoms.c particles/steps.c)
target_include_directories(bench_objects PRIVATE .)
target_link_libraries(bench_objects PUBLIC tools_mpi tools_machine Threads::Threads m)
if(WEIR_HAVE_CUDA)
  target_sources(bench_objects PRIVATE gpu/blas.c gpu/gpu.c gpu/kernels.cu)
  target_link_libraries(bench_objects PUBLIC CUDA::cudart_static)
  include(nvshmem.cmake)
else()
  target_sources(bench_objects PRIVATE gpu/absent.c)
endif()

add_executable(weir-bench)
target_link_libraries(weir-bench PRIVATE bench_objects)
install(TARGETS weir-bench)
