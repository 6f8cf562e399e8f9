# growth_program(NAME SOURCES file... WRAP function...)
function(growth_program name)
  cmake_parse_arguments(PARSE_ARGV 1 program "" "" "SOURCES;WRAP")
  add_executable(${name} ${program_SOURCES})
  target_link_libraries(${name} PRIVATE harness)
  list(TRANSFORM program_WRAP PREPEND LINKER:--wrap=)
  target_link_options(${name} PRIVATE ${program_WRAP})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endfunction()

growth_program(growth-tests SOURCES destroy.c plans.c
  WRAP weir_occupancy_sync weir_internal_msg_post weir_child_send)
set(program $<TARGET_FILE:growth-tests>)
set(split WEIR_RANKS_PER_NODE=1)
library_test(destroy RANKS 2 SUITES sharing destroy ON sim)
library_test(making RANKS 9 SUITES making ENV WEIR_RANKS_PER_NODE=3 ON host)
library_test(making RANKS 4 SUITES making ENV WEIR_RANKS_PER_NODE=3 ON sim gpu)
library_test(waking-split RANKS 2 SUITES waking ENV ${split} ON sim gpu LABELS threads gpu-quick)
library_test(waking-stream-waits RANKS 2 SUITES waking ENV WEIR_GPU_WAIT=stream ON sim)

# The linker takes these objects in place of the harness's.
if(NOT WEIR_SANITIZE)
  get_target_property(counted weir_objects SOURCES)
  list(FILTER counted INCLUDE REGEX "/src/(bootstrap|comm|net|peer|progress|proxy)/|/(plan|rma)/progress|/p2p/match|/base/table")
  set_source_files_properties(${counted} PROPERTIES COMPILE_OPTIONS "-O1;-fsanitize-coverage=trace-pc")
  growth_program(counted-tests SOURCES idle.c matching.c ranks.c ${counted}
    WRAP weir_net_progress PMPI_Comm_size PMPI_Comm_rank PMPI_Allgather PMPI_Group_translate_ranks
         PMPI_Comm_compare)
  set(program $<TARGET_FILE:counted-tests>)
  library_test(many-ranks RANKS 1 SUITES ranks ON host)
  library_test(matching RANKS 1 SUITES matching ON sim)
  library_test(idle-plans-split RANKS 2 SUITES idle ENV ${split} ON sim)
  library_test(idle-plans-stream-waits RANKS 2 SUITES idle ENV WEIR_GPU_WAIT=stream ON sim)
endif()
