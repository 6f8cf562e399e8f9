/* A process may be killed at any point, so the shared state has no lock. */
#include "sim/order.h"

#include "base/sizes.h"
#include "sim/fault.h"

#include <string.h>
#include <unistd.h>

#define NEVER UINT64_MAX
#define GET(word) atomic_load_explicit(&(word), memory_order_acquire)
#define SET(word, value) atomic_store_explicit(&(word), value, memory_order_release)

/* Newer ones replace older ones. */
enum { HAZARDS = 1024, FLAGS = 1 << 16 };

/* A block's id is its process, its grid and its number. */
enum { GRID_SHIFT = 16, PROCESS_SHIFT = 42 };

typedef struct {
    atomic_uint_fast64_t number; /* from 1, and 0 while the rest is written */
    atomic_uint_fast64_t start, end, block, gpu;
    atomic_uint_fast64_t fenced_at[SIM_SCOPES];
} hazard_t;

typedef struct {
    atomic_uint_fast64_t time, check; /* of the address, the value and the time */
} flag_t;

typedef struct {
    _Alignas(64) atomic_uint_fast64_t clock;
    _Alignas(64) atomic_uint_fast64_t posted;
    hazard_t hazards[HAZARDS];
    flag_t flags[FLAGS];
} shared_t;

static shared_t *shared;
static uint64_t process;
static sim_scope_t region_scope;
static atomic_uint_fast64_t cpu_has_seen;

weir_status_t sim_order_create(weir_region_key_t *key)
{
    return weir_region_create(sizeof *shared, key);
}

weir_status_t sim_order_attach(const weir_region_key_t *key, bool ranks_share_gpu)
{
    process = (uint64_t)getpid();
    region_scope = ranks_share_gpu ? SIM_GPU : SIM_SYSTEM;
    return weir_region_map(key, NULL, (void **)&shared);
}

static uint64_t mix(uint64_t first, uint64_t second)
{
    const uint64_t mixed = first * 0x9e3779b97f4a7c15;
    return (mixed ^ mixed >> 32) + second * 0xbf58476d1ce4e5b9;
}

static uint64_t gpu_of(const sim_block_t *block)
{
    uint64_t halves[2];
    memcpy(halves, block->grid->device->uuid, sizeof halves);
    return mix(halves[0], halves[1]);
}

static hazard_t *hazard_at(uint64_t number)
{
    return &shared->hazards[number % HAZARDS];
}

static uint64_t oldest_kept(uint64_t number, uint64_t posted)
{
    return posted < HAZARDS ? number : weir_max(number, posted - HAZARDS + 1);
}

#define FOR_HAZARDS_FROM(number, first)                                                            \
    for (uint64_t last_ = GET(shared->posted), (number) = oldest_kept(first, last_);               \
         (number) <= last_; (number)++)

/* Writers -------------------------------------------------------------------------------------- */

void sim_order_begin_grid(sim_grid_t *grid, const weir_device_t *device, const char *name)
{
    static atomic_uint_fast64_t grids;
    static _Thread_local uint64_t first_hazard = 1;
    grid->device = device;
    grid->name = name;
    grid->id = process << (PROCESS_SHIFT - GRID_SHIFT) | ++grids;
    if (!shared)
        return;
    grid->began_at = GET(shared->clock);
    FOR_HAZARDS_FROM(number, first_hazard)
    {
        const hazard_t *hazard = hazard_at(number);
        if (GET(hazard->number) != number || GET(hazard->fenced_at[SIM_SYSTEM]) > grid->began_at)
            break;
        first_hazard = number + 1;
    }
    grid->first_hazard = first_hazard;
}

void sim_order_begin_block(sim_block_t *block, sim_grid_t *grid)
{
    *block = (sim_block_t){.grid = grid,
                           .id = grid->id << GRID_SHIFT | (uint16_t)++grid->blocks,
                           .seen = grid->began_at};
}

/* A fence covers its block's writes, and others' that have had a fence for the GPU. With no block,
 * it covers all of the grid's. */
static void cover_hazards(const sim_grid_t *grid, const sim_block_t *block, sim_scope_t scope,
                          uint64_t now)
{
    FOR_HAZARDS_FROM(number, grid->first_hazard)
    {
        hazard_t *hazard = hazard_at(number);
        const uint64_t writer = GET(hazard->block);
        if (writer >> GRID_SHIFT != grid->id ||
            (block && writer != block->id && GET(hazard->fenced_at[SIM_GPU]) == NEVER))
            continue;
        for (unsigned covered = SIM_GPU; covered <= scope; covered++)
            if (GET(hazard->fenced_at[covered]) > now)
                SET(hazard->fenced_at[covered], now);
    }
}

void sim_order_end_grid(const sim_grid_t *grid)
{
    if (grid->hazards)
        cover_hazards(grid, NULL, SIM_SYSTEM, ++shared->clock);
}

void sim_order_write(sim_block_t *block, sim_place_t place, size_t bytes)
{
    if (place.where == SIM_IN_REGION)
        block->owes_region[SIM_GPU] = block->owes_region[SIM_SYSTEM] = true;
    for (unsigned i = 0; i < weir_min(block->write_count, SIM_MOST_WRITES); i++)
        if (block->writes[i].end == place.address) {
            block->writes[i].end += bytes;
            return;
        }
    block->writes[block->write_count++ % SIM_MOST_WRITES] =
        (sim_range_t){place.address, place.address + bytes};
}

static void post_hazards(sim_block_t *block)
{
    for (unsigned i = 0; i < weir_min(block->write_count, SIM_MOST_WRITES); i++) {
        block->grid->hazards++;
        const uint64_t number = ++shared->posted;
        hazard_t *hazard = hazard_at(number);
        hazard->number = 0;
        SET(hazard->start, block->writes[i].start);
        SET(hazard->end, block->writes[i].end);
        SET(hazard->gpu, gpu_of(block));
        SET(hazard->block, block->id);
        SET(hazard->fenced_at[SIM_GPU], NEVER);
        SET(hazard->fenced_at[SIM_SYSTEM], NEVER);
        SET(hazard->number, number);
    }
    block->write_count = 0;
}

void sim_order_acquire(sim_block_t *block)
{
    block->seen = weir_max(block->seen, block->loaded);
}

void sim_order_fence(sim_block_t *block, sim_scope_t scope)
{
    if (!shared)
        return;
    sim_order_acquire(block);
    post_hazards(block);
    if (block->grid->hazards)
        cover_hazards(block->grid, block, scope, ++shared->clock);
    block->owes_region[SIM_GPU] = block->owes_region[scope] = false;
}

/* Flags ---------------------------------------------------------------------------------------- */

static flag_t *flag_at(sim_place_t place)
{
    return &shared->flags[place.address / sizeof(uint32_t) % FLAGS];
}

static uint64_t stamp(sim_place_t place, uint64_t value)
{
    const uint64_t now = GET(shared->clock);
    SET(flag_at(place)->time, now);
    SET(flag_at(place)->check, mix(mix(place.address, value), now));
    return now;
}

void sim_order_load(sim_block_t *block, sim_place_t place, uint64_t value)
{
    if (!shared)
        return;
    const uint64_t time = GET(flag_at(place)->time);
    const bool is_known = GET(flag_at(place)->check) == mix(mix(place.address, value), time);
    block->loaded = weir_max(block->loaded, is_known ? time : stamp(place, value));
}

/* A CPU's reads cannot be seen. But Weir's host memory is there to be read by one, or by another
 * GPU, so its writer must fence before it raises any flag on the host. A zero only resets one. */
void sim_order_store(sim_block_t *block, sim_place_t place, uint64_t value)
{
    if (!shared)
        return;
    if (value && place.where >= SIM_ON_HOST && block->owes_region[region_scope])
        sim_fault("%s publishes data in host memory with %s", block->grid->name,
                  block->owes_region[SIM_GPU] ? "no fence" : "a fence for its own GPU alone");
    post_hazards(block);
    stamp(place, value);
    sim_order_tell_cpu();
}

void sim_order_tell_cpu(void)
{
    if (!shared)
        return;
    const uint64_t now = GET(shared->clock);
    for (uint64_t seen = GET(cpu_has_seen);
         seen < now && !atomic_compare_exchange_weak(&cpu_has_seen, &seen, now);)
        continue;
}

/* Readers -------------------------------------------------------------------------------------- */

typedef struct {
    const char *name;
    uint64_t seen, loaded, first_hazard;
    const sim_block_t *block; /* NULL for the program */
    sim_scope_t program_scope;
} reader_t;

/* The program reads with its CPU, or on the GPU that wrote. It may have heard of a peer's kernels
 * in any way. */
static bool is_hidden(const hazard_t *hazard, const reader_t *reader, uint64_t seen)
{
    if (GET(hazard->fenced_at[SIM_SYSTEM]) <= seen)
        return false;
    const sim_block_t *block = reader->block;
    const uint64_t writer = GET(hazard->block);
    if (block ? writer == block->id : writer >> PROCESS_SHIFT != process)
        return false;
    const bool is_near =
        block ? GET(hazard->gpu) == gpu_of(block) : reader->program_scope == SIM_GPU;
    return !is_near || GET(hazard->fenced_at[SIM_GPU]) > seen;
}

static const char *cause_of(const hazard_t *hazard, const reader_t *reader)
{
    if (!is_hidden(hazard, reader, reader->loaded))
        return "with no acquire after the flag";
    return GET(hazard->fenced_at[SIM_GPU]) <= reader->loaded
               ? "after a fence for the writer's own GPU alone"
               : "with no fence between those and a flag";
}

/* Returns the widest range around `read` that is safe, or none after a fault. */
static sim_range_t check_read(const reader_t *reader, sim_range_t read)
{
    sim_range_t safe = {0, UINT64_MAX};
    FOR_HAZARDS_FROM(number, reader->first_hazard)
    {
        const hazard_t *hazard = hazard_at(number);
        if (GET(hazard->number) != number || !is_hidden(hazard, reader, reader->seen))
            continue;
        const sim_range_t written = {GET(hazard->start), GET(hazard->end)};
        if (GET(hazard->number) != number)
            continue;
        if (written.end > read.start && written.start < read.end) {
            sim_fault("%s reads from %zu bytes that a kernel has written, %s", reader->name,
                      (size_t)(written.end - written.start), cause_of(hazard, reader));
            return (sim_range_t){0, 0};
        }
        if (written.end <= read.start)
            safe.start = weir_max(safe.start, written.end);
        else
            safe.end = weir_min(safe.end, written.start);
    }
    return safe;
}

void sim_order_read(sim_block_t *block, sim_place_t place, size_t bytes)
{
    const sim_range_t read = {place.address, place.address + bytes};
    const uint64_t posted = shared ? GET(shared->posted) : 0;
    if (!posted)
        return;
    if (posted != block->safe_for)
        block->safe_count = 0;
    for (unsigned i = 0; i < weir_min(block->safe_count, SIM_MOST_SAFE_RANGES); i++)
        if (read.start >= block->safe[i].start && read.end <= block->safe[i].end)
            return;
    const reader_t reader = {block->grid->name, block->seen, block->loaded,
                             block->grid->first_hazard, .block = block};
    block->safe[block->safe_count++ % SIM_MOST_SAFE_RANGES] = check_read(&reader, read);
    block->safe_for = posted;
}

void sim_order_program_reads(sim_place_t place, size_t bytes)
{
    const uint64_t seen = GET(cpu_has_seen);
    const reader_t reader = {"the program", seen, seen, 1,
                             .program_scope = place.where >= SIM_ON_HOST ? SIM_SYSTEM : SIM_GPU};
    if (shared)
        check_read(&reader, (sim_range_t){place.address, place.address + bytes});
}
