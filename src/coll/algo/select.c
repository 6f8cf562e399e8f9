/* Choosing an algorithm. The choice depends only on what all ranks agree on. */
#include "base/settings.h"
#include "base/sizes.h"
#include "coll/algo/schedule.h"

const char *const weir_algorithm_names[WEIR_ALGORITHMS] = {
    "auto",     "direct",   "two-phase", "ring",          "recursive-doubling", "bruck",
    "binomial", "pipeline", "pairwise",  "dissemination", "halving-doubling",   "bundled"};

typedef enum { ANYWHERE, IN_A_NODE } scope_t;

/* The first matching row wins. A size is that of a rank's block, and docs/figures.md has the
 * measurements behind it. */
typedef struct {
    weir_collective_kind_t kind;
    scope_t scope;
    uint64_t most_bytes;
    weir_algorithm_t algorithm;
} row_t;

#define ANY_SIZE UINT64_MAX

static const row_t table[] = {
    {WEIR_BARRIER, IN_A_NODE, ANY_SIZE, WEIR_DIRECT},
    {WEIR_BARRIER, ANYWHERE, ANY_SIZE, WEIR_DISSEMINATION},
    {WEIR_BROADCAST, ANYWHERE, 256 * WEIR_KIB, WEIR_BINOMIAL},
    {WEIR_BROADCAST, ANYWHERE, ANY_SIZE, WEIR_PIPELINE},
    {WEIR_ALLGATHER, IN_A_NODE, ANY_SIZE, WEIR_DIRECT},
    {WEIR_ALLGATHER, ANYWHERE, 64 * WEIR_KIB, WEIR_RECURSIVE_DOUBLING},
    {WEIR_ALLGATHER, ANYWHERE, ANY_SIZE, WEIR_RING},
    {WEIR_ALLGATHERV, IN_A_NODE, ANY_SIZE, WEIR_DIRECT},
    {WEIR_ALLGATHERV, ANYWHERE, ANY_SIZE, WEIR_RING},
    {WEIR_GATHER, IN_A_NODE, ANY_SIZE, WEIR_DIRECT},
    {WEIR_GATHER, ANYWHERE, WEIR_KIB, WEIR_BINOMIAL},
    {WEIR_GATHER, ANYWHERE, 16 * WEIR_KIB, WEIR_DIRECT},
    {WEIR_GATHER, ANYWHERE, ANY_SIZE, WEIR_PAIRWISE},
    {WEIR_SCATTER, IN_A_NODE, ANY_SIZE, WEIR_DIRECT},
    {WEIR_SCATTER, ANYWHERE, WEIR_KIB, WEIR_BINOMIAL},
    {WEIR_SCATTER, ANYWHERE, 16 * WEIR_KIB, WEIR_DIRECT},
    {WEIR_SCATTER, ANYWHERE, ANY_SIZE, WEIR_PAIRWISE},
    {WEIR_ALLTOALL, IN_A_NODE, ANY_SIZE, WEIR_DIRECT},
    {WEIR_ALLTOALL, ANYWHERE, WEIR_KIB, WEIR_BUNDLED},
    {WEIR_ALLTOALL, ANYWHERE, 16 * WEIR_KIB, WEIR_DIRECT},
    {WEIR_ALLTOALL, ANYWHERE, ANY_SIZE, WEIR_PAIRWISE},
    {WEIR_REDUCE, IN_A_NODE, ANY_SIZE, WEIR_DIRECT},
    {WEIR_REDUCE, ANYWHERE, ANY_SIZE, WEIR_BINOMIAL},
    {WEIR_ALLREDUCE, IN_A_NODE, 4 * WEIR_KIB, WEIR_DIRECT},
    {WEIR_ALLREDUCE, IN_A_NODE, ANY_SIZE, WEIR_TWO_PHASE},
    {WEIR_ALLREDUCE, ANYWHERE, 128 * WEIR_KIB, WEIR_RECURSIVE_DOUBLING},
    {WEIR_ALLREDUCE, ANYWHERE, ANY_SIZE, WEIR_RING},
    {WEIR_REDUCE_SCATTER, IN_A_NODE, ANY_SIZE, WEIR_DIRECT},
    {WEIR_REDUCE_SCATTER, ANYWHERE, ANY_SIZE, WEIR_PAIRWISE},
};

static weir_algorithm_t look_up(const weir_signature_t *signature, scope_t scope)
{
    for (const row_t *row = table; row < table + WEIR_COUNT_OF(table); row++)
        if (row->kind == signature->kind && row->scope <= scope &&
            signature->bytes <= row->most_bytes)
            return row->algorithm;
    return WEIR_DIRECT;
}

/* The lists are in the order of each setting's words. */
weir_algorithm_t weir_algorithm_forced(weir_collective_kind_t kind)
{
    static const weir_algorithm_t allgathers[] = {WEIR_AUTO, WEIR_RING, WEIR_RECURSIVE_DOUBLING,
                                                  WEIR_BRUCK, WEIR_DIRECT};
    static const weir_algorithm_t allreduces[] = {
        WEIR_AUTO,   WEIR_RING,      WEIR_RECURSIVE_DOUBLING,
        WEIR_DIRECT, WEIR_TWO_PHASE, WEIR_HALVING_DOUBLING};
    static const weir_algorithm_t broadcasts[] = {WEIR_AUTO, WEIR_BINOMIAL, WEIR_PIPELINE,
                                                  WEIR_DIRECT};
    return kind == WEIR_ALLGATHER   ? allgathers[weir_settings.allgather]
           : kind == WEIR_ALLREDUCE ? allreduces[weir_settings.allreduce]
           : kind == WEIR_BROADCAST ? broadcasts[weir_settings.broadcast]
                                    : WEIR_AUTO;
}

weir_algorithm_t weir_algorithm_select(const weir_signature_t *signature, const weir_topo_t *topo)
{
    bool is_small_node = topo->is_one_node && topo->size <= WEIR_MOST_FUSED_RANKS;
    weir_algorithm_t algorithm = signature->forced != WEIR_AUTO
                                     ? (weir_algorithm_t)signature->forced
                                     : look_up(signature, is_small_node ? IN_A_NODE : ANYWHERE);
    bool can_double = signature->kind != WEIR_ALLGATHER || !(topo->groups & (topo->groups - 1));
    return algorithm == WEIR_RECURSIVE_DOUBLING && !can_double ? WEIR_BRUCK : algorithm;
}

/* A rail for each rank, unless that makes the messages small. */
int weir_rails_select(const weir_signature_t *signature, weir_algorithm_t algorithm,
                      const weir_topo_t *topo)
{
    enum { BYTES_A_RAIL = 32 << 10 };
    const uint64_t most = weir_min((uint64_t)topo->largest_group, WEIR_MOST_RAILS);
    const bool has_parts = signature->kind == WEIR_BROADCAST || signature->kind == WEIR_REDUCE ||
                           signature->kind == WEIR_ALLREDUCE;
    const uint64_t chunks = algorithm == WEIR_RING ? (uint64_t)topo->groups : 1;
    return (int)(has_parts ? weir_clamp(signature->bytes / chunks / BYTES_A_RAIL, 1, most) : most);
}

/* An alltoallv's ranks cannot agree on a size. */
bool weir_is_worth_keeping_on_gpu(const weir_signature_t *signature)
{
    return signature->bytes >= WEIR_COLL_EARLY_BYTES || signature->kind == WEIR_ALLTOALLV;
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
    const bool has_parts =
        kind == WEIR_ALLREDUCE || (pushes && (kind == WEIR_REDUCE || kind == WEIR_BROADCAST));
    return has_parts && size > 2 && signature->bytes > 128 * WEIR_KIB ? WEIR_FUSE_TWO_PHASE
                                                                      : WEIR_FUSE_ONE_SHOT;
}
