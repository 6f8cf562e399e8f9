/* The stand-in's memory. An allocation is an anonymous file, mapped twice: closed to the CPU at its
 * own address, and open at another. */
#include "internal.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MOST_BLOCKS = 1024 };

typedef struct {
    char *at, *contents;
    size_t bytes; /* 0 once it is freed */
    origin_t origin;
    CUcontext context;
    int file;
    bool is_import, copies_wait;
} block_t;

typedef struct {
    int pid, file;
    gpu_id_t gpu;
    size_t bytes;
} handle_t;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static block_t blocks[MOST_BLOCKS];
static atomic_size_t block_count;

static block_t *add(block_t block)
{
    pthread_mutex_lock(&mutex);
    REQUIRE(block_count < MOST_BLOCKS);
    block_t *added = &blocks[block_count];
    *added = block;
    block_count++;
    pthread_mutex_unlock(&mutex);
    return added;
}

static block_t *find(CUdeviceptr address)
{
    for (size_t i = 0; i < block_count; i++)
        if (address - (uintptr_t)blocks[i].at < blocks[i].bytes)
            return &blocks[i];
    return NULL;
}

static block_t *find_whole(CUdeviceptr base, origin_t origin, bool is_import)
{
    block_t *block = find(base);
    REQUIRE(block && (uintptr_t)block->at == base && block->context == current());
    REQUIRE(block->origin == origin && block->is_import == is_import);
    return block;
}

static block_t *map(int file, size_t bytes, origin_t origin)
{
    const int open = PROT_READ | PROT_WRITE;
    const bool is_for_cpu = origin == BY_MALLOC_HOST || origin == BY_MANAGED;
    char *at = mmap(NULL, bytes, is_for_cpu ? open : PROT_NONE, MAP_SHARED, file, 0);
    char *contents = mmap(NULL, bytes, open, MAP_SHARED, file, 0);
    REQUIRE(at != MAP_FAILED && contents != MAP_FAILED);
    return add((block_t){at, contents, bytes, origin, current(), .file = file});
}

static CUresult unmap(block_t *block)
{
    const size_t bytes = block->bytes;
    current_for_unsafe_call();
    block->bytes = 0;
    munmap(block->at, bytes);
    munmap(block->contents, bytes);
    close(block->file);
    return CUDA_SUCCESS;
}

void free_memory_of(CUcontext context)
{
    for (block_t *block = blocks; block < blocks + block_count; block++) {
        if (!block->bytes || block->context != context || block->origin == BY_POOL)
            continue;
        stand_in.imports -= block->is_import;
        if (block->file < 0)
            block->bytes = 0;
        else
            unmap(block);
    }
}

void *stand_in_allocate(origin_t origin, size_t bytes)
{
    const int file = memfd_create("stand-in", MFD_CLOEXEC);
    REQUIRE(ftruncate(file, (off_t)bytes) == 0);
    return map(file, bytes, origin)->at;
}

void *stand_in_contents(const void *pointer)
{
    const block_t *block = find((uintptr_t)pointer);
    REQUIRE(block);
    return block->contents + ((const char *)pointer - block->at);
}

CUresult MemAlloc(CUdeviceptr *address, size_t bytes)
{
    REQUIRE(current_for_unsafe_call()->flags);
    *address = (uintptr_t)stand_in_allocate(BY_MALLOC, bytes);
    return CUDA_SUCCESS;
}

CUresult MemFree(CUdeviceptr address)
{
    return unmap(find_whole(address, BY_MALLOC, false));
}

/* Pinned memory -------------------------------------------------------------------------------- */

CUresult MemHostRegister(void *host, size_t bytes, unsigned flags)
{
    CUcontext context = current_for_unsafe_call();
    REQUIRE(flags == (CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP));
    if (find((uintptr_t)host))
        return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
    add((block_t){host, host, bytes, BY_MALLOC_HOST, context, .file = -1});
    return CUDA_SUCCESS;
}

CUresult MemHostUnregister(void *host)
{
    block_t *block = find((uintptr_t)host);
    current_for_unsafe_call();
    REQUIRE(block && block->at == host && block->file < 0);
    block->bytes = 0;
    return CUDA_SUCCESS;
}

CUresult MemHostGetDevicePointer(CUdeviceptr *address, void *host, unsigned flags)
{
    const block_t *block = find((uintptr_t)host);
    REQUIRE(current() && !flags && block && block->origin == BY_MALLOC_HOST);
    *address = (uintptr_t)host;
    return CUDA_SUCCESS;
}

/* Attributes ----------------------------------------------------------------------------------- */

static void read_attribute(const block_t *block, CUdeviceptr address, CUpointer_attribute name,
                           void *value)
{
    const bool is_host = block->origin == BY_MALLOC_HOST;
    const bool has_context = block->origin != BY_POOL && block->origin != BY_MAP;
    const bool is_reached = is_host || block->context == stand_in_current_context();
    if (name == CU_POINTER_ATTRIBUTE_MEMORY_TYPE)
        *(unsigned *)value = is_host ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
    else if (name == CU_POINTER_ATTRIBUTE_IS_MANAGED)
        *(bool *)value = block->origin == BY_MANAGED;
    else if (name == CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE)
        *(bool *)value = block->origin == BY_MALLOC && !block->is_import;
    else if (name == CU_POINTER_ATTRIBUTE_DEVICE_POINTER)
        *(CUdeviceptr *)value = is_reached ? address : 0;
    else if (name == CU_POINTER_ATTRIBUTE_CONTEXT)
        *(CUcontext *)value = has_context ? block->context : NULL;
    else if (name == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL)
        *(int *)value = block->context->ordinal;
    else if (name == CU_POINTER_ATTRIBUTE_BUFFER_ID)
        *(uint64_t *)value = block - blocks + 1;
    else if (name == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR)
        *(void **)value = block->at;
    else if (name == CU_POINTER_ATTRIBUTE_RANGE_SIZE)
        *(size_t *)value = block->bytes;
    else if (name == CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE)
        *(const void **)value = block->origin == BY_POOL ? block->context : NULL;
    else
        refuse(__func__, "a known attribute");
}

CUresult PointerGetAttributes(unsigned count, CUpointer_attribute *names, void **values,
                              CUdeviceptr address)
{
    if (!is_initialised())
        return CUDA_ERROR_NOT_INITIALIZED;
    if (is_in_host_function)
        return CUDA_ERROR_NOT_PERMITTED;
    const block_t *block = find(address);
    for (unsigned i = 0; i < count; i++)
        if (block && block->origin != BY_GRAPH)
            read_attribute(block, address, names[i], values[i]);
        else if (names[i] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE)
            *(unsigned *)values[i] = 0;
    return CUDA_SUCCESS;
}

CUresult PointerSetAttribute(const void *value, CUpointer_attribute name, CUdeviceptr address)
{
    block_t *block = find(address);
    current_for_unsafe_call();
    REQUIRE(block && name == CU_POINTER_ATTRIBUTE_SYNC_MEMOPS);
    if (block->origin == BY_MAP)
        return CUDA_ERROR_NOT_SUPPORTED;
    block->copies_wait = *(const unsigned *)value;
    return CUDA_SUCCESS;
}

bool stand_in_copies_wait(const void *pointer)
{
    const block_t *block = find((uintptr_t)pointer);
    return block->copies_wait || (block->context->flags & SYNC_MEMOPS_FLAG);
}

/* Copies --------------------------------------------------------------------------------------- */

static void *reach(CUdeviceptr address, size_t bytes)
{
    const block_t *block = find(address);
    REQUIRE(block && address + bytes <= (uintptr_t)block->at + block->bytes);
    REQUIRE(block->origin == BY_MALLOC_HOST || block->origin == BY_MANAGED ||
            block->context->ordinal == current()->ordinal);
    return stand_in_contents((const void *)(uintptr_t)address);
}

CUresult MemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream)
{
    enqueue(stream);
    memmove(reach(to, bytes), reach(from, bytes), bytes);
    return CUDA_SUCCESS;
}

CUresult MemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream)
{
    enqueue(stream);
    memcpy(reach(to, bytes), from, bytes);
    return CUDA_SUCCESS;
}

CUresult StreamWriteValue64(CUstream stream, CUdeviceptr address, cuuint64_t value, unsigned flags)
{
    REQUIRE(flags == CU_STREAM_WRITE_VALUE_DEFAULT);
    enqueue(stream);
    atomic_store((_Atomic uint64_t *)reach(address, sizeof value), value);
    return CUDA_SUCCESS;
}

CUresult StreamWaitValue64(CUstream stream, CUdeviceptr address, cuuint64_t value, unsigned flags)
{
    REQUIRE(flags == CU_STREAM_WAIT_VALUE_GEQ);
    enqueue(stream);
    reach(address, sizeof value);
    return CUDA_SUCCESS;
}

/* IPC ------------------------------------------------------------------------------------------ */

CUresult IpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr base)
{
    const block_t *block = find_whole(base, BY_MALLOC, false);
    const handle_t made = {getpid(), block->file, gpu_at(current_for_unsafe_call()->ordinal),
                           block->bytes};
    memcpy(handle, &made, sizeof made);
    return CUDA_SUCCESS;
}

CUresult IpcOpenMemHandle(CUdeviceptr *address, CUipcMemHandle handle, unsigned flags)
{
    handle_t given;
    char path[64];
    memcpy(&given, &handle, sizeof given);
    REQUIRE(flags == CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS && given.pid != getpid());
    if (!stand_in_reaches(gpu_at(current_for_unsafe_call()->ordinal), given.gpu))
        return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
    if (stand_in.ipc_open_result != CUDA_SUCCESS)
        return stand_in.ipc_open_result;
    snprintf(path, sizeof path, "/proc/%d/fd/%d", given.pid, given.file);
    block_t *block = map(open(path, O_RDWR | O_CLOEXEC), given.bytes, BY_MALLOC);
    block->is_import = true;
    stand_in.imports++;
    *address = (uintptr_t)block->at;
    return CUDA_SUCCESS;
}

CUresult IpcCloseMemHandle(CUdeviceptr address)
{
    stand_in.imports--;
    return unmap(find_whole(address, BY_MALLOC, true));
}
