add_executable(fault-tests
  death.c failures.c footprint.c hidden_gpu.c level.c limits.c sabotage.c sabotage_device.c scale.c
  shared_memory.c soak.c traffic.c ../library/collective_case.c)
target_link_libraries(fault-tests PRIVATE harness)
set(wrapped malloc calloc aligned_alloc reallocarray free mmap memfd_create ftruncate pthread_create
  weir_cuda_ops sim_ops sim_begin_capture sim_replay weir_peer_group_poll)
list(TRANSFORM wrapped PREPEND LINKER:--wrap=)
target_link_options(fault-tests PRIVATE ${wrapped})
set_target_properties(fault-tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

set(program $<TARGET_FILE:fault-tests>)
set(split WEIR_RANKS_PER_NODE=1)
library_test(first-use RANKS 2 SUITES first_use ON sim gpu)
library_test(failures RANKS 2 SUITES failures lasting ON sim gpu)
library_test(failures RANKS 2 SUITES failures ON host)
library_test(failures-split RANKS 2 SUITES failures ENV ${split} ON sim)
library_test(hidden-gpu RANKS 4 SUITES hidden_gpu ON sim gpu)
library_test(footprint RANKS 8 SUITES footprint sleep ON sim gpu)
library_test(soak RANKS 3 SUITES soak ON sim gpu)
library_test(soak-split RANKS 3 SUITES soak ENV WEIR_RANKS_PER_NODE=2 ON host gpu)
library_test(scale RANKS 2 SUITES scale limits ON host)
library_test(limits RANKS 1 SUITES host_limits ON host LABELS large)
library_test(scale RANKS 2 SUITES scale ON gpu)
library_test(limits-split RANKS 2 SUITES a_sender_far_ahead_is_slowed context_limits
  ENV ${split} ON sim)
library_test(pending RANKS 2 SUITES pending ON host LABELS large)
library_test(pending-split RANKS 2 SUITES pending ENV ${split} ON host LABELS large)
library_test(failures-thorough RANKS 2 SUITES failures lasting ENV TEST_THOROUGH=1 ON host sim
  LABELS large)
library_test(failures-stream-waits RANKS 2 SUITES failures lasting ON sim LABELS large
  ENV TEST_THOROUGH=1 WEIR_GPU_WAIT=stream)
library_test(crowd RANKS 64 SUITES crowd ON host LABELS large)
library_test(crowd-split RANKS 64 SUITES crowd ENV WEIR_RANKS_PER_NODE=8 ON host LABELS large)

set(death ${CMAKE_CURRENT_SOURCE_DIR}/death.sh)
weir_add_test(NAME death-sim LABELS host ENV TEST_SIM=1 COMMAND ${death} 5 ${program})
weir_add_test(NAME death-split LABELS host ENV WEIR_RANKS_PER_NODE=2
  COMMAND ${death} 4 ${program})
weir_add_test(NAME dead-node LABELS host ENV ${split} WEIR_NET=mpi WEIR_STALL_SECONDS=5
  COMMAND ${death} 5 ${program} dead_node)
weir_add_test(NAME death-gpu LABELS gpu ENV TEST_GPU=1 COMMAND ${death} 5 ${program})
set(in_own_shm ${CMAKE_CURRENT_SOURCE_DIR}/shared_memory.sh)
weir_add_test(NAME shm-small LABELS host many-ranks COMMAND ${in_own_shm} small 8 ${program})
weir_add_test(NAME shm-full LABELS host many-ranks COMMAND ${in_own_shm} full 8 ${program})
weir_add_test(NAME shm-full-gpu LABELS gpu ENV TEST_GPU=1 COMMAND ${in_own_shm} full 4 ${program})
weir_add_test(NAME leftovers LABELS host ENV TEST_SIM=1
  COMMAND ${in_own_shm} leftovers 2 ${program})

# The linker takes these objects in place of the harness's.
if(NOT WEIR_SANITIZE)
  get_target_property(counted weir_objects SOURCES)
  list(FILTER counted INCLUDE REGEX "/src/(p2p/|comm/|peer/|shm/mailbox|progress/|gpu/staging)")
  set_source_files_properties(${counted} PROPERTIES COMPILE_OPTIONS "-O1;-fsanitize-coverage=trace-pc")
  add_executable(work-tests work.c ${counted})
  target_link_libraries(work-tests PRIVATE harness)
  set_target_properties(work-tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  weir_add_test(NAME linear-work RANKS 1 LABELS host COMMAND $<TARGET_FILE:work-tests> work)
endif()

if(WEIR_HAVE_CUDA)
  add_executable(late-device late_device.c)
  target_link_libraries(late-device PRIVATE weir CUDA::cudart_static)
  set_target_properties(late-device PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  weir_add_test(NAME late-device RANKS 2 LABELS gpu COMMAND $<TARGET_FILE:late-device>)
endif()
