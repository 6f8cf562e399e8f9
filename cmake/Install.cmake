# What lets other builds find an installed Weir, and the manual. No file holds the prefix, so the
# tree can be moved.
include(CMakePackageConfigHelpers)

file(RELATIVE_PATH lib_to_include ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
file(RELATIVE_PATH lib_to_data ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_DATADIR})

set(staged ${PROJECT_BINARY_DIR}/installed)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/weir)
configure_file(cmake/weir-config.cmake.in ${staged}/weir-config.cmake @ONLY)
write_basic_package_version_file(${staged}/weir-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(EXPORT weir_targets NAMESPACE weir:: FILE weir-targets.cmake DESTINATION ${package_folder})
install(FILES ${staged}/weir-config.cmake ${staged}/weir-config-version.cmake
  cmake/FortranTarget.cmake cmake/MpiTraits.cmake DESTINATION ${package_folder})

# With the MPI's flags it serves a plain cc or nvcc as well as mpicc.
list(TRANSFORM MPI_C_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE mpi_cflags)
list(TRANSFORM WEIR_MPI_DEFINITIONS PREPEND -D OUTPUT_VARIABLE definitions)
list(APPEND mpi_cflags ${definitions})
list(JOIN mpi_cflags " " mpi_cflags)
set(mpi_libs "")
foreach(library IN LISTS MPI_C_LIBRARIES)
  get_filename_component(folder ${library} DIRECTORY)
  string(REGEX REPLACE "^.*/lib([^/]+)\\.(so|a)$" "-l\\1" flag ${library})
  if(NOT folder IN_LIST CMAKE_C_IMPLICIT_LINK_DIRECTORIES)
    string(APPEND mpi_libs " -L${folder} -Wl,-rpath,${folder}")
  endif()
  string(APPEND mpi_libs " ${flag}")
endforeach()
configure_file(cmake/weir.pc.in ${staged}/weir.pc @ONLY)
install(FILES ${staged}/weir.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

# For `module load weir`. Lmod reads this form too.
set(module_folder modulefiles/weir)
foreach(name BIN LIB INCLUDE MAN)
  file(RELATIVE_PATH module_to_${name}
    ${CMAKE_INSTALL_FULL_DATADIR}/${module_folder} ${CMAKE_INSTALL_FULL_${name}DIR})
endforeach()
configure_file(cmake/modulefile.in ${staged}/modulefile @ONLY)
install(FILES ${staged}/modulefile DESTINATION ${CMAKE_INSTALL_DATADIR}/${module_folder}
  RENAME ${PROJECT_VERSION}-${WEIR_MPI_NAME})

# In another project, the folder for documents is that project's.
if(is_top_level)
  install(FILES README.md CHANGELOG.md CONTRIBUTING.md TYPE DOC)
  install(DIRECTORY docs examples TYPE DOC PATTERN man EXCLUDE)
endif()
set(pages weir-mpi*)
if(WEIR_PROGRAMS)
  set(pages *)
endif()
install(DIRECTORY docs/man/ DESTINATION ${CMAKE_INSTALL_MANDIR}/man1 FILES_MATCHING PATTERN ${pages})
