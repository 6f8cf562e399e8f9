# The tests build these again, with faults and a simulated GPU.
add_library(info_sources INTERFACE)
target_sources(info_sources INTERFACE
  doorbell.c gpu.c hardware.c job.c main.c network.c pairs.c paths.c rounds.c settings.c software.c
  check/check.c check/collective_operation.c check/deadline.c check/memory.c
  check/networks.c check/pair_operations.c check/visits.c check/run.c check/speeds.c
  check/summary.c check/trials.c)
target_include_directories(info_sources INTERFACE .)
target_link_libraries(info_sources INTERFACE tools_mpi tools_machine m)

add_executable(weir-info)
target_link_libraries(weir-info PRIVATE info_sources)
target_compile_definitions(weir-info PRIVATE INFO_HAS_CUDA=$<BOOL:${WEIR_HAVE_CUDA}>)
install(TARGETS weir-info)
