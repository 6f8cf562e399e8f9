#include "deadline.h"

#include "complain.h"
#include "driver.h"
#include "watchdog.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

enum { ABORT_SECONDS = 3, KERNEL_EXIT_MICROSECONDS = 200000 };

/* The thread that ends the job keeps the lock, which stops the other. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static step_t current = {.what = "starting"};
static watchdog_t *watchdog;
static int own_rank;
static int deadline;

static double seconds_of(const step_t *step)
{
    return step->seconds + MAX(step->patience, 1) * deadline;
}

/* Aborting Weir lets its kernels end, so that none is left spinning on the GPU. Either abort may
 * hang too, and then the alarm kills this process. */
static _Noreturn void end_job(const char *cause)
{
    alarm(ABORT_SECONDS);
    complain("FAILED on rank %d, %s: %s.%s%s", own_rank, current.what, cause,
             current.remedy ? " " : "", current.remedy ?: "");
    if (current.comm)
        weir_comm_abort(current.comm);
    usleep(KERNEL_EXIT_MICROSECONDS);
    int has_started = 0;
    int has_ended = 0;
    MPI_Initialized(&has_started);
    MPI_Finalized(&has_ended);
    if (has_started && !has_ended)
        MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    _exit(EXIT_FAILURE);
}

static void expire(void *unused)
{
    (void)unused;
    char cause[64];
    pthread_mutex_lock(&lock);
    snprintf(cause, sizeof cause, "it hung for %.0f s", seconds_of(&current));
    end_job(cause);
}

static _Noreturn void fail_step(const char *cause)
{
    pthread_mutex_lock(&lock);
    end_job(cause);
}

void deadline_start(int rank, int seconds)
{
    own_rank = rank;
    deadline = seconds;
    watchdog = watchdog_start(seconds, expire, NULL);
}

void deadline_stop(void)
{
    watchdog_stop(watchdog);
}

void step_begin(step_t step)
{
    pthread_mutex_lock(&lock);
    current = step;
    watchdog_set(watchdog, seconds_of(&step));
    pthread_mutex_unlock(&lock);
}

void step_require(weir_status_t status)
{
    if (status != WEIR_OK)
        fail_step(weir_last_error());
}

void step_require_cuda(int result)
{
    if (result != 0)
        fail_step(driver_error(result));
}
