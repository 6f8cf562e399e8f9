/* What the ranks have found, and the tables that rank 0 makes of it. */
#ifndef INFO_SUMMARY_H
#define INFO_SUMMARY_H

#include "run.h"

/* What one rank found in one round. */
typedef struct {
    int partner; /* or NO_PARTNER */
    float figures[FIGURE_COUNT];
    uint64_t is_wrong;                  /* a bit for each trial */
    unsigned char detours[MOST_TRIALS]; /* from 1: the path taken in place of the one meant */
} visit_t;

typedef struct {
    const job_t *job;
    const trials_t *trials;
    visit_t *visits;
    int rounds;      /* that have run */
    int nodes_unmet; /* the most nodes of which a node has met no rank */
    uint64_t transfers[MOST_TRIALS];
    uint32_t paths[MOST_TRIALS]; /* a bit for each that was taken */
    uint64_t is_wrong;           /* a bit for each trial */
} findings_t;

/* `visit` is NULL for a collective. */
void findings_add(findings_t *findings, visit_t *visit, const trial_t *trial,
                  const outcome_t *outcome);

/* Collective. Rank 0 prints the tables. Returns, on all ranks, whether every payload was right. */
bool summary_print(const findings_t *findings, int nearest_link, bool lists_all_pairs);

#endif
