# Finds the MPI, and sets WEIR_MPI_NAME, WEIR_MPICC, WEIR_MPICXX, WEIR_MPIFORT and WEIR_MPIEXEC. Choose
# among several with -DMPI_EXECUTABLE_SUFFIX=.mpich or -DMPI_C_COMPILER=/path/to/mpicc.
find_package(MPI 3 REQUIRED COMPONENTS C)
include(cmake/MpiTraits.cmake)
weir_complete_mpi()
weir_name_mpi(WEIR_MPI_NAME)

# Debian's mpicc and mpiexec are links that may later lead to another MPI, and FindMPI pairs any
# mpicc with the first mpiexec on the path. The suffixed names stay with their MPI.
set(WEIR_MPICC ${MPI_C_COMPILER})
set(WEIR_MPIEXEC ${MPIEXEC_EXECUTABLE})
set(WEIR_MPI_IS_DEBIANS OFF)
if(MPI_C_COMPILER MATCHES "^(/usr)?/bin/" AND EXISTS /usr/bin/mpicc.${WEIR_MPI_NAME})
  set(WEIR_MPI_IS_DEBIANS ON)
  set(WEIR_MPICC /usr/bin/mpicc.${WEIR_MPI_NAME})
  if(MPIEXEC_EXECUTABLE MATCHES "^(/usr)?/bin/mpiexec$")
    set(WEIR_MPIEXEC /usr/bin/mpiexec.${WEIR_MPI_NAME})
  endif()
endif()
weir_name_wrapper(WEIR_MPICXX CXX "${WEIR_MPICC}")
weir_name_wrapper(WEIR_MPIFORT Fortran "${WEIR_MPICC}")

# CUDA sources include <mpi.h> as C++, and need none of its C++ bindings.
set(WEIR_MPI_DEFINITIONS OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
if(WEIR_MPI_NAME STREQUAL abi) # MPICH has one mpi.h for both of its ABIs
  list(APPEND WEIR_MPI_DEFINITIONS MPI_ABI)
endif()
set_property(TARGET MPI::MPI_C APPEND PROPERTY INTERFACE_COMPILE_DEFINITIONS ${WEIR_MPI_DEFINITIONS})
