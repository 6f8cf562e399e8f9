/* The stand-in's streams, events, kernels and captures. Handles are never freed, so that the use
 * of a dead one shows. */
#include "internal.h"

#include <stdlib.h>
#include <string.h>

typedef enum { DEAD, STREAM, EVENT, MODULE, FUNCTION, GRAPH, USER_OBJECT } kind_t;

typedef struct object {
    kind_t kind;
    CUcontext context;
    unsigned resets;      /* the context's */
    struct object *graph; /* that a stream is capturing */
    struct object *held;  /* a graph's user objects, as a list */
    CUhostFn release;
    void *argument;
    unsigned references;
} object_t;

static atomic_uint captures;
static _Thread_local CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

static void *create(kind_t kind)
{
    object_t *object = calloc(1, sizeof *object);
    REQUIRE(object);
    *object = (object_t){.kind = kind, .context = current(), .resets = current()->resets};
    return object;
}

static object_t *use(void *handle, kind_t kind)
{
    object_t *object = handle;
    REQUIRE(object && object->kind == kind);
    REQUIRE(object->context == current() && object->resets == current()->resets);
    return object;
}

static CUresult destroy(void *handle, kind_t kind)
{
    use(handle, kind)->kind = DEAD;
    return CUDA_SUCCESS;
}

/* Streams -------------------------------------------------------------------------------------- */

static bool is_default(CUstream stream)
{
    return !stream || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
}

/* NULL unless the stream is being captured. */
static object_t *graph_of(CUstream stream)
{
    current();
    return is_default(stream) ? NULL : use(stream, STREAM)->graph;
}

void enqueue(CUstream stream)
{
    graph_of(stream);
    stand_in.enqueued.ordinal = current()->ordinal;
    stand_in.enqueued.stream = stream;
}

CUstream stand_in_create_stream(void)
{
    return create(STREAM);
}

CUresult CtxGetStreamPriorityRange(int *lowest, int *highest)
{
    current();
    *lowest = 0;
    *highest = -5;
    return CUDA_SUCCESS;
}

CUresult StreamCreateWithPriority(CUstream *stream, unsigned flags, int priority)
{
    REQUIRE(flags == CU_STREAM_NON_BLOCKING && priority >= -5 && priority <= 0);
    *stream = create(STREAM);
    return CUDA_SUCCESS;
}

CUresult StreamDestroy(CUstream stream)
{
    return destroy(stream, STREAM);
}

CUresult StreamGetCtx(CUstream stream, CUcontext *context)
{
    REQUIRE(!is_default(stream) && ((object_t *)stream)->kind == STREAM);
    *context = ((object_t *)stream)->context;
    return CUDA_SUCCESS;
}

CUresult StreamQuery(CUstream stream)
{
    current_for_unsafe_call();
    REQUIRE(!graph_of(stream));
    return CUDA_SUCCESS;
}

CUresult StreamSynchronize(CUstream stream)
{
    stand_in.synchronized |= 1U << current()->ordinal;
    return StreamQuery(stream);
}

_Thread_local bool is_in_host_function;

CUresult LaunchHostFunc(CUstream stream, CUhostFn fn, void *argument)
{
    enqueue(stream);
    is_in_host_function = true;
    if (!graph_of(stream))
        fn(argument);
    is_in_host_function = false;
    return CUDA_SUCCESS;
}

/* Events --------------------------------------------------------------------------------------- */

CUresult EventCreate(CUevent *event, unsigned flags)
{
    REQUIRE(flags == CU_EVENT_DISABLE_TIMING);
    *event = create(EVENT);
    return CUDA_SUCCESS;
}

CUresult EventDestroy(CUevent event)
{
    return destroy(event, EVENT);
}

CUresult EventQuery(CUevent event)
{
    use(event, EVENT);
    return CUDA_SUCCESS;
}

CUresult EventRecord(CUevent event, CUstream stream)
{
    enqueue(stream);
    return EventQuery(event);
}

CUresult StreamWaitEvent(CUstream stream, CUevent event, unsigned flags)
{
    REQUIRE(flags == 0);
    return EventRecord(event, stream);
}

/* Kernels -------------------------------------------------------------------------------------- */

static const stand_in_gpu_t *current_gpu(void)
{
    return &stand_in_gpus[gpu_at(current()->ordinal)];
}

CUresult ModuleLoadData(CUmodule *module, const void *image)
{
    const uint32_t fatbin_magic = 0xba55ed50;
    current_for_unsafe_call();
    REQUIRE(memcmp(image, &fatbin_magic, sizeof fatbin_magic) == 0);
    if (current_gpu()->major < 7)
        return CUDA_ERROR_NO_BINARY_FOR_GPU;
    *module = create(MODULE);
    return CUDA_SUCCESS;
}

CUresult ModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
{
    REQUIRE(use(module, MODULE) && name);
    *function = create(FUNCTION);
    return CUDA_SUCCESS;
}

CUresult FuncGetAttribute(int *value, CUfunction_attribute name, CUfunction function)
{
    REQUIRE(use(function, FUNCTION) && name == CU_FUNC_ATTRIBUTE_PTX_VERSION);
    *value = 10 * current_gpu()->major + current_gpu()->minor;
    return CUDA_SUCCESS;
}

CUresult LaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **parameters,
                        void **extra)
{
    REQUIRE(use(function, FUNCTION) && parameters[0] && !extra);
    REQUIRE(config->gridDimX && config->blockDimX && config->blockDimX <= 1024);
    REQUIRE(config->numAttrs == 0 || current_gpu()->major >= 9);
    enqueue(config->hStream);
    memset(&stand_in.launched, 0, sizeof stand_in.launched);
    for (const CUlaunchAttribute *each = config->attrs; each < config->attrs + config->numAttrs;
         each++) {
        if (each->id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
            stand_in.launched.may_start_early = each->value.programmaticStreamSerializationAllowed;
        else if (each->id == CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN)
            stand_in.launched.domain = each->value.memSyncDomain;
        else
            refuse(__func__, "a known attribute");
    }
    return stand_in.launch_result;
}

/* Captures ------------------------------------------------------------------------------------- */

CUcontext current_for_unsafe_call(void)
{
    REQUIRE(!captures || capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED);
    return current();
}

CUstreamCaptureMode stand_in_capture_mode(void)
{
    return capture_mode;
}

CUresult ThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
    const CUstreamCaptureMode before = capture_mode;
    capture_mode = *mode;
    *mode = before;
    return CUDA_SUCCESS;
}

/* The graph is destroyed when the capture ends. */
void stand_in_capture(CUstream stream, bool begins)
{
    object_t *object = use(stream, STREAM);
    if (!begins)
        GraphDestroy((CUgraph)object->graph);
    object->graph = begins ? create(GRAPH) : NULL;
    captures += begins ? 1 : -1;
}

CUresult StreamGetCaptureInfo(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id,
                              CUgraph *graph, const CUgraphNode **nodes, size_t *node_count)
{
    REQUIRE(!nodes && !node_count);
    object_t *capturing = graph_of(stream);
    *status = capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
    if (id && capturing)
        *id = (uintptr_t)capturing;
    if (graph && capturing)
        *graph = (CUgraph)capturing;
    return CUDA_SUCCESS;
}

CUresult GraphCreate(CUgraph *graph, unsigned flags)
{
    REQUIRE(flags == 0);
    *graph = create(GRAPH);
    return CUDA_SUCCESS;
}

CUresult GraphClone(CUgraph *clone, CUgraph graph)
{
    use(graph, GRAPH);
    return GraphCreate(clone, 0);
}

CUresult GraphDebugDotPrint(CUgraph graph, const char *path, unsigned flags)
{
    REQUIRE(use(graph, GRAPH) && path && flags == 0);
    return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult GraphDestroy(CUgraph graph)
{
    for (object_t *held = use(graph, GRAPH)->held; held; held = held->held)
        UserObjectRelease((CUuserObject)held, 1);
    return destroy(graph, GRAPH);
}

CUresult UserObjectCreate(CUuserObject *handle, void *argument, CUhostFn release,
                          unsigned references, unsigned flags)
{
    REQUIRE(flags == CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
    object_t *object = create(USER_OBJECT);
    object->release = release;
    object->argument = argument;
    object->references = references;
    *handle = (CUuserObject)object;
    return CUDA_SUCCESS;
}

CUresult GraphRetainUserObject(CUgraph graph, CUuserObject handle, unsigned count, unsigned flags)
{
    object_t *holder = use(graph, GRAPH);
    object_t *object = use(handle, USER_OBJECT);
    REQUIRE(count == 1 && flags == 0);
    object->references++;
    object->held = holder->held;
    holder->held = object;
    return CUDA_SUCCESS;
}

CUresult UserObjectRelease(CUuserObject handle, unsigned count)
{
    object_t *object = use(handle, USER_OBJECT);
    object->references -= count;
    if (object->references)
        return CUDA_SUCCESS;
    object->release(object->argument);
    return destroy(handle, USER_OBJECT);
}
