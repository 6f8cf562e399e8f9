/* Counts calls and traffic for WEIR_PROFILE. Any thread may call in, with or without a lock. */
#ifndef WEIR_PROFILE_PROFILE_H
#define WEIR_PROFILE_PROFILE_H

#include "base/list.h"
#include "device/device.h"

#include <weir/detail/timer.h>

/* One call. The texts are static. */
typedef struct {
    const char *operation;
    const char *path; /* NULL for a call with no data */
    weir_memory_kind_t memory;
    uint64_t bytes, nanoseconds;
} weir_sample_t;

/* What one call sends to a rank. */
typedef struct {
    uint64_t messages, bytes;
    int64_t world_rank;
} weir_traffic_t;

/* Counts a call's runs where no CPU sees them. Whoever runs the call raises the words, which the
 * report reads. */
typedef struct {
    weir_link_t link;
    const weir_timer_words_t *words;
    weir_sample_t sample; /* of one run */
    const char *name;     /* of its plan or communicator; NULL if the runs are not timed */
    bool counts_calls;    /* and their traffic, as nothing else does */
    const weir_traffic_t *traffic;
    size_t traffic_count;
} weir_timer_t;

/* Call once MPI is up and the settings are read. MPI_Finalize then reports, after ending all that
 * was set up later. Further calls do nothing. */
void weir_profile_start(void);

/* Every rank of MPI_COMM_WORLD has started, so that the report may be collective. */
void weir_profile_covers_world(void);

/* A rank has died, so each of the others reports alone after all. */
void weir_profile_lacks_a_rank(void);

/* The start time for a call, or 0 if the call is not to be counted. */
uint64_t weir_profile_clock(void);

/* Leaves this thread's calls uncounted, while they serve one that is counted. */
void weir_profile_mute(bool is_muted);

void weir_profile_count(const weir_sample_t *sample);
void weir_profile_count_messages(int world_rank, uint64_t messages, uint64_t bytes);

static inline void weir_profile_count_traffic(int world_rank, uint64_t bytes)
{
    weir_profile_count_messages(world_rank, 1, bytes);
}

/* Counts a call that began at `began`, unless that is 0. */
void weir_profile_count_since(uint64_t began, weir_sample_t sample);

/* Counts the time for which a call has held the thread, as a timer does for a stream. */
void weir_profile_count_wait(const char *operation, const char *name, uint64_t nanoseconds);

/* The second keeps what the timer has counted. */
void weir_profile_add_timer(weir_timer_t *timer);
void weir_profile_remove_timer(weir_timer_t *timer);

/* Reports this rank's counts alone, unless they have been reported. */
void weir_profile_report_failure(void);

#endif
