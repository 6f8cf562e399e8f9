#include "supervise.h"

#include "command.h"
#include "complain.h"
#include "launcher.h"
#include "srun_status.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SRUN_GRACE_SECONDS = 10 };

static const int passed_on[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};

/* A signal that is ignored, as under nohup, stays so. */
static sigset_t signals_to_watch(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigaddset(&signals, SIGALRM);
    for (size_t i = 0; i < COUNT_OF(passed_on); i++) {
        struct sigaction action;
        if (sigaction(passed_on[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&signals, passed_on[i]);
    }
    return signals;
}

static pid_t start(const words_t *command, const sigset_t *mask, int error_fd)
{
    pid_t child = fork();
    if (child < 0)
        fail(EXIT_FAILURE, "cannot start '%s': %m", command->items[0]);
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGTERM);
        sigprocmask(SIG_SETMASK, mask, NULL);
        dup2(error_fd, STDERR_FILENO);
        command_become(command, STDERR_FILENO);
    }
    return child;
}

/* The ranks are to hear of the end, so that they can write a profile or a checkpoint. But srun
 * passes on only SIGINT, and Hydra no SIGHUP: they kill the ranks instead. */
static int gentle_form(int number, bool is_srun)
{
    if (number == SIGUSR1 || number == SIGUSR2)
        return number;
    return is_srun ? SIGINT : number == SIGHUP ? SIGTERM : number;
}

/* Launchers differ in their status after a signal, and some report success. */
int supervise(const words_t *command)
{
    sigset_t signals = signals_to_watch();
    sigset_t mask;
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    sigprocmask(SIG_BLOCK, &signals, &mask);
    bool is_srun = launcher_is_srun(command->items[0]);
    srun_relay_t relay = is_srun ? srun_relay_start() : (srun_relay_t){.fd = STDERR_FILENO};
    pid_t child = start(command, &mask, relay.fd);
    int ending_signal = 0;
    int status = 0;
    while (waitpid(child, &status, WNOHANG) == 0) {
        siginfo_t info;
        int number = sigwaitinfo(&signals, &info);
        if (number < 0 || number == SIGCHLD)
            continue;
        if (number == SIGALRM) {
            ending_signal = ending_signal ?: number;
            kill(child, SIGTERM);
            continue;
        }
        /* The terminal has signalled the launcher too, which takes a second Ctrl-C for haste. */
        if (number == SIGHUP || info.si_code != SI_KERNEL)
            kill(child, gentle_form(number, is_srun));
        if (is_srun && gentle_form(number, is_srun) != number && !ending_signal)
            alarm(SRUN_GRACE_SECONDS);
        if (number != SIGUSR1 && number != SIGUSR2)
            ending_signal = number;
    }
    if (!ending_signal && WIFSIGNALED(status))
        ending_signal = WTERMSIG(status);
    status = is_srun ? srun_relay_finish(relay, WEXITSTATUS(status)) : WEXITSTATUS(status);
    return ending_signal ? EXIT_SIGNALLED + ending_signal : status;
}
