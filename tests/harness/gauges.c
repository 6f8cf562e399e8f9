#include "harness/gauges.h"

#include "harness/check.h"
#include "progress/progress.h"

#include <dirent.h>
#include <dlfcn.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

weir_counters_t read_counters(void)
{
    weir_progress_lock();
    weir_counters_t counters = weir_counters;
    weir_progress_unlock();
    return counters;
}

long heap_bytes(void)
{
    size_t (*ask_sanitizer)(void) = NULL;
    *(void **)&ask_sanitizer = dlsym(RTLD_DEFAULT, "__sanitizer_get_current_allocated_bytes");
    if (ask_sanitizer)
        return (long)ask_sanitizer();
    const struct mallinfo2 heap = mallinfo2();
    return (long)(heap.uordblks + heap.hblkhd);
}

static long entries_of(const char *path)
{
    DIR *folder = opendir(path);
    CHECK(folder);
    long count = 0;
    for (const struct dirent *entry; (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    closedir(folder);
    return count;
}

long open_descriptors(void)
{
    return entries_of("/proc/self/fd") - 1; /* the listing's own */
}

long running_threads(void)
{
    return entries_of("/proc/self/task");
}

/* Counts the lines that have the words. *number is what follows them in the last. */
static long find_lines(const char *path, const char *words, size_t *number)
{
    FILE *file = fopen(path, "r");
    CHECK(file);
    long count = 0;
    for (char line[512]; fgets(line, sizeof line, file);) {
        const char *found = strstr(line, words);
        count += found != NULL;
        if (found)
            *number = strtoul(found + strlen(words), NULL, 10);
    }
    CHECK(fclose(file) == 0);
    return count;
}

long shared_mappings(void)
{
    return find_lines("/proc/self/maps", "memfd:weir", &(size_t){0});
}

size_t available_memory(void)
{
    size_t kibibytes = 0;
    find_lines("/proc/meminfo", "MemAvailable:", &kibibytes);
    return kibibytes << 10;
}
