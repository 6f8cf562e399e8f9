/* An operation as kernels know it, and the launches that advance it. */
#ifndef WEIR_ENGINE_JOB_H
#define WEIR_ENGINE_JOB_H

#include "engine/gpu.h"

typedef struct {
    weir_stub_t stub;
    weir_gpu_t *gpu; /* whose kernels move the bytes; NULL if a CPU does */
    weir_end_t end;
    const weir_process_t *home;
    weir_order_t order; /* a copy of the ticket's, once that has been seen */
    uint64_t bytes;
    const weir_queue_t *queue; /* whose kernel starts it; NULL if only the pump drives it */
    bool is_started;           /* as far as the CPU knows */
    bool is_open, is_enqueued, is_attended, is_solo, is_awaited_by_host;
    bool is_expected;       /* its data are on their way, and a kernel may wait for them */
    bool is_followed;       /* by another job within the same call, so its kernel should stand by */
    bool is_likely_to_lend; /* so until it has an order, it gets a grid that can start early */
    bool was_pumped, was_ferried;
    unsigned berth;
    weir_booking_t booking; /* its stamp is 0 unless a block at that berth may yet get to it */
    weir_link_t open_link, due_link;
    uint64_t ready_since, patience;
    uint64_t enqueued_at; /* a moment of the IPC cache */
} weir_job_t;

/* Lets every blocking kernel of its GPU advance the job, once its ticket says it is reached. */
void weir_job_open(weir_job_t *job);
void weir_job_close(weir_job_t *job);

/* Whether its GPU has no other open job. */
static inline bool weir_job_is_alone(const weir_job_t *job)
{
    const weir_link_t *open = &job->gpu->open_jobs;
    return weir_list_is_empty(open) ||
           (open->next == &job->open_link && open->prev == &job->open_link);
}

static inline weir_step_t weir_job_ferried_step(const weir_job_t *job, unsigned first_block)
{
    return (weir_step_t){.end = job->end,
                         .order = job->order,
                         .generation = job->stub.generation,
                         .ticket = (uint16_t)job->stub.index,
                         .flags = job->is_followed ? WEIR_STEP_FOLLOWED : 0,
                         .first_block = first_block};
}

/* Looks for the order in the ticket. */
bool weir_job_has_order(weir_job_t *job);

/* Whether a kernel could finish the job now without waiting, as far as the CPU can see. */
bool weir_job_can_finish(weir_job_t *job);

/* The pump launches short kernels, which never wait, for jobs that no other kernel is advancing.
 * Call this on each poll of a started job. */
void weir_job_tend(weir_job_t *job);

/* Whether the pump's kernels are held up, as they are behind a stream wait in a shared queue. */
bool weir_pump_is_stuck(const weir_gpu_t *gpu);

typedef struct {
    weir_gpu_t *gpu;
    unsigned lanes, blocks;
    uint64_t largest; /* message */
    bool is_solo;
    weir_launch_t launch;
} weir_batch_t;

void weir_batch_init(weir_batch_t *batch, weir_gpu_t *gpu, bool blocks_stream);
bool weir_batch_is_full(const weir_batch_t *batch);

/* `queue` is where the batch will be launched. `flags` are START and AWAIT. */
void weir_batch_add(weir_batch_t *batch, weir_job_t *job, const weir_queue_t *queue,
                    unsigned flags);

/* Completes a blocking batch with the GPU's open jobs. `starter` is the job that it both starts and
 * awaits, if any. */
void weir_batch_add_bystanders(weir_batch_t *batch, weir_job_t *starter, const weir_queue_t *queue);

/* Has the kernel mark the ticket reached as it leaves, and done if it may and has finished. */
void weir_batch_signal(weir_batch_t *batch, weir_stub_t stub, bool may_mark_done);

/* Without the lock. */
weir_status_t weir_batch_launch(const weir_batch_t *batch, weir_queue_t *queue);

/* Without the lock: holds the queue, and no processor, until the ticket is done. */
weir_status_t weir_queue_wait_for_ticket(weir_queue_t *queue, const weir_gpu_t *gpu,
                                         weir_stub_t stub);

#endif
