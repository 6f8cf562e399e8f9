foreach(device_and_label "cpu;host" "gpu;gpu")
  list(GET device_and_label 0 device)
  list(GET device_and_label 1 label)
  weir_add_test(NAME poisson-${device} LABELS ${label} any-mpi TIMEOUT 300
    ENV TEST_POISSON=$<TARGET_FILE:weir-poisson> TEST_DEVICE=${device}
    COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/test_poisson.py)
endforeach()
