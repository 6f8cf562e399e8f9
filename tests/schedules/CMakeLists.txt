set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(schedule-tests check.c)
target_link_libraries(schedule-tests PRIVATE weir_objects)
weir_add_test(NAME schedules LABELS host many-ranks COMMAND schedule-tests 100)

add_library(model STATIC model.c setup.c)
target_include_directories(model PUBLIC ..)
target_link_libraries(model PUBLIC weir_objects m)

add_executable(schedule-model scale.c)
target_link_libraries(schedule-model PRIVATE model)
set(jobs 8 96 1000)
if(NOT WEIR_SANITIZE)
  list(APPEND jobs 16383)
endif()
weir_add_test(NAME schedules-cluster LABELS host any-mpi COMMAND schedule-model cluster ${jobs})
weir_add_test(NAME schedules-tcp LABELS host any-mpi COMMAND schedule-model tcp 8 96 1000)

add_executable(schedule-fit fit.c)
target_link_libraries(schedule-fit PRIVATE model)

add_executable(schedule-counts counts.c ../library/collective_case.c)
target_link_libraries(schedule-counts PRIVATE harness model)
set(wrapped weir_internal_msg_post weir_child_send weir_algorithm_forced PMPI_Allreduce
  PMPI_Allgather PMPI_Bcast PMPI_Comm_dup PMPI_Comm_split_type)
list(TRANSFORM wrapped PREPEND LINKER:--wrap=)
target_link_options(schedule-counts PRIVATE ${wrapped})
set(program $<TARGET_FILE:schedule-counts>)
library_test(schedules-counts RANKS 7 SUITES setup counts ENV WEIR_RANKS_PER_NODE=2 WEIR_NET=mpi
  ON host)
library_test(schedules-run RANKS 5 SUITES on_gpus ENV WEIR_RANKS_PER_NODE=2 WEIR_GPU_WAIT=kernel
  ON sim gpu)
