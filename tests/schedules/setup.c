/* What making a communicator or a plan costs. counts.c holds these counts against the real ones. */
#include "base/agree.h"
#include "plan/plan.h"
#include "schedules/model.h"

static uint64_t count_rounds(int ranks)
{
    uint64_t rounds = 0;
    while (1 << rounds < ranks)
        rounds++;
    return rounds;
}

static double time_of(const machine_t *machine, uint64_t rounds, traffic_t traffic)
{
    return (double)rounds * machine->latency + (double)traffic.messages * 2 * machine->overhead +
           (double)traffic.bytes / machine->adapter;
}

/* Each of the MPI's collectives is taken to be a round for each doubling of the ranks. */
setup_t model_communicator(const machine_t *machine, int ranks, bool is_first)
{
    setup_t setup = {.collectives = is_first ? 19 : 5};
    const uint64_t rounds = setup.collectives * count_rounds(ranks);
    setup.network = (traffic_t){rounds, (uint64_t)ranks * (is_first ? 24 : 12)};
    setup.time = time_of(machine, rounds, setup.network);
    return setup;
}

/* To each neighbour a hello, a label and a decision, and then one agreement. */
setup_t model_plan(const machine_t *machine, int ranks, int neighbours)
{
    enum { STEPS = 3, LABEL_BYTES = 24 };
    const struct {
        bool is_valid;
        weir_placement_t placement;
    } *decision = NULL;
    const uint64_t each = sizeof(weir_plan_am_t) + LABEL_BYTES + sizeof *decision;
    const uint64_t rounds = count_rounds(ranks);
    const traffic_t network = {(uint64_t)neighbours * STEPS + rounds,
                               (uint64_t)neighbours * each + rounds * sizeof(weir_rank_error_t)};
    return (setup_t){0, network, time_of(machine, STEPS + rounds, network)};
}
