/* The pairs swap keys, connect, and then tell each other whether they have succeeded. */
#include "doorbell/doorbell.h"

#include "base/log.h"
#include "p2p/exchange.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct {
    bool is_open;
    unsigned char uuid[WEIR_UUID_BYTES];
    weir_doorbell_note_t note;
    weir_net_doorbell_key_t key;
} offer_t;

typedef struct {
    offer_t offers[2]; /* to the peer, and from it */
    bool are_connected[2];
} handshake_t;

typedef struct {
    weir_doorbells_t *doorbells;
    weir_comm_t *comm;
    weir_peer_group_t *group;
    handshake_t *handshakes;
    weir_internal_msg_t *msgs;
    weir_net_doorbell_target_t *targets;
} setup_t;

/* Returns whether the step has succeeded. The group keeps the outcome for <weir/info.h>. */
static bool note_outcome(const setup_t *setup, weir_status_t status)
{
    const weir_net_doorbell_t *net = &setup->doorbells->net;
    weir_peer_group_t *group = setup->group;
    weir_progress_lock();
    const bool is_first = status == WEIR_OK ? net->targets && !*group->doorbell_state
                                            : group->doorbell_failure.status == WEIR_OK;
    weir_error_keep(&group->doorbell_failure, status);
    if (is_first && status == WEIR_OK)
        snprintf(group->doorbell_state, sizeof group->doorbell_state, "on, %s", net->lane);
    weir_progress_unlock();
    if (status != WEIR_OK)
        weir_log(is_first ? WEIR_LOG_WARN : WEIR_LOG_INFO,
                 "GPU %d cannot ring the doorbell, so the proxy posts its puts: %s",
                 net->device->ordinal, weir_last_error());
    else if (is_first)
        weir_log(WEIR_LOG_INFO, "GPU %d posts its own puts, on the lane %s", net->device->ordinal,
                 net->lane);
    return status == WEIR_OK;
}

/* Swaps the two halves of a member of each handshake. */
static weir_status_t swap(const setup_t *setup, size_t member, size_t bytes)
{
    const size_t count = 2 * setup->doorbells->count;
    for (size_t i = 0; i < count; i++)
        setup->msgs[i] = (weir_internal_msg_t){.sends = i % 2 == 0,
                                               .buffer = (char *)&setup->handshakes[i / 2] +
                                                         member + i % 2 * bytes,
                                               .bytes = bytes,
                                               .peer = setup->doorbells->pairs[i / 2].rank};
    return weir_comm_exchange(setup->comm, count, setup->msgs);
}

static void make_offers(const setup_t *setup)
{
    weir_doorbells_t *doorbells = setup->doorbells;
    weir_net_doorbell_t *net = &doorbells->net;
    offer_t *first = setup->handshakes->offers;
    net->owner = setup->comm;
    if (!net->device || weir_net_find_doorbell(setup->group->net, &doorbells->ops) != WEIR_OK ||
        !note_outcome(setup, doorbells->ops->open(setup->group->net, net, &first->key)))
        return;
    for (size_t i = 0; i < doorbells->count; i++) {
        offer_t *offer = setup->handshakes[i].offers;
        offer->is_open = true;
        memcpy(offer->uuid, net->device->uuid, sizeof offer->uuid);
        offer->note = doorbells->pairs[i].note;
        offer->key = first->key;
    }
}

static bool are_both_open(const handshake_t *handshake)
{
    return handshake->offers[0].is_open && handshake->offers[1].is_open;
}

static void connect_all(const setup_t *setup)
{
    weir_doorbells_t *doorbells = setup->doorbells;
    size_t count = 0;
    for (size_t i = 0; i < doorbells->count; i++)
        if (are_both_open(&setup->handshakes[i]))
            setup->targets[count++] = (weir_net_doorbell_target_t){
                weir_comm_peer(setup->comm, doorbells->pairs[i].rank)->rank,
                &setup->handshakes[i].offers[1].key};
    if (!count ||
        !note_outcome(setup, doorbells->ops->connect(&doorbells->net, count, setup->targets)))
        return;
    for (size_t i = 0; i < doorbells->count; i++)
        setup->handshakes[i].are_connected[0] = are_both_open(&setup->handshakes[i]);
}

/* Either end may be a kernel of the program's, and so in another memory sync domain. */
static void describe_pairs(const setup_t *setup)
{
    weir_doorbells_t *doorbells = setup->doorbells;
    const weir_net_doorbell_t *net = &doorbells->net;
    uint32_t targets = 0;
    for (size_t i = 0; i < doorbells->count; i++) {
        const handshake_t *handshake = &setup->handshakes[i];
        const offer_t *offer = &handshake->offers[1];
        targets += are_both_open(handshake);
        if (!handshake->are_connected[0] || !handshake->are_connected[1])
            continue;
        const bool has_one_domain = !net->device->has_own_sync_domain;
        doorbells->pairs[i].peers_note = offer->note;
        doorbells->pairs[i].doorbell = (weir_doorbell_t){
            .sources = net->sources,
            .targets = net->targets,
            .base = net->memory[WEIR_SOURCE_EXPOSED].address,
            .bytes = net->memory[WEIR_SOURCE_EXPOSED].bytes,
            .staging = net->memory[WEIR_SOURCE_STAGING].address,
            .target = targets - 1,
            .same_gpu = has_one_domain && !memcmp(offer->uuid, net->device->uuid, WEIR_UUID_BYTES),
            .has_one_domain = has_one_domain};
        doorbells->connected++;
    }
}

static weir_status_t negotiate(const setup_t *setup)
{
    if (!setup->handshakes || !setup->msgs || !setup->targets)
        return weir_comm_give_up(setup->comm, weir_fail_memory("a set-up"));
    make_offers(setup);
    WEIR_TRY(swap(setup, offsetof(handshake_t, offers), sizeof(offer_t)));
    connect_all(setup);
    WEIR_TRY(swap(setup, offsetof(handshake_t, are_connected), sizeof(bool)));
    describe_pairs(setup);
    return WEIR_OK;
}

static void close_net(weir_doorbells_t *doorbells, const weir_comm_t *internal)
{
    if (doorbells->net.handle)
        doorbells->ops->close(&doorbells->net, weir_comm_is_aborted(internal));
    doorbells->net.handle = NULL;
}

weir_status_t weir_doorbells_open(weir_doorbells_t *doorbells, weir_comm_t *internal)
{
    const size_t count = doorbells->count;
    if (!count)
        return WEIR_OK;
    const setup_t setup = {doorbells,
                           internal,
                           weir_comm_peer(internal, 0)->group,
                           calloc(count, sizeof(handshake_t)),
                           calloc(2 * count, sizeof(weir_internal_msg_t)),
                           calloc(count, sizeof(weir_net_doorbell_target_t))};
    const weir_status_t status = negotiate(&setup);
    if (doorbells->net.handle)
        doorbells->ops->seal(&doorbells->net);
    if (status == WEIR_OK && !doorbells->connected)
        close_net(doorbells, internal);
    free(setup.handshakes);
    free(setup.msgs);
    free(setup.targets);
    return status;
}

static int compare_to_pair(const void *rank, const void *pair)
{
    return *(const int *)rank - ((const weir_doorbell_pair_t *)pair)->rank;
}

weir_doorbell_pair_t *weir_doorbells_pair(const weir_doorbells_t *doorbells, int rank)
{
    return doorbells->count ? bsearch(&rank, doorbells->pairs, doorbells->count,
                                      sizeof *doorbells->pairs, compare_to_pair)
                            : NULL;
}

const weir_doorbell_t *weir_doorbells_find(const weir_doorbells_t *doorbells, int rank)
{
    const weir_doorbell_pair_t *pair = weir_doorbells_pair(doorbells, rank);
    return pair && pair->doorbell.targets ? &pair->doorbell : NULL;
}

weir_status_t weir_doorbells_check_kernels(const char *function, const weir_doorbells_t *doorbells,
                                           int version)
{
    if (!doorbells->connected || version == doorbells->ops->version)
        return WEIR_OK;
    return weir_fail(WEIR_ERR_UNSUPPORTED,
                     "%s: the kernels were compiled with the headers of UCX 1.%d, but Weir uses "
                     "UCX 1.%d",
                     function, version, doorbells->ops->version);
}

weir_status_t weir_doorbell_fail(int rank)
{
    return weir_fail(WEIR_ERR_SYSTEM,
                     "the adapter has failed a put that a kernel posted to rank %d. If that rank "
                     "lives, run `weir-info --check`, or set WEIR_DOORBELL=0",
                     rank);
}

bool weir_doorbells_close(weir_doorbells_t *doorbells, const weir_comm_t *internal)
{
    const bool may_be_written =
        doorbells->net.handle && doorbells->net.is_mapped && weir_comm_is_aborted(internal);
    close_net(doorbells, internal);
    free(doorbells->pairs);
    *doorbells = (weir_doorbells_t){0};
    return !may_be_written;
}
