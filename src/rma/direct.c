/* What this rank's CPU or a kernel does for an access, in the order of any stream. */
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
    weir_put_cmd_t put;
    bool is_sent, is_followed;
    weir_indirect_launch_t indirect;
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
    } else if (access->kind != WEIR_WAIT) {
        weir_word_update(work->target, weir_signal_op(access->kind, access->bytes), access->value);
    } else if (!has_value(work)) {
        weir_progress_lock();
        weir_progress_wait_without_cuda(is_wait_over, work);
        weir_window_end_wait(work->window);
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

static bool has_sent(void *arg)
{
    work_t *work = arg;
    weir_window_note_wait(work->window, work->put.peer);
    return !weir_comm_is_open(work->window->child.comm) || work->is_sent ||
           (work->is_sent = weir_window_send_put(work->window, &work->put, work->access.buf));
}

static weir_status_t send_put(work_t *work)
{
    weir_progress_lock();
    weir_progress_wait_without_cuda(has_sent, work);
    weir_window_end_wait(work->window);
    work->window->peers[work->put.peer].target->unsent--;
    weir_progress_unlock();
    return WEIR_OK;
}

weir_status_t weir_window_send_on_stream(weir_window_t *window, const weir_put_cmd_t *put,
                                         void *data, weir_stream_t *stream)
{
    work_t work = {.run = send_put, .window = window, .access.buf = data, .put = *put};
    return run_in_order(&work, stream);
}

static weir_status_t settle_cmds(work_t *work)
{
    weir_window_t *window = work->window;
    const int rank = work->access.peer;
    weir_progress_lock();
    weir_progress_wait_without_cuda(weir_window_has_passed_cmds, window);
    weir_window_await_flush(window, rank, weir_window_begin_flush(window, rank, false));
    weir_progress_unlock();
    return WEIR_OK;
}

weir_status_t weir_window_settle_cmds(weir_window_t *window, int rank, weir_stream_t *stream)
{
    work_t work = {.run = settle_cmds, .window = window, .access.peer = rank};
    return run_in_order(&work, stream);
}

/* By a kernel ---------------------------------------------------------------------------------- */

enum { DIRECT, INDIRECT, LANDING };
static weir_function_t functions[] = {[DIRECT] = {.name = "weir_run_window"},
                                      [INDIRECT] = {.name = "weir_run_indirect_window"},
                                      [LANDING] = {.name = "weir_run_landing"}};
WEIR_MODULE(functions)

const weir_function_t *const weir_landing_kernel = &functions[LANDING];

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
    const weir_kernel_t kernel = {&functions[DIRECT], blocks,
                                  WEIR_BLOCK_THREADS, launch,
                                  sizeof *launch,     waits ? WEIR_NEXT_ONE_BLOCK : WEIR_NEXT_ANY};
    return waits ? weir_occupancy_launch(gpu, queue, &kernel) : queue->ops->launch(queue, &kernel);
}

static bool pushes_or_lands(const weir_indirect_launch_t *indirect)
{
    for (unsigned i = 0; i < indirect->launch.count; i++)
        if (indirect->launch.ops[i].pushed)
            return true;
    return indirect->landing.queue && has_wait(&indirect->launch);
}

/* A copy never waits, so its grid may fill the GPU. A push may wait. */
static weir_status_t launch_on(const weir_window_t *window, const weir_indirect_launch_t *indirect,
                               weir_queue_t *queue)
{
    enum { BLOCKS_A_PROCESSOR = 4 };
    if (pushes_or_lands(indirect))
        return weir_occupancy_launch(window->gpu, queue,
                                     &(weir_kernel_t){&functions[INDIRECT], 1, WEIR_BLOCK_THREADS,
                                                      indirect, sizeof *indirect,
                                                      WEIR_NEXT_ONE_BLOCK});
    const weir_window_launch_t *launch = &indirect->launch;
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
    const bool waits = has_wait(&work->indirect.launch);
    weir_queue_t queue = window->queue;
    weir_device_t *device = window->gpu->device;
    if (waits)
        WEIR_TRY(device->ops->create_queue(device, &queue));
    weir_status_t status = launch_on(window, &work->indirect, &queue);
    if (status == WEIR_OK && !work->is_followed)
        status = queue.ops->sync(&queue);
    if (waits)
        queue.ops->destroy(&queue);
    return status;
}

weir_status_t weir_window_by_kernel(weir_window_t *window, weir_indirect_launch_t *indirect,
                                    weir_stream_t *stream, bool is_followed)
{
    indirect->launch.wait_ctx =
        weir_gpu_wait_ctx(window->gpu, ((const weir_window_page_t *)(void *)window->page.at)->spin);
    indirect->page = window->page.address;
    indirect->cmds_pushed = window->cmds_pushed;
    indirect->landing = window->landing;
    if (stream && stream->gpu)
        return launch_on(window, indirect, &stream->queue);
    work_t work = {.run = run_on_own_queue,
                   .window = window,
                   .is_followed = is_followed && !stream,
                   .indirect = *indirect};
    return run_in_order(&work, stream);
}
