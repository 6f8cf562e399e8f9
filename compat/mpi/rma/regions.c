/*
 * Where a window's GPU memory is. In a dynamic window each rank keeps a table of it, and counts
 * each change at all ranks before its call returns. So an origin can tell, with one load, whether
 * its copy of a table is out of date, or that the target has only ever attached host memory.
 */
#include "data/datatype.h"
#include "rma/gpu_window.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static region_table_t *own_table(const gpu_window_t *gpu)
{
    return (region_table_t *)(void *)((char *)gpu->control + control_bytes(gpu));
}

/* The first region that ends above the address, or the count. */
static size_t search(const region_table_t *table, uint64_t address)
{
    size_t low = 0;
    for (size_t high = table->count; low < high;) {
        const size_t middle = (low + high) / 2;
        if (table->regions[middle].end > address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static bool overlaps(const region_table_t *table, uint64_t start, uint64_t end)
{
    const size_t at = search(table, start);
    return at < table->count && table->regions[at].start < end;
}

/* The range may cross from one region into another that touches it. */
static bool contains(const region_table_t *table, uint64_t start, uint64_t end)
{
    for (size_t at = search(table, start); at < table->count && table->regions[at].start <= start;
         start = table->regions[at++].end)
        if (end <= table->regions[at].end)
            return true;
    return false;
}

/* The owner ------------------------------------------------------------------------------------ */

static int announce(const gpu_window_t *gpu)
{
    static const uint64_t one = 1;
    const int64_t fences = gpu->fences;
    const MPI_Aint changes = control_offset(gpu, &gpu->control->ranks[gpu->rank].changes);
    const bool is_first = !gpu->control->ranks[gpu->rank].changes;
    for (int rank = 0; rank < gpu->size; rank++) {
        TRY(control_check(PMPI_Accumulate(&one, 1, MPI_UINT64_T, rank, changes, 1, MPI_UINT64_T,
                                          MPI_SUM, gpu->control_win)));
        if (is_first)
            TRY(control_check(PMPI_Accumulate(&fences, 1, MPI_INT64_T, rank,
                                              control_offset(gpu, &gpu->control->first_fences), 1,
                                              MPI_INT64_T, MPI_MIN, gpu->control_win)));
    }
    TRY(control_check(PMPI_Win_sync(gpu->control_win)));
    return control_check(PMPI_Win_flush_all(gpu->control_win));
}

static int insert(gpu_window_t *gpu, const view_t *view)
{
    region_table_t *table = own_table(gpu);
    const region_t region = {view->base, view->base + view->bytes};
    if (overlaps(table, region.start, region.end))
        return fail(MPI_ERR_RMA_ATTACH, "some of the memory is attached already");
    if (table->count == MOST_REGIONS)
        return fail(MPI_ERR_RMA_ATTACH, "a rank can attach at most %d ranges of GPU memory",
                    MOST_REGIONS);
    if (weir_ext_window_attach(gpu->weir, &view->memory) != WEIR_OK)
        return MPI_ERR_RMA_ATTACH;
    if (!gpu->has_memory) {
        TRY(control_check(PMPI_Win_attach(gpu->mpi, gpu_window_decoy, DECOY_BYTES)));
        PMPI_Get_address(gpu_window_decoy, &table->decoy);
        gpu->has_memory = true;
    }
    if (!gpu->has_live_memory)
        gpu->memory = view->memory;
    gpu->has_live_memory = true;
    region_t *place = &table->regions[search(table, region.start)];
    memmove(place + 1, place, (table->regions + table->count++ - place) * sizeof *place);
    *place = region;
    return announce(gpu);
}

int regions_attach(gpu_window_t *gpu, const view_t *view)
{
    TRY(control_lock(gpu, gpu->rank));
    return control_unlock(gpu, gpu->rank, insert(gpu, view));
}

int regions_detach(gpu_window_t *gpu, const void *base, bool *is_found)
{
    region_table_t *table = own_table(gpu);
    TRY(control_lock(gpu, gpu->rank));
    const size_t at = search(table, (uintptr_t)base);
    region_t *place = &table->regions[at];
    *is_found = at < table->count && place->start == (uintptr_t)base;
    if (*is_found)
        memmove(place, place + 1, (--table->count - at) * sizeof *place);
    return control_unlock(gpu, gpu->rank, *is_found ? announce(gpu) : MPI_SUCCESS);
}

/* An origin ------------------------------------------------------------------------------------ */

static uint64_t changes_of(const gpu_window_t *gpu, int rank)
{
    return __atomic_load_n(&gpu->control->ranks[rank].changes, __ATOMIC_ACQUIRE);
}

static int get_table(const gpu_window_t *gpu, int rank, region_table_t *table, size_t regions)
{
    const int bytes = (int)(sizeof *table + regions * sizeof *table->regions);
    TRY(control_check(PMPI_Get(table, bytes, MPI_BYTE, rank, control_offset(gpu, own_table(gpu)),
                               bytes, MPI_BYTE, gpu->control_win)));
    return control_check(PMPI_Win_flush(rank, gpu->control_win));
}

static int copy_table(const gpu_window_t *gpu, int rank)
{
    peer_t *peer = &gpu->peers[rank];
    region_table_t head = {0};
    TRY(get_table(gpu, rank, &head, 0));
    region_table_t *table = realloc(peer->table, sizeof head + head.count * sizeof *head.regions);
    if (!table)
        return fail_memory("a window");
    peer->table = table;
    TRY(get_table(gpu, rank, table, head.count));
    peer->changes = changes_of(gpu, rank);
    return MPI_SUCCESS;
}

static int check_runs(void *table, uintptr_t first, uint64_t size, uint64_t count, int64_t stride)
{
    for (; count; count--, first += stride)
        if (!contains(table, first, first + size))
            return fail(MPI_ERR_RMA_RANGE,
                        "the target's data are partly in attached GPU memory, but not those at "
                        "%#" PRIxPTR,
                        first);
    return MPI_SUCCESS;
}

/* Fails at the first run in GPU memory. */
static int avoid_runs(void *table, uintptr_t first, uint64_t size, uint64_t count, int64_t stride)
{
    for (; count; count--, first += stride)
        if (overlaps(table, first, first + size))
            return MPI_ERR_OTHER;
    return MPI_SUCCESS;
}

static int locate_attached(const gpu_window_t *gpu, MPI_Aint address, target_t *target,
                           bool *is_on_gpu)
{
    const peer_t *peer = &gpu->peers[target->rank];
    if (peer->changes != changes_of(gpu, target->rank)) {
        TRY(control_lock(gpu, target->rank));
        TRY(control_unlock(gpu, target->rank, copy_table(gpu, target->rank)));
    }
    const uint64_t low = address + target->part.low;
    const uint64_t high = address + target->part.high;
    const weir_type_node_t *root = &target->part.node;
    target->base = address - WEIR_EXT_DYNAMIC_BASE;
    target->has_readable_holes = contains(peer->table, low, high);
    *is_on_gpu =
        target->has_readable_holes || (overlaps(peer->table, low, high) &&
                                       layout_walk(target->layout, root, address, target->bytes,
                                                   avoid_runs, peer->table) != MPI_SUCCESS);
    return *is_on_gpu && !target->has_readable_holes
               ? layout_walk(target->layout, root, address, target->bytes, check_runs, peer->table)
               : MPI_SUCCESS;
}

static int locate_in_extent(const extent_t *extent, MPI_Aint displacement, target_t *target)
{
    int64_t offset = 0;
    if (displacement < 0)
        return fail(MPI_ERR_DISP, "the displacement is %" PRId64, (int64_t)displacement);
    if (target->bytes && (__builtin_mul_overflow(displacement, extent->unit, &offset) ||
                          target->part.low < -offset || target->part.high > extent->bytes - offset))
        return fail(MPI_ERR_RMA_RANGE,
                    "the data at displacement %" PRId64 " reach outside the window of rank %d, "
                    "which has %" PRId64 " bytes",
                    (int64_t)displacement, target->rank, extent->bytes);
    target->base = offset + extent->skew;
    target->has_readable_holes = true;
    return MPI_SUCCESS;
}

int regions_locate(gpu_window_t *gpu, const access_t *access, target_t *target, bool *is_on_gpu)
{
    const int rank = access->rank;
    *is_on_gpu = rank >= 0 && rank < gpu->size &&
                 (gpu->extents ? gpu->extents[rank].bytes != 0 : changes_of(gpu, rank) != 0);
    if (!*is_on_gpu)
        return MPI_SUCCESS;
    target->rank = rank;
    TRY(datatype_layout(access->count ? access->type : MPI_BYTE, &target->layout));
    TRY(layout_repeat(target->layout, access->count, &target->part));
    target->bytes = part_bytes(&target->part);
    if (gpu->extents)
        return locate_in_extent(&gpu->extents[rank], access->displacement, target);
    pthread_mutex_lock(&gpu->mutex);
    const int error = locate_attached(gpu, access->displacement, target, is_on_gpu);
    pthread_mutex_unlock(&gpu->mutex);
    return error;
}

MPI_Aint regions_decoy(gpu_window_t *gpu, int rank)
{
    pthread_mutex_lock(&gpu->mutex);
    const MPI_Aint displacement = gpu->extents ? 0 : gpu->peers[rank].table->decoy;
    pthread_mutex_unlock(&gpu->mutex);
    return displacement;
}
