#include "progress/progress.h"

#include "base/lock.h"
#include "base/settings.h"
#include "bootstrap/thread_level.h"

#include <semaphore.h>

typedef enum { THREAD_POLLING, THREAD_BESIDE_MPI, THREAD_NAPPING, THREAD_DORMANT } thread_state_t;

static struct {
    _Alignas(128) weir_lock_t lock;
    weir_progress_hooks_t hooks;
    void (*idle_hook)(void);
    weir_link_t groups, retired_groups, callbacks, passive, cuda_work;
    weir_error_t failure;
    long pending, busy_polls, comms;
    atomic_long captures;
    unsigned waiters;
    bool running, has_cuda_thread, cuda_work_signalled;
    bool is_polling_net;  /* some thread is, without the lock */
    bool was_called;      /* since the progress thread last polled */
    bool is_watchdog_due; /* and left to a caller */
    thread_state_t state;
    struct {
        bool is_transport;
        atomic_bool has_programs_comm;
        long bans;
        atomic_uint calls, calls_begun; /* of the program's */
        bool has_helped;                /* the progress thread, during the last of those */
    } mpi;
    pthread_t progress_thread, cuda_thread;
    sem_t cuda_work_posted, has_started;
} progress;

static _Thread_local bool is_cuda_thread, is_in_mpi_hook;

/* The lock ------------------------------------------------------------------------------------- */

void weir_progress_lock(void)
{
    weir_lock(&progress.lock);
    progress.was_called = true;
}

static bool must_busy_poll(void)
{
    return progress.busy_polls || progress.captures || !weir_list_is_empty(&progress.cuda_work) ||
           progress.failure.status;
}

static bool is_busy(void)
{
    weir_list_for_each (link, &progress.groups)
        if (weir_peer_group_is_sending(weir_container_of(link, weir_peer_group_t, link)))
            return true;
    return progress.pending || !weir_list_is_empty(&progress.callbacks);
}

bool weir_progress_is_left_to_callers(void)
{
    return progress.mpi.bans && progress.mpi.is_transport && !progress.mpi.has_programs_comm;
}

static bool has_backlog(void)
{
    weir_list_for_each (link, &progress.groups)
        if (weir_container_of(link, weir_peer_group_t, link)->backlog_count)
            return true;
    return false;
}

static bool is_thread_needed(void)
{
    if (weir_progress_is_left_to_callers())
        return progress.state == THREAD_DORMANT && has_backlog();
    return must_busy_poll() || (progress.state == THREAD_DORMANT && is_busy());
}

void weir_progress_unlock(void)
{
    bool wake = progress.state != THREAD_POLLING && !progress.waiters && is_thread_needed();
    if (wake)
        progress.state = THREAD_POLLING;
    weir_unlock(&progress.lock);
    if (wake)
        weir_process_wake(weir_own_process());
}

/* Work ----------------------------------------------------------------------------------------- */

void weir_progress_add_group(weir_peer_group_t *group)
{
    weir_list_append(&progress.groups, &group->link);
    progress.mpi.is_transport |= group->net && weir_settings.net == WEIR_NET_MPI;
}

const weir_link_t *weir_progress_groups(void)
{
    return &progress.groups;
}

void weir_progress_check(weir_status_t status)
{
    weir_error_keep(&progress.failure, status);
}

void weir_progress_count_pending(int change)
{
    progress.pending += change;
}

void weir_progress_count_busy_poll(int change)
{
    progress.busy_polls += change;
}

void weir_progress_count_comms(int change)
{
    progress.comms += change;
}

void weir_progress_cb_add(weir_progress_cb_t *cb)
{
    if (!weir_link_is_listed(&cb->link))
        weir_list_append(&progress.callbacks, &cb->link);
}

void weir_progress_cb_add_passive(weir_progress_cb_t *cb)
{
    weir_list_append(&progress.passive, &cb->link);
}

void weir_progress_set_busy_poll(bool *counted, bool wants_busy_poll)
{
    progress.busy_polls += wants_busy_poll - *counted;
    *counted = wants_busy_poll;
}

static void forget_capture(void *unused)
{
    (void)unused;
    progress.captures--;
}

weir_status_t weir_progress_stay_up_for_capture(weir_queue_t *queue)
{
    progress.captures++;
    weir_process_wake(weir_own_process());
    return queue->ops->call_after_graph(queue, forget_capture, NULL);
}

void weir_cuda_work_post(weir_cuda_work_t *work)
{
    if (!weir_link_is_listed(&work->link))
        weir_list_append(&progress.cuda_work, &work->link);
}

/* A callback may remove any other, so the list is rotated up to a sentinel, not walked. */
static bool poll_callbacks(weir_link_t *callbacks)
{
    static weir_link_t sentinel;
    bool moved = false;
    weir_list_append(callbacks, &sentinel);
    for (weir_link_t *link; (link = weir_list_pop(callbacks)) != &sentinel;) {
        weir_progress_cb_t *cb = weir_container_of(link, weir_progress_cb_t, link);
        weir_list_append(callbacks, link);
        moved |= cb->poll(cb);
    }
    return moved;
}

/* Polling for a second message delays the first by a round of the transport's progress. So it is
 * done only if the last poll found a message too. */
static bool poll_net(weir_peer_group_t *group, bool is_waiter)
{
    bool moved = false;
    weir_status_t status = WEIR_OK;
    int left = group->is_streaming ? WEIR_MOST_AMS_PER_POLL : 1;
    progress.is_polling_net = true;
    progress.waiters += is_waiter;
    do {
        weir_net_received_t received;
        weir_unlock(&progress.lock);
        status = weir_net_progress(group->net, &received, &moved);
        weir_lock(&progress.lock); /* the others may be waiting for what it has received */
        weir_progress_check(status);
        group->is_streaming = received.data;
        if (received.data)
            weir_am_dispatch(&group->peers[received.rank], received.data, received.bytes);
    } while (group->is_streaming && status == WEIR_OK && --left);
    progress.waiters -= is_waiter;
    progress.is_polling_net = false;
    return moved;
}

static inline bool poll_all(bool is_waiter)
{
    bool moved = false;
    weir_list_for_each (link, &progress.groups) {
        weir_peer_group_t *group = weir_container_of(link, weir_peer_group_t, link);
        moved |= weir_peer_group_poll(group);
        if (group->net && !progress.is_polling_net &&
            !(weir_progress_is_left_to_callers() && is_cuda_thread))
            moved |= poll_net(group, is_waiter);
    }
    if (!weir_list_is_empty(&progress.callbacks))
        moved |= poll_callbacks(&progress.callbacks);
    if (!weir_list_is_empty(&progress.passive))
        moved |= poll_callbacks(&progress.passive);
    if (progress.is_watchdog_due) {
        progress.is_watchdog_due = false;
        progress.hooks.watchdog();
    }
    if (progress.failure.status != WEIR_OK) {
        progress.hooks.fail(weir_error_raise(&progress.failure));
        progress.failure.status = WEIR_OK;
    }
    return moved;
}

bool weir_progress_poll(void)
{
    return poll_all(false);
}

void weir_progress_do_cuda_work(void)
{
    for (weir_link_t *link; (link = weir_list_pop(&progress.cuda_work));) {
        weir_cuda_work_t *work = weir_container_of(link, weir_cuda_work_t, link);
        work->run(work);
    }
}

static inline void poll_until(bool (*is_over)(void *arg), void *arg, void (*run_cuda_work)(void),
                              void (*idle_hook)(void))
{
    weir_backoff_t backoff = {0};
    for (unsigned polls = 1, rests = 0; !is_over(arg); polls++) {
        if (poll_all(true))
            backoff = (weir_backoff_t){0};
        run_cuda_work();
        if (is_over(arg))
            return;
        /* Backing off and relocking cost several polls, and would delay a message. */
        if (polls % WEIR_POLLS_PER_UNLOCK && backoff.polls && !backoff.idle_since &&
            !weir_lock_is_wanted(&progress.lock))
            continue;
        /* Counted only here: while CUDA work blocks this thread, the progress thread must poll. */
        progress.waiters++;
        weir_unlock(&progress.lock);
        const unsigned period =
            backoff.idle_since ? WEIR_YIELDS_PER_IDLE_HOOK : WEIR_SPINS_PER_IDLE_HOOK;
        if (idle_hook && ++rests % period == 0 && !is_cuda_thread)
            idle_hook();
        weir_backoff(&backoff);
        weir_lock_after_others(&progress.lock);
        progress.waiters--;
    }
}

void weir_progress_wait(bool (*is_over)(void *arg), void *arg)
{
    poll_until(is_over, arg, weir_progress_do_cuda_work, progress.idle_hook);
}

/* MPICH aborts if a thread is in the MPI when MPI_Finalize begins. */
static void await_net_poll(void)
{
    for (weir_backoff_t backoff = {0}; progress.is_polling_net; weir_lock(&progress.lock)) {
        weir_unlock(&progress.lock);
        weir_backoff(&backoff);
    }
}

void weir_progress_rest_thread(void)
{
    progress.waiters++;
    await_net_poll();
}

void weir_progress_leave_net_if_unused(void)
{
    if (!progress.comms)
        await_net_poll();
}

void weir_progress_call_while_waiting(void (*fn)(void))
{
    progress.idle_hook = fn;
}

/* Sharing the MPI with the program ------------------------------------------------------------- */

void weir_progress_count_bans(int change)
{
    progress.mpi.bans += change;
    if (change > 0 && !weir_net_is_in_call())
        await_net_poll();
}

weir_status_t weir_progress_note_programs_comm(void)
{
    if (weir_progress_is_left_to_callers())
        WEIR_TRY(weir_thread_level_check());
    progress.mpi.has_programs_comm = true;
    return WEIR_OK;
}

bool weir_progress_has_programs_comm(void)
{
    return progress.mpi.has_programs_comm;
}

/* The MPI may be running for Weir, in a thread that holds one of the two locks. */
static bool enter_from_mpi(void)
{
    if (is_in_mpi_hook || weir_net_is_in_call() || !weir_lock_try(&progress.lock))
        return false;
    return is_in_mpi_hook = true;
}

static void leave_to_mpi(void)
{
    is_in_mpi_hook = false;
    weir_progress_unlock();
}

static bool poll_and_do_cuda_work(void)
{
    const bool moved = poll_all(false);
    weir_progress_do_cuda_work();
    return moved;
}

bool weir_progress_poll_from_mpi(void)
{
    if (!enter_from_mpi())
        return false;
    const bool moved = poll_and_do_cuda_work();
    leave_to_mpi();
    return moved;
}

/* Local senders wake the progress thread. Other nodes cannot, and waking it here would slow a short
 * call, so that is done only if it was needed last time. */
bool weir_progress_enter_mpi(void)
{
    if (!enter_from_mpi())
        return false;
    const bool needs_help = is_busy() || weir_progress_is_left_to_callers();
    const bool wakes = needs_help && progress.mpi.has_helped;
    progress.mpi.has_helped = false;
    if (needs_help) {
        progress.mpi.calls++;
        progress.mpi.calls_begun++;
        weir_process_wakeup(weir_own_process())->listening++;
        poll_and_do_cuda_work();
    }
    leave_to_mpi();
    if (wakes)
        weir_process_wake(weir_own_process());
    return needs_help;
}

void weir_progress_leave_mpi(void)
{
    weir_process_wakeup(weir_own_process())->listening--;
    progress.mpi.calls--;
}

/* Threads -------------------------------------------------------------------------------------- */

bool weir_progress_is_in_call(void)
{
    return !is_cuda_thread;
}

static void *run_cuda_thread(void *unused)
{
    (void)unused;
    is_cuda_thread = true;
    for (bool running = true; running;) {
        sem_wait(&progress.cuda_work_posted);
        weir_progress_lock();
        progress.cuda_work_signalled = false;
        weir_progress_do_cuda_work();
        running = progress.running;
        weir_progress_unlock();
    }
    return NULL;
}

static void signal_cuda_thread(void)
{
    if (weir_list_is_empty(&progress.cuda_work) || progress.cuda_work_signalled)
        return;
    if (!progress.has_cuda_thread) {
        weir_status_t status =
            weir_thread_start("weir-cuda", run_cuda_thread, NULL, &progress.cuda_thread);
        weir_progress_check(status);
        progress.has_cuda_thread = status == WEIR_OK;
        if (!progress.has_cuda_thread)
            return;
    }
    progress.cuda_work_signalled = true;
    sem_post(&progress.cuda_work_posted);
}

static _Thread_local bool is_programs_thread;

void weir_progress_note_programs_thread(void)
{
    is_programs_thread = true;
}

void weir_progress_wait_without_cuda(bool (*is_over)(void *arg), void *arg)
{
    poll_until(is_over, arg, signal_cuda_thread, is_programs_thread ? progress.idle_hook : NULL);
}

typedef struct {
    weir_backoff_t backoff;
    uint64_t moved_at;
    unsigned quiet_ticks;
    unsigned mpi_call; /* the program's, which the thread first saw at `mpi_call_seen_at` */
    uint64_t mpi_call_seen_at;
} pace_t;

/* A ban yields once the program has sat in one call of the MPI's for long, since the ranks that it
 * waits for may be waiting for Weir. */
static bool must_keep_out(pace_t *pace)
{
    if (!weir_progress_is_left_to_callers())
        return false;
    if (!progress.mpi.calls || pace->mpi_call != progress.mpi.calls_begun) {
        pace->mpi_call = progress.mpi.calls_begun;
        pace->mpi_call_seen_at = weir_now();
        return true;
    }
    return weir_now() - pace->mpi_call_seen_at <
           (is_busy() ? WEIR_BAN_IN_BUSY_CALL : WEIR_BAN_IN_IDLE_CALL);
}

static bool poll_own_node(void)
{
    bool moved = false;
    weir_list_for_each (link, &progress.groups)
        moved |= weir_peer_group_poll(weir_container_of(link, weir_peer_group_t, link));
    return moved;
}

/* Sends that have returned must reach the node's ranks while the program computes. */
static thread_state_t push_under_ban(pace_t *pace)
{
    if (!has_backlog())
        return progress.mpi.calls ? THREAD_NAPPING : THREAD_DORMANT;
    weir_list_for_each (link, &progress.groups)
        if (!progress.waiters &&
            weir_peer_group_push(weir_container_of(link, weir_peer_group_t, link)))
            pace->moved_at = weir_now();
    pace->backoff = (weir_backoff_t){0};
    return weir_now() - pace->moved_at < WEIR_POLL_AFTER_MOVING ? THREAD_POLLING : THREAD_NAPPING;
}

/* Polls unless a caller does, and returns the progress thread's next state. */
static thread_state_t poll_once(pace_t *pace)
{
    if (must_keep_out(pace))
        return push_under_ban(pace);
    if (progress.waiters) {
        *pace = (pace_t){0};
        return THREAD_NAPPING;
    }
    /* With no communicator left, MPI_Finalize may begin at any moment, so keep out of the MPI. */
    if (progress.comms || must_busy_poll() || is_busy() ? weir_progress_poll() : poll_own_node()) {
        pace->backoff = (weir_backoff_t){0};
        pace->moved_at = weir_now();
        pace->quiet_ticks = 0;
        progress.mpi.has_helped |= progress.mpi.calls != 0;
    }
    signal_cuda_thread();
    if (must_busy_poll())
        return THREAD_POLLING;
    pace->backoff = (weir_backoff_t){0};
    if (!is_busy())
        return ++pace->quiet_ticks > WEIR_QUIET_TICKS ? THREAD_DORMANT : THREAD_NAPPING;
    pace->quiet_ticks = 0;
    if (progress.mpi.calls && !weir_progress_is_left_to_callers())
        return weir_now() - pace->moved_at < WEIR_POLL_BESIDE_MPI ? THREAD_POLLING
                                                                  : THREAD_BESIDE_MPI;
    /* A caller that is busy with small messages takes them itself, and would fight for the lock. */
    const bool is_in_the_way = progress.was_called && weir_list_is_empty(&progress.callbacks);
    progress.was_called = false;
    return !is_in_the_way && weir_now() - pace->moved_at < WEIR_POLL_AFTER_MOVING ? THREAD_POLLING
                                                                                  : THREAD_NAPPING;
}

static void run_watchdog(uint64_t *checked_at)
{
    const uint64_t now = weir_now();
    if (now - *checked_at < WEIR_WATCHDOG_PERIOD)
        return;
    *checked_at = now;
    progress.is_watchdog_due = weir_progress_is_left_to_callers();
    if (!progress.is_watchdog_due)
        progress.hooks.watchdog();
}

static void *run_progress(void *unused)
{
    (void)unused;
    weir_wakeup_t *wakeup = weir_process_wakeup(weir_own_process());
    uint64_t checked_at = weir_now();
    weir_process_begin_life(weir_own_process());
    sem_post(&progress.has_started);
    for (pace_t pace = {0};;) {
        unsigned wakes = wakeup->wakes;
        weir_lock_after_others(&progress.lock);
        if (!progress.running)
            break;
        run_watchdog(&checked_at);
        thread_state_t state = progress.state = poll_once(&pace);
        weir_unlock(&progress.lock);
        uint64_t sleep = state == THREAD_POLLING      ? weir_backoff_step(&pace.backoff)
                         : state == THREAD_BESIDE_MPI ? WEIR_TICK_BESIDE_MPI
                         : state == THREAD_NAPPING    ? WEIR_TICK
                                                      : WEIR_DORMANT_TICK;
        if (sleep) {
            wakeup->asleep = 1;
            weir_futex_wait(&wakeup->wakes, wakes, sleep);
            wakeup->asleep = 0;
        }
    }
    progress.state = THREAD_POLLING; /* so that nobody wakes it */
    weir_unlock(&progress.lock);
    weir_process_end_life(weir_own_process());
    return NULL;
}

weir_status_t weir_progress_start(const weir_progress_hooks_t *hooks)
{
    weir_progress_lock();
    progress.hooks = *hooks;
    sem_init(&progress.cuda_work_posted, 0, 0);
    sem_init(&progress.has_started, 0, 0);
    weir_status_t status =
        weir_thread_start("weir-progress", run_progress, NULL, &progress.progress_thread);
    progress.running = status == WEIR_OK;
    while (progress.running && sem_wait(&progress.has_started) != 0)
        continue; /* a signal came between */
    weir_unlock(&progress.lock);
    return status;
}

static bool groups_are_drained(void *unused)
{
    (void)unused;
    bool drained = true;
    weir_list_for_each (link, &progress.groups)
        drained &= weir_peer_group_drain(weir_container_of(link, weir_peer_group_t, link));
    return drained;
}

static void retire_groups(void)
{
    weir_progress_wait(groups_are_drained, NULL);
    await_net_poll();
    for (weir_link_t *link; (link = weir_list_pop(&progress.groups));)
        weir_list_append(&progress.retired_groups, link);
}

bool weir_progress_retire_groups(void)
{
    weir_progress_lock();
    const bool is_unused = !progress.comms;
    if (is_unused)
        retire_groups();
    weir_progress_unlock();
    return is_unused;
}

bool weir_progress_stop(void)
{
    bool all_live = true;
    weir_progress_lock();
    retire_groups();
    while (weir_list_pop(&progress.callbacks) || weir_list_pop(&progress.passive))
        continue;
    progress.running = false;
    bool has_cuda_thread = progress.has_cuda_thread;
    weir_unlock(&progress.lock);

    weir_process_wake(weir_own_process());
    pthread_join(progress.progress_thread, NULL);
    sem_post(&progress.cuda_work_posted);
    if (has_cuda_thread)
        pthread_join(progress.cuda_thread, NULL);
    /* This late, as closing a network may call CUDA, and CUDA work may use a network. */
    for (weir_link_t *link; (link = weir_list_pop(&progress.retired_groups));) {
        weir_peer_group_t *group = weir_container_of(link, weir_peer_group_t, link);
        all_live &= !group->has_lost_rank;
        weir_peer_group_destroy(group);
    }
    return all_live;
}
