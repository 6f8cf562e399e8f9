/* The steps that the ranks of the check take together. All are collective. */
#ifndef INFO_VISITS_H
#define INFO_VISITS_H

#include "summary.h"

typedef struct {
    job_t job;
    trials_t trials;
    memory_t memory;
    findings_t findings;
    const char *settings; /* those in force, if they are not the user's */
} check_t;

void begin_long_step(const char *what, const char *remedy);

/* Returns the greatest of the ranks' values. Those that wait leave their cores to the others. */
double await_all(double value, double seconds);

/* Those of the check's trials from `first` to before `end`. `visit` is NULL for collectives. */
void run_trials(check_t *check, team_t *team, int first, int end, double seconds, visit_t *visit);

/* Each rank runs the trials of pairs with its partner, and fills the next of its visits. */
void run_round(check_t *check, int round, double seconds);

#endif
