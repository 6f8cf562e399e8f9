/* What happens to a communicator's requests when it is aborted or destroyed. */
#include "p2p/graph/graph.h"
#include "p2p/match.h"
#include "p2p/request.h"
#include "p2p/stalls.h"

static void abort_requests(weir_comm_t *comm)
{
    weir_match_discard(comm);
    weir_list_for_each (link, &comm->requests)
        weir_request_abort(weir_container_of(link, weir_request_t, comm_link));
}

static void release_requests(weir_comm_t *comm)
{
    weir_match_discard(comm);
    weir_list_for_each (link, &comm->requests) {
        weir_request_t *request = weir_container_of(link, weir_request_t, comm_link);
        if (request->is_unawaited) {
            weir_request_mark_awaited(request, NULL);
            weir_request_release(request);
        }
    }
}

/* A stream moves past a send once its kernel is done, but the CPU may still hold the data. */
static bool is_sending(const weir_comm_t *comm)
{
    weir_list_for_each (link, &comm->requests) {
        const weir_request_t *request = weir_container_of(link, weir_request_t, comm_link);
        if (!request->is_complete && weir_request_is_settled(request))
            return true;
    }
    return false;
}

static weir_gpu_set_t gpus_with_aborted_kernels(const weir_comm_t *comm)
{
    weir_gpu_set_t gpus = 0;
    weir_list_for_each (link, &comm->requests) {
        const weir_request_t *request = weir_container_of(link, weir_request_t, comm_link);
        if (request->is_quarantined)
            gpus |= weir_gpu_set_of(request->op.gpu);
    }
    return gpus;
}

static void end_quarantine(weir_comm_t *comm)
{
    weir_list_for_each (link, &comm->requests)
        weir_request_end_quarantine(weir_container_of(link, weir_request_t, comm_link));
}

const weir_p2p_hooks_t weir_p2p_hooks = {.peer_state_bytes = sizeof(weir_p2p_peer_t),
                                         .deliver = weir_wire_deliver,
                                         .abort = abort_requests,
                                         .close_graphs = weir_graphs_close,
                                         .close = release_requests,
                                         .is_sending = is_sending,
                                         .gpus_with_aborted_kernels = gpus_with_aborted_kernels,
                                         .end_quarantine = end_quarantine,
                                         .find_stalls = weir_p2p_find_stalls};
