/*
 * The transport on UCP. The MPI only carries the workers' addresses.
 *
 * An access to host memory is one active message with its data and its signal. UCX sends short data
 * eagerly, and long ones by rendezvous, which on an RDMA adapter copies nothing. So a host region
 * needs no key, and UCX's own cache, which sees memory being unmapped, holds the registrations.
 *
 * GPU memory is registered with a second context, which may not copy. An access to it is a true put
 * or get with the region's key, and then a message for the signal. One from GPU memory to host
 * memory is reversed: the target gets the key, and makes it.
 */
#include "net/ucx.h"

#include "base/settings.h"
#include "base/thread.h"
#include "bootstrap/bootstrap.h"

#include <stdlib.h>

/* Active messages and progress ----------------------------------------------------------------- */

static weir_status_t ucx_send(weir_net_t *net, int rank, const weir_am_t *am)
{
    weir_ucx_peer_t *peer = NULL;
    WEIR_TRY(weir_ucx_find_peer(weir_as_ucx(net), rank, &peer));
    return weir_ucx_send(peer, WEIR_UCX_AM, am);
}

static weir_status_t ucx_check_peer(weir_net_t *net, int rank)
{
    const weir_ucx_peer_t *peer = weir_as_ucx(net)->peers[rank];
    return weir_check_ucx("UCX", peer ? peer->loss : UCS_OK);
}

static void drop_connections(weir_ucx_peer_t *peer)
{
    weir_ucx_disconnect(&peer->ep);
    weir_ucx_disconnect(&peer->from_host.ep);
    weir_ucx_disconnect(&peer->from_gpu.ep);
    weir_ucx_stop_awaiting(peer);
    weir_list_for_each (link, &peer->early)
        weir_ucx_transfer_free(weir_ucx_transfer_at(link));
}

static bool poll_workers(weir_ucx_t *ucx)
{
    bool moved = weir_ucx_worker_progress(&ucx->host);
    moved |= weir_ucx_worker_progress(&ucx->gpu);
    for (weir_link_t *link; (link = weir_list_pop(&ucx->lost));)
        drop_connections(weir_container_of(link, weir_ucx_peer_t, link));
    return weir_ucx_settle(ucx) || moved;
}

static weir_status_t ucx_progress(weir_net_t *net, weir_net_received_t *received, bool *moved)
{
    weir_ucx_t *ucx = weir_as_ucx(net);
    if (ucx->delivered)
        weir_ucx_transfer_free(ucx->delivered);
    ucx->delivered = NULL;
    if (weir_list_is_empty(&ucx->inbox))
        *moved |= poll_workers(ucx);
    weir_link_t *link = weir_list_pop(&ucx->inbox);
    if (link) {
        const weir_ucx_transfer_t *message = ucx->delivered = weir_ucx_transfer_at(link);
        *received = (weir_net_received_t){message->peer->rank, message->data, message->bytes};
        *moved = true;
    }
    return weir_error_take(&ucx->failure);
}

/* Falling idle --------------------------------------------------------------------------------- */

/* UCX may still hold the rest of a send that is complete. Only a flush says that it has gone. */
static void flush_peers(weir_ucx_t *ucx)
{
    weir_list_for_each (link, &ucx->unflushed) {
        weir_ucx_peer_t *peer = weir_container_of(link, weir_ucx_peer_t, link);
        weir_ucx_transfer_t *flush = weir_ucx_transfer_create(peer, 0, false);
        if (!flush)
            return;
        const ucp_request_param_t params = weir_ucx_send_params(flush);
        weir_list_remove(link);
        weir_ucx_track(flush, weir_ucp.ep_flush_nbx(peer->ep, &params));
        weir_ucx_then(flush, weir_ucx_transfer_free);
    }
    weir_ucx_settle(ucx);
}

static bool is_idle(const weir_ucx_t *ucx)
{
    return !ucx->requests && !ucx->ops && weir_list_is_empty(&ucx->unflushed) &&
           weir_list_is_empty(&ucx->finished);
}

/* A flush costs a round trip, so it waits for a pause in the sends. */
static bool ucx_arm(weir_net_t *net)
{
    weir_ucx_t *ucx = weir_as_ucx(net);
    if (ucx->requests || ucx->ops || weir_list_is_empty(&ucx->unflushed))
        return is_idle(ucx);
    const uint64_t now = weir_now();
    if (ucx->sends != ucx->sends_at_arm)
        ucx->quiet_since = now;
    ucx->sends_at_arm = ucx->sends;
    if (now - ucx->quiet_since >= WEIR_TICK)
        flush_peers(ucx);
    return is_idle(ucx);
}

static bool ucx_drain(weir_net_t *net)
{
    weir_ucx_t *ucx = weir_as_ucx(net);
    if (!ucx->requests)
        flush_peers(ucx);
    return is_idle(ucx);
}

/* Closing -------------------------------------------------------------------------------------- */

static void poll_until_idle(weir_ucx_t *ucx)
{
    const uint64_t deadline = weir_now() + WEIR_SECOND;
    for (weir_backoff_t backoff = {0}; !ucx_drain(&ucx->net) && weir_now() < deadline;)
        if (!poll_workers(ucx))
            weir_backoff(&backoff);
}

/* Once a rank has died, the others close undrained, and their last messages say so. */
static void end_transfers(weir_ucx_t *ucx)
{
    ucx->is_closing = true;
    poll_until_idle(ucx);
    for (int rank = 0; rank < ucx->size; rank++) {
        weir_ucx_peer_t *peer = ucx->peers[rank];
        if (!peer)
            continue;
        peer->loss = UCS_ERR_CANCELED;
        weir_list_remove(&peer->link);
        drop_connections(peer);
    }
    poll_workers(ucx);
    poll_until_idle(ucx);
    weir_list_for_each (link, &ucx->inbox)
        weir_ucx_transfer_free(weir_ucx_transfer_at(link));
    if (ucx->delivered)
        weir_ucx_transfer_free(ucx->delivered);
}

static void ucx_close(weir_net_t *net)
{
    weir_ucx_t *ucx = weir_as_ucx(net);
    if (ucx->peers && ucx->host.handle)
        end_transfers(ucx);
    weir_ucx_close_doorbells(ucx);
    weir_ucx_worker_close(&ucx->host);
    weir_ucx_free_regions(ucx);
    weir_ucx_worker_close(&ucx->gpu);
    for (int rank = 0; ucx->peers && rank < ucx->size; rank++)
        free(ucx->peers[rank]);
    for (int i = 0; i < WEIR_UCX_SPARES; i++)
        free(ucx->spares[i]);
    free(ucx->peers);
    free(ucx);
}

/* Opening -------------------------------------------------------------------------------------- */

static weir_status_t open_for_host(weir_ucx_t *ucx)
{
    if (weir_settings.cuda_aware_mpi)
        return weir_fail(WEIR_ERR_SETTING, "WEIR_CUDA_AWARE_MPI=1 needs WEIR_NET=mpi. With "
                                           "WEIR_NET=ucx, set WEIR_GPUDIRECT=1 in its place");
    WEIR_TRY(weir_ucp_load());
    ucx->peers = calloc((size_t)ucx->size, sizeof(weir_ucx_peer_t *));
    if (!ucx->peers)
        return weir_fail_memory("the network");
    WEIR_TRY(weir_ucx_make_spares(ucx));
    return weir_ucx_worker_open(&ucx->host, WEIR_UCX_FOR_HOST);
}

/* The tuning would harm other networks, and no rank may send longer segments than another takes. */
static weir_status_t tune_if_all_use_tcp(weir_ucx_t *ucx, MPI_Comm mpi)
{
    bool has_other = strncmp(ucx->host.adapter, "tcp/", strlen("tcp/")) != 0;
    WEIR_TRY(weir_bootstrap_bitwise_or(mpi, &has_other, sizeof has_other));
    ucx->fragment_bytes = has_other ? WEIR_NET_MAX_BYTES : WEIR_UCX_TCP_FRAGMENT_BYTES;
    if (has_other)
        return WEIR_OK;
    weir_ucx_worker_close(&ucx->host);
    return weir_bootstrap_agree(mpi, weir_ucx_worker_open(&ucx->host, WEIR_UCX_FOR_TCP));
}

static weir_status_t open_for_gpu(weir_ucx_t *ucx)
{
    if (!weir_settings.gpudirect)
        return weir_fail(WEIR_ERR_UNSUPPORTED, "WEIR_GPUDIRECT is 0");
    if (!weir_ucp.can_forbid_emulation)
        return weir_fail(WEIR_ERR_UNSUPPORTED,
                         "%s is too old for it. Put UCX 1.%d or later on LD_LIBRARY_PATH",
                         weir_ucp.name, WEIR_UCX_OLDEST_FOR_GPUDIRECT);
    WEIR_TRY(weir_ucx_worker_open(&ucx->gpu, WEIR_UCX_FOR_GPU));
    return weir_ucx_worker_check_cuda(&ucx->gpu);
}

static weir_status_t ucx_open(MPI_Comm mpi, weir_net_t **net)
{
    weir_ucx_t *ucx = calloc(1, sizeof *ucx);
    if (ucx) {
        ucx->net = (weir_net_t){.transport = &weir_transport_ucx,
                                .name = weir_ucp.name,
                                .adapter = ucx->host.adapter,
                                .lacks_gpudirect = ucx->gpudirect.text};
        ucx->rank = weir_bootstrap_rank(mpi);
        ucx->size = weir_bootstrap_size(mpi);
        *net = &ucx->net;
    }
    const weir_status_t status =
        weir_bootstrap_agree(mpi, ucx ? open_for_host(ucx) : weir_fail_memory("the network"));
    if (!ucx || status != WEIR_OK)
        return status;
    WEIR_TRY(tune_if_all_use_tcp(ucx, mpi));
    weir_error_keep(&ucx->gpudirect, open_for_gpu(ucx));
    ucx->net.has_gpudirect = ucx->gpudirect.status == WEIR_OK;
    WEIR_TRY(weir_ucx_worker_swap_addresses(&ucx->host, mpi));
    WEIR_TRY(weir_ucx_worker_swap_addresses(&ucx->gpu, mpi));
    return weir_ucx_listen(ucx);
}

const weir_transport_t weir_transport_ucx = {
    .name = "UCX",
    .open = ucx_open,
    .drain = ucx_drain,
    .close = ucx_close,
    .send = ucx_send,
    .progress = ucx_progress,
    .arm = ucx_arm,
    .register_region = weir_ucx_register,
    .deregister_region = weir_ucx_deregister,
    .put = weir_ucx_put,
    .get = weir_ucx_get,
    .flush = weir_ucx_flush,
    .abandon = weir_ucx_abandon,
    .attach = weir_ucx_attach,
    .detach = weir_ucx_detach,
    .check_peer = ucx_check_peer,
    .find_doorbell = weir_ucx_find_doorbell,
};
