/* A model of what a collective costs, for the real schedules. docs/scale.md describes it. */
#ifndef TESTS_SCHEDULES_MODEL_H
#define TESTS_SCHEDULES_MODEL_H

#include "coll/algo/schedule.h"

/* Times are in microseconds, and bandwidths in bytes a microsecond. */
typedef struct {
    bool has_gpu; /* which holds the buffers */
    double latency, node_latency;
    double overhead;      /* of the CPU, for each message at each end */
    double byte_overhead; /* likewise for each byte between nodes, as with TCP */
    double step;          /* of the CPU, for each copy or reduction */
    double command;       /* until the CPU hears that the kernel has done one */
    double adapter, link; /* each way, for each rank */
    double copy;          /* each way between GPU and host */
    double cpu;           /* copying or reducing */
} machine_t;

typedef struct {
    uint64_t messages, bytes;
} traffic_t;

typedef struct {
    weir_signature_t signature;
    weir_algorithm_t algorithm;
    int rails;
    double time; /* infinite if the ranks are too many for the algorithm */
    /* Each of the rest is the most of any rank that was played. */
    traffic_t network;
    uint64_t steps, slots;
    uint64_t memory; /* steps, records of slots and topology; staging memory is fixed */
} estimate_t;

/* The algorithms that a collective has, up to WEIR_AUTO. */
const weir_algorithm_t *model_algorithms(weir_collective_kind_t kind);

/* Ranks fill one node after another. */
weir_topo_t model_topo(int ranks, int ranks_a_node);

/* Exactly what a rank sends in its node and to others, if all blocks are of one size. */
void model_count(const weir_schedule_t *schedule, const weir_signature_t *signature,
                 traffic_t *local, traffic_t *network);

/* Fills in estimates whose signatures are given, and differ only in size. */
void model_estimate(const machine_t *machine, const weir_topo_t *topo, weir_algorithm_t algorithm,
                    int rails, estimate_t *estimates, int count);

/* setup.c -------------------------------------------------------------------------------------- */

typedef struct {
    uint64_t collectives; /* of the MPI, over all ranks */
    traffic_t network;
    double time;
} setup_t;

/* The first communicator of its ranks also connects them. */
setup_t model_communicator(const machine_t *machine, int ranks, bool is_first);

/* A transfer to and from each neighbour, all in other nodes. */
setup_t model_plan(const machine_t *machine, int ranks, int neighbours);

#endif
