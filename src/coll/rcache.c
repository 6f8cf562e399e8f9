/*
 * The rcache: the peers' buffers that a team keeps mapped for zero-copy.
 *
 * Each large call announces its allocations to the node. An owner may have freed those of earlier
 * calls, so only those of this call or a later one are mapped. A rank that always calls first would
 * then never map any, so after a miss it waits briefly for the others, at most a few times in a
 * row.
 */
#include "base/thread.h"
#include "coll/team.h"

#include <stdlib.h>

enum { MOST_WAITS = 4 };
#define PATIENCE (50 * WEIR_MILLISECOND)

typedef struct {
    weir_link_t link;
    weir_known_mapping_t known;
    weir_mapping_t *mapping;
    bool is_captured; /* a graph may use the mapping until the team ends */
} entry_t;

static entry_t *entry_at(weir_link_t *link)
{
    return weir_container_of(link, entry_t, link);
}

static entry_t *find(weir_rcache_t *rcache, int rank, uint64_t id)
{
    weir_list_for_each (link, &rcache->entries)
        if (entry_at(link)->known.key == weir_mapping_key(rank, id))
            return entry_at(link);
    return NULL;
}

static bool has_missed(weir_team_t *team)
{
    for (int rank = 0; rank < team->topo.size; rank++)
        for (int side = WEIR_IN; side <= WEIR_OUT; side++) {
            const uint64_t id = team->rcache.heard[rank].buffers[side].id;
            if (id && !find(&team->rcache, rank, id))
                return true;
        }
    return false;
}

typedef struct {
    const weir_team_t *team;
    uint64_t number, deadline;
} patience_t;

static bool has_heard_all(void *arg)
{
    const patience_t *patience = arg;
    const weir_comm_t *comm = patience->team->child.comm;
    for (int rank = 0; rank < comm->size; rank++)
        if (rank != comm->rank && patience->team->rcache.heard[rank].number < patience->number)
            return weir_now() > patience->deadline;
    return true;
}

static void tell_and_listen(weir_team_t *team, const weir_buffers_am_t *am, bool is_capturing,
                            weir_buffers_am_t *heard)
{
    const weir_comm_t *comm = team->child.comm;
    weir_progress_lock();
    weir_team_tell_local_ranks(team, am, sizeof *am);
    weir_progress_poll();
    patience_t patience = {team, am->number, weir_now() + PATIENCE};
    if (!has_heard_all(&patience) &&
        (is_capturing || (has_missed(team) && team->rcache.waits++ < MOST_WAITS)))
        weir_progress_wait(has_heard_all, &patience);
    memcpy(heard, team->rcache.heard, (size_t)comm->size * sizeof *heard);
    weir_progress_unlock();
}

static entry_t *map(weir_team_t *team, int rank, const weir_rkey_t *buffer)
{
    weir_device_t *device = team->res->gpu->device;
    weir_mapping_t *mapping = NULL;
    weir_ipc_map(device, buffer);
    if (weir_ipc_find(device, buffer, &mapping) != WEIR_IPC_MAPPED)
        return NULL;
    const weir_known_mapping_t known = {weir_mapping_key(rank, buffer->id),
                                        weir_ipc_address(mapping, buffer) - buffer->offset};
    weir_ipc_keep(mapping);
    entry_t *entry = malloc(sizeof *entry);
    if (entry)
        *entry = (entry_t){.known = known, .mapping = mapping};
    else
        weir_ipc_stop_keeping(mapping);
    return entry;
}

static void add(weir_team_t *team, int rank, const weir_rkey_t *buffer)
{
    entry_t *entry = find(&team->rcache, rank, buffer->id);
    if (entry)
        weir_list_remove(&entry->link);
    else if (buffer->id)
        entry = map(team, rank, buffer);
    if (entry)
        weir_list_append(&team->rcache.entries, &entry->link);
}

static void drop(entry_t *entry)
{
    weir_list_remove(&entry->link);
    weir_ipc_stop_keeping(entry->mapping);
    free(entry);
}

void weir_rcache_clear(weir_rcache_t *rcache)
{
    weir_list_for_each (link, &rcache->entries)
        drop(entry_at(link));
}

/* A kernel uses a mapping only if the owner announces the allocation, so the mapping of a freed one
 * may go even if a graph holds it. Returns whether any was dropped. */
static bool drop_stale(weir_rcache_t *rcache)
{
    bool has_dropped = false;
    weir_list_for_each (link, &rcache->entries)
        if (weir_ipc_is_stale(entry_at(link)->mapping)) {
            drop(entry_at(link));
            has_dropped = true;
        }
    return has_dropped;
}

/* Live mappings are dropped only if none is stale. */
static void drop_entries(weir_rcache_t *rcache)
{
    if (drop_stale(rcache))
        return;
    weir_list_for_each (link, &rcache->entries)
        if (!entry_at(link)->is_captured)
            drop(entry_at(link));
}

static bool is_crowded(weir_rcache_t *rcache)
{
    unsigned count = 0;
    weir_list_for_each (link, &rcache->entries)
        count += !entry_at(link)->is_captured;
    return count > WEIR_MOST_MAPPINGS;
}

/* Collectives do not overlap, so while their stream is idle no kernel uses the mappings. */
static bool try_to_evict(weir_team_t *team, weir_queue_t *queue)
{
    bool is_idle = false;
    if (!weir_ipc_wants_trim() && !is_crowded(&team->rcache))
        return false;
    if (queue->ops->query(queue, &is_idle) != WEIR_OK || !is_idle)
        return false;
    drop_entries(&team->rcache);
    weir_progress_lock();
    weir_gpu_trim_mappings(team->res->gpu, queue);
    weir_progress_unlock();
    return true;
}

static void add_all(weir_team_t *team, const weir_buffers_am_t *heard, uint64_t number)
{
    for (int rank = 0; rank < team->topo.size; rank++)
        for (int side = WEIR_IN; heard[rank].number >= number && side <= WEIR_OUT; side++)
            add(team, rank, &heard[rank].buffers[side]);
}

/* If not all mappings fit, the launch gets the most recently announced. */
static void hand_to_launch(weir_rcache_t *rcache, bool is_capturing, weir_wide_launch_t *launch)
{
    unsigned left = 0;
    weir_list_for_each (link, &rcache->entries)
        left++;
    launch->mapping_count = 0;
    weir_list_for_each (link, &rcache->entries)
        if (left-- <= WEIR_MOST_MAPPINGS) {
            launch->mappings[launch->mapping_count++] = entry_at(link)->known;
            entry_at(link)->is_captured |= is_capturing;
        }
}

void weir_rcache_consult(const weir_coll_args_t *args, weir_queue_t *queue, bool is_capturing,
                         weir_wide_launch_t *launch)
{
    weir_team_t *team = args->team;
    weir_rcache_t *rcache = &team->rcache;
    weir_buffers_am_t am;
    memset(&am, 0, sizeof am);
    am.kind = WEIR_COLL_AM_BUFFERS;
    am.number = args->number;
    for (size_t side = WEIR_IN; side <= WEIR_OUT; side++) {
        if (!weir_ipc_export(args->gpu->device, &args->memories[side], &am.buffers[side]))
            am.buffers[side].id = 0;
        launch->meta[2 * side] = am.buffers[side].id;
        launch->meta[2 * side + 1] = am.buffers[side].offset;
    }
    if (!is_capturing && try_to_evict(team, queue) && !weir_ipc_wants_trim())
        rcache->waits = 0;
    weir_buffers_am_t heard[WEIR_MOST_FUSED_RANKS];
    tell_and_listen(team, &am, is_capturing, heard);
    const uint64_t before = weir_ipc_moment();
    add_all(team, heard, am.number);
    if (!is_capturing && try_to_evict(team, queue))
        add_all(team, heard, am.number);
    if (weir_ipc_moment() != before)
        rcache->waits = 0;
    hand_to_launch(rcache, is_capturing, launch);
}
