#include "engine/job.h"

#include "base/counters.h"
#include "base/sizes.h"
#include "engine/program.h"
#include "engine/protocol.h"
#include "engine/room.h"
#include "engine/staging.h"

enum { WARP_THREADS = 32 };

/* Below this, two more launches cost what the faster copy saves. */
#define LEAST_TILED_BYTES (16 * WEIR_MIB)

static void set_open_bit(const weir_job_t *job, bool open)
{
    uint32_t *word = &weir_gpu_page(job->gpu)->open_jobs[job->stub.index / 32];
    uint32_t bit = 1U << job->stub.index % 32;
    __atomic_store_n(word, open ? *word | bit : *word & ~bit, __ATOMIC_RELEASE);
}

void weir_job_open(weir_job_t *job)
{
    weir_packets_write(weir_own_ticket(job->stub)->end, &job->end, sizeof job->end,
                       job->stub.generation ^ weir_gpu_end_stamp(job->gpu));
    set_open_bit(job, true);
    job->is_open = true;
    weir_list_append(&job->gpu->open_jobs, &job->open_link);
}

void weir_job_close(weir_job_t *job)
{
    if (job->is_open)
        set_open_bit(job, false);
    if (job->is_enqueued)
        job->gpu->enqueued_jobs--;
    job->is_open = job->is_enqueued = false;
    weir_list_remove(&job->open_link);
    weir_list_remove(&job->due_link);
}

bool weir_job_has_order(weir_job_t *job)
{
    return job->order.route != WEIR_ROUTE_NONE || weir_ticket_read_order(job->stub, &job->order);
}

void weir_batch_init(weir_batch_t *batch, weir_gpu_t *gpu, bool blocks_stream)
{
    batch->gpu = gpu;
    batch->lanes = 0;
    batch->blocks = 1;
    batch->largest = 0;
    batch->is_solo = false;
    batch->launch.header = (weir_launch_header_t){.segment = gpu->segment,
                                                  .arena = gpu->arena,
                                                  .end_stamp = weir_gpu_end_stamp(gpu),
                                                  .blocks_stream = blocks_stream};
}

bool weir_batch_is_full(const weir_batch_t *batch)
{
    return batch->launch.header.count == WEIR_MOST_STEPS;
}

static unsigned count_lanes(weir_job_t *job)
{
    if (weir_job_has_order(job))
        return job->order.lanes;
    return (unsigned)weir_min(weir_lanes_for(job->bytes), job->is_likely_to_lend
                                                              ? WEIR_MOST_BLOCKS_STARTED_EARLY
                                                              : WEIR_MOST_LANES);
}

void weir_batch_add(weir_batch_t *batch, weir_job_t *job, const weir_queue_t *queue, unsigned flags)
{
    weir_step_t *step = &batch->launch.steps[batch->launch.header.count++];
    *step = (weir_step_t){.generation = job->stub.generation, .ticket = (uint16_t)job->stub.index};
    if (job->gpu == batch->gpu && (flags & WEIR_STEP_AWAIT) && batch->launch.header.blocks_stream)
        weir_list_remove(&job->open_link);
    if (job->gpu != batch->gpu) {
        step->flags = (uint16_t)(flags | WEIR_STEP_WATCH);
        return;
    }
    /* Stream order makes an earlier job of the same queue reached. */
    bool is_reached = job->is_started || (flags & WEIR_STEP_START) ||
                      (job->queue == queue && !queue->is_per_thread);
    step->flags = (uint16_t)(flags | (is_reached ? 0 : WEIR_STEP_GATED));
    unsigned most_blocks = weir_gpu_most_blocks(batch->gpu);
    step->first_block = batch->lanes % most_blocks;
    batch->lanes += count_lanes(job);
    batch->blocks = (unsigned)weir_min(batch->lanes, most_blocks);
    if (is_reached && job->order.route != WEIR_ROUTE_NONE)
        step->flags |= WEIR_STEP_SCOUTED;
    step->end = job->end;
    step->order = job->order;
    batch->largest = weir_max(batch->largest, job->bytes);
    if ((flags & WEIR_STEP_START) && !job->is_enqueued) {
        job->is_enqueued = true;
        job->enqueued_at = weir_ipc_moment();
        job->gpu->enqueued_jobs++;
    }
}

static void add_open_jobs(weir_batch_t *batch, const weir_queue_t *queue)
{
    weir_launch_header_t *header = &batch->launch.header;
    weir_list_for_each (link, &batch->gpu->open_jobs) {
        header->has_bystanders = true;
        if (weir_batch_is_full(batch)) {
            header->open_jobs = weir_gpu_lookout(batch->gpu, 0).open_jobs;
            batch->largest = UINT64_MAX;
            return;
        }
        weir_batch_add(batch, weir_container_of(link, weir_job_t, open_link), queue, 0);
    }
}

void weir_batch_add_bystanders(weir_batch_t *batch, weir_job_t *starter, const weir_queue_t *queue)
{
    add_open_jobs(batch, queue);
    weir_launch_header_t *header = &batch->launch.header;
    header->sweeps_late = batch->gpu->windows && !header->open_jobs;
    if (header->sweeps_late)
        header->open_jobs = weir_gpu_lookout(batch->gpu, 0).open_jobs;
    if (!starter || starter->gpu != batch->gpu)
        return;
    starter->is_attended = true;
    const bool is_tiled = !header->has_bystanders && starter->order.route == WEIR_ROUTE_COPY &&
                          starter->order.bytes >= LEAST_TILED_BYTES;
    if (is_tiled)
        batch->launch.steps[0].flags |= WEIR_STEP_TILED;
    weir_counters.tiled += is_tiled;
    batch->is_solo = starter->is_solo = is_tiled || batch->lanes == 1;
}

static uint64_t done_address(const weir_gpu_t *gpu, weir_stub_t stub)
{
    return weir_gpu_address(gpu, &weir_own_ticket(stub)->done);
}

void weir_batch_signal(weir_batch_t *batch, weir_stub_t stub, bool may_mark_done)
{
    weir_launch_header_t *header = &batch->launch.header;
    header->finished_word = may_mark_done ? done_address(batch->gpu, stub) : 0;
    header->leaving_word = weir_gpu_address(batch->gpu, &weir_own_ticket(stub)->reached);
    header->signal = stub.generation;
    header->linger_ns = WEIR_LINGER_NS;
}

static unsigned threads_for(const weir_batch_t *batch)
{
    if (batch->largest <= WEIR_PACKET_BYTES)
        return WARP_THREADS;
    bool is_lone = batch->blocks == 1 && batch->largest > WEIR_LONE_BLOCK_BYTES / 2;
    return is_lone ? WEIR_LONE_BLOCK_THREADS : WEIR_BLOCK_THREADS;
}

static weir_status_t launch_solo(const weir_batch_t *batch, weir_queue_t *queue)
{
    weir_solo_launch_t solo = {weir_gpu_lookout(batch->gpu, 0), batch->launch.steps[0]};
    const bool is_tiled = solo.step.flags & WEIR_STEP_TILED;
    weir_kernel_t kernel = {.index = batch->launch.header.sweeps_late ? WEIR_KERNEL_HELPFUL_SOLO
                                                                      : WEIR_KERNEL_SOLO,
                            .blocks = 1,
                            .threads = is_tiled ? WEIR_BLOCK_THREADS : threads_for(batch),
                            .parameters = &solo,
                            .parameter_bytes = sizeof solo};
    WEIR_TRY(weir_room_launch(batch->gpu, queue, &kernel, 1));
    if (!is_tiled)
        return WEIR_OK;
    kernel.index = WEIR_KERNEL_TILES;
    kernel.grid = WEIR_GRID_HELD_BACK;
    kernel.blocks = (unsigned)weir_divide_up(solo.step.order.bytes, WEIR_COPY_TILE_BYTES);
    WEIR_TRY(queue->ops->launch(queue, &kernel));
    kernel.index = WEIR_KERNEL_RETURN;
    kernel.grid = WEIR_GRID_PLAIN;
    kernel.blocks = kernel.threads = 1;
    return queue->ops->launch(queue, &kernel);
}

weir_status_t weir_batch_launch(const weir_batch_t *batch, weir_queue_t *queue)
{
    const weir_launch_t *launch = &batch->launch;
    if (batch->is_solo)
        return launch_solo(batch, queue);
    weir_kernel_t kernel = {WEIR_KERNEL_MANY_STEPS, batch->blocks,  threads_for(batch), launch,
                            sizeof *launch,         WEIR_GRID_PLAIN};
    if (launch->header.count <= 1) {
        kernel.index = WEIR_KERNEL_ONE_STEP;
        kernel.parameter_bytes = sizeof(weir_small_launch_t);
    }
    return launch->header.blocks_stream ? weir_room_launch(batch->gpu, queue, &kernel, 1)
                                        : queue->ops->launch(queue, &kernel);
}

weir_status_t weir_queue_wait_for_ticket(weir_queue_t *queue, const weir_gpu_t *gpu,
                                         weir_stub_t stub)
{
    return queue->ops->wait_word(queue, done_address(gpu, stub), stub.generation);
}
