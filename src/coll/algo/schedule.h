/*
 * An algorithm is a pure function from a rank and a topology to a schedule: a list of steps. Steps
 * name blocks, but not their size or memory. Each output block is written once.
 *
 * Data cross between groups on rails. One rank of each group carries a rail, and talks only to the
 * same rail of other groups. With a rail for each rank, all of a node's adapters are at work.
 */
#ifndef WEIR_COLL_ALGO_SCHEDULE_H
#define WEIR_COLL_ALGO_SCHEDULE_H

#include "coll/algo/topo.h"
#include "coll/layout.h"

typedef enum {
    WEIR_AUTO,
    WEIR_DIRECT,
    WEIR_TWO_PHASE,
    WEIR_RING,
    WEIR_RECURSIVE_DOUBLING,
    WEIR_BRUCK,
    WEIR_BINOMIAL,
    WEIR_PIPELINE,
    WEIR_PAIRWISE,
    WEIR_DISSEMINATION,
    WEIR_HALVING_DOUBLING,
    WEIR_BUNDLED,
    WEIR_BINARY_TREE,
    WEIR_ALGORITHMS
} weir_algorithm_t;

/* The part of a signature that says which call it is, and how it must run. */
static inline weir_signature_t weir_signature_for(unsigned call, weir_algorithm_t forced)
{
    _Static_assert(WEIR_ALGORITHMS <= 16 && WEIR_CALLS - WEIR_COLLECTIVES < 8, "they fit");
    const unsigned derived = call < WEIR_COLLECTIVES ? 0 : call - WEIR_COLLECTIVES + 1;
    return (weir_signature_t){
        .kind = (uint8_t)weir_kind_of(call), .forced = forced & 15, .derived = derived & 7};
}

static inline bool weir_has_locations(const weir_signature_t *signature)
{
    return signature->op >= WEIR_MINLOC;
}

/* Whether neither fused kernels nor the CPUs' channel can run the call. */
static inline bool weir_needs_schedule(const weir_signature_t *signature)
{
    return signature->forced != WEIR_AUTO || weir_has_locations(signature);
}

enum { WEIR_MOST_RAILS = 16 };
enum { WEIR_TMP = 2, WEIR_SPACES }; /* after WEIR_IN and WEIR_OUT */

typedef struct {
    int space, index;
    int part; /* of the vector, if it is cut into parts; the block is as long as that */
    int slot; /* see slots.c */
} weir_place_t;

typedef enum {
    WEIR_DO_SEND,   /* `count` blocks at `from`; more than one only in WEIR_TMP */
    WEIR_DO_RECV,   /* likewise, at `to` */
    WEIR_DO_WAIT,   /* for the messages since the last wait; ends a round */
    WEIR_DO_COPY,   /* to = from */
    WEIR_DO_REDUCE, /* to = from op other */
} weir_step_kind_t;

typedef struct {
    weir_step_kind_t kind;
    int peer, count;
    weir_place_t to, from, other;
    int number;          /* of a message, among those that go the same way between its two ranks */
    bool is_for_network; /* the result's next use is a send to another node */
} weir_schedule_step_t;

typedef struct {
    const weir_topo_t *topo;
    weir_collective_kind_t call;
    weir_algorithm_t algorithm;
    int rank, root, rails;

    /* The same on all ranks. With `parts` above 1, a block of the input or output is a part. */
    int parts;
    weir_collective_kind_t kind; /* of the call */
    int slots;                   /* the most blocks that need staging memory at once */
    bool reuses_slots;       /* else each block has a slot of its own, in the order of the spaces */
    int blocks[WEIR_SPACES]; /* those of WEIR_TMP may differ between ranks that reuse slots */

    weir_schedule_step_t *steps;
    size_t count, capacity;
    int in_flight, most_in_flight;
    bool is_out_of_memory;
} weir_schedule_t;

/* Fills in the rest from the first six fields, reusing the memory of the steps. */
weir_status_t weir_schedule_build(weir_schedule_t *schedule);

/* How all ranks cut a call's blocks, so that each slice's blocks fit in its staging memory. */
enum {
    WEIR_SLICES_AT_ONCE = 4,
    WEIR_SLICE_STAGING_BYTES = WEIR_STAGES_BYTES / WEIR_SLICES_AT_ONCE
};

/* For a call whose signature is given. Returns 0 if the slots are too many. */
uint64_t weir_slice_bytes(const weir_schedule_t *schedule, const weir_signature_t *signature);

/* slots.c -------------------------------------------------------------------------------------- */

/* Gives each place its slot, and each message its number. */
weir_status_t weir_schedule_assign(weir_schedule_t *schedule);

/* select.c ------------------------------------------------------------------------------------- */

extern const char *const weir_algorithm_names[WEIR_ALGORITHMS];

/* What the settings ask for, or WEIR_AUTO. */
weir_algorithm_t weir_algorithm_forced(weir_collective_kind_t call);
weir_algorithm_t weir_algorithm_select(const weir_signature_t *signature, const weir_topo_t *topo);
int weir_rails_select(const weir_signature_t *signature, const weir_topo_t *topo);

/* Whether blocks should stay on GPUs where they can, at the price of more commands to the kernel.
 */
bool weir_is_worth_keeping_on_gpu(const weir_signature_t *signature);
bool weir_is_worth_fusing_time_sliced(const weir_signature_t *signature);
weir_coll_proto_t weir_proto_select(const weir_signature_t *signature, int size, bool pushes);

#endif
