/* The host, and the simulated GPU. */
#include "base/settings.h"
#include "base/thread.h"
#include "harness/pattern.h"
#include "harness/rig.h"
#include "sim/access.h"
#include "sim/memory.h"
#include "sim/sim.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

static stream_t create_stream(void)
{
    stream_t stream = {0};
    CHECK_OK(weir_stream_create_host(&stream.weir));
    return stream;
}

static stream_t create_sim_stream(void)
{
    static atomic_uintptr_t last_handle;
    stream_t stream = {0};
    CHECK_OK(weir_stream_from_cuda((struct CUstream_st *)++last_handle, &stream.weir));
    return stream;
}

static buffer_t as_cpu_sees(buffer_t buffer)
{
    if (buffer.kind != PAGEABLE)
        buffer.at = sim_translate((uintptr_t)buffer.at);
    return buffer;
}

/* A graph may replay an increment, so its argument is kept until this many others have come. */
enum { KEPT_ARGUMENTS = 1 << 16 };

static void run_increment(void *arg)
{
    buffer_t buffer = as_cpu_sees(*(buffer_t *)arg);
    any_word_t *words = (any_word_t *)buffer.at;
    for (size_t i = 0; i < buffer.bytes / 8; i++)
        words[i] = add_to_each_byte(words[i], 1);
    for (size_t i = buffer.bytes / 8 * 8; i < buffer.bytes; i++)
        buffer.at[i] = (char)((uint8_t)buffer.at[i] + 1);
}

static void increment(stream_t stream, buffer_t buffer)
{
    static buffer_t arguments[KEPT_ARGUMENTS];
    static atomic_uint next;
    buffer_t *arg = &arguments[next++ % KEPT_ARGUMENTS];
    *arg = buffer;
    CHECK_OK(weir_stream_call(stream.weir, run_increment, arg));
}

/* This waits for the queue before it drives any progress, as a synchronisation in CUDA would. */
static void drain(stream_t stream)
{
    CHECK_OK(weir_stream_sync(stream.weir));
}

const rig_t host_rig = {.offers = NEEDS_NO_MPS,
                        .kinds = PAGEABLE + 1,
                        .modes = DEVICE_STREAM + 1,
                        .create_stream = create_stream,
                        .increment = increment,
                        .drain = drain};

static void *allocate(kind_t kind, size_t bytes)
{
    uint64_t address = 0;
    weir_memory_kind_t simulated = kind == PINNED    ? WEIR_MEMORY_PINNED
                                   : kind == MANAGED ? WEIR_MEMORY_MANAGED
                                                     : WEIR_MEMORY_DEVICE;
    CHECK_OK(sim_allocate(sim_current_gpu(), bytes, simulated, kind == DEVICE, &address));
    return (void *)(uintptr_t)address;
}

/* WEIR_IPC_CACHE is a promise never to free, which its own tests break. */
static void release(buffer_t buffer)
{
    if (getenv("TEST_LINKS") && !weir_settings.ipc_cache)
        sim_check_unmapped((uintptr_t)buffer.at);
    sim_free((uintptr_t)buffer.at);
}

static void fill(buffer_t buffer, uint64_t seed)
{
    cpu_fill(as_cpu_sees(buffer), seed);
}

static size_t first_wrong(buffer_t buffer, uint64_t seed, uint8_t added)
{
    sim_program_reads(as_cpu_sees(buffer).at, buffer.bytes);
    return cpu_first_wrong(as_cpu_sees(buffer), seed, added);
}

static void copy(void *to, const void *from, size_t bytes, bool to_device)
{
    if (!to_device)
        sim_program_reads(sim_translate((uintptr_t)from), bytes);
    memcpy(to_device ? sim_translate((uintptr_t)to) : to,
           to_device ? from : sim_translate((uintptr_t)from), bytes);
}

static void begin_capture(stream_t stream)
{
    (void)stream;
    CHECK_OK(sim_begin_capture());
}

static void *end_capture(stream_t stream)
{
    (void)stream;
    return sim_end_capture();
}

static void replay(void *graph, stream_t stream)
{
    (void)stream;
    CHECK_OK(sim_replay(graph));
}

static void destroy_graph(void *graph)
{
    sim_destroy_graph(graph);
}

static bool sim_has_room(unsigned spared)
{
    enum { LOOKS = 2000 };
    for (int look = 0; look < LOOKS; look++) {
        weir_sleep(5 * WEIR_MILLISECOND);
        if (sim_count_running_blocks() <= spared)
            return true;
    }
    return false;
}

static bool sim_while_busy(bool fills_gpu, void (*fn)(void))
{
    sim_set_busy(true);
    if (fills_gpu)
        sim_toggle_full();
    fn();
    if (fills_gpu)
        sim_toggle_full();
    sim_set_busy(false);
    return true;
}

const rig_t sim_rig = {.while_busy = sim_while_busy,
                       .has_room = sim_has_room,
                       .offers = NEEDS_GPU | NEEDS_NO_MPS,
                       .kinds = MANAGED + 1,
                       .modes = DEVICE_STREAM + 1,
                       .allocate = allocate,
                       .release = release,
                       .fill = fill,
                       .first_wrong = first_wrong,
                       .create_stream = create_sim_stream,
                       .increment = increment,
                       .drain = drain,
                       .copy = copy,
                       .begin_capture = begin_capture,
                       .end_capture = end_capture,
                       .replay = replay,
                       .destroy_graph = destroy_graph,
                       .use_gpu = sim_use_gpu};

#ifndef TEST_HAVE_CUDA
const rig_t *cuda_rig(void)
{
    return NULL;
}
#endif
