/*
 * The program's handle is always a window of the MPI's, which carries all synchronisation, and each
 * access to host memory. The layer has a record of a window only if that may have GPU memory
 * (rma/gpu_window.h), or once a buffer on a GPU has been staged for it.
 */
#ifndef WEIR_MPI_RMA_WINDOW_H
#define WEIR_MPI_RMA_WINDOW_H

#include "staged.h"

#include <limits.h>

#define ALL_RANKS INT_MIN

typedef struct gpu_window gpu_window_t;

typedef struct window {
    MPI_Win mpi;
    gpu_window_t *gpu; /* or NULL */
    struct window *next_in_bucket;
    bool is_leaving; /* in MPI_Win_free, on the thread `freer` */
    pthread_t freer;

    pthread_mutex_t mutex;         /* guards the rest */
    weir_link_t staged;            /* accesses that no synchronisation has completed yet */
    _Atomic uint64_t staged_count; /* so far */
} window_t;

enum { WINDOW_BUCKET_BITS = 8 };
extern _Atomic(window_t *) window_buckets[1 << WINDOW_BUCKET_BITS];

window_t *window_look_up(MPI_Win mpi);

/* NULL if there is no record. */
static inline window_t *window_of(MPI_Win mpi)
{
    return window_buckets[SLOT_OF(mpi, WINDOW_BUCKET_BITS)] ? window_look_up(mpi) : NULL;
}

static inline gpu_window_t *gpu_window_of(MPI_Win mpi)
{
    const window_t *window = window_of(mpi);
    return window ? window->gpu : NULL;
}

int window_find_or_add(MPI_Win mpi, window_t **window);

/* Has the MPI free its window. If that succeeds, the record is gone too. */
int window_free(window_t *window, MPI_Win *mpi);

/* The ranks of `group` in `all`, the group of a window. Free the array, even after a failure. */
int window_translate(MPI_Group all, MPI_Group group, int **ranks, int *count);

static inline int window_raise(const char *call, MPI_Win mpi, int error)
{
    return error == MPI_SUCCESS ? error : error_raise_on_window(call, mpi, error);
}

/* Up to two buffers of an access that the MPI makes. */
typedef struct {
    weir_link_t link;
    uint64_t number;
    int rank;
    staged_t staged;
} staged_access_t;

void staged_access_destroy(staged_access_t *access);

/* Keeps an access that the MPI has begun. */
void window_keep(window_t *window, staged_access_t *access);

/* Stores the results of those to `rank` among the first `count`, which the MPI has completed. */
int window_finish(window_t *window, int rank, uint64_t count);

#endif
