# Users' kernels. Each case runs on the real GPU, and with many threads a block on the simulated one.
enable_language(CXX)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(kernel-sim-tests on_sim.cpp ../sim/grid.c)
target_include_directories(kernel-sim-tests BEFORE PRIVATE ../sim/cuda)
target_compile_features(kernel-sim-tests PRIVATE cxx_std_17)
set_source_files_properties(on_sim.cpp PROPERTIES COMPILE_DEFINITIONS TEST_ON_SIM COMPILE_OPTIONS
  "-O1;-ffp-contract=off;-fno-strict-aliasing;-fno-exceptions;-fsanitize=thread")
target_link_libraries(kernel-sim-tests PRIVATE harness)
if(WEIR_HAVE_CUDA)
  add_executable(kernel-gpu-tests adds.cu)
  target_link_libraries(kernel-gpu-tests PRIVATE harness)
endif()

# As library_test, for both GPUs. Kernels take addresses as they are, hence TEST_BAR.
function(kernel_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "" "ENV;SUITES;RANKS;LABELS")
  set(arguments ${name} RANKS ${test_RANKS} SUITES ${test_SUITES} LABELS ${test_LABELS} ENV ${test_ENV})
  set(program $<TARGET_FILE:kernel-sim-tests>)
  library_test(${arguments} TEST_BAR=1 ON sim)
  if(WEIR_HAVE_CUDA)
    set(program $<TARGET_FILE:kernel-gpu-tests>)
    library_test(${arguments} ON gpu)
  endif()
endfunction()

set(suites adds)
kernel_test(device-calls RANKS 1 SUITES ${suites})
kernel_test(device-calls RANKS 3 SUITES ${suites} ENV TEST_LINKS=bridges LABELS gpu-quick)
kernel_test(device-calls-split RANKS 3 SUITES ${suites} ENV WEIR_RANKS_PER_NODE=2 TEST_LINKS=same)
