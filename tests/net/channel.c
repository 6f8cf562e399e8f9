/* A slot channel from rank 0 to rank 1, on another node. Other ranks only meet them. */
#include "comm/comm.h"
#include "harness/rig.h"
#include "net/transport.h"
#include "proxy/chan.h"

#include <sched.h>

enum { SLOTS = 8, SLOT_BYTES = 80 * KIB, BACKGROUND = 1000 };
enum { SENDER, RECEIVER };

/* This rank's end. Chunk n holds the pattern of seed n. */
static struct {
    weir_chan_t *chan;
    weir_chan_address_t address;
    buffer_t slots;
    uint64_t filled, drained;
} end;

static weir_chan_chunk_t locate(const void *owner, uint64_t chunk)
{
    const size_t sizes[] = {SLOT_BYTES, 1, 9 * KIB, 0, 100};
    const uint64_t offset = chunk % SLOTS * SLOT_BYTES;
    (void)owner;
    return (weir_chan_chunk_t){offset, offset, sizes[chunk % COUNT_OF(sizes)], NULL};
}

static bool is_ready(const void *owner, uint64_t chunk)
{
    (void)owner;
    return chunk < (rank == SENDER ? end.filled : end.drained + SLOTS);
}

static void pass(void *owner, uint64_t chunk)
{
    (void)owner;
    CHECK(end.chan);
    CHECK_EQUAL(chunk, rank == SENDER ? end.drained++ : end.filled++);
}

static buffer_t slot_of(uint64_t chunk)
{
    return slice(end.slots, locate(NULL, chunk).offset, locate(NULL, chunk).bytes);
}

static void progress(void)
{
    weir_progress_lock();
    bool moved = weir_progress_poll();
    moved |= end.chan && weir_chan_progress(end.chan);
    weir_progress_unlock();
    if (!moved)
        sched_yield();
}

static void meet(void)
{
    barrier_calling(progress);
}

/* Time for anything to happen that should not. */
static void linger(void)
{
    for (int i = 0; i < 10; i++)
        meet();
}

static void open_ends(uint64_t chunks, bool has_sender)
{
    static const weir_chan_ops_t ops = {locate, is_ready, pass};
    memset(&end, 0, sizeof end);
    end.slots = buffer_filled(PAGEABLE, (size_t)SLOTS * SLOT_BYTES, BACKGROUND);
    const weir_chan_config_t config = {.peer = weir_comm_peer(world, !rank),
                                       .ops = &ops,
                                       .base = end.slots.at,
                                       .bytes = end.slots.bytes,
                                       .chunks = chunks,
                                       .slots = SLOTS};
    weir_progress_lock();
    if (rank == RECEIVER)
        CHECK_OK(weir_chan_open_receiver(&config, true, &end.address, &end.chan));
    weir_progress_unlock();
    MPI_Bcast(&end.address, sizeof end.address, MPI_BYTE, RECEIVER, MPI_COMM_WORLD);
    weir_progress_lock();
    if (rank == SENDER && has_sender)
        CHECK_OK(weir_chan_open_sender(&config, &end.address, &end.chan));
    weir_progress_unlock();
    barrier();
}

static void fill_up_to(uint64_t count)
{
    for (; end.filled < count; end.filled++) {
        while (end.filled == end.drained + SLOTS)
            progress();
        buffer_fill(slot_of(end.filled), end.filled);
    }
}

static void await_passed(uint64_t count)
{
    while (weir_chan_passed(end.chan) < count)
        progress();
}

/* Until `count` chunks have left the sender, and have been drained by the receiver. */
static void carry(uint64_t count)
{
    if (rank == SENDER) {
        fill_up_to(count);
        await_passed(count);
    }
    for (; rank == RECEIVER && end.drained < count; end.drained++) {
        await_passed(end.drained + 1);
        CHECK_PATTERN(slot_of(end.drained), end.drained);
    }
}

static void stop(void)
{
    weir_progress_lock();
    weir_chan_stop(end.chan);
    weir_progress_unlock();
}

/* Returns whether the network has let go of the slots. */
static bool close_end(bool (*how)(weir_chan_t *chan))
{
    weir_progress_lock();
    const bool has_let_go = how(end.chan);
    end.chan = NULL;
    weir_progress_unlock();
    return has_let_go;
}

/* The memory is then the caller's again. */
static void wind_down(void)
{
    if (!end.chan)
        return;
    stop();
    while (!weir_chan_is_idle(end.chan))
        progress();
    CHECK(close_end(weir_chan_close));
    buffer_fill(end.slots, BACKGROUND);
}

static void finish(void)
{
    wind_down();
    linger();
    CHECK_PATTERN(end.slots, BACKGROUND);
    CHECK_OK(weir_comm_error(world));
}

TEST(channel, a_sender_waits_for_the_credit_of_a_slow_receiver, 2, 0)
{
    enum { CHUNKS = 100 };
    open_ends(CHUNKS, true);
    if (rank == SENDER)
        fill_up_to(2 * (uint64_t)SLOTS);
    if (end.chan)
        await_passed(SLOTS);
    linger();
    if (end.chan) {
        CHECK_EQUAL(weir_chan_passed(end.chan), SLOTS);
        CHECK_EQUAL(weir_chan_is_sending(end.chan), rank == SENDER);
    }
    barrier();
    carry(CHUNKS);
    finish();
}

/* Credit is given in batches, but a sender that has none must not wait for a whole one. */
TEST(channel, one_free_slot_lets_one_chunk_pass, 2, 0)
{
    open_ends(WEIR_CHAN_ENDLESS, true);
    for (uint64_t count = SLOTS; count < 3 * (uint64_t)SLOTS; count++) {
        if (rank == SENDER)
            fill_up_to(count + 1);
        if (end.chan)
            await_passed(count);
        if (rank == RECEIVER) {
            CHECK_EQUAL(end.filled, count);
            CHECK_PATTERN(slot_of(end.drained), end.drained);
            end.drained++;
        }
    }
    meet();
    finish();
}

TEST(channel, what_a_sender_has_put_before_it_stops_arrives, 2, 0)
{
    enum { SENT = SLOTS + 3 };
    const uint64_t lengths[] = {100, WEIR_CHAN_ENDLESS};
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        open_ends(lengths[i], true);
        carry(SENT);
        if (rank == SENDER) {
            buffer_fill(slot_of(end.filled), end.filled);
            stop();
            end.filled++;
        }
        linger();
        CHECK(rank != RECEIVER || end.filled == SENT);
        finish();
    }
}

/* The receiver winds down while the sender is still open, and the sender's slots still drain. */
TEST(channel, a_receiver_that_stops_does_not_block_an_endless_sender, 2, 0)
{
    open_ends(WEIR_CHAN_ENDLESS, true);
    carry(3);
    if (rank == RECEIVER)
        wind_down();
    if (rank == SENDER)
        carry(10 * (uint64_t)SLOTS);
    meet();
    finish();
}

TEST(channel, both_ends_may_stop_with_chunks_under_way, 2, 0)
{
    for (uint64_t round = 0; round < 8; round++) {
        open_ends(round % 2 ? 100 : WEIR_CHAN_ENDLESS, true);
        carry(round);
        if (rank == SENDER) {
            fill_up_to(round + SLOTS);
            progress();
        }
        finish();
    }
}

TEST(channel, a_receiver_that_has_given_credit_waits_for_a_refusal, 2, 0)
{
    open_ends(100, false);
    if (rank == RECEIVER)
        stop();
    linger();
    CHECK(rank != RECEIVER || !weir_chan_is_idle(end.chan));
    barrier();
    weir_progress_lock();
    if (rank == SENDER)
        weir_chan_refuse(weir_comm_peer(world, RECEIVER), &end.address);
    weir_progress_unlock();
    finish();
}

TEST(channel, a_receiver_may_give_up_on_a_silent_sender, 2, 0)
{
    open_ends(100, true);
    if (rank == RECEIVER) {
        stop();
        CHECK(close_end(weir_chan_abandon));
    }
    barrier();
    finish();
}

/* Chunks land under the network's lock, in whichever thread polls. */
static bool has_landed(uint64_t chunk)
{
    weir_net_t *net = weir_comm_peer(world, SENDER)->group->net;
    weir_lock(&net->lock);
    const size_t right = cpu_first_wrong(slot_of(chunk), chunk, 0);
    weir_unlock(&net->lock);
    return right == slot_of(chunk).bytes;
}

/* The sender wakes up and uses its credit. `pass` fails if it is called on the closed end. */
TEST(channel, or_leave_its_memory_to_the_channel, 2, 0)
{
    open_ends(SLOTS, true);
    CHECK(rank != RECEIVER || !close_end(weir_chan_close));
    barrier();
    if (rank == SENDER)
        carry(SLOTS);
    while (rank == RECEIVER && !has_landed(SLOTS - 1))
        progress();
    wind_down();
    linger();
}
