/* How many messages have come to this process by each path. */
#ifndef INFO_COUNTS_H
#define INFO_COUNTS_H

#include <stdbool.h>
#include <string.h>
#include <weir/info.h>

enum { MOST_PATHS = 32, NO_PATH = MOST_PATHS };

typedef struct {
    uint64_t of_path[MOST_PATHS];
} counts_t;

static inline counts_t counts_since(const counts_t *earlier)
{
    counts_t counts = {0};
    for (size_t path = 0; path < MOST_PATHS; path++)
        if (weir_info_path(path, &counts.of_path[path]) && earlier)
            counts.of_path[path] -= earlier->of_path[path];
    return counts;
}

/* NO_PATH if no message has come. */
static inline int counts_busiest(const counts_t *counts)
{
    int busiest = 0;
    for (int path = 1; path < MOST_PATHS; path++)
        if (counts->of_path[path] > counts->of_path[busiest])
            busiest = path;
    return counts->of_path[busiest] ? busiest : NO_PATH;
}

static inline bool path_is(int path, const char *name)
{
    return strcmp(weir_info_path(path, NULL) ?: "", name) == 0;
}

#endif
