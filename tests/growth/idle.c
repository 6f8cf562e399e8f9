/* A poll costs the same beside any number of idle plans or windows. */
#include "comm/child.h"
#include "growth/blocks.h"
#include "harness/rig.h"

#include <stdio.h>
#include <unistd.h>

enum { FEW = 3, MANY = 60, POLLS = 50 };

static _Thread_local bool has_polled_net;

weir_status_t real_progress(weir_net_t *net, weir_net_received_t *received,
                            bool *moved) __asm__("__real_weir_net_progress");
weir_status_t note_progress(weir_net_t *net, weir_net_received_t *received,
                            bool *moved) __asm__("__wrap_weir_net_progress");
weir_status_t note_progress(weir_net_t *net, weir_net_received_t *received, bool *moved)
{
    has_polled_net = true;
    return real_progress(net, received, moved);
}

/* A poll, and the look-up that each collective call makes. The network is left out of a poll while
 * the progress thread has it. */
static uint64_t blocks_a_poll(void)
{
    const bool has_net = weir_comm_peer(world, 0)->group->net;
    uint64_t least = UINT64_MAX;
    barrier();
    for (int polls = 0; polls < POLLS; usleep(100)) {
        weir_progress_lock();
        blocks = has_polled_net = 0;
        weir_progress_poll();
        weir_child_of(world->paired, WEIR_AM_ID_COLLECTIVES);
        if (has_polled_net == has_net) {
            least = blocks < least ? blocks : least;
            polls++;
        }
        weir_progress_unlock();
    }
    barrier();
    return least;
}

static void check_same_work(const char *objects, uint64_t beside_few)
{
    const uint64_t beside_many = blocks_a_poll();
    printf("a poll takes %d basic blocks beside %d %s, and %d beside %d\n", (int)beside_few, FEW,
           objects, (int)beside_many, MANY);
    /* The transport's state is worth a few blocks, but a walk would take one for each object. */
    CHECK(beside_few > 0 && beside_many < beside_few + (MANY - FEW) / 2);
}

/* One in three has been run by a call, one by a graph, and one is open to users' kernels. */
static weir_plan_t *make_idle_plan(int index, stream_t stream)
{
    const buffer_t in = buffer_create(DEVICE, 64);
    weir_plan_t *plan = plan_shift(buffer_filled(DEVICE, 64, rank), in);
    if (index % 3 == 1)
        rig->begin_capture(stream);
    CHECK_OK(weir_plan_run(plan, stream.weir));
    void *graph = index % 3 == 1 ? rig->end_capture(stream) : NULL;
    if (graph)
        rig->replay(graph, stream);
    rig->drain(stream);
    if (graph)
        rig->destroy_graph(graph);
    CHECK_PATTERN(in, LEFT);
    if (index % 3 == 2)
        CHECK_OK(weir_plan_export(plan, WEIR_DEVICE_LAYOUT, &(weir_device_plan_t){0}));
    return plan;
}

TEST(idle, idle_plans_add_nothing_to_a_poll, 2, NEEDS_GPU)
{
    const stream_t stream = stream_create(DEVICE_STREAM);
    weir_plan_t *plans[MANY];
    uint64_t beside_few = 0;
    for (int i = 0; i < MANY; i++) {
        if (i == FEW)
            beside_few = blocks_a_poll();
        plans[i] = make_idle_plan(i, stream);
    }
    check_same_work("plans", beside_few);
    for (int i = 0; i < MANY; i++)
        CHECK_OK(weir_plan_destroy(plans[i]));
}

/* Each has been put to. Every other one is open to users' kernels. */
static weir_window_t *make_idle_window(int index, stream_t stream)
{
    const buffer_t memory = buffer_create(index % 3 ? DEVICE : POOL, 128);
    const buffer_t local = buffer_filled(DEVICE, 64, rank);
    weir_window_t *window = NULL;
    buffer_write(memory, (char[128]){0});
    CHECK_OK(weir_window_create(memory.at, memory.bytes, world, &window));
    CHECK_OK(weir_put_signal(local.at, local.bytes, RIGHT, 64, 0, 1, window, stream.weir));
    CHECK_OK(weir_wait_value(0, WEIR_EQ, 1, window, stream.weir));
    rig->drain(stream);
    CHECK_PATTERN(slice(memory, 64, 64), LEFT);
    if (index % 2)
        CHECK_OK(weir_window_export(window, stream.weir, WEIR_DEVICE_LAYOUT,
                                    &(weir_device_window_t){0}));
    return window;
}

TEST(idle, nor_do_idle_windows, 2, NEEDS_GPU)
{
    const stream_t stream = stream_create(DEVICE_STREAM);
    weir_window_t *windows[MANY];
    uint64_t beside_few = 0;
    for (int i = 0; i < MANY; i++) {
        if (i == FEW)
            beside_few = blocks_a_poll();
        windows[i] = make_idle_window(i, stream);
    }
    check_same_work("windows", beside_few);
    for (int i = 0; i < MANY; i++)
        CHECK_OK(weir_window_destroy(windows[i]));
}
