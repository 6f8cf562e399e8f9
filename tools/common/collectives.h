/* Weir's collectives behind one call, and where each puts its blocks. */
#ifndef TOOLS_COLLECTIVES_H
#define TOOLS_COLLECTIVES_H

#include <stdbool.h>
#include <weir/weir.h>

typedef enum {
    CALL_BARRIER,
    CALL_BROADCAST,
    CALL_ALLGATHER,
    CALL_ALLGATHERV,
    CALL_GATHER,
    CALL_GATHERV,
    CALL_SCATTER,
    CALL_SCATTERV,
    CALL_ALLTOALL,
    CALL_ALLTOALLV,
    CALL_REDUCE,
    CALL_ALLREDUCE,
    CALL_REDUCE_SCATTER,
    CALL_SCAN
} collective_t;

enum { CALL_COUNT = CALL_SCAN + 1 };

/* One rank's part in a call. */
typedef struct {
    collective_t collective;
    int rank, ranks, root;
} role_t;

/* A block of some rank's output. */
typedef struct {
    int rank;
    int slot;
} origin_t;

/* If so, a block of the input gets the sum of its origin's slot over its addends. */
static inline bool collective_sums(collective_t collective)
{
    return collective >= CALL_REDUCE;
}

/* How many ranks, from the first, a sum takes in. */
static inline int collective_addends(role_t role)
{
    return role.collective == CALL_SCAN ? role.rank + 1 : role.ranks;
}

int collective_blocks_out(role_t role);
int collective_blocks_in(role_t role);
origin_t collective_origin(role_t role, int slot);

/* For the calls that take arrays: each rank's bytes, and then each rank's offset. Free it. */
size_t *collective_make_tables(int ranks, size_t bytes);

/* `bytes` are those of a block. Sums are of `type`, which has four bytes. */
weir_status_t collective_call(role_t role, char *out, char *in, size_t bytes, weir_type_t type,
                              const size_t *tables, weir_comm_t *comm, weir_stream_t *stream);

#endif
