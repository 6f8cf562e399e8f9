/* GPU memory is copied by hand through pinned memory. Large messages and windows go chunk by chunk
 * through a ring, so that the copies overlap with MPI. A rank with host memory moves the same
 * chunks in place. */
#include "mpi_calls.h"

#include "cg/iteration.h"
#include "particles/steps.h"
#include "require_memory.h"

#include <stdlib.h>
#include <sys/param.h>

enum { CHUNK_BYTES = 1 << 20, RING_SLOTS = 8, LOOKAHEAD = RING_SLOTS / 2 };

typedef struct {
    char *pinned; /* NULL with host memory */
    gpu_event_t *copied;
    MPI_Request request;
} slot_t;

typedef struct {
    slot_t out[RING_SLOTS];
    slot_t in[RING_SLOTS];
} rings_t;

typedef struct {
    char *start;
    size_t bytes;
} chunk_t;

static slot_t slot_create(const group_t *group)
{
    if (!group->gpu)
        return (slot_t){.request = MPI_REQUEST_NULL};
    return (slot_t){gpu_alloc_pinned(CHUNK_BYTES), gpu_event_create(), MPI_REQUEST_NULL};
}

static void slot_destroy(const slot_t *slot)
{
    if (!slot->pinned)
        return;
    gpu_free_pinned(slot->pinned);
    gpu_event_destroy(slot->copied);
}

static const char *open_rings(link_t *link)
{
    rings_t *rings = link->state = require_memory(calloc(1, sizeof *rings));
    for (int i = 0; link->group->scope == SCOPE_PAIR && i < RING_SLOTS; i++) {
        rings->out[i] = slot_create(link->group);
        rings->in[i] = slot_create(link->group);
    }
    return NULL;
}

static void close_rings(link_t *link)
{
    rings_t *rings = link->state;
    for (int i = 0; i < RING_SLOTS; i++) {
        slot_destroy(&rings->out[i]);
        slot_destroy(&rings->in[i]);
    }
    free(rings);
}

static int chunks_in_message(const buffer_t *buffer)
{
    return (int)howmany(MAX(buffer->bytes, 1), CHUNK_BYTES);
}

static chunk_t chunk_at(const buffer_t *buffer, int index)
{
    int chunks = chunks_in_message(buffer);
    size_t offset = (size_t)(index % chunks) * CHUNK_BYTES;
    return (chunk_t){buffer_slot(buffer, index / chunks) + offset,
                     MIN(buffer->bytes - offset, CHUNK_BYTES)};
}

static void begin_send(const group_t *group, slot_t *slot, chunk_t chunk)
{
    MPI_Wait(&slot->request, MPI_STATUS_IGNORE);
    if (!group->gpu)
        return;
    gpu_copy(slot->pinned, chunk.start, chunk.bytes, group->gpu);
    gpu_event_record(slot->copied, group->gpu);
}

static void end_send(const group_t *group, slot_t *slot, chunk_t chunk)
{
    if (group->gpu)
        gpu_event_sync(slot->copied);
    MPI_Isend(group->gpu ? slot->pinned : chunk.start, (int)chunk.bytes, MPI_BYTE, group->peer, 0,
              group->mpi, &slot->request);
}

static void begin_recv(const group_t *group, slot_t *slot, chunk_t chunk)
{
    if (group->gpu)
        gpu_event_sync(slot->copied);
    MPI_Irecv(group->gpu ? slot->pinned : chunk.start, (int)chunk.bytes, MPI_BYTE, group->peer, 0,
              group->mpi, &slot->request);
}

static void end_recv(const group_t *group, slot_t *slot, chunk_t chunk)
{
    MPI_Wait(&slot->request, MPI_STATUS_IGNORE);
    if (!group->gpu)
        return;
    gpu_copy(chunk.start, slot->pinned, chunk.bytes, group->gpu);
    gpu_event_record(slot->copied, group->gpu);
}

static void move_pipelined(const link_t *link, const buffer_t *out, const buffer_t *in,
                           int messages)
{
    const group_t *group = link->group;
    rings_t *rings = link->state;
    int chunks = messages * chunks_in_message(out ? out : in);
    for (int lead = 0, trail = -LOOKAHEAD; trail < chunks; lead++, trail++) {
        if (out && lead < chunks)
            begin_send(group, &rings->out[lead % RING_SLOTS], chunk_at(out, lead));
        if (in && lead < chunks)
            begin_recv(group, &rings->in[lead % RING_SLOTS], chunk_at(in, lead));
        if (out && trail >= 0)
            end_send(group, &rings->out[trail % RING_SLOTS], chunk_at(out, trail));
        if (in && trail >= 0)
            end_recv(group, &rings->in[trail % RING_SLOTS], chunk_at(in, trail));
    }
    for (int i = 0; out && i < RING_SLOTS; i++)
        MPI_Wait(&rings->out[i].request, MPI_STATUS_IGNORE);
}

static void send_one(const link_t *link, const buffer_t *buffer)
{
    const group_t *group = link->group;
    char *pinned = ((rings_t *)link->state)->out[0].pinned;
    if (buffer->bytes > CHUNK_BYTES) {
        move_pipelined(link, buffer, NULL, 1);
        return;
    }
    if (pinned) {
        gpu_copy(pinned, buffer->start, buffer->bytes, group->gpu);
        gpu_stream_sync(group->gpu);
    }
    MPI_Send(pinned ? pinned : buffer->start, (int)buffer->bytes, MPI_BYTE, group->peer, 0,
             group->mpi);
}

/* Does not wait for its copy: in every benchmark a send follows, and waits for the stream. */
static void recv_one(const link_t *link, const buffer_t *buffer)
{
    const group_t *group = link->group;
    char *pinned = ((rings_t *)link->state)->in[0].pinned;
    if (buffer->bytes > CHUNK_BYTES) {
        move_pipelined(link, NULL, buffer, 1);
        return;
    }
    MPI_Recv(pinned ? pinned : buffer->start, (int)buffer->bytes, MPI_BYTE, group->peer, 0,
             group->mpi, MPI_STATUS_IGNORE);
    if (pinned)
        gpu_copy(buffer->start, pinned, buffer->bytes, group->gpu);
}

static void move_window(const link_t *link, const buffer_t *out, const buffer_t *in)
{
    move_pipelined(link, out, in, WINDOW);
}

static void prepare_copies(trial_t *trial)
{
    mpi_prepare_tables(trial);
    trial_allocate_packed(trial, &heap_pinned);
}

/* The sum goes back as a kernel's argument, with no copy. MPI is done with the packed halo, so that
 * lends its pinned memory. */
static void sum_on_cpu(trial_t *trial, const double *own, cg_task_t *next)
{
    const group_t *group = trial->link->group;
    gpu_copy(trial->packed_out.start, own, sizeof *own, group->gpu);
    gpu_stream_sync(group->gpu);
    MPI_Allreduce(trial->packed_out.start, &next->sum, 1, MPI_DOUBLE, MPI_SUM, group->mpi);
    next->has_sum = true;
}

static void iterate(trial_t *trial)
{
    cg_iterate(trial, &(cg_calls_t){mpi_operate_on_copies, sum_on_cpu});
}

static const messenger_t messenger = {send_one, recv_one, move_window};
static const method_t staged = {.prepare = prepare_copies, .run_round = mpi_operate_on_copies};
static const method_t cg = {.prepare = prepare_copies, .run_round = iterate};

const bench_mode_t mode_mpi_staged = {
    .name = "mpi-staged",
    .needs = NEEDS_A_GPU,
    .follows_gpu_stream = true,
    .open = open_rings,
    .close = close_rings,
    .messenger = &messenger,
    .methods = {[WORK_PINGPONG] = &pingpong_by_messages,
                [WORK_WINDOW] = &window_by_messages,
                [WORK_PUT] = &pingpong_by_messages,
                [WORK_PLAN] = &staged,
                [WORK_STEP] = &staged,
                [WORK_CG] = &cg,
                [WORK_PARTICLES] = &particles_by_staging,
                [WORK_FACE] = &staged,
                [WORK_COLLECTIVE] = &staged,
                [WORK_IDLE] = &pingpong_by_messages},
};
