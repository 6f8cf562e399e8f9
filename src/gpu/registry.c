/* The owner's side of the registry. */
#include "gpu/registry.h"

#include "base/settings.h"
#include "base/sizes.h"
#include "gpu/occupancy.h"

#include <pthread.h>
#include <string.h>

enum { BUCKETS = 256 };

/* The driver maps at least this much. */
#define MAPPING_GRANULE (2 * WEIR_MIB)

_Static_assert(sizeof(weir_rkey_t) <= sizeof((weir_registration_t *)0)->rkey, "an rkey fits");

/* What only the owner knows of an entry. */
typedef struct {
    weir_link_t link; /* in its bucket, until it is retired */
    uint64_t id;      /* 0 if the entry is vacant */
    weir_gpu_t *gpu;
    uint64_t allocation, base, size;
    weir_link_t ranges; /* the latest to be used last */
    unsigned regions;   /* the user's ranges, with those that are being removed */
    weir_range_t whole; /* if WEIR_IPC_CACHE has listed it */
    bool is_forgotten;  /* retired, and vacant once no peer maps it */
} entry_t;

/* Never held over a wait, nor awaited with the progress lock. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static entry_t entries[WEIR_MOST_REGISTRATIONS];
static weir_link_t buckets[BUCKETS];
static atomic_uint listed;
static uint64_t serial, cached_bytes;

static entry_t *entry_of(uint64_t id)
{
    return &entries[id % WEIR_MOST_REGISTRATIONS];
}

static weir_segment_header_t *own_header(void)
{
    return weir_header_of(weir_own_process());
}

/* Mappers -------------------------------------------------------------------------------------- */

int weir_registry_mapper(const weir_process_t *owner, const weir_process_t *mapper, unsigned gpu)
{
    const atomic_uint_fast64_t *names = weir_header_of(owner)->mappers;
    for (int i = 0; i < WEIR_MOST_MAPPERS && names[i]; i++)
        if (names[i] == weir_mapper_name(mapper, gpu))
            return i;
    return -1;
}

uint64_t weir_registry_address(const weir_process_t *owner, uint64_t id, int mapper,
                               uint64_t moment)
{
    if (!id || mapper < 0)
        return 0;
    const weir_registration_t *registration = weir_registration_of(owner, id);
    const uint64_t address =
        __atomic_load_n(&registration->mappings[mapper].address, __ATOMIC_ACQUIRE);
    const bool is_valid =
        __atomic_load_n(&registration->mappings[mapper].moment, __ATOMIC_ACQUIRE) <= moment &&
        __atomic_load_n(&registration->id, __ATOMIC_RELAXED) == id;
    return is_valid ? address : 0;
}

static bool maps(const weir_process_t *process, uint64_t id)
{
    const weir_registration_t *registration = weir_registration_of(weir_own_process(), id);
    const atomic_uint_fast64_t *names = own_header()->mappers;
    for (int i = 0; i < WEIR_MOST_MAPPERS && names[i]; i++)
        if (names[i] / WEIR_MOST_GPUS == weir_mapper_name(process, 0) / WEIR_MOST_GPUS &&
            __atomic_load_n(&registration->mappings[i].moment, __ATOMIC_SEQ_CST))
            return true;
    return false;
}

const weir_process_t *weir_registry_is_mapped_by(uint64_t id)
{
    for (const weir_process_t *process = weir_process_first(); process; process = process->next)
        if (maps(process, id) && !weir_process_is_gone(process))
            return process;
    return NULL;
}

/* Listing -------------------------------------------------------------------------------------- */

static bool is_vacant(const entry_t *entry)
{
    return !entry->id ||
           (entry->is_forgotten && !entry->whole.holders && !weir_registry_is_mapped_by(entry->id));
}

static entry_t *list(const weir_rkey_t *rkey, bool is_dev_segment)
{
    unsigned index = is_dev_segment ? 0 : WEIR_MOST_GPUS;
    while (index < WEIR_MOST_REGISTRATIONS && !is_vacant(&entries[index]))
        index++;
    if (index == WEIR_MOST_REGISTRATIONS)
        return NULL;
    entry_t *entry = &entries[index];
    *entry = (entry_t){.id = ++serial * WEIR_MOST_REGISTRATIONS + index,
                       .allocation = rkey->id,
                       .base = rkey->base,
                       .size = rkey->size};
    weir_registration_t *registration = weir_registration_of(weir_own_process(), entry->id);
    memcpy(registration->rkey, rkey, sizeof *rkey);
    __atomic_store_n(&registration->id, entry->id, __ATOMIC_SEQ_CST);
    own_header()->registry_end = (unsigned)weir_max(own_header()->registry_end, index + 1);
    own_header()->registry_version++;
    return entry;
}

uint64_t weir_registry_add_dev_segment(const weir_rkey_t *rkey)
{
    pthread_mutex_lock(&mutex);
    const entry_t *entry = rkey->id ? list(rkey, true) : NULL;
    pthread_mutex_unlock(&mutex);
    return entry ? entry->id : 0;
}

static entry_t *look_up(const weir_memory_t *memory)
{
    weir_list_for_each (link, &buckets[memory->id % BUCKETS]) {
        entry_t *entry = weir_container_of(link, entry_t, link);
        if (entry->allocation == memory->id && entry->base == memory->base)
            return entry;
    }
    return NULL;
}

static entry_t *list_memory(weir_gpu_t *gpu, const weir_memory_t *memory)
{
    weir_rkey_t rkey;
    entry_t *entry = weir_mem_export(gpu->device, memory, &rkey) ? list(&rkey, false) : NULL;
    if (!entry)
        return NULL;
    entry->gpu = gpu;
    weir_list_append(&buckets[memory->id % BUCKETS], &entry->link);
    listed++;
    return entry;
}

static void add_range(entry_t *entry, uint64_t start, uint64_t bytes, weir_range_t *range)
{
    range->id = entry->id;
    range->start = start;
    range->end = start + bytes;
    weir_list_append(&entry->ranges, &range->link);
}

bool weir_registry_add(weir_gpu_t *gpu, const weir_memory_t *memory, size_t bytes,
                       weir_range_t *range)
{
    pthread_mutex_lock(&mutex);
    entry_t *entry = look_up(memory);
    entry = entry ? entry : list_memory(gpu, memory);
    if (entry) {
        entry->regions++;
        add_range(entry, memory->address, bytes, range);
    }
    pthread_mutex_unlock(&mutex);
    return entry != NULL;
}

/* Retiring ------------------------------------------------------------------------------------- */

/* An arena that is larger than the whole cache is not counted, as a GPU holds few of them. */
uint64_t weir_registry_cost_in_cache(uint64_t size)
{
    return size > weir_settings.ipc_cache ? 0 : weir_round_up(size, MAPPING_GRANULE);
}

static void unlist(entry_t *entry)
{
    weir_list_remove(&entry->link);
    listed--;
    if (entry->whole.id)
        cached_bytes -= weir_registry_cost_in_cache(entry->size);
}

/* Either a mapper sees that the id is gone, or this process sees its moment. */
static void withdraw(uint64_t id)
{
    static const uint32_t request = WEIR_AM_REGISTRY;
    __atomic_store_n(&weir_registration_of(weir_own_process(), id)->id, 0, __ATOMIC_SEQ_CST);
    weir_progress_lock();
    weir_list_for_each (link, weir_progress_groups()) {
        const weir_peer_group_t *group = weir_container_of(link, weir_peer_group_t, link);
        for (int i = 0; i < group->local_count; i++) {
            weir_peer_t *peer = group->locals[i];
            if (!maps(peer->process, id))
                continue;
            weir_progress_check(weir_peer_send(
                peer,
                &(weir_am_t){.head = &request, .head_bytes = sizeof request, .must_arrive = true}));
            weir_peer_wake(peer);
        }
    }
    weir_progress_unlock();
}

static bool is_unheld(void *range)
{
    return ((const weir_range_t *)range)->holders == 0;
}

static void await_uses(weir_range_t *range)
{
    weir_progress_lock();
    weir_progress_wait(is_unheld, range);
    weir_progress_unlock();
    if (range->has_unseen_use)
        weir_occupancy_sync(entry_of(range->id)->gpu);
}

bool weir_registry_remove(weir_range_t *range)
{
    entry_t *entry = entry_of(range->id);
    pthread_mutex_lock(&mutex);
    weir_list_remove(&range->link);
    pthread_mutex_unlock(&mutex);
    await_uses(range);
    pthread_mutex_lock(&mutex);
    const bool is_last = --entry->regions == 0;
    if (is_last)
        unlist(entry);
    pthread_mutex_unlock(&mutex);
    if (is_last && entry->whole.id)
        await_uses(&entry->whole);
    if (is_last)
        withdraw(range->id);
    return is_last;
}

void weir_registry_forget(uint64_t id)
{
    pthread_mutex_lock(&mutex);
    entry_of(id)->is_forgotten = true;
    pthread_mutex_unlock(&mutex);
}

/* The cache ------------------------------------------------------------------------------------ */

/* A cached allocation that a new one overlaps has been freed. Returns its id, or 0. */
static uint64_t take_freed(const weir_memory_t *memory)
{
    for (entry_t *entry = entries; entry < entries + own_header()->registry_end; entry++)
        if (entry->whole.id && !entry->regions && weir_link_is_listed(&entry->link) &&
            entry->base < memory->base + memory->size && memory->base < entry->base + entry->size) {
            unlist(entry);
            return entry->id;
        }
    return 0;
}

/* Nothing is evicted, as unmapping waits for the peers' GPUs. What comes too late takes rings. */
static entry_t *cache(weir_gpu_t *gpu, const weir_memory_t *memory)
{
    for (uint64_t freed; !look_up(memory) && (freed = take_freed(memory));) {
        pthread_mutex_unlock(&mutex);
        withdraw(freed);
        weir_registry_forget(freed);
        pthread_mutex_lock(&mutex);
    }
    entry_t *entry = look_up(memory);
    if ((entry && entry->whole.id) ||
        cached_bytes + weir_registry_cost_in_cache(memory->size) > weir_settings.ipc_cache)
        return entry;
    entry = entry ? entry : list_memory(gpu, memory);
    if (entry) {
        add_range(entry, entry->base, entry->size, &entry->whole);
        cached_bytes += weir_registry_cost_in_cache(entry->size);
    }
    return entry;
}

/* Using ---------------------------------------------------------------------------------------- */

static weir_range_t *range_around(entry_t *entry, const weir_memory_t *memory, size_t bytes)
{
    for (weir_link_t *link = entry ? weir_list_last(&entry->ranges) : NULL; link;
         link = weir_list_previous(&entry->ranges, link)) {
        weir_range_t *range = weir_container_of(link, weir_range_t, link);
        if (memory->address < range->start || memory->address + bytes > range->end)
            continue;
        weir_list_remove(link);
        weir_list_append(&entry->ranges, link);
        return range;
    }
    return NULL;
}

/* Returns the id too, since a range that is not held may be removed at any time. */
static uint64_t use(weir_gpu_t *gpu, const weir_memory_t *memory, size_t bytes, weir_range_t **held)
{
    if (!memory->exportable || !bytes || !(listed || weir_settings.ipc_cache))
        return 0;
    pthread_mutex_lock(&mutex);
    weir_range_t *range = range_around(look_up(memory), memory, bytes);
    if (!range && weir_settings.ipc_cache)
        range = range_around(cache(gpu, memory), memory, bytes);
    if (range && held) {
        range->holders++;
        *held = range;
    } else if (range) {
        range->has_unseen_use = true;
    }
    const uint64_t id = range ? range->id : 0;
    pthread_mutex_unlock(&mutex);
    return id;
}

weir_range_t *weir_registry_hold(weir_gpu_t *gpu, const weir_memory_t *memory, size_t bytes)
{
    weir_range_t *range = NULL;
    use(gpu, memory, bytes, &range);
    return range;
}

weir_range_t *weir_registry_try_to_hold(const weir_memory_t *memory, size_t bytes)
{
    if (!memory->exportable || !listed || pthread_mutex_trylock(&mutex) != 0)
        return NULL;
    weir_range_t *range = range_around(look_up(memory), memory, bytes);
    if (range)
        range->holders++;
    pthread_mutex_unlock(&mutex);
    return range;
}

uint64_t weir_registry_find(weir_gpu_t *gpu, const weir_memory_t *memory, size_t bytes)
{
    return use(gpu, memory, bytes, NULL);
}
