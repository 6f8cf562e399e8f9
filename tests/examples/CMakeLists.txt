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
foreach(name cg particles)
  add_executable(example_${name} ${PROJECT_SOURCE_DIR}/examples/${name}.cu)
  target_link_libraries(example_${name} PRIVATE weir::weir)
  target_compile_options(example_${name} PRIVATE --extended-lambda)
  set_target_properties(example_${name} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endforeach()
set(particles $<TARGET_FILE:example_particles>)
set(cg ${CMAKE_CURRENT_SOURCE_DIR}/same_bits $<TARGET_FILE:example_cg>)
weir_add_test(NAME example-particles-host RANKS 3 LABELS host ENV CUDA_VISIBLE_DEVICES=
  COMMAND ${particles})
weir_add_test(NAME example-particles RANKS 3 LABELS gpu ENV WEIR_RANKS_PER_NODE=2
  COMMAND ${particles})
weir_add_test(NAME example-cg-host LABELS host ENV CUDA_VISIBLE_DEVICES= COMMAND ${cg} stream)
weir_add_test(NAME example-cg LABELS gpu COMMAND ${cg} stream kernel)
weir_add_test(NAME example-cg-graph LABELS gpu COMMAND ${cg} stream graph)
set_tests_properties(example-cg-graph PROPERTIES SKIP_REGULAR_EXPRESSION "this example needs a GPU")
