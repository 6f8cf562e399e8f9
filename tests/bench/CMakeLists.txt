add_executable(bench_rigged rigged.c)
target_link_libraries(bench_rigged PRIVATE bench_objects)
target_link_options(bench_rigged PRIVATE
  LINKER:--wrap=weir_send,--wrap=weir_isend,--wrap=weir_recv,--wrap=weir_plan_run)
set_target_properties(bench_rigged PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

function(add_bench_test name)
  weir_add_test(NAME bench-${name} LABELS ${ARGN}
    ENV TEST_BENCH=$<TARGET_FILE:weir-bench> TEST_RIGGED_BENCH=$<TARGET_FILE:bench_rigged>
    COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/test_${name}.py)
endfunction()

add_bench_test(usage host any-mpi)
add_bench_test(results host any-mpi threads)
add_bench_test(all host any-mpi)
add_bench_test(progress host any-mpi)
add_bench_test(statistics host any-mpi)
add_bench_test(payload host any-mpi)
add_bench_test(csv host any-mpi)
# Not under TSan, which cannot see that a peer's put follows an MPI barrier.
add_bench_test(overlap host any-mpi)
add_bench_test(idle host any-mpi)
add_bench_test(two_hosts host)
add_bench_test(gpu gpu)
