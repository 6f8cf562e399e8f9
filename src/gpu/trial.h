/*
 * Finding the link from a GPU to a local peer's. With ACS or an IOMMU a mapping may open and then
 * not work, so a word is written and read back through it before any kernel depends on it.
 */
#ifndef WEIR_GPU_TRIAL_H
#define WEIR_GPU_TRIAL_H

#include "gpu/gpu.h"

/* The trial of a peer's device segment, by the mapper with the given index. */
typedef struct {
    weir_process_t *process;
    unsigned index; /* of its GPU */
    int mapper;
    /* The outcome. */
    weir_gpu_link_t link;
    uint64_t address;
} weir_trial_t;

/* Returns false if there is no outcome yet, because the GPU has not begun the trial. Then the next
 * call is about that trial again, and changes *trial to it. One thread at a time, without the
 * progress lock. */
bool weir_trial_run(weir_gpu_t *gpu, weir_trial_t *trial);

#endif
