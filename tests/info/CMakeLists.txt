add_executable(info_rigged rigged.c sim_driver.c)
target_link_libraries(info_rigged PRIVATE info_sources harness weir_objects)
target_compile_definitions(info_rigged PRIVATE INFO_HAS_CUDA=1)
# The harness has a main too. The first one counts.
target_link_options(info_rigged PRIVATE LINKER:--allow-multiple-definition)
foreach(call comm_create send isend put_signal wait_value allreduce alltoall plan_run get)
  target_link_options(info_rigged PRIVATE LINKER:--wrap=weir_${call})
endforeach()

set(info ${PROJECT_SOURCE_DIR}/tools/info)
add_executable(info_many_ranks many_ranks.c ${info}/pairs.c ${info}/rounds.c)
target_include_directories(info_many_ranks PRIVATE ${info})
target_link_libraries(info_many_ranks PRIVATE tools_machine)

add_executable(info_link link.c)
target_link_libraries(info_link PRIVATE harness)

add_executable(info_switch switch.c)
target_link_libraries(info_switch PRIVATE weir MPI::MPI_C)

set_target_properties(info_rigged info_many_ranks info_link info_switch PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
weir_add_test(NAME info-many_ranks LABELS host COMMAND $<TARGET_FILE:info_many_ranks>)
weir_add_test(NAME info-link RANKS 2 LABELS host any-mpi ENV TEST_SIM=1 COMMAND $<TARGET_FILE:info_link> link)
weir_add_test(NAME info-switch RANKS 2 LABELS host any-mpi ENV WEIR_RANKS_PER_NODE=1 WEIR_NET=ucx
  COMMAND $<TARGET_FILE:info_switch>)

function(add_info_test name)
  weir_add_test(NAME info-${name} LABELS ${ARGN}
    ENV TEST_INFO=$<TARGET_FILE:weir-info> TEST_RIGGED_INFO=$<TARGET_FILE:info_rigged>
        TEST_RUN=$<TARGET_FILE:weir-run>
        TEST_PROBE=$<TARGET_FILE:run_probe> TEST_MOCK_DRIVER=$<TARGET_FILE_DIR:run_mock_driver>
        PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/run
    COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/test_${name}.py)
endfunction()

add_info_test(machine host)
add_info_test(check host many-ranks)
add_info_test(two_hosts host)
add_info_test(ways large)
if(WEIR_HAVE_CUDA)
  add_info_test(gpu gpu)
endif()
