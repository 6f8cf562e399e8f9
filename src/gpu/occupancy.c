#include "gpu/occupancy.h"

#include "base/sizes.h"

#include <pthread.h>

typedef struct {
    _Atomic(const void *) stream;
    unsigned holders; /* a stream may have been wrapped several times */
} permit_t;

static struct {
    permit_t permits[WEIR_MOST_PERMITS];
    unsigned serialized;
} occupancies[WEIR_MOST_GPUS];

/* A launch may block with this mutex held, but only behind calls that came first. */
static pthread_mutex_t serial_mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t permit_mutex = PTHREAD_MUTEX_INITIALIZER;

static const void *identify(const weir_queue_t *queue)
{
    static _Thread_local char this_thread;
    return queue->is_per_thread ? &this_thread : queue->handle;
}

/* How many streams can each have such a kernel resident, and the next one started early. */
static unsigned count_permits(const weir_gpu_t *gpu, const weir_kernel_t *kernel,
                              unsigned kept_blocks)
{
    const uint64_t blocks = kept_blocks * weir_divide_up(kernel->threads, WEIR_BLOCK_THREADS) +
                            WEIR_MOST_BLOCKS_STARTED_EARLY;
    return (unsigned)weir_clamp(weir_gpu_share_of_blocks(gpu, gpu->rivals) / blocks, 1,
                                WEIR_MOST_PERMITS);
}

static bool has_permit(const weir_gpu_t *gpu, const weir_queue_t *queue, unsigned limit)
{
    const unsigned permit = queue->permit;
    return permit && permit <= limit &&
           occupancies[gpu->index].permits[permit - 1].stream == identify(queue);
}

static void return_permit(const weir_gpu_t *gpu, weir_queue_t *queue)
{
    if (queue->permit)
        occupancies[gpu->index].permits[queue->permit - 1].holders--;
    queue->permit = 0;
}

/* Takes the stream's own permit among the first `limit`, or else the first free one. */
static bool take_permit(const weir_gpu_t *gpu, weir_queue_t *queue, unsigned limit)
{
    permit_t *permits = occupancies[gpu->index].permits;
    permit_t *own = NULL;
    permit_t *vacant = NULL;
    pthread_mutex_lock(&permit_mutex);
    for (permit_t *permit = permits + limit; permit-- > permits;)
        if (!permit->holders)
            vacant = permit;
        else if (permit->stream == identify(queue))
            own = permit;
    /* A per-thread queue stands for many streams, and keeps its permit for the first. */
    permit_t *taken = queue->permit && queue->permit <= limit ? NULL : own ? own : vacant;
    if (taken) {
        return_permit(gpu, queue);
        taken->stream = identify(queue);
        taken->holders++;
        queue->permit = (unsigned)(taken - permits) + 1;
    }
    pthread_mutex_unlock(&permit_mutex);
    return taken || own;
}

weir_status_t weir_occupancy_launch(const weir_gpu_t *gpu, weir_queue_t *queue,
                                    const weir_kernel_t *kernel, unsigned kept_blocks)
{
    const unsigned limit = count_permits(gpu, kernel, kept_blocks);
    /* Weir's own queues serve calls that block their thread, and those have no order. */
    if (!queue->is_programs || has_permit(gpu, queue, limit))
        return queue->ops->launch(queue, kernel);
    bool is_capturing = false;
    WEIR_TRY(queue->ops->is_capturing(queue, &is_capturing));
    if (is_capturing || take_permit(gpu, queue, limit))
        return queue->ops->launch(queue, kernel);
    pthread_mutex_lock(&serial_mutex);
    const weir_status_t status =
        queue->ops->launch_serialized(queue, kernel, occupancies[gpu->index].serialized++ % limit);
    pthread_mutex_unlock(&serial_mutex);
    return status;
}

void weir_occupancy_leave(const weir_gpu_t *gpu, weir_queue_t *queue)
{
    pthread_mutex_lock(&permit_mutex);
    return_permit(gpu, queue);
    pthread_mutex_unlock(&permit_mutex);
}
