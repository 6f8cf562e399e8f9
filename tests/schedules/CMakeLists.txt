add_executable(schedule-tests check.c)
target_link_libraries(schedule-tests PRIVATE weir_objects)
set_target_properties(schedule-tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
weir_add_test(NAME schedules LABELS host any-mpi COMMAND schedule-tests 100)
