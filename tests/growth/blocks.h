/* The library is compiled again for counted-tests, so that it counts its basic blocks. */
#ifndef TESTS_GROWTH_BLOCKS_H
#define TESTS_GROWTH_BLOCKS_H

#include <stdint.h>

/* Only this thread's, since the others run by the clock. */
extern _Thread_local uint64_t blocks;

#endif
