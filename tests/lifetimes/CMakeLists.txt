add_executable(lifetime-tests finalize.c flags.c memory.c messages.c network.c windows.c)
target_link_libraries(lifetime-tests PRIVATE harness)
set_target_properties(lifetime-tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

set(program $<TARGET_FILE:lifetime-tests>)
set(split WEIR_RANKS_PER_NODE=1)
library_test(lifetimes RANKS 2 SUITES late_peers ON host gpu)
library_test(lifetimes RANKS 2 SUITES late_peers late_gpu absent_peers given_back
  ENV TEST_LINKS=same ON sim)
library_test(lifetimes-split RANKS 2 SUITES late_peers late_gpu given_back ENV ${split} ON sim)
# Its cases need a transport that holds a long message until the peer answers.
library_test(silent-peers RANKS 2 SUITES silent_peers ENV ${split} UCX_RNDV_THRESH=16k
  ON host LABELS tcp)
foreach(links pcie one-way)
  library_test(own-flags-${links} RANKS 3 SUITES own_flags ENV TEST_LINKS=${links} ON sim)
endforeach()

# Freed memory is overwritten, so that reading it shows.
set(perturbed MALLOC_PERTURB_=165 GLIBC_TUNABLES=glibc.malloc.tcache_count=0)
library_test(finalized RANKS 2 SUITES finalized ENV ${perturbed} ON sim gpu)
library_test(finalized-split RANKS 2 SUITES finalized ENV ${perturbed} ${split} ON sim)
