#include "comm/timer.h"

#include "base/arguments.h"
#include "base/grow.h"
#include "base/hash.h"
#include "base/log.h"
#include "comm/timer_kernel.h"
#include "gpu/module.h"

#include <string.h>

static weir_function_t functions[] = {{.name = "weir_run_timer"}};
WEIR_MODULE(functions)

enum { BUCKET_BITS = 12, AREA_BYTES = 64 << 10 };

/* Runs that are alike in all of this share a timer. Its bytes are compared, so it has no padding.
 */
typedef struct {
    const void *object, *stream, *gpu;
    const char *operation, *path;
    uint64_t memory, bytes, traffic_count, counts_calls, is_timed;
    char name[WEIR_NAME_BYTES];
} timer_key_t;

typedef struct weir_timer_entry {
    struct weir_timer_entry *next;
    timer_key_t key;
    weir_timer_t timer;
    weir_timer_launch_t launches[2]; /* to begin, and to end */
    weir_traffic_t traffic[];
} entry_t;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static entry_t *buckets[1 << BUCKET_BITS];

/* Timers --------------------------------------------------------------------------------------- */

/* Graphs may run for as long as the process, so the words are never freed. */
static weir_status_t take_words(const weir_gpu_t *gpu, weir_timer_words_t **words,
                                uint64_t *address)
{
    static weir_host_area_t area;
    static weir_pin_t *pin; /* at the area's start */
    static size_t used;
    if (!area.at || used + sizeof **words > AREA_BYTES) {
        WEIR_TRY(weir_host_area_create(AREA_BYTES, NULL, &area));
        weir_host_area_seal(&area);
        pin = (weir_pin_t *)(void *)area.at;
        used = weir_round_up(sizeof *pin, sizeof **words);
    }
    *address = area.address;
    if (gpu)
        WEIR_TRY(weir_pin_keep(pin, gpu->device, area.at, AREA_BYTES, address));
    *address += used;
    *words = (weir_timer_words_t *)(void *)(area.at + used);
    used += sizeof **words;
    return WEIR_OK;
}

static weir_status_t add_timer(const timer_key_t *key, const weir_traffic_t *traffic,
                               entry_t **bucket)
{
    weir_timer_words_t *words = NULL;
    uint64_t address = 0;
    WEIR_TRY(take_words(key->gpu, &words, &address));
    entry_t *entry = malloc(sizeof *entry + key->traffic_count * sizeof *traffic);
    if (!entry)
        return weir_fail_memory("a timer");
    *entry = (entry_t){*bucket, *key, .launches = {{address, false}, {address, true}}};
    for (size_t i = 0; i < key->traffic_count; i++)
        entry->traffic[i] = traffic[i];
    entry->timer = (weir_timer_t){
        .words = words,
        .sample = {key->operation, key->path, (weir_memory_kind_t)key->memory, key->bytes, 0},
        .name = key->is_timed ? entry->key.name : NULL,
        .counts_calls = key->counts_calls,
        .traffic = entry->traffic,
        .traffic_count = key->traffic_count};
    weir_profile_add_timer(&entry->timer);
    *bucket = entry;
    return WEIR_OK;
}

/* NULL on failure, which only the profile suffers from. */
static entry_t *timer_for(const timer_key_t *key, const weir_traffic_t *traffic)
{
    const size_t bytes = key->traffic_count * sizeof *traffic;
    const uint64_t hash = weir_hash_bytes(weir_hash_bytes(0, key, sizeof *key), traffic, bytes);
    entry_t **bucket = &buckets[hash >> (64 - BUCKET_BITS)];
    pthread_mutex_lock(&mutex);
    entry_t *entry = *bucket;
    while (entry && (memcmp(&entry->key, key, sizeof *key) != 0 ||
                     (bytes && memcmp(entry->traffic, traffic, bytes) != 0)))
        entry = entry->next;
    if (!entry && add_timer(key, traffic, bucket) == WEIR_OK)
        entry = *bucket;
    pthread_mutex_unlock(&mutex);
    if (!entry)
        weir_log(WEIR_LOG_WARN, "the profile misses a call: %s", weir_last_error());
    return entry;
}

static void call_back(void *launch)
{
    weir_execute_timer(launch);
}

/* If the stream has failed, so does the call itself. */
static void enqueue(weir_stream_t *stream, weir_timer_launch_t *launch)
{
    weir_queue_t *queue = &stream->queue;
    if (stream->gpu)
        queue->ops->launch(
            queue, &(weir_kernel_t){functions, 1, 1, launch, sizeof *launch, WEIR_NEXT_ANY});
    else
        queue->ops->call(queue, call_back, launch);
}

/* Calls ---------------------------------------------------------------------------------------- */

weir_timed_call_t weir_timed_call(uint64_t began, const void *object, const char *name,
                                  weir_stream_t *stream)
{
    uint64_t capture = 0;
    weir_stream_get_capture(stream, &capture);
    return (weir_timed_call_t){
        began, object, name, stream, stream ? stream->gpu : NULL, .is_captured = capture};
}

void weir_timed_call_add_traffic(weir_timed_call_t *call, weir_traffic_t traffic)
{
    if (!call->is_captured)
        weir_profile_count_messages((int)traffic.world_rank, traffic.messages, traffic.bytes);
    else if (weir_grow(&call->traffic, call->traffic_count + 1, sizeof traffic))
        call->traffic[call->traffic_count++] = traffic;
    else
        weir_log(WEIR_LOG_WARN, "the profile misses some traffic, for lack of memory");
}

static entry_t *timer_of_call(const weir_timed_call_t *call, weir_sample_t sample)
{
    timer_key_t key = {call->object, call->stream, call->gpu, .operation = sample.operation,
                       .is_timed = call->name != NULL};
    if (call->name)
        weir_copy_name(key.name, call->name);
    if (call->is_captured) {
        key.path = sample.path;
        key.memory = sample.memory;
        key.bytes = sample.bytes;
        key.traffic_count = call->traffic_count;
        key.counts_calls = true;
    }
    return timer_for(&key, call->traffic);
}

uint64_t weir_timed_call_export(weir_timed_call_t *call, weir_sample_t sample)
{
    const entry_t *timer = timer_of_call(call, sample);
    free(call->traffic);
    return timer ? timer->launches[0].words : 0;
}

void weir_timed_call_begin(weir_timed_call_t *call, weir_sample_t sample)
{
    call->sample = sample;
    call->timer = call->stream ? timer_of_call(call, sample) : NULL;
    if (call->timer)
        enqueue(call->stream, &call->timer->launches[0]);
}

weir_status_t weir_timed_call_end(weir_timed_call_t *call, weir_status_t status)
{
    free(call->traffic);
    if (status != WEIR_OK)
        return status;
    if (call->timer)
        enqueue(call->stream, &call->timer->launches[1]);
    if (!call->stream)
        weir_profile_count_wait(call->sample.operation, call->name, weir_now() - call->began);
    if (!call->is_captured)
        weir_profile_count_since(call->began, call->sample);
    return WEIR_OK;
}

void weir_timer_count_replays(weir_stream_t *stream, const char *operation)
{
    const weir_timed_call_t call = weir_timed_kernel_call(stream, NULL, stream->gpu);
    entry_t *timer = timer_of_call(&call, (weir_sample_t){.operation = operation});
    if (timer)
        enqueue(stream, &timer->launches[1]);
}
