#include "engine/room.h"

#include "base/sizes.h"
#include "engine/program.h"

#include <pthread.h>

typedef struct {
    _Atomic(const void *) stream;
    unsigned holders; /* a stream may have been wrapped several times */
} seat_t;

static struct {
    seat_t seats[WEIR_MOST_TURNS];
    unsigned turns_taken;
} rooms[WEIR_MOST_GPUS];

/* A launch may block while it is held, but only behind calls that came first. */
static pthread_mutex_t turn_mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t seat_mutex = PTHREAD_MUTEX_INITIALIZER;

static const void *identify(const weir_queue_t *queue)
{
    static _Thread_local char this_thread;
    return queue->is_per_thread ? &this_thread : queue->handle;
}

/* How many streams may hold such a kernel, and another behind it that has started early. */
static unsigned count_places(const weir_gpu_t *gpu, const weir_kernel_t *kernel,
                             unsigned kept_blocks)
{
    const uint64_t blocks = kept_blocks * weir_divide_up(kernel->threads, WEIR_BLOCK_THREADS) +
                            WEIR_MOST_BLOCKS_STARTED_EARLY;
    return (unsigned)weir_clamp(weir_gpu_share_of_blocks(gpu, gpu->rivals) / blocks, 1,
                                WEIR_MOST_TURNS);
}

static bool is_seated(const weir_gpu_t *gpu, const weir_queue_t *queue, unsigned places)
{
    const unsigned seat = queue->seat;
    return seat && seat <= places && rooms[gpu->index].seats[seat - 1].stream == identify(queue);
}

static void stand_up(const weir_gpu_t *gpu, weir_queue_t *queue)
{
    if (queue->seat)
        rooms[gpu->index].seats[queue->seat - 1].holders--;
    queue->seat = 0;
}

/* The stream's own among the first `places`, or else the first free one. */
static bool take_seat(const weir_gpu_t *gpu, weir_queue_t *queue, unsigned places)
{
    seat_t *seats = rooms[gpu->index].seats;
    seat_t *own = NULL;
    seat_t *vacant = NULL;
    pthread_mutex_lock(&seat_mutex);
    for (seat_t *seat = seats + places; seat-- > seats;)
        if (!seat->holders)
            vacant = seat;
        else if (seat->stream == identify(queue))
            own = seat;
    /* A queue that stands for many streams keeps its seat for the first of them. */
    seat_t *taken = queue->seat && queue->seat <= places ? NULL : own ? own : vacant;
    if (taken) {
        stand_up(gpu, queue);
        taken->stream = identify(queue);
        taken->holders++;
        queue->seat = (unsigned)(taken - seats) + 1;
    }
    pthread_mutex_unlock(&seat_mutex);
    return taken || own;
}

weir_status_t weir_room_launch(const weir_gpu_t *gpu, weir_queue_t *queue,
                               const weir_kernel_t *kernel, unsigned kept_blocks)
{
    const unsigned places = count_places(gpu, kernel, kept_blocks);
    /* Weir's own queues serve calls that block their thread, and those have no order. */
    if (!queue->is_programs || is_seated(gpu, queue, places))
        return queue->ops->launch(queue, kernel);
    bool is_capturing = false;
    WEIR_TRY(queue->ops->is_capturing(queue, &is_capturing));
    if (is_capturing || take_seat(gpu, queue, places))
        return queue->ops->launch(queue, kernel);
    pthread_mutex_lock(&turn_mutex);
    const weir_status_t status =
        queue->ops->launch_in_turn(queue, kernel, rooms[gpu->index].turns_taken++ % places);
    pthread_mutex_unlock(&turn_mutex);
    return status;
}

weir_status_t weir_room_launch_touches(const weir_gpu_t *gpu, weir_queue_t *queue,
                                       const weir_window_launch_t *launch, unsigned blocks)
{
    const weir_kernel_t kernel = {WEIR_KERNEL_WINDOW, blocks,         WEIR_BLOCK_THREADS, launch,
                                  sizeof *launch,     WEIR_GRID_PLAIN};
    for (unsigned i = 0; i < launch->count; i++)
        if (launch->touches[i].kind == WEIR_WAIT)
            return weir_room_launch(gpu, queue, &kernel, blocks);
    return queue->ops->launch(queue, &kernel);
}

void weir_room_leave(const weir_gpu_t *gpu, weir_queue_t *queue)
{
    pthread_mutex_lock(&seat_mutex);
    stand_up(gpu, queue);
    pthread_mutex_unlock(&seat_mutex);
}
