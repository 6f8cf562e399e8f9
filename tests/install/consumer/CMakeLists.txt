# A user's project, which enables neither C nor MPI itself.
cmake_minimum_required(VERSION 3.20)
project(consumer LANGUAGES CXX)
find_package(weir 0.1 REQUIRED)
add_executable(count count.c)
set_source_files_properties(count.c PROPERTIES LANGUAGE CXX)
target_link_libraries(count PRIVATE weir::weir)

# The MPI is named first, which must not put it ahead of the layer.
add_executable(ring ../../mpi/ring.c)
target_link_libraries(ring PRIVATE ${MPI_C_LIBRARIES} weir::mpi)

add_executable(old_program ../../mp/old_program.c)
target_link_libraries(old_program PRIVATE weir::mpcomm weir::gdsync)
