# Writes the module's source to WEIR_FORTRAN_SOURCE. Enables Fortran, and sets WEIR_HAVE_FORTRAN, if a
# compiler takes that source. By default this is the MPI's wrapper, as programs will use its compiler.
include(CheckTypeSize)
set(WEIR_HAVE_FORTRAN OFF)

# As the size of an array, a constant can be read without running a program.
function(weir_read_mpi_constant result name)
  set(CMAKE_REQUIRED_LIBRARIES MPI::MPI_C)
  set(CMAKE_REQUIRED_QUIET ON)
  set(CMAKE_EXTRA_INCLUDE_FILES mpi.h)
  check_type_size("char[1000 + ${name}]" WEIR_${name} BUILTIN_TYPES_ONLY)
  math(EXPR value "${WEIR_${name}} - 1000")
  set(${result} ${value} PARENT_SCOPE)
endfunction()
weir_read_mpi_constant(any_source MPI_ANY_SOURCE)
weir_read_mpi_constant(any_tag MPI_ANY_TAG)
weir_read_mpi_constant(proc_null MPI_PROC_NULL)
set(WEIR_FORTRAN_SOURCE ${PROJECT_BINARY_DIR}/bindings/fortran/weir.f90)
configure_file(bindings/fortran/weir.f90.in ${WEIR_FORTRAN_SOURCE} @ONLY)

if(NOT WEIR_FORTRAN)
  return()
elseif(CMAKE_Fortran_COMPILER)
  set(command ${CMAKE_Fortran_COMPILER})
elseif(DEFINED ENV{FC})
  separate_arguments(command UNIX_COMMAND "$ENV{FC}")
elseif(CMAKE_CROSSCOMPILING)
  return()
else()
  set(command ${WEIR_MPIFORT})
endif()

# enable_language would end the configuration if the compiler did not work.
set(trial ${PROJECT_BINARY_DIR}/CMakeFiles/fortran-trial)
file(MAKE_DIRECTORY ${trial})
execute_process(COMMAND ${command} -c ${WEIR_FORTRAN_SOURCE} WORKING_DIRECTORY ${trial}
  RESULT_VARIABLE has_failed OUTPUT_FILE ${trial}/log ERROR_FILE ${trial}/log)
if(has_failed)
  message(STATUS "Weir: installing only the Fortran module's source, as ${command} is missing or "
                 "does not compile it. See ${trial}/log")
  return()
endif()
if(NOT CMAKE_Fortran_COMPILER AND NOT DEFINED ENV{FC})
  set(CMAKE_Fortran_COMPILER ${command} CACHE STRING "Fortran compiler" FORCE)
endif()
enable_language(Fortran)
set(WEIR_HAVE_FORTRAN ON)
