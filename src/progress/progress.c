#include "base/settings.h"
#include "progress/state.h"

weir_progress_t weir_progress;

static _Thread_local bool is_cuda_thread;

/* The lock ------------------------------------------------------------------------------------- */

void weir_progress_lock(void)
{
    weir_lock(&weir_progress.lock);
    weir_progress.was_called = true;
}

bool weir_progress_must_busy_poll(void)
{
    return weir_progress.busy_polls || weir_progress.captures ||
           !weir_list_is_empty(&weir_progress.cuda_work) || weir_progress.failure.status;
}

bool weir_progress_is_busy(void)
{
    weir_list_for_each (link, &weir_progress.groups)
        if (weir_peer_group_is_sending(weir_container_of(link, weir_peer_group_t, link)))
            return true;
    return weir_progress.pending || !weir_list_is_empty(&weir_progress.callbacks);
}

bool weir_progress_is_left_to_callers(void)
{
    return weir_net_has_ban && weir_progress.mpi.is_transport;
}

bool weir_progress_has_backlog(void)
{
    weir_list_for_each (link, &weir_progress.groups)
        if (weir_container_of(link, weir_peer_group_t, link)->backlog_count)
            return true;
    return false;
}

static bool is_thread_needed(void)
{
    if (weir_progress_is_left_to_callers())
        return weir_progress.state == THREAD_DORMANT && weir_progress_has_backlog();
    return weir_progress_must_busy_poll() ||
           (weir_progress.state == THREAD_DORMANT && weir_progress_is_busy());
}

void weir_progress_unlock(void)
{
    bool wake =
        weir_progress.state != THREAD_POLLING && !weir_progress.waiters && is_thread_needed();
    if (wake)
        weir_progress.state = THREAD_POLLING;
    weir_unlock(&weir_progress.lock);
    if (wake)
        weir_process_wake(weir_own_process());
}

/* Work ----------------------------------------------------------------------------------------- */

void weir_progress_add_group(weir_peer_group_t *group)
{
    weir_list_append(&weir_progress.groups, &group->link);
    weir_progress.mpi.is_transport |= group->net && weir_settings.net == WEIR_NET_MPI;
}

const weir_link_t *weir_progress_groups(void)
{
    return &weir_progress.groups;
}

void weir_progress_check(weir_status_t status)
{
    weir_error_keep(&weir_progress.failure, status);
}

void weir_progress_count_pending(int change)
{
    weir_progress.pending += change;
}

void weir_progress_count_busy_poll(int change)
{
    weir_progress.busy_polls += change;
}

void weir_progress_count_comms(int change)
{
    weir_progress.comms += change;
}

void weir_progress_cb_add(weir_progress_cb_t *cb)
{
    if (!weir_link_is_listed(&cb->link))
        weir_list_append(&weir_progress.callbacks, &cb->link);
}

void weir_progress_cb_add_passive(weir_progress_cb_t *cb)
{
    weir_list_append(&weir_progress.passive, &cb->link);
}

void weir_progress_set_busy_poll(bool *counted, bool wants_busy_poll)
{
    weir_progress.busy_polls += wants_busy_poll - *counted;
    *counted = wants_busy_poll;
}

static void forget_capture(void *unused)
{
    (void)unused;
    weir_progress.captures--;
}

weir_status_t weir_progress_stay_up_for_capture(weir_queue_t *queue)
{
    weir_progress.captures++;
    weir_process_wake(weir_own_process());
    return queue->ops->call_after_graph(queue, forget_capture, NULL);
}

void weir_cuda_work_post(weir_cuda_work_t *work)
{
    if (!weir_link_is_listed(&work->link))
        weir_list_append(&weir_progress.cuda_work, &work->link);
}

/* A callback may remove any other, so the list is rotated up to a sentinel, not walked. */
static bool poll_callbacks(weir_link_t *callbacks, size_t most)
{
    static weir_link_t sentinel;
    bool moved = false;
    weir_list_append(callbacks, &sentinel);
    for (weir_link_t *link; most-- && (link = weir_list_pop(callbacks)) != &sentinel;) {
        weir_progress_cb_t *cb = weir_container_of(link, weir_progress_cb_t, link);
        weir_list_append(callbacks, link);
        moved |= cb->poll(cb);
    }
    weir_list_remove(&sentinel);
    return moved;
}

/* Polling for a second message delays the first by a round of the transport's progress. So it is
 * done only if the last poll found a message too. */
static bool poll_net(weir_peer_group_t *group, bool is_waiter)
{
    bool moved = false;
    weir_status_t status = WEIR_OK;
    int left = group->is_streaming ? WEIR_MOST_AMS_PER_POLL : 1;
    weir_progress.is_polling_net = true;
    weir_progress.waiters += is_waiter;
    do {
        weir_net_received_t received;
        weir_unlock(&weir_progress.lock);
        status = weir_net_progress(group->net, &received, &moved);
        weir_lock(&weir_progress.lock); /* the others may be waiting for what it has received */
        weir_progress_check(status);
        group->is_streaming = received.data;
        if (received.data)
            weir_am_dispatch(&group->peers[received.rank], received.data, received.bytes);
    } while (group->is_streaming && status == WEIR_OK && --left);
    weir_progress.waiters -= is_waiter;
    weir_progress.is_polling_net = false;
    return moved;
}

static inline bool poll_all(bool is_waiter, bool is_brief)
{
    const size_t most = is_brief ? WEIR_CALLBACKS_PER_BRIEF_POLL : SIZE_MAX;
    bool moved = false;
    weir_list_for_each (link, &weir_progress.groups) {
        weir_peer_group_t *group = weir_container_of(link, weir_peer_group_t, link);
        moved |= weir_peer_group_poll(group);
        if (group->net && !weir_progress.is_polling_net &&
            !(weir_progress_is_left_to_callers() && is_cuda_thread))
            moved |= poll_net(group, is_waiter);
    }
    if (!weir_list_is_empty(&weir_progress.callbacks))
        moved |= poll_callbacks(&weir_progress.callbacks, most);
    if (!weir_list_is_empty(&weir_progress.passive))
        moved |= poll_callbacks(&weir_progress.passive, most);
    if (weir_progress.is_watchdog_due) {
        weir_progress.is_watchdog_due = false;
        weir_progress.hooks.watchdog();
    }
    if (weir_progress.failure.status != WEIR_OK) {
        weir_progress.hooks.fail(weir_error_raise(&weir_progress.failure));
        weir_progress.failure.status = WEIR_OK;
    }
    return moved;
}

bool weir_progress_poll(void)
{
    return poll_all(false, false);
}

void weir_progress_poll_briefly(void)
{
    poll_all(false, true);
}

void weir_progress_do_cuda_work(void)
{
    for (weir_link_t *link; (link = weir_list_pop(&weir_progress.cuda_work));) {
        weir_cuda_work_t *work = weir_container_of(link, weir_cuda_work_t, link);
        work->run(work);
    }
}

static inline void poll_until(bool (*is_over)(void *arg), void *arg, void (*run_cuda_work)(void),
                              void (*idle_hook)(void))
{
    weir_backoff_t backoff = {0};
    for (unsigned polls = 1, rests = 0; !is_over(arg); polls++) {
        if (poll_all(true, !backoff.idle_since))
            backoff = (weir_backoff_t){0};
        run_cuda_work();
        if (is_over(arg))
            return;
        /* Backing off and relocking cost several polls, and would delay a message. */
        if (polls % WEIR_POLLS_PER_UNLOCK && backoff.polls && !backoff.idle_since &&
            !weir_lock_is_wanted(&weir_progress.lock))
            continue;
        /* Counted only here: while CUDA work blocks this thread, the progress thread must poll. */
        weir_progress.waiters++;
        weir_unlock(&weir_progress.lock);
        const unsigned period =
            backoff.idle_since ? WEIR_YIELDS_PER_IDLE_HOOK : WEIR_SPINS_PER_IDLE_HOOK;
        if (idle_hook && ++rests % period == 0 && !is_cuda_thread)
            idle_hook();
        weir_backoff(&backoff);
        weir_lock_after_others(&weir_progress.lock);
        weir_progress.waiters--;
    }
}

void weir_progress_wait(bool (*is_over)(void *arg), void *arg)
{
    poll_until(is_over, arg, weir_progress_do_cuda_work, weir_progress.idle_hook);
}

/* MPICH aborts if a thread is in the MPI when MPI_Finalize begins. */
void weir_progress_await_net_poll(void)
{
    for (weir_backoff_t backoff = {0}; weir_progress.is_polling_net;
         weir_lock(&weir_progress.lock)) {
        weir_unlock(&weir_progress.lock);
        weir_backoff(&backoff);
    }
}

void weir_progress_rest_thread(void)
{
    weir_progress.waiters++;
    weir_progress_await_net_poll();
}

void weir_progress_leave_net_if_unused(void)
{
    if (!weir_progress.comms)
        weir_progress_await_net_poll();
}

void weir_progress_call_while_waiting(void (*fn)(void))
{
    weir_progress.idle_hook = fn;
}

/* The thread for CUDA work --------------------------------------------------------------------- */

bool weir_progress_is_in_call(void)
{
    return !is_cuda_thread;
}

static void *run_cuda_thread(void *unused)
{
    (void)unused;
    is_cuda_thread = true;
    for (bool running = true; running;) {
        sem_wait(&weir_progress.cuda_work_posted);
        weir_progress_lock();
        weir_progress.cuda_work_signalled = false;
        weir_progress_do_cuda_work();
        running = weir_progress.running;
        weir_progress_unlock();
    }
    return NULL;
}

void weir_progress_signal_cuda_thread(void)
{
    if (weir_list_is_empty(&weir_progress.cuda_work) || weir_progress.cuda_work_signalled)
        return;
    if (!weir_progress.has_cuda_thread) {
        weir_status_t status =
            weir_thread_start("weir-cuda", run_cuda_thread, NULL, &weir_progress.cuda_thread);
        weir_progress_check(status);
        weir_progress.has_cuda_thread = status == WEIR_OK;
        if (!weir_progress.has_cuda_thread)
            return;
    }
    weir_progress.cuda_work_signalled = true;
    sem_post(&weir_progress.cuda_work_posted);
}

static _Thread_local bool is_programs_thread;

void weir_progress_note_programs_thread(void)
{
    is_programs_thread = true;
}

void weir_progress_wait_without_cuda(bool (*is_over)(void *arg), void *arg)
{
    poll_until(is_over, arg, weir_progress_signal_cuda_thread,
               is_programs_thread ? weir_progress.idle_hook : NULL);
}
