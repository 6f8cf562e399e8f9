/*
 * A launcher or a batch system ends a failed job's ranks with a signal. A handler may do next to
 * nothing, so a thread reports, and then lets the signal take its course.
 */
#include "profile/signals.h"

#include "base/sizes.h"
#include "base/thread.h"
#include "profile/profile.h"

#include <errno.h>
#include <semaphore.h>
#include <signal.h>
#include <unistd.h>

/* A launcher kills all ranks once one has ended, so each gives the others this long to report. */
#define GRACE (3 * WEIR_SECOND)

static sem_t has_come;
static atomic_int caught;
static atomic_uint_fast64_t caught_at;
static atomic_bool has_reported;
static pid_t own_process;
static bool has_other_ranks;

static void take_default_action(int number)
{
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    pthread_sigmask(SIG_UNBLOCK, &only, NULL);
    (void)raise(number);
}

/* A signal often comes twice: to the process group, and through the launcher. So only a much later
 * one ends a report that is stuck. */
static void note_signal(int number)
{
    const int program_errno = errno;
    struct sigaction current;
    uint_fast64_t first_at = 0;
    /* A later handler of the program's may call the one that it found. */
    if (sigaction(number, NULL, &current) != 0 || current.sa_handler != note_signal)
        return;
    if (getpid() != own_process) /* a child has no such thread */
        take_default_action(number);
    while (has_reported)
        pause();
    if (atomic_compare_exchange_strong(&caught_at, &first_at, weir_now())) {
        caught = number;
        sem_post(&has_come);
    } else if (weir_now() - first_at > GRACE) {
        take_default_action(number);
    }
    errno = program_errno;
}

static void *report_and_end(void *unused)
{
    while (sem_wait(&has_come) != 0)
        continue;
    weir_profile_report_failure();
    if (has_other_ranks) {
        /* The program's main thread stops in the handler. It could not before, as it may hold a
         * lock that the report needs. */
        has_reported = true;
        kill(own_process, caught);
        weir_sleep(GRACE);
    }
    take_default_action(caught);
    return unused;
}

weir_status_t weir_profile_catch_signals(int ranks)
{
    static const int numbers[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU};
    const struct sigaction note = {.sa_handler = note_signal, .sa_flags = SA_RESTART};
    pthread_t thread;
    own_process = getpid();
    has_other_ranks = ranks > 1;
    sem_init(&has_come, 0, 0);
    WEIR_TRY(weir_thread_start("weir-profile", report_and_end, NULL, &thread));
    pthread_detach(thread);
    for (size_t i = 0; i < WEIR_COUNT_OF(numbers); i++) {
        struct sigaction before;
        if (sigaction(numbers[i], NULL, &before) == 0 && before.sa_handler == SIG_DFL)
            sigaction(numbers[i], &note, NULL);
    }
    return WEIR_OK;
}
