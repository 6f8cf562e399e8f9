/* Scans. They go by the order of the ranks, whatever their groups, and earlier operands come first.
 */
#include "coll/algo/build.h"

enum { SLOTS = 4 };

/* After the round at distance d, a rank has the reduction of 2 d inputs up to its own. An exscan
 * first passes each input to the next rank, and scans those. */
void weir_build_doubling_scan(weir_schedule_t *schedule)
{
    const int size = schedule->topo->size;
    const int rank = schedule->rank;
    const int first = schedule->call == WEIR_EXSCAN;
    const weir_place_t out = weir_at(WEIR_OUT, 0);
    weir_place_t total = weir_at(WEIR_IN, 0);
    schedule->slots = SLOTS;
    if (first && rank + 1 < size)
        weir_add_send(schedule, rank + 1, total, 1);
    if (rank < first)
        return;
    if (first)
        total = weir_add_recv_new(schedule, rank - 1, 0);
    weir_add_wait(schedule);
    for (int distance = 1; distance < size - first; distance *= 2) {
        if (rank + distance < size)
            weir_add_send(schedule, rank + distance, total, 1);
        if (rank - distance < first)
            continue;
        const weir_place_t earlier = weir_add_recv_new(schedule, rank - distance, 0);
        const weir_place_t to = rank - distance < first + distance ? out : earlier;
        weir_add_wait(schedule);
        weir_add_reduce(schedule, to, earlier, total);
        total = to;
    }
    weir_add_wait(schedule);
    if (rank == first)
        weir_add_copy(schedule, out, total);
}

/* Each rank adds its input to the total of those before it, and passes that on. */
void weir_build_pipeline_scan(weir_schedule_t *schedule)
{
    const int rank = schedule->rank;
    const bool is_last = rank == schedule->topo->size - 1;
    const bool is_inclusive = schedule->call == WEIR_SCAN;
    const weir_place_t in = weir_at(WEIR_IN, 0);
    const weir_place_t out = weir_at(WEIR_OUT, 0);
    const weir_place_t earlier = rank ? weir_add_recv_new(schedule, rank - 1, 0) : in;
    weir_place_t total = in;
    schedule->slots = SLOTS;
    weir_add_wait(schedule);
    if (rank && (is_inclusive || !is_last)) {
        total = is_inclusive ? out : weir_at(WEIR_TMP, schedule->blocks[WEIR_TMP]++);
        weir_add_reduce(schedule, total, earlier, in);
    }
    if (!is_last)
        weir_add_send(schedule, rank + 1, total, 1);
    weir_add_wait(schedule);
    if (is_inclusive ? rank == 0 : rank > 0)
        weir_add_copy(schedule, out, earlier);
}
