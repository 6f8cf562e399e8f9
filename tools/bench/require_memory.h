#ifndef BENCH_REQUIRE_MEMORY_H
#define BENCH_REQUIRE_MEMORY_H

#include "fatal.h"

static inline void *require_memory(void *memory)
{
    if (!memory)
        die("out of host memory: try smaller --sizes");
    return memory;
}

#endif
