/*
 * Accumulates and atomic operations on GPU memory. The origin takes the target's lock, reads the
 * data, combines them on its CPU and writes them back. Each is complete before the next begins, so
 * they keep their order.
 */
#include "collective/collective.h"
#include "data/datatype.h"
#include "rma/gpu_window.h"

#include <stdlib.h>
#include <string.h>

/* MPI_Reduce_local would report to another handler than the window's, so this asks first. */
static int check_op(const access_t *access, MPI_Datatype element)
{
    if (access->op == MPI_REPLACE || (access->op == MPI_NO_OP && access->sides[RESULT].use))
        return MPI_SUCCESS;
    if (!op_is_predefined(access->op))
        return fail(MPI_ERR_OP, "the operation is not a predefined one that the call takes");
    if (element == MPI_DATATYPE_NULL)
        return fail(MPI_ERR_TYPE, "the target's datatype mixes predefined types");
    long double one[8] = {0};
    layer_lock();
    const int result = PMPI_Reduce(MPI_IN_PLACE, one, 1, element, access->op, 0, layer.self);
    layer_unlock();
    return result == MPI_SUCCESS
               ? result
               : fail(MPI_ERR_OP, "the operation is not defined for the target's datatype");
}

static int reduce_array(const char *in, char *inout, size_t count, int64_t extent,
                        MPI_Datatype element, MPI_Op op)
{
    collective_fix_sum(&(collective_t){.op = &op, .sides[OUT].type = element});
    for (size_t done = 0; done < count; done += INT_MAX)
        TRY(PMPI_Reduce_local(in + done * extent, inout + done * extent,
                              (int)weir_min(count - done, INT_MAX), element, op));
    return MPI_SUCCESS;
}

/* A packed pair for MPI_MINLOC lacks its padding, so those are spread out first. */
static int reduce(char *in, char *inout, size_t bytes, MPI_Datatype element, MPI_Op op)
{
    layout_t *layout = NULL;
    TRY(datatype_layout(element, &layout));
    const size_t count = bytes / part_bytes(&layout->whole);
    const size_t spread_bytes = count * layout->extent;
    if (spread_bytes <= bytes)
        return reduce_array(in, inout, count, layout->extent, element, op);
    char *spread = calloc(2, spread_bytes);
    if (!spread)
        return fail_memory("a copy of the data");
    const part_t array = part_repeat(layout, layout->whole, (int64_t)count, layout->extent);
    const size_t packed_bytes = part_bytes(&array);
    char *sums = spread + spread_bytes;
    layout_copy(layout, &array.node, (uintptr_t)spread, packed_bytes, in, true);
    layout_copy(layout, &array.node, (uintptr_t)sums, packed_bytes, inout, true);
    const int error = reduce_array(spread, sums, count, layout->extent, element, op);
    layout_copy(layout, &array.node, (uintptr_t)sums, packed_bytes, inout, false);
    free(spread);
    return error;
}

/* Leaves what the target held in packed[RESULT], if there is one. The operations commute. */
static int update(const gpu_window_t *gpu, const target_t *target, const access_t *access,
                  size_t bytes, const pack_buf_t packed[BUFFERS])
{
    if (!packed[RESULT].at)
        return transfer_write(gpu, target, &packed[ORIGIN], bytes);
    TRY(transfer_read(gpu, target, &packed[RESULT]));
    if (!bytes || (packed[COMPARE].at && memcmp(packed[RESULT].at, packed[COMPARE].at, bytes) != 0))
        return MPI_SUCCESS;
    if (access->kind == ACCESS_ACCUMULATE && access->op != MPI_REPLACE)
        TRY(reduce(packed[RESULT].at, packed[ORIGIN].at, bytes, target->layout->element,
                   access->op));
    return transfer_write(gpu, target, &packed[ORIGIN], bytes);
}

static int run(const gpu_window_t *gpu, const target_t *target, const access_t *access,
               const view_t views[BUFFERS], pack_buf_t packed[BUFFERS])
{
    const bool fetches = access->sides[RESULT].use;
    for (int i = 0; i < BUFFERS; i++) {
        if (i == RESULT || !views[i].bytes)
            continue;
        TRY(transfer_take_buffer(gpu, &views[i], views[i].bytes, &packed[i]));
        TRY(view_pack(&views[i], &packed[i]));
    }
    if (fetches || access->op != MPI_REPLACE)
        TRY(transfer_take_buffer(gpu, &views[fetches ? RESULT : ORIGIN], target->bytes,
                                 &packed[RESULT]));
    TRY(control_lock(gpu, target->rank));
    TRY(control_unlock(gpu, target->rank,
                       update(gpu, target, access, views[ORIGIN].bytes, packed)));
    return fetches ? view_unpack(&views[RESULT], &packed[RESULT], target->bytes) : MPI_SUCCESS;
}

int accumulate(const gpu_window_t *gpu, const target_t *target, const access_t *access,
               const view_t views[BUFFERS])
{
    if (access->kind == ACCESS_ACCUMULATE)
        TRY(check_op(access, target->layout->element));
    pack_buf_t packed[BUFFERS] = {0};
    const int error = run(gpu, target, access, views, packed);
    for (int i = 0; i < BUFFERS; i++)
        pack_buf_release(&packed[i]);
    return error;
}
