/* Making a plan with its neighbours alone, and waking one that is idle. */
#include "plan/plan.h"

#include "harness/rig.h"

#include <unistd.h>

static _Thread_local int sent;

weir_status_t real_post(weir_comm_t *comm, const weir_internal_msg_t *msg,
                        weir_request_t **request) __asm__("__real_weir_internal_msg_post");
weir_status_t count_post(weir_comm_t *comm, const weir_internal_msg_t *msg,
                         weir_request_t **request) __asm__("__wrap_weir_internal_msg_post");
weir_status_t count_post(weir_comm_t *comm, const weir_internal_msg_t *msg,
                         weir_request_t **request)
{
    sent += msg->sends;
    return real_post(comm, msg, request);
}

void real_send(const weir_comm_child_t *child, int to, const void *text,
               size_t bytes) __asm__("__real_weir_child_send");
void count_send(const weir_comm_child_t *child, int to, const void *text,
                size_t bytes) __asm__("__wrap_weir_child_send");
void count_send(const weir_comm_child_t *child, int to, const void *text, size_t bytes)
{
    sent++;
    real_send(child, to, text, bytes);
}

static void count_ring_of(int size, MPI_Comm mpi)
{
    const int left = (rank + size - 1) % size;
    const int right = (rank + 1) % size;
    const buffer_t in = buffer_create(PAGEABLE, 8);
    const weir_transfer_t transfers[] = {
        transfer_of(WEIR_SEND, buffer_filled(PAGEABLE, 8, rank), right, 0),
        transfer_of(WEIR_RECV, in, left, 0)};
    weir_comm_t *comm = NULL;
    weir_plan_t *plan = NULL;
    CHECK_OK(weir_comm_create(mpi, NULL, &comm));
    int agreement = 0;
    while (1 << agreement < size)
        agreement++;
    /* To each neighbour a hello, and labels or a decision. In a node, an answer or an offer too.
     */
    const int to_neighbours = 2 * 2 + weir_peer_is_local(weir_comm_peer(comm, left)) +
                              weir_peer_is_local(weir_comm_peer(comm, right));
    sent = 0;
    CHECK_OK(weir_plan_create(COUNT_OF(transfers), transfers, comm, &plan));
    CHECK_EQUAL(sent, to_neighbours + agreement);
    CHECK_OK(weir_plan_run(plan, WEIR_NOW));
    CHECK_PATTERN(in, left);
    sent = 0;
    CHECK_OK(weir_plan_destroy(plan));
    CHECK_EQUAL(sent, agreement);
    CHECK_OK(weir_comm_destroy(comm));
}

TEST(making, a_plan_takes_messages_to_its_neighbours_and_one_agreement, 3, 0)
{
    for (int size = 3; size <= ranks; size++) {
        test_context("%d ranks", size);
        MPI_Comm mpi = MPI_COMM_NULL;
        MPI_Comm_split(MPI_COMM_WORLD, rank < size, rank, &mpi);
        if (rank < size)
            count_ring_of(size, mpi);
        MPI_Comm_free(&mpi);
        barrier();
    }
}

typedef enum { STRAY_SEND, STRAY_RECEIVE, EXTRA_SEND, LONGER_SEND, BAD_PEER, MISTAKES } mistake_t;

/* A shift, in which one rank errs. A stray transfer's peer is not its neighbour. */
static weir_status_t create_with(mistake_t mistake, bool errs, buffer_t buffer, weir_plan_t **plan)
{
    weir_transfer_t transfers[] = {
        transfer_of(WEIR_SEND, slice(buffer, 0, errs && mistake == LONGER_SEND ? 16 : 8), RIGHT, 0),
        transfer_of(WEIR_RECV, slice(buffer, 16, 8), LEFT, 0),
        transfer_of(mistake == STRAY_RECEIVE ? WEIR_RECV : WEIR_SEND, slice(buffer, 24, 8),
                    mistake == BAD_PEER ? ranks : (rank + (mistake == EXTRA_SEND ? 1 : 2)) % ranks,
                    7)};
    return weir_plan_create(errs && mistake != LONGER_SEND ? 3 : 2, transfers, world, plan);
}

TEST(making, one_ranks_mistake_is_named_on_all, 4, 0)
{
    static const char *const words[MISTAKES] = {[STRAY_SEND] = "which has no receive",
                                                [STRAY_RECEIVE] = "which has no send",
                                                [EXTRA_SEND] = "8 bytes with tag 7",
                                                [LONGER_SEND] = "sends 16 bytes with tag 0, but",
                                                [BAD_PEER] = "transfers[2]: peer is"};
    const buffer_t buffer = buffer_create(DEVICE, 32);
    for (int culprit = 0; culprit < ranks; culprit++)
        for (mistake_t mistake = STRAY_SEND; mistake < MISTAKES; mistake++) {
            test_context("rank %d makes mistake %d", culprit, mistake);
            weir_plan_t *plan = NULL;
            /* So a stray hello comes before its target has begun, or while it is agreeing. */
            if (rank == (culprit + 2 * (culprit % 2)) % ranks)
                usleep(2000);
            CHECK_FAILS(create_with(mistake, rank == culprit, buffer, &plan), WEIR_ERR_ARGUMENT,
                        words[mistake]);
        }
    const buffer_t in = buffer_create(DEVICE, 8);
    weir_plan_t *plan = plan_shift(buffer_filled(DEVICE, 8, rank), in);
    CHECK_OK(weir_plan_run(plan, WEIR_NOW));
    CHECK_PATTERN(in, LEFT);
    CHECK_OK(weir_plan_destroy(plan));
}

/* Its kernels would otherwise spin on a GPU on which processes take turns. */
TEST(sharing, a_late_rank_that_is_no_neighbour_counts_as_a_sharer, 2, NEEDS_GPU | NEEDS_FIRST_USE)
{
    create_world();
    const buffer_t buffer = buffer_create(DEVICE, 16);
    const weir_transfer_t transfers[] = {transfer_of(WEIR_SEND, slice(buffer, 0, 8), rank, 0),
                                         transfer_of(WEIR_RECV, slice(buffer, 8, 8), rank, 0)};
    weir_plan_t *plan = NULL;
    usleep(rank ? 200 * 1000 : 0);
    CHECK_OK(weir_plan_create(COUNT_OF(transfers), transfers, world, &plan));
    CHECK_EQUAL(plan->gpu->sharers, ranks);
    CHECK_OK(weir_plan_destroy(plan));
}

static weir_plan_t *plan_from_0_to_1(buffer_t buffer)
{
    const weir_transfer_t transfer = transfer_of(rank ? WEIR_RECV : WEIR_SEND, buffer, !rank, 0);
    weir_plan_t *plan = NULL;
    CHECK_OK(weir_plan_create(rank < 2, &transfer, world, &plan));
    return plan;
}

static void poll_world(void)
{
    CHECK_OK(weir_comm_error(world));
    usleep(20);
}

static void await_idle(const weir_plan_t *plan)
{
    for (bool is_polled = true; is_polled; usleep(100)) {
        weir_progress_lock();
        weir_progress_poll();
        is_polled = weir_link_is_listed(&plan->cb.link);
        weir_progress_unlock();
    }
}

/* The sender's plan goes idle only once it has passed everything on. */
TEST(waking, large_messages_reach_a_receiver_that_has_not_begun, 2, 0)
{
    const buffer_t buffer = buffer_create(DEVICE, 5 * MIB);
    weir_plan_t *plan = plan_from_0_to_1(buffer);
    for (int round = 0; rank == 0 && round < WEIR_PLAN_SLOTS; round++) {
        buffer_fill(buffer, round);
        CHECK_OK(weir_plan_run(plan, WEIR_NOW));
    }
    await_idle(plan);
    barrier_calling(poll_world);
    await_idle(plan);
    for (int round = 0; rank == 1 && round < WEIR_PLAN_SLOTS; round++) {
        CHECK_OK(weir_plan_run(plan, WEIR_NOW));
        CHECK_PATTERN(buffer, round);
    }
    CHECK_OK(weir_plan_destroy(plan));
}

/* A call behind a launch that has yet to run cannot know the number of its round. */
static void launch_then_call(weir_plan_t *plan, buffer_t buffer, stream_t stream)
{
    rig->begin_capture(stream);
    CHECK_OK(weir_plan_start(plan, stream.weir));
    CHECK_OK(weir_plan_wait(plan, stream.weir));
    void *graph = rig->end_capture(stream);
    for (int calls = 0; calls < 2; calls++) {
        await_idle(plan);
        buffer_fill(buffer, 10 * rank + calls);
        hold_t *hold = stream_hold(stream);
        rig->replay(graph, stream);
        if (calls)
            CHECK_OK(weir_plan_run(plan, stream.weir));
        hold_release(hold);
        rig->drain(stream);
        CHECK_PATTERN(buffer, rank == 1 ? calls : 10 * rank + calls);
    }
    await_idle(plan);
    rig->destroy_graph(graph);
}

/* The simulator takes every other capture for the body of a conditional node. */
TEST(waking, a_graph_wakes_a_plan_that_only_sends_or_only_receives, 2, NEEDS_GPU)
{
    const stream_t stream = stream_create(DEVICE_STREAM);
    const kind_t kinds[] = {DEVICE, DEVICE, PINNED, PINNED};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        test_context("%s, capture %zu", kind_names[kinds[i]], i);
        const buffer_t buffer = buffer_create(kinds[i], 40 * KIB);
        weir_plan_t *plan = plan_from_0_to_1(buffer);
        launch_then_call(plan, buffer, stream);
        CHECK_OK(weir_plan_destroy(plan));
    }
}
