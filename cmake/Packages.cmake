# cpack makes a .tar.gz that works in any folder and, where Debian's tools are, a .deb for /usr.
set(CPACK_PACKAGE_NAME weir-${WEIR_MPI_NAME})
set(CPACK_PACKAGE_FILE_NAME ${CPACK_PACKAGE_NAME}-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_CONTACT "The Weir developers" CACHE STRING "The .deb's maintainer")
set(CPACK_PACKAGE_DESCRIPTION
  "Messages, halo plans, windows and collectives that a CUDA stream triggers.
With a layer that gives GPU pointers to any MPI, a launcher, and benchmarks.")
set(CPACK_STRIP_FILES ON)
set(CPACK_GENERATOR TGZ)
set(CPACK_SOURCE_GENERATOR "")

find_program(DPKG_SHLIBDEPS dpkg-shlibdeps)
if(DPKG_SHLIBDEPS)
  list(APPEND CPACK_GENERATOR DEB)
endif()
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
# The packages for two MPIs have files of the same names.
set(CPACK_DEBIAN_PACKAGE_PROVIDES weir)
set(CPACK_DEBIAN_PACKAGE_CONFLICTS weir)
set(CPACK_DEBIAN_PACKAGE_REPLACES weir)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS python3-matplotlib)
if(WEIR_HAVE_UCX)
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libucx0 (>= 1.13)")
endif()

# Linked libraries are found by themselves. The CUDA driver and UCX are optional, and loaded at run time.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "python3 (>= 3.10)")
if(WEIR_MPI_IS_DEBIANS AND WEIR_MPI_IS_OPENMPI)
  string(APPEND CPACK_DEBIAN_PACKAGE_DEPENDS ", openmpi-bin, libopenmpi-dev")
elseif(WEIR_MPI_IS_DEBIANS)
  string(APPEND CPACK_DEBIAN_PACKAGE_DEPENDS ", mpich, libmpich-dev")
endif()
include(CPack)
