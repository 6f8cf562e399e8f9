/*
 * Usage: WEIR_RANKS_PER_NODE=1 tests/launch RANKS schedule-fit
 * Fits the model to a ping-pong of ranks 0 and 1, and prints its times for collectives on host
 * memory beside the measured ones. Each measurement is the least of many, as a busy machine only
 * ever adds time.
 */
#include "base/sizes.h"
#include "coll/team.h"
#include "gpu/kernel/protocol.h"
#include "schedules/model.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <weir/detail/combine.h>

#define LARGEST (2 * WEIR_MIB)
#define CHUNK (256 * WEIR_KIB)

enum { PING_PONG = WEIR_COLLECTIVES, LOCAL_SUM };
enum { TURNS = 100 };

static const uint8_t kinds[] = {WEIR_ALLGATHER, WEIR_ALLTOALL, WEIR_ALLREDUCE, WEIR_REDUCE_SCATTER};
static const uint64_t sizes[] = {8, 4 * WEIR_KIB, 64 * WEIR_KIB, LARGEST};

typedef struct {
    double small_trip, large_trip, sum;
    double collectives[WEIR_COUNT_OF(kinds)][WEIR_COUNT_OF(sizes)];
} times_t;

static weir_comm_t *comm;
static int rank, ranks;
static char *in, *out;

static void require(weir_status_t status)
{
    if (status == WEIR_OK)
        return;
    fprintf(stderr, "%s\n", weir_last_error());
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
}

static void run(int kind, size_t bytes)
{
    const size_t count = bytes / sizeof(float);
    for (int sender = 0; kind == PING_PONG && rank < 2 && sender < 2; sender++)
        require(rank == sender ? weir_send(in, bytes, !rank, 0, comm, WEIR_NOW)
                               : weir_recv(out, bytes, !rank, 0, comm, WEIR_NOW, NULL));
    if (kind == LOCAL_SUM)
        weir_combine(out, in, in + bytes, bytes, WEIR_F32, WEIR_SUM);
    else if (kind == WEIR_ALLGATHER)
        require(weir_allgather(in, out, bytes, comm, WEIR_NOW));
    else if (kind == WEIR_ALLTOALL)
        require(weir_alltoall(in, out, bytes, comm, WEIR_NOW));
    else if (kind == WEIR_ALLREDUCE)
        require(weir_allreduce(in, out, count, WEIR_F32, WEIR_SUM, comm, WEIR_NOW));
    else if (kind == WEIR_REDUCE_SCATTER)
        require(weir_reduce_scatter(in, out, count, WEIR_F32, WEIR_SUM, comm, WEIR_NOW));
}

/* Several calls in a row, as a rank that comes late finds its message there already. */
static void measure(int kind, size_t bytes, double *least)
{
    const int calls = bytes < CHUNK ? 8 : 2;
    run(kind, bytes);
    const double start = MPI_Wtime();
    for (int call = 0; call < calls; call++)
        run(kind, bytes);
    const double time = (MPI_Wtime() - start) * 1e6 / calls;
    *least = *least > 0 ? fmin(*least, time) : time;
}

/* In turns, so that all get their share of the machine's quiet moments. */
static times_t measure_all(void)
{
    times_t times = {0};
    for (int turn = 0; turn < TURNS; turn++) {
        measure(PING_PONG, 8, &times.small_trip);
        measure(PING_PONG, CHUNK, &times.large_trip);
        measure(LOCAL_SUM, CHUNK, &times.sum);
        for (size_t kind = 0; kind < WEIR_COUNT_OF(kinds); kind++)
            for (size_t size = 0; size < WEIR_COUNT_OF(sizes); size++)
                measure(kinds[kind], sizes[size], &times.collectives[kind][size]);
    }
    return times;
}

/* On the loopback the two CPUs are the network, so a message's time is split between them. A
 * large one is three messages. */
static machine_t fit(const times_t *times)
{
    const double small = times->small_trip / 2;
    const double large = times->large_trip / 2;
    const double bandwidth = (double)CHUNK / (large - 3 * small);
    return (machine_t){.overhead = small / 2,
                       .byte_overhead = 1 / (2 * bandwidth),
                       .adapter = bandwidth,
                       .cpu = (double)CHUNK / times->sum};
}

int main(int argc, char **argv)
{
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &(int){0});
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    require(weir_comm_create(MPI_COMM_WORLD, NULL, &comm));
    if (ranks < 2 || weir_comm_peer(comm, 0)->group->local_count > 1)
        require(weir_fail(WEIR_ERR_ARGUMENT,
                          "this needs two or more ranks, with WEIR_RANKS_PER_NODE=1"));
    in = malloc(2 * LARGEST * ranks);
    require(in ? WEIR_OK : weir_fail_memory("the buffers"));
    memset(in, 0, 2 * LARGEST * ranks);
    out = in + LARGEST * ranks;
    const times_t times = measure_all();
    const machine_t machine = fit(&times);
    weir_topo_t topo = model_topo(ranks, 1);
    if (rank == 0)
        printf("# a message %.1f us, the network %.0f MB/s, a sum %.0f "
               "MB/s\ncollective,block_bytes,modelled_us,measured_us\n",
               2 * machine.overhead, machine.adapter, machine.cpu);
    for (size_t kind = 0; kind < WEIR_COUNT_OF(kinds); kind++)
        for (size_t size = 0; size < WEIR_COUNT_OF(sizes); size++) {
            estimate_t estimate = {.signature = {.bytes = sizes[size], .kind = kinds[kind]}};
            model_estimate(&machine, &topo, weir_algorithm_select(&estimate.signature, &topo), 1,
                           &estimate, 1);
            if (rank == 0)
                printf("%s,%" PRIu64 ",%.1f,%.1f\n", weir_collective_names[kinds[kind]],
                       sizes[size], estimate.time, times.collectives[kind][size]);
        }
    weir_topo_destroy(&topo);
    free(in);
    require(weir_comm_destroy(comm));
    return MPI_Finalize();
}
