set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(mp-tests comm.c fixture.c gdsync.c hangs.c messages.c misuse.c windows.c)
target_link_libraries(mp-tests
  PRIVATE harness mp_objects mpcomm_objects gdsync_objects mp_common_objects)
if(WEIR_HAVE_CUDA)
  target_sources(mp-tests PRIVATE kernels.cu)
endif()

set(program $<TARGET_FILE:mp-tests>)
set(suites messages windows misuse comm gdsync)
function(mp_test name label ranks)
  weir_add_test(NAME mp-${name} RANKS ${ranks} LABELS ${label} any-mpi ENV ${ARGN}
    COMMAND ${program} ${suites})
endfunction()

mp_test(host "host;threads" 3)
mp_test(sim host 2 TEST_SIM=2)
mp_test(sim-split host 3 TEST_SIM=3 WEIR_RANKS_PER_NODE=2)
mp_test(sim-stream-waits host 2 TEST_SIM=4 WEIR_GPU_WAIT=stream)
if(WEIR_HAVE_CUDA)
  list(APPEND suites kernels)
endif()
mp_test(gpu "gpu;gpu-quick" 2 TEST_GPU=1)
mp_test(gpu-split gpu 3 TEST_GPU=1 WEIR_RANKS_PER_NODE=2)

set(suites doorbell puts_enqueue_behind_a_held_stream)
set(ringing WEIR_DOORBELL=1 WEIR_RANKS_PER_NODE=1)
mp_test(doorbell host 2 TEST_SIM=8 TEST_NET=1 ${ringing})
if(WEIR_DOORBELL)
  mp_test(gpu-doorbell gpu 2 TEST_GPU=1 WEIR_NET=ucx ${ringing})
endif()

# These mostly sleep until the timeout.
set(suites hangs)
mp_test(hangs host 2 WEIR_TIMEOUT=1 TEST_SIM=5)
set(suites stream_hangs)
mp_test(stream-hangs host 2 WEIR_TIMEOUT=1 TEST_SIM=6)
set(suites a_stream_names_a_notice)
mp_test(stream-wait-hangs host 2 WEIR_TIMEOUT=1 TEST_SIM=7 WEIR_GPU_WAIT=stream)
set(suites hangs stream_hangs)
if(WEIR_HAVE_CUDA)
  list(APPEND suites kernel_hangs)
endif()
mp_test(gpu-hangs gpu 2 WEIR_TIMEOUT=1 TEST_GPU=1)

# A program of the old kind, linked as its makefile would.
add_executable(mp_old_program old_program.c)
add_dependencies(mp_old_program weir_mpcomm weir_gdsync)
target_include_directories(mp_old_program PRIVATE ${PROJECT_SOURCE_DIR}/compat/mp/include)
target_link_directories(mp_old_program
  PRIVATE ${CMAKE_LIBRARY_OUTPUT_DIRECTORY} ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/stubs)
target_link_libraries(mp_old_program PRIVATE -lmpcomm -lmp -lgdsync -lgdrapi MPI::MPI_C)
weir_add_test(NAME mp-old-program LABELS host
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/old_program.sh $<TARGET_FILE:mp_old_program>)
