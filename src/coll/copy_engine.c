/*
 * Loading Weir's kernels waits for those that the program is running. So until the GPU has been
 * found idle, the caller of a blocking collective stands in for the exec kernel, and makes its
 * copies with the copy engine.
 */
#include "coll/team.h"

static bool has_copies_or_is_over(void *arg)
{
    const weir_team_t *team = arg;
    return !team->is_running || (weir_comm_is_open(team->child.comm) &&
                                 !weir_exec_queue_has_issued_all(&team->res->exec_queue));
}

static weir_status_t make_copy(weir_queue_t *queue, const weir_command_t *copy)
{
    WEIR_TRY(queue->ops->copy(queue, copy->to, copy->from, copy->bytes));
    return queue->ops->sync(queue);
}

void weir_coll_run_by_copy_engine(weir_team_t *team, const weir_collective_t *call,
                                  const weir_span_t *spans)
{
    weir_comm_t *comm = team->child.comm;
    weir_exec_queue_t *exec_queue = &team->res->exec_queue;
    weir_team_start_without_kernel(team, call, spans);
    for (;;) {
        weir_progress_wait(has_copies_or_is_over, team);
        if (!weir_comm_is_open(comm) || weir_exec_queue_has_issued_all(exec_queue))
            return;
        const weir_command_t copy = exec_queue->queue[exec_queue->first++];
        weir_progress_unlock();
        const weir_status_t status = make_copy(&team->res->queue, &copy);
        weir_progress_lock();
        weir_comm_check(comm, status);
        exec_queue->copied_bytes += copy.bytes;
    }
}
