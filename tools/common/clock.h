/* A clock that any thread may read, whatever the MPI's thread level. */
#ifndef TOOLS_CLOCK_H
#define TOOLS_CLOCK_H

#include <time.h>

static inline double clock_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* A core that slept would be slow to wake, and that would count in the next time. */
static inline void clock_spin(double seconds)
{
    double end = clock_seconds() + seconds;
    while (clock_seconds() < end)
        continue;
}

#endif
