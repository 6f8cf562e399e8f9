# Tests link these objects, to reach what the shared library hides.
add_library(weir_objects OBJECT)
target_include_directories(weir_objects PUBLIC . ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(weir_objects PRIVATE
  WEIR_VERSION_STRING="${PROJECT_VERSION}" WEIR_HAVE_CUDA=$<BOOL:${WEIR_HAVE_CUDA}>)
target_compile_options(weir_objects PRIVATE -fno-semantic-interposition)
target_link_libraries(weir_objects PUBLIC MPI::MPI_C Threads::Threads ${CMAKE_DL_LIBS} m)
foreach(folder base device mem bootstrap net shm profile peer progress gpu proxy comm p2p doorbell
        plan rma coll ext info)
  add_subdirectory(${folder})
endforeach()

# Exact sums need each operation rounded as it is written, whatever flags the build is given.
set_source_files_properties(coll/dot/cpu.c PROPERTIES COMPILE_OPTIONS "-fno-fast-math;-ffp-contract=off")

# Compiles FOLDER/kernels.cu, for FOLDER/SOURCE to embed: see gpu/module.h.
function(weir_add_kernels folder source) # and further flags for nvcc
  set(fatbin ${CMAKE_CURRENT_BINARY_DIR}/${folder}.fatbin)
  list(TRANSFORM MPI_C_INCLUDE_DIRS PREPEND -isystem= OUTPUT_VARIABLE mpi_includes)
  list(TRANSFORM WEIR_MPI_DEFINITIONS PREPEND -D OUTPUT_VARIABLE mpi_definitions)
  add_custom_command(OUTPUT ${fatbin}
    COMMAND ${CMAKE_CUDA_COMPILER} -fatbin -O3 --threads 0 -Xfatbin=-compress-all
            ${WEIR_GENCODE} ${mpi_includes} ${ARGN}
            -I${CMAKE_CURRENT_SOURCE_DIR} -I${PROJECT_SOURCE_DIR}/include
            ${mpi_definitions} -MD -MF ${fatbin}.d
            ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/kernels.cu -o ${fatbin}
    DEPENDS ${folder}/kernels.cu DEPFILE ${fatbin}.d
    COMMENT "Compiling the kernels of ${folder}")
  set_source_files_properties(${folder}/${source} PROPERTIES
    COMPILE_DEFINITIONS WEIR_FATBIN="${fatbin}" OBJECT_DEPENDS ${fatbin})
endfunction()

if(WEIR_HAVE_CUDA)
  set_source_files_properties(device/cuda.c PROPERTIES
    COMPILE_DEFINITIONS WEIR_CUDA_IMAGES="${WEIR_CUDA_IMAGES}")
  weir_add_kernels(gpu op.c)
  weir_add_kernels(comm timer.c)
  weir_add_kernels(p2p single_op.c)
  weir_add_kernels(p2p/graph capture.c)
  weir_add_kernels(plan run.c)
  weir_add_kernels(plan/varying launch.c)
  weir_add_kernels(rma direct.c)
  weir_add_kernels(coll launch.c)
  weir_add_kernels(coll/dot calls.c)
  weir_add_kernels(ext pack.c)
endif()
if(WEIR_DOORBELL)
  weir_add_kernels(plan/doorbell launch.c -I${UCX_INCLUDE_DIR})
  weir_add_kernels(rma/doorbell launch.c -I${UCX_INCLUDE_DIR})
endif()

weir_add_library(weir NAME weir EXPORTS weir.map)
target_include_directories(weir PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(weir PRIVATE weir_objects)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/weir TYPE INCLUDE)
