/*
 * Once an aborted collective's stream has drained, nobody touches its buffers. A race would be
 * rare, so the cases write the words that it would leave behind.
 */
#include "coll/inspect.h"

#include <unistd.h>

/* Time for a kernel to do what it must not. */
static void pause_briefly(void)
{
    usleep(50 * 1000);
}

static void set_word(uint64_t *word, uint64_t value)
{
    rig->copy(word, &value, sizeof value, true);
}

static bool has_drained(stream_t stream)
{
    bool is_idle = false;
    CHECK_OK(stream.weir->queue.ops->query(&stream.weir->queue, &is_idle));
    return is_idle;
}

/* The kernel would give up on a copy by itself only after a time that no case gets. */
static void expect_drained(stream_t stream)
{
    for (const uint64_t began = weir_now(); !has_drained(stream); usleep(1000))
        CHECK(weir_now() - began < WEIR_LONGEST_COPY / 2);
}

static void expect_aborted(stream_t stream)
{
    while (weir_comm_error(world) == WEIR_OK)
        usleep(1000);
    CHECK_FAILS(weir_stream_sync(stream.weir), WEIR_ERR_ABORTED, "aborted");
}

/* The root comes only when the others have given up, and use their buffers. */
TEST(aborts, a_late_rank_leaves_the_buffers_alone, 2, NEEDS_GPU | NEEDS_ONE_NODE)
{
    stream_t stream = stream_create(DEVICE_STREAM);
    buffer_t buffer = buffer_filled(DEVICE, WEIR_COLL_ZCOPY_BYTES, 1);
    map_sync_areas(stream);
    weir_region_t *region = register_buffer(buffer);
    map_registered();
    hold_t *hold = rank == 0 ? stream_hold(stream) : NULL;
    CHECK_OK(weir_broadcast(buffer.at, buffer.bytes, 0, world, stream.weir));
    barrier();
    CHECK_OK(weir_comm_abort(world));
    if (hold) {
        barrier();
        hold_release(hold);
    }
    CHECK_FAILS(weir_stream_sync(stream.weir), WEIR_ERR_ABORTED, "aborted");
    if (!hold) {
        buffer_fill(buffer, 2);
        barrier();
    }
    barrier();
    CHECK_PATTERN(buffer, hold ? 1 : 2);
    deregister(region);
}

/* As if the last rank had given up just after the others had seen its signature word. */
TEST(aborts, no_copy_begins_once_a_rank_has_closed_its_buffers, 2, NEEDS_GPU | NEEDS_ONE_NODE)
{
    stream_t stream = stream_create(DEVICE_STREAM);
    buffer_t buffer = buffer_filled(DEVICE, WEIR_COLL_ZCOPY_BYTES, rank);
    map_sync_areas(stream);
    weir_region_t *region = register_buffer(buffer);
    set_word(&world_sync()->closed[ranks - 1], 1);
    map_registered();
    CHECK_OK(weir_broadcast(buffer.at, buffer.bytes, 0, world, stream.weir));
    barrier();
    pause_briefly();
    CHECK(!has_drained(stream));
    barrier();
    CHECK_OK(weir_comm_abort(world));
    CHECK_FAILS(weir_stream_sync(stream.weir), WEIR_ERR_ABORTED, "aborted");
    CHECK_PATTERN(buffer, rank);
    deregister(region);
}

static const weir_queue_ops_t *real_ops;
static int launches;

/* The peers come when the first kernel has shrunk to one block, and are done before the refusal. */
static weir_status_t refuse_second_launch(weir_queue_t *queue, const weir_kernel_t *kernel)
{
    if (++launches == 1)
        return real_ops->launch(queue, kernel);
    pause_briefly();
    barrier();
    barrier();
    return weir_fail(WEIR_ERR_CUDA, "the launch is refused");
}

/* If it left them to the second, it would end while the peers still copied into its buffer. */
TEST(aborts, a_first_launch_sees_the_copies_through_if_no_second_follows, 2,
     NEEDS_GPU | NEEDS_ONE_NODE)
{
    stream_t stream = stream_create(DEVICE_STREAM);
    buffer_t buffer = buffer_filled(DEVICE, WEIR_COLL_ZCOPY_BYTES, rank);
    map_sync_areas(stream);
    weir_region_t *region = register_buffer(buffer);
    map_registered();
    allow_two_launches();
    if (rank == 0) {
        weir_queue_ops_t ops = *(real_ops = stream.weir->queue.ops);
        ops.launch = refuse_second_launch;
        stream.weir->queue.ops = &ops;
        const weir_status_t status = weir_broadcast(buffer.at, buffer.bytes, 1, world, stream.weir);
        stream.weir->queue.ops = real_ops;
        CHECK_FAILS(status, WEIR_ERR_CUDA, "refused");
    } else {
        barrier();
        CHECK_OK(weir_broadcast(buffer.at, buffer.bytes, 1, world, stream.weir));
        CHECK_OK(weir_stream_sync(stream.weir));
        barrier();
    }
    expect_drained(stream);
    CHECK_PATTERN(buffer, 1);
    deregister(region);
}

/* Rank 0 gives up while rank 1 seems to be copying. Returns the vote that would end that copy. */
static uint64_t *give_up_beside_a_copy(stream_t stream, uint64_t round)
{
    map_sync_areas(stream);
    weir_coll_channel_t *channel = &world_sync()->channels[WEIR_MOST_CHANNELS - 1];
    if (rank == 0) {
        set_word(&channel->copies[1], round);
        CHECK_OK(weir_barrier(world, stream.weir));
        CHECK_OK(weir_comm_abort(world));
        pause_briefly();
        CHECK(!has_drained(stream));
    }
    barrier();
    return &channel->votes[round % 2][1];
}

TEST(aborts, a_rank_that_gives_up_awaits_the_copies_under_way, 2, NEEDS_GPU | NEEDS_ONE_NODE)
{
    enum { ROUND = 1000 };
    stream_t stream = stream_create(DEVICE_STREAM);
    uint64_t *vote = give_up_beside_a_copy(stream, ROUND);
    if (rank == 0)
        set_word(vote, 2 * ROUND + 1);
    expect_drained(stream);
    expect_aborted(stream);
    barrier();
}

/* A dead rank counts as one that has destroyed the communicator. */
TEST(aborts, it_does_not_await_a_rank_whose_kernels_have_ended, 2, NEEDS_GPU | NEEDS_ONE_NODE)
{
    stream_t stream = stream_create(DEVICE_STREAM);
    give_up_beside_a_copy(stream, 1000);
    expect_drained(stream);
    expect_aborted(stream);
    renew_world();
}

/* Returns with the progress lock. */
static void await_running(const weir_team_t *team)
{
    for (weir_progress_lock(); !team->is_running; weir_progress_lock()) {
        weir_progress_unlock();
        usleep(1000);
    }
}

/* Run with a node for each rank. Rank 1 has announced its data, and then moves nothing for a time.
 */
TEST(aborts_between_nodes, the_stream_waits_until_the_network_lets_go, 2, NEEDS_GPU)
{
    stream_t stream = stream_create(DEVICE_STREAM);
    buffer_t buffer = buffer_filled(PAGEABLE, 512 * KIB, rank); /* its slices are not eager */
    map_sync_areas(stream);
    const weir_team_t *team = world_team();
    if (rank == 0)
        barrier();
    CHECK_OK(weir_broadcast(buffer.at, buffer.bytes, 1, world, stream.weir));
    await_running(team);
    if (rank == 1) {
        barrier();
        usleep(300 * 1000);
    }
    weir_progress_unlock();
    if (rank == 0) {
        pause_briefly();
        CHECK_OK(weir_comm_abort(world));
    }
    expect_drained(stream);
    weir_progress_lock();
    CHECK(rank == 1 || !team->is_running);
    weir_progress_unlock();
    expect_aborted(stream);
}

/* The next kernel would put its own input in the page, and a peer might get that as this call's. */
TEST(aborts_between_nodes, the_stream_waits_while_the_cpu_has_a_small_input, 2, NEEDS_GPU)
{
    stream_t stream = stream_create(DEVICE_STREAM);
    buffer_t buffer = buffer_filled(DEVICE, WEIR_COLL_EARLY_BYTES / 2, rank);
    map_sync_areas(stream);
    const weir_team_t *team = world_team();
    if (rank == 0) {
        CHECK_OK(weir_broadcast(buffer.at, buffer.bytes, 0, world, stream.weir));
        await_running(team);
        weir_comm_fail(world, weir_fail(WEIR_ERR_ABORTED, "the test has aborted it"));
        CHECK(!weir_load(&weir_coll_res_page(team->res)->stop));
        weir_progress_unlock();
        expect_drained(stream);
    }
    barrier();
}
