add_executable(weir-info gpu_memory.c hardware.c main.c paths.c settings.c software.c)
target_link_libraries(weir-info PRIVATE tools_mpi tools_machine)
target_compile_definitions(weir-info PRIVATE INFO_HAS_CUDA=$<BOOL:${WEIR_HAVE_CUDA}>)
install(TARGETS weir-info)
