/* What the layer keeps for each MPI communicator. */
#ifndef WEIR_MPI_COMM_H
#define WEIR_MPI_COMM_H

#include "abandoned.h"
#include "progress.h"

/* The room that a program has given for buffered sends, and the copies that count against it. */
typedef struct {
    _Atomic uint64_t bytes;
    backlog_t copies;
} attached_t;

typedef struct neighbours neighbours_t;

enum { COLLECTIVE_KINDS = 13, VOTED_DOUBLINGS = 4 };

typedef struct {
    MPI_Comm mpi;      /* MPI_COMM_NULL once the program has freed it */
    weir_comm_t *weir; /* NULL if the MPI matches its messages */
    int rank, size;
    int peers; /* the size of the remote group, or else `size` */
    bool is_inter, spans_nodes;
    int *world_ranks;               /* of the peers, while profiling */
    int collective_gpu;             /* the GPU that Weir's collectives have tied it to, or -1 */
    unsigned collective_resets;     /* weir_ext_count_resets at that time */
    unsigned tagged_collectives[2]; /* so far: nonblocking ones, and persistent ones */
    uint8_t unvoted_calls[COLLECTIVE_KINDS][VOTED_DOUBLINGS]; /* see collective/native.c */
    neighbours_t *neighbours; /* once a collective has needed them */
    attached_t attached;
    MPI_Errhandler last_handler; /* of one that was freed before its requests, or else 0 */
    atomic_int holders;
    weir_link_t link;
} comm_t;

extern comm_t *comm_world; /* NULL unless the layer has been on in MPI_Init */

void comms_start(void);
void comms_stop(void);

/* Collective, for MPI_Init and MPI_Finalize. A session's communicators may outlive the world. */
void comms_start_world(void);
void comms_stop_world(void);

/* NULL if the layer is off or the communicator is not valid, which the MPI will then report. */
comm_t *comm_look_up(MPI_Comm mpi);

static inline comm_t *comm_of(MPI_Comm mpi)
{
    return mpi == MPI_COMM_WORLD ? comm_world : comm_look_up(mpi);
}

/* Collective: gives a new communicator a Weir one, if it can have one. */
void comm_adopt(MPI_Comm mpi);

/* Its two outcomes. Weir's error text says why a communicator gets none. */
void comm_attach(MPI_Comm mpi, weir_comm_t *weir);
void comm_log_staging(void);

/* Whether the layer may add collectives of its own. Another job's processes may lack the layer. */
bool comm_is_all_layered(const comm_t *comm);

/* Marks a new communicator if all its ranks know that Weir's threads call the MPI: they are of this
 * job, and have passed MPI_Init. Adopting does that too. */
void comm_mark(MPI_Comm mpi);
bool comm_is_marked(const comm_t *comm);

void comm_rename(MPI_Comm mpi, const char *name);

/* Frees the MPI's communicator with `free_in_mpi`. Open requests keep Weir's alive. */
int comm_free(MPI_Comm *mpi, int (*free_in_mpi)(MPI_Comm *mpi));

void comm_destroy(comm_t *comm);

/* Like error_raise. `comm` may be NULL, or have been freed by the program. */
int comm_raise(const char *call, const comm_t *comm, int error);

/* An atomic addition would cost a small message several percent. */
static inline int comm_count_holders(comm_t *comm, int change)
{
    if (layer.is_threaded)
        return atomic_fetch_add(&comm->holders, change) + change;
    const int holders = atomic_load_explicit(&comm->holders, memory_order_relaxed) + change;
    atomic_store_explicit(&comm->holders, holders, memory_order_relaxed);
    return holders;
}

static inline void comm_hold(comm_t *comm)
{
    if (comm && comm != comm_world)
        comm_count_holders(comm, 1);
}

static inline void comm_release(comm_t *comm)
{
    if (comm && comm != comm_world && comm_count_holders(comm, -1) == 0)
        comm_destroy(comm);
}

void comm_count_traffic(const comm_t *comm, int peer, uint64_t bytes);

#endif
