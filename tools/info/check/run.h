/* Running one trial among a pair of ranks, or among all. */
#ifndef INFO_RUN_H
#define INFO_RUN_H

#include "counts.h"
#include "memory.h"
#include "trials.h"

enum { MOST_COLLECTIVE_BYTES = 4 * MIB }; /* of all the blocks of a buffer */

/* The ranks that run trials together. */
typedef struct {
    const job_t *job;
    const memory_t *memory;
    MPI_Comm mpi;
    weir_comm_t *comm;
    int rank, size;
    int partner; /* in a pair, the other's rank in the job */
    int link;    /* to the partner, or to the nearest rank */
    const char *name;
    uint64_t transfers; /* so far, over all trials */
} team_t;

/* A trial under way. It repeats a transfer in batches, and awaits only the end of each batch. */
typedef struct {
    const team_t *team;
    const trial_t *trial;
    const space_t *from, *to;
    weir_stream_t *stream;
    size_t bytes;      /* the most of a transfer */
    int batch;         /* from 0 */
    uint64_t transfer; /* the number of the current one */
    size_t logged;     /* bytes, in this batch */

    /* The operation's own. */
    weir_plan_t *plan;
    weir_window_t *window;
    uint64_t notes; /* small messages that followed others */
    long repeats;
    double best_seconds;
} run_t;

typedef struct operation {
    const char *name;
    int fewest_batches;
    /* Optional: a closer name for the batch's calls. */
    const char *(*name_batch)(const run_t *run);
    void (*prepare)(run_t *run); /* optional */
    /* Calls run_produce, then Weir, then run_consume. */
    void (*transfer)(run_t *run);
    /* The offset of the first wrong byte, or `bytes`. By default they are the partner's payload. */
    size_t (*find_wrong)(const run_t *run, const char *received, size_t bytes);
} operation_t;

extern const operation_t messages, plans, window_puts, window_gets, ping_pongs, collectives;

typedef struct {
    uint64_t transfers;
    bool is_wrong;   /* on this rank */
    counts_t counts; /* of its messages, without the notes */
    double figure;   /* microseconds or GB/s */
} outcome_t;

/* Collective. Repeats the trial for about so long, or until a payload is wrong. */
outcome_t run_trial(team_t *team, const trial_t *trial, double seconds);

/* For operations ------------------------------------------------------------------------------- */

/* Writes this transfer's payload, in the name of `sender`, at `offset` in the `out` buffer. */
void run_produce(run_t *run, int sender, size_t offset, size_t bytes);

/* Takes what has arrived at `offset` in the `in` buffer to the log. */
void run_consume(run_t *run, size_t offset, size_t bytes);

/* Waits for all that has been enqueued. */
void run_drain(const run_t *run);

const char *run_payload(const run_t *run, int sender);
size_t first_difference(const char *one, const char *other, size_t bytes);

#endif
