# Sets WEIR_HAVE_CUDA. With it, the CUDA language and the CUDA:: targets are available,
# WEIR_GENCODE has nvcc's flags for the library's images, and WEIR_CUDA_IMAGES their names.
set(WEIR_CUDA_ARCHITECTURES "" CACHE STRING
  "Such as 80;90 or oldest;newest. By default all that nvcc knows, from 70 on")
set(WEIR_HAVE_CUDA OFF)

if(WEIR_CUDA)
  find_program(CMAKE_CUDA_COMPILER nvcc HINTS ENV CUDA_HOME PATHS /usr/local/cuda PATH_SUFFIXES bin)
endif()
if(NOT WEIR_CUDA OR NOT CMAKE_CUDA_COMPILER)
  message(STATUS "Weir: building host-only, without CUDA")
  return()
endif()

execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --version OUTPUT_VARIABLE nvcc_version)
string(REGEX MATCH "release ([0-9]+)" nvcc_version "${nvcc_version}")
if(CMAKE_MATCH_1 LESS 12)
  message(WARNING "Weir: building host-only, as ${CMAKE_CUDA_COMPILER} is older than CUDA 12")
  return()
endif()

execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --list-gpu-code OUTPUT_VARIABLE known
  COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "[0-9]+" known "${known}")
list(FILTER known EXCLUDE REGEX "^[1-6].$") # the kernels need Volta's memory model
list(SORT known COMPARE NATURAL)
list(GET known 0 oldest)
list(GET known -1 newest)

set(architectures "")
foreach(architecture IN LISTS WEIR_CUDA_ARCHITECTURES)
  if(architecture STREQUAL "oldest")
    set(architecture ${oldest})
  elseif(architecture STREQUAL "newest" OR architecture GREATER newest) # whose PTX serves it
    set(architecture ${newest})
  elseif(NOT architecture MATCHES "^([0-9]+)[af]?$" OR NOT CMAKE_MATCH_1 IN_LIST known)
    list(JOIN known ", " known)
    message(FATAL_ERROR "WEIR_CUDA_ARCHITECTURES has ${architecture}, but with this nvcc Weir "
                        "builds for ${known}")
  endif()
  list(APPEND architectures ${architecture})
endforeach()
if(NOT architectures)
  set(architectures ${known})
endif()
list(REMOVE_DUPLICATES architectures)
list(SORT architectures COMPARE NATURAL)

# Machine code for each, and PTX for the first and the last, which other GPUs compile.
list(GET architectures 0 -1 with_ptx)
list(REMOVE_DUPLICATES with_ptx)
list(TRANSFORM architectures PREPEND sm_ OUTPUT_VARIABLE images)
list(TRANSFORM with_ptx PREPEND compute_ OUTPUT_VARIABLE ptx_images)
list(APPEND images ${ptx_images})
list(JOIN images " " WEIR_CUDA_IMAGES)
list(TRANSFORM images REPLACE "^[a-z]+_(.+)$" "-gencode=arch=compute_\\1,code=\\0"
  OUTPUT_VARIABLE WEIR_GENCODE)

# The programs and the tests get only the first of each major version, which its others can run.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
  list(TRANSFORM with_ptx APPEND -virtual OUTPUT_VARIABLE CMAKE_CUDA_ARCHITECTURES)
  foreach(architecture IN LISTS architectures)
    string(REGEX REPLACE "[0-9][af]?$" "" major ${architecture})
    if(NOT major EQUAL previous_major)
      list(APPEND CMAKE_CUDA_ARCHITECTURES ${architecture}-real)
    endif()
    set(previous_major ${major})
  endforeach()
endif()

enable_language(CXX)
enable_language(CUDA)
find_package(CUDAToolkit REQUIRED)
set(WEIR_HAVE_CUDA ON)
