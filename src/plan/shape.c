/* Turns the caller's transfers into shapes, and shapes into chunks. */
#include "plan/shape.h"

#include "base/arguments.h"
#include "base/sizes.h"
#include "mem/classify.h"

#include <stdio.h>
#include <stdlib.h>

enum { WIDEST_UNIT = 16, MOST_CHUNKS_A_MESSAGE = 256, CHUNKS_A_DOUBLING = 4 };
#define SMALLEST_CHUNK (8 * WEIR_KIB)
#define LARGEST_MESSAGE (256 * WEIR_GIB)
#define LARGEST_COUNTED_MESSAGE (512 * WEIR_MIB) /* it is one put */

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
                     "%s: %s is too large: a transfer has at most 256 GiB, or 512 MiB with a "
                     "device_count, and if it is not contiguous, elements and counts below 2^31",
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
    size_t largest = transfer->device_indices ? transfer->counts[0] - 1 : 0;
    for (size_t i = 0; transfer->indices && i < transfer->index_count; i++)
        largest = weir_max(largest, transfer->indices[i]);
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
    return !overflows &&
           *bytes <= (transfer->device_count ? LARGEST_COUNTED_MESSAGE : LARGEST_MESSAGE);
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
    shape->low = shape->buffer + (uint64_t)extent.low;
    shape->high = shape->buffer + (uint64_t)extent.high;
    if (transfer->device_indices)
        shape->device_list = (weir_integers_t){(uintptr_t)transfer->device_indices,
                                               (unsigned)transfer->index_bytes,
                                               transfer->index_count,
                                               {0}};
    return WEIR_OK;
}

static weir_status_t locate(const char *function, const weir_shape_t *shape, const char *field,
                            uint64_t at, uint64_t bytes, weir_memory_t *memory)
{
    char name[64];
    snprintf(name, sizeof name, "transfers[%zu]%s", shape->position, field);
    return weir_buffer_check_lasting(function, name, (const void *)(uintptr_t)at, bytes, memory);
}

weir_status_t weir_shape_adopt(const char *function, weir_shape_t *shape, const size_t *indices)
{
    weir_integers_t *list = &shape->device_list;
    weir_integers_t *count = &shape->device_count;
    shape->indices = NULL;
    WEIR_TRY(locate(function, shape, "", shape->low, shape->high - shape->low, &shape->memory));
    shape->memory.address += shape->buffer - shape->low;
    WEIR_TRY(locate(function, shape, ".device_indices", list->at, list->count * list->bytes,
                    &list->memory));
    WEIR_TRY(locate(function, shape, ".device_count", count->at, count->bytes, &count->memory));
    if (!indices || !shape->bytes)
        return WEIR_OK;
    shape->indices = calloc(shape->counts[0], sizeof *indices);
    if (!shape->indices)
        return weir_fail_memory("a plan");
    memcpy(shape->indices, indices, shape->counts[0] * sizeof *indices);
    return WEIR_OK;
}

static bool are_integers(const void *at, int bytes)
{
    return (bytes == sizeof(int32_t) || bytes == sizeof(int64_t)) && (uintptr_t)at % bytes == 0;
}

static const char *fault_of_integers(const weir_transfer_t *transfer)
{
    if (transfer->device_indices && (transfer->indices || !is_list(transfer)))
        return "device_indices, but also indices, or dimensions that are not WEIR_LIST";
    if (transfer->device_indices && !are_integers(transfer->device_indices, transfer->index_bytes))
        return "an index_bytes that is not 4 or 8, or device_indices that are not aligned to it";
    if (transfer->device_indices && transfer->index_count && !transfer->counts[0])
        return "device_indices, so counts[0] must be the number of elements in its buf";
    if (transfer->device_count && !is_list(transfer) && transfer->dimensions != 1)
        return "a device_count, but dimensions that are neither 1 nor WEIR_LIST";
    if (transfer->device_count && !are_integers(transfer->device_count, transfer->count_bytes))
        return "a count_bytes that is not 4 or 8, or a device_count that is not aligned to it";
    if (transfer->device_count &&
        (!transfer->element_bytes || transfer->element_bytes > LARGEST_COUNTED_MESSAGE))
        return "a device_count, but an element_bytes outside 1 to 512 MiB";
    return NULL;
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
    else if (!transfer->indices && !transfer->device_indices && transfer->index_count)
        fault = "an index_count, but indices is NULL";
    else if (transfer->peer == WEIR_ANY_SOURCE || transfer->tag == WEIR_ANY_TAG)
        fault = "a wildcard, which a plan cannot take";
    else
        fault = fault_of_integers(transfer);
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

void weir_shapes_sort(weir_shape_t *shapes, size_t count)
{
    qsort(shapes, count, sizeof *shapes, compare_shapes);
}

/* A program of an earlier release has a shorter struct. */
static weir_status_t copy_transfer(const char *function, const weir_transfer_t *transfers,
                                   size_t index, weir_transfer_t *copy)
{
    const size_t known = transfers && *(const size_t *)transfers < sizeof *copy
                             ? offsetof(weir_transfer_t, device_indices)
                             : sizeof *copy;
    const void *entry = NULL;
    WEIR_TRY(weir_struct_at(function, "transfers", transfers, index, known, &entry));
    memcpy(copy, entry, known);
    return WEIR_OK;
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
        weir_transfer_t transfer = {0};
        WEIR_TRY(copy_transfer(function, transfers, i, &transfer));
        WEIR_TRY(check_fields(&subject, &transfer, comm));
        if (transfer.peer == WEIR_PROC_NULL)
            continue;
        weir_shape_t *shape = &(*shapes)[(*shape_count)++];
        *shape = (weir_shape_t){.sends = transfer.direction == WEIR_SEND,
                                .peer = transfer.peer,
                                .tag = transfer.tag,
                                .position = i,
                                .element_bytes = transfer.element_bytes,
                                .argument = i,
                                .origin = (uintptr_t)transfer.buf};
        if (transfer.device_count)
            shape->device_count = (weir_integers_t){
                (uintptr_t)transfer.device_count, (unsigned)transfer.count_bytes, 1, {0}};
        WEIR_TRY(read_geometry(&subject, &transfer, shape));
        WEIR_TRY(weir_shape_adopt(function, shape, transfer.indices));
    }
    weir_shapes_sort(*shapes, *shape_count);
    return WEIR_OK;
}

void weir_shapes_free(weir_shape_t *shapes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        free(shapes[i].indices);
    free(shapes);
}

/* Chunks --------------------------------------------------------------------------------------- */

/* Each chunk costs a round some time even if it is empty, so those of a counted message grow. */
uint64_t weir_shape_chunk_bytes(const weir_shape_t *shape, uint64_t first)
{
    const uint64_t share = weir_shape_is_counted(shape)
                               ? first / CHUNKS_A_DOUBLING + 1
                               : weir_divide_up(shape->bytes + 1, MOST_CHUNKS_A_MESSAGE);
    return weir_min(weir_round_up(weir_max(share, shape->least_chunk), SMALLEST_CHUNK),
                    shape->bytes - first);
}

unsigned weir_shape_count_chunks(const weir_shape_t *shape)
{
    unsigned chunks = 0;
    for (uint64_t first = 0; first < shape->bytes; first += weir_shape_chunk_bytes(shape, first))
        chunks++;
    return chunks ?: weir_shape_is_counted(shape);
}

uint64_t weir_shape_header_bytes(const weir_shape_t *shape)
{
    return weir_shape_is_counted(shape)
               ? weir_round_up(weir_shape_count_chunks(shape) * sizeof(uint64_t), WIDEST_UNIT)
               : 0;
}

uint64_t weir_shape_slot_bytes(const weir_shape_t *shape)
{
    return weir_shape_header_bytes(shape) + weir_round_up(shape->bytes, WIDEST_UNIT);
}

unsigned weir_shape_unit(const weir_shape_t *shape)
{
    uint64_t bits = shape->buffer | shape->run_bytes | WIDEST_UNIT;
    bits |= weir_shape_is_counted(shape) ? shape->element_bytes : 0;
    for (unsigned axis = 0; axis < shape->dimensions; axis++)
        bits |= (uint64_t)shape->strides[axis];
    unsigned unit = 1U << __builtin_ctzll(bits);
    return unit == 2 ? 1 : unit;
}

void weir_shape_list_offsets(const weir_shape_t *shape, int64_t *offsets)
{
    for (uint64_t i = 0; i < shape->counts[0]; i++)
        offsets[i] = (int64_t)(shape->indices[i] * shape->run_bytes);
}

weir_plan_chunk_t weir_shape_chunk(const weir_shape_t *shape, weir_shape_view_t view,
                                   uint64_t first, uint64_t bytes, unsigned unit)
{
    weir_plan_chunk_t chunk = {.buffer = weir_shape_address(shape, view.by_gpu),
                               .offsets = shape->indices ? view.offsets : 0,
                               .units = (uint32_t)(bytes / unit),
                               .unit_bytes = (uint8_t)unit,
                               .dimensions = (uint8_t)shape->dimensions,
                               .sends = shape->sends};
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
    if (shape->device_list.at) {
        chunk.offsets = weir_integers_address(&shape->device_list, view.by_gpu);
        chunk.list =
            (weir_plan_list_t){shape->run_bytes, (shape->high - shape->low) / shape->run_bytes,
                               view.fault, shape->device_list.bytes, (uint32_t)shape->position};
    }
    return chunk;
}
