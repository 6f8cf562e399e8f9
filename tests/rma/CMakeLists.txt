add_executable(rma-tests eager.c)
target_link_libraries(rma-tests PRIVATE harness)
set(wrapped weir_net_send weir_net_put weir_net_get weir_net_flush)
list(TRANSFORM wrapped PREPEND LINKER:--wrap=)
target_link_options(rma-tests PRIVATE ${wrapped})
set_target_properties(rma-tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

set(program $<TARGET_FILE:rma-tests>)
set(split WEIR_RANKS_PER_NODE=1)
library_test(eager-puts RANKS 2 SUITES eager_puts message_counts commands
  ENV ${split} ON sim gpu LABELS threads gpu-quick)
library_test(eager-puts-strict RANKS 2 SUITES eager_puts commands ON sim
  ENV ${split} TEST_LINKS=pcie TEST_NET=1 WEIR_GPU_WAIT=stream)
library_test(window-commands RANKS 2 SUITES commands ENV WEIR_GPU_WAIT=kernel
  ON sim gpu LABELS gpu-quick)
library_test(window-keys RANKS 5 SUITES keys ENV ${split} ON host)
