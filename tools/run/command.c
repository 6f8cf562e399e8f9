#include "command.h"

#include "complain.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/wait.h>
#include <unistd.h>

const char *command_own_path(void)
{
    static char path[PATH_MAX];
    if (!realpath("/proc/self/exe", path))
        fail(EXIT_FAILURE, "cannot find its own path: %m");
    return path;
}

const char *command_mpi_layer(void)
{
    const char *prefix = dirname(dirname(text_format("%s", command_own_path())));
    const char *path = text_format("%s/" RUN_LIBRARY_FOLDER "/libweir-mpi.so", prefix);
    const char *in_build_tree = text_format("%s/lib/libweir-mpi.so", prefix);
    if (access(path, R_OK) != 0 && access(in_build_tree, R_OK) == 0)
        return in_build_tree;
    if (access(path, R_OK) != 0)
        fail(EXIT_FAILURE, "--cuda-aware: cannot read '%s': %m", path);
    return path;
}

void command_become(const words_t *command, int error_fd)
{
    const char *name = command->items[0];
    execvp(name, (char **)command->items);
    int cause = errno;
    const char *hint = "";
    if (cause == ENOENT && !strchr(name, '/') && access(name, X_OK) == 0)
        hint = text_format(": write ./%s", name);
    dup2(error_fd, STDERR_FILENO);
    fail(cause == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN, "cannot run '%s': %s%s", name,
         strerror(cause), hint);
}

/* Files stand in for pipes, which a daemon that the command leaves behind would hold open. */
bool command_run(const words_t *command, const char *input, const char **output)
{
    int in = memfd_create("input", MFD_CLOEXEC);
    int out = memfd_create("output", MFD_CLOEXEC);
    if (in < 0 || out < 0 || pwrite(in, input, strlen(input), 0) < 0)
        fail(EXIT_FAILURE, "cannot run '%s': %m", command->items[0]);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, in, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, out, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, out, STDERR_FILENO);
    pid_t child = 0;
    int status = -1;
    int cause =
        posix_spawnp(&child, command->items[0], &actions, NULL, (char **)command->items, environ);
    if (!cause)
        waitpid(child, &status, 0);
    size_t size = (size_t)MAX(0, lseek(out, 0, SEEK_END));
    char *text = allocate_zeros(size + 1, 1);
    ssize_t length = pread(out, text, size, 0);
    if (length > 0 && text[length - 1] == '\n')
        text[length - 1] = '\0';
    *output = cause ? strerror(cause) : text;
    posix_spawn_file_actions_destroy(&actions);
    close(in);
    close(out);
    return status == 0;
}
