/* Accesses to memory that this rank has mapped, by the CPU or a kernel, on any stream. */
#include "base/sizes.h"
#include "gpu/kernel/block.h"
#include "gpu/module.h"
#include "gpu/occupancy.h"
#include "rma/window.h"

#include <stdlib.h>
#include <weir/detail/protocol.h>

typedef struct work {
    weir_status_t (*run)(struct work *work);
    weir_window_t *window;
    weir_access_t access;
    char *target;
    weir_window_launch_t launch;
} work_t;

static void call_back(void *arg)
{
    work_t *work = arg;
    weir_child_end_callback(&work->window->child, work->run(work));
    free(work);
}

static weir_status_t run_in_order(work_t *work, weir_stream_t *stream)
{
    if (!stream)
        return work->run(work);
    work_t *copy = malloc(sizeof *copy);
    if (!copy)
        return weir_fail_memory("an access");
    *copy = *work;
    weir_status_t status = weir_child_defer(&work->window->child, &stream->queue, call_back, copy);
    if (status != WEIR_OK)
        free(copy);
    return status;
}

/* By the CPU ----------------------------------------------------------------------------------- */

static bool has_value(const work_t *work)
{
    return weir_word_is(work->target, work->access.bytes, work->access.compare, work->access.value);
}

/* Another thread's wait on the window may have ended, and stopped the watchdog's timer. */
static bool is_wait_over(void *arg)
{
    const work_t *work = arg;
    weir_comm_child_t *child = &work->window->child;
    if (!child->is_waiting)
        weir_child_set_waiting(child, true, (uint32_t)(work->access.offset / 4));
    return has_value(work) || !weir_comm_is_open(child->comm);
}

static weir_status_t run_on_cpu(work_t *work)
{
    const weir_access_t *access = &work->access;
    if (access->kind == WEIR_PUT) {
        memmove(work->target, access->buf, access->bytes);
    } else if (access->kind == WEIR_GET) {
        memmove(access->buf, work->target, access->bytes);
    } else if (access->kind == WEIR_SIGNAL) {
        weir_word_set(work->target, access->bytes, access->value);
    } else if (!has_value(work)) {
        weir_progress_lock();
        weir_progress_wait_without_cuda(is_wait_over, work);
        weir_child_set_waiting(&work->window->child, false, 0);
        weir_progress_unlock();
    }
    return WEIR_OK;
}

weir_status_t weir_window_by_cpu(weir_window_t *window, const weir_access_t *access, char *target,
                                 weir_stream_t *stream)
{
    work_t work = {.run = run_on_cpu, .window = window, .access = *access, .target = target};
    return run_in_order(&work, stream);
}

static weir_status_t settle_cmds(work_t *work)
{
    weir_request_t *echo = NULL;
    weir_progress_lock();
    weir_progress_wait_without_cuda(weir_window_has_passed_cmds, work->window);
    weir_window_ask_for_echo(work->window, work->access.peer, &echo);
    weir_progress_wait_without_cuda(weir_internal_msg_finish, &echo);
    weir_progress_unlock();
    return WEIR_OK;
}

weir_status_t weir_window_settle_cmds(weir_window_t *window, int rank, weir_stream_t *stream)
{
    work_t work = {.run = settle_cmds, .window = window, .access.peer = rank};
    return run_in_order(&work, stream);
}

/* By a kernel ---------------------------------------------------------------------------------- */

static weir_function_t functions[] = {{.name = "weir_run_window"}};
WEIR_MODULE(functions)

static bool has_wait(const weir_window_launch_t *launch)
{
    for (unsigned i = 0; i < launch->count; i++)
        if (launch->ops[i].kind == WEIR_WAIT)
            return true;
    return false;
}

weir_status_t weir_rma_launch(weir_gpu_t *gpu, weir_queue_t *queue,
                              const weir_window_launch_t *launch, unsigned blocks)
{
    const bool waits = has_wait(launch);
    const weir_kernel_t kernel = {functions,          blocks,
                                  WEIR_BLOCK_THREADS, launch,
                                  sizeof *launch,     waits ? WEIR_NEXT_ONE_BLOCK : WEIR_NEXT_ANY};
    return waits ? weir_occupancy_launch(gpu, queue, &kernel) : queue->ops->launch(queue, &kernel);
}

/* A copy never waits, so its grid may fill the GPU. */
static weir_status_t launch_on(const weir_window_t *window, const weir_window_launch_t *launch,
                               weir_queue_t *queue)
{
    enum { BLOCKS_A_PROCESSOR = 4 };
    const uint64_t bytes = launch->ops[0].bytes;
    const uint64_t most = (uint64_t)BLOCKS_A_PROCESSOR * window->gpu->device->processors;
    const uint64_t blocks =
        bytes > WEIR_LONE_BLOCK_BYTES ? weir_min(weir_divide_up(bytes, WEIR_PAGE_BYTES), most) : 1;
    return weir_rma_launch(window->gpu, queue, launch, (unsigned)blocks);
}

/* A wait may depend on another thread's access, so each wait gets a queue of its own. */
static weir_status_t run_on_own_queue(work_t *work)
{
    weir_window_t *window = work->window;
    const bool waits = has_wait(&work->launch);
    weir_queue_t queue = window->queue;
    weir_device_t *device = window->gpu->device;
    if (waits)
        WEIR_TRY(device->ops->create_queue(device, &queue));
    weir_status_t status = launch_on(window, &work->launch, &queue);
    if (status == WEIR_OK)
        status = queue.ops->sync(&queue);
    if (waits)
        queue.ops->destroy(&queue);
    return status;
}

weir_status_t weir_window_by_kernel(weir_window_t *window, weir_window_launch_t *launch,
                                    weir_stream_t *stream)
{
    launch->wait_ctx =
        weir_gpu_wait_ctx(window->gpu, ((const weir_window_page_t *)(void *)window->page.at)->spin);
    if (stream && stream->gpu)
        return launch_on(window, launch, &stream->queue);
    work_t work = {.run = run_on_own_queue, .window = window, .launch = *launch};
    return run_in_order(&work, stream);
}
