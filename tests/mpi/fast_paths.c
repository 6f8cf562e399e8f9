/* Calls that must keep GPU data out of the MPI, and the order that their messages must keep. */
#include "base/thread.h"
#include "values.h"

enum { BLOCK = 300 << 10 };

#define CHECK_THROUGH_WEIR(before) CHECK(delivered_by_weir() > (before))

static buffer_t block_of(buffer_t all, int index)
{
    return slice(all, (size_t)index * BLOCK, BLOCK);
}

/* Block i of rank r has the pattern 10 * r + i. */
static buffer_t numbered_blocks(int count)
{
    buffer_t all = buffer_create(DEVICE, (size_t)count * BLOCK);
    for (int i = 0; i < count; i++)
        buffer_fill(block_of(all, i), 10 * rank + i);
    return all;
}

static buffer_t exchange_with_neighbours(MPI_Comm comm, int count)
{
    const uint64_t before = delivered_by_weir();
    buffer_t out = numbered_blocks(count);
    buffer_t in = buffer_create(DEVICE, out.bytes);
    CHECK_MPI(MPI_Neighbor_alltoall(out.at, BLOCK, MPI_BYTE, in.at, BLOCK, MPI_BYTE, comm));
    CHECK_THROUGH_WEIR(before);
    MPI_Comm_free(&comm);
    return in;
}

TEST(fast_paths, on_a_short_periodic_axis_left_goes_to_right, 1, 0)
{
    MPI_Comm torus = MPI_COMM_NULL;
    CHECK_MPI(MPI_Cart_create(MPI_COMM_WORLD, 2, (int[]){ranks, 1}, (int[]){1, 1}, 0, &torus));
    buffer_t in = exchange_with_neighbours(torus, 4);
    CHECK_PATTERN(block_of(in, 0), 10 * LEFT + 1);
    CHECK_PATTERN(block_of(in, 1), 10UL * RIGHT);
    CHECK_PATTERN(block_of(in, 2), 10 * rank + 3);
    CHECK_PATTERN(block_of(in, 3), 10 * rank + 2);
}

TEST(fast_paths, edges_that_repeat_match_in_order, 1, 0)
{
    MPI_Comm graph = MPI_COMM_NULL;
    const int weights[] = {1, 1, 1};
    CHECK_MPI(MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 3, (int[]){LEFT, LEFT, rank}, weights,
                                             3, (int[]){RIGHT, RIGHT, rank}, weights, MPI_INFO_NULL,
                                             0, &graph));
    buffer_t in = exchange_with_neighbours(graph, 3);
    CHECK_PATTERN(block_of(in, 0), 10UL * LEFT);
    CHECK_PATTERN(block_of(in, 1), 10 * LEFT + 1);
    CHECK_PATTERN(block_of(in, 2), 10 * rank + 2);
}

TEST(fast_paths, a_graphs_neighbour_may_send_less_than_is_received, 2, 0)
{
    int ends[ranks];
    int edges[2 * ranks];
    for (size_t i = 0; i < (size_t)ranks; i++) {
        ends[i] = 2 * (int)i + 2;
        edges[2 * i] = ((int)i + 1) % ranks;
        edges[2 * i + 1] = ((int)i + ranks - 1) % ranks;
    }
    MPI_Comm graph = MPI_COMM_NULL;
    int in[] = {-1, -1};
    CHECK_MPI(MPI_Graph_create(MPI_COMM_WORLD, ranks, ends, edges, 0, &graph));
    CHECK_MPI(MPI_Neighbor_alltoallv(&rank, (int[]){1, 0}, (int[]){0, 0}, MPI_INT, in,
                                     (int[]){1, 1}, (int[]){0, 1}, MPI_INT, graph));
    CHECK_EQUAL(in[ranks > 2], LEFT);
    CHECK_EQUAL(in[ranks == 2], -1);
    MPI_Comm_free(&graph);
}

TEST(fast_paths, persistent_collectives_start_in_any_order_with_new_data, 2, 0)
{
    buffer_t data[2];
    MPI_Request requests[2];
    for (int i = 0; i < 2; i++) {
        data[i] = buffer_create(DEVICE, (size_t)ranks * BLOCK);
        CHECK_MPI(INIT(Allgather)(MPI_IN_PLACE, 0, MPI_BYTE, data[i].at, BLOCK, MPI_BYTE,
                                  MPI_COMM_WORLD, MPI_INFO_NULL, &requests[i]));
    }
    for (int round = 0; round < 3; round++) {
        const uint64_t before = delivered_by_weir();
        for (int i = 0; i < 2; i++) {
            const int which = (i + rank) % 2;
            buffer_fill(block_of(data[which], rank), 100 * round + 10 * rank + which);
            CHECK_MPI(MPI_Start(&requests[which]));
        }
        CHECK_MPI(MPI_Waitall(2, requests, (MPI_Status[2]){0}));
        CHECK_THROUGH_WEIR(before);
        for (int i = 0; i < 2; i++)
            CHECK_PATTERN(block_of(data[i], LEFT), 100 * round + 10 * LEFT + i);
    }
    for (int i = 0; i < 2; i++)
        CHECK_MPI(MPI_Request_free(&requests[i]));
}

TEST(fast_paths, a_nonblocking_broadcast_stays_in_weir, 2, NEEDS_ONE_NODE)
{
    const uint64_t before = delivered_by_weir();
    buffer_t data = numbered_blocks(1);
    MPI_Request request = MPI_REQUEST_NULL;
    CHECK_MPI(MPI_Ibcast(data.at, BLOCK, MPI_BYTE, 1, MPI_COMM_WORLD, &request));
    CHECK_MPI(MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK_PATTERN(data, 10);
    CHECK_EQUAL(delivered_by_weir() - before, rank != 1);
}

enum { INTS = BLOCK / sizeof(int) };

static buffer_t multiples_of(int factor, kind_t kind)
{
    buffer_t host = buffer_create(PAGEABLE, BLOCK);
    for (int i = 0; i < INTS; i++)
        ((int *)host.at)[i] = i * factor;
    return copy_as(kind, host);
}

/* The sums lie at an odd place on the odd ranks. */
TEST(fast_paths, persistent_reductions_stay_in_weir_and_start_in_any_order, 2, 0)
{
    buffer_t operand = buffer_create(DEVICE, BLOCK);
    buffer_t sums = slice(buffer_create(DEVICE, BLOCK + 4), rank % 2 * sizeof(int), BLOCK);
    buffer_t prefixes = buffer_create(rank ? DEVICE : PAGEABLE, BLOCK);
    MPI_Request requests[2];
    CHECK_MPI(INIT(Allreduce)(operand.at, sums.at, INTS, MPI_INT, MPI_SUM, MPI_COMM_WORLD,
                              MPI_INFO_NULL, &requests[0]));
    CHECK_MPI(INIT(Scan)(operand.at, prefixes.at, INTS, MPI_INT, MPI_SUM, MPI_COMM_WORLD,
                         MPI_INFO_NULL, &requests[1]));
    for (int round = 1; round < 3; round++) {
        const uint64_t before = delivered_by_weir();
        copy_in(operand, multiples_of(round, PAGEABLE).at);
        CHECK_MPI(MPI_Start(&requests[rank % 2]));
        CHECK_MPI(MPI_Start(&requests[1 - rank % 2]));
        for (int i = 0; i < 2; i++)
            CHECK_MPI(MPI_Waitany(2, requests, &(int){0}, MPI_STATUS_IGNORE));
        CHECK_THROUGH_WEIR(before);
        CHECK_SAME(sums, multiples_of(round * ranks, PAGEABLE));
        CHECK_SAME(prefixes, multiples_of(round * (rank + 1), PAGEABLE));
    }
    for (int i = 0; i < 2; i++)
        CHECK_MPI(MPI_Request_free(&requests[i]));
}

/* Each rank in turn needs the others to reduce their slices while they sit in the barrier. */
TEST(fast_paths, a_nonblocking_reduction_goes_on_while_ranks_sit_in_the_mpi, 2, 0)
{
    for (int first = 0; first < ranks; first++) {
        buffer_t data = multiples_of(1, DEVICE);
        MPI_Request request = MPI_REQUEST_NULL;
        if (rank == first)
            weir_sleep(5 * WEIR_MILLISECOND);
        CHECK_MPI(MPI_Iallreduce(MPI_IN_PLACE, data.at, INTS, MPI_INT, MPI_SUM, MPI_COMM_WORLD,
                                 &request));
        if (rank == first)
            CHECK_MPI(MPI_Wait(&request, MPI_STATUS_IGNORE));
        CHECK_MPI(MPI_Barrier(MPI_COMM_WORLD));
        CHECK_MPI(MPI_Wait(&request, MPI_STATUS_IGNORE));
        CHECK_SAME(data, multiples_of(ranks, PAGEABLE));
    }
}

/* Only the last rank ever passes GPU memory, and only in some runs of calls. */
TEST(fast_paths, ranks_agree_on_when_to_vote, 2, 0)
{
    enum { COUNT = 1024, CALLS = 60 };
    const buffer_t ones = slice(multiples_of(1, PAGEABLE), 0, COUNT * sizeof(int));
    const buffer_t sums = slice(multiples_of(ranks, PAGEABLE), 0, ones.bytes);
    const buffer_t buffers[] = {buffer_create(PAGEABLE, ones.bytes),
                                buffer_create(DEVICE, ones.bytes)};
    for (int call = 0; call < CALLS; call++) {
        const buffer_t data = buffers[rank == ranks - 1 && call % 30 > 7];
        copy_in(data, ones.at);
        CHECK_MPI(MPI_Allreduce(MPI_IN_PLACE, data.at, COUNT, MPI_INT, MPI_SUM, MPI_COMM_WORLD));
        CHECK_SAME(data, sums);
    }
}

static void shift_on(MPI_Comm comm)
{
    buffer_t data = numbered_blocks(2);
    const uint64_t before = delivered_by_weir();
    CHECK_MPI(MPI_Sendrecv(data.at, BLOCK, MPI_BYTE, RIGHT, 0, block_of(data, 1).at, BLOCK,
                           MPI_BYTE, LEFT, 0, comm, MPI_STATUS_IGNORE));
    CHECK_THROUGH_WEIR(before);
    CHECK_PATTERN(block_of(data, 1), 10UL * LEFT);
}

/* Rank 0 sends on a copy, and cancels, before the others have waited for theirs. */
TEST(fast_paths, a_nonblocking_copy_of_a_communicator_is_weirs_too, 2, 0)
{
    MPI_Comm original = comm_create(MATCHED_BY_WEIR);
    MPI_Comm copies[2];
    MPI_Request requests[2];
    for (int i = 0; i < 2; i++)
        CHECK_MPI(MPI_Comm_idup(original, &copies[i], &requests[i]));
    if (rank == 0) {
        MPI_Status status;
        int is_cancelled = 0;
        CHECK_MPI(MPI_Waitall(2, requests, (MPI_Status[2]){0}));
        CHECK_MPI(MPI_Issend(NULL, 0, MPI_BYTE, 1, 0, copies[1], requests));
        CHECK_MPI(MPI_Cancel(requests));
        CHECK_MPI(MPI_Wait(requests, &status));
        MPI_Test_cancelled(&status, &is_cancelled);
        CHECK(is_cancelled);
    }
    CHECK_MPI(MPI_Barrier(MPI_COMM_WORLD));
    for (int is_done = 0; !is_done;)
        CHECK_MPI(MPI_Testall(2, requests, &is_done, (MPI_Status[2]){0}));
    MPI_Comm_free(&original);
    for (int i = 0; i < 2; i++) {
        shift_on(copies[i]);
        MPI_Comm_free(&copies[i]);
    }
}

TEST(fast_paths, packing_between_gpu_buffers_takes_any_position, 1, 0)
{
    enum { ROWS = 500, BYTES = ROWS * 3 * 2, POSITION = 7, ROOM = BYTES + 20 };
    MPI_Datatype type = MPI_DATATYPE_NULL;
    MPI_Type_vector(ROWS, 3, 5, MPI_SHORT, &type);
    MPI_Type_commit(&type);
    buffer_t host[] = {buffer_filled(PAGEABLE, ROWS * 10UL, 1), buffer_filled(PAGEABLE, ROOM, 2),
                       buffer_filled(PAGEABLE, ROWS * 10UL, 3)};
    buffer_t gpu[] = {copy_as(DEVICE, host[0]), copy_as(DEVICE, host[1]), copy_as(DEVICE, host[2])};
    int positions[] = {POSITION, POSITION};
    CHECK_MPI(PMPI_Pack(host[0].at, 1, type, host[1].at, ROOM, &(int){POSITION}, MPI_COMM_SELF));
    CHECK_MPI(PMPI_Unpack(host[1].at, ROOM, &(int){POSITION}, host[2].at, 1, type, MPI_COMM_SELF));
    CHECK_MPI(MPI_Pack(gpu[0].at, 1, type, gpu[1].at, ROOM, &positions[0], MPI_COMM_SELF));
    CHECK_MPI(MPI_Unpack(gpu[1].at, ROOM, &positions[1], gpu[2].at, 1, type, MPI_COMM_SELF));
    for (int i = 0; i < 2; i++) {
        CHECK_EQUAL(positions[i], POSITION + BYTES);
        CHECK_SAME(gpu[i + 1], host[i + 1]);
    }
    MPI_Type_free(&type);
}

/* Only the second block could leave at once. */
TEST(fast_paths, a_small_block_does_not_overtake_a_large_one_for_the_same_neighbour, 2, 0)
{
    MPI_Comm graph = MPI_COMM_NULL;
    const int weights[] = {1, 1};
    const int counts[] = {BLOCK, 8};
    const int places[] = {0, BLOCK};
    buffer_t out = buffer_filled(PAGEABLE, BLOCK + 8, rank);
    buffer_t in = buffer_create(PAGEABLE, out.bytes);
    CHECK_MPI(MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 2, (int[]){LEFT, LEFT}, weights, 2,
                                             (int[]){RIGHT, RIGHT}, weights, MPI_INFO_NULL, 0,
                                             &graph));
    CHECK_MPI(MPI_Neighbor_alltoallv(out.at, counts, places, MPI_BYTE, in.at, counts, places,
                                     MPI_BYTE, graph));
    CHECK_PATTERN(in, LEFT);
    MPI_Comm_free(&graph);
}

/* An empty std::vector gives such pointers. */
TEST(fast_paths, a_rank_without_sources_or_targets_may_pass_no_counts, 2, 0)
{
    const int one[] = {1};
    const int zero[] = {0};
    const int sources = rank == 1;
    const int targets = rank == 0;
    MPI_Comm graph = MPI_COMM_NULL;
    int in = -1;
    CHECK_MPI(MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, sources, zero, one, targets, one, one,
                                             MPI_INFO_NULL, 0, &graph));
    CHECK_MPI(MPI_Neighbor_alltoallv(&ranks, targets ? one : NULL, targets ? zero : NULL, MPI_INT,
                                     &in, one, zero, MPI_INT, graph));
    CHECK_EQUAL(in, sources ? ranks : -1);
    MPI_Comm_free(&graph);
}

/* The standard allows that, as a rank without a share may have no receive buffer. */
TEST(fast_paths, only_some_ranks_of_a_reduce_scatter_may_be_in_place, 2, 0)
{
    enum { COUNT = BLOCK / sizeof(int) };
    static int values[COUNT];
    int counts[ranks];
    for (int i = 0; i < ranks; i++)
        counts[i] = i ? 0 : COUNT;
    for (int i = 0; i < COUNT; i++)
        values[i] = i;
    buffer_t data = buffer_create(DEVICE, sizeof values);
    copy_in(data, values);
    CHECK_MPI(MPI_Reduce_scatter(rank ? data.at : MPI_IN_PLACE, rank ? NULL : data.at, counts,
                                 MPI_INT, MPI_SUM, MPI_COMM_WORLD));
    for (int i = 0; rank == 0 && i < COUNT; i++)
        values[i] *= ranks;
    CHECK_BYTES(data, values);
}
