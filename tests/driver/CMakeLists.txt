# These run src/device/cuda*.c with no GPU, on the stand-ins for the driver and NVML.
if(NOT WEIR_HAVE_CUDA)
  return()
endif()

# add_stand_in(target NAME FOLDER source...) builds FOLDER/libNAME.so.1.
function(add_stand_in target name folder)
  add_library(${target} SHARED ${ARGN})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
  target_include_directories(${target} SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
  target_link_libraries(${target} PRIVATE MPI::MPI_C Threads::Threads)
  target_link_options(${target} PRIVATE LINKER:-Bsymbolic-functions)
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${name} SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${folder})
endfunction()

set(sources stand_in/devices.c stand_in/memory.c stand_in/streams.c)
add_stand_in(stand_in_cuda cuda new ${sources})
add_stand_in(stand_in_nvml nvidia-ml new stand_in/nvml.c)
target_link_libraries(stand_in_nvml PRIVATE stand_in_cuda)
add_stand_in(stand_in_cuda_11 cuda old ${sources})
target_compile_definitions(stand_in_cuda_11 PRIVATE cuGetProcAddress_v2=not_in_cuda_11)

add_executable(driver-tests kernels.c links.c memory.c network.c streams.c)
target_link_options(driver-tests PRIVATE LINKER:--wrap=PMPI_Isend)
target_link_libraries(driver-tests PRIVATE harness stand_in_cuda gdsync_objects mp_common_objects)
target_compile_definitions(driver-tests PRIVATE
  TEST_TOOLKIT="${CUDAToolkit_VERSION_MAJOR}.${CUDAToolkit_VERSION_MINOR}")
set_target_properties(driver-tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_dependencies(driver-tests stand_in_nvml stand_in_cuda_11)

# driver_test(NAME RANKS RANKS_PER_NODE FOLDER suite...). Only the ranks see the stand-ins, and their
# MPI is told to leave CUDA alone. The copy engine moves their messages.
function(driver_test name ranks per_node folder)
  weir_add_test(NAME driver-${name} RANKS ${ranks} LABELS driver TIMEOUT 60
    ENV CUDA_VISIBLE_DEVICES=0,1,2,3,4 WEIR_RANKS_PER_NODE=${per_node} OMPI_MCA_opal_cuda_support=0
    COMMAND env LD_LIBRARY_PATH=${CMAKE_CURRENT_BINARY_DIR}/${folder} $<TARGET_FILE:driver-tests>
            ${ARGN})
endfunction()

driver_test(alone 1 1 new links memory streams kernels aware_mpi)
driver_test(pair 2 1 new ipc messages)
driver_test(captures 2 2 new captures)
driver_test(reset 2 1 new reset)
driver_test(rdma 2 1 new rdma)
set_property(TEST driver-rdma APPEND PROPERTY ENVIRONMENT
  WEIR_GPUDIRECT=1 TEST_NET=1 TEST_ADAPTER=unordered)
if(WEIR_HAVE_UCX)
  target_sources(driver-tests PRIVATE ucx.c)
  driver_test(ucx 2 1 new ucx)
  set_property(TEST driver-ucx APPEND PROPERTY ENVIRONMENT WEIR_NET=ucx UCX_MODULES=^cuda)
endif()
driver_test(node 4 4 new node)
foreach(suite mig mps no_nvml missing_function cuda_12)
  driver_test(${suite} 1 1 new ${suite})
endforeach()
driver_test(cuda_11 1 1 old cuda_11)
