/* The CUDA device's memory. */
#include "base/sizes.h"
#include "device/cuda_device.h"

#include <string.h>

enum { SYNC_MEMOPS_FLAG = 0x80 }; /* CU_CTX_SYNC_MEMOPS, which CUDA 12.0 lacks */

void weir_cuda_classify(const void *pointer, weir_memory_t *memory)
{
    static CUpointer_attribute names[] = {
        CU_POINTER_ATTRIBUTE_MEMORY_TYPE,    CU_POINTER_ATTRIBUTE_IS_MANAGED,
        CU_POINTER_ATTRIBUTE_DEVICE_POINTER, CU_POINTER_ATTRIBUTE_CONTEXT,
        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE,
        CU_POINTER_ATTRIBUTE_BUFFER_ID,      CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
        CU_POINTER_ATTRIBUTE_RANGE_SIZE,     CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE,
    };
    unsigned type = 0;
    unsigned managed = 0;
    unsigned exportable = 0;
    CUmemoryPool pool = NULL;
    weir_memory_t found = {0};
    void *values[] = {&type,       &managed,  &found.address, &found.context, &found.ordinal,
                      &exportable, &found.id, &found.base,    &found.size,    &pool};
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
    found.is_pooled = pool && found.kind == WEIR_MEMORY_DEVICE;
    found.exportable = exportable && found.kind == WEIR_MEMORY_DEVICE;
    if (found.kind != WEIR_MEMORY_PINNED) /* the attribute needs a context that reaches it */
        found.address = (uintptr_t)pointer;
    *memory = found;
}

/* Memory from cuMemMap lacks the attribute, so its whole context gets the flag. */
void weir_cuda_make_copies_wait(const weir_memory_t *memory)
{
    const unsigned on = 1;
    unsigned flags = 0;
    CUcontext context = NULL;
    if (weir_cuda_context_of_memory(memory, &context) != WEIR_OK)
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

weir_status_t weir_cuda_allocate(weir_queue_t *queue, size_t bytes, uint64_t *address)
{
    RETURN_FROM_CONTEXT(queue->device, allocate_zeroed(queue->handle, bytes, address));
}

static weir_status_t copy_up(CUstream stream, uint64_t address, const void *data, size_t bytes)
{
    WEIR_TRY(WEIR_CU(MemcpyHtoDAsync, address, data, bytes, stream));
    return WEIR_CU(StreamSynchronize, stream);
}

weir_status_t weir_cuda_upload(weir_queue_t *queue, uint64_t address, const void *data,
                               size_t bytes)
{
    RETURN_FROM_CONTEXT(queue->device, copy_up(queue->handle, address, data, bytes));
}

void weir_cuda_release(weir_device_t *device, uint64_t address)
{
    scope_t scope = enter(as_cuda(device)->context);
    leave(&scope, WEIR_CU(MemFree, address));
}

void weir_cuda_unpin(weir_device_t *device, void *host)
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

weir_status_t weir_cuda_pin(weir_device_t *device, void *host, size_t bytes, uint64_t *address)
{
    RETURN_FROM_CONTEXT(device, register_host_memory(host, bytes, address));
}

_Static_assert(sizeof(CUipcMemHandle) == sizeof(weir_ipc_handle_t), "handles are copied whole");

weir_status_t weir_cuda_ipc_export(weir_device_t *device, uint64_t base, weir_ipc_handle_t *handle)
{
    RETURN_FROM_CONTEXT(device, WEIR_CU(IpcGetMemHandle, (CUipcMemHandle *)handle, base));
}

weir_status_t weir_cuda_ipc_open(weir_device_t *device, const weir_ipc_handle_t *handle,
                                 uint64_t *address)
{
    CUipcMemHandle native;
    memcpy(&native, handle, sizeof native);
    RETURN_FROM_CONTEXT(device, WEIR_CU(IpcOpenMemHandle, (CUdeviceptr *)address, native,
                                        CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
}

void weir_cuda_ipc_close(weir_device_t *device, uint64_t address)
{
    scope_t scope = enter(as_cuda(device)->context);
    leave(&scope, WEIR_CU(IpcCloseMemHandle, address));
}
