#include "base/thread.h"

#include "base/sizes.h"

#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static atomic_bool is_oversubscribed;
static _Thread_local bool is_own;

static struct timespec to_timespec(uint64_t nanoseconds)
{
    return (struct timespec){(time_t)(nanoseconds / WEIR_SECOND),
                             (long)(nanoseconds % WEIR_SECOND)};
}

uint64_t weir_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * WEIR_SECOND + (uint64_t)now.tv_nsec;
}

void weir_sleep(uint64_t nanoseconds)
{
    struct timespec duration = to_timespec(nanoseconds);
    nanosleep(&duration, NULL);
}

/* Launchers often bind a rank to one core, where a second thread would only run in turns with the
 * first. The kernel cuts the wider mask down to what the job's cgroup allows. */
static void escape_single_core(pthread_t thread)
{
    cpu_set_t cores;
    if (pthread_getaffinity_np(thread, sizeof cores, &cores) != 0 || CPU_COUNT(&cores) > 1)
        return;
    memset(&cores, 0xff, sizeof cores);
    pthread_setaffinity_np(thread, sizeof cores, &cores);
}

typedef struct {
    void *(*run)(void *);
    void *arg;
} start_t;

static void *begin_thread(void *given)
{
    const start_t start = *(start_t *)given;
    free(given);
    is_own = true;
    return start.run(start.arg);
}

bool weir_thread_is_own(void)
{
    return is_own;
}

weir_status_t weir_thread_start(const char *name, void *(*run)(void *), void *arg,
                                pthread_t *thread)
{
    start_t *start = malloc(sizeof *start);
    if (!start)
        return weir_fail_memory("a thread");
    *start = (start_t){run, arg};
    sigset_t blocked;
    sigset_t before;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV); /* a fault should still reach the program's handler */
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    int error = pthread_create(thread, NULL, begin_thread, start);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error) {
        free(start);
        return weir_fail_system("cannot start a thread", error);
    }
    pthread_setname_np(*thread, name);
    escape_single_core(*thread);
    return WEIR_OK;
}

weir_status_t weir_once(weir_once_t *once, weir_status_t (*run)(void))
{
    if (once->is_done)
        return WEIR_OK;
    pthread_mutex_lock(&once->mutex);
    weir_status_t status = once->is_done ? WEIR_OK : run();
    once->is_done = status == WEIR_OK;
    pthread_mutex_unlock(&once->mutex);
    return status;
}

void weir_futex_wait(atomic_uint *word, unsigned expected, uint64_t timeout)
{
    struct timespec duration = to_timespec(timeout);
    syscall(SYS_futex, word, FUTEX_WAIT, expected, &duration, NULL, 0);
}

void weir_futex_wake(atomic_uint *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

static void relax_core(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

uint64_t weir_backoff_step(weir_backoff_t *backoff)
{
    const bool has_core = !atomic_load_explicit(&is_oversubscribed, memory_order_relaxed);
    if (has_core && backoff->polls < WEIR_SPINS_BEFORE_YIELDING) {
        backoff->polls++;
        relax_core();
        return 0;
    }
    uint64_t now = weir_now();
    if (!backoff->idle_since)
        backoff->idle_since = now;
    uint64_t idle = now - backoff->idle_since;
    if (!has_core && idle > WEIR_YIELD_PERIOD)
        return weir_min(idle / WEIR_SLEEP_FRACTION, WEIR_LONGEST_SLEEP);
    sched_yield();
    return 0;
}

void weir_backoff(weir_backoff_t *backoff)
{
    uint64_t duration = weir_backoff_step(backoff);
    if (duration)
        weir_sleep(duration);
}

void weir_backoff_stop_spinning(void)
{
    is_oversubscribed = true;
}
