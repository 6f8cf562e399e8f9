/* Which of a collective's buffers count on this rank, as the standard has it. */
#include "collective/collective.h"
#include "collective/neighbours.h"

static void give(side_t *side, unsigned use, int blocks)
{
    side->use = use;
    side->blocks = blocks;
}

static void assign_rooted(collective_t *collective, side_t *out, side_t *in)
{
    const comm_t *comm = collective->comm;
    const int root = collective->root;
    const bool is_root = root == (comm->is_inter ? MPI_ROOT : comm->rank);
    const bool is_member = root >= 0 && root < comm->peers;
    const unsigned result = collective->is_in_place ? UPDATES : WRITES;
    collective->is_valid &= is_root || (is_member && !collective->is_in_place);
    if (collective->kind == BCAST) {
        give(out, is_root ? READS : is_member * WRITES, 1);
    } else if (collective->kind == SCATTER) {
        give(out, is_root * READS, comm->peers);
        give(in, is_member * WRITES, 1);
    } else {
        give(out, is_member * READS, 1);
        give(in, is_root * result, collective->kind == GATHER ? comm->peers : 1);
    }
}

static void assign_reduce_scatter(collective_t *collective, side_t *out, side_t *in)
{
    const comm_t *comm = collective->comm;
    MPI_Count total = 0;
    collective->is_valid &= !in->counts.width || in->counts.at;
    if (in->counts.width && !in->counts.at)
        return;
    for (int i = 0; i < comm->size; i++) {
        total += side_count(in, i);
        collective->is_valid &= side_count(in, i) >= 0;
        if (side_count(in, i) != side_count(in, 0))
            collective->shares = in->counts;
    }
    in->count = collective->is_in_place ? total : side_count(in, comm->rank);
    in->counts.width = 0;
    out->count = total;
    give(out, READS, 1);
    give(in, collective->is_in_place ? UPDATES : WRITES, 1);
}

/* The blocks of neighbours that are MPI_PROC_NULL keep what they hold. */
static void assign_neighbours(collective_t *collective, side_t *out, side_t *in)
{
    const neighbours_t *all = neighbours_of(collective->comm);
    collective->is_valid &= all && !collective->is_in_place;
    if (!all)
        return;
    give(out, READS, collective->kind == NEIGHBOR_ALLTOALL ? all->targets : all->targets > 0);
    give(in, UPDATES, all->sources);
}

/* A rank with no neighbours on one side needs no counts for it. */
static bool lacks_argument(const side_t *side)
{
    const bool needs_counts = side->counts.width && side->blocks;
    return side->use && (side_buffer(side) == MPI_IN_PLACE ||
                         (needs_counts && (!side->counts.at || !side->displacements.at)));
}

void collective_assign_roles(collective_t *collective)
{
    const comm_t *comm = collective->comm;
    const collective_kind_t kind = collective->kind;
    side_t *out = &collective->sides[OUT];
    side_t *in = &collective->sides[IN];
    if (kind == BARRIER)
        return;
    collective->is_valid = collective->form == FORM_BLOCKING || collective->request;
    collective->is_in_place = side_buffer(kind == SCATTER ? in : out) == MPI_IN_PLACE;
    /* The first rank's result of an exclusive scan stays as it is. */
    bool keeps_result = collective->is_in_place || (kind == EXSCAN && comm->rank == 0);
    if (kind == BCAST || kind == GATHER || kind == SCATTER || kind == REDUCE) {
        assign_rooted(collective, out, in);
    } else if (kind == REDUCE_SCATTER) {
        assign_reduce_scatter(collective, out, in);
    } else if (is_among_neighbours(kind)) {
        assign_neighbours(collective, out, in);
    } else {
        give(out, READS, kind == ALLTOALL ? comm->peers : 1);
        give(in, keeps_result ? UPDATES : WRITES,
             kind == ALLTOALL || kind == ALLGATHER ? comm->peers : 1);
    }
    if (comm->is_inter && (collective->is_in_place || kind == SCAN || kind == EXSCAN))
        collective->is_valid = false;
    if (collective->is_in_place)
        (kind == SCATTER ? in : out)->use = 0;
    collective->is_valid &= !lacks_argument(out) && !lacks_argument(in);
}
