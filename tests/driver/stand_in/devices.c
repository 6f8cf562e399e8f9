/* The driver's entry point, its devices and their contexts. */
#include "internal.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const stand_in_gpu_t stand_in_gpus[STAND_IN_GPUS] = {
    [HOPPER_A] = {"Hopper A", 9, 0, 1, 1, 0},
    [HOPPER_B] = {"Hopper B", 9, 0, 1, 1, 0},
    [HOPPER_C] = {"Hopper C", 9, 0, 1, 1, 0},
    [IN_OTHER_CGROUP] = {"Hopper D", 9, 0, 1, 1, 0},
    [AMPERE] = {"Ampere", 8, 0, 0, 1, 0},
    [AMPERE_B] = {"Ampere B", 8, 0, 0, 1, 0},
    [TURING] = {"Turing", 7, 5, 0, 0, 0},
    [TURING_B] = {"Turing B", 7, 5, 0, 0, 0},
    [PASCAL] = {"Pascal", 6, 1, 0, 0, 0},
    [MIG_A] = {"MIG A", 9, 0, 0, 0, 1},
    [MIG_A_SIBLING] = {"MIG A's sibling", 9, 0, 0, 0, 1},
    [MIG_B] = {"MIG B", 9, 0, 0, 0, 2},
};

stand_in_t stand_in = {.version = 13000};

static gpu_id_t visible[STAND_IN_GPUS];
static atomic_int visible_count;
static struct CUctx_st primaries[STAND_IN_GPUS];
static _Thread_local CUcontext thread_context;

void refuse(const char *function, const char *rule)
{
    fprintf(stderr, "FAILED in the stand-in driver: %s requires %s\n", function, rule);
    abort();
}

void stand_in_uuid(gpu_id_t gpu, unsigned char *uuid)
{
    for (unsigned i = 0; i < sizeof(CUuuid); i++)
        uuid[i] = (unsigned char)(i ? 0x11 * i : gpu);
}

bool stand_in_reaches(gpu_id_t from, gpu_id_t to)
{
    const stand_in_gpu_t *own = &stand_in_gpus[from];
    const stand_in_gpu_t *peer = &stand_in_gpus[to];
    return from == to || (own->gpu_instance && own->gpu_instance == peer->gpu_instance) ||
           (own->pcie_island && own->pcie_island == peer->pcie_island && to != IN_OTHER_CGROUP);
}

/* Devices -------------------------------------------------------------------------------------- */

static void read_visible(void)
{
    char *list = getenv("CUDA_VISIBLE_DEVICES");
    int count = 0;
    for (; list && *list; list += *list == ',')
        visible[count++] = (gpu_id_t)strtol(list, &list, 10);
    visible_count = count;
}

CUresult Init(unsigned flags)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    REQUIRE(flags == 0);
    pthread_once(&once, read_visible);
    return visible_count ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

bool is_initialised(void)
{
    return visible_count > 0;
}

gpu_id_t gpu_at(int ordinal)
{
    REQUIRE(ordinal >= 0 && ordinal < visible_count);
    return visible[ordinal];
}

CUresult DriverGetVersion(int *version)
{
    *version = stand_in.version;
    return CUDA_SUCCESS;
}

CUresult GetErrorString(CUresult result, const char **text)
{
    *text = result == CUDA_ERROR_NO_BINARY_FOR_GPU ? "no kernel image" : "the stand-in fails";
    return CUDA_SUCCESS;
}

CUresult DeviceGetCount(int *count)
{
    *count = visible_count;
    return CUDA_SUCCESS;
}

CUresult DeviceGet(CUdevice *device, int ordinal)
{
    gpu_at(ordinal);
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult DeviceGetName(char *name, int size, CUdevice device)
{
    snprintf(name, size, "%s", stand_in_gpus[gpu_at(device)].name);
    return CUDA_SUCCESS;
}

CUresult DeviceGetUuid(CUuuid *uuid, CUdevice device)
{
    stand_in_uuid(gpu_at(device), (unsigned char *)uuid->bytes);
    return CUDA_SUCCESS;
}

CUresult DeviceGetAttribute(int *value, CUdevice_attribute name, CUdevice device)
{
    enum { MPS_ENABLED = 133 };
    const stand_in_gpu_t *gpu = &stand_in_gpus[gpu_at(device)];
    if (name == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)
        *value = 16;
    else if (name == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)
        *value = gpu->major;
    else if (name == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)
        *value = gpu->minor;
    else if (name == CU_DEVICE_ATTRIBUTE_MEM_SYNC_DOMAIN_COUNT)
        *value = gpu->major >= 9 ? 4 : 1;
    else if (name == CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING)
        *value = gpu->major >= 9 ? CU_GPU_DIRECT_RDMA_WRITES_ORDERING_OWNER
                                 : CU_GPU_DIRECT_RDMA_WRITES_ORDERING_NONE;
    else if ((int)name == MPS_ENABLED && stand_in.version >= 12030)
        *value = stand_in.has_mps;
    else
        return CUDA_ERROR_INVALID_VALUE;
    return CUDA_SUCCESS;
}

CUresult DeviceCanAccessPeer(int *can_access, CUdevice own, CUdevice peer)
{
    *can_access = own != peer && stand_in_reaches(gpu_at(own), gpu_at(peer));
    return CUDA_SUCCESS;
}

/* Contexts ------------------------------------------------------------------------------------- */

static CUcontext begin_context(CUcontext context, int ordinal, unsigned resets)
{
    gpu_at(ordinal);
    *context = (struct CUctx_st){ordinal, CU_CTX_MAP_HOST | CU_CTX_SCHED_YIELD, resets};
    stand_in.contexts++;
    return context;
}

CUcontext primary_context(int ordinal)
{
    CUcontext context = &primaries[ordinal];
    return context->flags ? context : begin_context(context, ordinal, context->resets);
}

CUresult DevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
    *context = primary_context(device);
    return CUDA_SUCCESS;
}

CUcontext stand_in_set_device(int ordinal)
{
    Init(0);
    return thread_context = primary_context(ordinal);
}

void stand_in_reset_device(void)
{
    free_memory_of(current());
    thread_context->resets++;
    thread_context->flags = 0;
}

CUcontext stand_in_push_new_context(int ordinal)
{
    Init(0);
    return thread_context = begin_context(malloc(sizeof(struct CUctx_st)), ordinal, 0);
}

CUcontext stand_in_current_context(void)
{
    return thread_context;
}

CUcontext current(void)
{
    REQUIRE(thread_context);
    return thread_context;
}

CUresult CtxGetCurrent(CUcontext *context)
{
    if (!is_initialised())
        return CUDA_ERROR_NOT_INITIALIZED;
    *context = thread_context;
    return CUDA_SUCCESS;
}

CUresult CtxSetCurrent(CUcontext context)
{
    REQUIRE(is_initialised());
    thread_context = context;
    return CUDA_SUCCESS;
}

CUresult CtxGetDevice(CUdevice *device)
{
    *device = current()->ordinal;
    return CUDA_SUCCESS;
}

CUresult CtxGetFlags(unsigned *flags)
{
    *flags = current()->flags;
    return CUDA_SUCCESS;
}

static CUresult CtxSetFlags(unsigned flags)
{
    REQUIRE((flags & CU_CTX_SCHED_MASK) == (current()->flags & CU_CTX_SCHED_MASK));
    current()->flags = flags | CU_CTX_MAP_HOST;
    return CUDA_SUCCESS;
}

CUresult CtxSynchronize(void)
{
    current_for_unsafe_call();
    return CUDA_SUCCESS;
}

/* The entry point ------------------------------------------------------------------------------ */

/* It lacks cuCtxRecordEvent, so Weir takes its GPUs for busy, and uses their copy engines. */
static const struct {
    const char *name;
    int version;
    void (*function)(void);
} functions[] = {
#define OFFER(name, version) {"cu" #name, version, (void (*)(void))(name)},
    WEIR_CUDA_FUNCTIONS(OFFER) OFFER(CtxSetFlags, 12010)};

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): those are CUDA's names */
CUresult cuGetProcAddress_v2(const char *name, void **function, int version, cuuint64_t flags,
                             CUdriverProcAddressQueryResult *outcome)
{
    REQUIRE(flags == CU_GET_PROC_ADDRESS_LEGACY_STREAM && !outcome);
    *function = NULL;
    if (version > stand_in.version)
        return CUDA_ERROR_INVALID_VALUE;
    if (stand_in.missing_function && strcmp(name, stand_in.missing_function) == 0)
        return CUDA_SUCCESS;
    for (size_t i = 0; i < sizeof functions / sizeof *functions; i++)
        if (strcmp(name, functions[i].name) == 0 && version >= functions[i].version)
            *function = (void *)functions[i].function;
    return CUDA_SUCCESS;
}
