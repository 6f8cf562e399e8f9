/* Each collective must give what the MPI alone gives on host memory. */
#include "values.h"

#include <string.h>
#include <unistd.h>

enum { MOST_RANKS = 16, GAP = 3 };

typedef enum {
    BCAST,
    GATHER,
    GATHERV,
    SCATTER,
    SCATTERV,
    ALLGATHER,
    ALLGATHERV,
    ALLTOALL,
    ALLTOALLV,
    ALLTOALLW,
    NEIGHBOR_ALLGATHER,
    NEIGHBOR_ALLTOALLV,
    REDUCE,
    ALLREDUCE,
    REDUCE_SCATTER,
    REDUCE_SCATTER_BLOCK,
    SCAN,
    EXSCAN,
    OPERATIONS
} operation_t;

typedef enum { BY_THE_MPI, BLOCKING, NONBLOCKING, PERSISTENT } form_t;

typedef struct {
    operation_t operation;
    MPI_Comm comm;
    int count, root;
    MPI_Datatype type;
    MPI_Op op;
    bool is_in_place;
    int counts[MOST_RANKS], pair_counts[MOST_RANKS], places[MOST_RANKS], offsets[MOST_RANKS];
    MPI_Datatype types[MOST_RANKS];
} trial_t;

#define CALL(blocking, nonblocking, ...)                                                           \
    return form == BY_THE_MPI    ? PMPI_##blocking(__VA_ARGS__, t->comm)                           \
           : form == BLOCKING    ? MPI_##blocking(__VA_ARGS__, t->comm)                            \
           : form == NONBLOCKING ? MPI_##nonblocking(__VA_ARGS__, t->comm, request)                \
                                 : INIT(blocking)(__VA_ARGS__, t->comm, MPI_INFO_NULL, request)

static int move_blocks(const trial_t *t, form_t form, void *out, void *in, MPI_Request *request)
{
    const int n = t->count;
    const int own = t->counts[rank];
    switch (t->operation) {
    case BCAST:
        CALL(Bcast, Ibcast, in, n, t->type, t->root);
    case GATHER:
        CALL(Gather, Igather, out, n, t->type, in, n, t->type, t->root);
    case GATHERV:
        CALL(Gatherv, Igatherv, out, own, t->type, in, t->counts, t->places, t->type, t->root);
    case SCATTER:
        CALL(Scatter, Iscatter, out, n, t->type, in, n, t->type, t->root);
    case SCATTERV:
        CALL(Scatterv, Iscatterv, out, t->counts, t->places, t->type, in, own, t->type, t->root);
    case ALLGATHER:
        CALL(Allgather, Iallgather, out, n, t->type, in, n, t->type);
    case ALLGATHERV:
        CALL(Allgatherv, Iallgatherv, out, own, t->type, in, t->counts, t->places, t->type);
    case ALLTOALL:
        CALL(Alltoall, Ialltoall, out, n, t->type, in, n, t->type);
    case ALLTOALLV:
        CALL(Alltoallv, Ialltoallv, out, t->pair_counts, t->places, t->type, in, t->pair_counts,
             t->places, t->type);
    case ALLTOALLW:
        CALL(Alltoallw, Ialltoallw, out, t->pair_counts, t->offsets, t->types, in, t->pair_counts,
             t->offsets, t->types);
    case NEIGHBOR_ALLGATHER:
        CALL(Neighbor_allgather, Ineighbor_allgather, out, n, t->type, in, n, t->type);
    default:
        CALL(Neighbor_alltoallv, Ineighbor_alltoallv, out, ((int[]){n, n}), t->places, t->type, in,
             ((int[]){n, n}), t->places, t->type);
    }
}

static int reduce(const trial_t *t, form_t form, void *out, void *in, MPI_Request *request)
{
    switch (t->operation) {
    case REDUCE:
        CALL(Reduce, Ireduce, out, in, t->count, t->type, t->op, t->root);
    case ALLREDUCE:
        CALL(Allreduce, Iallreduce, out, in, t->count, t->type, t->op);
    case REDUCE_SCATTER:
        CALL(Reduce_scatter, Ireduce_scatter, out, in, t->counts, t->type, t->op);
    case REDUCE_SCATTER_BLOCK:
        CALL(Reduce_scatter_block, Ireduce_scatter_block, out, in, t->count, t->type, t->op);
    case SCAN:
        CALL(Scan, Iscan, out, in, t->count, t->type, t->op);
    default:
        CALL(Exscan, Iexscan, out, in, t->count, t->type, t->op);
    }
}

static void run(const trial_t *t, form_t form, buffer_t out, buffer_t in)
{
    const operation_t operation = t->operation;
    const bool scatters = operation == SCATTER || operation == SCATTERV;
    const bool is_rooted = operation <= SCATTERV || operation == REDUCE;
    const bool is_in_place = t->is_in_place && operation != BCAST &&
                             operation != NEIGHBOR_ALLGATHER && operation != NEIGHBOR_ALLTOALLV &&
                             (!is_rooted || rank == t->root);
    MPI_Request request = MPI_REQUEST_NULL;
    CHECK_MPI((operation < REDUCE ? move_blocks : reduce)(
        t, form, is_in_place && !scatters ? MPI_IN_PLACE : out.at,
        is_in_place && scatters ? MPI_IN_PLACE : in.at, &request));
    if (form == PERSISTENT)
        CHECK_MPI(MPI_Start(&request));
    CHECK_MPI(MPI_Wait(&request, MPI_STATUS_IGNORE));
    if (form == PERSISTENT)
        CHECK_MPI(MPI_Request_free(&request));
}

/* Small whole numbers, whose sums and products are exact in any order. */
static buffer_t operands(const trial_t *t, size_t bytes, int seed)
{
    buffer_t buffer = buffer_filled(PAGEABLE, bytes, seed);
    for (size_t i = 0; t->type == MPI_DOUBLE && i < bytes / sizeof(double); i++)
        ((double *)buffer.at)[i] = buffer.at[i * sizeof(double)] % 8;
    return buffer;
}

/* Returns the bytes that a buffer needs. */
static size_t lay_out(trial_t *t)
{
    MPI_Aint lower = 0;
    MPI_Aint extent = 0;
    MPI_Type_get_extent(t->type, &lower, &extent);
    const int blocks = ranks + 1;
    for (int i = 0; i < blocks; i++) {
        t->counts[i] = i == 2 ? 0 : t->count - i % 2;
        t->pair_counts[i] = (i + rank) % 4 == 3 ? 0 : t->count - (i + rank) % 2;
        t->places[i] = (blocks - 1 - i) * (t->count + GAP);
        t->offsets[i] = t->places[i] * (int)extent;
        t->types[i] = (i + rank) % 2 ? MPI_SHORT : t->type;
    }
    return (size_t)blocks * (t->count + GAP) * extent;
}

static void check_trial(trial_t *t, form_t form, kind_t kind)
{
    const size_t bytes = lay_out(t);
    buffer_t host[] = {operands(t, bytes, rank), operands(t, bytes, 100 + rank)};
    buffer_t tried[] = {copy_as(kind, host[0]), copy_as(kind, host[1])};
    test_context("operation %d, form %d, count %d, %s, in place %d", t->operation, form, t->count,
                 kind_names[kind], t->is_in_place);
    run(t, BY_THE_MPI, host[0], host[1]);
    run(t, form, tried[0], tried[1]);
    CHECK_SAME(tried[0], host[0]);
    /* Beyond its result, the buffer of a reduction in place may hold anything. */
    int defined = t->operation == REDUCE_SCATTER    ? t->counts[rank]
                  : t->operation == EXSCAN && !rank ? 0
                                                    : t->count;
    bool is_partly_defined = t->is_in_place && t->operation >= REDUCE_SCATTER;
    CHECK_SAME(tried[1], slice(host[1], 0, is_partly_defined ? defined * sizeof(int) : bytes));
    for (int i = 0; i < 2; i++) {
        buffer_destroy(host[i]);
        buffer_destroy(tried[i]);
    }
}

/* A line, so that the ends have MPI_PROC_NULL for a neighbour. */
static MPI_Comm line_of_ranks(void)
{
    MPI_Comm comm = MPI_COMM_NULL;
    CHECK(ranks < MOST_RANKS);
    CHECK_MPI(MPI_Cart_create(MPI_COMM_WORLD, 1, &ranks, (int[]){0}, 0, &comm));
    return comm;
}

static void check_operations(trial_t t, operation_t first, operation_t end)
{
    const int large = test_setting("WEIR_RANKS_PER_NODE", 0) ? 66000 : 9000;
    t.comm = line_of_ranks();
    for (t.operation = first; t.operation < end; t.operation++)
        for (int way = 0; way < 12; way++) {
            t.count = way & 1 ? large : 5;
            t.is_in_place = way & 2;
            /* MPICH 4.0 crashes in a large reduction in place to any other root. */
            t.root = t.operation == REDUCE && t.is_in_place ? 0 : ranks - 1;
            bool is_mixed = (way ^ way >> 1 ^ way >> 2) & 1;
            check_trial(&t, (form_t)(BLOCKING + way / 4), is_mixed && rank % 2 ? PAGEABLE : DEVICE);
        }
    MPI_Comm_free(&t.comm);
}

TEST(collectives, all_agree_with_the_mpi, 1, 0)
{
    check_operations((trial_t){.type = MPI_UNSIGNED, .op = MPI_SUM}, 0, OPERATIONS);
}

TEST(collectives, derived_types_keep_their_holes, 1, 0)
{
    trial_t t = {0};
    MPI_Type_vector(2, 1, 2, MPI_SHORT, &t.type);
    MPI_Type_commit(&t.type);
    check_operations(t, 0, REDUCE);
    MPI_Type_free(&t.type);
}

static void keep_the_first(void *in, void *inout, int *count, MPI_Datatype *type)
{
    (void)type;
    for (int i = 0; i < *count; i++)
        ((unsigned *)inout)[i] = ((const unsigned *)in)[i];
}

TEST(collectives, a_programs_own_operation_sees_host_memory, 1, 0)
{
    trial_t t = {.type = MPI_UNSIGNED};
    MPI_Op_create(keep_the_first, 0, &t.op);
    check_operations(t, ALLREDUCE, ALLREDUCE + 1);
    check_operations(t, SCAN, SCAN + 1);
    MPI_Op_free(&t.op);
}

/* x -> a * x + b, with a hole between the two. It does not commute. */
static void compose(void *in, void *inout, int *count, MPI_Datatype *type)
{
    (void)type;
    const unsigned(*first)[3] = in;
    unsigned(*second)[3] = inout;
    for (int i = 0; i < *count; i++) {
        second[i][2] += second[i][0] * first[i][2];
        second[i][0] *= first[i][0];
    }
}

static void check_own_operation(MPI_Comm comm)
{
    trial_t t = {.comm = comm};
    MPI_Type_vector(2, 1, 2, MPI_UNSIGNED, &t.type);
    MPI_Type_commit(&t.type);
    MPI_Op_create(compose, false, &t.op);
    for (t.operation = REDUCE; t.operation < OPERATIONS; t.operation++)
        for (t.root = 0; t.root < (t.operation == REDUCE ? ranks : 1); t.root++) {
            t.count = t.root % 2 ? 7000 : 3;
            check_trial(&t, t.operation % 2 ? PERSISTENT : NONBLOCKING,
                        rank % 2 ? PAGEABLE : DEVICE);
        }
    MPI_Op_free(&t.op);
    MPI_Type_free(&t.type);
    MPI_Comm_free(&t.comm);
}

TEST(collectives, an_own_operation_keeps_the_order_of_ranks_and_its_types_holes, 1, 0)
{
    check_own_operation(comm_create(MATCHED_BY_WEIR));
    check_own_operation(comm_create(MATCHED_BY_MPI));
}

TEST(collectives, large_reductions_of_each_type, 1, 0)
{
    const struct {
        MPI_Datatype type;
        MPI_Op op;
    } pairs[] = {{MPI_DOUBLE, MPI_SUM},      {MPI_DOUBLE, MPI_PROD},  {MPI_DOUBLE, MPI_MIN},
                 {MPI_INT, MPI_MAX},         {MPI_UINT32_T, MPI_BOR}, {MPI_LONG, MPI_MIN},
                 {MPI_SIGNED_CHAR, MPI_MAX}, {MPI_BYTE, MPI_BXOR},    {MPI_SHORT, MPI_BAND},
                 {MPI_INT, MPI_LOR},         {MPI_2INT, MPI_MAXLOC}};
    trial_t t = {.operation = ALLREDUCE, .comm = line_of_ranks(), .count = 40000};
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        t.type = pairs[i].type;
        t.op = pairs[i].op;
        check_trial(&t, BLOCKING, i % 2 ? DEVICE : MANAGED);
        check_trial(&t, NONBLOCKING, i % 3 ? DEVICE : MANAGED);
    }
    MPI_Comm_free(&t.comm);
}

/* MPICH 4.0 gets this one wrong, so it is no reference. */
TEST(collectives, unsigned_numbers_have_no_sign, 1, 0)
{
    enum { COUNT = 10000 };
    static uint32_t values[COUNT];
    values[0] = rank ? 1 : UINT32_MAX;
    buffer_t data = copy_as(DEVICE, (buffer_t){(char *)values, sizeof values, PAGEABLE});
    CHECK_MPI(MPI_Allreduce(MPI_IN_PLACE, data.at, COUNT, MPI_UINT32_T, MPI_MAX, MPI_COMM_WORLD));
    copy_out(values, data);
    CHECK_EQUAL(values[0], UINT32_MAX);
}

TEST(collectives, short_sums_wrap, 1, 0)
{
    uint8_t values[64];
    memset(values, 200, sizeof values);
    buffer_t data = copy_as(DEVICE, (buffer_t){(char *)values, sizeof values, PAGEABLE});
    CHECK_MPI(MPI_Scan(MPI_IN_PLACE, data.at, 64, MPI_UINT8_T, MPI_SUM, MPI_COMM_WORLD));
    copy_out(values, data);
    CHECK_EQUAL(values[0], 200 * (rank + 1) % 256);
}

/* With WEIR_TIMEOUT, rank 0 waits in Weir for ranks that need its MPI. */
TEST(collectives, the_mpi_advances_during_a_barrier, 2, 0)
{
    enum { COUNT = 100000 };
    static int numbers[COUNT];
    MPI_Request request = MPI_REQUEST_NULL;
    for (int i = 0; i < COUNT; i++)
        numbers[i] = i;
    CHECK_MPI(MPI_Barrier(MPI_COMM_WORLD));
    if (rank != 0)
        usleep(100 * 1000);
    CHECK_MPI(
        MPI_Iallreduce(MPI_IN_PLACE, numbers, COUNT, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request));
    if (rank != 0)
        CHECK_MPI(MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK_MPI(MPI_Barrier(MPI_COMM_WORLD));
    CHECK_MPI(MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK_EQUAL(numbers[COUNT - 1], ranks * (COUNT - 1));
}
