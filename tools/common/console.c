#include "console.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define LAUNCHERS "*[(]@(mpiexec*|mpirun*|orterun|prterun|hydra_pmi_proxy)[)] *"

/* The parent of a launcher's process, or 0 if the process is no launcher. */
static long parent_of_launcher(long process)
{
    char text[256];
    snprintf(text, sizeof text, "/proc/%ld/stat", process);
    FILE *file = fopen(text, "r");
    if (!file)
        return 0;
    bool is_launcher = fgets(text, sizeof text, file) && !fnmatch(LAUNCHERS, text, FNM_EXTMATCH);
    (void)fclose(file);
    return is_launcher ? strtol(strrchr(text, ')') + strlen(") S"), NULL, 10) : 0;
}

static bool writes_to_terminal(long process)
{
    char path[64];
    char target[64] = "";
    snprintf(path, sizeof path, "/proc/%ld/fd/%d", process, STDERR_FILENO);
    return readlink(path, target, sizeof target - 1) > 0 &&
           !fnmatch("/dev/@(pts/|tty)*", target, FNM_EXTMATCH);
}

/* A launcher gives its ranks pipes, so only its own standard error tells who is watching. */
bool stderr_reaches_terminal(void)
{
    long process = getppid();
    for (long parent; (parent = parent_of_launcher(process)); process = parent)
        if (writes_to_terminal(process))
            return true;
    return isatty(STDERR_FILENO);
}

bool is_own_output(const char *path)
{
    struct stat named;
    struct stat own;
    bool is_own = false;
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        is_own |= stat(path, &named) == 0 && fstat(fd, &own) == 0 && named.st_dev == own.st_dev &&
                  named.st_ino == own.st_ino;
    return is_own;
}
