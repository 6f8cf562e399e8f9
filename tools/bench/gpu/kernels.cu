#include "kernels.h"

#include "compute.cuh"
#include "require_cuda.h"

#include <weir/device.cuh>

static __global__ void tiny_kernel()
{
    compute_a_little();
}

void launch_tiny_kernel(gpu_stream_t *stream)
{
    REQUIRE_CUDA(cudaLaunchKernel((const void *)tiny_kernel, dim3(1), dim3(1), nullptr, 0, stream));
}

enum { FMA_THREADS = 256, FMA_STEPS_IN_WAVE = 1000 };

/* As many as the GPU holds at once. */
static unsigned fma_blocks_in_wave;

/* Four chains keep the arithmetic units busy. The sum is never negative. */
static __global__ void __launch_bounds__(FMA_THREADS) multiply_add(float factor, unsigned steps)
{
    float4 sums = {(float)threadIdx.x, 1, 2, 3};
    for (unsigned step = 0; step < steps; step++)
        sums = {fmaf(sums.x, factor, 1), fmaf(sums.y, factor, 1), fmaf(sums.z, factor, 1),
                fmaf(sums.w, factor, 1)};
    if (sums.x + sums.y + sums.z + sums.w < 0)
        computed = 0;
}

/* A longer kernel has more blocks, not longer ones, as it would for a larger grid of cells. */
void launch_fma(long steps, gpu_stream_t *stream)
{
    const long waves = steps < FMA_STEPS_IN_WAVE ? 1 : steps / FMA_STEPS_IN_WAVE;
    multiply_add<<<fma_blocks_in_wave *(unsigned)waves, FMA_THREADS, 0, stream>>>(
        0.5F, (unsigned)(steps / waves));
    REQUIRE_CUDA(cudaGetLastError());
}

static unsigned count_fma_blocks()
{
    int device = 0;
    int processors = 0;
    int blocks = 0;
    REQUIRE_CUDA(cudaGetDevice(&device));
    REQUIRE_CUDA(cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, device));
    REQUIRE_CUDA(
        cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, multiply_add, FMA_THREADS, 0));
    return (unsigned)(processors * blocks);
}

enum { THREADS = 256 };

static unsigned blocks_for(size_t threads)
{
    return (unsigned)((threads + THREADS - 1) / THREADS);
}

static __device__ size_t thread_in_grid()
{
    return (size_t)blockIdx.x * blockDim.x + threadIdx.x;
}

static __global__ void pack(char *to, size_t to_pitch, const char *from, size_t from_pitch,
                            size_t doubles)
{
    const size_t i = thread_in_grid();
    if (i < doubles)
        *(uint64_t *)(to + i * to_pitch) = *(const uint64_t *)(from + i * from_pitch);
}

void launch_pack(char *to, size_t to_pitch, const char *from, size_t from_pitch, size_t doubles,
                 gpu_stream_t *stream)
{
    pack<<<blocks_for(doubles), THREADS, 0, stream>>>(to, to_pitch, from, from_pitch, doubles);
    REQUIRE_CUDA(cudaGetLastError());
}

static __global__ void write_pattern(const pattern_t pattern)
{
    pattern_write(&pattern, thread_in_grid());
}

static __global__ void check_pattern(const pattern_t pattern, size_t *wrong)
{
    pattern_check(&pattern, thread_in_grid(), wrong);
}

void launch_pattern_write(pattern_t pattern, gpu_stream_t *stream)
{
    write_pattern<<<blocks_for(pattern_pieces(&pattern)), THREADS, 0, stream>>>(pattern);
    REQUIRE_CUDA(cudaGetLastError());
}

void launch_pattern_check(pattern_t pattern, size_t *wrong, gpu_stream_t *stream)
{
    check_pattern<<<blocks_for(pattern_pieces(&pattern)), THREADS, 0, stream>>>(pattern, wrong);
    REQUIRE_CUDA(cudaGetLastError());
}

enum { CG_THREADS = 256, WARP = 32 };

/* A thread for each row. Each block adds up its terms, and adds that to the rank's sum. */
static __global__ void __launch_bounds__(CG_THREADS) cg_pass(const cg_task_t task)
{
    __shared__ double warp_sums[CG_THREADS / WARP];
    const auto row = (int)(blockIdx.x * CG_THREADS + threadIdx.x);
    double sum = row < cg_length(&task) ? cg_row(&task, row) : 0;
    if (!cg_has_terms(&task))
        return;
    for (int distance = WARP / 2; distance > 0; distance /= 2)
        sum += __shfl_down_sync(~0U, sum, distance);
    if (threadIdx.x % WARP == 0)
        warp_sums[threadIdx.x / WARP] = sum;
    __syncthreads();
    if (threadIdx.x != 0)
        return;
    for (int warp = 1; warp < CG_THREADS / WARP; warp++)
        sum += warp_sums[warp];
    atomicAdd(cg_own_sum(&task), sum);
}

void launch_cg(const cg_task_t *task, gpu_stream_t *stream)
{
    const auto blocks = (unsigned)((cg_length(task) + CG_THREADS - 1) / CG_THREADS);
    cg_pass<<<blocks, CG_THREADS, 0, stream>>>(*task);
    REQUIRE_CUDA(cudaGetLastError());
}

static __global__ void particle_pass(const particle_task_t task)
{
    particles_run(&task, (int)thread_in_grid());
}

void launch_particles(const particle_task_t *task, gpu_stream_t *stream)
{
    particle_pass<<<blocks_for(MOST_BORDER_ATOMS), THREADS, 0, stream>>>(*task);
    REQUIRE_CUDA(cudaGetLastError());
}

template <bool is_block>
static __global__ void __launch_bounds__(MOST_THREADS)
    pingpong(volley_t volley, weir_device_window_t window)
{
    const weir_crew_t crew = is_block ? weir_block() : weir_thread();
    const weir_device_peer_t peer = weir_device_peer(window, volley.peer);
    const size_t signal = volley.window_offset + volley.signal_offset;
    const uint64_t last = volley.rounds_done + volley.rounds;
    for (uint64_t round = volley.rounds_done + 1; round <= last; round++) {
        if (!volley.sends_first && !weir_device_wait(crew, window, signal, WEIR_GEQ, round))
            return;
        if (volley.computes)
            compute_a_little();
        if (!weir_device_put_signal(crew, volley.out, volley.bytes, peer, volley.window_offset,
                                    signal, round))
            return;
        if (volley.sends_first && !weir_device_wait(crew, window, signal, WEIR_GEQ, round))
            return;
    }
}

void launch_pingpong(volley_t volley, weir_window_t *window, weir_stream_t *weir,
                     gpu_stream_t *stream)
{
    weir_device_window_t device;
    must_weir(weir_window_for_device(window, weir, &device));
    const unsigned threads = threads_to_copy(volley.bytes);
    if (threads == 1)
        pingpong<false><<<1, 1, 0, stream>>>(volley, device);
    else
        pingpong<true><<<1, threads, 0, stream>>>(volley, device);
    REQUIRE_CUDA(cudaGetLastError());
}

/* After an abort it goes on, as the other blocks wait for this one. */
static __global__ void __launch_bounds__(STEP_THREADS)
    run_steps(weir_device_plan_t plan, long steps)
{
    bool is_sound = true;
    for (long step = 0; step < steps; step++) {
        compute_a_little();
        await_all_blocks(step);
        is_sound = is_sound && weir_device_plan_start(weir_block(), plan, blockIdx.x, gridDim.x) &&
                   weir_device_plan_wait(weir_block(), plan, blockIdx.x, gridDim.x);
    }
}

void launch_steps(weir_plan_t *plan, size_t bytes, long steps, gpu_stream_t *stream)
{
    enum { BYTES_A_BLOCK = 4096, FEWEST_BLOCKS = 6, MOST_BLOCKS = 12 };
    weir_device_plan_t device;
    must_weir(weir_plan_for_device(plan, &device));
    const unsigned blocks =
        bytes > (size_t)FEWEST_BLOCKS * BYTES_A_BLOCK ? MOST_BLOCKS : FEWEST_BLOCKS;
    forget_arrivals<<<1, 1, 0, stream>>>();
    run_steps<<<blocks, STEP_THREADS, 0, stream>>>(device, steps);
    REQUIRE_CUDA(cudaGetLastError());
}

/* Both buffers are aligned, and have room for a last whole unit. */
static __global__ void __launch_bounds__(MOST_THREADS) echo(volley_t volley)
{
    const auto *asked = (const volatile uint64_t *)(volley.out + volley.signal_offset);
    auto *answered = (volatile uint64_t *)(volley.in + volley.signal_offset);
    const uint64_t last = volley.rounds_done + volley.rounds;
    for (uint64_t round = volley.rounds_done + 1; round <= last; round++) {
        if (threadIdx.x == 0) {
            while (*asked < round)
                continue;
            __threadfence();
        }
        __syncthreads();
        for (size_t i = threadIdx.x; i * sizeof(uint4) < volley.bytes; i += blockDim.x)
            ((uint4 *)volley.in)[i] = __ldcv((const uint4 *)volley.out + i);
        __syncthreads();
        if (threadIdx.x == 0) {
            __threadfence_system();
            *answered = round;
        }
    }
}

void launch_echo(volley_t volley, gpu_stream_t *stream)
{
    echo<<<1, threads_to_copy(volley.bytes), 0, stream>>>(volley);
    REQUIRE_CUDA(cudaGetLastError());
}

void kernels_load(void)
{
    load_kernels({(void *)tiny_kernel, (void *)pack, (void *)pingpong<false>,
                  (void *)pingpong<true>, (void *)run_steps, (void *)forget_arrivals, (void *)echo,
                  (void *)multiply_add, (void *)cg_pass, (void *)particle_pass,
                  (void *)write_pattern, (void *)check_pattern});
    fma_blocks_in_wave = count_fma_blocks();
}
