#include "trials.h"

#include "run.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define EAGER "eager"
#define PACKETS "packets"
#define HOST_RING "shared memory"
#define HOST_COPY "single copy between CPUs"
#define DEVICE_RING "CUDA IPC ring"
#define SINGLE_COPY "CUDA IPC single copy"

/* Three quarters of it take a device ring several rounds, and make a single copy tiled. */
enum { LARGE = 24 * MIB };
enum { EAGER_BETWEEN_NODES = 64 * KIB };

#define MESSAGES(kind, size, now, on_stream)                                                       \
    {                                                                                              \
        .operation = &messages, .memory = (kind), .bytes = (size_t)(size), .paths = {              \
            now,                                                                                   \
            on_stream                                                                              \
        }                                                                                          \
    }
#define CALLS(calls, kind, size)                                                                   \
    {                                                                                              \
        .operation = &(calls), .memory = (kind), .bytes = (size_t)(size)                           \
    }
#define TIMED(kind, size, which)                                                                   \
    {                                                                                              \
        .operation = &ping_pongs, .memory = (kind), .bytes = (size_t)(size), .figure = (which)     \
    }

static const trial_t table[] = {
    MESSAGES(HOST, 4 * KIB, EAGER, EAGER),
    MESSAGES(HOST, 64 * KIB, HOST_COPY, HOST_RING),
    MESSAGES(HOST, 4 * MIB, HOST_RING, HOST_RING),
    CALLS(plans, HOST, 256 * KIB),
    CALLS(window_puts, HOST, MIB),
    CALLS(window_gets, HOST, MIB),
    TIMED(HOST, 8, HOST_LATENCY),
    TIMED(HOST, 4 * MIB, HOST_BANDWIDTH),

    MESSAGES(GPU, 128, EAGER, PACKETS),
    MESSAGES(GPU, 4 * KIB, EAGER, PACKETS),
    MESSAGES(GPU, 256 * KIB, DEVICE_RING, DEVICE_RING),
    MESSAGES(GPU, LARGE, DEVICE_RING, DEVICE_RING),
    MESSAGES(REGISTERED, MIB, SINGLE_COPY, SINGLE_COPY),
    MESSAGES(REGISTERED, LARGE, SINGLE_COPY, SINGLE_COPY),
    MESSAGES(GPU_TO_HOST, 4 * MIB, HOST_RING, HOST_RING),
    MESSAGES(HOST_TO_GPU, 4 * MIB, HOST_RING, HOST_RING),
    CALLS(plans, GPU, 8 * KIB),
    CALLS(plans, GPU, 4 * MIB),
    CALLS(window_puts, GPU, 4 * MIB),
    CALLS(window_gets, GPU, 4 * MIB),
    TIMED(GPU, 8, GPU_LATENCY),
    TIMED(GPU, LARGE, GPU_BANDWIDTH),
    TIMED(REGISTERED, LARGE, REGISTERED_BANDWIDTH),

    CALLS(collectives, HOST, 256),
    CALLS(collectives, HOST, MIB),
    CALLS(collectives, GPU, 256),
    CALLS(collectives, GPU, 32 * KIB),
    CALLS(collectives, GPU, MOST_COLLECTIVE_BYTES),
    CALLS(collectives, REGISTERED, MOST_COLLECTIVE_BYTES),
};

_Static_assert(2 * COUNT_OF(table) <= MOST_TRIALS, "each row makes up to two trials");

/* `setting` is NAME=VALUE. */
static bool is_set(const char *setting)
{
    words_t parts = words_split(setting, "=");
    return strcmp(getenv(parts.items[0]) ?: "", parts.items[1]) == 0;
}

static void add_trial(trials_t *trials, trial_t trial, bool is_on_stream)
{
    trial.is_on_stream = is_on_stream;
    trials->items[trials->count++] = trial;
    trials->of_pairs += trial.operation != &collectives;
    trials->largest = MAX(trials->largest, trial.bytes);
}

trials_t trials_list(const job_t *job)
{
    trials_t trials = {.largest = MOST_COLLECTIVE_BYTES,
                       .refuses_cuda_streams = is_set("WEIR_CUDA_AWARE_MPI=1")};
    for (const trial_t *row = table; row < table + COUNT_OF(table); row++) {
        bool has_stream = row->memory == HOST || !trials.refuses_cuda_streams;
        if (row->memory != HOST && !job->stream)
            continue;
        /* A figure is taken in the faster mode alone. */
        add_trial(&trials, *row, row->figure && row->memory != HOST && has_stream);
        if (!row->figure && has_stream)
            add_trial(&trials, *row, true);
    }
    return trials;
}

/* Between nodes, registering matters only to the adapter. */
bool trial_suits(const trial_t *trial, int link)
{
    return link != WEIR_INFO_OTHER_NODE || trial->memory != REGISTERED ||
           is_set("WEIR_GPUDIRECT=1");
}

const char *trial_path(const trial_t *trial, int link)
{
    if (!trial->paths[0] || link != WEIR_INFO_OTHER_NODE)
        return trial->paths[trial->is_on_stream];
    if (strcmp(trial->paths[0], EAGER) == 0 || trial->bytes <= EAGER_BETWEEN_NODES)
        return EAGER;
    bool ends_on_host = trial->memory == HOST || trial->memory == GPU_TO_HOST;
    if (!ends_on_host && is_set("WEIR_GPUDIRECT=1") &&
        (trial->is_on_stream || trial->memory == REGISTERED))
        return trial->memory == REGISTERED ? "GPUDirect RDMA" : "GPUDirect RDMA through slots";
    return ends_on_host || is_set("WEIR_CUDA_AWARE_MPI=1") ? "MPI" : "MPI through pinned memory";
}

static const char *size_text(size_t bytes)
{
    if (bytes >= MIB)
        return text_format("%zu MiB", bytes / MIB);
    return bytes >= KIB ? text_format("%zu KiB", bytes / KIB) : text_format("%zu B", bytes);
}

const char *trial_name(const trial_t *trial, const char *calls)
{
    static const char *const memories[] = {"host", "GPU", "registered GPU", "GPU to host",
                                           "host to GPU"};
    return text_format("%s memory, %s of %s %s", memories[trial->memory],
                       calls ?: trial->operation->name, size_text(trial->bytes),
                       trial->is_on_stream ? "on a stream" : "with WEIR_NOW");
}

static void suggest(words_t *settings, bool helps, const char *setting)
{
    if (helps && !is_set(setting))
        words_add(settings, setting);
}

/* From the setting that costs the least speed to that which costs the most. */
const char *trial_remedy(const trial_t *trial, int link)
{
    bool is_far = link == WEIR_INFO_OTHER_NODE;
    bool uses_gpu = trial->memory != HOST;
    /* Where a pair has no link, one of its directions may still have one. */
    bool may_use_link =
        !is_far && !is_set("WEIR_IPC=0") && (trial->memory == GPU || trial->memory == REGISTERED);
    words_t settings = {0};
    if (may_use_link && link != WEIR_INFO_PCIE && trial->memory == REGISTERED)
        words_add(&settings, "WEIR_SINGLE_COPY_MIN=1024G");
    suggest(&settings, uses_gpu && trial->is_on_stream, "WEIR_GPU_WAIT=stream");
    suggest(&settings, may_use_link, "WEIR_IPC=0");
    suggest(&settings, is_far && uses_gpu && is_set("WEIR_CUDA_AWARE_MPI=1"),
            "WEIR_CUDA_AWARE_MPI=0");
    suggest(&settings, is_far && uses_gpu && is_set("WEIR_DOORBELL=1"), "WEIR_DOORBELL=0");
    suggest(&settings, is_far && uses_gpu && is_set("WEIR_GPUDIRECT=1"), "WEIR_GPUDIRECT=0");
    suggest(&settings, is_far && is_set("WEIR_NET=ucx"), "WEIR_NET=mpi");
    suggest(&settings, !is_far, "WEIR_RANKS_PER_NODE=1");
    if (is_far && !is_set("WEIR_NET=ucx"))
        words_add(&settings, "another of the MPI's transports, such as TCP");
    return text_format("To avoid it, try %s.", words_join(&settings, ", or else "));
}
