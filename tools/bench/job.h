/* All ranks: where each one runs, and what the table and the CSV say about the run. */
#ifndef BENCH_JOB_H
#define BENCH_JOB_H

#include "place.h"

typedef struct {
    int rank;
    int size;
    place_t *places;                /* by rank */
    gpu_stream_t *gpu;              /* NULL if this rank uses no GPU */
    gpu_stream_t *other_gpu_stream; /* for work beside that on `gpu` */
    size_t *pinned_word;            /* in which a kernel answers */
    const char *thread_level;
    double start_seconds; /* by MPI_Wtime */
    char started[32];
    char mpi_version[MPI_MAX_LIBRARY_VERSION_STRING];
    char settings[1024];
} job_t;

/* The same on all ranks, but that the last two may mix. */
typedef enum { GPU_UNUSED, GPU_WELCOME, GPU_NEEDED, GPU_NEEDED_BY_OTHERS } gpu_use_t;

/* Collective. Says why if it fails, and then fails on all ranks. */
bool job_open(gpu_use_t gpu_use, job_t *job);
void job_close(job_t *job);

/* Collective: whether it holds on all ranks. */
bool all_agree(MPI_Comm mpi, bool holds);

#endif
