/*
 * The trial makes no use of a stream, since one that waits could hold it up. The slots begin with
 * their own address, so reading that shows that the adapter sees what kernels see.
 */
#include "proxy/gpudirect.h"

#include "base/log.h"
#include "base/settings.h"
#include "base/thread.h"
#include "gpu/registry.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct {
    uint64_t address, value;
} first_words_t;

/* It is never freed, as an adapter that was too slow may yet write to its words. */
typedef struct trial {
    struct trial *next;
    const weir_gpu_t *gpu;
    unsigned resets; /* the GPU's: each takes its slots */
    const weir_peer_group_t *group;
    weir_gpu_region_t *slots; /* NULL if it has failed */
    weir_error_t failure;
    struct {
        uint64_t sink; /* comes first, for flushes */
        uint64_t sent, signal;
        first_words_t got, put;
    } words;
    weir_net_region_t host;
    weir_net_remote_t own_host;
    weir_link_t cached; /* regions; the progress lock guards the list */
    uint64_t cached_bytes;
    bool has_refused; /* the adapter, so the cache takes no more */
} trial_t;

static _Atomic(trial_t *) trials;

static const char cure[] = "see to nvidia-peermem or DMA-BUF, ACS and the IOMMU";

/* A wait of the progress layer could call the program, which could come back here. */
static weir_status_t run(trial_t *trial, const char *name,
                         weir_status_t (*start)(weir_net_t *net, weir_net_op_t *op),
                         weir_net_op_t op)
{
    weir_net_t *net = trial->group->net;
    const uint64_t deadline = weir_now() + WEIR_TRIAL_PERIOD;
    if (start(net, &op) != WEIR_OK)
        return weir_fail(WEIR_ERR_UNSUPPORTED, "a trial %s its memory was refused: %s", name,
                         weir_last_error());
    for (weir_backoff_t backoff = {0}; weir_now() < deadline; weir_backoff(&backoff)) {
        if (op.is_complete && op.status != WEIR_OK)
            return weir_fail(WEIR_ERR_UNSUPPORTED, "a trial %s its memory failed; %s", name, cure);
        if (op.is_complete &&
            __atomic_load_n(&trial->words.signal, __ATOMIC_ACQUIRE) >= op.signal.value)
            return WEIR_OK;
        weir_progress_lock();
        weir_progress_poll();
        weir_progress_unlock();
    }
    weir_net_abandon(net, &op);
    return weir_fail(WEIR_ERR_TIMEOUT, "a trial %s its memory did not end in %" PRIu64 " s; %s",
                     name, WEIR_TRIAL_PERIOD / WEIR_SECOND, cure);
}

static uint64_t offset_on_host(const trial_t *trial, const void *word)
{
    return (uint64_t)((const char *)word - trial->host.base);
}

static weir_status_t move_words(trial_t *trial)
{
    const weir_gpu_region_t *slots = trial->slots;
    const uint64_t signal = offset_on_host(trial, &trial->words.signal);
    const first_words_t expected = {trial->gpu->net_slots, trial->words.sent = weir_now()};
    WEIR_TRY(run(trial, "put to", weir_net_put,
                 (weir_net_op_t){.local = (char *)&trial->words.sent,
                                 .region = &trial->host,
                                 .remote = &slots->own,
                                 .offset = offsetof(first_words_t, value),
                                 .bytes = sizeof trial->words.sent,
                                 .signal = {&trial->own_host, signal, 1, sizeof(uint64_t)}}));
    WEIR_TRY(run(trial, "get from", weir_net_get,
                 (weir_net_op_t){.local = (char *)&trial->words.got,
                                 .region = &trial->host,
                                 .remote = &slots->own,
                                 .bytes = sizeof expected}));
    WEIR_TRY(run(trial, "put from", weir_net_put,
                 (weir_net_op_t){.local = slots->net.base,
                                 .region = &slots->net,
                                 .remote = &trial->own_host,
                                 .offset = offset_on_host(trial, &trial->words.put),
                                 .bytes = sizeof expected,
                                 .signal = {&trial->own_host, signal, 2, sizeof(uint64_t)}}));
    if (memcmp(&trial->words.got, &expected, sizeof expected) != 0 ||
        memcmp(&trial->words.put, &expected, sizeof expected) != 0)
        return weir_fail(WEIR_ERR_UNSUPPORTED, "a trial put to its memory was lost; %s", cure);
    return WEIR_OK;
}

static weir_status_t try_path(trial_t *trial, weir_gpu_t *gpu, weir_peer_group_t *group)
{
    WEIR_TRY(weir_net_check_gpudirect(group->net));
    if (!gpu->net_slots)
        return weir_fail(WEIR_ERR_STATE, "Weir first used it while WEIR_GPUDIRECT was 0");
    trial->host = (weir_net_region_t){.base = (char *)&trial->words, .bytes = sizeof trial->words};
    WEIR_TRY(weir_net_register(group->net, &trial->host));
    trial->own_host = (weir_net_remote_t){.rank = group->rank, .key = trial->host.key};
    WEIR_TRY(weir_net_attach(group->net, &trial->own_host));
    WEIR_TRY(weir_gpu_region_create(gpu, group, gpu->net_slots, WEIR_NET_SLOT_BYTES, &trial->host,
                                    &trial->slots));
    return move_words(trial);
}

static void log_outcome(const trial_t *trial)
{
    static bool has_warned;
    const int ordinal = trial->gpu->device->ordinal;
    if (trial->slots)
        weir_log(WEIR_LOG_INFO, "GPU %d uses GPUDirect RDMA, %s a flush after the adapter's writes",
                 ordinal, weir_gpu_region_needs_flush(trial->slots) ? "with" : "without");
    else
        weir_log(has_warned ? WEIR_LOG_INFO : WEIR_LOG_WARN,
                 "GPU %d has no GPUDirect RDMA, so its data cross the network through pinned "
                 "memory: %s",
                 ordinal, trial->failure.text);
    has_warned |= !trial->slots;
}

static trial_t *make_trial(weir_gpu_t *gpu, weir_peer_group_t *group)
{
    trial_t *trial = malloc(sizeof *trial);
    if (!trial)
        return NULL;
    *trial = (trial_t){.next = trials, .gpu = gpu, .resets = gpu->device->resets, .group = group};
    weir_error_keep(&trial->failure, try_path(trial, gpu, group));
    if (trial->failure.status != WEIR_OK && trial->slots) {
        trial->slots->is_given_up = true;
        weir_gpu_region_destroy(trial->slots);
        trial->slots = NULL;
    }
    log_outcome(trial);
    trials = trial;
    return trial;
}

static trial_t *find_trial(const weir_gpu_t *gpu, const weir_peer_group_t *group)
{
    trial_t *trial = trials;
    while (trial &&
           (trial->gpu != gpu || trial->resets != gpu->device->resets || trial->group != group))
        trial = trial->next;
    return trial;
}

weir_gpudirect_state_t weir_gpudirect_state(weir_gpu_t *gpu, weir_peer_group_t *group,
                                            const char **reason)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    if (!weir_settings.gpudirect || !group->net) {
        *reason = weir_settings.gpudirect ? "all ranks are in one node" : "WEIR_GPUDIRECT is 0";
        return WEIR_GPUDIRECT_OFF;
    }
    const trial_t *trial = find_trial(gpu, group);
    if (!trial) {
        pthread_mutex_lock(&mutex);
        trial = find_trial(gpu, group);
        trial = trial ? trial : make_trial(gpu, group);
        pthread_mutex_unlock(&mutex);
    }
    *reason = trial ? trial->failure.text : "there is no memory for a trial";
    if (!trial || !trial->slots)
        return WEIR_GPUDIRECT_FAILED;
    return weir_gpu_region_needs_flush(trial->slots) ? WEIR_GPUDIRECT_FLUSHED
                                                     : WEIR_GPUDIRECT_ORDERED;
}

bool weir_gpudirect_works(weir_gpu_t *gpu, weir_peer_group_t *group)
{
    const char *reason = NULL;
    return gpu && weir_gpudirect_state(gpu, group, &reason) >= WEIR_GPUDIRECT_FLUSHED;
}

weir_gpu_region_t *weir_gpudirect_slots(const weir_gpu_t *gpu, const weir_peer_group_t *group)
{
    const trial_t *trial = find_trial(gpu, group);
    return trial ? trial->slots : NULL;
}

weir_gpu_region_t *weir_gpudirect_register(weir_gpu_t *gpu, weir_peer_group_t *group,
                                           uint64_t address, size_t bytes)
{
    static atomic_bool has_warned;
    weir_gpu_region_t *region = NULL;
    if (weir_gpudirect_works(gpu, group) &&
        weir_gpu_region_create(gpu, group, address, bytes, &find_trial(gpu, group)->host,
                               &region) != WEIR_OK)
        weir_log(atomic_exchange(&has_warned, true) ? WEIR_LOG_INFO : WEIR_LOG_WARN,
                 "the adapter does not take the %zu bytes at %#" PRIx64
                 " of GPU %d, so their data are staged: %s",
                 bytes, address, gpu->device->ordinal, weir_last_error());
    return region;
}

/* The cache ------------------------------------------------------------------------------------ */

static const weir_gpu_region_t *find_cached(trial_t *trial, const weir_memory_t *memory)
{
    weir_progress_lock();
    const weir_gpu_region_t *region = weir_gpu_region_around(
        &trial->cached, memory->id, (const char *)(uintptr_t)memory->base, memory->size);
    weir_progress_unlock();
    return region;
}

static const weir_gpu_region_t *add_cached(trial_t *trial, weir_gpu_t *gpu,
                                           weir_peer_group_t *group, const weir_memory_t *memory)
{
    const uint64_t bytes = trial->cached_bytes + weir_registry_cost_in_cache(memory->size);
    if (trial->has_refused || bytes > weir_settings.ipc_cache)
        return NULL;
    weir_gpu_region_t *region = weir_gpudirect_register(gpu, group, memory->base, memory->size);
    trial->has_refused = !region;
    if (!region)
        return NULL;
    trial->cached_bytes = bytes;
    weir_progress_lock();
    region->is_cached = true;
    weir_list_append(&trial->cached, &region->users_link);
    weir_progress_unlock();
    return region;
}

uint32_t weir_gpudirect_cache(weir_gpu_t *gpu, weir_peer_group_t *group,
                              const weir_memory_t *memory)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    if (!weir_settings.ipc_cache || !memory->exportable)
        return 0;
    trial_t *trial = find_trial(gpu, group);
    pthread_mutex_lock(&mutex);
    const weir_gpu_region_t *region = find_cached(trial, memory);
    region = region ? region : add_cached(trial, gpu, group, memory);
    pthread_mutex_unlock(&mutex);
    return region ? region->id : 0;
}
