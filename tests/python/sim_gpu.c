/*
 * Makes a libweir on the simulated GPU, which is also the CUDA driver that the bindings load.
 * sim_cupy.py calls the rest.
 */
#include "sim/memory.h"
#include "sim/sim.h"

#include <stdlib.h>

typedef struct {
    void (*fn)(void *);
    void *arg;
} user_object_t;

static const weir_device_ops_t *ops;

__attribute__((constructor)) static void install_sim(void)
{
    ops = sim_ops(1);
    weir_device_install(ops);
}

/* The simulated GPU has one queue for all its streams. */
static weir_queue_t any_queue(void)
{
    weir_queue_t queue;
    if (ops->wrap_queue(NULL, &queue) != WEIR_OK)
        abort();
    return queue;
}

int sim_synchronize(void)
{
    weir_queue_t queue = any_queue();
    return queue.ops->sync(&queue);
}

int cuCtxGetDevice(int *device)
{
    *device = sim_current_gpu();
    return 0;
}

int cuStreamGetCaptureInfo_v2(void *stream, int *status, uint64_t *id, void **graph, void *nodes,
                              size_t *node_count)
{
    uint64_t capture = 0;
    weir_queue_t queue = any_queue();
    queue.ops->get_capture(&queue, &capture);
    *status = capture != 0;
    *graph = capture ? stream : NULL;
    return id || nodes || node_count;
}

int cuUserObjectCreate(user_object_t **object, void *arg, void (*fn)(void *), unsigned references,
                       unsigned flags)
{
    *object = references == 1 && flags == 1 ? malloc(sizeof **object) : NULL;
    if (*object)
        **object = (user_object_t){fn, arg};
    return !*object;
}

/* The flag moves the caller's reference. */
int cuGraphRetainUserObject(void *graph, user_object_t *object, unsigned count, unsigned flags)
{
    weir_queue_t queue = any_queue();
    const user_object_t moved = *object;
    free(object);
    return !graph || count != 1 || flags != 1 ||
           queue.ops->call_after_graph(&queue, moved.fn, moved.arg) != WEIR_OK;
}
