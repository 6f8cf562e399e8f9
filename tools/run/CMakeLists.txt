include(CheckCSourceCompiles)

function(weir_check_mpi_macros result condition)
  set(CMAKE_REQUIRED_INCLUDES ${MPI_C_INCLUDE_DIRS})
  set(CMAKE_REQUIRED_QUIET ON)
  check_c_source_compiles(
    "#include <mpi.h>\n#if !(${condition})\n#error\n#endif\nint main(void) { return 0; }" ${result})
endfunction()
weir_check_mpi_macros(WEIR_MPI_IS_CRAYS "defined CRAY_MPICH_VERSION")
weir_check_mpi_macros(WEIR_MPI_IS_OPENMPI_4 "OMPI_MAJOR_VERSION == 4")

# How the MPI finds its ranks, in srun's words. MPICH speaks PMIx only if it is linked to it.
set(pmi none)
if(WEIR_MPI_IS_OPENMPI)
  set(pmi pmix)
elseif(WEIR_MPI_IS_CRAYS)
  set(pmi cray_shasta)
elseif(WEIR_MPI_IS_MPICH OR WEIR_MPI_IS_ABI)
  set(pmi pmi2)
  foreach(library IN LISTS MPI_C_LIBRARIES)
    file(STRINGS ${library} pmix_library REGEX "^libpmix\\.so" LIMIT_COUNT 1 LIMIT_INPUT 2000000)
    if(pmix_library)
      set(pmi pmix)
    endif()
  endforeach()
endif()

cmake_path(SET library_folder NORMALIZE bin/${WEIR_BIN_TO_LIB})
add_executable(weir-run
  command.c hosts.c launcher.c lines.c main.c map.c map_check.c mps.c options.c own_rank.c
  place.c placement.c preview.c quote.c sbatch.c slurm_gpus.c srun_status.c supervise.c)
target_link_libraries(weir-run PRIVATE tools_machine)
target_compile_definitions(weir-run PRIVATE
  RUN_VERSION="${PROJECT_VERSION}" RUN_MPIEXEC="${WEIR_MPIEXEC}" RUN_PMI="${pmi}"
  RUN_FOR_OPENMPI=$<BOOL:${WEIR_MPI_IS_OPENMPI}> RUN_FOR_OPENMPI_4=$<BOOL:${WEIR_MPI_IS_OPENMPI_4}>
  RUN_LIBRARY_FOLDER="${library_folder}")
install(TARGETS weir-run)
