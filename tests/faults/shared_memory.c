/* Weir's shared memory is not in /dev/shm, is its user's alone, and goes with its processes. */
#include "faults/traffic.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Run by shared_memory.sh, as is the next. */
TEST(any_shm, traffic_of_every_sort_passes, 1, 0)
{
    traffic_t traffic = traffic_create(DEVICE, MIB, stream_create(DEVICE_STREAM));
    traffic_run_all(&traffic);
}

static int count_private_regions(void)
{
    DIR *folder = opendir("/proc/self/fd");
    CHECK(folder);
    int count = 0;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        char target[64] = "";
        struct stat file;
        if (readlinkat(dirfd(folder), entry->d_name, target, sizeof target - 1) < 0 ||
            !strstr(target, "memfd:weir"))
            continue;
        CHECK(fstatat(dirfd(folder), entry->d_name, &file, 0) == 0);
        CHECK_EQUAL(file.st_mode & ACCESSPERMS, S_IRUSR | S_IWUSR);
        CHECK_EQUAL(file.st_nlink, 0);
        count++;
    }
    closedir(folder);
    return count;
}

TEST(leftovers, regions_are_private_and_are_held_until_the_kill, 1, NEEDS_FIRST_USE)
{
    umask(0);
    create_world();
    traffic_t traffic = traffic_create(DEVICE, MIB, stream_create(DEVICE_STREAM));
    void *shared = NULL;
    weir_window_t *window = NULL;
    weir_plan_t *plan = NULL;
    traffic_run_all(&traffic);
    CHECK_OK(weir_shared_allocate(MIB, traffic.stream.weir, &shared));
    CHECK_OK(weir_window_create(shared, MIB, world, &window));
    CHECK_OK(traffic_plan(&traffic, &plan));
    CHECK(count_private_regions() >= 2);
    barrier();
    if (rank == 0) /* a launcher may run the lines of two ranks together */
        puts("ready to be killed");
    for (;;)
        CHECK_OK(traffic_run(&traffic, MESSAGES));
}
