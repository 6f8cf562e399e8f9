/* Turns a block of a Cartesian grid into the transfers that fill its ghost cells. */
#include "base/arguments.h"
#include "mem/classify.h"
#include "plan/plan.h"

#include <stdlib.h>

enum { MOST_DIRECTIONS = 3 * 3 * 3 * 3, MOST_FIELDS = 1 << 16 };

static const char function[] = "weir_plan_create_halo";

static size_t allocated(const weir_halo_t *halo, int axis)
{
    return halo->allocated[axis] ? halo->allocated[axis]
                                 : halo->cells[axis] + 2 * halo->ghosts[axis];
}

static weir_status_t check_axis(const weir_halo_t *halo, int axis)
{
    const size_t cells = halo->cells[axis];
    const size_t ghosts = halo->ghosts[axis];
    if (halo->ranks[axis] < 1)
        return weir_fail(WEIR_ERR_ARGUMENT, "%s: halo->ranks[%d] is %d", function, axis,
                         halo->ranks[axis]);
    if (cells == 0 || cells > INT32_MAX)
        return weir_fail(WEIR_ERR_ARGUMENT, "%s: halo->cells[%d] is %zu, outside 1 to 2^31 - 1",
                         function, axis, cells);
    bool has_neighbours = halo->ranks[axis] > 1 || halo->periodic[axis];
    if (ghosts > (has_neighbours ? cells : INT32_MAX))
        return weir_fail(WEIR_ERR_ARGUMENT,
                         "%s: halo->ghosts[%d] is %zu, but this rank has only %zu cells there",
                         function, axis, ghosts, cells);
    if (allocated(halo, axis) < cells + 2 * ghosts)
        return weir_fail(WEIR_ERR_ARGUMENT,
                         "%s: halo->allocated[%d] is %zu, but the cells and ghosts are %zu",
                         function, axis, halo->allocated[axis], cells + 2 * ghosts);
    return WEIR_OK;
}

static weir_status_t check_fields(const weir_halo_t *halo)
{
    if (halo->field_count == 0 || halo->field_count > MOST_FIELDS)
        return weir_fail(WEIR_ERR_ARGUMENT, "%s: halo->field_count is %zu, outside 1 to %d",
                         function, halo->field_count, MOST_FIELDS);
    if (!halo->fields)
        return weir_fail(WEIR_ERR_ARGUMENT, "%s: halo->fields is NULL", function);
    if (halo->element_bytes == 0)
        return weir_fail(WEIR_ERR_ARGUMENT, "%s: halo->element_bytes is 0", function);
    size_t bytes = halo->element_bytes;
    for (int axis = 0; axis < halo->dimensions; axis++)
        if (__builtin_mul_overflow(bytes, allocated(halo, axis), &bytes))
            return weir_fail(WEIR_ERR_ARGUMENT, "%s: a field is larger than any memory", function);
    for (size_t i = 0; i < halo->field_count; i++)
        WEIR_TRY(
            weir_buffer_check(function, "a field", halo->fields[i], bytes, &(weir_memory_t){0}));
    return WEIR_OK;
}

static weir_status_t check_halo(const weir_halo_t *halo, const weir_comm_t *comm)
{
    if (!halo)
        return weir_fail(WEIR_ERR_ARGUMENT, "%s: halo is NULL", function);
    WEIR_TRY(weir_struct_check(function, "halo", halo, sizeof *halo));
    if (halo->dimensions < 1 || halo->dimensions > WEIR_MOST_DIMENSIONS)
        return weir_fail(WEIR_ERR_ARGUMENT, "%s: halo->dimensions is %d, outside 1 to %d", function,
                         halo->dimensions, WEIR_MOST_DIMENSIONS);
    double ranks = 1;
    for (int axis = 0; axis < halo->dimensions; axis++) {
        WEIR_TRY(check_axis(halo, axis));
        ranks *= halo->ranks[axis];
    }
    if (ranks != comm->size)
        return weir_fail(WEIR_ERR_ARGUMENT,
                         "%s: halo->ranks multiply to %.0f, but communicator %s has %d", function,
                         ranks, comm->name, comm->size);
    return check_fields(halo);
}

/* A direction has a digit in base 3 for each axis, the fastest lowest: down, neither or up. */
static int step_on(const weir_halo_t *halo, int direction, int axis)
{
    for (int faster = axis + 1; faster < halo->dimensions; faster++)
        direction /= 3;
    return direction % 3 - 1;
}

/* WEIR_PROC_NULL if there are no ghosts to fill in that direction. */
static int neighbour(const weir_halo_t *halo, int rank, int direction)
{
    int peer = 0;
    int steps = 0;
    for (int axis = halo->dimensions - 1, scale = 1; axis >= 0; scale *= halo->ranks[axis--]) {
        const int ranks = halo->ranks[axis];
        const int step = step_on(halo, direction, axis);
        const int place = rank / scale % ranks + step;
        if ((step && !halo->ghosts[axis]) ||
            (!halo->periodic[axis] && (place < 0 || place == ranks)))
            return WEIR_PROC_NULL;
        steps += step != 0;
        peer += (place + ranks) % ranks * scale;
    }
    return steps == 1 || (steps > 1 && halo->corners) ? peer : WEIR_PROC_NULL;
}

/* The cells that are sent in a direction, or the ghosts on that side. */
static weir_transfer_t slab(const weir_halo_t *halo, void *field, int direction, bool sends)
{
    weir_transfer_t transfer = {.size = sizeof transfer,
                                .direction = sends ? WEIR_SEND : WEIR_RECV,
                                .dimensions = halo->dimensions,
                                .element_bytes = halo->element_bytes};
    size_t offset = 0;
    size_t stride = halo->element_bytes;
    for (int axis = halo->dimensions - 1; axis >= 0; stride *= allocated(halo, axis--)) {
        const size_t ghosts = halo->ghosts[axis];
        const int step = step_on(halo, direction, axis);
        size_t first = step > 0 ? halo->cells[axis] : ghosts;
        if (!sends && step)
            first = step > 0 ? first + ghosts : 0;
        offset += first * stride;
        transfer.counts[axis] = step ? ghosts : halo->cells[axis];
        transfer.strides[axis] = (ptrdiff_t)stride;
    }
    transfer.buf = (char *)field + offset;
    return transfer;
}

/* A message's tag is the direction in which it travels, and the fields follow each other. */
static size_t list_transfers(const weir_halo_t *halo, int rank, weir_transfer_t *transfers)
{
    int directions = 1;
    for (int axis = 0; axis < halo->dimensions; axis++)
        directions *= 3;
    size_t count = 0;
    for (int direction = 0; direction < directions; direction++) {
        const int peer = neighbour(halo, rank, direction);
        for (size_t i = 0; peer != WEIR_PROC_NULL && i < 2 * halo->field_count; i++) {
            const bool sends = i % 2;
            transfers[count] = slab(halo, halo->fields[i / 2], direction, sends);
            transfers[count].peer = peer;
            transfers[count++].tag = sends ? direction : directions - 1 - direction;
        }
    }
    return count;
}

weir_status_t weir_plan_create_halo(const weir_halo_t *halo, weir_comm_t *comm, weir_plan_t **plan)
{
    WEIR_REQUIRE_POINTER(comm);
    weir_transfer_t *transfers = NULL;
    size_t count = 0;
    weir_status_t status = check_halo(halo, comm);
    if (status == WEIR_OK) {
        transfers = calloc(halo->field_count * 2 * MOST_DIRECTIONS, sizeof *transfers);
        if (transfers)
            count = list_transfers(halo, comm->rank, transfers);
        else
            status = weir_fail_memory("a plan");
    }
    const weir_plan_source_t source = {
        .function = function, .count = count, .transfers = transfers, .halo = halo};
    status = weir_plan_make(&source, status, comm, plan);
    free(transfers);
    return status;
}
