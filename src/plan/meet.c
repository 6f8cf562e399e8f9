/*
 * The ranks of a new plan find out, without a collective, whether their neighbours count on them.
 *
 * Each sends its neighbours a hello, and waits for one from each. Until the plan's one agreement
 * has ended, it answers a hello from any other rank with an empty one. That agreement ends only
 * once all ranks have entered it, so no hello goes unanswered. This is the nonblocking consensus
 * (NBX) of sparse exchanges.
 */
#include "plan/plan.h"

#include <stdlib.h>

struct weir_neighbour {
    int rank;
    bool has_sent_hello;
    weir_plan_conn_t *to, *from; /* either may be NULL */
};

static int compare_ranks(const void *left, const void *right)
{
    return ((const weir_neighbour_t *)left)->rank - ((const weir_neighbour_t *)right)->rank;
}

/* How a plan's kernels wait depends on who shares the GPU. A local rank that has opened none yet
 * may be about to, and will have done so when it answers. */
static bool may_yet_share_gpu(const weir_plan_t *plan, int rank)
{
    const weir_process_t *process = weir_comm_peer(plan->child.comm, rank)->process;
    return plan->gpu && weir_header_of(process)->gpu_count == 0;
}

weir_status_t weir_plan_list_neighbours(weir_plan_t *plan)
{
    const weir_comm_t *comm = plan->child.comm;
    const size_t locals = (size_t)weir_comm_peer(comm, 0)->group->local_count;
    weir_neighbour_t *list = calloc(plan->conn_count + locals, sizeof *list);
    if (!list)
        return weir_fail_memory("a plan");
    size_t count = 0;
    for (weir_plan_conn_t *conn = plan->conns; conn < plan->conns + plan->conn_count; conn++)
        list[count++] = (weir_neighbour_t){
            .rank = conn->peer, .to = conn->sends ? conn : NULL, .from = conn->sends ? NULL : conn};
    weir_for_each_local_rank (rank, comm)
        if (may_yet_share_gpu(plan, rank))
            list[count++].rank = rank;
    qsort(list, count, sizeof *list, compare_ranks);
    weir_neighbour_t *last = NULL;
    for (const weir_neighbour_t *entry = list; entry < list + count; entry++) {
        if (!last || last->rank != entry->rank) {
            last = &list[plan->meeting.count++];
            *last = *entry;
        }
        last->to = entry->to ? entry->to : last->to;
        last->from = entry->from ? entry->from : last->from;
    }
    plan->meeting.neighbours = list;
    return WEIR_OK;
}

static void send_hello(const weir_plan_t *plan, const weir_neighbour_t *neighbour)
{
    const weir_plan_am_t hello = {.kind = WEIR_PLAN_AM_HELLO,
                                  .has_failed = !plan->meeting.neighbours,
                                  .sends = neighbour->to ? neighbour->to->shape_count : 0,
                                  .receives = neighbour->from ? neighbour->from->shape_count : 0};
    weir_child_send(&plan->child, neighbour->rank, &hello, sizeof hello);
}

void weir_plan_receive_hello(weir_plan_t *plan, int source, const weir_plan_am_t *hello)
{
    weir_meeting_t *meeting = &plan->meeting;
    const weir_neighbour_t stranger = {.rank = source};
    weir_neighbour_t *neighbour = meeting->count
                                      ? bsearch(&stranger, meeting->neighbours, meeting->count,
                                                sizeof stranger, compare_ranks)
                                      : NULL;
    if (!neighbour) {
        send_hello(plan, &stranger);
        return;
    }
    neighbour->has_sent_hello = true;
    meeting->has_peer_failed |= hello->has_failed;
    if (neighbour->to)
        neighbour->to->peers_shape_count = hello->receives;
    if (neighbour->from)
        neighbour->from->peers_shape_count = hello->sends;
}

static bool has_sent_hello_or_aborted(void *arg)
{
    const weir_plan_t *plan = arg;
    return plan->meeting.neighbours[plan->meeting.awaited].has_sent_hello ||
           !weir_comm_is_open(plan->child.comm);
}

weir_status_t weir_plan_meet(weir_plan_t *plan)
{
    weir_meeting_t *meeting = &plan->meeting;
    if (!meeting->neighbours) /* it has failed, and only answers */
        return WEIR_OK;
    weir_progress_lock();
    for (size_t i = 0; i < meeting->count; i++)
        send_hello(plan, &meeting->neighbours[i]);
    for (; meeting->awaited < meeting->count; meeting->awaited++) {
        weir_child_set_waiting(&plan->child, true,
                               (uint32_t)meeting->neighbours[meeting->awaited].rank);
        weir_progress_wait(has_sent_hello_or_aborted, plan);
    }
    weir_child_set_waiting(&plan->child, false, 0);
    const weir_status_t status = weir_error_raise(&plan->child.comm->failure);
    weir_progress_unlock();
    return status;
}

void weir_plan_end_meeting(weir_plan_t *plan)
{
    weir_progress_lock();
    free(plan->meeting.neighbours);
    plan->meeting = (weir_meeting_t){0};
    weir_progress_unlock();
}
