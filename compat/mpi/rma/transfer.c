/* Puts and gets on Weir's window, with one access for each run at the target. */
#include "rma/gpu_window.h"

/* An access costs about as much as reading this many bytes more. */
#define BYTES_OF_AN_ACCESS (32 * WEIR_KIB)
#define WIDEST_READ (64 * WEIR_MIB)

/* Batches -------------------------------------------------------------------------------------- */

static int batch_run(const gpu_window_t *gpu, batch_t *batch)
{
    const size_t count = batch->count;
    if (!count)
        return MPI_SUCCESS;
    batch->count = 0;
    weir_profile_mute(true);
    const weir_status_t status = weir_window_batch(count, batch->accesses, gpu->weir, WEIR_NOW);
    weir_profile_mute(false);
    return error_class_of(status);
}

/* Adds accesses, whose buffers follow each other. */
typedef struct {
    const gpu_window_t *gpu;
    batch_t *batch;
    weir_access_kind_t kind;
    int rank;
    char *buffer;
} cursor_t;

static int add_runs(void *arg, uintptr_t first, uint64_t size, uint64_t count, int64_t stride)
{
    cursor_t *cursor = arg;
    batch_t *batch = cursor->batch;
    for (uint64_t i = 0; i < count; i++) {
        if (batch->count == BATCH_SIZE)
            TRY(batch_run(cursor->gpu, batch));
        batch->accesses[batch->count++] = (weir_access_t){.size = sizeof(weir_access_t),
                                                          .kind = cursor->kind,
                                                          .peer = cursor->rank,
                                                          .offset = first + i * stride,
                                                          .bytes = size,
                                                          .buf = cursor->buffer};
        if (size)
            cursor->buffer += size;
    }
    return MPI_SUCCESS;
}

static int add_data(const gpu_window_t *gpu, batch_t *batch, weir_access_kind_t kind,
                    const target_t *target, char *packed, size_t bytes)
{
    return layout_walk(target->layout, &target->part.node, target->base, bytes, add_runs,
                       &(cursor_t){gpu, batch, kind, target->rank, packed});
}

static int add_flush(const gpu_window_t *gpu, batch_t *batch, int rank)
{
    return add_runs(&(cursor_t){gpu, batch, WEIR_GET, rank, NULL}, 0, 0, 1, 0);
}

/* At once -------------------------------------------------------------------------------------- */

static int take_buffer(const gpu_window_t *gpu, const view_t *view, bool stays_on_gpu, size_t bytes,
                       pack_buf_t *buffer)
{
    view_t like = {.bytes = bytes};
    if (view_is_on_gpu(view))
        like.memory = view->memory;
    else if (gpu->has_live_memory)
        like.memory = gpu->memory;
    return pack_buf_take(&like, stays_on_gpu, buffer);
}

int transfer_take_buffer(const gpu_window_t *gpu, const view_t *view, size_t bytes,
                         pack_buf_t *buffer)
{
    return take_buffer(gpu, view, false, bytes, buffer);
}

static int move_now(const gpu_window_t *gpu, weir_access_kind_t kind, const target_t *target,
                    char *packed, size_t bytes, bool flushes)
{
    batch_t batch;
    batch.count = 0;
    TRY(add_data(gpu, &batch, kind, target, packed, bytes));
    if (flushes)
        TRY(add_flush(gpu, &batch, target->rank));
    return batch_run(gpu, &batch);
}

static int count_runs(void *runs, uintptr_t first, uint64_t size, uint64_t count, int64_t stride)
{
    (void)first;
    (void)size;
    (void)stride;
    *(uint64_t *)runs += count;
    return MPI_SUCCESS;
}

static size_t span_of(const target_t *target)
{
    return (size_t)(target->part.high - target->part.low);
}

/* Reading the holes too does no harm, and may be faster. */
static bool is_dense(const target_t *target)
{
    uint64_t runs = 0;
    if (part_is_run(&target->part) || !target->has_readable_holes || span_of(target) > WIDEST_READ)
        return false;
    layout_walk(target->layout, &target->part.node, 0, target->bytes, count_runs, &runs);
    return span_of(target) <= target->bytes + (runs - 1) * BYTES_OF_AN_ACCESS;
}

/* `near` is a view on the GPU that has `packed`, or else empty. */
static int read_packed(const gpu_window_t *gpu, const target_t *target, const view_t *near,
                       const pack_buf_t *packed)
{
    if (!is_dense(target))
        return move_now(gpu, WEIR_GET, target, packed->at, target->bytes, false);
    const target_t span = {target->rank,
                           target->base + target->part.low,
                           NULL,
                           part_run(span_of(target)),
                           span_of(target),
                           true};
    pack_buf_t wide = {0};
    TRY(take_buffer(gpu, near, view_is_on_gpu(near), span.bytes, &wide));
    view_t copy = {.base = (uintptr_t)wide.at - target->part.low,
                   .layout = target->layout,
                   .part = target->part,
                   .bytes = target->bytes};
    if (wide.scratch)
        copy.memory = wide.scratch->memory;
    int error = move_now(gpu, WEIR_GET, &span, wide.at, span.bytes, false);
    if (error == MPI_SUCCESS)
        error = view_pack(&copy, packed);
    pack_buf_release(&wide);
    return error;
}

int transfer_read(const gpu_window_t *gpu, const target_t *target, const pack_buf_t *packed)
{
    return read_packed(gpu, target, &(view_t){0}, packed);
}

int transfer_write(const gpu_window_t *gpu, const target_t *target, const pack_buf_t *packed,
                   size_t bytes)
{
    return move_now(gpu, WEIR_PUT, target, packed->at, bytes, true);
}

/* Puts and gets -------------------------------------------------------------------------------- */

/* No kernel reaches pageable memory, so in a node an access to that would need the target's CPU.
 * Between nodes, a small put from host memory needs no rendezvous. */
static bool is_passed_as_it_is(const gpu_window_t *gpu, const target_t *target, const view_t *view)
{
    if (!view_is_run(view))
        return false;
    if (view_is_on_gpu(view))
        return !gpu->spans_nodes || part_is_run(&target->part);
    return view->memory.kind == WEIR_MEMORY_PINNED || !gpu->has_live_memory;
}

static bool is_packed_on_gpu(const gpu_window_t *gpu, const target_t *target, const view_t *view)
{
    return view_is_on_gpu(view) && !view->is_scattered &&
           (!gpu->spans_nodes || part_is_run(&target->part));
}

static void note_put(gpu_window_t *gpu, int rank)
{
    gpu->unflushed += !gpu->peers[rank].needs_flush;
    gpu->peers[rank].needs_flush = true;
}

static int enqueue(gpu_window_t *gpu, weir_access_kind_t kind, const target_t *target, char *buffer,
                   size_t bytes, bool waits)
{
    pthread_mutex_lock(&gpu->mutex);
    if (kind == WEIR_PUT)
        note_put(gpu, target->rank);
    int error = add_data(gpu, &gpu->queue, kind, target, buffer, bytes);
    if (error == MPI_SUCCESS && waits)
        error = batch_run(gpu, &gpu->queue);
    pthread_mutex_unlock(&gpu->mutex);
    return error;
}

int transfer_put(gpu_window_t *gpu, const target_t *target, const view_t *origin, bool waits)
{
    if (is_passed_as_it_is(gpu, target, origin))
        return enqueue(gpu, WEIR_PUT, target, view_lowest_byte(origin), origin->bytes, waits);
    pack_buf_t packed = {0};
    TRY(take_buffer(gpu, origin, is_packed_on_gpu(gpu, target, origin), origin->bytes, &packed));
    int error = view_pack(origin, &packed);
    if (error == MPI_SUCCESS)
        error = enqueue(gpu, WEIR_PUT, target, packed.at, origin->bytes, true);
    pack_buf_release(&packed);
    return error;
}

int transfer_get(gpu_window_t *gpu, const target_t *target, const view_t *result, bool waits)
{
    if (is_passed_as_it_is(gpu, target, result) && !is_dense(target))
        return enqueue(gpu, WEIR_GET, target, view_lowest_byte(result), target->bytes, waits);
    pack_buf_t packed = {0};
    const bool stays_on_gpu = is_packed_on_gpu(gpu, target, result);
    TRY(take_buffer(gpu, result, stays_on_gpu, target->bytes, &packed));
    int error = read_packed(gpu, target, stays_on_gpu ? result : &(view_t){0}, &packed);
    if (error == MPI_SUCCESS)
        error = view_unpack(result, &packed, target->bytes);
    pack_buf_release(&packed);
    return error;
}

static int complete_locked(gpu_window_t *gpu, int first, int end)
{
    for (int rank = first; gpu->unflushed && rank < end; rank++) {
        if (!gpu->peers[rank].needs_flush)
            continue;
        gpu->peers[rank].needs_flush = false;
        gpu->unflushed--;
        TRY(add_flush(gpu, &gpu->queue, rank));
    }
    return batch_run(gpu, &gpu->queue);
}

/* It polls, since a program may wait for a peer's access by reading its own window in a loop. */
int transfer_complete(gpu_window_t *gpu, int rank, bool at_target)
{
    const bool is_all = rank == ALL_RANKS;
    if (!gpu_window_is_used(gpu) || (!is_all && (rank < 0 || rank >= gpu->size)))
        return MPI_SUCCESS;
    const int first = is_all ? 0 : rank;
    const int count = is_all ? gpu->size : 1;
    pthread_mutex_lock(&gpu->mutex);
    const int error = complete_locked(gpu, first, at_target ? first + count : first);
    pthread_mutex_unlock(&gpu->mutex);
    weir_ext_poll();
    return error;
}
