/* The ranks that a launcher started: where they run, and how their GPUs are linked. */
#ifndef INFO_JOB_H
#define INFO_JOB_H

#include "machine.h"
#include "rounds.h"

#include <weir/info.h>

typedef struct {
    int rank, size;
    weir_comm_t *comm;
    const char *gpu_absence; /* why GPU memory cannot be tried, or NULL if every rank has a GPU */
    bool has_unusable_gpu;   /* on some rank, which has said why */
    struct CUstream_st *cuda;
    weir_stream_t *stream;    /* the same stream, as Weir takes it; both are NULL without GPUs */
    unsigned char *links;     /* a weir_info_link_t for each rank */
    unsigned char *all_links; /* on rank 0: such a row for each rank */
    rounds_t rounds;
} job_t;

/* All are collective, and rank 0 prints what the first two find. An error ends the job. */
job_t job_open(const machine_t *machine);
void job_find_links(job_t *job);
void job_close(job_t *job);

/* Collective. Rank 0 gets each rank's bytes in turn, and the others get NULL. */
void *job_gather(const job_t *job, const void *own, size_t bytes);

/* The ranks whose gathered bytes equal those of `first`, as text. NULL if a lower one is among
 * them.
 */
const char *job_ranks_alike(const job_t *job, const void *all, size_t bytes, int first);

/* On rank 0: the worse of the two directions. */
int job_link_between(const job_t *job, int one, int other);

const char *job_link_name(const job_t *job, int link);

/* For a process whose MPI has one rank, although its launcher started more. */
const char *job_describe_wrong_launcher(int processes);

#endif
