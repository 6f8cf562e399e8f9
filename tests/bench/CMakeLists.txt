add_executable(bench_rigged rigged.c)
target_link_libraries(bench_rigged PRIVATE bench_objects)
target_link_options(bench_rigged PRIVATE
  LINKER:--wrap=weir_send,--wrap=weir_isend,--wrap=weir_recv,--wrap=weir_plan_run)

# Of two definitions the linker takes the first, which is the stand-in's.
add_library(stand_in_gpu OBJECT stand_in_gpu.c)
target_include_directories(stand_in_gpu PRIVATE ${PROJECT_SOURCE_DIR}/tools/bench)
target_link_libraries(stand_in_gpu PRIVATE tools_mpi)
add_executable(bench_stand_in)
target_link_libraries(bench_stand_in PRIVATE stand_in_gpu bench_objects)
target_link_options(bench_stand_in PRIVATE LINKER:--allow-multiple-definition
  LINKER:--wrap=weir_stream_from_cuda,--wrap=weir_stream_sync
  LINKER:--wrap=weir_plan_create,--wrap=weir_plan_run,--wrap=weir_allreduce,--wrap=weir_dot
  LINKER:--wrap=weir_plan_reverse,--wrap=weir_plan_bind)
set_target_properties(bench_rigged bench_stand_in PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_library(stand_in_nccl SHARED stand_in_nccl.c)
target_link_libraries(stand_in_nccl PRIVATE MPI::MPI_C)
set_target_properties(stand_in_nccl PROPERTIES
  OUTPUT_NAME nccl SOVERSION 2 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/nccl)
add_dependencies(bench_stand_in stand_in_nccl)

function(add_bench_test name)
  weir_add_test(NAME bench-${name} LABELS ${ARGN}
    ENV TEST_BENCH=$<TARGET_FILE:weir-bench> TEST_RIGGED_BENCH=$<TARGET_FILE:bench_rigged>
        TEST_STAND_IN_BENCH=$<TARGET_FILE:bench_stand_in>
        TEST_STAND_IN_NCCL=$<TARGET_FILE_DIR:stand_in_nccl>
    COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/test_${name}.py)
endfunction()

add_bench_test(usage host any-mpi)
add_bench_test(results host any-mpi threads)
add_bench_test(all host any-mpi)
add_bench_test(progress host any-mpi)
add_bench_test(statistics host any-mpi)
add_bench_test(payload host any-mpi)
add_bench_test(csv host any-mpi)
add_bench_test(sweep host any-mpi)
add_bench_test(growth host any-mpi)
add_bench_test(stand_in host many-ranks)
# Not under TSan, which cannot see that a peer's put follows an MPI barrier.
add_bench_test(overlap host any-mpi)
add_bench_test(idle host any-mpi)
add_bench_test(two_hosts host)
add_bench_test(gpu gpu)
