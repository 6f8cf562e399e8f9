/* The layout of a GPU's landing queue. Compiled as C and as CUDA. */
#ifndef WEIR_GPU_LANDING_QUEUE_H
#define WEIR_GPU_LANDING_QUEUE_H

#include <stdint.h>

enum { WEIR_LANDING_DEPTH = 256, WEIR_LANDING_BYTES = 512 << 10, WEIR_LANDING_SIGNAL_SHIFT = 24 };

/* A put's data lie as far from a multiple of this as their target does, for a fast copy. */
enum { WEIR_LANDING_ALIGNMENT = 16 };

/* The words of an entry. The first three fields take two each. */
enum {
    WEIR_LANDING_TO = 0,
    WEIR_LANDING_SIGNAL = 2,
    WEIR_LANDING_VALUE = 4,
    WEIR_LANDING_FROM = 6, /* in `data` */
    WEIR_LANDING_SIZES,    /* the signal op, shifted, above the data's bytes */
    WEIR_LANDING_WORDS
};

/* In pinned memory: the puts that the CPU has received for a GPU's memory. See kernel/landing.h. */
typedef struct {
    uint64_t entries[WEIR_LANDING_DEPTH][WEIR_LANDING_WORDS] __attribute__((aligned(64)));
    uint64_t landed[WEIR_LANDING_DEPTH]; /* the put's number plus one, from the kernel */
    char data[WEIR_LANDING_BYTES];
} weir_landing_queue_t;

typedef struct {
    uint64_t queue, state; /* the second is a word in GPU memory */
} weir_landing_ref_t;

#endif
