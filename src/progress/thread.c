/* The progress thread: how often it polls, and its start and end. */
#include "base/counters.h"
#include "progress/state.h"

typedef struct {
    weir_backoff_t backoff;
    uint64_t moved_at;
    unsigned quiet_ticks;
    unsigned mpi_call; /* the program's, which the thread first saw at `mpi_call_seen_at` */
    uint64_t mpi_call_seen_at;
} pace_t;

/* Once the program has sat in one call of the MPI's for long, the thread polls even under a ban, as
 * the ranks that it waits for may be waiting for Weir. Only that call advances the MPI then. */
static bool must_keep_out(pace_t *pace)
{
    if (!weir_progress_is_left_to_callers())
        return false;
    if (!weir_progress.mpi.calls || pace->mpi_call != weir_progress.mpi.calls_begun) {
        pace->mpi_call = weir_progress.mpi.calls_begun;
        pace->mpi_call_seen_at = weir_now();
        return true;
    }
    return weir_now() - pace->mpi_call_seen_at <
           (weir_progress_is_busy() ? WEIR_BAN_IN_BUSY_CALL : WEIR_BAN_IN_IDLE_CALL);
}

static bool poll_own_node(void)
{
    bool moved = false;
    weir_list_for_each (link, &weir_progress.groups)
        moved |= weir_peer_group_poll(weir_container_of(link, weir_peer_group_t, link));
    return moved;
}

/* Sends that have returned must reach the node's ranks while the program computes. */
static thread_state_t push_under_ban(pace_t *pace)
{
    if (!weir_progress_has_backlog())
        return weir_progress.mpi.calls ? THREAD_NAPPING : THREAD_DORMANT;
    weir_list_for_each (link, &weir_progress.groups)
        if (!weir_progress.waiters &&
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
    if (weir_progress.waiters) {
        *pace = (pace_t){0};
        return THREAD_NAPPING;
    }
    /* No rank waits for an eager message to be taken, so that is no help to a call of the MPI's. */
    const uint64_t eager = weir_counters.received[WEIR_PATH_EAGER];
    /* With no communicator left, MPI_Finalize may begin at any moment, so keep out of the MPI. */
    if (weir_progress.comms || weir_progress_must_busy_poll() || weir_progress_is_busy()
            ? weir_progress_poll()
            : poll_own_node()) {
        pace->backoff = (weir_backoff_t){0};
        pace->moved_at = weir_now();
        pace->quiet_ticks = 0;
        weir_progress.mpi.has_helped |=
            weir_progress.mpi.calls && weir_counters.received[WEIR_PATH_EAGER] == eager;
    }
    weir_progress_signal_cuda_thread();
    if (weir_progress_must_busy_poll())
        return THREAD_POLLING;
    pace->backoff = (weir_backoff_t){0};
    if (!weir_progress_is_busy())
        return ++pace->quiet_ticks > WEIR_QUIET_TICKS ? THREAD_DORMANT : THREAD_NAPPING;
    pace->quiet_ticks = 0;
    if (weir_progress.mpi.calls && !weir_progress_is_left_to_callers())
        return weir_now() - pace->moved_at < WEIR_POLL_BESIDE_MPI ? THREAD_POLLING
                                                                  : THREAD_BESIDE_MPI;
    /* A caller that is busy with small messages takes them itself, and would fight for the lock. */
    const bool is_in_the_way =
        weir_progress.was_called && weir_list_is_empty(&weir_progress.callbacks);
    weir_progress.was_called = false;
    return !is_in_the_way && weir_now() - pace->moved_at < WEIR_POLL_AFTER_MOVING ? THREAD_POLLING
                                                                                  : THREAD_NAPPING;
}

static void run_watchdog(uint64_t *checked_at)
{
    const uint64_t now = weir_now();
    if (now - *checked_at <
        WEIR_WATCHDOG_PERIOD + (uint64_t)weir_progress.pending * WEIR_WATCHDOG_PER_OPERATION)
        return;
    *checked_at = now;
    weir_progress.is_watchdog_due = weir_progress_is_left_to_callers();
    if (!weir_progress.is_watchdog_due)
        weir_progress.hooks.watchdog();
}

static void *run_progress(void *unused)
{
    (void)unused;
    weir_wakeup_t *wakeup = weir_process_wakeup(weir_own_process());
    uint64_t checked_at = weir_now();
    weir_process_begin_life(weir_own_process());
    sem_post(&weir_progress.has_started);
    for (pace_t pace = {0};;) {
        unsigned wakes = wakeup->wakes;
        weir_lock_after_others(&weir_progress.lock);
        if (!weir_progress.running)
            break;
        run_watchdog(&checked_at);
        thread_state_t state = weir_progress.state = poll_once(&pace);
        weir_unlock(&weir_progress.lock);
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
    weir_progress.state = THREAD_POLLING; /* so that nobody wakes it */
    weir_unlock(&weir_progress.lock);
    weir_process_end_life(weir_own_process());
    return NULL;
}

weir_status_t weir_progress_start(const weir_progress_hooks_t *hooks)
{
    weir_progress_lock();
    weir_progress.hooks = *hooks;
    sem_init(&weir_progress.cuda_work_posted, 0, 0);
    sem_init(&weir_progress.has_started, 0, 0);
    weir_status_t status =
        weir_thread_start("weir-progress", run_progress, NULL, &weir_progress.progress_thread);
    weir_progress.running = status == WEIR_OK;
    while (weir_progress.running && sem_wait(&weir_progress.has_started) != 0)
        continue; /* a signal came between */
    weir_unlock(&weir_progress.lock);
    return status;
}

static bool groups_are_drained(void *unused)
{
    (void)unused;
    bool drained = true;
    weir_list_for_each (link, &weir_progress.groups)
        drained &= weir_peer_group_drain(weir_container_of(link, weir_peer_group_t, link));
    return drained;
}

static void retire_groups(void)
{
    weir_progress_wait(groups_are_drained, NULL);
    weir_progress_await_net_poll();
    for (weir_link_t *link; (link = weir_list_pop(&weir_progress.groups));)
        weir_list_append(&weir_progress.retired_groups, link);
}

bool weir_progress_retire_groups(void)
{
    weir_progress_lock();
    const bool is_unused = !weir_progress.comms;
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
    while (weir_list_pop(&weir_progress.callbacks) || weir_list_pop(&weir_progress.passive))
        continue;
    weir_progress.running = false;
    bool has_cuda_thread = weir_progress.has_cuda_thread;
    weir_unlock(&weir_progress.lock);

    weir_process_wake(weir_own_process());
    pthread_join(weir_progress.progress_thread, NULL);
    sem_post(&weir_progress.cuda_work_posted);
    if (has_cuda_thread)
        pthread_join(weir_progress.cuda_thread, NULL);
    /* This late, as closing a network may call CUDA, and CUDA work may use a network. */
    for (weir_link_t *link; (link = weir_list_pop(&weir_progress.retired_groups));) {
        weir_peer_group_t *group = weir_container_of(link, weir_peer_group_t, link);
        all_live &= !group->has_lost_rank;
        weir_peer_group_destroy(group);
    }
    return all_live;
}
