# The layer is linked in whole, with libweir's objects, so that the cases reach the simulated GPU.
# Its entries stay in a shared library, so that libweir's calls and the cases' PMPI_ ones pass them by.
add_library(test_entries SHARED $<TARGET_OBJECTS:weir_mpi_entries>)
target_link_libraries(test_entries PRIVATE MPI::MPI_C)
set_target_properties(test_entries PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
include_directories(${PROJECT_SOURCE_DIR}/compat/mpi)
add_executable(mpi-tests
  buffering.c collectives.c datatypes.c errors.c fast_paths.c hangs.c lifetimes.c limits.c point_to_point.c
  progress.c reset.c short_cuts.c threads.c values.c
  one_sided.c partitioned.c window_model.c windows.c)
target_link_libraries(mpi-tests PRIVATE test_entries harness ${WEIR_MPI_OBJECTS})
target_link_options(mpi-tests PRIVATE
  LINKER:--wrap=weir_ext_is_complete,--wrap=weir_ext_window_create_dynamic)
set_target_properties(mpi-tests PROPERTIES
  ENABLE_EXPORTS ON RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
if(WEIR_HAVE_CUDA)
  target_compile_definitions(mpi-tests PRIVATE TEST_HAVE_CUDA)
endif()
set(program $<TARGET_FILE:mpi-tests>)

function(layer_test name ranks label)
  cmake_parse_arguments(PARSE_ARGV 3 test "" "" "ENV;SUITES")
  weir_add_test(NAME mpi-${name} RANKS ${ranks} LABELS ${label} ENV ${test_ENV} TIMEOUT 300
    COMMAND ${program} ${test_SUITES})
endfunction()

set(all point_to_point buffering short_cuts errors datatypes collectives fast_paths progress)
layer_test(host 2 host ENV WEIR_MPI=always SUITES ${all})
layer_test(sim 2 host ENV TEST_SIM=1 SUITES ${all})
layer_test(split-sim 3 "host;any-mpi" ENV TEST_SIM=2 WEIR_RANKS_PER_NODE=2 TEST_TYPES=20
  SUITES point_to_point buffering far_buffering errors datatypes all_agree_with_the_mpi fast_paths)
layer_test(split-threads-sim 2 "host;threads" ENV TEST_SIM=7 WEIR_RANKS_PER_NODE=1
  SUITES progress own_stream)
layer_test(own-operations 5 host ENV WEIR_MPI=always WEIR_RANKS_PER_NODE=2
  SUITES the_operation_stays_on_its_thread_while_that_sits_in_the_mpi
         an_own_operation_keeps_the_order_of_ranks_and_its_types_holes
         the_operation_stays_on_its_thread_on_staged_communicators own_comm)
layer_test(split-files 2 host ENV WEIR_MPI=always WEIR_RANKS_PER_NODE=1 SUITES files)
layer_test(one-thread-sim 2 host
  ENV TEST_SIM=8 WEIR_RANKS_PER_NODE=1 TEST_ONE_MPI_THREAD=1 OMPI_MCA_osc=^ucx
  SUITES one_thread progress fast_paths point_to_point far_buffering)
layer_test(one-thread-computing 3 host
  ENV WEIR_MPI=always WEIR_RANKS_PER_NODE=2 TEST_ONE_MPI_THREAD=1 SUITES computing)
layer_test(one-thread-stream 2 host ENV WEIR_MPI=always TEST_ONE_MPI_THREAD=1 SUITES own_stream)
layer_test(serialized 2 host ENV WEIR_MPI=always TEST_SERIALIZED_MPI=1 SUITES own_stream serialized)
layer_test(one-thread-hangs 2 host
  ENV WEIR_MPI=always WEIR_TIMEOUT=1 WEIR_RANKS_PER_NODE=1 TEST_ONE_MPI_THREAD=1 SUITES hangs)
layer_test(one-thread-gpu 4 gpu
  ENV TEST_GPU=1 WEIR_RANKS_PER_NODE=2 TEST_ONE_MPI_THREAD=1 OMPI_MCA_osc=^ucx
  SUITES one_thread ${all})
layer_test(many-requests-sim 2 "host;any-mpi" ENV TEST_SIM=6 SUITES many_requests)
layer_test(many-requests-gpu 2 gpu ENV TEST_GPU=1 SUITES many_requests)
layer_test(buffering-limit 2 large ENV WEIR_MPI=always SUITES buffering_limit)
layer_test(process-limits 3 "host;any-mpi" ENV WEIR_MPI=always SUITES process_limits)
# 32 MiB is room for the MPIs' own files, and not for Weir's segment.
weir_add_test(NAME mpi-file-limit-sim RANKS 2 LABELS host ENV TEST_SIM=9 TEST_ONE_MPI_THREAD=1
  COMMAND prlimit --fsize=33554432 ${program} large_reductions_of_each_type files_take_gpu_memory)
layer_test(threads-sim 2 "host;threads" ENV TEST_SIM=3 SUITES threads)
layer_test(hangs 2 "host;threads" ENV WEIR_MPI=always WEIR_TIMEOUT=1 SUITES hangs)
layer_test(stalls 2 host ENV TEST_SIM=1 WEIR_STALL_SECONDS=1 SUITES stalls)
layer_test(timeout 2 host ENV WEIR_MPI=always WEIR_TIMEOUT=30 SUITES collectives)
layer_test(timeout-sim 3 "host;any-mpi" ENV TEST_SIM=4 WEIR_TIMEOUT=200 WEIR_RANKS_PER_NODE=2
  SUITES all_agree_with_the_mpi)
layer_test(lifetimes-sim 2 host ENV TEST_SIM=5 SUITES first_packing kept)
layer_test(first-packing-gpu 2 gpu ENV TEST_GPU=1 SUITES first_packing)
layer_test(hangs-gpu 2 gpu ENV TEST_GPU=1 WEIR_TIMEOUT=1 SUITES hangs)
layer_test(gpu 4 gpu ENV TEST_GPU=1 SUITES ${all} threads)
layer_test(quick-gpu 2 "gpu;gpu-quick" ENV TEST_GPU=1 SUITES short_cuts datatypes
  large_reductions_of_each_type)
layer_test(split-gpu 4 gpu ENV TEST_GPU=1 WEIR_RANKS_PER_NODE=2 SUITES ${all})
# With threads, Open MPI 4 makes no window where the kernel forbids process_vm_readv, unless told so.
set(windows OMPI_MCA_btl_vader_single_copy_mechanism=emulated)
layer_test(reset-sim 2 host ENV TEST_SIM=1 SUITES reset)
layer_test(reset-split-sim 3 host
  ENV TEST_SIM=2 WEIR_RANKS_PER_NODE=2 TEST_ONE_MPI_THREAD=1 OMPI_MCA_osc=^ucx
  SUITES each_kind_of_call_works_after_resets a_window_outlives_resets)
layer_test(reset-gpu 2 gpu ENV TEST_GPU=1 ${windows} SUITES reset)

set(one_sided one_sided window_threads)
# Open MPI 5.0 has partitioned calls too, but by itself fails these cases on host memory.
if(MPI_C_VERSION_MAJOR GREATER_EQUAL 4)
  list(APPEND one_sided partitioned)
endif()
layer_test(one-sided-sim 3 host ENV TEST_SIM=7 SUITES ${one_sided})
layer_test(one-sided-gpu 3 gpu ENV TEST_GPU=1 ${windows} SUITES ${one_sided})
layer_test(early-posts 3 "host;any-mpi"
  ENV WEIR_MPI=always WEIR_RANKS_PER_NODE=1 TEST_ONE_MPI_THREAD=1 OMPI_MCA_osc=^ucx
  SUITES early_posts)
# The MPI leaks the window that this job leaves.
layer_test(left-window 2 host ENV WEIR_MPI=always ASAN_OPTIONS=detect_leaks=0 SUITES left_window)
# Over TCP, Open MPI 4 has only the component pt2pt. That opens epochs late, takes no threads, and
# fails the model by itself on host memory, which the first two windows lack.
set(split WEIR_RANKS_PER_NODE=2 TEST_ONE_MPI_THREAD=1 OMPI_MCA_osc=^ucx TEST_WINDOWS=2)
# Its first window with GPU memory is a dynamic one.
layer_test(one-sided-split-sim 3 host ENV TEST_SIM=8 ${split}
  SUITES a_dynamic_window_reuses_what_one_without_gpu_memory_has_left one_sided)
layer_test(one-sided-split-gpu 3 gpu ENV TEST_GPU=1 ${split} SUITES one_sided)

if(MPI_C_VERSION_MAJOR GREATER_EQUAL 4)
  add_executable(mpi-sessions sessions.c values.c)
  target_link_libraries(mpi-sessions PRIVATE test_entries harness ${WEIR_MPI_OBJECTS})
  target_compile_definitions(mpi-sessions PRIVATE $<$<BOOL:${WEIR_HAVE_CUDA}>:TEST_HAVE_CUDA>)
  target_link_options(mpi-sessions PRIVATE LINKER:--wrap=main)
  set_target_properties(mpi-sessions PROPERTIES
    ENABLE_EXPORTS ON RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  foreach(order alone before-world after-world)
    weir_add_test(NAME mpi-sessions-${order}-sim RANKS 2 LABELS host ENV TEST_SIM=1 TIMEOUT 60
      COMMAND $<TARGET_FILE:mpi-sessions> ${order})
  endforeach()
  weir_add_test(NAME mpi-sessions-split-sim RANKS 2 LABELS host TIMEOUT 60
    ENV TEST_SIM=1 WEIR_RANKS_PER_NODE=1 COMMAND $<TARGET_FILE:mpi-sessions> before-world)
  weir_add_test(NAME mpi-sessions-gpu RANKS 2 LABELS gpu ENV TEST_GPU=1
    COMMAND $<TARGET_FILE:mpi-sessions> alone)
endif()

weir_add_test(NAME mpi-programs LABELS host
  ENV TEST_BUILD=${PROJECT_BINARY_DIR} TEST_MPICC=${MPI_C_COMPILER}
      TEST_CUDA_AWARE=$<BOOL:${WEIR_HAVE_CUDA}>
      TEST_SANITIZE=${WEIR_SANITIZE}
  COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/test_programs.py)

weir_add_test(NAME mpi-coverage LABELS host
  ENV TEST_MPICC=${MPI_C_COMPILER} TEST_LAYER=$<TARGET_FILE:weir_mpi>
  COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/test_coverage.py)

# The MPI's wrapper compiles the Fortran, so that the project needs no Fortran compiler.
set(mpifort ${WEIR_MPIFORT})
execute_process(COMMAND ${mpifort} --version RESULT_VARIABLE lacks_fortran
  OUTPUT_VARIABLE fortran_version ERROR_QUIET)
if(lacks_fortran OR NOT fortran_version MATCHES "GNU Fortran")
  weir_add_test(NAME mpi-fortran LABELS host COMMAND sh -c "echo no gfortran; exit 77")
else()
  execute_process(COMMAND ${mpifort} -show OUTPUT_VARIABLE fortran_command)
  string(REGEX MATCHALL " -L[^ \n]+| -lmpi[^ \n]*" fortran_libraries "${fortran_command}")
  list(TRANSFORM fortran_libraries STRIP)
  add_custom_command(OUTPUT bindings.o DEPENDS bindings.F90
    COMMAND ${mpifort} -c -O -w -fPIC -ffree-line-length-none -fallow-argument-mismatch
            ${CMAKE_CURRENT_SOURCE_DIR}/bindings.F90)
  add_executable(mpi-fortran-tests fortran.c values.c ${CMAKE_CURRENT_BINARY_DIR}/bindings.o)
  target_link_libraries(mpi-fortran-tests PRIVATE
    test_entries harness ${WEIR_MPI_OBJECTS} ${fortran_libraries} gfortran)
  set_target_properties(mpi-fortran-tests PROPERTIES
    ENABLE_EXPORTS ON RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  weir_add_test(NAME mpi-fortran RANKS 2 LABELS host ENV TEST_SIM=4
    COMMAND $<TARGET_FILE:mpi-fortran-tests> fortran)
endif()

add_executable(mpi-host-cost host_cost.c)
target_link_libraries(mpi-host-cost PRIVATE weir_mpi MPI::MPI_C ${CMAKE_DL_LIBS})
set_target_properties(mpi-host-cost PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
