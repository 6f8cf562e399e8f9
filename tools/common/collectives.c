#include "collectives.h"

#include "fatal.h"

typedef enum { NO_BLOCK, ONE_BLOCK, BLOCK_A_RANK } blocks_t;

/* What the root and the other ranks give and get. */
static const struct {
    blocks_t root_out, out, root_in, in;
} blocks[CALL_COUNT] = {
    [CALL_BARRIER] = {NO_BLOCK, NO_BLOCK, NO_BLOCK, NO_BLOCK},
    [CALL_BROADCAST] = {ONE_BLOCK, NO_BLOCK, NO_BLOCK, ONE_BLOCK},
    [CALL_ALLGATHER] = {ONE_BLOCK, ONE_BLOCK, BLOCK_A_RANK, BLOCK_A_RANK},
    [CALL_ALLGATHERV] = {ONE_BLOCK, ONE_BLOCK, BLOCK_A_RANK, BLOCK_A_RANK},
    [CALL_GATHER] = {ONE_BLOCK, ONE_BLOCK, BLOCK_A_RANK, NO_BLOCK},
    [CALL_GATHERV] = {ONE_BLOCK, ONE_BLOCK, BLOCK_A_RANK, NO_BLOCK},
    [CALL_SCATTER] = {BLOCK_A_RANK, NO_BLOCK, ONE_BLOCK, ONE_BLOCK},
    [CALL_SCATTERV] = {BLOCK_A_RANK, NO_BLOCK, ONE_BLOCK, ONE_BLOCK},
    [CALL_ALLTOALL] = {BLOCK_A_RANK, BLOCK_A_RANK, BLOCK_A_RANK, BLOCK_A_RANK},
    [CALL_ALLTOALLV] = {BLOCK_A_RANK, BLOCK_A_RANK, BLOCK_A_RANK, BLOCK_A_RANK},
    [CALL_REDUCE] = {ONE_BLOCK, ONE_BLOCK, ONE_BLOCK, NO_BLOCK},
    [CALL_ALLREDUCE] = {ONE_BLOCK, ONE_BLOCK, ONE_BLOCK, ONE_BLOCK},
    [CALL_REDUCE_SCATTER] = {BLOCK_A_RANK, BLOCK_A_RANK, ONE_BLOCK, ONE_BLOCK},
    [CALL_SCAN] = {ONE_BLOCK, ONE_BLOCK, ONE_BLOCK, ONE_BLOCK},
};

static int count_blocks(role_t role, blocks_t of_root, blocks_t of_others)
{
    blocks_t own = role.rank == role.root ? of_root : of_others;
    return own == BLOCK_A_RANK ? role.ranks : own == ONE_BLOCK;
}

int collective_blocks_out(role_t role)
{
    return count_blocks(role, blocks[role.collective].root_out, blocks[role.collective].out);
}

int collective_blocks_in(role_t role)
{
    return count_blocks(role, blocks[role.collective].root_in, blocks[role.collective].in);
}

origin_t collective_origin(role_t role, int slot)
{
    return (origin_t){blocks[role.collective].root_in == BLOCK_A_RANK ? slot : role.root,
                      blocks[role.collective].root_out == BLOCK_A_RANK ? role.rank : 0};
}

size_t *collective_make_tables(int ranks, size_t bytes)
{
    size_t *tables = must_allocate(2 * sizeof *tables * (size_t)ranks);
    for (int rank = 0; rank < ranks; rank++) {
        tables[rank] = bytes;
        tables[ranks + rank] = rank * bytes;
    }
    return tables;
}

weir_status_t collective_call(role_t role, char *out, char *in, size_t bytes, weir_type_t type,
                              const size_t *tables, weir_comm_t *comm, weir_stream_t *stream)
{
    size_t count = bytes / sizeof(uint32_t);
    const size_t *offsets = tables + role.ranks;
    switch (role.collective) {
    case CALL_BROADCAST:
        return weir_broadcast(role.rank == role.root ? out : in, bytes, role.root, comm, stream);
    case CALL_ALLGATHER:
        return weir_allgather(out, in, bytes, comm, stream);
    case CALL_ALLGATHERV:
        return weir_allgatherv(out, in, tables, offsets, comm, stream);
    case CALL_GATHER:
        return weir_gather(out, in, bytes, role.root, comm, stream);
    case CALL_GATHERV:
        return weir_gatherv(out, bytes, in, tables, offsets, role.root, comm, stream);
    case CALL_SCATTER:
        return weir_scatter(out, in, bytes, role.root, comm, stream);
    case CALL_SCATTERV:
        return weir_scatterv(out, tables, offsets, in, bytes, role.root, comm, stream);
    case CALL_ALLTOALL:
        return weir_alltoall(out, in, bytes, comm, stream);
    case CALL_ALLTOALLV:
        return weir_alltoallv(out, tables, offsets, in, tables, offsets, comm, stream);
    case CALL_REDUCE:
        return weir_reduce(out, in, count, type, WEIR_SUM, role.root, comm, stream);
    case CALL_ALLREDUCE:
        return weir_allreduce(out, in, count, type, WEIR_SUM, comm, stream);
    case CALL_REDUCE_SCATTER:
        return weir_reduce_scatter(out, in, count, type, WEIR_SUM, comm, stream);
    case CALL_SCAN:
        return weir_scan(out, in, count, type, WEIR_SUM, comm, stream);
    default:
        return weir_barrier(comm, stream);
    }
}
