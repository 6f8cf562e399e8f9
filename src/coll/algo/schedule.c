/* Builds a schedule, step by step. */
#include "base/sizes.h"
#include "coll/algo/build.h"

#include <stdlib.h>

#define SMALLEST_SLICE (64 * WEIR_KIB)
#define LARGEST_SLICE (448 * WEIR_KIB)

static void add(weir_schedule_t *schedule, weir_schedule_step_t step)
{
    if (schedule->count == schedule->capacity) {
        size_t capacity = weir_max(2 * schedule->capacity, 16);
        weir_schedule_step_t *steps = reallocarray(schedule->steps, capacity, sizeof *steps);
        schedule->is_out_of_memory |= !steps;
        if (!steps)
            return;
        schedule->steps = steps;
        schedule->capacity = capacity;
    }
    schedule->steps[schedule->count++] = step;
    if (step.kind < WEIR_DO_WAIT && ++schedule->in_flight > schedule->most_in_flight)
        schedule->most_in_flight = schedule->in_flight;
}

void weir_add_send(weir_schedule_t *schedule, int peer, weir_place_t from, int count)
{
    add(schedule, (weir_schedule_step_t){WEIR_DO_SEND, peer, count, .from = from});
}

void weir_add_recv(weir_schedule_t *schedule, int peer, weir_place_t to, int count)
{
    add(schedule, (weir_schedule_step_t){WEIR_DO_RECV, peer, count, .to = to});
}

weir_place_t weir_add_recv_new(weir_schedule_t *schedule, int peer, int part)
{
    const weir_place_t place = {WEIR_TMP, schedule->blocks[WEIR_TMP]++, part, 0};
    weir_add_recv(schedule, peer, place, 1);
    return place;
}

void weir_add_wait(weir_schedule_t *schedule)
{
    if (schedule->in_flight)
        add(schedule, (weir_schedule_step_t){.kind = WEIR_DO_WAIT});
    schedule->in_flight = 0;
}

void weir_add_copy(weir_schedule_t *schedule, weir_place_t to, weir_place_t from)
{
    add(schedule, (weir_schedule_step_t){WEIR_DO_COPY, .count = 1, .to = to, .from = from});
}

void weir_add_reduce(weir_schedule_t *schedule, weir_place_t to, weir_place_t from,
                     weir_place_t other)
{
    add(schedule,
        (weir_schedule_step_t){WEIR_DO_REDUCE, .count = 1, .to = to, .from = from, .other = other});
}

weir_place_t weir_add_reduce_in_place(weir_schedule_t *schedule, weir_place_t first,
                                      weir_place_t second)
{
    const weir_place_t total = first.space == WEIR_TMP ? first : second;
    weir_add_reduce(schedule, total, first, second);
    return total;
}

void weir_cut_into_parts(weir_schedule_t *schedule, int parts)
{
    schedule->parts = schedule->blocks[WEIR_IN] = schedule->blocks[WEIR_OUT] = parts;
}

typedef void builder_t(weir_schedule_t *schedule);

static builder_t *builder_of(const weir_schedule_t *schedule)
{
    static const struct {
        weir_collective_kind_t call;
        weir_algorithm_t algorithm;
        builder_t *build;
    } builders[] = {
        {WEIR_BARRIER, WEIR_DISSEMINATION, weir_build_barrier},
        {WEIR_BROADCAST, WEIR_BINOMIAL, weir_build_broadcast},
        {WEIR_BROADCAST, WEIR_BINARY_TREE, weir_build_broadcast},
        {WEIR_BROADCAST, WEIR_PIPELINE, weir_build_broadcast},
        {WEIR_ALLGATHER, WEIR_RING, weir_build_ring_allgather},
        {WEIR_ALLGATHER, WEIR_RECURSIVE_DOUBLING, weir_build_doubling_allgather},
        {WEIR_ALLGATHER, WEIR_BRUCK, weir_build_doubling_allgather},
        {WEIR_ALLGATHERV, WEIR_RING, weir_build_ring_allgather},
        {WEIR_ALLGATHERV, WEIR_RECURSIVE_DOUBLING, weir_build_doubling_allgather},
        {WEIR_ALLGATHERV, WEIR_BRUCK, weir_build_doubling_allgather},
        {WEIR_GATHER, WEIR_BINOMIAL, weir_build_binomial_gather},
        {WEIR_SCATTER, WEIR_BINOMIAL, weir_build_binomial_scatter},
        {WEIR_ALLTOALL, WEIR_BUNDLED, weir_build_bundled_alltoall},
        {WEIR_REDUCE, WEIR_BINOMIAL, weir_build_reduce},
        {WEIR_REDUCE, WEIR_BINARY_TREE, weir_build_reduce},
        {WEIR_REDUCE, WEIR_PIPELINE, weir_build_reduce},
        {WEIR_REDUCE_SCATTER, WEIR_BRUCK, weir_build_bruck_reduce_scatter},
        {WEIR_ALLREDUCE, WEIR_TWO_PHASE, weir_build_two_phase},
        {WEIR_ALLREDUCE, WEIR_RING, weir_build_ring_allreduce},
        {WEIR_ALLREDUCE, WEIR_RECURSIVE_DOUBLING, weir_build_doubling_allreduce},
        {WEIR_ALLREDUCE, WEIR_HALVING_DOUBLING, weir_build_doubling_allreduce},
        {WEIR_REDUCE_SCATTER, WEIR_PAIRWISE, weir_build_pairwise_reduce_scatter},
        {WEIR_SCAN, WEIR_RECURSIVE_DOUBLING, weir_build_doubling_scan},
        {WEIR_SCAN, WEIR_PIPELINE, weir_build_pipeline_scan},
        {WEIR_EXSCAN, WEIR_RECURSIVE_DOUBLING, weir_build_doubling_scan},
        {WEIR_EXSCAN, WEIR_PIPELINE, weir_build_pipeline_scan},
    };
    for (size_t i = 0; i < WEIR_COUNT_OF(builders); i++)
        if (builders[i].call == schedule->call && builders[i].algorithm == schedule->algorithm)
            return builders[i].build;
    return weir_build_direct;
}

weir_status_t weir_schedule_build(weir_schedule_t *schedule)
{
    schedule->kind = weir_kind_of(schedule->call);
    schedule->count = 0;
    schedule->in_flight = schedule->most_in_flight = schedule->slots = 0;
    schedule->is_out_of_memory = false;
    schedule->parts = 1;
    for (int side = WEIR_IN; side <= WEIR_OUT; side++)
        schedule->blocks[side] = weir_is_wide(schedule->kind, side) ? schedule->topo->size : 1;
    schedule->blocks[WEIR_TMP] = 0;
    builder_of(schedule)(schedule);
    weir_add_wait(schedule);
    return schedule->is_out_of_memory ? weir_fail_memory("a collective")
                                      : weir_schedule_assign(schedule);
}

/* A slice is whole elements of any type. The ranks of an alltoallv do not know each other's sizes.
 */
uint64_t weir_slice_bytes(const weir_schedule_t *schedule, const weir_signature_t *signature)
{
    const uint64_t room = weir_min(WEIR_SLICE_STAGING_BYTES / schedule->slots, LARGEST_SLICE);
    const uint64_t element = weir_has_locations(signature) ? 16 : 8;
    const uint64_t most = room - room % (room < 16 ? element : room < 4 * WEIR_KIB ? 16 : WEIR_KIB);
    const uint64_t share = weir_part_bytes(signature->bytes, schedule->parts) / WEIR_SLICES_AT_ONCE;
    return signature->kind == WEIR_ALLTOALLV
               ? most
               : weir_min(weir_round_up(weir_max(share, 1), SMALLEST_SLICE), most);
}
