/* What the cases on the stand-in driver share. Unless a case chooses other GPUs, the first five of
 * gpu_id_t are visible, so that their ids are their ordinals. */
#ifndef TESTS_DRIVER_FIXTURE_H
#define TESTS_DRIVER_FIXTURE_H

#include "harness/rig.h"
#include "mem/classify.h"
#include "stand_in/stand_in.h"

#include <string.h>

#define CHECK_ERROR_HAS(words) CHECK_FAILS(WEIR_ERR_CUDA, WEIR_ERR_CUDA, words)

/* These two leave the thread on that device. */
static inline void *allocate_on(int ordinal, origin_t origin, size_t bytes)
{
    stand_in_set_device(ordinal);
    return stand_in_allocate(origin, bytes);
}

static inline weir_device_t *device_at(int ordinal)
{
    weir_queue_t queue;
    stand_in_set_device(ordinal);
    CHECK_OK(weir_cuda_ops()->wrap_queue(NULL, &queue));
    return queue.device;
}

static inline weir_stream_t *wrap(CUstream cuda)
{
    weir_stream_t *stream = NULL;
    CHECK_OK(weir_stream_from_cuda(cuda, &stream));
    return stream;
}

static inline buffer_t contents_of(const void *pointer, size_t bytes)
{
    return (buffer_t){stand_in_contents(pointer), bytes, PAGEABLE};
}

#endif
