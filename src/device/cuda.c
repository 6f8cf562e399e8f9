/* The CUDA device. Each call leaves the calling thread's context as it found it. */
#include "base/list.h"
#include "base/settings.h"
#include "base/sizes.h"
#include "device/cuda_driver.h"
#include "device/cuda_idle.h"
#include "device/cuda_link.h"
#include "device/device.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum {
    MPS_ENABLED_ATTRIBUTE = 133, /* CU_DEVICE_ATTRIBUTE_MPS_ENABLED, which CUDA 12.0 lacks */
    SYNC_MEMOPS_FLAG = 0x80,     /* CU_CTX_SYNC_MEMOPS, likewise */
};

typedef struct {
    weir_device_t base;
    weir_link_t link;
    CUcontext context;
    CUfunction kernels[WEIR_MOST_KERNELS];
    CUevent events[WEIR_MOST_CHAINS];
    bool starts_kernels_early; /* programmatic dependent launch */
} cuda_device_t;

static const weir_device_ops_t device_ops;
static const weir_queue_ops_t queue_ops;

static pthread_mutex_t devices_mutex = PTHREAD_MUTEX_INITIALIZER;
static weir_link_t devices;

static cuda_device_t *as_cuda(weir_device_t *device)
{
    return weir_container_of(device, cuda_device_t, base);
}

/* Contexts ------------------------------------------------------------------------------------- */

typedef struct {
    CUcontext before;
    bool switched, is_relaxed;
    CUstreamCaptureMode capture_mode;
} scope_t;

/* For calls that any capture allows, which are on every message's path. */
static scope_t enter_plainly(CUcontext context)
{
    scope_t scope = {.capture_mode = CU_STREAM_CAPTURE_MODE_RELAXED};
    weir_cu.CtxGetCurrent(&scope.before);
    scope.switched = scope.before != context;
    if (scope.switched)
        weir_cu.CtxSetCurrent(context);
    return scope;
}

/* The relaxed mode keeps a call from spoiling a graph capture on some other stream. */
static scope_t enter(CUcontext context)
{
    scope_t scope = enter_plainly(context);
    scope.is_relaxed = true;
    weir_cu.ThreadExchangeStreamCaptureMode(&scope.capture_mode);
    return scope;
}

static weir_status_t leave(scope_t *scope, weir_status_t status)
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

static int attribute(CUdevice device, int name)
{
    int value = 0;
    weir_cu.DeviceGetAttribute(&value, (CUdevice_attribute)name, device);
    return value;
}

/* CUDA has no attribute for this. */
static unsigned count_hardware_queues(bool has_mps)
{
    const char *setting = getenv("CUDA_DEVICE_MAX_CONNECTIONS");
    return setting ? (unsigned)strtoul(setting, NULL, 10) : has_mps ? 2 : 8;
}

static weir_status_t describe_current_context(weir_device_t *device)
{
    CUuuid uuid;
    WEIR_TRY(WEIR_CU(CtxGetDevice, &device->ordinal));
    WEIR_TRY(WEIR_CU(DeviceGetUuid, &uuid, device->ordinal));
    memcpy(device->uuid, uuid.bytes, sizeof device->uuid);
    device->ops = &device_ops;
    device->processors =
        (unsigned)attribute(device->ordinal, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
    device->runs_processes_together = attribute(device->ordinal, MPS_ENABLED_ATTRIBUTE);
    device->has_own_sync_domain =
        !device->runs_processes_together &&
        attribute(device->ordinal, CU_DEVICE_ATTRIBUTE_MEM_SYNC_DOMAIN_COUNT) > 1;
    device->orders_rdma_writes =
        weir_settings.keeps_net_slots &&
        attribute(device->ordinal, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING) >=
            CU_GPU_DIRECT_RDMA_WRITES_ORDERING_OWNER;
    device->hardware_queues = count_hardware_queues(device->runs_processes_together);
    return WEIR_OK;
}

static weir_status_t find_or_add_device(CUcontext context, weir_device_t **device)
{
    weir_list_for_each (link, &devices) {
        cuda_device_t *known = weir_container_of(link, cuda_device_t, link);
        if (known->context == context) {
            *device = &known->base;
            return WEIR_OK;
        }
    }
    cuda_device_t described = {.context = context};
    scope_t scope = enter(context);
    WEIR_TRY(leave(&scope, describe_current_context(&described.base)));
    cuda_device_t *added = malloc(sizeof *added);
    if (!added)
        return weir_fail_memory("a device");
    *added = described;
    weir_list_append(&devices, &added->link);
    *device = &added->base;
    return WEIR_OK;
}

static weir_status_t device_of_context(CUcontext context, weir_device_t **device)
{
    pthread_mutex_lock(&devices_mutex);
    weir_status_t status = find_or_add_device(context, device);
    pthread_mutex_unlock(&devices_mutex);
    return status;
}

/* The context that the CUDA runtime uses. It is never released, as Weir's memory lives in it. */
static weir_status_t primary_context(int ordinal, CUcontext *context)
{
    CUdevice device = 0;
    WEIR_TRY(WEIR_CU(DeviceGet, &device, ordinal));
    return WEIR_CU(DevicePrimaryCtxRetain, context, device);
}

static weir_status_t context_of_memory(const weir_memory_t *memory, CUcontext *context)
{
    *context = memory->context;
    return *context ? WEIR_OK : primary_context(memory->ordinal, context);
}

static weir_status_t cuda_find(const weir_memory_t *memory, weir_device_t **device)
{
    CUcontext context = NULL;
    WEIR_TRY(context_of_memory(memory, &context));
    return device_of_context(context, device);
}

static weir_status_t cuda_bind_thread(weir_device_t *device)
{
    return WEIR_CU(CtxSetCurrent, as_cuda(device)->context);
}

static void *cuda_save_context(void)
{
    CUcontext context = NULL;
    weir_cu.CtxGetCurrent(&context);
    return context;
}

static void cuda_restore_context(void *context)
{
    weir_cu.CtxSetCurrent(context);
}

static weir_status_t cuda_sync_device(weir_device_t *device)
{
    RETURN_FROM_CONTEXT(device, weir_check_cuda("cuCtxSynchronize", weir_cu.CtxSynchronize()));
}

static bool cuda_is_idle(weir_device_t *device)
{
    scope_t scope = enter(as_cuda(device)->context);
    const bool is_idle = weir_cuda_context_is_idle(as_cuda(device)->context);
    leave(&scope, WEIR_OK);
    return is_idle;
}

/* Memory --------------------------------------------------------------------------------------- */

static void cuda_classify(const void *pointer, weir_memory_t *memory)
{
    static CUpointer_attribute names[] = {
        CU_POINTER_ATTRIBUTE_MEMORY_TYPE,    CU_POINTER_ATTRIBUTE_IS_MANAGED,
        CU_POINTER_ATTRIBUTE_DEVICE_POINTER, CU_POINTER_ATTRIBUTE_CONTEXT,
        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE,
        CU_POINTER_ATTRIBUTE_BUFFER_ID,      CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
        CU_POINTER_ATTRIBUTE_RANGE_SIZE,
    };
    unsigned type = 0;
    unsigned managed = 0;
    unsigned exportable = 0;
    weir_memory_t found = {0};
    void *values[] = {&type,       &managed,  &found.address, &found.context, &found.ordinal,
                      &exportable, &found.id, &found.base,    &found.size};
    /* Each attribute costs time, so after pageable memory only the type is queried first. The query
     * fails until the program initialises CUDA, and until then all memory is pageable. */
    static _Thread_local bool was_pageable;
    CUresult result = CUDA_SUCCESS;
    if (was_pageable)
        result = weir_cu.PointerGetAttributes(1, names, values, (CUdeviceptr)pointer);
    if (!was_pageable || type)
        result =
            weir_cu.PointerGetAttributes(WEIR_COUNT_OF(names), names, values, (CUdeviceptr)pointer);
    was_pageable = result != CUDA_SUCCESS || !type;
    memory->is_unknown = result == CUDA_ERROR_NOT_PERMITTED;
    if (was_pageable)
        return;
    found.kind = managed                      ? WEIR_MEMORY_MANAGED
                 : type == CU_MEMORYTYPE_HOST ? WEIR_MEMORY_PINNED
                                              : WEIR_MEMORY_DEVICE;
    found.exportable = exportable && found.kind == WEIR_MEMORY_DEVICE;
    if (found.kind != WEIR_MEMORY_PINNED) /* the attribute needs a context that reaches it */
        found.address = (uintptr_t)pointer;
    *memory = found;
}

/* Memory from cuMemMap lacks the attribute, so its whole context gets the flag. */
static void cuda_make_copies_wait(const weir_memory_t *memory)
{
    const unsigned on = 1;
    unsigned flags = 0;
    CUcontext context = NULL;
    if (context_of_memory(memory, &context) != WEIR_OK)
        return;
    scope_t scope = enter(context);
    if (weir_cu.PointerSetAttribute(&on, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, memory->address) !=
            CUDA_SUCCESS &&
        weir_cu.CtxSetFlags && weir_cu.CtxGetFlags(&flags) == CUDA_SUCCESS)
        weir_cu.CtxSetFlags((flags & ~CU_CTX_MAP_HOST) | SYNC_MEMOPS_FLAG); /* that is always on */
    leave(&scope, WEIR_OK);
}

/* cuMemset would run a kernel, which a full GPU keeps out. */
static weir_status_t zero(CUstream stream, CUdeviceptr memory, size_t bytes)
{
    static char zeros[WEIR_MIB];
    for (size_t done = 0; done < bytes; done += sizeof zeros)
        WEIR_TRY(WEIR_CU(MemcpyHtoDAsync, memory + done, zeros,
                         weir_min(bytes - done, sizeof zeros), stream));
    return WEIR_CU(StreamSynchronize, stream);
}

static weir_status_t allocate_zeroed(CUstream stream, size_t bytes, uint64_t *address)
{
    CUdeviceptr memory = 0;
    WEIR_TRY(WEIR_CU(MemAlloc, &memory, bytes));
    const weir_status_t status = zero(stream, memory, bytes);
    if (status == WEIR_OK)
        *address = memory;
    else
        weir_cu.MemFree(memory);
    return status;
}

static weir_status_t cuda_allocate(weir_queue_t *queue, size_t bytes, uint64_t *address)
{
    RETURN_FROM_CONTEXT(queue->device, allocate_zeroed(queue->handle, bytes, address));
}

static weir_status_t copy_up(CUstream stream, uint64_t address, const void *data, size_t bytes)
{
    WEIR_TRY(WEIR_CU(MemcpyHtoDAsync, address, data, bytes, stream));
    return WEIR_CU(StreamSynchronize, stream);
}

static weir_status_t cuda_upload(weir_queue_t *queue, uint64_t address, const void *data,
                                 size_t bytes)
{
    RETURN_FROM_CONTEXT(queue->device, copy_up(queue->handle, address, data, bytes));
}

static void cuda_release(weir_device_t *device, uint64_t address)
{
    scope_t scope = enter(as_cuda(device)->context);
    leave(&scope, WEIR_CU(MemFree, address));
}

static void cuda_unpin(weir_device_t *device, void *host)
{
    scope_t scope = enter(as_cuda(device)->context);
    leave(&scope, WEIR_CU(MemHostUnregister, host));
}

static weir_status_t register_host_memory(void *host, size_t bytes, uint64_t *address)
{
    CUresult result = weir_cu.MemHostRegister(
        host, bytes, CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP);
    if (result != CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED)
        WEIR_TRY(weir_check_cuda("cuMemHostRegister", result));
    return WEIR_CU(MemHostGetDevicePointer, (CUdeviceptr *)address, host, 0);
}

static weir_status_t cuda_pin(weir_device_t *device, void *host, size_t bytes, uint64_t *address)
{
    RETURN_FROM_CONTEXT(device, register_host_memory(host, bytes, address));
}

_Static_assert(sizeof(CUipcMemHandle) == sizeof(weir_ipc_handle_t), "handles are copied whole");

static weir_status_t cuda_ipc_export(weir_device_t *device, uint64_t base,
                                     weir_ipc_handle_t *handle)
{
    RETURN_FROM_CONTEXT(device, WEIR_CU(IpcGetMemHandle, (CUipcMemHandle *)handle, base));
}

static weir_status_t cuda_ipc_open(weir_device_t *device, const weir_ipc_handle_t *handle,
                                   uint64_t *address)
{
    CUipcMemHandle native;
    memcpy(&native, handle, sizeof native);
    RETURN_FROM_CONTEXT(device, WEIR_CU(IpcOpenMemHandle, (CUdeviceptr *)address, native,
                                        CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
}

static void cuda_ipc_close(weir_device_t *device, uint64_t address)
{
    scope_t scope = enter(as_cuda(device)->context);
    leave(&scope, WEIR_CU(IpcCloseMemHandle, address));
}

/* Kernels -------------------------------------------------------------------------------------- */

/* Adds what a user needs to see whether the GPU, the build or the driver is at fault. */
static weir_status_t explain_failed_load(CUdevice gpu, weir_status_t status)
{
    char name[64] = "";
    int driver = 0;
    weir_cu.DeviceGetName(name, sizeof name, gpu);
    weir_cu.DriverGetVersion(&driver);
    return weir_fail(status,
                     "Weir's kernels do not load on GPU %d (%s, compute capability %d.%d): they "
                     "were built with CUDA %d.%d for %s, and the driver supports CUDA %d.%d: %s",
                     gpu, name, attribute(gpu, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR),
                     attribute(gpu, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
                     CUDA_VERSION / 1000, CUDA_VERSION % 1000 / 10, WEIR_CUDA_IMAGES, driver / 1000,
                     driver % 1000 / 10, weir_last_error());
}

/* A lazy load could block behind a waiting stream, so load each kernel by querying it. */
static weir_status_t load_module(cuda_device_t *device, const weir_module_t *module)
{
    CUmodule loaded = NULL;
    int compiled_for = 0;
    WEIR_TRY(WEIR_CU(ModuleLoadData, &loaded, module->fatbin));
    for (unsigned i = 0; i < module->count; i++) {
        CUfunction kernel = NULL;
        WEIR_TRY(WEIR_CU(ModuleGetFunction, &kernel, loaded, module->functions[i].name));
        WEIR_TRY(WEIR_CU(FuncGetAttribute, &compiled_for, CU_FUNC_ATTRIBUTE_PTX_VERSION, kernel));
        device->kernels[module->functions[i].index] = kernel;
    }
    device->starts_kernels_early = compiled_for >= 90;
    return WEIR_OK;
}

static weir_status_t load_modules(cuda_device_t *device, const weir_module_t *modules)
{
    for (const weir_module_t *module = modules; module; module = module->next) {
        const bool is_loaded = device->kernels[module->functions[module->count - 1].index];
        const weir_status_t status = is_loaded ? WEIR_OK : load_module(device, module);
        if (status != WEIR_OK)
            return explain_failed_load(device->base.ordinal, status);
    }
    for (int i = 0; i < WEIR_MOST_CHAINS; i++)
        if (!device->events[i])
            WEIR_TRY(WEIR_CU(EventCreate, &device->events[i], CU_EVENT_DISABLE_TIMING));
    return WEIR_OK;
}

static weir_status_t cuda_load(weir_device_t *device, const weir_module_t *modules)
{
    RETURN_FROM_CONTEXT(device, load_modules(as_cuda(device), modules));
}

static void cuda_forget_kernels(weir_device_t *device)
{
    memset(as_cuda(device)->kernels, 0, sizeof as_cuda(device)->kernels);
    memset(as_cuda(device)->events, 0, sizeof as_cuda(device)->events);
}

static weir_status_t launch(weir_queue_t *queue, const weir_kernel_t *kernel, bool may_start_early)
{
    cuda_device_t *device = as_cuda(queue->device);
    atomic_store_explicit(&queue->next, kernel->next, memory_order_relaxed);
    CUlaunchAttribute attributes[2];
    unsigned count = 0;
    if (device->starts_kernels_early && may_start_early)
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

static weir_status_t cuda_wrap_queue(void *handle, weir_queue_t *queue)
{
    CUcontext context = NULL;
    const bool is_default = !handle || handle == CU_STREAM_LEGACY || handle == CU_STREAM_PER_THREAD;
    WEIR_TRY(WEIR_CU(Init, 0));
    WEIR_TRY(is_default ? WEIR_CU(CtxGetCurrent, &context)
                        : WEIR_CU(StreamGetCtx, handle, &context));
    if (!context) /* as the runtime does before any cudaSetDevice */
        WEIR_TRY(primary_context(0, &context));
    *queue = (weir_queue_t){.ops = &queue_ops,
                            .handle = handle,
                            .is_default = is_default,
                            .is_per_thread = handle == CU_STREAM_PER_THREAD};
    return device_of_context(context, &queue->device);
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

static weir_status_t cuda_create_queue(weir_device_t *device, weir_queue_t *queue)
{
    *queue = (weir_queue_t){
        .ops = &queue_ops, .device = device, .is_own = true, .resets = device->resets};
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

static const weir_device_ops_t device_ops = {
    .classify = cuda_classify,
    .make_copies_wait = cuda_make_copies_wait,
    .find = cuda_find,
    .wrap_queue = cuda_wrap_queue,
    .link_to = weir_cuda_link_to,
    .has_atomics_to = weir_cuda_has_atomics_to,
    .is_idle = cuda_is_idle,
    .load = cuda_load,
    .forget_kernels = cuda_forget_kernels,
    .create_queue = cuda_create_queue,
    .sync = cuda_sync_device,
    .bind_thread = cuda_bind_thread,
    .save_context = cuda_save_context,
    .restore_context = cuda_restore_context,
    .allocate = cuda_allocate,
    .upload = cuda_upload,
    .release = cuda_release,
    .pin = cuda_pin,
    .unpin = cuda_unpin,
    .ipc_export = cuda_ipc_export,
    .ipc_open = cuda_ipc_open,
    .ipc_close = cuda_ipc_close,
};

const weir_device_ops_t *weir_cuda_ops(void)
{
    return weir_cuda_driver_load() == WEIR_OK ? &device_ops : NULL;
}
