# weir_add_fortran(module c_folder mpifort)
#
# Defines weir_fortran, a static library of the module's source and the C files in the folder. A module
# file serves one compiler, so a project that finds an installed Weir compiles these itself.
function(weir_add_fortran module c_folder mpifort)
  if(CMAKE_Fortran_COMPILER_ID STREQUAL "GNU" AND CMAKE_Fortran_COMPILER_VERSION VERSION_LESS 12)
    message(STATUS "Weir: leaving out weir::fortran, which needs gfortran 12 or later")
    return()
  endif()
  # Each Fortran compiler has its own, and gcc would find gfortran's.
  get_filename_component(compiler "${CMAKE_Fortran_COMPILER}" REALPATH)
  get_filename_component(bin "${compiler}" DIRECTORY)
  find_file(WEIR_FORTRAN_BINDING_H ISO_Fortran_binding.h
    PATHS ${CMAKE_Fortran_IMPLICIT_INCLUDE_DIRECTORIES} ${bin} PATH_SUFFIXES ../include ../include/flang
    NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH DOC "The Fortran compiler's ISO_Fortran_binding.h")
  if(NOT WEIR_FORTRAN_BINDING_H)
    message(STATUS "Weir: leaving out weir::fortran. Set WEIR_FORTRAN_BINDING_H to the "
                   "ISO_Fortran_binding.h of ${CMAKE_Fortran_COMPILER}")
    return()
  endif()
  # A copy, as the compiler's other headers must not replace those of the C compiler.
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/weir_fortran)
  configure_file(${WEIR_FORTRAN_BINDING_H} ${folder}/ISO_Fortran_binding.h COPYONLY)
  file(MAKE_DIRECTORY ${folder}/module)

  set(c_files array.c collectives.c comm.c error.c messages.c plans.c windows.c)
  list(TRANSFORM c_files PREPEND ${c_folder}/)
  add_library(weir_fortran STATIC ${module} ${c_files})
  set_target_properties(weir_fortran PROPERTIES OUTPUT_NAME weir-fortran POSITION_INDEPENDENT_CODE ON
    Fortran_FORMAT FREE Fortran_PREPROCESS OFF Fortran_MODULE_DIRECTORY ${folder}/module)
  target_compile_features(weir_fortran PRIVATE c_std_11)
  target_include_directories(weir_fortran SYSTEM PRIVATE ${folder})
  target_include_directories(weir_fortran INTERFACE ${folder}/module)
  target_link_libraries(weir_fortran PUBLIC weir::weir)

  # Programs also need the MPI's modules. FindMPI might take another MPI's, were it not told which.
  find_program(WEIR_FOUND_MPIFORT "${mpifort}")
  if(WEIR_FOUND_MPIFORT AND NOT WEIR_FOUND_MPIFORT STREQUAL CMAKE_Fortran_COMPILER)
    set(MPI_Fortran_COMPILER ${WEIR_FOUND_MPIFORT} CACHE FILEPATH "MPI compiler for Fortran")
    find_package(MPI QUIET COMPONENTS Fortran)
    if(MPI_Fortran_FOUND)
      target_link_libraries(weir_fortran INTERFACE MPI::MPI_Fortran)
    endif()
  endif()

  # No alias, so that a library that links it can be exported without it.
  add_library(weir::fortran INTERFACE IMPORTED GLOBAL)
  target_link_libraries(weir::fortran INTERFACE weir_fortran)
endfunction()
