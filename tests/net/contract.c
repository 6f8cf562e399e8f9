/* What net/net.h promises, on whichever transport is installed. Each case has a network of its own,
 * and each rank accesses the memory of the rank to its right. */
#include "harness/pattern.h"
#include "harness/rig.h"
#include "net/shuffle.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

typedef weir_status_t (*start_t)(weir_net_t *net, weir_net_op_t *op);

/* This rank's region, and its counterpart on the right. */
typedef struct {
    buffer_t memory;
    weir_net_region_t region;
    weir_net_remote_t remote;
} exposed_t;

enum { BACKGROUND = 1000, MOST_RANKS = 8, THREADS = 3 };

static weir_net_t *net;

/* What lies at the two ends of an access, and the regions of the local ends in GPU memory. */
static kind_t local_kind = PAGEABLE, remote_kind = PAGEABLE;
static weir_net_region_t local_regions[128];
static size_t local_region_count;

/* Active messages are numbered, for each sending rank and thread. */
typedef struct {
    uint32_t thread, number;
} am_head_t;

static uint32_t sent[MOST_RANKS][THREADS], received[MOST_RANKS][THREADS];

static size_t body_bytes_of(uint32_t number)
{
    const size_t most = WEIR_NET_AM_MAX_BYTES - sizeof(am_head_t);
    const size_t sizes[] = {0, 1, most, 100, most - 1, 7, 4 * KIB, most - 512, most - 511};
    return sizes[number % COUNT_OF(sizes)];
}

static void send_next(int peer, uint32_t thread)
{
    char body[WEIR_NET_AM_MAX_BYTES];
    const am_head_t head = {thread, sent[peer][thread]++};
    const size_t bytes = body_bytes_of(head.number);
    cpu_fill((buffer_t){body, bytes, PAGEABLE}, head.number + rank);
    CHECK_OK(weir_net_send(net, peer, &(weir_am_t){&head, body, sizeof head, bytes, false}));
}

static void check_am(const weir_net_received_t *am)
{
    const am_head_t *head = am->data;
    CHECK_EQUAL((uintptr_t)am->data % 8, 0);
    CHECK_EQUAL(head->number, received[am->rank][head->thread]++);
    CHECK_EQUAL(am->bytes, sizeof *head + body_bytes_of(head->number));
    const buffer_t body = {(char *)(head + 1), am->bytes - sizeof *head, PAGEABLE};
    CHECK_PATTERN(body, head->number + am->rank);
}

static void progress(void)
{
    weir_net_received_t am;
    bool moved = false;
    CHECK_OK(weir_net_progress(net, &am, &moved));
    if (am.data)
        check_am(&am);
    CHECK(moved || !am.data);
    if (!moved)
        sched_yield();
}

#define PROGRESS_UNTIL(condition)                                                                  \
    while (!(condition))                                                                           \
    progress()

static void meet(void)
{
    barrier_calling(progress);
}

static void open_net(void)
{
    CHECK(ranks <= MOST_RANKS);
    memset(sent, 0, sizeof sent);
    memset(received, 0, sizeof received);
    local_region_count = 0;
    CHECK_OK(weir_net_open(MPI_COMM_WORLD, &net));
}

/* Closing ends the regions and remotes too. */
static void close_net(void)
{
    PROGRESS_UNTIL(weir_net_drain(net));
    meet();
    weir_net_close(net);
}

static weir_net_region_t region_of(buffer_t memory)
{
    weir_net_region_t region = {.base = memory.at, .bytes = memory.bytes};
    weir_memory_t found = {0};
    if (memory.kind == DEVICE) {
        weir_accelerator()->classify(memory.at, &found);
        CHECK_OK(weir_accelerator()->find(&found, &region.device));
    }
    return region;
}

static void expose(exposed_t *exposed, buffer_t memory)
{
    *exposed = (exposed_t){memory, region_of(memory), {.rank = RIGHT}};
    CHECK_OK(weir_net_register(net, &exposed->region));
    meet();
    MPI_Sendrecv(&exposed->region.key, sizeof(weir_net_key_t), MPI_BYTE, LEFT, 0,
                 &exposed->remote.key, sizeof(weir_net_key_t), MPI_BYTE, RIGHT, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    CHECK_OK(weir_net_attach(net, &exposed->remote));
}

static buffer_t background(size_t bytes)
{
    return buffer_filled(remote_kind, bytes, BACKGROUND);
}

static buffer_t zeros(size_t bytes)
{
    const buffer_t buffer = buffer_create(PAGEABLE, bytes);
    memset(buffer.at, 0, bytes);
    return buffer;
}

static weir_net_op_t op_on(const exposed_t *exposed, uint64_t offset, buffer_t local)
{
    weir_net_op_t op = {
        .local = local.at, .remote = &exposed->remote, .offset = offset, .bytes = local.bytes};
    if (local.kind == DEVICE) {
        CHECK(local_region_count < COUNT_OF(local_regions));
        weir_net_region_t *region = &local_regions[local_region_count++];
        *region = region_of(local);
        CHECK_OK(weir_net_register(net, region));
        op.region = region;
    }
    return op;
}

static void add_signal(weir_net_op_t *op, const exposed_t *words, size_t bytes, uint64_t value)
{
    op->signal.remote = &words->remote;
    op->signal.offset = 0;
    op->signal.value = value;
    op->signal.bytes = bytes;
}

static uint64_t read_signal(const exposed_t *words, size_t bytes)
{
    void *word = words->memory.at;
    return bytes == 4 ? __atomic_load_n((uint32_t *)word, __ATOMIC_ACQUIRE)
                      : __atomic_load_n((uint64_t *)word, __ATOMIC_ACQUIRE);
}

static weir_status_t await(const weir_net_op_t *op)
{
    PROGRESS_UNTIL(op->is_complete);
    return op->status;
}

static weir_status_t run(start_t start, weir_net_op_t op)
{
    CHECK_OK(start(net, &op));
    return await(&op);
}

static void flush(const exposed_t *exposed)
{
    CHECK_OK(run(weir_net_flush, (weir_net_op_t){.remote = &exposed->remote}));
}

/* Round the sizes at which a transport may change its protocol. */
static const size_t sizes[] = {0, 1, 7, 8 * KIB, 63 * KIB, 64 * KIB, 64 * KIB + 1, 300 * KIB};
enum { SIZES = COUNT_OF(sizes), LARGEST = 300 * KIB };

TEST(net, active_messages_to_each_peer_keep_their_order, 2, 0)
{
    enum { COUNT = 200 };
    open_net();
    for (int i = 0; i < COUNT; i++)
        for (int distance = 1; distance < ranks; distance++)
            send_next((rank + distance) % ranks, 0);
    for (int distance = 1; distance < ranks; distance++)
        PROGRESS_UNTIL(received[(rank + distance) % ranks][0] == COUNT);
    close_net();
    CHECK_EQUAL(received[LEFT][0], COUNT);
}

TEST(net, an_access_of_any_size_moves_its_bytes_and_no_others, 2, 0)
{
    enum { OFFSET = 13 };
    exposed_t exposed;
    const buffer_t local = buffer_create(local_kind, LARGEST + 2 * OFFSET);
    const buffer_t expected = buffer_create(PAGEABLE, local.bytes);
    open_net();
    expose(&exposed, background(local.bytes));
    for (int i = 0; i < SIZES; i++) {
        test_context("%zu bytes", sizes[i]);
        const buffer_t part = slice(local, OFFSET, sizes[i]);
        buffer_fill(part, i);
        CHECK_OK(run(weir_net_put, op_on(&exposed, OFFSET, part)));
        buffer_fill(local, BACKGROUND); /* a complete put has read its source */
        CHECK_OK(run(weir_net_get, op_on(&exposed, OFFSET, part)));
        buffer_fill(expected, BACKGROUND);
        buffer_fill(slice(expected, OFFSET, sizes[i]), i);
        CHECK_BYTES(local, expected.at);
        meet();
        CHECK_BYTES(exposed.memory, expected.at);
        buffer_fill(exposed.memory, BACKGROUND);
        meet();
    }
    close_net();
}

/* All are under way at once, and overlap. A model says what each get must see. */
TEST(net, accesses_to_a_region_take_effect_in_order, 2, 0)
{
    enum { COUNT = 100, SLACK = 64 };
    exposed_t exposed;
    weir_net_op_t ops[COUNT];
    buffer_t locals[COUNT];
    buffer_t expected[COUNT];
    uint64_t random = 0;
    const buffer_t model = buffer_filled(PAGEABLE, LARGEST + SLACK, BACKGROUND);
    open_net();
    expose(&exposed, background(model.bytes));
    for (int i = 0; i < COUNT; i++) {
        const bool puts = random_below(&random, 3);
        const size_t offset = random_below(&random, SLACK);
        const buffer_t place = slice(model, offset, sizes[1 + random_below(&random, SIZES - 1)]);
        locals[i] = buffer_filled(local_kind, place.bytes, i);
        if (puts)
            buffer_fill(place, i);
        expected[i] = buffer_create(PAGEABLE, place.bytes);
        buffer_write(expected[i], place.at);
        ops[i] = op_on(&exposed, offset, locals[i]);
        CHECK_OK((puts ? weir_net_put : weir_net_get)(net, &ops[i]));
    }
    for (int i = 0; i < COUNT; i++) {
        test_context("access %d", i);
        CHECK_OK(await(&ops[i]));
        CHECK_BYTES(locals[i], expected[i].at);
    }
    flush(&exposed);
    meet();
    CHECK_BYTES(exposed.memory, model.at);
    close_net();
}

/* Each put has a place of its own, and signals its number. */
static void put_with_signals(size_t word_bytes, bool is_expected, bool may_overtake)
{
    enum { COUNT = 2 * SIZES };
    const uint64_t base = word_bytes == 8 ? (uint64_t)1 << 40 : 1 << 20;
    exposed_t data;
    exposed_t words;
    weir_net_op_t ops[COUNT];
    open_net();
    expose(&data, background((size_t)COUNT * LARGEST));
    expose(&words, zeros(16));
    buffer_fill(slice(words.memory, word_bytes, 8), BACKGROUND);
    for (size_t i = 0; is_expected && i < COUNT; i++)
        CHECK_OK(weir_net_expect(
            net, &(weir_net_expected_t){LEFT, &data.region, i * LARGEST, sizes[i % SIZES],
                                        (uint64_t *)(void *)words.memory.at, base + i}));
    meet();
    for (size_t i = 0; i < COUNT; i++) {
        const buffer_t source = buffer_filled(local_kind, LARGEST, i + rank);
        ops[i] = op_on(&data, i * LARGEST, slice(source, 0, sizes[i % SIZES]));
        ops[i].is_expected = is_expected;
        ops[i].may_overtake = may_overtake;
        add_signal(&ops[i], &words, word_bytes, base + i);
        CHECK_OK(weir_net_put(net, &ops[i]));
    }
    for (size_t i = 0; i < COUNT; i++) {
        test_context("put %zu, with a word of %zu bytes", i, word_bytes);
        PROGRESS_UNTIL(read_signal(&words, word_bytes) >= base + i);
        CHECK_PATTERN(slice(data.memory, i * LARGEST, sizes[i % SIZES]), i + LEFT);
    }
    for (size_t i = 0; i < COUNT; i++)
        CHECK_OK(await(&ops[i]));
    close_net();
    CHECK_EQUAL(read_signal(&words, word_bytes), base + COUNT - 1);
    CHECK_PATTERN(slice(words.memory, word_bytes, 8), BACKGROUND);
}

TEST(net, a_signal_follows_its_data, 2, 0)
{
    put_with_signals(4, false, false);
    put_with_signals(8, false, false);
    put_with_signals(8, false, true);
}

TEST(net, so_does_that_of_an_expected_put, 2, 0)
{
    put_with_signals(8, true, false);
}

TEST(net, a_put_that_is_expected_in_vain_does_not_hold_its_region, 2, 0)
{
    exposed_t exposed;
    uint64_t signal = 0;
    open_net();
    expose(&exposed, background(LARGEST));
    CHECK_OK(weir_net_expect(
        net, &(weir_net_expected_t){LEFT, &exposed.region, 0, LARGEST, &signal, 1}));
    PROGRESS_UNTIL(weir_net_arm(net));
    PROGRESS_UNTIL(weir_net_deregister(net, &exposed.region, false));
    close_net();
    CHECK_EQUAL(signal, 0);
}

/* Only the flush keeps the message from overtaking the put. */
TEST(net, a_flush_completes_after_the_puts_have_landed, 2, 0)
{
    exposed_t exposed;
    const buffer_t local = buffer_create(local_kind, LARGEST);
    open_net();
    expose(&exposed, background(LARGEST));
    for (uint32_t round = 0; round < 3 * SIZES; round++) {
        const size_t bytes = sizes[round % SIZES];
        test_context("%zu bytes", bytes);
        buffer_fill(slice(local, 0, bytes), round);
        weir_net_op_t put = op_on(&exposed, 0, slice(local, 0, bytes));
        if (rank == 0) {
            CHECK_OK(weir_net_put(net, &put));
            flush(&exposed);
            send_next(RIGHT, 0);
            CHECK_OK(await(&put));
        } else if (rank == 1) {
            PROGRESS_UNTIL(received[LEFT][0] > round);
            CHECK_PATTERN(slice(exposed.memory, 0, bytes), round);
        }
        meet();
    }
    close_net();
}

/* Its memory is the caller's again, so any later store by the transport would spoil the pattern. */
static buffer_t reuse(weir_net_op_t *ops, size_t count)
{
    const buffer_t memory = {(char *)ops, count * sizeof *ops, PAGEABLE};
    buffer_fill(memory, BACKGROUND);
    return memory;
}

TEST(net, an_operation_completes_once, 2, 0)
{
    enum { COUNT = 3 * SIZES };
    const start_t starts[] = {weir_net_put, weir_net_get, weir_net_flush};
    exposed_t exposed;
    weir_net_op_t ops[COUNT];
    buffer_t reused[COUNT] = {0};
    open_net();
    expose(&exposed, background(LARGEST));
    for (int i = 0; i < COUNT; i++) {
        const size_t bytes = starts[i % 3] == weir_net_flush ? 0 : sizes[i / 3];
        ops[i] = op_on(&exposed, 0, slice(buffer_filled(local_kind, bytes + 1, i), 0, bytes));
        CHECK_OK(starts[i % 3](net, &ops[i]));
    }
    for (int left = COUNT; left; progress()) {
        for (int i = 0; i < COUNT; i++) {
            if (reused[i].at || !ops[i].is_complete)
                continue;
            CHECK_OK(ops[i].status);
            reused[i] = reuse(&ops[i], 1);
            left--;
        }
    }
    close_net();
    for (int i = 0; i < COUNT; i++)
        CHECK_PATTERN(reused[i], BACKGROUND);
}

/* After an abort, a region's owner does not wait for its peers. */
TEST(net, nothing_lands_in_a_region_once_it_is_deregistered, 2, 0)
{
    enum { COUNT = 8 };
    exposed_t data;
    exposed_t words;
    weir_net_op_t ops[COUNT];
    const buffer_t local = buffer_filled(local_kind, 2 * MIB, rank);
    open_net();
    expose(&data, buffer_filled(remote_kind, local.bytes, 0));
    expose(&words, zeros(8));
    for (int i = 0; i < COUNT; i++) {
        ops[i] = op_on(&data, 0, local);
        add_signal(&ops[i], &words, 8, i + 1);
        CHECK_OK(weir_net_put(net, &ops[i]));
    }
    PROGRESS_UNTIL(read_signal(&words, 8));
    PROGRESS_UNTIL(weir_net_deregister(net, &data.region, false));
    CHECK(!data.region.handle);
    const uint64_t last_signal = read_signal(&words, 8);
    buffer_fill(data.memory, BACKGROUND);
    for (int i = 0; i < COUNT; i++)
        await(&ops[i]);
    close_net();
    CHECK_PATTERN(data.memory, BACKGROUND);
    CHECK_EQUAL(read_signal(&words, 8), last_signal);
}

/* The same memory is registered anew, so the old key must not reach that. */
TEST(net, an_access_to_a_region_that_is_gone_ends_and_touches_nothing, 2, 0)
{
    exposed_t gone;
    exposed_t anew;
    exposed_t words;
    const buffer_t local = buffer_filled(local_kind, LARGEST, rank);
    open_net();
    expose(&gone, background(LARGEST));
    CHECK(weir_net_deregister(net, &gone.region, false));
    expose(&anew, gone.memory);
    expose(&words, zeros(8));
    for (int i = 1; i < SIZES; i++) {
        test_context("%zu bytes", sizes[i]);
        weir_net_op_t put = op_on(&gone, 0, slice(local, 0, sizes[i]));
        add_signal(&put, &words, 8, 1);
        run(weir_net_put, put);
        CHECK(run(weir_net_get, op_on(&gone, 0, slice(local, 0, sizes[i]))) != WEIR_OK);
    }
    CHECK_PATTERN(local, rank);
    CHECK_OK(run(weir_net_get, op_on(&anew, 0, local)));
    CHECK_PATTERN(local, BACKGROUND);
    close_net();
    CHECK_EQUAL(read_signal(&words, 8), 0);
}

/* The peer was only slow. What it then does about the abandoned operation must block nothing. */
TEST(net, an_abandoned_operation_is_forgotten_and_later_ones_pass, 2, 0)
{
    const start_t starts[] = {weir_net_put, weir_net_get};
    exposed_t exposed;
    weir_net_op_t ops[8];
    open_net();
    expose(&exposed, background(MIB));
    for (size_t i = 0; i < COUNT_OF(ops); i++) {
        test_context("round %zu", i);
        const buffer_t local = buffer_filled(local_kind, i / 2 % 2 ? 8 : MIB, BACKGROUND);
        const buffer_t fetched = zeros(MIB);
        ops[i] = op_on(&exposed, 0, local);
        barrier(); /* from here to the next, only rank 0 makes progress */
        if (rank == 0) {
            CHECK_OK(starts[i % 2](net, &ops[i]));
            for (int polls = 0; polls < 10; polls++)
                progress();
            weir_net_abandon(net, &ops[i]);
        }
        reuse(&ops[i], 1);
        barrier();
        CHECK_OK(run(weir_net_get, op_on(&exposed, 0, fetched)));
        CHECK_PATTERN(fetched, BACKGROUND);
        meet();
    }
    close_net();
    for (size_t i = 0; i < COUNT_OF(ops); i++)
        CHECK_PATTERN(((buffer_t){(char *)&ops[i], sizeof *ops, PAGEABLE}), BACKGROUND);
}

/* Rank 0 makes no progress once `is_done` has said so. */
static void send_and_fall_silent(bool (*is_done)(weir_net_t *net))
{
    enum { COUNT = 50 };
    exposed_t data;
    exposed_t words;
    weir_net_op_t ops[COUNT];
    const buffer_t local = buffer_filled(local_kind, LARGEST, rank);
    open_net();
    expose(&data, background(LARGEST));
    expose(&words, zeros(8));
    for (int i = 0; rank == 0 && i < COUNT; i++) {
        ops[i] = op_on(&data, 0, slice(local, 0, sizes[i % SIZES]));
        add_signal(&ops[i], &words, 8, i + 1);
        CHECK_OK(weir_net_put(net, &ops[i]));
        send_next(RIGHT, 0);
    }
    if (rank == 1) {
        PROGRESS_UNTIL(received[LEFT][0] == COUNT && read_signal(&words, 8) == COUNT);
        CHECK_PATTERN(data.memory, LEFT);
    }
    if (rank == 0) {
        PROGRESS_UNTIL(is_done(net));
        barrier();
    } else {
        meet();
    }
    close_net();
}

TEST(net, what_was_sent_needs_no_more_progress_after_draining_or_arming, 2, 0)
{
    send_and_fall_silent(weir_net_drain);
    send_and_fall_silent(weir_net_arm);
}

enum { THREAD_ROUNDS = 2 * SIZES };

typedef struct {
    pthread_t thread;
    uint32_t index;
    exposed_t exposed;
    atomic_bool is_done;
} user_t;

static void *use_net(void *arg)
{
    user_t *user = arg;
    const buffer_t out = buffer_create(PAGEABLE, LARGEST);
    const buffer_t in = buffer_create(PAGEABLE, LARGEST);
    for (uint32_t round = 0; round < THREAD_ROUNDS; round++) {
        const size_t bytes = sizes[round % SIZES];
        weir_net_region_t region = {.base = out.at, .bytes = out.bytes};
        weir_net_op_t put = op_on(&user->exposed, 0, slice(out, 0, bytes));
        weir_net_op_t get = op_on(&user->exposed, 0, slice(in, 0, bytes));
        buffer_fill(slice(out, 0, bytes), THREADS * round + user->index);
        CHECK_OK(weir_net_register(net, &region));
        put.region = &region;
        CHECK_OK(weir_net_put(net, &put));
        send_next(RIGHT, user->index);
        CHECK_OK(weir_net_get(net, &get));
        while (!put.is_complete || !get.is_complete)
            weir_sleep(50 * WEIR_MICROSECOND);
        CHECK(put.status == WEIR_OK && get.status == WEIR_OK);
        CHECK_PATTERN(slice(in, 0, bytes), THREADS * round + user->index);
        CHECK(weir_net_deregister(net, &region, false));
    }
    user->is_done = true;
    return NULL;
}

TEST(net, threads_use_it_while_another_makes_progress, 2, 0)
{
    user_t users[THREADS] = {0};
    open_net();
    for (uint32_t i = 0; i < THREADS; i++) {
        users[i].index = i;
        expose(&users[i].exposed, zeros(LARGEST));
    }
    for (int i = 0; i < THREADS; i++)
        CHECK_EQUAL(pthread_create(&users[i].thread, NULL, use_net, &users[i]), 0);
    for (int i = 0; i < THREADS; i++) {
        PROGRESS_UNTIL(users[i].is_done && received[LEFT][i] == THREAD_ROUNDS);
        pthread_join(users[i].thread, NULL);
    }
    close_net();
}

/* With WEIR_GPUDIRECT=1, on a transport that has it ------------------------------------------- */

static void with_gpu_memory_at_either_end(void (*run_case)(void))
{
    for (int ends = 1; ends < 4; ends++) {
        local_kind = ends & 1 ? DEVICE : PAGEABLE;
        remote_kind = ends & 2 ? DEVICE : PAGEABLE;
        run_case();
    }
    local_kind = remote_kind = PAGEABLE;
}

TEST(gpu_ends, gpu_memory_keeps_the_same_contract, 2, NEEDS_GPU)
{
    with_gpu_memory_at_either_end(an_access_of_any_size_moves_its_bytes_and_no_others);
    with_gpu_memory_at_either_end(accesses_to_a_region_take_effect_in_order);
    with_gpu_memory_at_either_end(a_signal_follows_its_data);
    with_gpu_memory_at_either_end(a_flush_completes_after_the_puts_have_landed);
    with_gpu_memory_at_either_end(an_operation_completes_once);
    with_gpu_memory_at_either_end(an_abandoned_operation_is_forgotten_and_later_ones_pass);
    with_gpu_memory_at_either_end(what_was_sent_needs_no_more_progress_after_draining_or_arming);
}

TEST(gpu_keys, a_key_of_gpu_memory_ends_with_its_region, 2, NEEDS_GPU)
{
    with_gpu_memory_at_either_end(nothing_lands_in_a_region_once_it_is_deregistered);
    with_gpu_memory_at_either_end(an_access_to_a_region_that_is_gone_ends_and_touches_nothing);
}

/* For tests/faults/death.sh. Rank 1 dies with every kind of access to it under way. */
TEST(dead_peer, accesses_to_a_dead_rank_fail_and_its_network_closes, 2, NEEDS_GPU)
{
    exposed_t exposed[2];
    weir_net_op_t ops[8];
    const buffer_t locals[] = {background(16 * MIB), buffer_filled(DEVICE, 16 * MIB, 0)};
    int pid = getpid();
    MPI_Bcast(&pid, 1, MPI_INT, 1, MPI_COMM_WORLD);
    open_net();
    for (int i = 0; i < 2; i++) {
        expose(&exposed[i], locals[i]);
        for (int j = 0; j < 2; j++)
            CHECK_OK(run(weir_net_get, op_on(&exposed[i], 0, slice(locals[j], 8, 8))));
    }
    meet();
    if (rank != 0)
        pause();
    CHECK(kill(pid, SIGSTOP) == 0);
    for (int i = 0; i < 8; i++)
        ops[i] = op_on(&exposed[i & 1], 0, locals[i / 2 & 1]);
    for (int i = 0; i < 8; i++)
        CHECK_OK((i < 4 ? weir_net_put : weir_net_get)(net, &ops[i]));
    CHECK(kill(pid, SIGKILL) == 0);
    for (int i = 0; i < 8; i++)
        await(&ops[i]);
    PROGRESS_UNTIL(weir_net_check_peer(net, 1) != WEIR_OK);
    for (int i = 0; i < 8; i++)
        CHECK(run(i < 4 ? weir_net_put : weir_net_get,
                  op_on(&exposed[i & 1], 0, locals[i / 2 & 1])) != WEIR_OK);
    send_next(1, 0);
    CHECK(weir_net_deregister(net, &local_regions[local_region_count - 1], false));
    PROGRESS_UNTIL(weir_net_drain(net));
    weir_net_close(net);
    puts("the first rank has survived");
    _exit(0);
}

#define CHECK_BREACH(call, words) CHECK_FAILS(call, WEIR_ERR_ARGUMENT, words)

/* Run with TEST_NET. */
TEST(breaches, the_shuffling_transport_names_each, 2, 0)
{
    static char text[WEIR_NET_AM_MAX_BYTES];
    exposed_t exposed;
    open_net();
    expose(&exposed, zeros(16));
    const buffer_t local = zeros(8);
    weir_net_op_t op = op_on(&exposed, 9, local);
    shuffle_forgives = true;
    CHECK_BREACH(weir_net_send(net, RIGHT, &(weir_am_t){text, text, 1, sizeof text, false}),
                 "too long");
    CHECK_BREACH(weir_net_put(net, &op), "outside the remote region");
    op.offset = 8;
    op.region = &exposed.region;
    CHECK_BREACH(weir_net_get(net, &op), "outside the local region");
    op.region = NULL;
    add_signal(&op, &exposed, 2, 1);
    CHECK_BREACH(weir_net_put(net, &op), "not an aligned word");
    op.bytes = WEIR_NET_MAX_BYTES + 1;
    CHECK_BREACH(weir_net_put(net, &op), "too long");
    weir_net_detach(net, &exposed.remote);
    CHECK_BREACH(weir_net_flush(net, &(weir_net_op_t){.remote = &exposed.remote}), "not attached");
    exposed.remote.rank = rank;
    CHECK_BREACH(weir_net_attach(net, &exposed.remote), "not from that rank");
    shuffle_forgives = false;
    close_net();
}
