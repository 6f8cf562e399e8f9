/* The check is a series of steps. One that hangs or fails ends the job, with a report. */
#ifndef INFO_DEADLINE_H
#define INFO_DEADLINE_H

#include <weir/weir.h>

/* The texts last until the exit. */
typedef struct {
    const char *what;
    const char *remedy; /* a sentence, or NULL */
    weir_comm_t *comm;  /* to abort, or NULL; it lives until the next step */
    double seconds;     /* that the step may take beyond the deadline */
    int patience;       /* if above 1, it gets so many deadlines */
} step_t;

void deadline_start(int rank, int seconds);
void deadline_stop(void);

void step_begin(step_t step);

/* These two fail the step after an error of Weir's, or of the driver's. */
void step_require(weir_status_t status);
void step_require_cuda(int result);

#endif
