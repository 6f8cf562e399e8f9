/*
 * Usage: schedule-model [cluster|tcp [RANKS...]]
 * Prints, as CSV, what the model says of each collective, size and shape of job, and of set-up. It
 * fails if the library's choice is far from the best, if a schedule is large, or if a large
 * allreduce's messages shrink as the job grows.
 */
#include "base/sizes.h"
#include "coll/team.h"
#include "schedules/model.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define MOST_OVER_BEST 3.0
#define MOST_MEMORY (32 * WEIR_MIB)
#define LARGEST_BLOCK (256 * WEIR_MIB)
#define LARGEST_BUFFER (16 * WEIR_GIB)
#define LARGE_ALLREDUCE (16 * WEIR_MIB)
#define NEIGHBOURS 6
#define LEAST_MESSAGE (32 * WEIR_KIB)

/* An adapter of 200 Gbit/s for each GPU, NVLink and PCIe 4. */
static const machine_t cluster = {.has_gpu = true,
                                  .latency = 2,
                                  .node_latency = 0.3,
                                  .overhead = 0.5,
                                  .step = 0.1,
                                  .command = 3,
                                  .adapter = 25e3,
                                  .link = 200e3,
                                  .copy = 25e3,
                                  .cpu = 10e3};

/* The same nodes, with TCP between them. */
static const machine_t tcp = {.has_gpu = true,
                              .latency = 5,
                              .node_latency = 0.3,
                              .overhead = 3,
                              .byte_overhead = 1 / 10e3,
                              .step = 0.1,
                              .command = 3,
                              .adapter = 5e3,
                              .link = 200e3,
                              .copy = 25e3,
                              .cpu = 10e3};

static bool has_failed;

static bool takes_rails(unsigned kind, weir_algorithm_t algorithm)
{
    const bool has_parts = kind == WEIR_BROADCAST || kind == WEIR_REDUCE || kind == WEIR_ALLREDUCE;
    return has_parts && algorithm != WEIR_DIRECT && algorithm != WEIR_TWO_PHASE;
}

static void expect(bool holds, const weir_topo_t *topo, const weir_signature_t *signature,
                   const char *what)
{
    if (!holds)
        fprintf(stderr, "%s of %" PRIu64 " bytes on %d ranks in %d nodes: %s\n",
                weir_collective_names[weir_call_of(signature)], signature->bytes, topo->size,
                topo->groups, what);
    has_failed |= !holds;
}

static void report(const weir_topo_t *topo, estimate_t chosen, estimate_t best)
{
    const weir_signature_t *signature = &best.signature;
    const uint64_t message = chosen.network.bytes / weir_max(chosen.network.messages, 1);
    printf("%s,%d,%d,%" PRIu64 ",%s,%d,%.1f,%s,%d,%.1f,%" PRIu64 ",%" PRIu64 ",%" PRIu64 ",%" PRIu64
           ",%" PRIu64 ",%" PRIu64 "\n",
           weir_collective_names[weir_call_of(signature)], topo->size, topo->groups,
           signature->bytes, weir_algorithm_names[chosen.algorithm], chosen.rails, chosen.time,
           weir_algorithm_names[best.algorithm], best.rails, best.time, chosen.network.messages,
           chosen.network.bytes, message, chosen.steps, chosen.slots, chosen.memory);
    expect(chosen.algorithm && chosen.time <= MOST_OVER_BEST * best.time, topo, signature,
           "the choice is far from the best");
    expect(chosen.memory <= MOST_MEMORY, topo, signature, "the schedule is large");
    if (weir_call_of(signature) == WEIR_ALLREDUCE && signature->bytes >= LARGE_ALLREDUCE)
        expect(message >= LEAST_MESSAGE, topo, signature, "the messages are small");
}

static void report_call(const machine_t *machine, const weir_topo_t *topo, unsigned call)
{
    enum { MOST_SIZES = 32 };
    const unsigned kind = weir_kind_of(call);
    const bool is_wide = weir_is_wide(kind, WEIR_IN) || weir_is_wide(kind, WEIR_OUT);
    const uint64_t largest =
        weir_min(LARGEST_BLOCK, LARGEST_BUFFER / (is_wide ? (uint64_t)topo->size : 1));
    estimate_t tried[MOST_SIZES] = {{.signature = weir_signature_for(call, WEIR_AUTO)}};
    estimate_t chosen[MOST_SIZES] = {0};
    estimate_t best[MOST_SIZES] = {0};
    int count = kind == WEIR_BARRIER;
    for (uint64_t bytes = 8; kind != WEIR_BARRIER && bytes <= largest; bytes *= 2) {
        tried[count].signature = tried[0].signature;
        tried[count++].signature.bytes = bytes;
    }
    for (const weir_algorithm_t *algorithm = model_algorithms(call); *algorithm; algorithm++) {
        const weir_signature_t forced = weir_signature_for(call, *algorithm);
        if (weir_algorithm_select(&forced, topo) != *algorithm)
            continue;
        for (int rails = topo->largest_group; rails;
             rails = takes_rails(call, *algorithm) ? rails / 2 : 0) {
            model_estimate(machine, topo, *algorithm, rails, tried, count);
            for (int i = 0; i < count; i++) {
                if (*algorithm == weir_algorithm_select(&tried[i].signature, topo) &&
                    rails == weir_rails_select(&tried[i].signature, topo))
                    chosen[i] = tried[i];
                if (!best[i].algorithm || tried[i].time < best[i].time)
                    best[i] = tried[i];
            }
        }
    }
    for (int i = 0; i < count; i++)
        report(topo, chosen[i], best[i]);
}

static void report_setup(const weir_topo_t *topo, const char *name, setup_t setup)
{
    printf("%s,%d,%d,,,,%.1f,,,,%" PRIu64 ",%" PRIu64 ",,,,\n", name, topo->size, topo->groups,
           setup.time, setup.network.messages, setup.network.bytes);
}

static void report_job(const machine_t *machine, int ranks, int ranks_a_node)
{
    weir_topo_t topo = model_topo(ranks, ranks_a_node);
    for (unsigned call = 0; call < WEIR_DOT; call++)
        report_call(machine, &topo, call);
    report_setup(&topo, "first weir_comm_create", model_communicator(machine, ranks, true));
    report_setup(&topo, "weir_comm_create", model_communicator(machine, ranks, false));
    report_setup(&topo, "weir_plan_create",
                 model_plan(machine, ranks, ranks > NEIGHBOURS ? NEIGHBOURS : ranks - 1));
    weir_topo_destroy(&topo);
}

int main(int argc, char **argv)
{
    static const char *const usual[] = {"8", "16", "64", "96", "256", "1000", "4096", "16384"};
    static const int ranks_a_node[] = {1, 4, 8};
    const bool is_tcp = argc > 1 && !strcmp(argv[1], "tcp");
    const char *const *jobs = argc > 2 ? (const char *const *)argv + 2 : usual;
    const size_t count = argc > 2 ? (size_t)argc - 2 : WEIR_COUNT_OF(usual);
    bool is_valid = argc == 1 || is_tcp || !strcmp(argv[1], "cluster");
    for (size_t job = 0; job < count; job++) {
        char *end = NULL;
        const long ranks = strtol(jobs[job], &end, 10);
        is_valid &= !*end && ranks >= 2 && ranks <= 1 << 20;
    }
    if (!is_valid) {
        fputs("usage: schedule-model [cluster|tcp [RANKS...]], with 2 to 1048576 ranks\n", stderr);
        return 2;
    }
    puts("call,ranks,nodes,block_bytes,algorithm,rails,us,best_algorithm,best_rails,best_us,"
         "messages,bytes,message_bytes,steps,slots,memory_bytes");
    for (size_t job = 0; job < count; job++) {
        const int ranks = (int)strtol(jobs[job], NULL, 10);
        for (size_t i = 0; i < WEIR_COUNT_OF(ranks_a_node) && ranks_a_node[i] < ranks; i++)
            report_job(is_tcp ? &tcp : &cluster, ranks, ranks_a_node[i]);
    }
    return has_failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
