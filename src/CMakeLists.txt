# Tests link these objects, to reach what the shared library hides.
add_library(weir_objects OBJECT
  base/agree.c base/arguments.c base/counters.c base/lock.c base/log.c base/settings.c
  base/status.c base/thread.c
  device/device.c device/host.c device/worker.c
  mem/alloc.c mem/classify.c mem/ipc.c mem/ipc_cache.c mem/region.c
  bootstrap/bootstrap.c bootstrap/own_mpi.c
  shm/mailbox.c shm/process.c
  peer/group.c peer/peer.c
  profile/records.c profile/report.c profile/signals.c profile/table.c profile/tally.c
  progress/progress.c
  gpu/copy_engine.c gpu/gpu.c gpu/internal_stream.c gpu/module.c gpu/occupancy.c gpu/op.c
  gpu/op_slot.c gpu/staging.c gpu/work_slot.c
  proxy/chan.c proxy/op.c proxy/stream_wait.c
  comm/abort.c comm/child.c comm/comm.c comm/create.c comm/stream.c comm/watchdog.c
  p2p/cancel.c p2p/exchange.c p2p/hooks.c p2p/incoming.c p2p/match.c p2p/network.c p2p/path.c
  p2p/post.c p2p/probe.c p2p/receive.c p2p/request.c p2p/send.c p2p/sender_match.c p2p/single_op.c
  p2p/stalls.c p2p/stream_gpu.c p2p/stream_host.c p2p/wait.c p2p/wire.c
  plan/create.c plan/halo.c plan/match.c plan/network.c plan/place.c plan/progress.c plan/proxy.c
  plan/run.c plan/shape.c
  rma/access.c rma/create.c rma/direct.c rma/map.c rma/network.c rma/progress.c rma/shared.c
  coll/calls.c coll/exec_queue.c coll/executor.c coll/host_channel.c coll/host_sync.c
  coll/launch.c coll/rcache.c coll/resources.c coll/sig_check.c coll/signature.c coll/team.c
  coll/algo/allgather.c coll/algo/broadcast.c coll/algo/direct.c coll/algo/reduce.c
  coll/algo/schedule.c coll/algo/select.c
  ext/finalize.c ext/messages.c ext/pack.c ext/scratch.c ext/setup.c ext/triggered.c ext/words.c
  info/info.c)
target_include_directories(weir_objects PUBLIC . ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(weir_objects PRIVATE
  WEIR_VERSION_STRING="${PROJECT_VERSION}" WEIR_HAVE_CUDA=$<BOOL:${WEIR_HAVE_CUDA}>)
target_compile_options(weir_objects PRIVATE -fno-semantic-interposition)
target_link_libraries(weir_objects PUBLIC MPI::MPI_C Threads::Threads ${CMAKE_DL_LIBS})
add_subdirectory(net)

# Compiles FOLDER/kernels.cu, for FOLDER/SOURCE to embed: see gpu/module.h.
function(weir_add_kernels folder source)
  set(fatbin ${CMAKE_CURRENT_BINARY_DIR}/${folder}.fatbin)
  list(TRANSFORM MPI_C_INCLUDE_DIRS PREPEND -isystem= OUTPUT_VARIABLE mpi_includes)
  add_custom_command(OUTPUT ${fatbin}
    COMMAND ${CMAKE_CUDA_COMPILER} -fatbin -O3 ${WEIR_GENCODE} ${mpi_includes}
            -I${CMAKE_CURRENT_SOURCE_DIR} -I${PROJECT_SOURCE_DIR}/include
            -DOMPI_SKIP_MPICXX -DMPICH_SKIP_MPICXX -MD -MF ${fatbin}.d
            ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/kernels.cu -o ${fatbin}
    DEPENDS ${folder}/kernels.cu DEPFILE ${fatbin}.d
    COMMENT "Compiling the kernels of ${folder}")
  set_source_files_properties(${folder}/${source} PROPERTIES
    COMPILE_DEFINITIONS WEIR_FATBIN="${fatbin}" OBJECT_DEPENDS ${fatbin})
endfunction()

if(WEIR_HAVE_CUDA)
  weir_add_kernels(gpu op.c)
  weir_add_kernels(p2p single_op.c)
  weir_add_kernels(plan run.c)
  weir_add_kernels(rma direct.c)
  weir_add_kernels(coll launch.c)
  weir_add_kernels(ext pack.c)
  target_sources(weir_objects PRIVATE device/cuda.c device/cuda_driver.c device/cuda_idle.c)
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
