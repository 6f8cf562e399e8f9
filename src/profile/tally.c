/* This rank's counts. */
#include "base/hash.h"
#include "base/log.h"
#include "base/table.h"
#include "base/thread.h"
#include "profile/profile.h"
#include "profile/records.h"

#include <stdlib.h>
#include <string.h>

#define MOST_NANOSECONDS (1ULL << 58) /* nine years, and less than a GPU's clock reads */

typedef struct {
    weir_record_kind_t kind;
    const char *operation, *path, *name;
    weir_memory_kind_t memory;
    int peer;
    uint64_t size;
} label_t;

typedef struct {
    uint64_t calls, bytes, nanoseconds;
} counts_t;

typedef struct {
    weir_link_t link, table_link;
    label_t label;
    counts_t counts;
    char name[]; /* the label's */
} cell_t;

static atomic_bool is_on;
static _Thread_local bool is_thread_muted;
static int own_rank, ranks;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static weir_table_t table;
static weir_link_t cells, timers;
static size_t timer_records;

void weir_tally_begin(int world_rank, int world_size)
{
    own_rank = world_rank;
    ranks = world_size;
    is_on = true;
}

uint64_t weir_profile_clock(void)
{
    return atomic_load_explicit(&is_on, memory_order_relaxed) && !is_thread_muted ? weir_now() : 0;
}

void weir_profile_mute(bool is_muted)
{
    is_thread_muted = is_muted;
}

static uint64_t hash_of_label(const label_t *label)
{
    const uint64_t hash = weir_hash_word(weir_hash_word(0, (uintptr_t)label->operation),
                                         label->size + (uint64_t)label->peer);
    return weir_hash_bytes(hash, label->name, strlen(label->name));
}

static uint64_t hash_of_cell(weir_link_t *link)
{
    return hash_of_label(&weir_container_of(link, cell_t, table_link)->label);
}

/* Static texts are told apart by their addresses. Equal ones at two addresses are merged in the
 * report. */
static bool are_alike(const label_t *a, const label_t *b)
{
    return a->kind == b->kind && a->operation == b->operation && a->path == b->path &&
           a->memory == b->memory && a->peer == b->peer && a->size == b->size &&
           strcmp(a->name, b->name) == 0;
}

static cell_t *cell_of(label_t label)
{
    const uint64_t hash = hash_of_label(&label);
    weir_list_for_each (link, weir_table_chain(&table, hash))
        if (are_alike(&weir_container_of(link, cell_t, table_link)->label, &label))
            return weir_container_of(link, cell_t, table_link);
    const size_t name_bytes = strlen(label.name) + 1;
    cell_t *cell = malloc(sizeof *cell + name_bytes);
    if (!cell)
        return NULL;
    *cell = (cell_t){.label = label};
    cell->label.name = memcpy(cell->name, label.name, name_bytes);
    weir_table_add(&table, &cell->table_link, hash, hash_of_cell);
    weir_list_append(&cells, &cell->link);
    return cell;
}

static label_t label_of_calls(const weir_sample_t *sample)
{
    const uint64_t size = sample->bytes ? (uint64_t)1 << (63 - __builtin_clzll(sample->bytes)) : 0;
    return (label_t){WEIR_RECORD_CALLS, sample->operation, sample->path, "",
                     sample->memory,    .size = size};
}

static label_t label_of_waits(const char *operation, const char *name)
{
    return (label_t){WEIR_RECORD_WAITS, operation, .name = name};
}

static label_t label_of_traffic(int world_rank)
{
    return (label_t){WEIR_RECORD_TRAFFIC, .name = "", .peer = world_rank};
}

/* A peer may belong to another job. */
static bool is_in_world(int64_t world_rank)
{
    return world_rank >= 0 && world_rank < ranks;
}

/* Where counts go: to a cell, or to `records`. Call it with the mutex. */
typedef void sink_t(weir_records_t *records, label_t label, counts_t counts);

static void add_to_cell(weir_records_t *unused, label_t label, counts_t counts)
{
    (void)unused;
    cell_t *cell = cell_of(label);
    if (!cell) {
        weir_log(WEIR_LOG_WARN, "the profile misses a call, for lack of memory");
        return;
    }
    cell->counts.calls += counts.calls;
    cell->counts.bytes += counts.bytes;
    cell->counts.nanoseconds += counts.nanoseconds;
}

static void add(label_t label, uint64_t calls, uint64_t bytes, uint64_t nanoseconds)
{
    pthread_mutex_lock(&mutex);
    add_to_cell(NULL, label, (counts_t){calls, bytes, nanoseconds});
    pthread_mutex_unlock(&mutex);
}

void weir_profile_count(const weir_sample_t *sample)
{
    add(label_of_calls(sample), 1, sample->bytes, sample->nanoseconds);
}

void weir_profile_count_since(uint64_t began, weir_sample_t sample)
{
    if (!began)
        return;
    sample.nanoseconds = weir_now() - began;
    weir_profile_count(&sample);
}

void weir_profile_count_messages(int world_rank, uint64_t messages, uint64_t bytes)
{
    if (is_in_world(world_rank))
        add(label_of_traffic(world_rank), messages, bytes, 0);
}

void weir_profile_count_wait(const char *operation, const char *name, uint64_t nanoseconds)
{
    add(label_of_waits(operation, name), 1, 0, nanoseconds);
}

void weir_profile_add_timer(weir_timer_t *timer)
{
    pthread_mutex_lock(&mutex);
    weir_list_append(&timers, &timer->link);
    timer_records += 2 + timer->traffic_count;
    pthread_mutex_unlock(&mutex);
}

static void append(weir_records_t *records, label_t label, counts_t counts)
{
    static const char *const memories[] = {[WEIR_MEMORY_PAGEABLE] = "pageable",
                                           [WEIR_MEMORY_PINNED] = "pinned",
                                           [WEIR_MEMORY_DEVICE] = "device",
                                           [WEIR_MEMORY_MANAGED] = "managed"};
    weir_record_t *record = &records->at[records->count++];
    *record = (weir_record_t){.kind = label.kind,
                              .rank = own_rank,
                              .peer = label.peer,
                              .size = label.size,
                              .calls = counts.calls,
                              .bytes = counts.bytes,
                              .nanoseconds = counts.nanoseconds};
    snprintf(record->name, sizeof record->name, "%s", label.name);
    if (label.operation)
        snprintf(record->operation, sizeof record->operation, "%s", label.operation);
    if (label.path) {
        snprintf(record->path, sizeof record->path, "%s", label.path);
        snprintf(record->memory, sizeof record->memory, "%s", memories[label.memory]);
    }
}

/* The mean over a run's parts. A part that is open has waited until the latest began, or longer.
 * The words of a kernel that still runs may not fit each other, and then give no time. */
static uint64_t read_nanoseconds(const weir_timer_words_t *words, uint64_t runs)
{
    const uint64_t parts = __atomic_load_n(&words->parts, __ATOMIC_RELAXED);
    const uint64_t began = __atomic_load_n(&words->began, __ATOMIC_RELAXED);
    const uint64_t sum = __atomic_load_n(&words->nanoseconds, __ATOMIC_RELAXED) +
                         __atomic_load_n(&words->open_parts, __ATOMIC_RELAXED) * began;
    if (!parts)
        return sum;
    return sum < MOST_NANOSECONDS ? (uint64_t)((double)sum * (double)runs / (double)parts) : 0;
}

static void read_timer(const weir_timer_t *timer, sink_t *sink, weir_records_t *records)
{
    const uint64_t runs = __atomic_load_n(&timer->words->runs, __ATOMIC_RELAXED);
    const uint64_t further = __atomic_load_n(&timer->words->bytes, __ATOMIC_RELAXED);
    if (!runs)
        return;
    if (timer->name)
        sink(records, label_of_waits(timer->sample.operation, timer->name),
             (counts_t){runs, 0, read_nanoseconds(timer->words, runs)});
    if (!timer->counts_calls)
        return;
    weir_sample_t mean = timer->sample;
    mean.bytes += further / runs;
    sink(records, label_of_calls(&mean), (counts_t){runs, runs * timer->sample.bytes + further, 0});
    for (size_t i = 0; i < timer->traffic_count; i++) {
        const weir_traffic_t *traffic = &timer->traffic[i];
        if (is_in_world(traffic->world_rank))
            sink(records, label_of_traffic((int)traffic->world_rank),
                 (counts_t){runs * traffic->messages, runs * traffic->bytes + further, 0});
    }
}

void weir_profile_remove_timer(weir_timer_t *timer)
{
    pthread_mutex_lock(&mutex);
    read_timer(timer, add_to_cell, NULL);
    weir_list_remove(&timer->link);
    timer_records -= 2 + timer->traffic_count;
    pthread_mutex_unlock(&mutex);
}

static void append_all(weir_records_t *records)
{
    weir_list_for_each (link, &cells) {
        const cell_t *cell = weir_container_of(link, cell_t, link);
        append(records, cell->label, cell->counts);
    }
    weir_list_for_each (link, &timers)
        read_timer(weir_container_of(link, weir_timer_t, link), append, records);
}

weir_records_t weir_tally_copy(void)
{
    pthread_mutex_lock(&mutex);
    weir_records_t records = {calloc(table.count + timer_records + 1, sizeof(weir_record_t)), 0,
                              ranks};
    if (records.at)
        append_all(&records);
    pthread_mutex_unlock(&mutex);
    weir_records_sort(&records, false); /* so that fewer are gathered */
    return records;
}
