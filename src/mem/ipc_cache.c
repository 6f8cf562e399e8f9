#include "mem/ipc_cache.h"

#include "base/list.h"
#include "base/settings.h"
#include "base/sizes.h"

#include <pthread.h>
#include <stdlib.h>

/* The driver maps at least this much, which also bounds the number of entries. */
#define MAPPING_GRANULE (2 * WEIR_MIB)

struct weir_mapping {
    weir_link_t link;
    weir_import_t import; /* without a base if the driver refused */
    uint64_t owner, id, base, size;
    uint64_t serial;
    unsigned holders, keepers;
    bool is_stale, is_closed;
};

/* The progress thread takes `mutex`, so it is never held over a CUDA call. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t mapping_mutex = PTHREAD_MUTEX_INITIALIZER;
static weir_link_t mappings; /* least recently used first */
static uint64_t mapped_bytes;
static uint64_t bytes_wanted; /* by a buffer that did not fit */
static atomic_bool wants_trim;
static atomic_uint_fast64_t mappings_made;

static uint64_t cost_of(uint64_t size)
{
    return weir_round_up(size, MAPPING_GRANULE);
}

bool weir_ipc_export(weir_device_t *device, const weir_memory_t *memory, weir_rkey_t *rkey)
{
    return memory->exportable && cost_of(memory->size) <= weir_settings.ipc_cache &&
           weir_mem_export(device, memory, rkey);
}

static weir_mapping_t *look_up(const weir_device_t *device, const weir_rkey_t *rkey)
{
    for (weir_link_t *link = weir_list_last(&mappings); link;
         link = weir_list_previous(&mappings, link)) {
        weir_mapping_t *mapping = weir_container_of(link, weir_mapping_t, link);
        if (mapping->id == rkey->id && mapping->owner == rkey->owner &&
            mapping->import.device == device)
            return mapping;
    }
    return NULL;
}

weir_ipc_state_t weir_ipc_find(weir_device_t *device, const weir_rkey_t *rkey,
                               weir_mapping_t **mapping)
{
    if (!weir_settings.ipc || cost_of(rkey->size) > weir_settings.ipc_cache)
        return WEIR_IPC_REFUSED;
    pthread_mutex_lock(&mutex);
    weir_mapping_t *found = look_up(device, rkey);
    weir_ipc_state_t state = !found               ? WEIR_IPC_UNKNOWN
                             : found->import.base ? WEIR_IPC_MAPPED
                                                  : WEIR_IPC_REFUSED;
    if (state == WEIR_IPC_MAPPED) {
        found->holders++;
        weir_list_remove(&found->link);
        weir_list_append(&mappings, &found->link);
        *mapping = found;
    }
    pthread_mutex_unlock(&mutex);
    return state;
}

/* Marks mappings that `wanted` overlaps: their owner must have freed those allocations. */
static bool mark_stale(const weir_mapping_t *wanted)
{
    bool found = false;
    weir_list_for_each (link, &mappings) {
        weir_mapping_t *mapping = weir_container_of(link, weir_mapping_t, link);
        if (mapping->owner == wanted->owner && mapping->id != wanted->id &&
            mapping->base < wanted->base + wanted->size &&
            wanted->base < mapping->base + mapping->size) {
            found = mapping->is_stale = true;
            wants_trim = true;
        }
    }
    return found;
}

static bool can_fit(uint64_t bytes)
{
    return mapped_bytes + bytes <= weir_settings.ipc_cache;
}

static void map_unknown(const weir_mapping_t *wanted, const weir_rkey_t *rkey)
{
    weir_mapping_t *mapping = malloc(sizeof *mapping);
    if (!mapping)
        return;
    *mapping = *wanted;
    weir_mem_import(wanted->import.device, rkey, &mapping->import);
    pthread_mutex_lock(&mutex);
    mapping->serial = ++mappings_made;
    weir_list_append(&mappings, &mapping->link);
    mapped_bytes += cost_of(mapping->size);
    pthread_mutex_unlock(&mutex);
}

void weir_ipc_map(weir_device_t *device, const weir_rkey_t *rkey)
{
    weir_mapping_t wanted = {.import.device = device,
                             .owner = rkey->owner,
                             .id = rkey->id,
                             .base = rkey->base,
                             .size = rkey->size};
    uint64_t cost = cost_of(rkey->size);
    pthread_mutex_lock(&mapping_mutex);
    pthread_mutex_lock(&mutex);
    bool is_new = cost <= weir_settings.ipc_cache && !look_up(device, rkey);
    bool replaces_stale = is_new && mark_stale(&wanted);
    bool fits = can_fit(cost);
    if (is_new && !fits) {
        bytes_wanted = weir_max(cost, weir_settings.ipc_cache / 2);
        wants_trim = true;
    }
    pthread_mutex_unlock(&mutex);
    /* A new mapping could get a stale one's address, and seem to be closed along with it. */
    if (is_new && fits && !replaces_stale)
        map_unknown(&wanted, rkey);
    pthread_mutex_unlock(&mapping_mutex);
}

bool weir_ipc_wants_trim(void)
{
    return atomic_load_explicit(&wants_trim, memory_order_relaxed);
}

/* Moves to `victims` the stale mappings, or the oldest until `bytes_wanted` fit. */
static void take_victims(const weir_device_t *device, bool only_stale, weir_link_t *victims)
{
    weir_list_for_each (link, &mappings) {
        const weir_mapping_t *mapping = weir_container_of(link, weir_mapping_t, link);
        if (mapping->holders || mapping->import.device != device ||
            (only_stale ? !mapping->is_stale : mapping->keepers || can_fit(bytes_wanted)))
            continue;
        mapped_bytes -= cost_of(mapping->size);
        weir_list_remove(link);
        weir_list_append(victims, link);
    }
}

void weir_ipc_trim(weir_device_t *device)
{
    weir_link_t victims = {0};
    pthread_mutex_lock(&mapping_mutex);
    pthread_mutex_lock(&mutex);
    take_victims(device, true, &victims);
    take_victims(device, false, &victims);
    bytes_wanted = 0;
    wants_trim = false;
    pthread_mutex_unlock(&mutex);
    weir_list_for_each (link, &victims) {
        weir_mapping_t *victim = weir_container_of(link, weir_mapping_t, link);
        weir_mem_close(&victim->import);
        pthread_mutex_lock(&mutex);
        victim->is_closed = true;
        if (!victim->keepers)
            free(victim);
        pthread_mutex_unlock(&mutex);
    }
    pthread_mutex_unlock(&mapping_mutex);
}

uint64_t weir_ipc_address(const weir_mapping_t *mapping, const weir_rkey_t *rkey)
{
    return mapping->import.base + rkey->offset;
}

bool weir_ipc_is_stale(const weir_mapping_t *mapping)
{
    pthread_mutex_lock(&mutex);
    bool is_stale = mapping->is_stale;
    pthread_mutex_unlock(&mutex);
    return is_stale;
}

uint64_t weir_ipc_moment(void)
{
    return mappings_made;
}

bool weir_ipc_was_mapped_at(const weir_mapping_t *mapping, uint64_t moment)
{
    return mapping->serial <= moment;
}

void weir_ipc_release(weir_mapping_t *mapping)
{
    pthread_mutex_lock(&mutex);
    mapping->holders--;
    pthread_mutex_unlock(&mutex);
}

void weir_ipc_keep(weir_mapping_t *mapping)
{
    pthread_mutex_lock(&mutex);
    mapping->holders--;
    mapping->keepers++;
    pthread_mutex_unlock(&mutex);
}

void weir_ipc_stop_keeping(weir_mapping_t *mapping)
{
    pthread_mutex_lock(&mutex);
    if (!--mapping->keepers && mapping->is_closed)
        free(mapping);
    pthread_mutex_unlock(&mutex);
}

uint64_t weir_ipc_mapped_bytes(void)
{
    pthread_mutex_lock(&mutex);
    uint64_t bytes = mapped_bytes;
    pthread_mutex_unlock(&mutex);
    return bytes;
}
