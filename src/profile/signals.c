/*
 * A launcher or a batch system ends a failed job's ranks with a signal. A handler may do next to
 * nothing, so a thread reports, and then lets the signal take its course.
 */
#include "profile/signals.h"

#include "base/sizes.h"
#include "base/thread.h"
#include "profile/profile.h"

#include <semaphore.h>
#include <signal.h>
#include <unistd.h>

static sem_t has_come;
static atomic_int caught;
static pid_t own_process;

static void note_signal(int number)
{
    if (getpid() != own_process) { /* a child has no such thread */
        (void)raise(number);
        return;
    }
    caught = number;
    sem_post(&has_come);
}

static void *report_and_end(void *unused)
{
    while (sem_wait(&has_come) != 0)
        continue;
    weir_profile_report_failure();
    kill(own_process, caught);
    return unused;
}

weir_status_t weir_profile_catch_signals(void)
{
    static const int numbers[] = {SIGTERM, SIGINT};
    const struct sigaction once = {.sa_handler = note_signal,
                                   .sa_flags = (int)(SA_RESETHAND | SA_RESTART)};
    pthread_t thread;
    own_process = getpid();
    sem_init(&has_come, 0, 0);
    WEIR_TRY(weir_thread_start("weir-profile", report_and_end, NULL, &thread));
    pthread_detach(thread);
    for (size_t i = 0; i < WEIR_COUNT_OF(numbers); i++) {
        struct sigaction before;
        if (sigaction(numbers[i], NULL, &before) == 0 && before.sa_handler == SIG_DFL)
            sigaction(numbers[i], &once, NULL);
    }
    return WEIR_OK;
}
