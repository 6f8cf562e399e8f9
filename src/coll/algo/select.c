/* Choosing an algorithm. The choice depends only on what all ranks agree on. */
#include "base/settings.h"
#include "base/sizes.h"
#include "coll/algo/schedule.h"

const char *const weir_algorithm_names[WEIR_ALGORITHMS] = {
    "auto",       "direct",   "two-phase", "ring",          "recursive-doubling", "bruck",
    "binomial",   "pipeline", "pairwise",  "dissemination", "halving-doubling",   "bundled",
    "binary-tree"};

/* Each scope lies in the one before it. Algorithms that put the blocks of many ranks in one message
 * need up to eight slots for each rank, and a slot has at least a word, or two for a location. */
typedef enum { ANYWHERE, IF_ALL_FIT, IN_A_NODE } scope_t;
enum { MOST_RANKS_THAT_FIT = WEIR_SLICE_STAGING_BYTES / 8 / sizeof(uint64_t) };

/* The size of a rank's block, weighed by the shape of the job. */
typedef enum {
    BLOCK,
    OF_A_NODE,  /* the blocks of all its ranks */
    FANNED_OUT, /* those, once for each of its ranks */
    OF_A_RAIL,  /* a block from each node */
    OF_ALL,
    PER_RAIL, /* a rail's part of a vector */
    PER_RANK, /* that, divided among the nodes */
    PER_NODE, /* a whole vector, divided among the nodes */
    MEASURES
} measure_t;

/* The first row wins whose limits the call is within. 0 is no limit, and each collective's last row
 * has none. docs/scale.md has the model behind them, and docs/figures.md the measurements. */
typedef struct {
    weir_collective_kind_t kind;
    scope_t scope;
    weir_algorithm_t algorithm;
    uint64_t most[MEASURES];
} row_t;

#define KIB WEIR_KIB
#define MIB WEIR_MIB

static const row_t table[] = {
    {WEIR_BARRIER, IN_A_NODE, WEIR_DIRECT, {0}},
    {WEIR_BARRIER, ANYWHERE, WEIR_DISSEMINATION, {0}},

    {WEIR_BROADCAST, IN_A_NODE, WEIR_BINOMIAL, {[BLOCK] = 256 * KIB}},
    {WEIR_BROADCAST, IN_A_NODE, WEIR_PIPELINE, {0}},
    {WEIR_BROADCAST, ANYWHERE, WEIR_BINOMIAL, {[PER_RAIL] = 32 * KIB}},
    {WEIR_BROADCAST, ANYWHERE, WEIR_BINARY_TREE, {[PER_RANK] = 256 * KIB}},
    {WEIR_BROADCAST, ANYWHERE, WEIR_PIPELINE, {0}},

    {WEIR_ALLGATHER, IN_A_NODE, WEIR_DIRECT, {0}},
    {WEIR_ALLGATHER,
     IF_ALL_FIT,
     WEIR_RECURSIVE_DOUBLING,
     {[FANNED_OUT] = 64 * KIB, [OF_ALL] = 8 * MIB}},
    {WEIR_ALLGATHER, ANYWHERE, WEIR_DIRECT, {[BLOCK] = 16 * KIB}},
    {WEIR_ALLGATHER, ANYWHERE, WEIR_RING, {0}},

    {WEIR_GATHER, IN_A_NODE, WEIR_DIRECT, {0}},
    {WEIR_GATHER, IF_ALL_FIT, WEIR_BINOMIAL, {[BLOCK] = 8 * KIB, [OF_ALL] = 8 * MIB}},
    {WEIR_GATHER, ANYWHERE, WEIR_DIRECT, {[BLOCK] = 32 * KIB}},
    {WEIR_GATHER, ANYWHERE, WEIR_PAIRWISE, {0}},

    {WEIR_ALLTOALL, IN_A_NODE, WEIR_DIRECT, {0}},
    {WEIR_ALLTOALL,
     IF_ALL_FIT,
     WEIR_BUNDLED,
     {[BLOCK] = 2 * KIB, [OF_A_RAIL] = 128 * KIB, [OF_ALL] = 512 * KIB}},
    {WEIR_ALLTOALL, ANYWHERE, WEIR_DIRECT, {[BLOCK] = 32 * KIB}},
    {WEIR_ALLTOALL, ANYWHERE, WEIR_PAIRWISE, {0}},

    {WEIR_ALLTOALLV, ANYWHERE, WEIR_DIRECT, {0}}, /* its ranks agree on no size */

    {WEIR_REDUCE, IN_A_NODE, WEIR_DIRECT, {0}},
    {WEIR_REDUCE, ANYWHERE, WEIR_BINOMIAL, {[PER_RAIL] = 64 * KIB}},
    {WEIR_REDUCE, ANYWHERE, WEIR_BINARY_TREE, {[PER_RANK] = 512 * KIB}},
    {WEIR_REDUCE, ANYWHERE, WEIR_PIPELINE, {0}},

    {WEIR_ALLREDUCE, IN_A_NODE, WEIR_DIRECT, {[BLOCK] = 4 * KIB}},
    {WEIR_ALLREDUCE, IN_A_NODE, WEIR_TWO_PHASE, {0}},
    {WEIR_ALLREDUCE, ANYWHERE, WEIR_RECURSIVE_DOUBLING, {[PER_RAIL] = 128 * KIB}},
    {WEIR_ALLREDUCE, ANYWHERE, WEIR_HALVING_DOUBLING, {[PER_RANK] = 128 * KIB}},
    {WEIR_ALLREDUCE, ANYWHERE, WEIR_RING, {0}},

    {WEIR_REDUCE_SCATTER, IN_A_NODE, WEIR_DIRECT, {0}},
    {WEIR_REDUCE_SCATTER, IF_ALL_FIT, WEIR_BRUCK, {[OF_A_NODE] = 128 * KIB, [OF_ALL] = 8 * MIB}},
    {WEIR_REDUCE_SCATTER, ANYWHERE, WEIR_PAIRWISE, {0}},

    {WEIR_SCAN, IN_A_NODE, WEIR_PIPELINE, {0}}, /* it adds in the kernels' order */
    {WEIR_SCAN, ANYWHERE, WEIR_RECURSIVE_DOUBLING, {[PER_NODE] = 128 * KIB}},
    {WEIR_SCAN, ANYWHERE, WEIR_PIPELINE, {0}},
};

static scope_t scope_of(const weir_signature_t *signature, const weir_topo_t *topo)
{
    const int most = MOST_RANKS_THAT_FIT / (weir_has_locations(signature) ? 2 : 1);
    if (topo->is_one_node && topo->size <= WEIR_MOST_FUSED_RANKS)
        return IN_A_NODE;
    return (int64_t)topo->groups * topo->largest_group <= most ? IF_ALL_FIT : ANYWHERE;
}

static uint64_t most_rails(const weir_topo_t *topo)
{
    return weir_min((uint64_t)topo->largest_group, WEIR_MOST_RAILS);
}

static bool is_within(const row_t *row, uint64_t bytes, const weir_topo_t *topo)
{
    const uint64_t of_a_node = bytes * (uint64_t)topo->largest_group;
    const uint64_t per_rail = bytes / most_rails(topo);
    const uint64_t sizes[MEASURES] = {[BLOCK] = bytes,
                                      [OF_A_NODE] = of_a_node,
                                      [FANNED_OUT] = of_a_node * (uint64_t)topo->largest_group,
                                      [OF_A_RAIL] = bytes * (uint64_t)topo->groups,
                                      [OF_ALL] = bytes * (uint64_t)topo->size,
                                      [PER_RAIL] = per_rail,
                                      [PER_RANK] = per_rail / (uint64_t)topo->groups,
                                      [PER_NODE] = bytes / (uint64_t)topo->groups};
    for (int measure = 0; measure < MEASURES; measure++)
        if (row->most[measure] && sizes[measure] > row->most[measure])
            return false;
    return true;
}

/* An allgatherv has an allgather's rows, a scatter a gather's, and an exscan a scan's. */
static weir_algorithm_t look_up(const weir_signature_t *signature, const weir_topo_t *topo)
{
    const unsigned kind = weir_is_scan(weir_call_of(signature)) ? WEIR_SCAN
                          : signature->kind == WEIR_ALLGATHERV  ? WEIR_ALLGATHER
                          : signature->kind == WEIR_SCATTER     ? WEIR_GATHER
                                                                : signature->kind;
    const scope_t scope = scope_of(signature, topo);
    const row_t *row = table;
    while (row->kind != kind || row->scope > scope || !is_within(row, signature->bytes, topo))
        row++;
    return row->algorithm;
}

/* The lists are in the order of each setting's words. */
weir_algorithm_t weir_algorithm_forced(weir_collective_kind_t call)
{
    static const weir_algorithm_t allgathers[] = {WEIR_AUTO, WEIR_RING, WEIR_RECURSIVE_DOUBLING,
                                                  WEIR_BRUCK, WEIR_DIRECT};
    static const weir_algorithm_t allreduces[] = {
        WEIR_AUTO,   WEIR_RING,      WEIR_RECURSIVE_DOUBLING,
        WEIR_DIRECT, WEIR_TWO_PHASE, WEIR_HALVING_DOUBLING};
    static const weir_algorithm_t broadcasts[] = {WEIR_AUTO, WEIR_BINOMIAL, WEIR_PIPELINE,
                                                  WEIR_DIRECT, WEIR_BINARY_TREE};
    return call == WEIR_ALLGATHER   ? allgathers[weir_settings.allgather]
           : call == WEIR_ALLREDUCE ? allreduces[weir_settings.allreduce]
           : call == WEIR_BROADCAST ? broadcasts[weir_settings.broadcast]
                                    : WEIR_AUTO;
}

weir_algorithm_t weir_algorithm_select(const weir_signature_t *signature, const weir_topo_t *topo)
{
    weir_algorithm_t algorithm = signature->forced != WEIR_AUTO
                                     ? (weir_algorithm_t)signature->forced
                                     : look_up(signature, topo);
    bool can_double = signature->kind == WEIR_ALLREDUCE || !(topo->groups & (topo->groups - 1));
    return algorithm == WEIR_RECURSIVE_DOUBLING && !can_double ? WEIR_BRUCK : algorithm;
}

/* A rail for each rank, unless that makes the messages small. */
int weir_rails_select(const weir_signature_t *signature, const weir_topo_t *topo)
{
    enum { BYTES_A_RAIL = 32 << 10 };
    const uint64_t most = most_rails(topo);
    const bool has_parts =
        signature->kind == WEIR_BROADCAST || signature->kind == WEIR_REDUCE ||
        (signature->kind == WEIR_ALLREDUCE && !weir_is_scan(weir_call_of(signature)));
    return (int)(has_parts ? weir_clamp(signature->bytes / BYTES_A_RAIL, 1, most) : most);
}

/* An alltoallv's ranks cannot agree on a size, and kernels cannot combine locations. */
bool weir_is_worth_keeping_on_gpu(const weir_signature_t *signature)
{
    return (signature->bytes >= WEIR_COLL_EARLY_BYTES || signature->kind == WEIR_ALLTOALLV) &&
           !weir_has_locations(signature);
}

/* Ranks that time-slice a GPU lose milliseconds at each barrier. Zero-copy has only two. */
bool weir_is_worth_fusing_time_sliced(const weir_signature_t *signature)
{
    return signature->bytes >= (signature->kind == WEIR_BROADCAST ? 32 : 8) * WEIR_MIB;
}

/* In two phases a root's link carries its vector once, and not once for each peer. With two ranks
 * that gains nothing. */
weir_coll_proto_t weir_proto_select(const weir_signature_t *signature, int size, bool pushes)
{
    const unsigned kind = signature->kind;
    const uint64_t all_bytes = weir_round_up(signature->bytes, 8) * (uint64_t)size;
    /* A root writes each rank's words, but each rank reads only its own. */
    const uint64_t most =
        (uint64_t)WEIR_COLL_LL_BYTES * (weir_comes_from_root(kind) && size > 1 ? 2 : 1);
    if (kind != WEIR_ALLTOALLV && all_bytes <= most)
        return WEIR_FUSE_LL;
    const bool has_parts = (kind == WEIR_ALLREDUCE && !weir_is_scan(weir_call_of(signature))) ||
                           (pushes && (kind == WEIR_REDUCE || kind == WEIR_BROADCAST));
    return has_parts && size > 2 && signature->bytes > 128 * WEIR_KIB ? WEIR_FUSE_TWO_PHASE
                                                                      : WEIR_FUSE_ONE_SHOT;
}
