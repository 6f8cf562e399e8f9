add_executable(library-tests
  busy.c collective_case.c collectives.c crowding.c disagreements.c dot.c hangs.c
  errors.c graph_messages.c halos.c handoff.c memory.c messages.c model.c overlap.c pairs.c paths.c plan_binding.c
  plan_model.c plans.c streams.c
  threads.c windows.c)
target_link_libraries(library-tests PRIVATE harness)
set_target_properties(library-tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
if(WEIR_HAVE_CUDA)
  target_sources(library-tests PRIVATE cuda.cu kernels.cu)
endif()
if(WEIR_HAVE_CUDA AND CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.4)
  set(has_conditional_graphs ON)
  target_sources(library-tests PRIVATE conditional.cu)
endif()

set(program $<TARGET_FILE:library-tests>)

# library_test(NAME RANKS n SUITES suite... [GPU_SUITES suite...] [ENV VAR=value...]
#              [ON device...] [LABELS label...])
# One test for each device: host, sim (the simulated GPU) and gpu, unless ON names fewer.
# GPU_SUITES have no case for the host.
function(library_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "RANKS" "SUITES;GPU_SUITES;ENV;ON;LABELS")
  if(NOT test_ON)
    set(test_ON host sim gpu)
  endif()
  set(host_env "")
  set(sim_env TEST_SIM=${test_RANKS} TEST_REPLAYS=64 TEST_ABORTS=4)
  set(gpu_env TEST_GPU=1)
  foreach(device IN LISTS test_ON)
    set(suites ${test_SUITES})
    if(NOT device STREQUAL host)
      list(APPEND suites ${test_GPU_SUITES})
    endif()
    set(labels host any-mpi ${test_LABELS})
    if(device STREQUAL gpu)
      list(FILTER labels INCLUDE REGEX "large|gpu-quick")
      list(APPEND labels gpu)
    elseif(large IN_LIST labels)
      set(labels large)
    else()
      list(REMOVE_ITEM labels gpu-quick)
    endif()
    weir_add_test(NAME ${name}-${test_RANKS}-${device} RANKS ${test_RANKS} TIMEOUT 300
      LABELS ${labels} ENV ${${device}_env} ${test_ENV} COMMAND ${program} ${suites})
  endforeach()
endfunction()

set(core messages memory streams errors)
library_test(core RANKS 1 SUITES messages streams errors model ON host sim)
library_test(core RANKS 2 SUITES ${core} LABELS gpu-quick)
library_test(core RANKS 4 SUITES ${core} LABELS variant)
library_test(split RANKS 2 SUITES ${core} ENV WEIR_RANKS_PER_NODE=1 ON host)
library_test(split RANKS 2 SUITES ${core} nodes ENV WEIR_RANKS_PER_NODE=1 ON sim gpu
  LABELS gpu-quick tcp)
library_test(split RANKS 4 SUITES ${core} ENV WEIR_RANKS_PER_NODE=2 LABELS variant)
library_test(crowding RANKS 4 SUITES crowding ON sim gpu)
library_test(crowding-split RANKS 4 SUITES crowding ENV WEIR_RANKS_PER_NODE=2 ON gpu)
set(own_queues WEIR_GPU_WAIT=kernel CUDA_DEVICE_MAX_CONNECTIONS=32)
library_test(counting RANKS 2 SUITES counting ENV ${own_queues} ON sim gpu)
library_test(handoff RANKS 1 SUITES handoff ON sim)
library_test(overlap RANKS 2 SUITES overlap ENV ${own_queues} ON sim gpu LABELS gpu-quick)
library_test(overlap RANKS 3 SUITES overlap ENV ${own_queues} ON gpu)
library_test(overlap-split RANKS 2 SUITES overlap resting ENV ${own_queues} WEIR_RANKS_PER_NODE=1
  ON sim gpu LABELS gpu-quick)
library_test(polling RANKS 1 SUITES polling ON host)
library_test(copy-engine RANKS 2 SUITES copy_engine takeover ENV WEIR_RANKS_PER_NODE=1 ON sim gpu
  LABELS gpu-quick)
library_test(copy-engine-stream-waits RANKS 2 SUITES copy_engine ON sim
  ENV WEIR_RANKS_PER_NODE=1 WEIR_GPU_WAIT=stream)
library_test(copy-engine RANKS 3 SUITES copy_engine ENV WEIR_RANKS_PER_NODE=2 ON sim)
library_test(first-message RANKS 3 SUITES first_message ON sim gpu)
library_test(first-on-full-gpu RANKS 2 SUITES first_on_full_gpu ENV WEIR_RANKS_PER_NODE=1 ON gpu)
library_test(first-in-capture RANKS 2 SUITES first_in_capture ON gpu)
library_test(shared-queues RANKS 2 SUITES shared_queues ON sim gpu
  ENV WEIR_STALL_SECONDS=1 CUDA_DEVICE_MAX_CONNECTIONS=1)
library_test(stream-waits RANKS 2 SUITES ${core} ENV WEIR_GPU_WAIT=stream ON sim)
library_test(no-ipc RANKS 2 SUITES no_ipc memory ENV WEIR_IPC=0 ON sim gpu)
library_test(paths RANKS 2 SUITES paths ON sim gpu LABELS threads gpu-quick)
library_test(cache RANKS 2 SUITES cache ENV WEIR_IPC_CACHE=16M ON sim gpu)
library_test(cuda-aware RANKS 2 SUITES cuda_aware ON gpu
  ENV WEIR_RANKS_PER_NODE=1 WEIR_CUDA_AWARE_MPI=1 TEST_KEEP_TRANSPORT=1)
library_test(threads RANKS 2 SUITES threads LABELS threads)
library_test(threads-split RANKS 2 SUITES threads LABELS threads ENV WEIR_RANKS_PER_NODE=1)
library_test(model RANKS 3 SUITES model LABELS threads)
library_test(model RANKS 8 SUITES model)
library_test(model-split RANKS 5 SUITES model ENV WEIR_RANKS_PER_NODE=2 TEST_ROUNDS=40)
set(objects plans halos windows)
library_test(objects RANKS 1 SUITES ${objects} ON host sim)
library_test(objects RANKS 2 SUITES ${objects} LABELS threads gpu-quick)
library_test(objects RANKS 4 SUITES ${objects} LABELS variant)
library_test(objects-split RANKS 4 SUITES ${objects} ENV WEIR_RANKS_PER_NODE=2 ON sim gpu
  LABELS threads gpu-quick)
library_test(objects-split RANKS 4 SUITES ${objects} ENV WEIR_RANKS_PER_NODE=2 ON host
  LABELS threads variant)
library_test(objects-stream-waits RANKS 3 SUITES ${objects} ENV WEIR_GPU_WAIT=stream ON sim)
library_test(objects-no-ipc RANKS 2 SUITES ${objects} ENV WEIR_IPC=0 ON sim gpu)
set(varying plan_model binding reversal device_counts)
library_test(varying RANKS 3 SUITES ${varying} ON host sim)
library_test(varying RANKS 2 SUITES ${varying} ON gpu LABELS gpu-quick)
library_test(varying RANKS 4 SUITES ${varying} ON gpu)
library_test(varying-split RANKS 3 SUITES ${varying} ENV WEIR_RANKS_PER_NODE=2 TEST_PLAN_MODELS=6
  ON sim gpu)
library_test(varying-stream-waits RANKS 2 SUITES ${varying} ENV WEIR_GPU_WAIT=stream ON sim
  LABELS variant)
library_test(varying-links RANKS 2 SUITES plan_model ENV TEST_LINKS=pcie TEST_PLAN_MODELS=6
  ON sim gpu)
library_test(graphs RANKS 1 SUITES graphs graph_limits ON sim gpu)
library_test(graphs-reset RANKS 1 SUITES graph_resets ON sim)
library_test(graphs RANKS 2 SUITES graphs graphs_in_a_node ON sim gpu LABELS threads gpu-quick)
library_test(graphs-split RANKS 3 SUITES graphs lone_captures ENV WEIR_RANKS_PER_NODE=2 ON sim gpu
  LABELS variant)
library_test(graphs-shuffled RANKS 2 SUITES graphs lone_captures
  ENV WEIR_RANKS_PER_NODE=1 TEST_NET=6 ON sim)
library_test(graphs-gpudirect RANKS 2 SUITES a_graph_outlasts_a_registration a_step_is_replayed
  ENV WEIR_RANKS_PER_NODE=1 WEIR_GPUDIRECT=1 TEST_NET=7 TEST_ADAPTER=unordered ON sim)
library_test(graphs-stream-waits RANKS 2 SUITES graphs ENV WEIR_GPU_WAIT=stream ON sim)
library_test(graphs-links RANKS 2 SUITES graphs ENV TEST_LINKS=pcie ON sim gpu)
library_test(unfinished RANKS 2 SUITES unfinished ENV WEIR_RANKS_PER_NODE=1 ON host LABELS tcp)
library_test(halos RANKS 8 SUITES halos ENV TEST_ROUNDS=8)
library_test(halos-split RANKS 6 SUITES halos ENV WEIR_RANKS_PER_NODE=4 TEST_ROUNDS=8)
set(collectives collectives disagreements dot)
library_test(collectives RANKS 1 SUITES ${collectives} algorithms ON host sim)
# Not the simulator under TSan: if a single copy lacks a mapping, channels write the same bytes twice.
library_test(collectives RANKS 2 SUITES ${collectives} ON host LABELS threads)
library_test(collectives RANKS 2 SUITES ${collectives} ON sim gpu)
library_test(collectives RANKS 5 SUITES ${collectives})
library_test(collectives-split RANKS 5 SUITES ${collectives} ENV WEIR_RANKS_PER_NODE=2 ON sim gpu)
library_test(collectives-split RANKS 5 SUITES ${collectives} ENV WEIR_RANKS_PER_NODE=2 ON host
  LABELS variant)
library_test(collectives-stream-waits RANKS 3 SUITES ${collectives} ENV WEIR_GPU_WAIT=stream
  ON sim LABELS threads)
library_test(dot RANKS 4 SUITES dot ENV WEIR_GPU_WAIT=kernel TEST_LINKS=nvlink TEST_ROUNDS=30 ON sim gpu
  LABELS gpu-quick)
library_test(counts RANKS 9 SUITES counts ON host gpu)
library_test(fused RANKS 3 SUITES fused ENV WEIR_GPU_WAIT=kernel ON sim gpu LABELS gpu-quick)
library_test(node-reduce RANKS 5 SUITES node_reduce all_ranks_and_memories_get_the_same_bits
  ENV WEIR_GPU_WAIT=kernel WEIR_RANKS_PER_NODE=3 ON sim gpu LABELS gpu-quick)
foreach(algorithm ring recursive-doubling bruck)
  set(forced WEIR_ALLGATHER=${algorithm} WEIR_ALLREDUCE=${algorithm} WEIR_BROADCAST=binomial)
  if(algorithm STREQUAL bruck)
    set(forced WEIR_ALLGATHER=bruck WEIR_ALLREDUCE=two-phase WEIR_BROADCAST=pipeline)
  endif()
  library_test(${algorithm} RANKS 4 SUITES algorithms staged ENV ${forced} ON sim gpu)
  library_test(${algorithm}-split RANKS 9 SUITES counts ENV ${forced} WEIR_RANKS_PER_NODE=2
    ON host gpu)
endforeach()
library_test(halving-doubling-split RANKS 7 SUITES algorithms
  ENV WEIR_ALLREDUCE=halving-doubling WEIR_RANKS_PER_NODE=2 WEIR_GPU_WAIT=kernel ON sim gpu)
library_test(hangs RANKS 2 SUITES hangs ENV WEIR_TIMEOUT=2 ON sim gpu)
library_test(hangs-split RANKS 2 SUITES hangs probes ENV WEIR_TIMEOUT=2 WEIR_RANKS_PER_NODE=1 ON host)
library_test(stalls RANKS 2 SUITES stalls ENV WEIR_STALL_SECONDS=1 ON sim gpu)
library_test(huge RANKS 2 SUITES huge head_on_large_sends ON gpu LABELS large
  ENV TEST_HEAD_ON_MIB=1024)
library_test(huge-no-ipc RANKS 2 SUITES huge_staged ENV WEIR_IPC=0 ON gpu LABELS large)
library_test(huge-split RANKS 2 SUITES huge_staged ENV WEIR_RANKS_PER_NODE=1 ON gpu LABELS large)
library_test(huge RANKS 2 SUITES huge_host ON host LABELS large)
library_test(huge-split RANKS 2 SUITES huge_host ENV WEIR_RANKS_PER_NODE=1 ON host LABELS large)
if(WEIR_HAVE_CUDA)
  library_test(cuda RANKS 2 SUITES cuda kernels ENV CUDA_MODULE_LOADING=LAZY ON gpu
    LABELS gpu-quick)
  library_test(kernels-split RANKS 4 SUITES kernels ENV WEIR_RANKS_PER_NODE=2 ON gpu)
  library_test(one-queue RANKS 2 SUITES an_exchange_on_each_of_64_streams head_on_large_sends
    ENV CUDA_DEVICE_MAX_CONNECTIONS=1 ON gpu)
  find_program(COMPUTE_SANITIZER compute-sanitizer HINTS ${CUDAToolkit_BIN_DIR})
endif()
if(has_conditional_graphs)
  library_test(conditional RANKS 1 SUITES conditional ON gpu)
  library_test(conditional RANKS 2 SUITES conditional ON gpu LABELS gpu-quick)
  library_test(conditional-split RANKS 3 SUITES conditional ENV WEIR_RANKS_PER_NODE=2 ON gpu)
endif()
if(COMPUTE_SANITIZER)
  weir_add_test(NAME compute-sanitizer RANKS 2 LABELS gpu ENV TEST_GPU=1 TIMEOUT 300
    COMMAND ${COMPUTE_SANITIZER} --error-exitcode 1 --require-cuda-init no ${program} messages memory)
endif()

weir_add_test(NAME settings LABELS host any-mpi
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/settings.sh ${program})
weir_add_test(NAME two-hosts LABELS host many-ranks ENV TEST_ROUNDS=40
  COMMAND ${PROJECT_SOURCE_DIR}/tests/two_hosts 2 ${program} messages streams model plans windows)
# MPS does not reach into the hosts' namespaces, and neither host sees that it shares its GPU.
weir_add_test(NAME two-hosts-gpu LABELS gpu ENV TEST_GPU=1 TEST_ROUNDS=10 WEIR_GPU_WAIT=stream
  COMMAND env -u CUDA_MPS_PIPE_DIRECTORY ${PROJECT_SOURCE_DIR}/tests/two_hosts 1 ${program}
          messages plans windows collectives)
