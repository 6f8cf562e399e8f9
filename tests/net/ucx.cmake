# The UCX transport, over TCP. Any other split job runs on it too, if WEIR_NET=ucx is set for ctest.
set(ucx ${split} WEIR_NET=ucx)
set(program $<TARGET_FILE:net-tests>)
library_test(net-ucx RANKS 3 SUITES net channel far_windows stopped_peer ENV ${ucx} ON sim
  LABELS threads)
