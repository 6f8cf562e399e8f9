#include "engine/progress.h"

#include "base/thread.h"
#include "engine/segment.h"

#include <semaphore.h>

enum { QUIET_TICKS = 50, POLLS_A_REST = 4, RESTS_A_SIDE_CALL = 32, YIELDS_A_SIDE_CALL = 4 };
#define TICK WEIR_MILLISECOND
#define DORMANT_TICK (250 * WEIR_MILLISECOND) /* other nodes cannot wake the thread */
#define WATCH_PERIOD (200 * WEIR_MILLISECOND)
#define POLL_AFTER_MOVING (100 * WEIR_MICROSECOND)

typedef enum { THREAD_POLLING, THREAD_NAPPING, THREAD_DORMANT } thread_state_t;

static struct {
    _Alignas(128) atomic_bool locked;
    atomic_uint contenders;
    weir_engine_hooks_t hooks;
    void (*side_call)(void);
    weir_link_t channels, tasks, watched, chores;
    weir_error_t failure;
    long pending, urgent, comms;
    atomic_long captures;
    unsigned waiters;
    bool running, has_chore_thread, chores_signalled;
    bool was_called; /* since the thread's last turn */
    thread_state_t state;
    pthread_t progress_thread, chore_thread;
    sem_t chores_posted, has_started;
} engine;

/* The lock ----------------------------------------------------------------------------------- */

static bool try_lock(void)
{
    return !atomic_load_explicit(&engine.locked, memory_order_relaxed) &&
           !atomic_exchange_explicit(&engine.locked, true, memory_order_acquire);
}

static void release(void)
{
    atomic_store_explicit(&engine.locked, false, memory_order_release);
}

__attribute__((noinline)) static void contend(void)
{
    engine.contenders++;
    for (weir_backoff_t backoff = {0}; !try_lock();)
        weir_backoff(&backoff);
    engine.contenders--;
}

void weir_engine_lock(void)
{
    if (!try_lock())
        contend();
    engine.was_called = true;
}

/* For polling loops, which would otherwise take the lock back before any caller got it. */
static void lock_after_callers(void)
{
    for (weir_backoff_t backoff = {0};
         atomic_load_explicit(&engine.contenders, memory_order_relaxed) || !try_lock();)
        weir_backoff(&backoff);
}

static bool is_urgent(void)
{
    return engine.urgent || engine.captures || !weir_list_is_empty(&engine.chores) ||
           engine.failure.status;
}

static bool is_busy(void)
{
    weir_list_for_each (link, &engine.channels)
        if (weir_channel_is_sending(weir_container_of(link, weir_channel_t, link)))
            return true;
    return engine.pending || !weir_list_is_empty(&engine.tasks);
}

void weir_engine_unlock(void)
{
    bool wake = engine.state != THREAD_POLLING && !engine.waiters &&
                (is_urgent() || (engine.state == THREAD_DORMANT && is_busy()));
    if (wake)
        engine.state = THREAD_POLLING;
    release();
    if (wake)
        weir_process_wake(weir_own_process());
}

/* Work --------------------------------------------------------------------------------------- */

void weir_engine_add_channel(weir_channel_t *channel)
{
    weir_list_append(&engine.channels, &channel->link);
}

const weir_link_t *weir_engine_channels(void)
{
    return &engine.channels;
}

void weir_engine_check(weir_status_t status)
{
    weir_error_keep(&engine.failure, status);
}

void weir_engine_count_pending(int change)
{
    engine.pending += change;
}

void weir_engine_count_urgent(int change)
{
    engine.urgent += change;
}

void weir_engine_count_comms(int change)
{
    engine.comms += change;
}

void weir_task_activate(weir_task_t *task)
{
    if (!weir_link_is_listed(&task->link))
        weir_list_append(&engine.tasks, &task->link);
}

void weir_task_watch(weir_task_t *task)
{
    weir_list_append(&engine.watched, &task->link);
}

void weir_engine_set_urgent(bool *counted, bool is_urgent)
{
    engine.urgent += is_urgent - *counted;
    *counted = is_urgent;
}

static void forget_capture(void *unused)
{
    (void)unused;
    engine.captures--;
}

weir_status_t weir_engine_stay_up_for_capture(weir_queue_t *queue)
{
    engine.captures++;
    weir_process_wake(weir_own_process());
    return queue->ops->call_after_graph(queue, forget_capture, NULL);
}

void weir_chore_post(weir_chore_t *chore)
{
    if (!weir_link_is_listed(&chore->link))
        weir_list_append(&engine.chores, &chore->link);
}

/* A task may remove any other, so the list is rotated up to a marker instead of walked. */
static bool poll_tasks(weir_link_t *tasks)
{
    static weir_link_t marker;
    bool moved = false;
    weir_list_append(tasks, &marker);
    for (weir_link_t *link; (link = weir_list_pop(tasks)) != &marker;) {
        weir_task_t *task = weir_container_of(link, weir_task_t, link);
        weir_list_append(tasks, link);
        moved |= task->poll(task);
    }
    return moved;
}

bool weir_engine_poll(void)
{
    bool moved = false;
    weir_list_for_each (link, &engine.channels)
        weir_engine_check(weir_channel_poll(weir_container_of(link, weir_channel_t, link),
                                            engine.hooks.deliver, &moved));
    if (!weir_list_is_empty(&engine.tasks))
        moved |= poll_tasks(&engine.tasks);
    if (!weir_list_is_empty(&engine.watched))
        moved |= poll_tasks(&engine.watched);
    if (engine.failure.status != WEIR_OK) {
        engine.hooks.fail(weir_error_raise(&engine.failure));
        engine.failure.status = WEIR_OK;
    }
    return moved;
}

void weir_engine_do_chores(void)
{
    for (weir_link_t *link; (link = weir_list_pop(&engine.chores));) {
        weir_chore_t *chore = weir_container_of(link, weir_chore_t, link);
        chore->run(chore);
    }
}

static inline void poll_until(bool (*is_over)(void *arg), void *arg, void (*see_to_chores)(void),
                              void (*side_call)(void))
{
    weir_backoff_t backoff = {0};
    for (unsigned polls = 1, rests = 0; !is_over(arg); polls++) {
        if (weir_engine_poll())
            backoff = (weir_backoff_t){0};
        see_to_chores();
        if (is_over(arg))
            return;
        /* Resting and taking the lock back cost several polls, and would delay an arrival. */
        if (polls % POLLS_A_REST && backoff.polls && !backoff.idle_since &&
            !atomic_load_explicit(&engine.contenders, memory_order_relaxed))
            continue;
        /* Counted only here: while a chore blocks this thread, the progress thread must poll. */
        engine.waiters++;
        release();
        if (side_call &&
            ++rests % (backoff.idle_since ? YIELDS_A_SIDE_CALL : RESTS_A_SIDE_CALL) == 0)
            side_call();
        weir_backoff(&backoff);
        lock_after_callers();
        engine.waiters--;
    }
}

void weir_engine_wait(bool (*is_over)(void *arg), void *arg)
{
    poll_until(is_over, arg, weir_engine_do_chores, engine.side_call);
}

void weir_engine_rest_thread(void)
{
    engine.waiters++;
}

void weir_engine_call_while_waiting(void (*fn)(void))
{
    engine.side_call = fn;
}

/* Threads ------------------------------------------------------------------------------------ */

static void *run_chores(void *unused)
{
    (void)unused;
    for (bool running = true; running;) {
        sem_wait(&engine.chores_posted);
        weir_engine_lock();
        engine.chores_signalled = false;
        weir_engine_do_chores();
        running = engine.running;
        weir_engine_unlock();
    }
    return NULL;
}

static void hand_over_chores(void)
{
    if (weir_list_is_empty(&engine.chores) || engine.chores_signalled)
        return;
    if (!engine.has_chore_thread) {
        weir_status_t status =
            weir_thread_start("weir-chores", run_chores, NULL, &engine.chore_thread);
        weir_engine_check(status);
        engine.has_chore_thread = status == WEIR_OK;
        if (!engine.has_chore_thread)
            return;
    }
    engine.chores_signalled = true;
    sem_post(&engine.chores_posted);
}

static _Thread_local bool is_programs_thread;

void weir_engine_note_programs_thread(void)
{
    is_programs_thread = true;
}

void weir_engine_wait_without_cuda(bool (*is_over)(void *arg), void *arg)
{
    poll_until(is_over, arg, hand_over_chores, is_programs_thread ? engine.side_call : NULL);
}

typedef struct {
    weir_backoff_t backoff;
    uint64_t moved_at;
    unsigned quiet_ticks;
} pace_t;

static bool poll_own_node(void)
{
    bool moved = false;
    weir_list_for_each (link, &engine.channels) {
        const weir_channel_t *channel = weir_container_of(link, weir_channel_t, link);
        for (int i = 0; i < channel->local_count; i++)
            moved |= weir_peer_poll(channel->locals[i], engine.hooks.deliver);
    }
    return moved;
}

/* Polls unless a caller does, and decides what the thread does next. */
static thread_state_t take_turn(pace_t *pace)
{
    if (engine.waiters) {
        *pace = (pace_t){0};
        return THREAD_NAPPING;
    }
    /* With no communicator left, MPI_Finalize may begin at any moment, so keep out of the MPI. */
    if (engine.comms || is_urgent() || is_busy() ? weir_engine_poll() : poll_own_node())
        *pace = (pace_t){.moved_at = weir_now()};
    hand_over_chores();
    if (is_urgent())
        return THREAD_POLLING;
    pace->backoff = (weir_backoff_t){0};
    if (!is_busy())
        return ++pace->quiet_ticks > QUIET_TICKS ? THREAD_DORMANT : THREAD_NAPPING;
    pace->quiet_ticks = 0;
    /* A caller that is busy with small messages takes them itself, and would fight for the lock. */
    const bool is_in_the_way = engine.was_called && weir_list_is_empty(&engine.tasks);
    engine.was_called = false;
    return !is_in_the_way && weir_now() - pace->moved_at < POLL_AFTER_MOVING ? THREAD_POLLING
                                                                             : THREAD_NAPPING;
}

static void keep_watch(uint64_t *watched_at)
{
    const uint64_t now = weir_now();
    if (now - *watched_at < WATCH_PERIOD)
        return;
    *watched_at = now;
    engine.hooks.watch();
}

static void *run_progress(void *unused)
{
    (void)unused;
    weir_doorbell_t *doorbell = weir_process_doorbell(weir_own_process());
    uint64_t watched_at = weir_now();
    weir_process_begin_life(weir_own_process());
    sem_post(&engine.has_started);
    for (pace_t pace = {0};;) {
        unsigned rings = doorbell->rings;
        lock_after_callers();
        if (!engine.running)
            break;
        keep_watch(&watched_at);
        thread_state_t state = engine.state = take_turn(&pace);
        release();
        uint64_t sleep = state == THREAD_POLLING   ? weir_backoff_step(&pace.backoff)
                         : state == THREAD_NAPPING ? TICK
                                                   : DORMANT_TICK;
        if (sleep) {
            doorbell->asleep = 1;
            weir_futex_wait(&doorbell->rings, rings, sleep);
            doorbell->asleep = 0;
        }
    }
    engine.state = THREAD_POLLING; /* so that nobody wakes it */
    release();
    weir_process_end_life(weir_own_process());
    return NULL;
}

weir_status_t weir_engine_start(const weir_engine_hooks_t *hooks)
{
    weir_engine_lock();
    engine.hooks = *hooks;
    sem_init(&engine.chores_posted, 0, 0);
    sem_init(&engine.has_started, 0, 0);
    weir_status_t status =
        weir_thread_start("weir-progress", run_progress, NULL, &engine.progress_thread);
    engine.running = status == WEIR_OK;
    while (engine.running && sem_wait(&engine.has_started) != 0)
        continue; /* a signal came between */
    release();
    return status;
}

static bool channels_are_drained(void *unused)
{
    (void)unused;
    bool drained = true;
    weir_list_for_each (link, &engine.channels)
        drained &= weir_channel_drain(weir_container_of(link, weir_channel_t, link));
    return drained;
}

bool weir_engine_stop(void)
{
    bool all_live = true;
    weir_engine_lock();
    weir_engine_wait(channels_are_drained, NULL);
    for (weir_link_t *link; (link = weir_list_pop(&engine.channels));) {
        weir_channel_t *channel = weir_container_of(link, weir_channel_t, link);
        all_live &= !channel->has_lost_rank;
        weir_channel_destroy(channel);
    }
    while (weir_list_pop(&engine.tasks) || weir_list_pop(&engine.watched))
        continue;
    engine.running = false;
    bool has_chore_thread = engine.has_chore_thread;
    release();

    weir_process_wake(weir_own_process());
    pthread_join(engine.progress_thread, NULL);
    sem_post(&engine.chores_posted);
    if (has_chore_thread)
        pthread_join(engine.chore_thread, NULL);
    return all_live;
}
