/*
 * Usage: mpi-host-cost [BATCHES]
 *
 * A benchmark, not a test: what libweir-mpi adds to traffic between CPUs. Each work runs through
 * the layer and past it in turns, in a job that has a CUDA context if it can.
 */
#include <mpi.h>

#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_BATCHES = 101, FACES = 6, MOST_RANKS = 64, LARGEST = 1 << 20 };

#define WORLD MPI_COMM_WORLD
/* The layer defines PMPI_X too, so the way past it is to ask the MPI's library. */
#define CALL(name, ...)                                                                            \
    do {                                                                                           \
        static __typeof__(MPI_##name) *bare;                                                       \
        if (!bare)                                                                                 \
            bare = (__typeof__(bare))dlsym(mpi_library, "PMPI_" #name);                            \
        (uses_layer ? MPI_##name : bare)(__VA_ARGS__);                                             \
    } while (0)

static int rank, ranks, batches;
static char *out, *in;
static bool uses_layer;
static void *mpi_library;
static MPI_Comm ring;

static void round_trip(int bytes)
{
    if (rank % 2 == 0)
        CALL(Send, out, bytes, MPI_BYTE, rank ^ 1, 0, WORLD);
    CALL(Recv, in, bytes, MPI_BYTE, rank ^ 1, 0, WORLD, &(MPI_Status){0});
    if (rank % 2 == 1)
        CALL(Send, out, bytes, MPI_BYTE, rank ^ 1, 0, WORLD);
}

static void halo(int bytes)
{
    MPI_Request requests[2 * FACES];
    MPI_Status statuses[2 * FACES];
    for (int i = 0; i < FACES; i++)
        CALL(Irecv, in + (size_t)i * bytes, bytes, MPI_BYTE, rank ^ 1, i, WORLD, &requests[i]);
    for (int i = 0; i < FACES; i++)
        CALL(Isend, out + (size_t)i * bytes, bytes, MPI_BYTE, rank ^ 1, i, WORLD,
             &requests[FACES + i]);
    CALL(Waitall, 2 * FACES, requests, statuses);
}

static void sendrecv(int bytes)
{
    CALL(Sendrecv, out, bytes, MPI_BYTE, rank ^ 1, 0, in, bytes, MPI_BYTE, rank ^ 1, 0, WORLD,
         MPI_STATUS_IGNORE);
}

static void allreduce(int bytes)
{
    CALL(Allreduce, out, in, bytes / (int)sizeof(double), MPI_DOUBLE, MPI_SUM, WORLD);
}

static void iallreduce(int bytes)
{
    MPI_Request request = MPI_REQUEST_NULL;
    CALL(Iallreduce, out, in, bytes / (int)sizeof(double), MPI_DOUBLE, MPI_SUM, WORLD, &request);
    CALL(Wait, &request, MPI_STATUS_IGNORE);
}

static void iscan(int bytes)
{
    MPI_Request request = MPI_REQUEST_NULL;
    CALL(Iscan, out, in, bytes / (int)sizeof(double), MPI_DOUBLE, MPI_SUM, WORLD, &request);
    CALL(Wait, &request, MPI_STATUS_IGNORE);
}

static void alltoall(int bytes)
{
    CALL(Alltoall, out, bytes, MPI_BYTE, in, bytes, MPI_BYTE, WORLD);
}

static void alltoallv(int bytes)
{
    int counts[MOST_RANKS];
    int offsets[MOST_RANKS];
    for (int i = 0; i < ranks; i++) {
        counts[i] = bytes;
        offsets[i] = i * bytes;
    }
    CALL(Alltoallv, out, counts, offsets, MPI_BYTE, in, counts, offsets, MPI_BYTE, WORLD);
}

static void neighbours(int bytes)
{
    CALL(Neighbor_alltoall, out, bytes, MPI_BYTE, in, bytes, MPI_BYTE, ring);
}

static void two_broadcasts(int bytes)
{
    CALL(Bcast, out, bytes, MPI_BYTE, 0, WORLD);
    CALL(Bcast, in, bytes, MPI_BYTE, 1, WORLD);
}

static int compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *values)
{
    qsort(values, batches, sizeof *values, compare);
    return values[batches / 2];
}

static double time_batch(void (*work)(int bytes), int bytes)
{
    const int rounds = 1 + 100 * 1024 / (bytes + 1024);
    work(bytes);
    PMPI_Barrier(WORLD);
    const double start = MPI_Wtime();
    for (int i = 0; i < rounds; i++)
        work(bytes);
    double microseconds = (MPI_Wtime() - start) / rounds * 1e6;
    PMPI_Allreduce(MPI_IN_PLACE, &microseconds, 1, MPI_DOUBLE, MPI_MAX, WORLD);
    return microseconds;
}

/* The layer knows the heap for host memory, and has to ask the driver about a larger allocation. */
static void measure(void (*work)(int bytes), int bytes, size_t least_allocation)
{
    double times[2][MOST_BATCHES];
    const size_t used = (size_t)bytes * (ranks > FACES ? ranks : FACES);
    out = memset(malloc(used + least_allocation), 0, used);
    in = memset(malloc(used + least_allocation), 0, used);
    for (int batch = 0; batch < 2 * batches; batch++) {
        uses_layer = batch % 2;
        times[uses_layer][batch / 2] = time_batch(work, bytes);
    }
    if (rank == 0)
        printf(" %8.2f /%-8.2f", median(times[true]), median(times[false]));
    free(out);
    free(in);
}

/* The layer does not define this call. */
static void *open_mpi_library(void)
{
    Dl_info found = {0};
    dladdr(dlsym(RTLD_DEFAULT, "PMPI_Get_version"), &found);
    return dlopen(found.dli_fname, RTLD_NOW);
}

static bool make_cuda_context(void)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    void *context = NULL;
    return driver && ((int (*)(unsigned))dlsym(driver, "cuInit"))(0) == 0 &&
           ((int (*)(void **, int))dlsym(driver, "cuDevicePrimaryCtxRetain"))(&context, 0) == 0 &&
           ((int (*)(void *))dlsym(driver, "cuCtxSetCurrent"))(context) == 0;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(int bytes);
    } works[] = {{"round trip", round_trip}, {"halo", halo},
                 {"sendrecv", sendrecv},     {"allreduce", allreduce},
                 {"alltoall", alltoall},     {"alltoallv", alltoallv},
                 {"neighbours", neighbours}, {"broadcasts", two_broadcasts},
                 {"iallreduce", iallreduce}, {"iscan", iscan}};
    static const int sizes[] = {8, 128, 1 << 10, 4 << 10, 8 << 10, 64 << 10, LARGEST};
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    batches = argc > 1 ? (int)strtol(argv[1], NULL, 10) : MOST_BATCHES;
    if (ranks % 2 || ranks > MOST_RANKS || batches < 1 || batches > MOST_BATCHES) {
        fprintf(stderr, "%s needs an even number of ranks, up to %d, and 1 to %d batches\n",
                argv[0], MOST_RANKS, MOST_BATCHES);
        MPI_Abort(WORLD, EXIT_FAILURE);
    }
    mpi_library = open_mpi_library();
    MPI_Cart_create(WORLD, 1, &ranks, &(int){true}, false, &ring);
    const bool has_context = make_cuda_context();
    if (rank == 0)
        printf("Microseconds, layer / MPI alone, %s a CUDA context. Columns: 8 B in a large "
               "allocation; 8 B, 128 B, 1 KiB, 4 KiB, 8 KiB, 64 KiB, 1 MiB\n",
               has_context ? "with" : "without");
    for (size_t i = 0; i < sizeof works / sizeof *works; i++) {
        if (rank == 0)
            printf("%-10s", works[i].name);
        measure(works[i].run, sizes[0], (size_t)64 * LARGEST);
        for (size_t size = 0; size < sizeof sizes / sizeof *sizes; size++)
            measure(works[i].run, sizes[size], 0);
        if (rank == 0)
            puts("");
    }
    MPI_Comm_free(&ring);
    return MPI_Finalize();
}
