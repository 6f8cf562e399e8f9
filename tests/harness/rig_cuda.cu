/* The real GPU. */
#include "harness/check_cuda.h"
#include "harness/pattern.h"
#include "harness/rig.h"

#include <algorithm>
#include <cuda.h>
#include <dlfcn.h>
#include <mutex>

enum { THREADS = 256, MOST_BLOCKS = 1024 };

/* The test programs also start where there is no driver, so they do not link it. */
#define CHECK_DRIVER(name, ...)                                                                    \
    CHECK_EQUAL(((decltype(&name))dlsym(driver, #name))(__VA_ARGS__), CUDA_SUCCESS)

static void *driver;
static cudaStream_t own_stream;
static std::mutex verdict_mutex;
static unsigned long long *verdict; /* in device memory */

#define FOR_BYTES(i, buffer)                                                                       \
    for (size_t i = blockIdx.x * THREADS + threadIdx.x; (i) < (buffer).bytes;                      \
         (i) += (size_t)gridDim.x * THREADS)

static __global__ void fill_kernel(buffer_t buffer, uint64_t seed)
{
    FOR_BYTES (i, buffer)
        buffer.at[i] = (char)pattern_byte(seed, i);
}

static __global__ void check_kernel(buffer_t buffer, uint64_t seed, uint8_t added,
                                    unsigned long long *first_wrong)
{
    FOR_BYTES (i, buffer)
        if ((uint8_t)buffer.at[i] != (uint8_t)(pattern_byte(seed, i) + added))
            atomicMin(first_wrong, i);
}

static __global__ void increment_kernel(buffer_t buffer)
{
    FOR_BYTES (i, buffer)
        buffer.at[i]++;
}

static unsigned blocks_for(buffer_t buffer)
{
    return (unsigned)std::min<size_t>(buffer.bytes / 16 / THREADS + 1, MOST_BLOCKS);
}

static size_t whole_granules(size_t bytes)
{
    return (bytes + 2 * MIB - 1) / (2 * MIB) * (2 * MIB);
}

static void *map_virtual_memory(size_t bytes)
{
    CUmemAllocationProp properties = {};
    properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle handle = 0;
    CUdeviceptr address = 0;
    CHECK_DRIVER(cuMemCreate, &handle, bytes, &properties, 0);
    CHECK_DRIVER(cuMemAddressReserve, &address, bytes, 0, 0, 0);
    CHECK_DRIVER(cuMemMap, address, bytes, 0, handle, 0);
    CHECK_DRIVER(cuMemSetAccess, address, bytes, &access, 1);
    CHECK_DRIVER(cuMemRelease, handle);
    return (void *)address;
}

static void *allocate(kind_t kind, size_t bytes)
{
    void *memory = NULL;
    if (kind == VMM)
        return map_virtual_memory(whole_granules(bytes));
    CHECK_CUDA(kind == PINNED   ? cudaMallocHost(&memory, bytes)
               : kind == DEVICE ? cudaMalloc(&memory, bytes)
               : kind == POOL   ? cudaMallocAsync(&memory, bytes, own_stream)
                                : cudaMallocManaged(&memory, bytes));
    CHECK_CUDA(cudaStreamSynchronize(own_stream));
    return memory;
}

static void release(buffer_t buffer)
{
    if (buffer.kind != VMM) {
        CHECK_CUDA(buffer.kind == PINNED ? cudaFreeHost(buffer.at) : cudaFree(buffer.at));
        return;
    }
    CHECK_DRIVER(cuMemUnmap, (CUdeviceptr)buffer.at, whole_granules(buffer.bytes));
    CHECK_DRIVER(cuMemAddressFree, (CUdeviceptr)buffer.at, whole_granules(buffer.bytes));
}

static void fill(buffer_t buffer, uint64_t seed)
{
    if (buffer.kind == PINNED) {
        cpu_fill(buffer, seed);
        return;
    }
    fill_kernel<<<blocks_for(buffer), THREADS, 0, own_stream>>>(buffer, seed);
    CHECK_CUDA(cudaStreamSynchronize(own_stream));
}

static size_t first_wrong(buffer_t buffer, uint64_t seed, uint8_t added)
{
    if (buffer.kind == PINNED)
        return cpu_first_wrong(buffer, seed, added);
    std::lock_guard<std::mutex> guard(verdict_mutex);
    unsigned long long wrong = buffer.bytes;
    CHECK_CUDA(cudaMemcpyAsync(verdict, &wrong, sizeof wrong, cudaMemcpyDefault, own_stream));
    check_kernel<<<blocks_for(buffer), THREADS, 0, own_stream>>>(buffer, seed, added, verdict);
    CHECK_CUDA(cudaMemcpyAsync(&wrong, verdict, sizeof wrong, cudaMemcpyDefault, own_stream));
    CHECK_CUDA(cudaStreamSynchronize(own_stream));
    return wrong;
}

static stream_t create_bare_stream()
{
    stream_t stream = {};
    CHECK_CUDA(cudaStreamCreateWithFlags(&stream.cuda, cudaStreamNonBlocking));
    return stream;
}

static stream_t create_stream()
{
    stream_t stream = create_bare_stream();
    CHECK_OK(weir_stream_from_cuda(stream.cuda, &stream.weir));
    return stream;
}

static void destroy_stream(stream_t stream)
{
    CHECK_CUDA(cudaStreamDestroy(stream.cuda));
}

static void increment(stream_t stream, buffer_t buffer)
{
    increment_kernel<<<blocks_for(buffer), THREADS, 0, stream.cuda>>>(buffer);
    CHECK_CUDA(cudaGetLastError());
}

static void drain(stream_t stream)
{
    if (!stream.cuda && stream.weir && stream.weir != WEIR_NOW) /* such as a host stream */
        CHECK_OK(weir_stream_sync(stream.weir));
    CHECK_CUDA(cudaStreamSynchronize(stream.cuda));
}

static void copy(void *to, const void *from, size_t bytes, bool /* to_device */)
{
    CHECK_CUDA(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, own_stream));
    CHECK_CUDA(cudaStreamSynchronize(own_stream));
}

static void begin_capture(stream_t stream)
{
    CHECK_CUDA(cudaStreamBeginCapture(stream.cuda, cudaStreamCaptureModeGlobal));
}

static void *end_capture(stream_t stream)
{
    cudaGraph_t graph = NULL;
    cudaGraphExec_t runnable = NULL;
    CHECK_CUDA(cudaStreamEndCapture(stream.cuda, &graph));
    CHECK_CUDA(cudaGraphInstantiate(&runnable, graph, 0));
    CHECK_CUDA(cudaGraphDestroy(graph));
    return runnable;
}

static void replay(void *graph, stream_t stream)
{
    CHECK_CUDA(cudaGraphLaunch((cudaGraphExec_t)graph, stream.cuda));
}

static void destroy_graph(void *graph)
{
    CHECK_CUDA(cudaGraphExecDestroy((cudaGraphExec_t)graph));
}

/* A failing test should say so, and not hang the GPU. */
static __device__ bool await_count(const volatile unsigned *word, unsigned count)
{
    const long long start = clock64();
    while (*word < count && clock64() - start < 6000000000LL)
        __nanosleep(1000);
    return *word >= count;
}

/* Each block takes all of a processor's shared memory, and waits for the others. */
static __global__ void gather_kernel(unsigned *counts)
{
    atomicAdd(&counts[0], 1);
    if (!await_count(&counts[0], gridDim.x))
        counts[1] = 1;
}

static int attribute(cudaDeviceAttr name)
{
    int value = 0;
    CHECK_CUDA(cudaDeviceGetAttribute(&value, name, 0));
    return value;
}

static bool has_room(unsigned spared)
{
    std::lock_guard<std::mutex> guard(verdict_mutex);
    unsigned counts[2] = {0, 0};
    const int bytes = attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin);
    copy(verdict, counts, sizeof counts, true);
    gather_kernel<<<attribute(cudaDevAttrMultiProcessorCount) - spared, 1, bytes, own_stream>>>(
        (unsigned *)verdict);
    CHECK_CUDA(cudaGetLastError());
    copy(counts, verdict, sizeof counts, false);
    return !counts[1];
}

enum { IS_RUNNING, MAY_END, GAVE_UP, BUSY_WORDS };
static volatile unsigned *busy_words;

/* Only one block polls host memory. If all did, each copy beside them would take a millisecond. */
static __global__ void __launch_bounds__(THREADS)
    busy_kernel(volatile unsigned *words, unsigned run)
{
    static __device__ volatile unsigned runs_ended;
    if (threadIdx.x == 0 && blockIdx.x == 0) {
        words[IS_RUNNING] = 1;
        if (!await_count(&words[MAY_END], 1))
            words[GAVE_UP] = 1;
        runs_ended = run;
    } else if (threadIdx.x == 0) {
        await_count(&runs_ended, run);
    }
    __syncthreads();
}

static bool while_busy(bool fills_gpu, void (*fn)(void))
{
    static unsigned runs;
    const int blocks = attribute(cudaDevAttrMultiProcessorCount) *
                       attribute(cudaDevAttrMaxThreadsPerMultiProcessor) / THREADS;
    busy_words[IS_RUNNING] = busy_words[MAY_END] = busy_words[GAVE_UP] = 0;
    busy_kernel<<<fills_gpu ? blocks : 1, fills_gpu ? THREADS : 1, 0, own_stream>>>(busy_words,
                                                                                    ++runs);
    CHECK_CUDA(cudaGetLastError());
    while (!busy_words[IS_RUNNING])
        continue;
    fn();
    busy_words[MAY_END] = 1;
    CHECK_CUDA(cudaStreamSynchronize(own_stream));
    return !busy_words[GAVE_UP];
}

static size_t free_bytes()
{
    size_t available = 0;
    size_t total = 0;
    CHECK_CUDA(cudaMemGetInfo(&available, &total));
    return available;
}

static bool has_mps()
{
    enum { MPS_ENABLED_ATTRIBUTE = 133 }; /* which CUDA 12.0 lacks */
    int is_enabled = 0;
    ((decltype(&cuDeviceGetAttribute))dlsym(driver, "cuDeviceGetAttribute"))(
        &is_enabled, (CUdevice_attribute)MPS_ENABLED_ATTRIBUTE, 0);
    return is_enabled;
}

/* A kernel that is loaded lazily could wait for a held stream. */
static void load_kernels()
{
    cudaFuncAttributes attributes;
    CHECK_CUDA(cudaFuncGetAttributes(&attributes, fill_kernel));
    CHECK_CUDA(cudaFuncGetAttributes(&attributes, check_kernel));
    CHECK_CUDA(cudaFuncGetAttributes(&attributes, increment_kernel));
    CHECK_CUDA(cudaFuncGetAttributes(&attributes, busy_kernel));
    CHECK_CUDA(cudaFuncSetAttribute(gather_kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                    attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin)));
}

const rig_t *cuda_rig(void)
{
    static rig_t table = {NEEDS_GPU | NEEDS_CUDA,
                          KINDS,
                          MODES,
                          allocate,
                          release,
                          fill,
                          first_wrong,
                          create_stream,
                          destroy_stream,
                          increment,
                          drain,
                          copy,
                          begin_capture,
                          end_capture,
                          replay,
                          destroy_graph,
                          has_room,
                          while_busy,
                          free_bytes,
                          create_bare_stream};
    int count = 0;
    if (cudaGetDeviceCount(&count) != cudaSuccess || count == 0)
        return NULL;
    driver = dlopen("libcuda.so.1", RTLD_NOW);
    CHECK_CUDA(cudaStreamCreateWithFlags(&own_stream, cudaStreamNonBlocking));
    CHECK_CUDA(cudaMalloc(&verdict, sizeof *verdict));
    CHECK_CUDA(cudaMallocHost((void **)&busy_words, BUSY_WORDS * sizeof(unsigned)));
    load_kernels();
    table.offers |= has_mps() ? 0 : NEEDS_NO_MPS;
    return &table;
}
