cmake_minimum_required(VERSION 3.20)

file(STRINGS include/weir/weir.h version_lines REGEX "^#define WEIR_VERSION_")
string(REGEX MATCHALL "[0-9]+" version_numbers "${version_lines}")
list(JOIN version_numbers . version)
project(weir VERSION ${version} LANGUAGES C
  DESCRIPTION "Moves data between the ranks of an MPI + CUDA program in stream order")

option(WEIR_CUDA "Build for GPUs if nvcc is found" ON)
option(WEIR_TESTS "Build the tests" ON)
option(WEIR_WERROR "Treat warnings as errors" OFF)
set(WEIR_SANITIZE "" CACHE STRING "A value for -fsanitize, such as address,undefined or thread")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# The build tree and the installed tree both have bin/ and lib/. Programs find Weir's libraries from
# their own folder, and the MPI's where they were linked.
set(CMAKE_INSTALL_LIBDIR lib CACHE PATH "Folder for libraries")
include(GNUInstallDirs)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
file(RELATIVE_PATH WEIR_BIN_TO_LIB ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set(CMAKE_INSTALL_RPATH $ORIGIN/${WEIR_BIN_TO_LIB})
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

add_compile_definitions(_GNU_SOURCE)
add_compile_options("$<$<COMPILE_LANGUAGE:C>:-Wall;-Wextra;-Wshadow;-Wconversion;-Wno-sign-conversion>")
if(WEIR_WERROR)
  add_compile_options($<$<COMPILE_LANGUAGE:C>:-Werror>)
endif()
if(WEIR_SANITIZE)
  add_compile_options(
    "$<$<COMPILE_LANGUAGE:C>:-fsanitize=${WEIR_SANITIZE};-fno-sanitize-recover=all;-g1>")
  add_link_options(-fsanitize=${WEIR_SANITIZE})
endif()

find_package(Threads REQUIRED)
include(cmake/Mpi.cmake)
include(cmake/Cuda.cmake)
include(cmake/Library.cmake)

if(WEIR_TESTS)
  enable_testing()
  include(cmake/Testing.cmake)
endif()

add_subdirectory(src)
add_subdirectory(compat/mpi)
add_subdirectory(compat/mp)
add_subdirectory(tools/common)
add_subdirectory(apps/life)
add_subdirectory(apps/poisson)
add_subdirectory(tools/run)
add_subdirectory(tools/info)
add_subdirectory(tools/bench)
add_subdirectory(tools/report)
if(WEIR_TESTS)
  add_subdirectory(tests)
endif()

include(cmake/Install.cmake)
include(cmake/Packages.cmake)
