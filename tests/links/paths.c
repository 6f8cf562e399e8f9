/* Which way data take over each link, and what Weir says of it. */
#include "harness/gauges.h"
#include "harness/virtual_gpus.h"
#include "links/workload.h"
#include "sim/access.h"

#include <string.h>

static void run_once(workload_t workload)
{
    workload.even = workload.odd = DEVICE;
    workload.mode = DEVICE_STREAM;
    const traffic_t traffic = traffic_begin(workload);
    traffic_end(&traffic);
}

static int count_of(const char *word, const char *text)
{
    int count = 0;
    for (const char *at = text; (at = strstr(at, word)); at++)
        count++;
    return count;
}

static bool reaches(int from, int to)
{
    return virtual_link(from, to) != WEIR_GPU_LINK_NONE && !links_are("broken");
}

/* A process warns once in its life, so this is the first case of its job. */
TEST(link_paths, losing_the_fast_path_gives_one_warning_with_the_cause, 2,
     NEEDS_GPU | NEEDS_ONE_NODE)
{
    bool reaches_all = true;
    for (int other = 0; other < ranks; other++)
        reaches_all &= other == rank || reaches(rank, other);
    overhear_begin();
    run_once((workload_t){EXCHANGE, .bytes = MIB});
    run_once((workload_t){PLAN, .bytes = 8 * KIB});
    run_once((workload_t){PUT, .bytes = 8 * KIB});
    run_once((workload_t){COLLECTIVE, 8 * KIB, .collective = WEIR_ALLREDUCE});
    const char *said = overhear_end();
    test_context("%.200s", said);
    CHECK_EQUAL(count_of("warning", said), !reaches_all);
    CHECK_EQUAL(count_of(links_are("broken") ? "trial write" : "no peer access", said),
                !reaches_all);
}

/* Of the message from the left. */
static void expect_path(size_t bytes, bool is_registered, weir_path_t path)
{
    traffic_t traffic = traffic_begin(
        (workload_t){RELAY, bytes, DEVICE, DEVICE, DEVICE_STREAM, .is_registered = is_registered});
    const uint64_t before = read_counters().received[path];
    for (int late = 0; late < ranks; late++)
        traffic_round(&traffic);
    CHECK_OK(weir_comm_error(world));
    CHECK_EQUAL(read_counters().received[path] - before, ranks);
    traffic_end(&traffic);
}

/* A ring is pushed by the sender, and a single copy is read by the receiver. */
TEST(link_paths, a_message_takes_the_best_path_of_its_link, 2, NEEDS_GPU | NEEDS_ONE_NODE)
{
    const weir_path_t ring = reaches(LEFT, rank) ? WEIR_PATH_DEVICE_RING : WEIR_PATH_HOST_RING;
    const bool is_copied = virtual_link(rank, LEFT) >= WEIR_GPU_LINK_NVLINK;
    expect_path(MIB, false, ring);
    expect_path(MIB, true, is_copied ? WEIR_PATH_ZCOPY : ring);
}

TEST(link_paths, each_feature_gives_the_right_data, 2, NEEDS_GPU | NEEDS_ONE_NODE)
{
    const size_t sizes[] = {8, 8 * KIB, 600 * KIB};
    for (pattern_t pattern = RELAY; pattern <= COLLECTIVE; pattern++)
        for (size_t i = 0; i < COUNT_OF(sizes); i++)
            run_once((workload_t){pattern, sizes[i], .is_registered = sizes[i] > 8 * KIB,
                                  .collective = WEIR_ALLREDUCE});
}

/* For the simulator, over NVLink or PCIe. Each pair of GPUs has a turn. */
TEST(two_gpus, each_gpu_of_a_process_has_the_fast_path, 2, NEEDS_GPU | NEEDS_ONE_NODE)
{
    CHECK(rig->use_gpu && ranks == 2);
    for (int pair = 0; pair < 4; pair++) {
        for (int is_registered = 0; is_registered < 2; is_registered++) {
            rig->use_gpu(pair >> rank & 1);
            expect_path(MIB, is_registered,
                        is_registered && links_are("nvlink") ? WEIR_PATH_ZCOPY
                                                             : WEIR_PATH_DEVICE_RING);
        }
        rig->use_gpu(pair >> rank & 1);
        expect_path(8, false, WEIR_PATH_LL);
    }
}

/* Through the host they would store nothing to the peer's GPU. */
TEST(two_gpus, and_so_have_its_plans_windows_and_collectives, 2, NEEDS_GPU | NEEDS_ONE_NODE)
{
    CHECK(rig->use_gpu && ranks == 2);
    for (int pair = 0; pair < 4; pair++)
        for (pattern_t pattern = PLAN; pattern <= COLLECTIVE; pattern++) {
            const uint64_t before = sim_count_remote_writes();
            renew_world();
            rig->use_gpu(pair >> rank & 1);
            run_once((workload_t){pattern, 8 * KIB, .collective = WEIR_ALLREDUCE});
            CHECK(sim_count_remote_writes() > before);
        }
}
