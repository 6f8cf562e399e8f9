set(counted_calls
  calls/buffers.c calls/collectives.c calls/files.c calls/local.c calls/one_sided.c
  calls/point_to_point.c calls/windows.c)

# Tests link these objects with libweir's, to reach the simulated GPU.
add_library(weir_mpi_objects OBJECT ${counted_calls}
  calls/communicators.c calls/completion.c calls/fortran.c calls/idup.c calls/probes.c
  calls/status.c
  collective/arithmetic.c collective/collective.c collective/native.c collective/neighbours.c
  collective/own_op.c collective/own_op_gather.c collective/own_op_tree.c collective/pairwise.c
  collective/roles.c collective/short_sum.c collective/sliced.c
  data/datatype.c data/flatten.c data/host.c data/layout.c data/side.c data/view.c
  calls/epochs.c calls/partitioned.c rma/access.c rma/accumulate.c rma/control.c rma/epochs.c
  rma/gpu_window.c rma/posts.c rma/regions.c rma/spare.c rma/transfer.c rma/window.c
  link/file_progress.c
  abandoned.c buffered.c comm.c error.c exchange.c layer.c matched.c message.c progress.c request.c
  rounds.c staged.c)
set(layer_objects weir_mpi_objects)
if(MPI_C_VERSION_MAJOR GREATER_EQUAL 4)
  add_library(weir_mpi_large_objects OBJECT ${counted_calls})
  target_compile_definitions(weir_mpi_large_objects PRIVATE LARGE_COUNTS)
  list(APPEND layer_objects weir_mpi_large_objects)
endif()
add_library(weir_mpi_entries OBJECT link/entries.c link/object.c)
# Its functions have another type than their callers see, so the two must not be optimised together.
target_compile_options(weir_mpi_entries PRIVATE -fno-lto)
foreach(objects IN LISTS layer_objects ITEMS weir_mpi_entries)
  target_include_directories(${objects} PRIVATE
    . ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
  target_compile_options(${objects} PRIVATE -fno-semantic-interposition)
  target_link_libraries(${objects} PUBLIC MPI::MPI_C Threads::Threads ${CMAKE_DL_LIBS})
endforeach()
set(WEIR_MPI_OBJECTS ${layer_objects} PARENT_SCOPE)

weir_add_library(weir_mpi NAME weir-mpi EXPORTS exports.map)
target_link_libraries(weir_mpi PRIVATE weir ${layer_objects} weir_mpi_entries)

set(is_cuda_aware 0)
if(WEIR_HAVE_CUDA)
  set(is_cuda_aware 1)
endif()

target_include_directories(weir_mpi INTERFACE
  $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include/weir-mpi>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}/weir-mpi>)
target_compile_definitions(weir_mpi INTERFACE MPIX_CUDA_AWARE_SUPPORT=${is_cuda_aware})
# As an option it comes before the MPI, in whatever order the user names them. A Fortran program
# names no symbol of the layer, so the linker must be told to keep it.
string(JOIN $<COMMA> keep_layer
  --push-state --no-as-needed $<TARGET_FILE:$<TARGET_NAME:weir_mpi>> --pop-state)
target_link_options(weir_mpi INTERFACE $<HOST_LINK:LINKER:${keep_layer}>)

# Writes the wrappers and the pkg-config file under `root`, for a tree with these three folders.
function(write_wrappers root bin lib include)
  file(RELATIVE_PATH bin_to_lib ${bin} ${lib})
  file(RELATIVE_PATH bin_to_include ${bin} ${include})
  file(RELATIVE_PATH lib_to_include ${lib} ${include})
  foreach(name mpicc mpicxx mpifort)
    string(TOUPPER WEIR_${name} variable)
    set(compiler ${${variable}})
    configure_file(wrappers/weir-mpicc.in ${root}/bin/weir-${name} @ONLY)
  endforeach()
  configure_file(wrappers/weir-mpi.pc.in ${root}/lib/pkgconfig/weir-mpi.pc @ONLY)
endfunction()

set(installed ${CMAKE_CURRENT_BINARY_DIR}/installed)
write_wrappers(${PROJECT_BINARY_DIR} /bin /lib /include)
write_wrappers(${installed}
  ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(wrappers/mpi-ext.h.in ${PROJECT_BINARY_DIR}/include/weir-mpi/mpi-ext.h @ONLY)
install(DIRECTORY ${installed}/bin/ TYPE BIN USE_SOURCE_PERMISSIONS)
install(DIRECTORY ${installed}/lib/ TYPE LIB)
install(DIRECTORY ${PROJECT_BINARY_DIR}/include/weir-mpi TYPE INCLUDE)
