/* The CUDA device: its contexts, its kernels and its table. */
#include "base/settings.h"
#include "device/cuda_device.h"
#include "device/cuda_idle.h"
#include "device/cuda_link.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { MPS_ENABLED_ATTRIBUTE = 133 }; /* CU_DEVICE_ATTRIBUTE_MPS_ENABLED, which CUDA 12.0 lacks */

static const weir_device_ops_t device_ops;

static pthread_mutex_t devices_mutex = PTHREAD_MUTEX_INITIALIZER;
static weir_link_t devices;

/* Contexts ------------------------------------------------------------------------------------- */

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
        (weir_settings.keeps_net_slots || weir_settings.doorbell) &&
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

weir_status_t weir_cuda_device_of_context(CUcontext context, weir_device_t **device)
{
    pthread_mutex_lock(&devices_mutex);
    weir_status_t status = find_or_add_device(context, device);
    pthread_mutex_unlock(&devices_mutex);
    return status;
}

weir_status_t weir_cuda_primary_context(int ordinal, CUcontext *context)
{
    CUdevice device = 0;
    WEIR_TRY(WEIR_CU(DeviceGet, &device, ordinal));
    return WEIR_CU(DevicePrimaryCtxRetain, context, device);
}

weir_status_t weir_cuda_context_of_memory(const weir_memory_t *memory, CUcontext *context)
{
    *context = memory->context;
    return *context ? WEIR_OK : weir_cuda_primary_context(memory->ordinal, context);
}

static weir_status_t cuda_find(const weir_memory_t *memory, weir_device_t **device)
{
    CUcontext context = NULL;
    WEIR_TRY(weir_cuda_context_of_memory(memory, &context));
    return weir_cuda_device_of_context(context, device);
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
        if (!module->fatbin) /* the build has left it out */
            continue;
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

static const weir_device_ops_t device_ops = {
    .classify = weir_cuda_classify,
    .make_copies_wait = weir_cuda_make_copies_wait,
    .find = cuda_find,
    .wrap_queue = weir_cuda_wrap_queue,
    .link_to = weir_cuda_link_to,
    .has_atomics_to = weir_cuda_has_atomics_to,
    .is_idle = cuda_is_idle,
    .load = cuda_load,
    .forget_kernels = cuda_forget_kernels,
    .create_queue = weir_cuda_create_queue,
    .sync = cuda_sync_device,
    .bind_thread = cuda_bind_thread,
    .save_context = cuda_save_context,
    .restore_context = cuda_restore_context,
    .allocate = weir_cuda_allocate,
    .upload = weir_cuda_upload,
    .release = weir_cuda_release,
    .pin = weir_cuda_pin,
    .unpin = weir_cuda_unpin,
    .ipc_export = weir_cuda_ipc_export,
    .ipc_open = weir_cuda_ipc_open,
    .ipc_close = weir_cuda_ipc_close,
};

const weir_device_ops_t *weir_cuda_ops(void)
{
    return weir_cuda_driver_load() == WEIR_OK ? &device_ops : NULL;
}
