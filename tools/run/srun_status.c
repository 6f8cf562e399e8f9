#include "srun_status.h"

#include "command.h"
#include "complain.h"

#include <fcntl.h>
#include <regex.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

/* A read of the pipe's whole capacity never splits one of srun's messages. */
enum { PIPE_BYTES = 1 << 16 };

/* Ends with the first status that srun reports, or 0. */
static _Noreturn void relay_from(int fd)
{
    static char text[PIPE_BYTES + 1];
    regex_t report;
    regcomp(&report, "srun: error: .*: Exited with exit code ([0-9]+)$",
            REG_EXTENDED | REG_NEWLINE);
    int status = 0;
    for (ssize_t length = 0; (length = read(fd, text, PIPE_BYTES)) > 0;) {
        text[length] = '\0';
        (void)!fwrite(text, 1, length, stderr);
        regmatch_t match[2];
        if (!status && regexec(&report, text, COUNT_OF(match), match, 0) == 0)
            status = (int)strtol(text + match[1].rm_so, NULL, 10);
    }
    _exit(status);
}

srun_relay_t srun_relay_start(void)
{
    int ends[2];
    pid_t pid = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
    if (pid < 0)
        fail(EXIT_FAILURE, "cannot start a process: %m");
    close(ends[pid == 0]);
    if (pid == 0)
        relay_from(ends[0]);
    return (srun_relay_t){pid, ends[1]};
}

int srun_relay_finish(srun_relay_t relay, int status)
{
    close(relay.fd);
    int first = 0;
    waitpid(relay.pid, &first, 0);
    bool is_hidden = status == EXIT_SIGNALLED + SIGTERM || status == EXIT_SIGNALLED + SIGKILL;
    return is_hidden && WIFEXITED(first) && WEXITSTATUS(first) ? WEXITSTATUS(first) : status;
}
