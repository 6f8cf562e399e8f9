#include "gpu/occupancy.h"

#include "base/sizes.h"
#include "gpu/copy_engine.h"

#include <pthread.h>

/* Of a GPU's places: those that may wait in all processes but one, and in any one. */
enum { PLACES = 128, MOST_WAITING = 120, MOST_A_PROCESS = 96, LEAST_A_PROCESS = 4 };

typedef struct {
    _Atomic(const void *) stream;
    unsigned holders;  /* a stream may have been wrapped several times */
    uint64_t freed_by; /* if not 0, the sync that shows that no kernel waits on the stream */
} permit_t;

typedef struct {
    permit_t permits[MOST_A_PROCESS];
    atomic_uint streams;
    unsigned serialized;
    atomic_uint_fast64_t syncs, syncs_ended;
    atomic_uint_fast64_t unseen_until; /* the sync that ends all unseen waits so far */
    /* Two bounds on the graphs that can wait at once: their captured streams, and their waits. */
    atomic_uint captured_streams, captured_waits;
} occupancy_t;

static occupancy_t occupancies[WEIR_MOST_GPUS];

/* A launch may block with this mutex held, but only behind calls that came first. */
static pthread_mutex_t serial_mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t permit_mutex = PTHREAD_MUTEX_INITIALIZER;

/* How a process spends its places. */
typedef struct {
    unsigned waits;   /* of streams with a permit, and of graphs */
    unsigned early;   /* how many of those may start kernels early */
    unsigned doubles; /* how many of those may do so behind a wait, which takes a second place */
    unsigned chains;  /* for all other streams */
} budget_t;

static budget_t budget_of(const weir_gpu_t *gpu)
{
    const unsigned others = gpu->rivals - 1;
    const unsigned places =
        (unsigned)weir_clamp(MOST_WAITING / weir_max(others, 1), LEAST_A_PROCESS, MOST_A_PROCESS);
    /* One place stays free, and one is for Weir's own queue. */
    const unsigned early = PLACES - 2 - (unsigned)weir_min((uint64_t)others * places, PLACES - 3);
    const unsigned doubles = (unsigned)weir_max(places / 6, 1);
    const unsigned chains = (unsigned)weir_max(places * WEIR_MOST_CHAINS / MOST_A_PROCESS, 1);
    return (budget_t){places - doubles - chains, early, doubles, chains};
}

static unsigned count_graphs(const occupancy_t *occupancy)
{
    return (unsigned)weir_min(occupancy->captured_streams, occupancy->captured_waits);
}

/* Streams -------------------------------------------------------------------------------------- */

static const void *identify(const weir_queue_t *queue)
{
    static _Thread_local char this_thread;
    return queue->is_per_thread ? &this_thread : queue->handle;
}

static bool has_permit(const occupancy_t *occupancy, const weir_queue_t *queue, unsigned limit)
{
    const unsigned permit = queue->permit;
    return permit && permit <= limit && occupancy->permits[permit - 1].stream == identify(queue);
}

static bool is_vacant(const permit_t *permit)
{
    return !permit->holders && !permit->freed_by;
}

static void return_permit(occupancy_t *occupancy, weir_queue_t *queue)
{
    if (!queue->permit)
        return;
    permit_t *permit = &occupancy->permits[queue->permit - 1];
    if (queue->has_unseen_waits)
        permit->freed_by = occupancy->syncs + 1;
    occupancy->streams -= --permit->holders == 0;
    queue->permit = 0;
}

/* Takes the stream's own permit among the first `limit`, or else the first vacant one. */
static bool take_permit(occupancy_t *occupancy, weir_queue_t *queue, unsigned limit)
{
    permit_t *permits = occupancy->permits;
    permit_t *own = NULL;
    permit_t *vacant = NULL;
    pthread_mutex_lock(&permit_mutex);
    for (permit_t *permit = permits + limit; permit-- > permits;)
        if (is_vacant(permit))
            vacant = permit;
        else if (permit->stream == identify(queue))
            own = permit;
    /* A per-thread queue stands for many streams, and keeps its permit for the first. */
    permit_t *taken = queue->permit && queue->permit <= limit ? NULL : own ? own : vacant;
    if (taken) {
        return_permit(occupancy, queue);
        taken->stream = identify(queue);
        occupancy->streams += taken->holders++ == 0;
        queue->permit = (unsigned)(taken - permits) + 1;
    }
    pthread_mutex_unlock(&permit_mutex);
    return taken || own;
}

static weir_status_t launch_freely(weir_queue_t *queue, weir_kernel_t kernel, bool has_second_place)
{
    if (kernel.next == WEIR_NEXT_ONE_BLOCK && !has_second_place)
        kernel.next = WEIR_NEXT_NONE;
    return queue->ops->launch(queue, &kernel);
}

static weir_status_t launch_in_chain(occupancy_t *occupancy, weir_queue_t *queue,
                                     weir_kernel_t kernel, unsigned chains)
{
    kernel.next = WEIR_NEXT_NONE;
    pthread_mutex_lock(&serial_mutex);
    const weir_status_t status =
        queue->ops->launch_serialized(queue, &kernel, occupancy->serialized++ % chains);
    pthread_mutex_unlock(&serial_mutex);
    return status;
}

weir_status_t weir_occupancy_launch_seen(weir_gpu_t *gpu, weir_queue_t *queue,
                                         const weir_kernel_t *kernel)
{
    /* Weir's own queues serve calls that block their thread, and those have no order. */
    if (!queue->is_programs)
        return queue->ops->launch(queue, kernel);
    if (gpu->has_copy_ops) {
        weir_progress_lock();
        weir_copy_engine_withdraw(gpu);
        weir_progress_unlock();
    }
    occupancy_t *occupancy = &occupancies[gpu->index];
    const budget_t budget = budget_of(gpu);
    const unsigned graphs = count_graphs(occupancy);
    const unsigned limit = budget.waits - (unsigned)weir_min(graphs, budget.waits - 1);
    const bool is_free =
        has_permit(occupancy, queue, limit) || take_permit(occupancy, queue, limit);
    atomic_store_explicit(&queue->may_start_early,
                          is_free && queue->permit + graphs <= budget.early, memory_order_relaxed);
    if (is_free)
        return launch_freely(queue, *kernel,
                             queue->permit <= budget.doubles && graphs <= budget.doubles);
    uint64_t capture = 0;
    WEIR_TRY(queue->ops->get_capture(queue, &capture));
    return capture ? launch_freely(queue, *kernel, false)
                   : launch_in_chain(occupancy, queue, *kernel, budget.chains);
}

weir_status_t weir_occupancy_launch(weir_gpu_t *gpu, weir_queue_t *queue,
                                    const weir_kernel_t *kernel)
{
    occupancy_t *occupancy = &occupancies[gpu->index];
    const weir_status_t status = weir_occupancy_launch_seen(gpu, queue, kernel);
    if (queue->is_programs) {
        atomic_store_explicit(&queue->has_unseen_waits, true, memory_order_relaxed);
        atomic_store_explicit(&occupancy->unseen_until, occupancy->syncs + 1, memory_order_relaxed);
    }
    return status;
}

bool weir_occupancy_may_wait_unseen(const weir_gpu_t *gpu)
{
    const occupancy_t *occupancy = &occupancies[gpu->index];
    return occupancy->unseen_until > occupancy->syncs_ended || count_graphs(occupancy) > 0;
}

void weir_occupancy_leave(const weir_gpu_t *gpu, weir_queue_t *queue)
{
    pthread_mutex_lock(&permit_mutex);
    return_permit(&occupancies[gpu->index], queue);
    pthread_mutex_unlock(&permit_mutex);
}

unsigned weir_occupancy_count_streams(const weir_gpu_t *gpu)
{
    return occupancies[gpu->index].streams;
}

void weir_occupancy_sync(const weir_gpu_t *gpu)
{
    occupancy_t *occupancy = &occupancies[gpu->index];
    pthread_mutex_lock(&permit_mutex);
    const uint64_t sync = ++occupancy->syncs;
    pthread_mutex_unlock(&permit_mutex);
    gpu->device->ops->sync(gpu->device);
    pthread_mutex_lock(&permit_mutex);
    for (permit_t *permit = occupancy->permits; permit < occupancy->permits + MOST_A_PROCESS;
         permit++)
        if (permit->freed_by <= sync)
            permit->freed_by = 0;
    occupancy->syncs_ended = weir_max(occupancy->syncs_ended, sync);
    pthread_mutex_unlock(&permit_mutex);
}

/* Graphs --------------------------------------------------------------------------------------- */

static void forget_graph(void *occupancy)
{
    ((occupancy_t *)occupancy)->captured_streams--;
}

weir_status_t weir_occupancy_capture(const char *function, const weir_gpu_t *gpu,
                                     weir_queue_t *queue, uint64_t capture, bool takes_turns,
                                     weir_captured_waits_t *waits)
{
    occupancy_t *occupancy = &occupancies[gpu->index];
    const unsigned limit = budget_of(gpu).waits;
    pthread_mutex_lock(&permit_mutex);
    const bool adds_stream = queue->counted_capture != capture;
    const bool adds_wait =
        takes_turns ? !waits->count : waits->capture != capture || waits->queue != queue;
    const bool fits = weir_min(occupancy->captured_streams + adds_stream,
                               occupancy->captured_waits + adds_wait) <= limit;
    if (fits) {
        queue->counted_capture = capture;
        occupancy->captured_streams += adds_stream;
        occupancy->captured_waits += adds_wait;
        *waits = (weir_captured_waits_t){gpu, waits->count + adds_wait, capture, queue};
    }
    pthread_mutex_unlock(&permit_mutex);
    if (!fits)
        return weir_fail(
            WEIR_ERR_LIMIT,
            "%s: at most %u graphs, or branches of graphs, may be able to wait at once "
            "on this GPU; destroy some, or capture several calls in one graph",
            function, limit);
    return adds_stream ? queue->ops->call_after_graph(queue, forget_graph, occupancy) : WEIR_OK;
}

void weir_occupancy_forget(weir_captured_waits_t *waits)
{
    if (waits->count)
        occupancies[waits->gpu->index].captured_waits -= waits->count;
    waits->count = 0;
}
