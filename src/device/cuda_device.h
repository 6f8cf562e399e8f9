/* What the files of the CUDA device share. Each call leaves the calling thread's context as it
 * found it. */
#ifndef WEIR_DEVICE_CUDA_DEVICE_H
#define WEIR_DEVICE_CUDA_DEVICE_H

#include "base/list.h"
#include "device/cuda_driver.h"
#include "device/device.h"

typedef struct {
    weir_device_t base;
    weir_link_t link;
    CUcontext context;
    CUfunction kernels[WEIR_MOST_KERNELS];
    CUevent events[WEIR_MOST_CHAINS];
    bool starts_kernels_early; /* programmatic dependent launch */
} cuda_device_t;

static inline cuda_device_t *as_cuda(weir_device_t *device)
{
    return weir_container_of(device, cuda_device_t, base);
}

typedef struct {
    CUcontext before;
    bool switched, is_relaxed;
    CUstreamCaptureMode capture_mode;
} scope_t;

/* For calls that any capture allows, which are on every message's path. */
static inline scope_t enter_plainly(CUcontext context)
{
    scope_t scope = {.capture_mode = CU_STREAM_CAPTURE_MODE_RELAXED};
    weir_cu.CtxGetCurrent(&scope.before);
    scope.switched = scope.before != context;
    if (scope.switched)
        weir_cu.CtxSetCurrent(context);
    return scope;
}

/* The relaxed mode keeps a call from spoiling a graph capture on some other stream. */
static inline scope_t enter(CUcontext context)
{
    scope_t scope = enter_plainly(context);
    scope.is_relaxed = true;
    weir_cu.ThreadExchangeStreamCaptureMode(&scope.capture_mode);
    return scope;
}

static inline weir_status_t leave(scope_t *scope, weir_status_t status)
{
    if (scope->is_relaxed)
        weir_cu.ThreadExchangeStreamCaptureMode(&scope->capture_mode);
    if (scope->switched)
        weir_cu.CtxSetCurrent(scope->before);
    return status;
}

#define RETURN_FROM_CONTEXT(device, call)                                                          \
    do {                                                                                           \
        scope_t scope_ = enter(as_cuda(device)->context);                                          \
        return leave(&scope_, (call));                                                             \
    } while (0)

/* cuda.c --------------------------------------------------------------------------------------- */

weir_status_t weir_cuda_device_of_context(CUcontext context, weir_device_t **device);

/* The context that the CUDA runtime uses. It is never released, as Weir's memory lives in it. */
weir_status_t weir_cuda_primary_context(int ordinal, CUcontext *context);

weir_status_t weir_cuda_context_of_memory(const weir_memory_t *memory, CUcontext *context);

/* cuda_memory.c and cuda_queue.c: the device ops of these names -------------------------------- */

void weir_cuda_classify(const void *pointer, weir_memory_t *memory);
void weir_cuda_make_copies_wait(const weir_memory_t *memory);
weir_status_t weir_cuda_allocate(weir_queue_t *queue, size_t bytes, uint64_t *address);
weir_status_t weir_cuda_upload(weir_queue_t *queue, uint64_t address, const void *data,
                               size_t bytes);
void weir_cuda_release(weir_device_t *device, uint64_t address);
weir_status_t weir_cuda_pin(weir_device_t *device, void *host, size_t bytes, uint64_t *address);
void weir_cuda_unpin(weir_device_t *device, void *host);
weir_status_t weir_cuda_ipc_export(weir_device_t *device, uint64_t base, weir_ipc_handle_t *handle);
weir_status_t weir_cuda_ipc_open(weir_device_t *device, const weir_ipc_handle_t *handle,
                                 uint64_t *address);
void weir_cuda_ipc_close(weir_device_t *device, uint64_t address);
weir_status_t weir_cuda_wrap_queue(void *handle, weir_queue_t *queue);
weir_status_t weir_cuda_create_queue(weir_device_t *device, weir_queue_t *queue);

#endif
