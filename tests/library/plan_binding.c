/* What binding, reversing and counts promise beyond the values of plan_model.c. */
#include "harness/rig.h"

#include <string.h>
#include <weir/detail/layout.h>

enum { BYTES = 3000 };

static void bind_shift(weir_plan_t *plan, buffer_t out, buffer_t in)
{
    CHECK_OK(weir_plan_bind(plan, 2, (void *[]){out.at, in.at}));
}

static void check_enqueued(kind_t kind, stream_t stream, bool is_captured)
{
    buffer_t out[3];
    buffer_t in[3];
    for (int i = 0; i < 3; i++) {
        out[i] = buffer_filled(kind, BYTES, 10 * rank + i);
        in[i] = buffer_filled(kind, BYTES, 999);
    }
    weir_plan_t *plan = plan_shift(out[0], in[0]);
    hold_t *hold = is_captured ? NULL : stream_hold(stream);
    if (is_captured)
        rig->begin_capture(stream);
    for (int i = 1; i < 3; i++) {
        bind_shift(plan, out[i], in[i]);
        CHECK_OK(weir_plan_run(plan, stream.weir));
    }
    bind_shift(plan, out[0], in[0]);
    void *graph = is_captured ? rig->end_capture(stream) : NULL;
    if (hold)
        hold_release(hold);
    for (int replay = 0; graph && replay < 2; replay++)
        rig->replay(graph, stream);
    CHECK_OK(weir_stream_sync(stream.weir));
    for (int i = 0; i < 3; i++)
        CHECK_PATTERN(in[i], i ? 10 * LEFT + i : 999);
    if (graph)
        rig->destroy_graph(graph);
    CHECK_OK(weir_plan_destroy(plan));
}

TEST(binding, work_that_is_enqueued_keeps_its_buffers, 1, 0)
{
    for (stream_mode_t mode = DEVICE_STREAM; (int)mode < rig->modes; mode++) {
        check_enqueued(DEVICE, stream_create(mode), false);
        check_enqueued(PAGEABLE, stream_create(mode), false);
    }
}

TEST(binding, so_does_a_graph, 1, NEEDS_GPU)
{
    check_enqueued(DEVICE, stream_create(DEVICE_STREAM), true);
    check_enqueued(PAGEABLE, stream_create(DEVICE_STREAM), true);
}

TEST(binding, a_send_and_a_receive_may_come_to_overlap, 1, 0)
{
    const buffer_t data = buffer_filled(DEVICE, 3 * MIB, rank);
    weir_plan_t *plan = plan_shift(buffer_create(DEVICE, 2 * MIB), buffer_create(DEVICE, 2 * MIB));
    bind_shift(plan, data, slice(data, MIB, 2 * MIB));
    CHECK_OK(weir_plan_run(plan, WEIR_NOW));
    CHECK_PATTERN(slice(data, MIB, 2 * MIB), LEFT);
    CHECK_OK(weir_plan_destroy(plan));
}

/* Each rank sends single bytes to itself, from places that are ever farther apart. */
static void check_separate_arrays(size_t count, weir_status_t expected)
{
    enum { MOST = 250 };
    static char values[2 * MOST];
    void *buffers[2 * MOST];
    const buffer_t out = buffer_create(DEVICE, sizeof values);
    const buffer_t in = buffer_create(DEVICE, count);
    for (size_t i = 0; i < sizeof values; i++)
        values[i] = (char)(i / 2);
    buffer_write(out, values);
    weir_transfer_t all[2 * MOST];
    for (size_t i = 0; i < count; i++) {
        all[i] = transfer_of(WEIR_SEND, slice(out, 0, 1), rank, 0);
        all[count + i] = transfer_of(WEIR_RECV, slice(in, i, 1), rank, 0);
    }
    weir_plan_t *plan = NULL;
    CHECK_OK(weir_plan_create(2 * count, all, world, &plan));
    for (size_t i = 0; i < count; i++) {
        buffers[i] = out.at + 2 * i + 1;
        buffers[count + i] = in.at + i;
    }
    CHECK_EQUAL(weir_plan_bind(plan, 2 * count, buffers), expected);
    CHECK_OK(weir_plan_run(plan, WEIR_NOW));
    for (size_t i = 0; i < count; i++)
        values[i] = (char)(expected == WEIR_OK ? i : 0);
    CHECK_BYTES(in, values);
    CHECK_OK(weir_plan_destroy(plan));
}

TEST(binding, many_arrays_move_apart_up_to_a_limit, 1, 0)
{
    check_separate_arrays(239, WEIR_OK);
    check_separate_arrays(240, WEIR_ERR_LIMIT);
}

TEST(binding, a_refusal_leaves_the_buffers_as_they_were, 1, NEEDS_GPU)
{
    const buffer_t out = buffer_filled(DEVICE, BYTES, rank);
    const buffer_t in = buffer_create(DEVICE, BYTES);
    const buffer_t host = buffer_create(PAGEABLE, BYTES);
    weir_plan_t *plan = plan_shift(buffer_create(DEVICE, BYTES), in);
    weir_plan_t *on_host = plan_shift(host, host);
    bind_shift(plan, out, in);
    CHECK_FAILS(weir_plan_bind(plan, 1, (void *[]){in.at}), WEIR_ERR_ARGUMENT, "has 2 transfers");
    CHECK_FAILS(weir_plan_bind(plan, 2, NULL), WEIR_ERR_ARGUMENT, "buffers is NULL");
    CHECK_FAILS(weir_plan_bind(plan, 2, (void *[]){in.at, NULL}), WEIR_ERR_ARGUMENT, "buffers[1]");
    CHECK_FAILS(weir_plan_bind(plan, 2, (void *[]){in.at, host.at}), WEIR_ERR_UNSUPPORTED,
                "cannot reach buffers[1]");
    CHECK_FAILS(weir_plan_bind(on_host, 2, (void *[]){in.at, host.at}), WEIR_ERR_UNSUPPORTED,
                "the CPU, which cannot reach buffers[0]");
    CHECK_FAILS(weir_plan_export(plan, WEIR_DEVICE_LAYOUT, &(weir_device_plan_t){0}),
                WEIR_ERR_UNSUPPORTED, "bound to other buffers");
    CHECK_OK(weir_plan_run(plan, WEIR_NOW));
    CHECK_PATTERN(in, LEFT);
    CHECK_OK(weir_plan_destroy(plan));
    CHECK_OK(weir_plan_destroy(on_host));
}

enum { SIDE = 5, PADDED = SIDE + 2, CELLS = PADDED * PADDED };

/* On a torus with ghosts of 1, each cell gains as many as it has copies. */
static void check_halo_sums(buffer_t field, int times)
{
    int32_t expected[CELLS];
    for (int i = 0; i < CELLS; i++) {
        const int y = i / PADDED;
        const int x = i % PADDED;
        const bool is_ghost = y % (SIDE + 1) == 0 || x % (SIDE + 1) == 0;
        const int copies = (1 + (y == 1 || y == SIDE)) * (1 + (x == 1 || x == SIDE)) - 1;
        expected[i] = is_ghost ? 1 : 1 + times * copies;
    }
    CHECK_BYTES(field, expected);
}

TEST(reversal, a_halos_corners_add_up_in_fields_that_swap_or_coincide, 1, 0)
{
    int32_t ones[CELLS];
    buffer_t fields[3];
    weir_plan_t *forward = NULL;
    weir_plan_t *reverse = NULL;
    for (int i = 0; i < CELLS; i++)
        ones[i] = 1;
    for (int i = 0; i < 3; i++)
        buffer_write(fields[i] = buffer_create(DEVICE, sizeof ones), ones);
    const weir_halo_t halo = {.size = sizeof halo,
                              .dimensions = 2,
                              .corners = 1,
                              .ranks = {ranks, 1},
                              .periodic = {1, 1},
                              .cells = {SIDE, SIDE},
                              .ghosts = {1, 1},
                              .element_bytes = sizeof *ones,
                              .field_count = 2,
                              .fields = (void *[]){fields[0].at, fields[1].at}};
    CHECK_OK(weir_plan_create_halo(&halo, world, &forward));
    CHECK_OK(weir_plan_reverse(forward, WEIR_I32, WEIR_SUM, &reverse));
    CHECK_OK(weir_plan_destroy(forward));
    CHECK_OK(weir_plan_run(reverse, WEIR_NOW));
    bind_shift(reverse, fields[2], fields[0]);
    CHECK_OK(weir_plan_run(reverse, WEIR_NOW));
    bind_shift(reverse, fields[2], fields[2]);
    CHECK_OK(weir_plan_run(reverse, WEIR_NOW));
    check_halo_sums(fields[0], 2);
    check_halo_sums(fields[1], 1);
    check_halo_sums(fields[2], 3);
    char *odd = buffer_create(DEVICE, sizeof ones + 1).at + 1;
    CHECK_FAILS(weir_plan_bind(reverse, 2, (void *[]){odd, fields[1].at}), WEIR_ERR_ARGUMENT,
                "not aligned");
    CHECK_OK(weir_plan_destroy(reverse));
}

/* Two targets that were one array at first become two. */
TEST(reversal, targets_may_move_apart, 1, 0)
{
    const buffer_t owned = buffer_create(DEVICE, 2);
    const buffer_t ghosts = buffer_create(DEVICE, 2);
    const weir_transfer_t transfers[] = {transfer_of(WEIR_SEND, slice(owned, 0, 1), RIGHT, 0),
                                         transfer_of(WEIR_SEND, slice(owned, 0, 1), RIGHT, 1),
                                         transfer_of(WEIR_RECV, slice(ghosts, 0, 1), LEFT, 0),
                                         transfer_of(WEIR_RECV, slice(ghosts, 1, 1), LEFT, 1)};
    weir_plan_t *plans[2];
    CHECK_OK(weir_plan_create(4, transfers, world, &plans[0]));
    CHECK_OK(weir_plan_reverse(plans[0], WEIR_U8, WEIR_BXOR, &plans[1]));
    buffer_write(owned, (char[]){1, 1});
    buffer_write(ghosts, (char[]){2, 4});
    CHECK_OK(weir_plan_run(plans[1], WEIR_NOW));
    CHECK_BYTES(owned, ((char[]){7, 1}));
    CHECK_OK(
        weir_plan_bind(plans[1], 4, (void *[]){owned.at, owned.at + 1, ghosts.at, ghosts.at + 1}));
    CHECK_OK(weir_plan_run(plans[1], WEIR_NOW));
    CHECK_BYTES(owned, ((char[]){5, 5}));
    for (int i = 0; i < 2; i++)
        CHECK_OK(weir_plan_destroy(plans[i]));
}

TEST(reversal, what_cannot_be_reversed_is_refused_on_all_ranks, 1, 0)
{
    const buffer_t data = buffer_create(DEVICE, 64);
    weir_transfer_t transfers[] = {transfer_of(WEIR_SEND, slice(data, 0, 12), RIGHT, 0),
                                   transfer_of(WEIR_RECV, slice(data, 16, 4), LEFT, 0)};
    transfers[1].dimensions = WEIR_LIST;
    transfers[1].indices = rank ? (size_t[]){0, 1, 2} : (size_t[]){2, 1, 2};
    transfers[1].index_count = 3;
    weir_plan_t *plans[3];
    CHECK_OK(weir_plan_create(2, transfers, world, &plans[0]));
    CHECK_FAILS(weir_plan_reverse(plans[0], WEIR_F32, WEIR_SUM, &plans[1]), WEIR_ERR_ARGUMENT,
                "twice");
    CHECK_OK(weir_plan_destroy(plans[0]));

    plans[0] = plan_shift(slice(data, 0, 12), slice(data, 12, 12));
    CHECK_FAILS(weir_plan_reverse(plans[0], WEIR_F64, WEIR_SUM, &plans[1]), WEIR_ERR_ARGUMENT,
                "values of 8 bytes");
    CHECK_FAILS(weir_plan_reverse(plans[0], WEIR_F32, rank ? WEIR_SUM : WEIR_BOR, &plans[1]),
                WEIR_ERR_ARGUMENT, "not an integer");
    CHECK_FAILS(weir_plan_reverse(plans[0], (weir_type_t)99, WEIR_SUM, &plans[1]),
                WEIR_ERR_ARGUMENT, "type is 99");
    CHECK_FAILS(weir_plan_reverse(plans[0], WEIR_F32_I32, WEIR_MINLOC, &plans[1]),
                WEIR_ERR_UNSUPPORTED, "WEIR_MINLOC");
    CHECK(!plans[1]);
    CHECK_OK(weir_plan_reverse(plans[0], WEIR_F32, WEIR_MAX, &plans[1]));
    CHECK_FAILS(weir_plan_reverse(plans[1], WEIR_F32, WEIR_MAX, &plans[2]), WEIR_ERR_ARGUMENT,
                "reverse plan itself");
    for (int i = 0; i < 2; i++)
        CHECK_OK(weir_plan_destroy(plans[i]));
}

typedef struct {
    buffer_t out, in, integers; /* two counts, and then a list */
    weir_transfer_t transfers[2];
} counted_t;

/* Up to `capacity` elements of 8 bytes go to the right, and lie before a guard there. */
static counted_t counted_shift(kind_t kind, size_t capacity)
{
    counted_t shift = {buffer_filled(kind, 8 * capacity, rank),
                       buffer_filled(kind, 8 * capacity + 64, 99),
                       buffer_create(kind, 4 * sizeof(int32_t)),
                       {{0}}};
    for (size_t i = 0; i < 2; i++) {
        shift.transfers[i] = transfer_of(
            i ? WEIR_RECV : WEIR_SEND, slice(i ? shift.in : shift.out, 0, 8), i ? LEFT : RIGHT, 0);
        shift.transfers[i].dimensions = 1;
        shift.transfers[i].counts[0] = capacity;
        shift.transfers[i].strides[0] = 8;
        shift.transfers[i].device_count = shift.integers.at + i * sizeof(int32_t);
        shift.transfers[i].count_bytes = sizeof(int32_t);
    }
    return shift;
}

TEST(device_counts, a_graph_reads_the_count_of_each_replay, 1, NEEDS_GPU)
{
    const counted_t shift = counted_shift(DEVICE, 100000);
    const stream_t stream = stream_create(DEVICE_STREAM);
    weir_plan_t *plan = NULL;
    CHECK_OK(weir_plan_create(2, shift.transfers, world, &plan));
    rig->begin_capture(stream);
    CHECK_OK(weir_plan_run(plan, stream.weir));
    void *graph = rig->end_capture(stream);
    for (int32_t count = 3; count < 100000; count *= 7) {
        buffer_write(shift.integers, (int32_t[]){count, -1, 0, 0});
        rig->replay(graph, stream);
        CHECK_OK(weir_stream_sync(stream.weir));
        CHECK_BYTES(shift.integers, ((int32_t[]){count, count, 0, 0}));
        CHECK_PATTERN(slice(shift.in, 0, 8 * (size_t)count), LEFT);
    }
    rig->destroy_graph(graph);
    CHECK_OK(weir_plan_destroy(plan));
}

/* With the doorbell, the two directions then take different ways. */
TEST(device_counts, only_one_direction_between_two_ranks_may_have_a_count, 2, NEEDS_GPU)
{
    const counted_t shift = counted_shift(DEVICE, 100);
    const buffer_t out = buffer_filled(DEVICE, KIB, 50 + rank);
    const buffer_t in = buffer_create(DEVICE, KIB);
    const int last = ranks - 1;
    weir_transfer_t transfers[] = {
        shift.transfers[rank != 0],
        transfer_of(rank ? WEIR_SEND : WEIR_RECV, rank ? out : in, 0, 0)};
    transfers[0].peer = transfers[1].peer = rank == 0 ? last : 0;
    weir_plan_t *plan = NULL;
    buffer_write(shift.integers, (int32_t[]){7, -1, 0, 0});
    CHECK_OK(weir_plan_create(rank == 0 || rank == last ? 2 : 0, transfers, world, &plan));
    for (int round = 0; round < 5; round++)
        CHECK_OK(weir_plan_run(plan, WEIR_NOW));
    if (rank == 0)
        CHECK_PATTERN(in, 50 + last);
    if (rank == last)
        CHECK_PATTERN(slice(shift.in, 0, 7 * sizeof(uint64_t)), 0);
    CHECK_OK(weir_plan_destroy(plan));
}

/* Every rank has the same fault, so each finds it or hears of it. */
static void check_fault(const counted_t *shift, const int32_t *integers, const char *words)
{
    weir_plan_t *plan = NULL;
    const stream_t stream = stream_create(DEVICE_STREAM);
    buffer_write(shift->integers, integers);
    CHECK_OK(weir_plan_create(2, shift->transfers, world, &plan));
    barrier();
    const weir_status_t status = weir_plan_run(plan, stream.weir);
    CHECK((status ?: weir_stream_sync(stream.weir)) != WEIR_OK);
    CHECK(strstr(weir_last_error(), words));
    CHECK_OK(weir_plan_destroy(plan));
    CHECK_OK(weir_comm_destroy(world));
    create_world();
}

TEST(device_counts, a_count_or_an_index_without_room_is_an_error_that_writes_nothing_past, 1, 0)
{
    static char untouched[8 * 2 + 64];
    cpu_fill((buffer_t){untouched, sizeof untouched, PAGEABLE}, 99);
    for (int on_host = 0; on_host < 2; on_host++) {
        counted_t shift = counted_shift(on_host ? PAGEABLE : DEVICE, 2);
        check_fault(&shift, (int32_t[]){3, 0, 0, 0}, "a count of 3, but a capacity of 2");
        check_fault(&shift, (int32_t[]){-1, 0, 0, 0}, "a count of -1");
        CHECK_BYTES(shift.in, untouched);
        shift.transfers[1].dimensions = WEIR_LIST;
        shift.transfers[1].device_indices = shift.integers.at + 2 * sizeof(int32_t);
        shift.transfers[1].index_bytes = sizeof(int32_t);
        shift.transfers[1].index_count = 2;
        check_fault(&shift, (int32_t[]){2, 0, 1, 2},
                    "an index of 2, but its buffer has a length of 2");
        CHECK_BYTES(slice(shift.in, 16, 64), untouched + 16);
    }
}

static void check_refused(const counted_t *shift, const char *words)
{
    weir_plan_t *plan = NULL;
    CHECK_FAILS(weir_plan_create(2, shift->transfers, world, &plan), WEIR_ERR_ARGUMENT, words);
}

TEST(device_counts, fields_that_do_not_fit_together_are_refused, 1, 0)
{
    const counted_t good = counted_shift(DEVICE, 2);
    counted_t bad[] = {good, good, good, good, good};
    bad[0].transfers[1].device_count = NULL;
    check_refused(&bad[0], "both have a device_count");
    bad[1].transfers[0].count_bytes = 0;
    check_refused(&bad[1], "count_bytes");
    bad[2].transfers[0].dimensions = 2;
    check_refused(&bad[2], "neither 1 nor WEIR_LIST");
    bad[3].transfers[0].device_indices = good.integers.at;
    check_refused(&bad[3], "not WEIR_LIST");
    bad[4].transfers[0] = (weir_transfer_t){.size = sizeof(weir_transfer_t),
                                            .direction = WEIR_SEND,
                                            .dimensions = WEIR_LIST,
                                            .index_count = 2,
                                            .device_indices = good.integers.at,
                                            .index_bytes = 4};
    check_refused(&bad[4], "counts[0]");
}

TEST(device_counts, a_program_with_the_shorter_struct_of_the_first_release_still_runs, 1, 0)
{
    enum { SIZE = offsetof(weir_transfer_t, device_indices) };
    _Alignas(weir_transfer_t) char both[2 * SIZE];
    const buffer_t in = buffer_create(DEVICE, BYTES);
    weir_transfer_t transfers[] = {
        transfer_of(WEIR_SEND, buffer_filled(DEVICE, BYTES, rank), RIGHT, 0),
        transfer_of(WEIR_RECV, in, LEFT, 0)};
    for (size_t i = 0; i < 2; i++) {
        transfers[i].size = SIZE;
        memcpy(both + i * SIZE, &transfers[i], SIZE);
    }
    weir_plan_t *plan = NULL;
    CHECK_OK(weir_plan_create(2, (const void *)both, world, &plan));
    CHECK_OK(weir_plan_run(plan, WEIR_NOW));
    CHECK_PATTERN(in, LEFT);
    CHECK_OK(weir_plan_destroy(plan));
}
