# Each example checks its own result.
foreach(name stream graph kernel)
  add_executable(example_${name} ${PROJECT_SOURCE_DIR}/examples/${name}.cu)
  target_link_libraries(example_${name} PRIVATE weir::weir)
  set_target_properties(example_${name} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  set(program $<TARGET_FILE:example_${name}>)
  weir_add_test(NAME example-${name} RANKS 3 LABELS gpu COMMAND ${program})
  weir_add_test(NAME example-${name}-split RANKS 3 LABELS gpu ENV WEIR_RANKS_PER_NODE=2
    COMMAND ${program})
  set_tests_properties(example-${name} example-${name}-split PROPERTIES
    SKIP_REGULAR_EXPRESSION "this example needs a GPU")
endforeach()

# These run on the CPU where there is no GPU.
foreach(name particles)
  add_executable(example_${name} ${PROJECT_SOURCE_DIR}/examples/${name}.cu)
  target_link_libraries(example_${name} PRIVATE weir::weir)
  target_compile_options(example_${name} PRIVATE --extended-lambda)
  set_target_properties(example_${name} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  set(program $<TARGET_FILE:example_${name}>)
  weir_add_test(NAME example-${name}-host RANKS 3 LABELS host ENV CUDA_VISIBLE_DEVICES=
    COMMAND ${program})
  weir_add_test(NAME example-${name} RANKS 3 LABELS gpu ENV WEIR_RANKS_PER_NODE=2 COMMAND ${program})
endforeach()
