/*
 * Kernels on Weir's own stream. They run the jobs of WEIR_NOW and of host streams, and help a CUDA
 * stream's job along while that stream is busy or idle. They wait for moments at most: a waiting
 * kernel would block the program's cudaDeviceSynchronize or cudaFree.
 */
#include "base/sizes.h"
#include "engine/berth.h"
#include "engine/executor.h"
#include "engine/program.h"
#include "engine/staging.h"

#define FIRST_PATIENCE (500 * WEIR_MICROSECOND)
#define LAST_PATIENCE (32 * WEIR_MILLISECOND)
#define STUCK_AFTER (2 * WEIR_MILLISECOND)
#define CHECK_PERIOD (100 * WEIR_MILLISECOND)

enum { WARP_THREADS = 32, MOST_FERRIES = 2 };

/* Launches must reach the queue in the order of their numbers, so they go one at a time. */
static bool is_launching[WEIR_MOST_GPUS];

/* Counts the lanes in which the job's end may move a chunk. */
static unsigned ready_lanes(const weir_job_t *job)
{
    const weir_order_t *order = &job->order;
    weir_end_t end = {.home_segment = (uintptr_t)job->home->segment, .sends = job->end.sends};
    if (order->route == WEIR_ROUTE_COPY || (order->route == WEIR_ROUTE_PACKETS && end.sends))
        return order->lanes;
    if (order->route == WEIR_ROUTE_PACKETS) {
        char scratch[WEIR_PACKET_BYTES];
        return weir_packets_read(scratch, weir_home_packets(&end, order), order->bytes,
                                 order->stamp);
    }
    unsigned ready = 0;
    for (unsigned lane = 0; lane < order->lanes; lane++) {
        const weir_lane_flags_t *flags = weir_ring_flags(&end, order, lane);
        uint64_t own = weir_load(end.sends ? &flags->filled : &flags->drained);
        uint64_t round = own > order->stamp ? own - order->stamp : 0;
        ready += weir_chunk_exists(order, lane, round) &&
                 weir_ring_allows(&end, order, round, weir_ring_poll(&end, order, lane));
    }
    return ready;
}

bool weir_job_can_finish(weir_job_t *job)
{
    if (!job->gpu || !weir_job_has_order(job))
        return false;
    /* Flags on the device are out of the CPU's sight: the job was routed for spinning. */
    return job->order.flags_on_device ||
           (weir_order_has_one_round(&job->order) && ready_lanes(job) == job->order.lanes);
}

static bool is_in_flight(const weir_gpu_t *gpu)
{
    return weir_load_acquire(&weir_gpu_page(gpu)->pumps_passed) < gpu->pumps_launched ||
           weir_berths_are_busy(gpu);
}

bool weir_pump_is_stuck(const weir_gpu_t *gpu)
{
    return (is_in_flight(gpu) || !weir_list_is_empty(&gpu->due_jobs)) &&
           weir_now() - gpu->pump_wanted_at > STUCK_AFTER;
}

/* Only a job's first launch may be a ferry. */
static bool suits_ferry(const weir_job_t *job)
{
    return !job->queue && !job->was_pumped && !job->order.flags_on_device &&
           weir_order_has_one_round(&job->order) &&
           (job->is_expected || ready_lanes(job) == job->order.lanes);
}

/* A ferry may follow a kernel that is still running, which hides its launch. */
static bool has_room_for(const weir_job_t *job)
{
    const weir_gpu_t *gpu = job->gpu;
    return !is_launching[gpu->index] &&
           gpu->pumps_launched - weir_load_acquire(&weir_gpu_page(gpu)->pumps_passed) <
               (suits_ferry(job) ? MOST_FERRIES : 1);
}

static weir_job_t *first_due_job(const weir_gpu_t *gpu)
{
    weir_link_t *link = weir_list_first(&gpu->due_jobs);
    return link ? weir_container_of(link, weir_job_t, due_link) : NULL;
}

static void number_launch(weir_gpu_t *gpu, weir_launch_header_t *header)
{
    header->leaving_word = weir_gpu_address(gpu, &weir_gpu_page(gpu)->pumps_passed);
    header->signal = ++gpu->pumps_launched;
    is_launching[gpu->index] = true;
    weir_berths_close(gpu);
}

static weir_job_t *take(weir_job_t *job, bool is_ferried)
{
    weir_list_remove(&job->due_link);
    job->was_pumped = true;
    job->was_ferried |= is_ferried;
    return job;
}

/* These three drop the lock. */
static weir_status_t launch_executor(weir_gpu_t *gpu)
{
    weir_batch_t batch;
    weir_batch_init(&batch, gpu, false);
    while (!weir_batch_is_full(&batch) && first_due_job(gpu))
        weir_batch_add(&batch, take(first_due_job(gpu), false), &gpu->queue, WEIR_STEP_AWAIT);
    batch.launch.header.linger_ns = WEIR_LINGER_NS;
    number_launch(gpu, &batch.launch.header);
    weir_engine_unlock();
    return weir_batch_launch(&batch, &gpu->queue);
}

/* The first job has been found to suit, and flags may change before a second look. */
static weir_status_t launch_ferry(weir_gpu_t *gpu, uint64_t now)
{
    weir_ferry_launch_t launch = {.header = {.segment = gpu->segment, .arena = gpu->arena}};
    weir_kernel_t kernel = {WEIR_KERNEL_FERRY, 0, WARP_THREADS, &launch, sizeof launch,
                            WEIR_GRID_PLAIN};
    weir_job_t *jobs[WEIR_MOST_FERRIED];
    do {
        weir_job_t *job = jobs[launch.header.count] = take(first_due_job(gpu), true);
        launch.steps[launch.header.count++] = weir_job_ferried_step(job, kernel.blocks);
        kernel.blocks += job->order.lanes;
        if (job->order.route != WEIR_ROUTE_PACKETS)
            kernel.threads = WEIR_LONE_BLOCK_THREADS;
    } while (launch.header.count < WEIR_MOST_FERRIED && first_due_job(gpu) &&
             suits_ferry(first_due_job(gpu)));
    number_launch(gpu, &launch.header);
    if (kernel.blocks == launch.header.count && weir_gpu_spins(gpu)) {
        weir_berths_open(gpu, &launch, jobs, now);
        kernel.blocks = WEIR_MOST_FERRIED;
        kernel.threads = (unsigned)weir_max(kernel.threads, WEIR_BLOCK_THREADS);
    }
    weir_engine_unlock();
    return gpu->queue.ops->launch(&gpu->queue, &kernel);
}

static weir_status_t check_for_fault(weir_gpu_t *gpu)
{
    bool is_idle = false;
    weir_engine_unlock();
    return gpu->queue.ops->query(&gpu->queue, &is_idle);
}

static void run_pump(weir_chore_t *chore)
{
    weir_gpu_t *gpu = weir_container_of(chore, weir_gpu_t, pump);
    const weir_job_t *first = first_due_job(gpu);
    const bool launches = first && has_room_for(first);
    const uint64_t now = weir_now();
    if (!launches && (!is_in_flight(gpu) || now - gpu->pump_checked_at < CHECK_PERIOD))
        return;
    gpu->pump_checked_at = now;
    weir_status_t status = !launches            ? check_for_fault(gpu)
                           : suits_ferry(first) ? launch_ferry(gpu, now)
                                                : launch_executor(gpu);
    weir_engine_lock();
    if (launches)
        is_launching[gpu->index] = false;
    if (launches && status != WEIR_OK)
        gpu->pumps_launched--;
    weir_engine_check(status);
}

/* How long a stream's own kernels get before the pump helps. */
static uint64_t patience_with(const weir_job_t *job)
{
    if (job->was_ferried) /* its first block has left, but others may still be copying */
        return job->order.lanes > 1 ? FIRST_PATIENCE : WEIR_STALL_NS;
    if (!job->queue || job->is_awaited_by_host)
        return 0;
    if (job->is_attended) /* by then its kernel has let all blocks but one go */
        return WEIR_PATIENCE_NS + job->patience;
    bool streams_through_host =
        !job->order.flags_on_device && !weir_order_has_one_round(&job->order);
    return streams_through_host ? 0 : weir_max(job->patience, FIRST_PATIENCE);
}

static bool is_due(weir_job_t *job, uint64_t now)
{
    if (suits_ferry(job))
        return true;
    if (!job->order.flags_on_device && ready_lanes(job) == 0) {
        job->ready_since = 0;
        return false;
    }
    if (!job->ready_since)
        job->ready_since = now;
    if (now - job->ready_since < patience_with(job))
        return false;
    job->ready_since = 0;
    job->patience = weir_clamp(2 * job->patience, 2 * FIRST_PATIENCE, LAST_PATIENCE);
    return true;
}

/* Returns whether a block that stands by has the job in hand. */
static bool is_at_berth(weir_job_t *job, uint64_t now)
{
    if (job->booking.stamp) {
        const weir_berth_state_t state = weir_berth_state(job);
        if (state == WEIR_BERTH_AHEAD)
            return true;
        job->booking.stamp = 0;
        job->was_pumped = state == WEIR_BERTH_VISITED;
    }
    if (!job->gpu->berths.launch || job->order.lanes > 1 || !suits_ferry(job) ||
        !weir_berth_hand_over(job, now))
        return false;
    take(job, true);
    job->gpu->pump_wanted_at = now;
    return true;
}

void weir_job_tend(weir_job_t *job)
{
    weir_gpu_t *gpu = job->gpu;
    if (job->is_solo || !weir_job_has_order(job))
        return;
    uint64_t now = weir_now();
    gpu->pump.run = run_pump;
    if (is_at_berth(job, now) || !has_room_for(job)) {
        if (now - gpu->pump_checked_at > CHECK_PERIOD) /* a fault would stop it silently */
            weir_chore_post(&gpu->pump);
        return;
    }
    if (!weir_link_is_listed(&job->due_link)) {
        if (!is_due(job, now))
            return;
        if (weir_list_is_empty(&gpu->due_jobs))
            gpu->pump_wanted_at = now;
        weir_list_append(&gpu->due_jobs, &job->due_link);
    }
    weir_chore_post(&gpu->pump);
}
