# Tests link these objects, to reach what the shared library hides.
add_library(weir_objects OBJECT
  base/counters.c base/log.c base/region.c base/settings.c base/status.c base/thread.c
  base/own_mpi.c private/own_mpi.c
  device/host.c device/unkind.c device/unkind_memory.c device/worker.c
  transport/channel.c transport/channel_setup.c transport/ipc.c transport/mailbox.c
  transport/network.c transport/process.c
  engine/allocation.c engine/berth.c engine/gpu.c engine/job.c engine/leg_cpu.c
  engine/leg_network.c engine/program.c engine/progress.c engine/pump.c engine/room.c
  engine/segment.c engine/staging.c
  collective/allgather.c collective/broadcast.c collective/calls.c collective/copier.c
  collective/direct.c collective/directory.c collective/executor.c collective/kit.c collective/launch.c
  collective/reduce.c collective/schedule.c collective/select.c collective/signature.c
  collective/agreement.c collective/host_board.c collective/host_lane.c collective/team.c
  plan/create.c plan/halo.c plan/match.c plan/place.c plan/relay.c plan/run.c plan/shape.c
  plan/tend.c
  window/access.c window/create.c window/direct.c window/reach.c window/server.c window/shared.c
  info/info.c
  profile/records.c profile/report.c profile/signals.c profile/table.c profile/tally.c
  private/actions.c private/dispatch_post.c private/dispatch_stalls.c private/dispatcher.c
  private/vector.c
  private/messages.c private/pack.c private/scratch.c private/finalize.c private/setup.c
  message/abort.c message/bulk.c message/cancel.c message/path.c
  message/attachment.c message/buffer.c message/setup.c message/watchdog.c
  message/arrival.c message/comm.c message/comm_create.c message/match.c message/offer.c
  message/post.c message/probe.c message/receive.c message/request.c message/send.c
  message/stream.c message/stream_gpu.c message/stream_host.c message/wait.c message/wire.c)
target_include_directories(weir_objects PUBLIC . ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(weir_objects PRIVATE WEIR_VERSION_STRING="${PROJECT_VERSION}")
target_compile_options(weir_objects PRIVATE -fno-semantic-interposition)
target_link_libraries(weir_objects PUBLIC MPI::MPI_C Threads::Threads ${CMAKE_DL_LIBS})

if(WEIR_HAVE_CUDA)
  set(fatbin ${CMAKE_CURRENT_BINARY_DIR}/kernels.fatbin)
  file(GLOB kernel_headers engine/*.h engine/*.cuh ${PROJECT_SOURCE_DIR}/include/weir/detail/*)
  list(TRANSFORM MPI_C_INCLUDE_DIRS PREPEND -isystem= OUTPUT_VARIABLE mpi_includes)
  add_custom_command(OUTPUT ${fatbin}
    COMMAND ${CMAKE_CUDA_COMPILER} -fatbin -O3 ${WEIR_GENCODE} -I. -I../include ${mpi_includes}
            -DOMPI_SKIP_MPICXX -DMPICH_SKIP_MPICXX engine/kernels.cu -o ${fatbin}
    DEPENDS engine/kernels.cu ${kernel_headers}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
    COMMENT "Compiling Weir's kernels")
  set_source_files_properties(engine/program.c PROPERTIES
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
