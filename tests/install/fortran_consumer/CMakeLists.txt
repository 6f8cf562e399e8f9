# A user's project, which enables only Fortran, and may look for Weir more than once.
cmake_minimum_required(VERSION 3.20)
project(consumer LANGUAGES Fortran)
find_package(weir 0.1 REQUIRED)
find_package(weir 0.1 REQUIRED)
add_executable(halo ${EXAMPLES}/halo.f90)
target_link_libraries(halo PRIVATE weir::fortran)

add_executable(ring ../../mpi/ring.f90)
target_link_libraries(ring PRIVATE weir::fortran weir::mpi)
