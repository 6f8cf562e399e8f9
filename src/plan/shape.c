/* Turns the caller's transfers into shapes, and shapes into chunks. */
#include "base/arguments.h"
#include "base/sizes.h"
#include "mem/classify.h"
#include "plan/plan.h"

#include <stdio.h>
#include <stdlib.h>

enum { WIDEST_UNIT = 16, MOST_CHUNKS_A_MESSAGE = 256 };
#define SMALLEST_CHUNK (8 * WEIR_KIB)
#define LARGEST_MESSAGE (256 * WEIR_GIB)

typedef struct {
    const char *function;
    char name[40];
} subject_t;

/* The bytes that a shape touches, relative to its buffer. */
typedef struct {
    int64_t low, high;
} extent_t;

static bool is_list(const weir_transfer_t *transfer)
{
    return transfer->dimensions == WEIR_LIST;
}

static weir_status_t fail_too_large(const subject_t *subject)
{
    return weir_fail(WEIR_ERR_LIMIT,
                     "%s: %s is too large: a transfer has at most 256 GiB, and if it is not "
                     "contiguous, elements and counts below 2^31",
                     subject->function, subject->name);
}

static void add_axis(weir_shape_t *shape, uint64_t count, int64_t stride)
{
    unsigned last = shape->dimensions - 1;
    if (count == 1)
        return;
    if (shape->dimensions == 0 && stride == (int64_t)shape->run_bytes) {
        shape->run_bytes *= count;
    } else if (shape->dimensions && stride == shape->strides[last] * (int64_t)shape->counts[last]) {
        shape->counts[last] *= count;
    } else {
        shape->counts[shape->dimensions] = count;
        shape->strides[shape->dimensions++] = stride;
    }
}

static bool read_array(const weir_transfer_t *transfer, weir_shape_t *shape, extent_t *extent)
{
    for (int axis = transfer->dimensions - 1; axis >= 0; axis--) {
        int64_t reach = 0;
        if (__builtin_mul_overflow(transfer->counts[axis] - 1, transfer->strides[axis], &reach) ||
            reach > INT64_MAX / 8 || reach < INT64_MIN / 8)
            return false;
        *(reach < 0 ? &extent->low : &extent->high) += reach;
        add_axis(shape, transfer->counts[axis], transfer->strides[axis]);
    }
    return true;
}

static bool read_list(const weir_transfer_t *transfer, weir_shape_t *shape, extent_t *extent)
{
    size_t largest = 0;
    for (size_t i = 0; i < transfer->index_count; i++)
        largest = weir_max(largest, transfer->indices[i]);
    shape->indices = transfer->indices;
    shape->dimensions = 1;
    shape->counts[0] = transfer->index_count;
    return largest < INT64_MAX &&
           !__builtin_mul_overflow(largest + 1, shape->run_bytes, &extent->high);
}

static bool count_bytes(const weir_transfer_t *transfer, uint64_t *bytes)
{
    bool overflows = __builtin_mul_overflow(transfer->element_bytes,
                                            is_list(transfer) ? transfer->index_count : 1, bytes);
    for (int axis = 0; axis < transfer->dimensions; axis++)
        overflows |= __builtin_mul_overflow(*bytes, transfer->counts[axis], bytes);
    return !overflows && *bytes <= LARGEST_MESSAGE;
}

static bool fits_in_chunks(const weir_shape_t *shape)
{
    bool fits = shape->dimensions == 0 || shape->run_bytes <= INT32_MAX;
    for (unsigned axis = 0; axis < shape->dimensions; axis++)
        fits &= shape->counts[axis] <= INT32_MAX;
    return fits;
}

static weir_status_t read_geometry(const subject_t *subject, const weir_transfer_t *transfer,
                                   weir_shape_t *shape)
{
    if (!count_bytes(transfer, &shape->bytes))
        return fail_too_large(subject);
    if (shape->bytes == 0)
        return WEIR_OK;
    if (!transfer->buf)
        return weir_fail(WEIR_ERR_ARGUMENT, "%s: the buf of %s is NULL", subject->function,
                         subject->name);
    shape->buffer = (uintptr_t)transfer->buf;
    shape->run_bytes = transfer->element_bytes;
    extent_t extent = {0, (int64_t)transfer->element_bytes};
    if (!(is_list(transfer) ? read_list : read_array)(transfer, shape, &extent) ||
        !fits_in_chunks(shape))
        return fail_too_large(subject);
    WEIR_TRY(weir_buffer_check_lasting(subject->function, subject->name,
                                       (const char *)transfer->buf + extent.low,
                                       (size_t)(extent.high - extent.low), &shape->memory));
    shape->low = shape->buffer + (uint64_t)extent.low;
    shape->high = shape->buffer + (uint64_t)extent.high;
    shape->memory.address -= (uint64_t)extent.low;
    return WEIR_OK;
}

static weir_status_t check_fields(const subject_t *subject, const weir_transfer_t *transfer,
                                  const weir_comm_t *comm)
{
    const char *fault = NULL;
    if (transfer->direction != WEIR_SEND && transfer->direction != WEIR_RECV)
        fault = "a direction that is neither WEIR_SEND nor WEIR_RECV";
    else if (transfer->dimensions < WEIR_LIST || transfer->dimensions > WEIR_MOST_DIMENSIONS)
        fault = "dimensions that are neither 0 to 4 nor WEIR_LIST";
    else if (!is_list(transfer) && (transfer->indices || transfer->index_count))
        fault = "indices, but its dimensions are not WEIR_LIST";
    else if (!transfer->indices && transfer->index_count)
        fault = "an index_count, but indices is NULL";
    else if (transfer->peer == WEIR_ANY_SOURCE || transfer->tag == WEIR_ANY_TAG)
        fault = "a wildcard, which a plan cannot take";
    if (fault)
        return weir_fail(WEIR_ERR_ARGUMENT, "%s: %s has %s", subject->function, subject->name,
                         fault);
    char where[sizeof subject->name + 64];
    snprintf(where, sizeof where, "%s: %s", subject->function, subject->name);
    return weir_check_address(where, comm, transfer->peer, transfer->tag, false);
}

static int compare_shapes(const void *first, const void *second)
{
    const weir_shape_t *a = first;
    const weir_shape_t *b = second;
    if (a->sends != b->sends)
        return a->sends ? -1 : 1;
    if (a->peer != b->peer)
        return a->peer - b->peer;
    if (a->tag != b->tag)
        return a->tag - b->tag;
    return a->position < b->position ? -1 : 1;
}

weir_status_t weir_shapes_read(const char *function, size_t count, const weir_transfer_t *transfers,
                               const weir_comm_t *comm, weir_shape_t **shapes, size_t *shape_count)
{
    *shapes = count < INT32_MAX ? calloc(count + 1, sizeof **shapes) : NULL;
    if (!*shapes)
        return weir_fail_memory("a plan");
    for (size_t i = 0; i < count; i++) {
        subject_t subject = {.function = function};
        snprintf(subject.name, sizeof subject.name, "transfers[%zu]", i);
        const void *entry = NULL;
        WEIR_TRY(weir_struct_at(function, "transfers", transfers, i, sizeof *transfers, &entry));
        const weir_transfer_t *transfer = entry;
        WEIR_TRY(check_fields(&subject, transfer, comm));
        if (transfer->peer == WEIR_PROC_NULL)
            continue;
        weir_shape_t *shape = &(*shapes)[(*shape_count)++];
        *shape = (weir_shape_t){.sends = transfer->direction == WEIR_SEND,
                                .peer = transfer->peer,
                                .tag = transfer->tag,
                                .position = i};
        WEIR_TRY(read_geometry(&subject, transfer, shape));
    }
    qsort(*shapes, *shape_count, sizeof **shapes, compare_shapes);
    return WEIR_OK;
}

static int compare_lows(const void *first, const void *second)
{
    const weir_shape_t *a = *(const weir_shape_t *const *)first;
    const weir_shape_t *b = *(const weir_shape_t *const *)second;
    return (a->low > b->low) - (a->low < b->low);
}

bool weir_shapes_may_overlap(const weir_shape_t *shapes, size_t count)
{
    const weir_shape_t **sorted = calloc(count + 1, sizeof(const weir_shape_t *));
    if (!sorted)
        return true;
    for (size_t i = 0; i < count; i++)
        sorted[i] = &shapes[i];
    qsort(sorted, count, sizeof(const weir_shape_t *), compare_lows);
    uint64_t reach[2] = {0, 0}; /* the highest address so far, of receives and of sends */
    bool overlaps = false;
    for (size_t i = 0; i < count; i++) {
        overlaps |= sorted[i]->bytes && sorted[i]->low < reach[!sorted[i]->sends];
        reach[sorted[i]->sends] = weir_max(reach[sorted[i]->sends], sorted[i]->high);
    }
    free(sorted);
    return overlaps;
}

/* Chunks --------------------------------------------------------------------------------------- */

uint64_t weir_plan_chunk_bytes(uint64_t message_bytes)
{
    return weir_round_up(weir_divide_up(message_bytes + 1, MOST_CHUNKS_A_MESSAGE), SMALLEST_CHUNK);
}

uint64_t weir_slot_bytes(uint64_t message_bytes)
{
    return weir_round_up(message_bytes, WIDEST_UNIT);
}

/* 16, 8, 4 or 1: the widest unit that every run is aligned to. */
static unsigned unit_of(const weir_shape_t *shape)
{
    uint64_t bits = shape->buffer | shape->run_bytes | WIDEST_UNIT;
    for (unsigned axis = 0; axis < shape->dimensions; axis++)
        bits |= (uint64_t)shape->strides[axis];
    unsigned unit = 1U << __builtin_ctzll(bits);
    return unit == 2 ? 1 : unit;
}

bool weir_shape_suits_ll(const weir_shape_t *shape)
{
    return unit_of(shape) >= sizeof(uint32_t);
}

weir_plan_chunk_t weir_shape_chunk(const weir_shape_t *shape, uint64_t first, bool uses_ll)
{
    const unsigned unit =
        (unsigned)weir_min(unit_of(shape), uses_ll ? sizeof(uint64_t) : WIDEST_UNIT);
    const uint64_t bytes = weir_min(weir_plan_chunk_bytes(shape->bytes), shape->bytes - first);
    weir_plan_chunk_t chunk = {.buffer = shape->buffer,
                               .units = (uint32_t)(bytes / unit),
                               .unit_bytes = (uint8_t)unit,
                               .dimensions = (uint8_t)shape->dimensions,
                               .sends = shape->sends,
                               .uses_ll = uses_ll};
    if (shape->dimensions == 0) {
        chunk.buffer += first;
        chunk.counts[0] = chunk.units;
        return chunk;
    }
    uint64_t position = first / unit;
    for (unsigned axis = 0; axis <= shape->dimensions; axis++) {
        chunk.counts[axis] = (uint32_t)(axis ? shape->counts[axis - 1] : shape->run_bytes / unit);
        chunk.start[axis] = (uint32_t)(position % chunk.counts[axis]);
        position /= chunk.counts[axis];
        if (axis)
            chunk.strides[axis - 1] = shape->strides[axis - 1];
    }
    return chunk;
}
