#include "comm/timer.h"

#include "base/arguments.h"
#include "base/grow.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/table.h"
#include "comm/timer_kernel.h"
#include "gpu/module.h"

#include <string.h>

static weir_function_t functions[] = {{.name = "weir_run_timer"}};
WEIR_MODULE(functions)

/* Beyond KEPT_TIMERS, each new timer ends some that are idle. */
enum { AREA_BYTES = 64 << 10, KEPT_TIMERS = 256, VISITS_PER_TIMER = 3 };

/* Runs that are alike in all of this share a timer. Its bytes are compared, so it has no padding.
 */
typedef struct {
    const void *object, *stream, *gpu;
    const char *operation, *path;
    uint64_t memory, bytes, traffic_count, counts_calls, is_timed;
    char name[WEIR_NAME_BYTES];
} timer_key_t;

/* In pinned memory, which is reused and never freed, as freeing would wait for the GPU. */
typedef struct place {
    weir_timer_words_t words;
    weir_pin_t *area; /* which begins with its pin */
    struct place *next_free;
} place_t;

typedef struct weir_timer_entry {
    weir_link_t link, table_link;
    weir_link_t child_link; /* in the plan or window whose handle has the words */
    uint64_t hash;
    timer_key_t key;
    weir_timer_t timer;
    place_t *place;
    atomic_uint holders;             /* open calls, graphs, and that plan or window */
    atomic_uint_fast64_t runs_due;   /* enqueued outside graphs */
    weir_timer_launch_t launches[2]; /* to begin, and to end */
    weir_traffic_t traffic[];
} entry_t;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static weir_table_t table;
static weir_link_t entries;
static place_t *free_places;

/* Timers --------------------------------------------------------------------------------------- */

static void free_place(place_t *place, weir_pin_t *area)
{
    *place = (place_t){.area = area, .next_free = free_places};
    free_places = place;
}

static weir_status_t add_places(void)
{
    weir_host_area_t area;
    WEIR_TRY(weir_host_area_create(AREA_BYTES, NULL, &area));
    weir_host_area_seal(&area);
    for (size_t at = weir_round_up(sizeof(weir_pin_t), sizeof(place_t));
         at + sizeof(place_t) <= AREA_BYTES; at += sizeof(place_t))
        free_place((place_t *)(void *)(area.at + at), (weir_pin_t *)(void *)area.at);
    return WEIR_OK;
}

/* Of the first free place, as the GPU sees it, if there is one. */
static weir_status_t find_place(const weir_gpu_t *gpu, uint64_t *address)
{
    if (!free_places)
        WEIR_TRY(add_places());
    weir_pin_t *pin = free_places->area;
    *address = (uintptr_t)pin;
    if (gpu)
        WEIR_TRY(weir_pin_keep(pin, gpu->device, pin, AREA_BYTES, address));
    *address += (uintptr_t)free_places - (uintptr_t)pin;
    return WEIR_OK;
}

static bool is_idle(const entry_t *entry)
{
    return !entry->holders && weir_load_acquire(&entry->place->words.runs) >= entry->runs_due;
}

static void end_idle_timers(void)
{
    for (int i = 0; i < VISITS_PER_TIMER && table.count > KEPT_TIMERS; i++) {
        entry_t *entry = weir_container_of(weir_list_pop(&entries), entry_t, link);
        if (!is_idle(entry)) {
            weir_list_append(&entries, &entry->link);
            continue;
        }
        weir_profile_remove_timer(&entry->timer);
        weir_table_remove(&table, &entry->table_link);
        free_place(entry->place, entry->place->area);
        free(entry);
    }
}

static uint64_t hash_of_entry(weir_link_t *link)
{
    return weir_container_of(link, entry_t, table_link)->hash;
}

static weir_status_t add_timer(const timer_key_t *key, const weir_traffic_t *traffic, uint64_t hash,
                               entry_t **added)
{
    uint64_t address = 0;
    end_idle_timers();
    WEIR_TRY(find_place(key->gpu, &address));
    entry_t *entry = *added = malloc(sizeof *entry + key->traffic_count * sizeof *traffic);
    if (!entry)
        return weir_fail_memory("a timer");
    *entry = (entry_t){.hash = hash,
                       .key = *key,
                       .place = free_places,
                       .launches = {{address, false}, {address, true}}};
    free_places = free_places->next_free;
    for (size_t i = 0; i < key->traffic_count; i++)
        entry->traffic[i] = traffic[i];
    entry->timer = (weir_timer_t){
        .words = &entry->place->words,
        .sample = {key->operation, key->path, (weir_memory_kind_t)key->memory, key->bytes, 0},
        .name = key->is_timed ? entry->key.name : NULL,
        .counts_calls = key->counts_calls,
        .traffic = entry->traffic,
        .traffic_count = key->traffic_count};
    weir_profile_add_timer(&entry->timer);
    weir_table_add(&table, &entry->table_link, hash, hash_of_entry);
    weir_list_append(&entries, &entry->link);
    return WEIR_OK;
}

static entry_t *find_timer(const timer_key_t *key, const weir_traffic_t *traffic, uint64_t hash)
{
    const size_t bytes = key->traffic_count * sizeof *traffic;
    weir_list_for_each (link, weir_table_chain(&table, hash)) {
        entry_t *entry = weir_container_of(link, entry_t, table_link);
        if (memcmp(&entry->key, key, sizeof *key) == 0 &&
            (!bytes || memcmp(entry->traffic, traffic, bytes) == 0))
            return entry;
    }
    return NULL;
}

/* NULL on failure, which only the profile suffers from. */
static entry_t *hold_timer(const timer_key_t *key, const weir_traffic_t *traffic)
{
    const uint64_t hash = weir_hash_bytes(weir_hash_bytes(0, key, sizeof *key), traffic,
                                          key->traffic_count * sizeof *traffic);
    pthread_mutex_lock(&mutex);
    entry_t *entry = find_timer(key, traffic, hash);
    if (!entry && add_timer(key, traffic, hash, &entry) != WEIR_OK)
        weir_log(WEIR_LOG_WARN, "the profile misses a call: %s", weir_last_error());
    if (entry)
        entry->holders++;
    pthread_mutex_unlock(&mutex);
    return entry;
}

static void release_timer(void *entry)
{
    ((entry_t *)entry)->holders--;
}

void weir_timers_release(weir_link_t *timers)
{
    for (weir_link_t *link; (link = weir_list_pop(timers));)
        release_timer(weir_container_of(link, entry_t, child_link));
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

/* A graph takes over the hold. */
static void end_run(weir_stream_t *stream, entry_t *entry)
{
    enqueue(stream, &entry->launches[1]);
    if (entry->key.counts_calls) {
        stream->queue.ops->call_after_graph(&stream->queue, release_timer, entry);
        return;
    }
    entry->runs_due++;
    release_timer(entry);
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

static entry_t *hold_timer_of_call(const weir_timed_call_t *call, weir_sample_t sample)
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
    return hold_timer(&key, call->traffic);
}

uint64_t weir_timed_call_export(weir_timed_call_t *call, weir_sample_t sample)
{
    entry_t *timer = hold_timer_of_call(call, sample);
    free(call->traffic);
    if (!timer)
        return 0;
    weir_progress_lock();
    if (weir_link_is_listed(&timer->child_link))
        release_timer(timer);
    else
        weir_list_append(&call->child->timers, &timer->child_link);
    weir_progress_unlock();
    return timer->launches[0].words;
}

void weir_timed_call_begin(weir_timed_call_t *call, weir_sample_t sample)
{
    call->sample = sample;
    call->timer = call->stream ? hold_timer_of_call(call, sample) : NULL;
    if (call->timer)
        enqueue(call->stream, &call->timer->launches[0]);
}

weir_status_t weir_timed_call_end(weir_timed_call_t *call, weir_status_t status)
{
    free(call->traffic);
    if (status != WEIR_OK) /* The timer stays held, as nothing will show that it has begun. */
        return status;
    if (call->timer)
        end_run(call->stream, call->timer);
    if (!call->stream)
        weir_profile_count_wait(call->sample.operation, call->name, weir_now() - call->began);
    if (!call->is_captured)
        weir_profile_count_since(call->began, call->sample);
    return WEIR_OK;
}

void weir_timer_count_replays(weir_stream_t *stream, const char *operation)
{
    const weir_timed_call_t call = {.object = stream, .gpu = stream->gpu, .is_captured = true};
    entry_t *timer = hold_timer_of_call(&call, (weir_sample_t){.operation = operation});
    if (timer)
        end_run(stream, timer);
}
