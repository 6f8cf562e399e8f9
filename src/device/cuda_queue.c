/* The CUDA device's queues, which are streams. */
#include "device/cuda_device.h"

static const weir_queue_ops_t queue_ops;

/* Launches ------------------------------------------------------------------------------------- */

static weir_status_t launch(weir_queue_t *queue, const weir_kernel_t *kernel, bool may_start_early)
{
    cuda_device_t *device = as_cuda(queue->device);
    atomic_store_explicit(&queue->next, kernel->next, memory_order_relaxed);
    CUlaunchAttribute attributes[2];
    unsigned count = 0;
    if (device->starts_kernels_early && may_start_early &&
        atomic_load_explicit(&queue->may_start_early, memory_order_relaxed))
        attributes[count++] =
            (CUlaunchAttribute){.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                                .value.programmaticStreamSerializationAllowed = 1};
    if (device->base.has_own_sync_domain)
        attributes[count++] =
            (CUlaunchAttribute){.id = CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN,
                                .value.memSyncDomain = CU_LAUNCH_MEM_SYNC_DOMAIN_REMOTE};
    CUlaunchConfig config = {
        .gridDimX = kernel->blocks,
        .gridDimY = 1,
        .gridDimZ = 1,
        .blockDimX = kernel->threads,
        .blockDimY = 1,
        .blockDimZ = 1,
        .hStream = queue->handle,
        .attrs = attributes,
        .numAttrs = count,
    };
    void *parameters[] = {(void *)kernel->parameters};
    scope_t scope = enter_plainly(device->context);
    return leave(&scope, WEIR_CU(LaunchKernelEx, &config, device->kernels[kernel->function->index],
                                 parameters, NULL));
}

static weir_status_t cuda_launch(weir_queue_t *queue, const weir_kernel_t *kernel)
{
    const weir_next_t allowed = atomic_load_explicit(&queue->next, memory_order_relaxed);
    return launch(queue, kernel,
                  allowed == WEIR_NEXT_ANY ||
                      (allowed == WEIR_NEXT_ONE_BLOCK && kernel->blocks == 1));
}

static weir_status_t launch_after(CUevent chain, weir_queue_t *queue, const weir_kernel_t *kernel)
{
    WEIR_TRY(WEIR_CU(StreamWaitEvent, queue->handle, chain, 0));
    WEIR_TRY(launch(queue, kernel, false));
    /* The kernel is enqueued, so this call must not fail. The next call shows any fault. */
    weir_cu.EventRecord(chain, queue->handle);
    return WEIR_OK;
}

static weir_status_t cuda_launch_serialized(weir_queue_t *queue, const weir_kernel_t *kernel,
                                            unsigned chain)
{
    RETURN_FROM_CONTEXT(queue->device,
                        launch_after(as_cuda(queue->device)->events[chain], queue, kernel));
}

/* Queues --------------------------------------------------------------------------------------- */

weir_status_t weir_cuda_wrap_queue(void *handle, weir_queue_t *queue)
{
    CUcontext context = NULL;
    const bool is_default = !handle || handle == CU_STREAM_LEGACY || handle == CU_STREAM_PER_THREAD;
    WEIR_TRY(WEIR_CU(Init, 0));
    WEIR_TRY(is_default ? WEIR_CU(CtxGetCurrent, &context)
                        : WEIR_CU(StreamGetCtx, handle, &context));
    if (!context) /* as the runtime does before any cudaSetDevice */
        WEIR_TRY(weir_cuda_primary_context(0, &context));
    *queue = (weir_queue_t){.ops = &queue_ops,
                            .handle = handle,
                            .is_default = is_default,
                            .is_per_thread = handle == CU_STREAM_PER_THREAD};
    return weir_cuda_device_of_context(context, &queue->device);
}

static bool cuda_is_current(const weir_queue_t *queue)
{
    CUcontext context = NULL;
    weir_cu.CtxGetCurrent(&context);
    return !context || context == as_cuda(queue->device)->context;
}

static weir_status_t create_priority_stream(CUstream *stream)
{
    int lowest = 0;
    int highest = 0;
    WEIR_TRY(WEIR_CU(CtxGetStreamPriorityRange, &lowest, &highest));
    return WEIR_CU(StreamCreateWithPriority, stream, CU_STREAM_NON_BLOCKING, highest);
}

weir_status_t weir_cuda_create_queue(weir_device_t *device, weir_queue_t *queue)
{
    *queue = (weir_queue_t){.ops = &queue_ops,
                            .device = device,
                            .is_own = true,
                            .resets = device->resets,
                            .may_start_early = true};
    RETURN_FROM_CONTEXT(device, create_priority_stream((CUstream *)&queue->handle));
}

static weir_status_t cuda_call(weir_queue_t *queue, void (*fn)(void *), void *arg)
{
    RETURN_FROM_CONTEXT(queue->device, WEIR_CU(LaunchHostFunc, queue->handle, fn, arg));
}

static weir_status_t cuda_sync(weir_queue_t *queue)
{
    RETURN_FROM_CONTEXT(queue->device, WEIR_CU(StreamSynchronize, queue->handle));
}

/* A wrapped stream stays its owner's. */
static void cuda_destroy(weir_queue_t *queue)
{
    if (!queue->is_own || !queue->handle || weir_queue_is_lost(queue))
        return;
    scope_t scope = enter(as_cuda(queue->device)->context);
    leave(&scope, WEIR_CU(StreamDestroy, queue->handle));
}

static weir_status_t cuda_copy(weir_queue_t *queue, uint64_t to, uint64_t from, size_t bytes)
{
    RETURN_FROM_CONTEXT(queue->device, WEIR_CU(MemcpyAsync, to, from, bytes, queue->handle));
}

static weir_status_t cuda_wait_word(weir_queue_t *queue, uint64_t address, uint64_t value)
{
    RETURN_FROM_CONTEXT(queue->device, WEIR_CU(StreamWaitValue64, queue->handle, address, value,
                                               CU_STREAM_WAIT_VALUE_GEQ));
}

static weir_status_t cuda_write_word(weir_queue_t *queue, uint64_t address, uint64_t value)
{
    scope_t scope = enter_plainly(as_cuda(queue->device)->context);
    return leave(&scope, WEIR_CU(StreamWriteValue64, queue->handle, address, value,
                                 CU_STREAM_WRITE_VALUE_DEFAULT));
}

static weir_status_t query_stream(CUstream stream, bool *is_idle)
{
    CUresult result = weir_cu.StreamQuery(stream);
    *is_idle = result == CUDA_SUCCESS;
    return result == CUDA_ERROR_NOT_READY ? WEIR_OK : weir_check_cuda("cuStreamQuery", result);
}

static weir_status_t cuda_query(weir_queue_t *queue, bool *is_idle)
{
    RETURN_FROM_CONTEXT(queue->device, query_stream(queue->handle, is_idle));
}

static weir_status_t get_capture(CUstream stream, uint64_t *capture)
{
    CUstreamCaptureStatus state = CU_STREAM_CAPTURE_STATUS_NONE;
    cuuint64_t id = 0;
    WEIR_TRY(WEIR_CU(StreamGetCaptureInfo, stream, &state, &id, NULL, NULL, NULL));
    *capture = state == CU_STREAM_CAPTURE_STATUS_NONE ? 0 : id + 1;
    return WEIR_OK;
}

static weir_status_t cuda_get_capture(weir_queue_t *queue, uint64_t *capture)
{
    scope_t scope = enter_plainly(as_cuda(queue->device)->context);
    return leave(&scope, get_capture(queue->handle, capture));
}

/* CUDA does not say whether a graph is a body, but refuses to clone one. It refuses a few others
 * too, which then merely wait in kernels. A clone is costly, so each capture is tried once. */
static bool cuda_captures_body(weir_queue_t *queue)
{
    CUstreamCaptureStatus state = CU_STREAM_CAPTURE_STATUS_NONE;
    cuuint64_t id = 0;
    CUgraph graph = NULL;
    CUgraph clone = NULL;
    scope_t scope = enter(as_cuda(queue->device)->context);
    weir_cu.StreamGetCaptureInfo(queue->handle, &state, &id, &graph, NULL, NULL);
    uint64_t verdict = queue->body_verdict;
    if (verdict >> 1 != id + 1) {
        const bool is_cloned = graph && weir_cu.GraphClone(&clone, graph) == CUDA_SUCCESS;
        if (is_cloned)
            weir_cu.GraphDestroy(clone);
        queue->body_verdict = verdict = (id + 1) << 1 | !is_cloned;
    }
    leave(&scope, WEIR_OK);
    return verdict & 1;
}

static weir_status_t tie_to_graph(CUstream stream, void (*fn)(void *), void *arg)
{
    CUuserObject object = NULL;
    weir_status_t status =
        WEIR_CU(UserObjectCreate, &object, arg, fn, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
    if (status != WEIR_OK) {
        fn(arg);
        return status;
    }
    CUstreamCaptureStatus state = CU_STREAM_CAPTURE_STATUS_NONE;
    CUgraph graph = NULL;
    status = WEIR_CU(StreamGetCaptureInfo, stream, &state, NULL, &graph, NULL, NULL);
    if (status == WEIR_OK)
        status = WEIR_CU(GraphRetainUserObject, graph, object, 1, 0);
    weir_cu.UserObjectRelease(object, 1);
    return status;
}

static weir_status_t cuda_call_after_graph(weir_queue_t *queue, void (*fn)(void *), void *arg)
{
    RETURN_FROM_CONTEXT(queue->device, tie_to_graph(queue->handle, fn, arg));
}

static const weir_queue_ops_t queue_ops = {
    .call = cuda_call,
    .sync = cuda_sync,
    .destroy = cuda_destroy,
    .launch = cuda_launch,
    .launch_serialized = cuda_launch_serialized,
    .copy = cuda_copy,
    .wait_word = cuda_wait_word,
    .write_word = cuda_write_word,
    .query = cuda_query,
    .is_current = cuda_is_current,
    .get_capture = cuda_get_capture,
    .captures_body = cuda_captures_body,
    .call_after_graph = cuda_call_after_graph,
};
