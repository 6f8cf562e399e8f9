/* Weakens the fences of Weir's kernels, to see that the strict simulator notices. */
#include "links/workload.h"
#include "sim/access.h"
#include "sim/fault.h"

#include <stdio.h>

enum { MOST_FENCES = 128 };

static atomic_int faults;

static void count_fault(const char *what)
{
    (void)what;
    faults++;
}

static bool on_any_rank(bool vote)
{
    int any = vote;
    MPI_Allreduce(MPI_IN_PLACE, &any, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    return any;
}

/* A reader whose kernel starts after the writer's has ended is right, so it may take some rounds.
 */
static bool is_noticed(traffic_t *traffic, sim_fence_t *fences, size_t count,
                       sim_weakening_t weakening, int rounds)
{
    sim_fault_handler_t *handler = sim_handle_faults(count_fault);
    bool has_fault = false;
    faults = 0;
    barrier();
    for (size_t i = 0; i < count; i++)
        fences[i].weakening = weakening;
    for (int round = 0; round < rounds && !has_fault; round++) {
        traffic_round(traffic);
        has_fault = on_any_rank(faults);
    }
    for (size_t i = 0; i < count; i++)
        fences[i].weakening = SIM_AS_WRITTEN;
    traffic_round(traffic); /* outlasts any kernel that lingers */
    barrier();
    sim_handle_faults(handler);
    return has_fault;
}

TEST(fences, each_feature_fails_if_its_fences_are_weakened, 2, NEEDS_GPU | NEEDS_ONE_NODE)
{
    enum { MOST_ROUNDS = 500 };
    const workload_t workloads[] = {
        {RELAY, 32 * KIB, DEVICE, DEVICE, .mode = DEVICE_STREAM},
        {EXCHANGE, MIB, DEVICE, DEVICE, .mode = DEVICE_STREAM},
        {RELAY, 32 * KIB, DEVICE, PAGEABLE, .mode = NOW},
        {PLAN, MIB, DEVICE, DEVICE, .mode = DEVICE_STREAM},
        {PUT, 8 * KIB, DEVICE, DEVICE, .mode = DEVICE_STREAM},
        {COLLECTIVE, 256 * KIB, DEVICE, DEVICE, DEVICE_STREAM, .collective = WEIR_ALLGATHER}};
    size_t count = 0;
    sim_fence_t *fences = sim_fences(&count);
    for (size_t i = 0; i < COUNT_OF(workloads); i++) {
        traffic_t traffic = traffic_begin(workloads[i]);
        CHECK(is_noticed(&traffic, fences, count, SIM_NARROWED, MOST_ROUNDS));
        CHECK(is_noticed(&traffic, fences, count, SIM_DELETED, MOST_ROUNDS));
        traffic_end(&traffic);
    }
}

/* Each fence in turn, for survey_fences.py ----------------------------------------------------- */

typedef enum { UNREACHED, UNNOTICED, NOTICED } verdict_t;

static verdict_t verdicts[MOST_FENCES][SIM_DELETED + 1];

static void survey(workload_t workload)
{
    const int rounds = (int)test_setting("TEST_ROUNDS", 6);
    size_t count = 0;
    sim_fence_t *fences = sim_fences(&count);
    bool is_reached[MOST_FENCES][SIM_DELETED + 1];
    traffic_t traffic = traffic_begin(workload);
    for (size_t i = 0; i < count; i++)
        fences[i].has_run = fences[i].has_run_wide = false;
    for (int round = 0; round < rounds; round++)
        traffic_round(&traffic);
    for (size_t i = 0; i < count; i++) {
        is_reached[i][SIM_NARROWED] = on_any_rank(fences[i].has_run_wide);
        is_reached[i][SIM_DELETED] = on_any_rank(fences[i].has_run);
    }
    for (size_t i = 0; i < count; i++)
        for (sim_weakening_t weakening = SIM_NARROWED; weakening <= SIM_DELETED; weakening++)
            if (is_reached[i][weakening] && verdicts[i][weakening] != NOTICED)
                verdicts[i][weakening] =
                    is_noticed(&traffic, &fences[i], 1, weakening, rounds) ? NOTICED : UNNOTICED;
    traffic_end(&traffic);
}

static void survey_patterns(workload_t workload)
{
    const size_t sizes[] = {8, 4 * KIB, 32 * KIB, 600 * KIB};
    workload.even = DEVICE;
    workload.collective = WEIR_ALLREDUCE;
    for (size_t i = workload.is_registered ? 2 : 0; i < COUNT_OF(sizes); i++)
        for (workload.pattern = RELAY; workload.pattern <= COLLECTIVE; workload.pattern++) {
            workload.bytes = sizes[i];
            survey(workload);
        }
}

TEST(survey, each_fence_is_narrowed_and_deleted_in_turn, 2, NEEDS_GPU)
{
    static const char *const words[] = {"unreached", "unnoticed", "noticed"};
    size_t count = 0;
    const sim_fence_t *fences = sim_fences(&count);
    CHECK(count > 0 && count <= MOST_FENCES);
    for (stream_mode_t mode = NOW; mode <= DEVICE_STREAM; mode++) {
        survey_patterns((workload_t){.odd = DEVICE, .mode = mode});
        survey_patterns((workload_t){.odd = DEVICE, .mode = mode, .is_registered = true});
        survey_patterns((workload_t){.odd = DEVICE, .mode = mode, .is_for_cpu = true});
        survey_patterns((workload_t){.odd = PINNED, .mode = mode});
        survey_patterns((workload_t){.odd = PAGEABLE, .mode = mode});
    }
    survey((workload_t){RELAY, 16 * MIB, DEVICE, DEVICE, DEVICE_STREAM, .is_registered = true});
    survey((workload_t){EXCHANGE, 12 * MIB, DEVICE, DEVICE, .mode = NOW});
    survey((workload_t){EXCHANGE, 12 * MIB, DEVICE, DEVICE, NOW, .is_registered = true});
    survey((workload_t){PACK, 256 * KIB, DEVICE, DEVICE, .mode = DEVICE_STREAM});
    survey((workload_t){PACK, 256 * KIB, DEVICE, PINNED, .mode = DEVICE_STREAM});
    for (size_t i = 0; rank == 0 && i < count; i++)
        printf("fence %s %d %s %s %s\n", fences[i].file, fences[i].line, fences[i].function,
               words[verdicts[i][SIM_NARROWED]], words[verdicts[i][SIM_DELETED]]);
}
