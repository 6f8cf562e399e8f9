# Three libraries, as weir-run links no MPI and the applications link no hwloc.
add_library(tools_console STATIC arguments.c complain.c console.c)
target_include_directories(tools_console PUBLIC .)

add_library(tools_mpi STATIC collectives.c fatal.c gpu_choice.c watchdog.c)
target_link_libraries(tools_mpi PUBLIC tools_console weir::weir Threads::Threads m ${CMAKE_DL_LIBS})

find_path(HWLOC_INCLUDE_DIR hwloc.h REQUIRED)
find_library(HWLOC_LIBRARY hwloc REQUIRED)
add_library(tools_machine STATIC driver.c gpus.c machine.c rank.c table.c text.c)
target_include_directories(tools_machine SYSTEM PUBLIC ${HWLOC_INCLUDE_DIR})
target_link_libraries(tools_machine PUBLIC tools_console ${HWLOC_LIBRARY} ${CMAKE_DL_LIBS})
