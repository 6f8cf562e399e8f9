/*
 * The GPU memory of a window lies in a weir_window_t. A region is a range of it: a rank's whole
 * part, or what it has attached to a dynamic window. In place of GPU memory the MPI's window has a
 * decoy, from which an origin reads to learn that its lock has been granted.
 *
 * A second window of the MPI's, the control window, has what else origins must know of a target.
 * So in a node none of that needs the target's CPU, unless the MPI's own windows do.
 */
#ifndef WEIR_MPI_RMA_GPU_WINDOW_H
#define WEIR_MPI_RMA_GPU_WINDOW_H

#include "rma/access.h"

typedef struct {
    uint64_t start, end;
} region_t;

enum { MOST_REGIONS = 4096 };

/* What a rank has attached, in the order of the addresses. */
typedef struct {
    uint64_t count;
    MPI_Aint decoy;
    region_t regions[];
} region_table_t;

/* A rank's part of the control window. In a dynamic window its region table follows. */
typedef struct {
    uint64_t tickets, served; /* a ticket lock, for accumulates and the region table */
    int64_t first_fences;     /* the fewest fences that a rank had passed when it attached */
    struct {
        uint64_t posts;   /* this rank's, to that one */
        uint64_t changes; /* of that rank's region table */
    } ranks[];
} control_t;

/* A rank's arguments to MPI_Win_create. The size is 0 unless they name GPU memory. */
typedef struct {
    int64_t bytes, unit;
    int64_t skew; /* of its base in Weir's window, which must be aligned */
} extent_t;

typedef enum { EPOCH_CLOSED, EPOCH_AWAITS_POST, EPOCH_AWAITS_LOCK, EPOCH_OPEN } epoch_t;

typedef struct {
    _Atomic epoch_t epoch;
    uint64_t starts;

    /* The window's mutex guards the rest. */
    bool needs_flush;
    uint64_t changes; /* that `table` reflects */
    region_table_t *table;
} peer_t;

enum { BATCH_SIZE = 48 };

typedef struct {
    size_t count;
    weir_access_t accesses[BATCH_SIZE];
} batch_t;

struct gpu_window {
    weir_link_t link;
    MPI_Win mpi, control_win;
    MPI_Group group;
    int rank, size;
    weir_comm_t *comm;
    weir_window_t *weir;
    int64_t spare_id; /* the same on all ranks; 0 unless it may become the spare */
    bool spans_nodes;
    control_t *control;
    extent_t *extents; /* NULL if the window is dynamic */
    peer_t *peers;
    void *base; /* these two are its attributes */
    MPI_Aint bytes;
    weir_memory_t memory;        /* of this rank's GPU, while `has_live_memory` */
    atomic_bool has_memory;      /* or has had */
    atomic_bool has_live_memory; /* and the GPU has not been reset since */

    _Atomic int64_t fences;
    bool is_fenced;
    int *started, started_count; /* the ranks of MPI_Win_start */

    pthread_mutex_t mutex; /* guards the rest */
    batch_t queue;         /* puts and gets wait here, so that several share a kernel */
    int unflushed;         /* peers that need a flush */
};

/* The data that an access names at its target. */
typedef struct {
    int rank;
    uintptr_t base; /* an offset in Weir's window */
    layout_t *layout;
    part_t part;
    size_t bytes;
    bool has_readable_holes;
} target_t;

/* For the result of a call on the control window. */
static inline int control_check(int result)
{
    return result == MPI_SUCCESS ? result
                                 : fail(result, "the MPI failed on a window of libweir-mpi's");
}

/* gpu_window.c --------------------------------------------------------------------------------- */

enum { DECOY_BYTES = 4096 };
extern char gpu_window_decoy[DECOY_BYTES];

/* Collective. Gives the MPI's window GPU memory: `view`, which may be empty or on the host, or with
 * NULL whatever will be attached. */
int gpu_window_create(MPI_Win mpi, MPI_Comm comm, const view_t *view, MPI_Aint unit);

/* Collective: gpu_window_create for a dynamic window. */
int gpu_window_create_dynamic(MPI_Win mpi, const comm_t *comm);

/* Collective. After the first no peer maps this rank's memory. The second calls it too. */
int gpu_window_close(gpu_window_t *gpu);
void gpu_window_destroy(gpu_window_t *gpu);

/* For MPI_Finalize: destroys those of the windows that the program has not freed. */
void gpu_windows_stop(void);

/* Whether any rank has GPU memory in it, or has had. */
static inline bool gpu_window_is_used(const gpu_window_t *gpu)
{
    return __atomic_load_n(&gpu->control->first_fences, __ATOMIC_ACQUIRE) != INT64_MAX;
}

/* spare.c: both are collective ----------------------------------------------------------------- */

/* Returns NULL on all ranks, or on none. *id is the `spare_id` for a new window. */
gpu_window_t *spare_take(const comm_t *comm, bool is_ready, int64_t *id);

/* Once the MPI's window has been freed. Returns whether it has taken this one. */
bool spare_keep(gpu_window_t *gpu);

/* control.c ------------------------------------------------------------------------------------ */

int control_create(gpu_window_t *gpu, MPI_Comm comm);
void control_destroy(gpu_window_t *gpu);

static inline size_t control_bytes(const gpu_window_t *gpu)
{
    return sizeof *gpu->control + gpu->size * sizeof *gpu->control->ranks;
}

/* The place of a field of this rank's, which is the same on all. */
static inline MPI_Aint control_offset(const gpu_window_t *gpu, const void *field)
{
    return (const char *)field - (const char *)gpu->control;
}

/* Waits until the rank's counterpart of `word` has reached `value`. */
int control_await(const gpu_window_t *gpu, int rank, const uint64_t *word, uint64_t value);

int control_lock(const gpu_window_t *gpu, int rank);

/* Returns `error`, unless that is MPI_SUCCESS. */
int control_unlock(const gpu_window_t *gpu, int rank, int error);

/* regions.c ------------------------------------------------------------------------------------ */

int regions_attach(gpu_window_t *gpu, const view_t *view);
int regions_detach(gpu_window_t *gpu, const void *base, bool *is_found);

/* Fills *target if the access is to GPU memory. The MPI will report a rank that is not valid. */
int regions_locate(gpu_window_t *gpu, const access_t *access, target_t *target, bool *is_on_gpu);

/* The displacement of the decoy of a rank that has been located. */
MPI_Aint regions_decoy(gpu_window_t *gpu, int rank);

/* epochs.c: each follows the MPI's call of its name -------------------------------------------- */

int epoch_fence(gpu_window_t *gpu, int assertion);
int epoch_post(gpu_window_t *gpu, MPI_Group group);
int epoch_start(gpu_window_t *gpu, MPI_Group group, int assertion);
void epoch_complete(gpu_window_t *gpu);
void epoch_lock(gpu_window_t *gpu, int rank, int assertion);
void epoch_unlock(gpu_window_t *gpu, int rank);

/* Waits until this rank may touch the other's memory. */
int epoch_admit(gpu_window_t *gpu, int rank);

bool epoch_is_open(const gpu_window_t *gpu);

/* transfer.c ----------------------------------------------------------------------------------- */

/* With `waits`, the buffer is done with on return. */
int transfer_put(gpu_window_t *gpu, const target_t *target, const view_t *origin, bool waits);
int transfer_get(gpu_window_t *gpu, const target_t *target, const view_t *result, bool waits);

/* Completes the puts and gets to the rank: at this end, or at both. */
int transfer_complete(gpu_window_t *gpu, int rank, bool at_target);

/* Host memory for packed data, which the GPU of `view` or of the window reaches if there is one. */
int transfer_take_buffer(const gpu_window_t *gpu, const view_t *view, size_t bytes,
                         pack_buf_t *buffer);

/* These move packed data in host memory, and are complete at both ends on return. */
int transfer_read(const gpu_window_t *gpu, const target_t *target, const pack_buf_t *packed);
int transfer_write(const gpu_window_t *gpu, const target_t *target, const pack_buf_t *packed,
                   size_t bytes);

/* accumulate.c: for accumulates and for compare-and-swap. Complete at both ends on return. */
int accumulate(const gpu_window_t *gpu, const target_t *target, const access_t *access,
               const view_t views[BUFFERS]);

#endif
