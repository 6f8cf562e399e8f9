/* Barriers, allreduces and dot products in kernels. */
#include "kernels/launch.h"

struct collectives {
    stream_t stream;
    weir_plan_t *plan;
    weir_device_collectives_t device;
    crew_kind crew;
    int *failures;
};

static collectives open_collectives()
{
    collectives made = {stream_create(DEVICE_STREAM)};
    CHECK_OK(weir_collectives_for_device(world, made.stream.weir, &made.plan, &made.device));
    made.crew = rank % 3 == 1 ? BY_THREAD : BY_BLOCK;
    made.failures = on_gpu(std::vector<int>(1));
    return made;
}

static void close_collectives(const collectives &self, int failures = 0)
{
    CHECK_EQUAL(from_gpu(self.failures), failures);
    CHECK_OK(weir_plan_destroy(self.plan));
}

/* Allreduces ----------------------------------------------------------------------------------- */

static __global__ void allreduce(weir_device_collectives_t all, const void *send, void *recv,
                                 size_t count, weir_type_t type, weir_op_t op, int *failures)
{
    if (!weir_device_allreduce(weir_block(), all, send, recv, count, type, op))
        *failures = 1;
}

struct arithmetic {
    weir_type_t type;
    size_t bytes;
    weir_op_t last_op;
};

/* Integers are exact anyway, and these floats are ±1 and ±2, so any order gives the same bits. */
static std::vector<char> exact_values(arithmetic kind, size_t count)
{
    std::vector<char> bytes(count * kind.bytes + 2);
    cpu_fill({bytes.data(), bytes.size(), PAGEABLE}, rank);
    const size_t part = kind.type >= WEIR_C64 ? kind.bytes / 2 : kind.bytes;
    const unsigned exponent_bits = kind.type == WEIR_F16 ? 5 : part == 8 ? 11 : 8;
    for (size_t at = 1; kind.type >= WEIR_F16 && at + part < bytes.size(); at += part) {
        const uint64_t choice = pattern_word(rank, at);
        const uint64_t exponent = (1U << (exponent_bits - 1)) - choice % 2;
        const uint64_t bits = (choice / 2 % 2 << exponent_bits | exponent)
                              << (8 * part - 1 - exponent_bits);
        memcpy(&bytes[at], &bits, part);
    }
    return bytes;
}

/* In place and askew, between two bytes that must stay. */
static void compare_with_host(const collectives &self, arithmetic kind, weir_op_t op, size_t count,
                              char *room)
{
    test_context("%zu of type %d with op %d", count, kind.type, op);
    std::vector<char> values = exact_values(kind, count);
    std::vector<char> aligned(values.begin() + 1, values.end());
    buffer_write({room, values.size(), DEVICE}, values.data());
    CHECK_OK(weir_allreduce(aligned.data(), aligned.data(), count, kind.type, op, world, WEIR_NOW));
    std::copy(aligned.begin(), aligned.end(), values.begin() + 1);
    run_kernel(allreduce, 1, self.crew, self.stream, self.device, room + 1, room + 1, count,
               kind.type, op, self.failures);
    CHECK_VALUES(room, values);
}

TEST(types, each_type_and_op_agrees_with_the_host, 1, NEEDS_GPU)
{
    const arithmetic kinds[] = {
        {WEIR_I8, 1, WEIR_BXOR},  {WEIR_U8, 1, WEIR_MAX},   {WEIR_I16, 2, WEIR_MAX},
        {WEIR_U16, 2, WEIR_MAX},  {WEIR_I32, 4, WEIR_MAX},  {WEIR_U32, 4, WEIR_MAX},
        {WEIR_I64, 8, WEIR_MAX},  {WEIR_U64, 8, WEIR_BXOR}, {WEIR_F16, 2, WEIR_MAX},
        {WEIR_BF16, 2, WEIR_MAX}, {WEIR_F32, 4, WEIR_MAX},  {WEIR_F64, 8, WEIR_MAX},
        {WEIR_C64, 8, WEIR_SUM},  {WEIR_C128, 16, WEIR_SUM}};
    const collectives self = open_collectives();
    char *room = buffer_create(DEVICE, 8 * KIB).at;
    for (const arithmetic kind : kinds)
        for (int op = WEIR_SUM; op <= kind.last_op; op++)
            compare_with_host(self, kind, (weir_op_t)op, op == WEIR_SUM ? 301 : 11, room);
    for (const size_t count : {0, 1016, 1017})
        compare_with_host(self, kinds[0], WEIR_SUM, count, room);
    close_collectives(self);
}

/* Long and short calls alternate, so that slots hold words of earlier rounds. */
static __global__ void sum_in_pieces(weir_device_collectives_t all, const double *values,
                                     double *sums, size_t count, int *failures)
{
    for (size_t done = 0, call = 0; done < count; call++) {
        const size_t wanted = call % 3 ? 1 : 40;
        const size_t piece = wanted < count - done ? wanted : count - done;
        if (!weir_device_allreduce(weir_block(), all, values + done, sums + done, piece, WEIR_F64,
                                   WEIR_SUM))
            *failures = 1;
        done += piece;
    }
}

TEST(collectives, sums_have_the_same_bits_on_all_ranks_and_in_all_runs, 1, NEEDS_GPU)
{
    enum { COUNT = 130 };
    const collectives self = open_collectives();
    const double *values = on_gpu(ragged_values(rank, COUNT));
    double *sums = on_gpu(std::vector<double>(COUNT));
    run_kernel(allreduce, 1, self.crew, self.stream, self.device, values, sums, COUNT, WEIR_F64,
               WEIR_SUM, self.failures);
    std::vector<double> first(COUNT);
    rig->copy(first.data(), sums, COUNT * sizeof *sums, false);
    MPI_Bcast(first.data(), COUNT, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    CHECK_VALUES(sums, first);
    sums = on_gpu(std::vector<double>(COUNT));
    run_kernel(sum_in_pieces, 1, rank % 2 ? BY_BLOCK : BY_THREAD, self.stream, self.device, values,
               sums, COUNT, self.failures);
    CHECK_VALUES(sums, first);
    std::vector<double> magnitudes(COUNT);
    for (int peer = 0; peer < ranks; peer++) {
        const std::vector<double> terms = ragged_values(peer, COUNT);
        for (size_t i = 0; i < COUNT; i++) {
            first[i] -= terms[i];
            magnitudes[i] += std::fabs(terms[i]);
        }
    }
    for (size_t i = 0; i < COUNT; i++)
        CHECK(std::fabs(first[i]) <= 1e-14 * magnitudes[i]);
    close_collectives(self);
}

/* Barriers ------------------------------------------------------------------------------------- */

constexpr size_t PARTS = 3;
enum { BARRIERS = 4 };

/* Each block passes the round's number to the next block: of the next rank if it can store there.
 */
static __global__ void pass_numbers(weir_device_collectives_t all, weir_device_window_t window,
                                    const int *inbox, int *failures)
{
    const weir_crew_t crew = weir_block();
    const weir_device_peer_t next = weir_device_peer(window, (window.own.rank + 1) % window.size);
    const size_t offset = (blockIdx.x + 1) % PARTS * sizeof *inbox;
    for (int round = 1; round <= BARRIERS; round++) {
        weir_device_put(crew, &round, sizeof round, window.own, PARTS * sizeof *inbox + offset);
        if (!weir_device_grid_barrier(crew, all, PARTS) || inbox[PARTS + blockIdx.x] != round)
            *failures = 1;
        if (next.address)
            weir_device_put(crew, &round, sizeof round, next, offset);
        if (!weir_device_barrier(crew, all, PARTS) ||
            (inbox[2 * PARTS] && inbox[blockIdx.x] != round) ||
            !weir_device_barrier(crew, all, PARTS))
            *failures = 1;
    }
}

static __global__ void note_mapping(weir_device_window_t window, int peer, int *is_mapped)
{
    *is_mapped = weir_device_peer(window, peer).address != 0;
}

TEST(collectives, a_barrier_orders_the_stores_of_all_parts, 1, NEEDS_GPU)
{
    const collectives self = open_collectives();
    int *inbox = on_gpu(std::vector<int>(2 * PARTS + 1));
    int *is_mapped = inbox + 2 * PARTS;
    weir_window_t *window = nullptr;
    weir_device_window_t device;
    CHECK_OK(weir_window_create(inbox, 2 * PARTS * sizeof *inbox, world, &window));
    CHECK_OK(weir_window_for_device(window, self.stream.weir, &device));
    run_kernel(note_mapping, 1, BY_THREAD, self.stream, device, RIGHT, is_mapped);
    int maps = from_gpu(is_mapped);
    MPI_Sendrecv_replace(&maps, 1, MPI_INT, RIGHT, 0, LEFT, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    buffer_write({(char *)is_mapped, sizeof maps, DEVICE}, &maps);
    usleep(rank == ranks - 1 ? 20 * 1000 : 0);
    run_kernel(pass_numbers, PARTS, self.crew, self.stream, self.device, device, inbox,
               self.failures);
    CHECK_OK(weir_window_destroy(window));
    close_collectives(self);
}

/* Dot products --------------------------------------------------------------------------------- */

static __global__ void take_dot(weir_device_collectives_t all, const void *x, const void *y,
                                size_t count, weir_type_t type, double *results, int *failures)
{
    double result = 0;
    if (!weir_device_dot(all, x, y, count, type, &result, blockIdx.x, gridDim.x))
        *failures = 1;
    if (weir_block().index == weir_block().size - 1)
        results[blockIdx.x] = result;
}

template <typename Value>
static void compare_dots(const collectives &self, const std::vector<Value> &x,
                         const std::vector<Value> *y)
{
    static unsigned launches;
    const unsigned parts = 1 + (rank + launches++) % PARTS;
    const weir_type_t type = sizeof(Value) == sizeof(float) ? WEIR_F32 : WEIR_F64;
    double expected = 0;
    CHECK_OK(
        weir_dot(x.data(), y ? y->data() : nullptr, x.size(), type, &expected, world, WEIR_NOW));
    double *results = on_gpu(std::vector<double>(parts, 77));
    run_kernel(take_dot, parts, self.crew, self.stream, self.device, on_gpu(x),
               y ? on_gpu(*y) : nullptr, x.size(), type, results, self.failures);
    const std::vector<double> all_expected(parts, expected);
    CHECK_VALUES(results, all_expected);
}

TEST(collectives, a_dot_product_has_the_bits_of_the_hosts, 1, NEEDS_GPU)
{
    const collectives self = open_collectives();
    const size_t count = rank == 1 ? 0 : 700 + 13 * rank;
    std::vector<double> x = ragged_values(rank, count);
    const std::vector<double> y = ragged_values(100 + rank, count);
    const std::vector<float> floats(x.begin(), x.end());
    compare_dots(self, x, &y);
    compare_dots(self, floats, &floats);
    for (size_t i = 0; i < count / 2; i++) { /* all but the last cancel, over the whole range */
        x[i] = std::ldexp(x[i], (int)(i * 37 % 2000) - 1020);
        x[count / 2 + i] = -x[i];
    }
    x.push_back(0x3p-1074);
    for (const double last : {0.0, -HUGE_VAL, std::nan("")}) {
        x.push_back(rank == 0 ? last : 0);
        compare_dots<double>(self, x, nullptr);
    }
    compare_dots<double>(self, {-0.0}, nullptr);
    compare_dots<double>(self, {}, nullptr);
    close_collectives(self);
}

/* Errors --------------------------------------------------------------------------------------- */

static __global__ void join_barrier(weir_device_collectives_t all, unsigned parts, int *failures)
{
    if (!weir_device_barrier(weir_block(), all, parts))
        *failures = 1;
}

TEST(failures, the_plan_serves_kernels_alone, 1, NEEDS_GPU)
{
    collectives self = open_collectives();
    weir_plan_t *other = nullptr;
    weir_device_plan_t device;
    const char *words = "only for collectives in kernels";
    CHECK_FAILS(weir_plan_run(self.plan, self.stream.weir), WEIR_ERR_ARGUMENT, words);
    CHECK_FAILS(weir_plan_bind(self.plan, 0, nullptr), WEIR_ERR_ARGUMENT, words);
    CHECK_FAILS(weir_plan_reverse(self.plan, WEIR_F64, WEIR_SUM, &other), WEIR_ERR_ARGUMENT, words);
    CHECK_FAILS(weir_plan_for_device(self.plan, &device), WEIR_ERR_ARGUMENT, words);
    CHECK_FAILS(weir_collectives_for_device(world, rank ? self.stream.weir : WEIR_NOW, &other,
                                            &self.device),
                WEIR_ERR_ARGUMENT, "CUDA stream");
    close_collectives(self);
}

TEST(failures, an_op_that_its_type_lacks_aborts, 1, NEEDS_GPU)
{
    const collectives self = open_collectives();
    barrier();
    run_kernel(allreduce, 1, self.crew, self.stream, self.device, self.failures, self.failures, 1,
               WEIR_F32, WEIR_BXOR, self.failures);
    await_failure("calls weir_device_allreduce of 1 WEIR_F32 with WEIR_BXOR, but kernels cannot");
    close_collectives(self, 1);
}

TEST(failures, so_does_a_dot_product_of_integers, 1, NEEDS_GPU)
{
    const collectives self = open_collectives();
    barrier();
    run_kernel(take_dot, 1, self.crew, self.stream, self.device, self.failures, nullptr, 1,
               WEIR_I32, on_gpu(std::vector<double>(1)), self.failures);
    await_failure("calls weir_device_dot of 1 WEIR_I32, but kernels take");
    close_collectives(self, 1);
}

TEST(failures, so_do_calls_that_differ, 2, NEEDS_GPU)
{
    const collectives self = open_collectives();
    double *values = on_gpu(std::vector<double>(3));
    barrier();
    run_kernel(allreduce, 1, self.crew, self.stream, self.device, values, values,
               rank == ranks - 1 ? 3 : 2, WEIR_F64, WEIR_SUM, self.failures);
    await_failure(" WEIR_F64 with WEIR_SUM, but the kernel on rank");
    close_collectives(self, 1);
}

TEST(failures, an_abort_releases_every_part, 2, NEEDS_GPU)
{
    const collectives self = open_collectives();
    barrier();
    if (rank == 0) {
        usleep(20 * 1000);
        CHECK_OK(weir_comm_abort(world));
    } else {
        run_kernel(join_barrier, PARTS, self.crew, self.stream, self.device, PARTS, self.failures);
    }
    await_failure("rank 0 aborted");
    close_collectives(self, rank != 0);
}

/* With WEIR_TIMEOUT. Only rank 0 calls, with so many of its two parts. */
static void time_out(unsigned blocks, const char *words)
{
    const collectives self = open_collectives();
    CHECK_OK(weir_plan_set_name(self.plan, "solver"));
    barrier();
    if (rank == 0)
        run_kernel(join_barrier, blocks, BY_THREAD, self.stream, self.device, 2, self.failures);
    await_failure(words);
    close_collectives(self, rank == 0);
}

TEST(hangs, a_collective_names_the_rank_that_is_missing, 2, NEEDS_GPU)
{
    time_out(2, "for rank 1 to join a collective of solver (in a kernel)");
}

TEST(hangs, or_says_that_a_part_is, 2, NEEDS_GPU)
{
    time_out(1, "for its other parts to join a collective of solver");
}
