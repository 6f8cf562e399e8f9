add_executable(rma-tests eager.c order.c)
target_link_libraries(rma-tests PRIVATE harness)
set(wrapped weir_net_send weir_net_put weir_net_get weir_net_flush weir_landing_hurry)
list(TRANSFORM wrapped PREPEND LINKER:--wrap=)
target_link_options(rma-tests PRIVATE ${wrapped})
set_target_properties(rma-tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

set(program $<TARGET_FILE:rma-tests>)
set(split WEIR_RANKS_PER_NODE=1)
library_test(eager-puts RANKS 2 SUITES eager_puts message_counts commands
  ENV ${split} ON sim gpu LABELS threads gpu-quick)
library_test(eager-puts-strict RANKS 2 SUITES eager_puts commands ON sim
  ENV ${split} TEST_LINKS=pcie TEST_NET=1 WEIR_GPU_WAIT=stream)
library_test(eager-puts-in-a-node RANKS 2 SUITES eager_puts ON host)
library_test(window-commands RANKS 2 SUITES commands ENV WEIR_GPU_WAIT=kernel
  ON sim gpu LABELS gpu-quick)
library_test(window-keys RANKS 5 SUITES keys ENV ${split} ON host)
library_test(landing RANKS 2 SUITES landing ENV WEIR_GPU_WAIT=kernel ON sim)
library_test(fair-landing RANKS 3 SUITES fair_landing ENV ${split} ON sim)
library_test(window-order RANKS 3 SUITES window_order ENV ${split} TEST_NET=1 ON sim)

if(WEIR_HAVE_CUDA)
  weir_add_test(NAME kernel-registers LABELS python ENV TEST_NVCC=${CMAKE_CUDA_COMPILER}
    "TEST_INCLUDES=$<JOIN:$<TARGET_PROPERTY:rma-tests,INCLUDE_DIRECTORIES>,:>"
    COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/test_registers.py)
endif()
