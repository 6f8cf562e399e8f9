/* What the modes share. */
#include "mode.h"

#include "fatal.h"

#include <string.h>

void link_create_stream(link_t *link)
{
    must_weir(link->group->gpu ? weir_stream_from_cuda(link->group->gpu, &link->stream)
                               : weir_stream_create_host(&link->stream));
}

void link_follow_gpu(const link_t *link)
{
    if (link->group->gpu && !link->mode->follows_gpu_stream)
        gpu_stream_sync(link->group->gpu);
}

void link_finish(const link_t *link)
{
    if (link->mode->finish)
        link->mode->finish(link);
    else if (link->group->gpu)
        gpu_stream_sync(link->group->gpu);
}

void trial_register(trial_t *trial)
{
    const buffer_t *buffers[] = {&trial->payload->out, &trial->payload->in};
    for (int i = 0; i < 2 && trial->link->gpu_memory == GPU_REGISTERED; i++)
        if (buffers[i]->heap->is_gpu && !trial->payload->is_view)
            must_weir(weir_register(buffers[i]->memory, buffer_extent(buffers[i]),
                                    trial->link->weir, &trial->regions[i]));
}

void trial_deregister(trial_t *trial)
{
    for (int i = 0; i < 2; i++)
        if (trial->regions[i])
            must_weir(weir_deregister(trial->regions[i]));
}

void trial_compute(const trial_t *trial)
{
    gpu_stream_t *gpu = trial->link->group->gpu;
    if (!gpu || !trial->payload->benchmark->computes)
        return;
    launch_tiny_kernel(gpu);
    link_follow_gpu(trial->link);
}

void trial_allocate_packed(trial_t *trial, const heap_t *heap)
{
    trial->packed_out = buffer_packed_like(&trial->payload->out, heap);
    trial->packed_in = buffer_packed_like(&trial->payload->in, heap);
}

void clear_signals(const group_t *group, const buffer_t *buffer)
{
    if (buffer->heap->is_gpu) {
        gpu_zero(buffer->signals, SIGNAL_ROOM, group->gpu);
        gpu_stream_sync(group->gpu);
    } else {
        memset(buffer->signals, 0, SIGNAL_ROOM);
    }
    MPI_Barrier(group->mpi);
}

volley_t trial_next_volley(trial_t *trial, long rounds)
{
    const payload_t *payload = trial->payload;
    volley_t volley = {.out = payload->out.start,
                       .in = payload->in.start,
                       .bytes = payload->in.bytes,
                       .signal_offset = buffer_signal_offset(&payload->in),
                       .window_offset = (size_t)(payload->in.start - payload->in.memory),
                       .rounds_done = trial->payload->rounds_signalled,
                       .rounds = rounds,
                       .peer = payload->group->peer,
                       .sends_first = payload->group->rank == 0,
                       .computes = payload->benchmark->computes};
    trial->payload->rounds_signalled += rounds;
    return volley;
}

static void pingpong(trial_t *trial)
{
    const link_t *link = trial->link;
    const messenger_t *messenger = link->mode->messenger;
    if (link->group->rank != 0)
        messenger->recv(link, &trial->payload->in);
    trial_compute(trial);
    messenger->send(link, &trial->payload->out);
    if (link->group->rank == 0)
        messenger->recv(link, &trial->payload->in);
}

static void window(trial_t *trial)
{
    const link_t *link = trial->link;
    const messenger_t *messenger = link->mode->messenger;
    const payload_t *payload = trial->payload;
    buffer_t ack = {.heap = payload->in.heap, .start = payload->in.start, .slots = 1};
    if (payload->benchmark->is_both_ways) {
        messenger->window(link, &payload->out, &payload->in);
    } else if (link->group->rank == 0) {
        messenger->window(link, &payload->out, NULL);
        messenger->recv(link, &ack);
    } else {
        messenger->window(link, NULL, &payload->in);
        messenger->send(link, &ack);
    }
}

const method_t pingpong_by_messages = {.run_round = pingpong};
const method_t window_by_messages = {.run_round = window};
