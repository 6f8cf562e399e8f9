#include "proxy/chan.h"

#include "base/sizes.h"
#include "profile/nvtx.h"

#include <stdlib.h>

enum { MOST_IN_FLIGHT = 16, LARGEST_CREDIT_BATCH = 4, BUCKETS = 1024 };

enum {
    AM_CREDIT = WEIR_AM_CHAN, /* to the sender: it may put this many chunks in all */
    AM_STOP,                  /* to the sender of an endless channel: the rest is not wanted */
    AM_END,                   /* to the receiver: this many have been put, and no more will be */
    AM_CONFIRM,               /* to the receiver: this many were read before any stop */
};

typedef struct {
    uint32_t kind, unused;
    uint64_t id, count;
} chan_am_t;

typedef struct {
    weir_net_op_t op;
    weir_nvtx_range_t range;
} put_t;

struct weir_chan {
    weir_link_t link;
    weir_chan_config_t config;
    weir_net_t *net;
    uint64_t id; /* the receiver's choice */
    bool sends, is_stopped;
    const weir_net_region_t *region; /* around its memory; NULL once the channel has wound down */
    weir_net_region_t own_region;    /* unless that is a GPU region's */
    uint64_t credit, passed;
    weir_chan_t *opposite; /* that it is paired with, or NULL */
    weir_progress_cb_t cb; /* winds the channel down once it has no owner */

    /* The receiver's. */
    uint64_t filled; /* the sender's latest signal: see signal_of */
    weir_net_region_t filled_region;
    uint64_t expected; /* chunks that have a slot; credit follows in batches */
    uint64_t last;     /* the count at which the sender has ended */
    uint64_t confirmed, credit_asked;
    uint64_t flushing; /* `filled` before the latest flush, which is under way until they pass */
    weir_net_op_t flush;

    /* The sender's. */
    const weir_net_remote_t *remote;
    uint64_t remote_offset;
    weir_net_remote_t own_remote, remote_filled;
    uint64_t issued;
    bool is_unwanted, has_told_end;
    put_t puts[];
};

static weir_link_t buckets[BUCKETS];

static void tell(weir_peer_t *peer, uint32_t kind, uint64_t id, uint64_t count)
{
    const chan_am_t am = {kind, 0, id, count};
    weir_progress_check(weir_peer_send(
        peer,
        &(weir_am_t){.head = &am, .head_bytes = sizeof am, .must_arrive = kind != AM_CREDIT}));
}

/* An endless channel may be idle for any time, so the network is not told of its chunks ahead. */
static bool is_expected(const weir_chan_t *chan)
{
    return chan->config.chunks != WEIR_CHAN_ENDLESS;
}

/* A signal has the low halves of two counts: the chunks that have landed, and above that the credit
 * for the opposite channel. */
static uint64_t signal_of(uint64_t landed, uint64_t credit)
{
    return credit << 32 | (uint32_t)landed;
}

/* The later of `known` and the count near it that has this low half. */
static uint64_t raise_to(uint64_t known, uint32_t low_half)
{
    const int32_t ahead = (int32_t)(low_half - (uint32_t)known);
    return ahead > 0 ? known + (uint64_t)ahead : known;
}

static uint64_t latest_signal(const weir_chan_t *receiver)
{
    return __atomic_load_n(&receiver->filled, __ATOMIC_ACQUIRE);
}

static weir_nvtx_range_t show_chunk(weir_nvtx_kind_t kind, const weir_chan_t *chan, uint64_t number)
{
    const weir_chan_config_t *config = &chan->config;
    return WEIR_NVTX_OPEN(kind, "proxy %s world_peer=%d bytes=%zu%s%s",
                          chan->sends ? "send" : "received", config->peer->world_rank,
                          config->ops->locate(config->owner, number).bytes,
                          config->plan_name ? " plan=" : "", config->plan_name ?: "");
}

static uint64_t offset_in_region(const weir_chan_t *chan)
{
    return (uintptr_t)chan->config.base - (uintptr_t)chan->region->base;
}

static void leave_region(weir_chan_t *chan)
{
    if (weir_net_deregister(chan->net, &chan->own_region, false))
        chan->region = NULL;
}

/* The receiver --------------------------------------------------------------------------------- */

static bool expect_chunks(weir_chan_t *chan)
{
    const weir_chan_config_t *config = &chan->config;
    const uint64_t before = chan->expected;
    while (chan->expected < weir_min(chan->last, chan->passed + MOST_IN_FLIGHT) &&
           config->ops->is_ready(config->owner, chan->expected)) {
        const weir_chan_chunk_t chunk = config->ops->locate(config->owner, chan->expected);
        const weir_status_t status =
            !is_expected(chan)
                ? WEIR_OK
                : weir_net_expect(chan->net, &(weir_net_expected_t){
                                                 config->peer->rank, chan->region,
                                                 offset_in_region(chan) + chunk.offset, chunk.bytes,
                                                 &chan->filled, chan->expected + 1});
        weir_progress_check(status);
        if (status != WEIR_OK)
            break;
        chan->expected++;
    }
    return chan->expected != before;
}

/* Credit waits for a batch, unless the sender has none left or this is the last. A pair's first
 * puts have no earlier ones to bring them credit. */
static bool is_credit_due(const weir_chan_t *chan)
{
    const uint64_t batch = weir_clamp(chan->config.slots / 4, 1, LARGEST_CREDIT_BATCH);
    if (chan->opposite)
        return !chan->credit || chan->credit < chan->credit_asked;
    return chan->expected - chan->credit >= batch || chan->credit == chan->passed ||
           chan->expected == chan->last;
}

static void give_credit(weir_chan_t *chan)
{
    if (chan->expected == chan->credit || !is_credit_due(chan))
        return;
    chan->credit = chan->expected;
    tell(chan->config.peer, AM_CREDIT, chan->id, chan->credit);
}

static bool is_flushing(const weir_chan_t *chan)
{
    return chan->flushing > chan->passed;
}

/* Of the chunks that have landed, those that kernels see. One flush serves all that have come
 * since the last. A stopped channel flushes too, as its memory may be the user's next. */
static uint64_t count_visible(weir_chan_t *chan, uint64_t filled)
{
    const weir_chan_config_t *config = &chan->config;
    if (!config->gpu_region || !weir_gpu_region_needs_flush(config->gpu_region))
        return filled;
    if (!is_flushing(chan) && filled > chan->passed) {
        /* After a stop the owner may be gone. */
        const uint64_t offset =
            chan->is_stopped ? 0 : config->ops->locate(config->owner, filled - 1).offset;
        const weir_status_t status =
            weir_gpu_region_flush(config->gpu_region, config->base + offset, &chan->flush);
        chan->flushing = filled;
        if (status != WEIR_OK) {
            chan->flush.status = status;
            chan->flush.is_complete = true;
        }
    }
    if (!is_flushing(chan) || !chan->flush.is_complete)
        return chan->passed;
    if (chan->flush.status == WEIR_OK || chan->is_stopped)
        return chan->flushing;
    weir_progress_check(weir_fail(chan->flush.status, "a flush of GPU memory has failed"));
    return chan->passed;
}

/* Without the last chunk of a round that is yet to be confirmed. */
static uint64_t count_landed(const weir_chan_t *chan)
{
    const uint64_t filled = raise_to(chan->passed, (uint32_t)latest_signal(chan));
    const unsigned round = chan->config.confirmed_round;
    return round && !chan->is_stopped ? weir_min(filled, chan->confirmed + round - 1) : filled;
}

static bool progress_receiver(weir_chan_t *chan)
{
    const uint64_t filled = count_visible(chan, count_landed(chan));
    bool moved = chan->passed < filled;
    for (; chan->passed < filled; chan->passed++) {
        if (chan->is_stopped)
            continue;
        show_chunk(WEIR_NVTX_INSTANT, chan, chan->passed);
        chan->config.ops->pass(chan->config.owner, chan->passed);
    }
    if (!chan->is_stopped) {
        moved |= expect_chunks(chan);
        give_credit(chan);
    } else if (chan->passed >= weir_min(chan->credit, chan->last) &&
               weir_net_deregister(chan->net, &chan->filled_region, false)) {
        leave_region(chan);
    }
    return moved;
}

/* The sender ----------------------------------------------------------------------------------- */

static bool is_next_filled(const weir_chan_t *chan)
{
    return chan->issued < chan->config.chunks &&
           chan->config.ops->is_ready(chan->config.owner, chan->issued);
}

/* All that the opposite channel can give. */
static uint64_t take_credit_along(const weir_chan_t *chan)
{
    weir_chan_t *receiver = chan->opposite;
    if (!receiver)
        return 0;
    if (!receiver->is_stopped) {
        expect_chunks(receiver);
        receiver->credit = receiver->expected;
    }
    return receiver->credit;
}

static bool put_next(weir_chan_t *chan)
{
    if (chan->has_told_end ||
        chan->issued >= weir_min(chan->credit, chan->passed + MOST_IN_FLIGHT) ||
        !is_next_filled(chan))
        return false;
    const weir_chan_chunk_t chunk = chan->config.ops->locate(chan->config.owner, chan->issued);
    weir_net_op_t *put = &chan->puts[chan->issued % MOST_IN_FLIGHT].op;
    const weir_nvtx_range_t range = show_chunk(WEIR_NVTX_OVERLAPPING, chan, chan->issued);
    chan->puts[chan->issued % MOST_IN_FLIGHT].range = range;
    char *base = chunk.source ? chunk.source->net.base : chan->config.base;
    const uint64_t signal = signal_of(chan->issued + 1, take_credit_along(chan));
    *put = (weir_net_op_t){.local = chunk.bytes ? base + chunk.offset : NULL,
                           .region = chunk.source ? &chunk.source->net : chan->region,
                           .remote = chan->remote,
                           .offset = chan->remote_offset + chunk.remote_offset,
                           .bytes = chunk.bytes,
                           .signal = {&chan->remote_filled, 0, signal, sizeof signal},
                           .is_expected = is_expected(chan),
                           .may_overtake = true};
    const weir_status_t status = weir_net_put(chan->net, put);
    if (status != WEIR_OK)
        weir_nvtx_end(range);
    weir_progress_check(status);
    chan->issued += status == WEIR_OK;
    return status == WEIR_OK;
}

static bool retire_next(weir_chan_t *chan)
{
    const weir_net_op_t *put = &chan->puts[chan->passed % MOST_IN_FLIGHT].op;
    if (chan->passed == chan->issued || !put->is_complete)
        return false;
    if (put->status != WEIR_OK && !chan->is_stopped) {
        /* The watchdog names a peer that is lost, and aborts only what waits for it. */
        if (weir_net_check_peer(chan->net, chan->config.peer->rank) == WEIR_OK)
            weir_progress_check(weir_fail(put->status, "a transfer to another node has failed"));
        return false;
    }
    weir_nvtx_end(chan->puts[chan->passed % MOST_IN_FLIGHT].range);
    if (!chan->is_stopped)
        chan->config.ops->pass(chan->config.owner, chan->passed);
    chan->passed++;
    const unsigned round = chan->config.confirmed_round;
    if (round && !chan->is_stopped && chan->passed % round == 0)
        tell(chan->config.peer, AM_CONFIRM, chan->id, chan->passed);
    return true;
}

/* So that whoever fills the slots does not wait for a receiver that has gone. */
static bool discard_next(weir_chan_t *chan)
{
    if (!chan->is_unwanted || chan->is_stopped || chan->passed != chan->issued ||
        !is_next_filled(chan))
        return false;
    chan->config.ops->pass(chan->config.owner, chan->issued++);
    chan->passed++;
    return true;
}

static void tell_end(weir_chan_t *chan)
{
    if (!chan->has_told_end && chan->issued < chan->config.chunks)
        tell(chan->config.peer, AM_END, chan->id, chan->issued);
    chan->has_told_end = true;
}

static bool progress_sender(weir_chan_t *chan)
{
    bool moved = false;
    if (chan->opposite)
        chan->credit = raise_to(chan->credit, (uint32_t)(latest_signal(chan->opposite) >> 32));
    while (put_next(chan) || retire_next(chan) || discard_next(chan))
        moved = true;
    if (chan->is_stopped && chan->passed == chan->issued)
        leave_region(chan);
    return moved;
}

/* Both sides ----------------------------------------------------------------------------------- */

/* Closing the network ends all regions. */
bool weir_chan_is_idle(const weir_chan_t *chan)
{
    return !chan->region || !chan->region->handle;
}

bool weir_chan_progress(weir_chan_t *chan)
{
    return !weir_chan_is_idle(chan) && (chan->sends ? progress_sender : progress_receiver)(chan);
}

uint64_t weir_chan_passed(const weir_chan_t *chan)
{
    return chan->passed;
}

bool weir_chan_is_sending(const weir_chan_t *chan)
{
    return chan->sends && !chan->is_stopped &&
           (chan->passed < chan->issued || is_next_filled(chan));
}

bool weir_chan_lacks_credit(const weir_chan_t *chan)
{
    return !chan->is_stopped && chan->issued == chan->credit && is_next_filled(chan);
}

static void receive_am(weir_peer_t *peer, const void *message, size_t bytes)
{
    const chan_am_t *am = message;
    const bool is_for_receiver = am->kind == AM_END || am->kind == AM_CONFIRM;
    (void)bytes;
    weir_list_for_each (link, &buckets[am->id % BUCKETS]) {
        weir_chan_t *chan = weir_container_of(link, weir_chan_t, link);
        if (chan->id != am->id || chan->config.peer != peer || chan->sends == is_for_receiver)
            continue;
        if (am->kind == AM_END) {
            chan->last = am->count;
        } else if (am->kind == AM_CONFIRM) {
            chan->confirmed = am->count;
        } else if (am->kind == AM_CREDIT) {
            chan->credit = weir_max(chan->credit, am->count);
        } else {
            chan->is_unwanted = true;
            tell_end(chan);
        }
        return;
    }
}

/* Opening and closing -------------------------------------------------------------------------- */

void weir_chan_prepare(void)
{
    weir_am_set_handler(WEIR_AM_CHAN, receive_am);
}

bool weir_chan_abandon(weir_chan_t *chan)
{
    bool has_let_go = true;
    if (chan->opposite)
        chan->opposite->opposite = NULL;
    for (uint64_t chunk = chan->passed; chunk < chan->issued; chunk++) {
        has_let_go &= weir_net_abandon(chan->net, &chan->puts[chunk % MOST_IN_FLIGHT].op);
        weir_nvtx_end(chan->puts[chunk % MOST_IN_FLIGHT].range);
    }
    if (is_flushing(chan))
        weir_net_abandon(chan->net, &chan->flush); /* it writes only to a sink */
    weir_gpu_region_t *gpu_region = chan->config.gpu_region;
    if (gpu_region) {
        has_let_go &= chan->sends || !chan->credit || weir_chan_is_idle(chan);
        gpu_region->is_given_up |= !has_let_go;
        gpu_region->holders--;
    }
    if (chan->remote && chan->remote != &chan->own_remote)
        weir_gpu_remote_release(chan->remote);
    weir_net_detach(chan->net, &chan->own_remote);
    weir_net_detach(chan->net, &chan->remote_filled);
    weir_net_deregister(chan->net, &chan->own_region, chan->credit > 0);
    weir_net_deregister(chan->net, &chan->filled_region, chan->credit > 0);
    weir_list_remove(&chan->link);
    weir_list_remove(&chan->cb.link);
    has_let_go &= !chan->own_region.is_held;
    free(chan);
    return has_let_go;
}

static weir_status_t register_memory(weir_chan_t *chan)
{
    weir_gpu_region_t *gpu_region = chan->config.gpu_region;
    chan->region = gpu_region ? &gpu_region->net : &chan->own_region;
    if (gpu_region)
        gpu_region->holders++;
    else
        WEIR_TRY(weir_net_register(chan->net, &chan->own_region));
    return chan->sends ? WEIR_OK : weir_net_register(chan->net, &chan->filled_region);
}

static weir_status_t attach_receiver(weir_chan_t *chan, const weir_chan_address_t *address)
{
    const weir_peer_t *peer = chan->config.peer;
    chan->remote_filled = (weir_net_remote_t){.rank = peer->rank, .key = address->filled};
    WEIR_TRY(weir_net_attach(chan->net, &chan->remote_filled));
    if (address->gpu_region) {
        chan->remote_offset = address->offset;
        chan->remote = weir_gpu_remote_hold(peer, address->gpu_region);
        return chan->remote
                   ? WEIR_OK
                   : weir_fail(WEIR_ERR_STATE, "the memory of a peer is no longer registered");
    }
    chan->own_remote = (weir_net_remote_t){.rank = peer->rank, .key = address->slots};
    chan->remote = &chan->own_remote;
    return weir_net_attach(chan->net, &chan->own_remote);
}

/* `address` is NULL for a receiver. */
static weir_status_t open_side(const weir_chan_config_t *config, const weir_chan_address_t *address,
                               weir_chan_t **opened)
{
    static uint64_t last_id;
    weir_chan_t *chan = malloc(sizeof *chan + (address ? MOST_IN_FLIGHT * sizeof *chan->puts : 0));
    if (!chan)
        return weir_fail_memory("a transfer");
    *chan = (weir_chan_t){
        .config = *config,
        .net = config->peer->group->net,
        .id = address ? address->id : ++last_id,
        .sends = address != NULL,
        .own_region = {.base = config->base, .bytes = config->bytes, .device = config->device},
        .filled_region = {.base = (char *)&chan->filled, .bytes = sizeof chan->filled},
        .last = config->chunks};
    weir_status_t status = register_memory(chan);
    if (status == WEIR_OK && address)
        status = attach_receiver(chan, address);
    if (status != WEIR_OK) {
        weir_chan_abandon(chan);
        return status;
    }
    weir_list_append(&buckets[chan->id % BUCKETS], &chan->link);
    *opened = chan;
    return WEIR_OK;
}

weir_status_t weir_chan_open_receiver(const weir_chan_config_t *config, bool starts,
                                      weir_chan_address_t *address, weir_chan_t **chan)
{
    WEIR_TRY(open_side(config, NULL, chan));
    weir_chan_t *opened = *chan;
    if (starts)
        expect_chunks(opened);
    opened->credit = opened->expected;
    *address = (weir_chan_address_t){.id = opened->id,
                                     .credit = (uint32_t)opened->credit,
                                     .slots = opened->region->key,
                                     .filled = opened->filled_region.key};
    if (config->gpu_region) {
        address->gpu_region = config->gpu_region->id;
        address->offset = offset_in_region(opened);
    }
    return WEIR_OK;
}

weir_status_t weir_chan_open_sender(const weir_chan_config_t *config,
                                    const weir_chan_address_t *address, weir_chan_t **chan)
{
    WEIR_TRY(open_side(config, address, chan));
    (*chan)->credit = address->credit;
    return WEIR_OK;
}

void weir_chan_pair(weir_chan_t *sender, weir_chan_t *receiver)
{
    sender->opposite = receiver;
    receiver->opposite = sender;
}

void weir_chan_ask_for_credit(weir_chan_t *receiver, uint64_t chunks)
{
    receiver->credit_asked = chunks;
}

void weir_chan_refuse(weir_peer_t *peer, const weir_chan_address_t *address)
{
    tell(peer, AM_END, address->id, 0);
}

void weir_chan_stop(weir_chan_t *chan)
{
    if (chan->is_stopped || weir_chan_is_idle(chan))
        return;
    chan->is_stopped = true;
    if (chan->sends)
        tell_end(chan);
    else if (chan->last == WEIR_CHAN_ENDLESS)
        tell(chan->config.peer, AM_STOP, chan->id, 0);
}

static bool wind_down(weir_progress_cb_t *cb)
{
    weir_chan_t *chan = weir_container_of(cb, weir_chan_t, cb);
    const bool moved = weir_chan_progress(chan);
    if (weir_chan_is_idle(chan))
        weir_chan_abandon(chan);
    return moved;
}

bool weir_chan_close(weir_chan_t *chan)
{
    weir_chan_stop(chan);
    weir_chan_progress(chan);
    const bool is_idle = weir_chan_is_idle(chan);
    if (is_idle) {
        weir_chan_abandon(chan);
    } else {
        chan->cb.poll = wind_down;
        weir_progress_cb_add_passive(&chan->cb);
    }
    return is_idle;
}
