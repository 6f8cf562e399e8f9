/* Part of <weir/device.cuh>, and not for direct use: what kernels count for the profile. */
#ifndef WEIR_DETAIL_TIMER_H
#define WEIR_DETAIL_TIMER_H

#include <stdint.h>

/* In pinned memory. One GPU or one thread writes them, and the CPU reads them for its report. */
typedef struct {
    uint64_t runs, nanoseconds;
    uint64_t bytes; /* of runs whose size is not known beforehand */
    uint64_t began; /* the latest run */
    /* In users' kernels, several crews each take a part of a run. To need no register meanwhile, a
     * part subtracts the clock from `nanoseconds` as it begins, and adds it as it ends. */
    uint64_t parts, open_parts;
} weir_timer_words_t;

#endif
