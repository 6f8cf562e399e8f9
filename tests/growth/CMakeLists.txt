add_executable(growth-tests destroy.c)
target_link_libraries(growth-tests PRIVATE harness)
set(wrapped weir_occupancy_sync)
list(TRANSFORM wrapped PREPEND LINKER:--wrap=)
target_link_options(growth-tests PRIVATE ${wrapped})
set_target_properties(growth-tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

set(program $<TARGET_FILE:growth-tests>)
library_test(destroy RANKS 2 SUITES destroy ON sim)
