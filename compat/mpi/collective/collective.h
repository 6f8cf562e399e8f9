/*
 * A collective call. A rank does not know what memory the others pass, so the algorithm is chosen
 * by what all ranks know: the kind of call and its size.
 */
#ifndef WEIR_MPI_COLLECTIVE_COLLECTIVE_H
#define WEIR_MPI_COLLECTIVE_COLLECTIVE_H

#include "data/host.h"
#include "request.h"

typedef enum {
    BARRIER,
    BCAST,
    GATHER,
    SCATTER,
    ALLGATHER,
    ALLTOALL,
    REDUCE,
    ALLREDUCE,
    REDUCE_SCATTER,
    SCAN,
    EXSCAN,
    NEIGHBOR_ALLGATHER,
    NEIGHBOR_ALLTOALL,
} collective_kind_t;

_Static_assert(NEIGHBOR_ALLTOALL + 1 == COLLECTIVE_KINDS, "a communicator knows each kind");

typedef enum { FORM_BLOCKING, FORM_NONBLOCKING, FORM_PERSISTENT } collective_form_t;

enum { OUT, IN };

/* Up to these sizes a rank exchanges messages with all others, and a root sends all the same data.
 */
enum { MOST_PAIRWISE_RANKS = 512, MOST_FLAT_RANKS = 16 };

static inline bool is_small_and_local(const comm_t *comm)
{
    return !comm->spans_nodes && comm->size <= MOST_FLAT_RANKS;
}

/* Staging takes two kernels whatever the ranks, and then time for each byte. Each threshold is
 * where that should cost as much as the other path. */
#define LARGE_BYTES (32 * WEIR_KIB)

/* Between nodes Weir's algorithms cost a round trip more, also for host memory. */
static inline size_t large_bytes(const comm_t *comm)
{
    return comm->spans_nodes ? 8 * LARGE_BYTES : LARGE_BYTES;
}

/* Up to EAGER_BYTES a message makes the same copies as staging, so this must be no more. */
static inline size_t least_pairwise_bytes(const comm_t *comm)
{
    return is_small_and_local(comm) ? EAGER_BYTES / 2 : large_bytes(comm);
}

/* Weir's collective is then one kernel. */
#define LEAST_VOTED_BYTES (LARGE_BYTES >> VOTED_DOUBLINGS)

static inline size_t least_voted_bytes(const comm_t *comm)
{
    return is_small_and_local(comm) ? LEAST_VOTED_BYTES : large_bytes(comm);
}

/* How many more calls of this kind and size have no vote, or NULL if each has or none. It is the
 * same on all ranks. */
static inline uint8_t *unvoted_calls(comm_t *comm, collective_kind_t kind, size_t bytes)
{
    if (layer.takes_host_collectives || bytes < LEAST_VOTED_BYTES || bytes >= LARGE_BYTES)
        return NULL;
    return &comm->unvoted_calls[kind][63 - __builtin_clzll(bytes / LEAST_VOTED_BYTES)];
}

/* If so, it counts the call, which must then go to the MPI. */
static inline bool skips_vote(comm_t *comm, collective_kind_t kind, size_t bytes)
{
    uint8_t *unvoted = unvoted_calls(comm, kind, bytes);
    return unvoted && *unvoted && (*unvoted)--;
}

typedef struct {
    /* The caller's. */
    collective_kind_t kind;
    side_t sides[SIDES]; /* as the arguments give them, with no use and no number of blocks */
    int root;
    MPI_Op *op;  /* the argument of a reduction */
    bool varies; /* its blocks have a count each */
    collective_form_t form;
    MPI_Request *request;
    const char *call;
    comm_t *comm;

    numbers_t shares; /* the counts of a reduce-scatter, if they differ */
    bool is_in_place, is_valid;
    bool is_done; /* without the MPI */
} collective_t;

/* A rank may take the fast path to the MPI only if the full path would end there too. */
static inline bool collective_may_pass(void)
{
    return !layer.is_profiled && !layer.takes_host_collectives;
}

/* Enter and leave surround a blocking collective of the MPI's, which Weir can report but not
 * release. So with WEIR_TIMEOUT the ranks first run a barrier in Weir. Entering raises no error. */
static inline int collective_enter_mpi(const comm_t *comm, const char *call)
{
    if (!comm->weir)
        return MPI_SUCCESS;
    if (layer.has_timeout)
        TRY(error_class_of(weir_ext_meet_before(comm->weir, call)));
    weir_ext_comm_waits_in_mpi(comm->weir, call);
    return MPI_SUCCESS;
}

static inline int collective_leave_mpi(const comm_t *comm, int result)
{
    if (comm->weir)
        weir_ext_comm_waits_in_mpi(comm->weir, NULL);
    return result;
}

static inline int collective_passed(int result)
{
    requests_reap();
    return result;
}

/* Whether it is host memory of fewer bytes than `bound`. */
static inline bool block_is_plain(const void *buffer, MPI_Count count, MPI_Datatype type,
                                  size_t bound)
{
    size_t bytes = 0;
    return !buffer || buffer == MPI_IN_PLACE ||
           host_has_plainly(buffer, count, type, bound - 1, &bytes);
}

/* The input has `blocks` of `count` elements each. */
static inline bool operands_are_plain(const void *out, const void *in, MPI_Count count, int blocks,
                                      MPI_Datatype type, size_t bound)
{
    const layout_t *layout = datatype_slot(type)->layout;
    /* Sums of shorter types may need collective_fix_sum. */
    return layout && layout->extent > (int64_t)sizeof(short) && count < (MPI_Count)bound &&
           block_is_plain(out, count * blocks, type, bound) &&
           block_is_plain(in, out == MPI_IN_PLACE ? count * blocks : count, type, bound);
}

/* For a blocking call whose input is plain, and not large. */
static inline bool needs_no_vote(comm_t *comm, collective_kind_t kind, MPI_Count count,
                                 MPI_Datatype type)
{
    const layout_t *layout = datatype_slot(type)->layout;
    return layout && ((size_t)(count * layout->extent) < least_voted_bytes(comm) ||
                      skips_vote(comm, kind, count * layout->extent));
}

/* Unless begin fails or sets is_done, the MPI's call follows, and then end. Both raise errors. */
int collective_begin(collective_t *collective, staged_t *staged);
int collective_end(const collective_t *collective, staged_t *staged, int result);

static inline bool is_among_neighbours(collective_kind_t kind)
{
    return kind == NEIGHBOR_ALLGATHER || kind == NEIGHBOR_ALLTOALL;
}

/* The whole input of a broadcast, a reduction or a scan. */
static inline const side_t *collective_input(const collective_t *collective)
{
    return &collective->sides[collective->is_in_place ? IN : OUT];
}

/* For messages that other collectives' may overtake. */
int collective_take_tag(const collective_t *collective);

/* What the profile says of a call that goes as messages. */
weir_sample_t collective_describe(const collective_t *collective);

/* Works out which buffers this rank uses, and how. */
void collective_assign_roles(collective_t *collective);

/* Replaces the operation where the MPI would get it wrong. */
void collective_fix_sum(const collective_t *collective);

/* Each sets is_done if it takes the call. */
int collective_try_pairwise(collective_t *collective);
int collective_try_weir(collective_t *collective);

/* The two reductions that go in rounds. Each gives the request its `rounds`, and sets their ops. */
bool sliced_suits(const collective_t *collective);
int sliced_create(const collective_t *collective, request_t *request);
bool own_op_suits(const collective_t *collective);
int own_op_create(const collective_t *collective, request_t *request);

#endif
