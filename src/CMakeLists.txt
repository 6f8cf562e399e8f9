# Tests link these objects, to reach what the shared library hides.
add_library(weir_objects OBJECT
  base/counters.c base/log.c base/region.c base/settings.c base/status.c base/thread.c
  bootstrap/own_mpi.c ext/own_mpi.c
  device/host.c device/unkind.c device/unkind_memory.c device/worker.c
  peer/peer.c peer/group.c mem/import.c shm/mailbox.c
  net/mpi.c shm/process.c
  mem/alloc.c gpu/work_slot.c gpu/gpu.c gpu/op.c proxy/op.c
  proxy/chan.c gpu/module.c progress/progress.c gpu/internal_stream.c gpu/occupancy.c
  gpu/op_slot.c gpu/staging.c
  coll/algo/allgather.c coll/algo/broadcast.c coll/calls.c coll/exec_queue.c
  coll/algo/direct.c coll/rcache.c coll/executor.c coll/resources.c coll/launch.c
  coll/algo/reduce.c coll/algo/schedule.c coll/algo/select.c coll/signature.c
  coll/sig_check.c coll/host_sync.c coll/host_channel.c coll/team.c
  plan/create.c plan/halo.c plan/match.c plan/place.c plan/relay.c plan/run.c plan/shape.c
  plan/progress.c
  rma/access.c rma/create.c rma/direct.c rma/map.c rma/progress.c rma/shared.c
  info/info.c
  profile/records.c profile/report.c profile/signals.c profile/table.c profile/tally.c
  ext/actions.c ext/dispatch_post.c ext/dispatch_stalls.c ext/dispatcher.c
  ext/vector.c
  ext/messages.c ext/pack.c ext/scratch.c ext/finalize.c ext/setup.c
  comm/abort.c p2p/bulk.c p2p/cancel.c p2p/path.c
  comm/child.c mem/classify.c p2p/exchange.c comm/watchdog.c
  p2p/incoming.c comm/comm.c comm/create.c p2p/match.c p2p/sender_match.c
  p2p/post.c p2p/probe.c p2p/receive.c p2p/request.c p2p/send.c
  comm/stream.c p2p/stream_gpu.c p2p/stream_host.c p2p/wait.c p2p/wire.c)
target_include_directories(weir_objects PUBLIC . ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(weir_objects PRIVATE WEIR_VERSION_STRING="${PROJECT_VERSION}")
target_compile_options(weir_objects PRIVATE -fno-semantic-interposition)
target_link_libraries(weir_objects PUBLIC MPI::MPI_C Threads::Threads ${CMAKE_DL_LIBS})

if(WEIR_HAVE_CUDA)
  set(fatbin ${CMAKE_CURRENT_BINARY_DIR}/kernels.fatbin)
  file(GLOB_RECURSE kernel_headers *.h *.cuh ${PROJECT_SOURCE_DIR}/include/weir/detail/*)
  list(TRANSFORM MPI_C_INCLUDE_DIRS PREPEND -isystem= OUTPUT_VARIABLE mpi_includes)
  add_custom_command(OUTPUT ${fatbin}
    COMMAND ${CMAKE_CUDA_COMPILER} -fatbin -O3 ${WEIR_GENCODE} -I. -I../include ${mpi_includes}
            -DOMPI_SKIP_MPICXX -DMPICH_SKIP_MPICXX gpu/kernels.cu -o ${fatbin}
    DEPENDS gpu/kernels.cu ${kernel_headers}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
    COMMENT "Compiling Weir's kernels")
  set_source_files_properties(gpu/module.c PROPERTIES
    COMPILE_DEFINITIONS WEIR_FATBIN="${fatbin}" OBJECT_DEPENDS ${fatbin})
  target_sources(weir_objects PRIVATE device/cuda.c device/cuda_driver.c)
  target_include_directories(weir_objects SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
else()
  target_sources(weir_objects PRIVATE device/cuda_absent.c)
endif()

weir_add_library(weir NAME weir EXPORTS weir.map)
add_library(weir::weir ALIAS weir)
target_include_directories(weir PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_definitions(weir INTERFACE ${WEIR_MPI_DEFINITIONS})
target_link_libraries(weir PUBLIC MPI::MPI_C PRIVATE weir_objects)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/weir TYPE INCLUDE)
