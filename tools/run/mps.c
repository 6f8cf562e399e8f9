/*
 * Each rank holds a shared lock on a file in the daemon's folder, across exec and until it ends. A
 * keeper process, out of reach of the launcher's signals, waits for the exclusive lock and then
 * stops the daemon. Ranks join one at a time, under a lock on the folder.
 */
#include "mps.h"

#include "command.h"
#include "complain.h"
#include "machine.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define CONTROL "nvidia-cuda-mps-control"

enum { READY_FD = STDERR_FILENO + 1, FILES_OPEN_IN_WALK = 8 };

static bool control(const char *command, const char *input)
{
    words_t words = words_split(command, " ");
    const char *output = NULL;
    if (command_run(&words, input, &output))
        return true;
    complain("--mps: '%s' failed: %s", command, output);
    return false;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

/* The rename frees the name at once, for a rank that comes after the others have gone. */
static void remove_folder(const char *folder)
{
    const char *doomed = text_format("%s.%d", folder, getpid());
    if (rename(folder, doomed) == 0)
        nftw(doomed, remove_entry, FILES_OPEN_IN_WALK, FTW_DEPTH | FTW_PHYS);
}

/* It keeps the rank's standard error, so that the launcher waits until the daemon has gone. */
static _Noreturn void keep(const char *folder, const char *lock_path, int ready)
{
    sigaction(SIGPIPE, &(struct sigaction){.sa_handler = SIG_IGN}, NULL);
    dup3(ready, READY_FD, 0);
    fcntl(READY_FD, F_SETFD, FD_CLOEXEC);
    for (int fd = READY_FD + 1; fd < FD_SETSIZE; fd++)
        close(fd);
    int lock = open(lock_path, O_RDWR | O_CLOEXEC);
    bool is_started = lock >= 0 && control(CONTROL " -d", "");
    if (is_started)
        is_started = write(READY_FD, "y", 1) == 1 || errno == EPIPE;
    close(READY_FD);
    flock(lock, LOCK_EX);
    if (is_started)
        control(CONTROL, "quit -t 10\n");
    remove_folder(folder);
    _exit(EXIT_SUCCESS);
}

/* The keeper is an orphan, so that the program never finds a child that it did not start. */
static bool start_keeper(const char *folder, const char *lock_path)
{
    int ready[2];
    pid_t child = pipe(ready) == 0 ? fork() : -1;
    if (child < 0)
        fail(EXIT_FAILURE, "--mps: cannot start a process: %m");
    if (child == 0) {
        if (setsid() >= 0 && fork() == 0)
            keep(folder, lock_path, ready[1]);
        _exit(EXIT_SUCCESS);
    }
    close(ready[1]);
    waitpid(child, NULL, 0);
    char answer = 0;
    bool is_started = read(ready[0], &answer, 1) == 1;
    close(ready[0]);
    return is_started;
}

static bool is_at(int fd, const char *path)
{
    struct stat opened;
    struct stat named;
    return fstat(fd, &opened) == 0 && stat(path, &named) == 0 && opened.st_ino == named.st_ino;
}

/* Returns -1 if a keeper has just removed it. */
static int open_private_folder(const char *folder)
{
    if (mkdir(folder, S_IRWXU) != 0 && errno != EEXIST)
        fail(EXIT_FAILURE, "--mps: cannot make '%s': %m", folder);
    int fd = open(folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT)
        return -1;
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0 || status.st_uid != geteuid() ||
        status.st_mode & (S_IRWXG | S_IRWXO))
        fail(EXIT_FAILURE, "--mps: '%s' is not a private folder of yours", folder);
    return fd;
}

static bool try_to_join(const char *folder)
{
    int turn = open_private_folder(folder);
    if (turn < 0)
        return false;
    const char *lock_path = text_format("%s/ranks", folder);
    flock(turn, LOCK_EX);
    int lock = openat(turn, "ranks", O_RDWR | O_CREAT, S_IRUSR | S_IWUSR);
    if (lock < 0 ? errno != ENOENT : flock(lock, LOCK_SH) != 0)
        fail(EXIT_FAILURE, "--mps: cannot lock '%s': %m", lock_path);
    bool has_joined = is_at(lock, lock_path);
    /* The file is empty until the daemon runs. */
    if (has_joined && lseek(lock, 0, SEEK_END) == 0 &&
        !(start_keeper(folder, lock_path) && ftruncate(lock, 1) == 0))
        fail(EXIT_FAILURE, "--mps: the daemon did not start");
    if (!has_joined)
        close(lock);
    close(turn);
    return has_joined;
}

/* FNV-1a */
static uint64_t hash(const char *text)
{
    uint64_t value = 0xcbf29ce484222325;
    for (; *text; text++)
        value = (value ^ (unsigned char)*text) * 0x100000001b3;
    return value;
}

void mps_join(const char *job)
{
    /* The folder holds sockets, whose paths must be short: TMPDIR may not be. */
    const char *folder = text_format("/tmp/weir-mps-%d-%016" PRIx64, geteuid(),
                                     hash(text_format("%s %s", machine_host_name(), job)));
    setenv("CUDA_MPS_PIPE_DIRECTORY", folder, true);
    setenv("CUDA_MPS_LOG_DIRECTORY", folder, true);
    while (!try_to_join(folder))
        ;
    /* The daemon has applied the list, and numbers those GPUs from 0 for its clients. */
    unsetenv("CUDA_VISIBLE_DEVICES");
}
