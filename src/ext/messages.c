#include "base/log.h"
#include "ext/ext.h"
#include "p2p/internal.h"
#include "p2p/post.h"

static bool is_complete(void *request)
{
    return ((const weir_request_t *)request)->is_complete;
}

static weir_status_t finish_locked(weir_request_t *request, weir_receipt_t *receipt)
{
    const weir_envelope_t *envelope = &request->envelope;
    weir_request_mark_awaited(request, NULL);
    if (!request->is_complete)
        weir_progress_wait(is_complete, request);
    *receipt = (weir_receipt_t){envelope->source, envelope->tag, envelope->length,
                                weir_request_path_name(request), request->is_cancelled};
    weir_status_t status = envelope->status == WEIR_OK ? WEIR_OK : weir_request_raise(request);
    weir_request_release(request);
    return status;
}

bool weir_ext_try_to_send(weir_comm_t *comm, const void *host, size_t bytes, int peer, int tag)
{
    return weir_try_to_send(comm, host, bytes, peer, tag);
}

bool weir_ext_try_to_send_block(weir_comm_t *comm, const void *host, size_t bytes, int peer)
{
    return weir_try_to_send(comm->paired, host, bytes, peer, WEIR_FIRST_MPI_TAG);
}

weir_status_t weir_ext_receive(weir_comm_t *comm, void *host, size_t bytes, int peer, int tag,
                               weir_request_t **request, weir_receipt_t *receipt)
{
    weir_request_t *posted = NULL;
    weir_progress_lock();
    weir_status_t status = weir_post_host_receive(comm, host, bytes, peer, tag, &posted);
    if (request)
        *request = posted;
    else if (status == WEIR_OK)
        status = finish_locked(posted, receipt);
    weir_progress_unlock();
    return status;
}

/* Past the limit a send waits for its receive, which a right program will post. */
static void ensure_credit(const weir_message_t *send)
{
    static bool has_warned;
    if (!weir_comm_is_open(send->comm) || /* posting reports that */
        weir_credit_overdraw(weir_comm_peer(send->comm, send->peer), send->bytes) || has_warned)
        return;
    has_warned = true;
    weir_log(WEIR_LOG_WARN,
             "this rank's sends that have not been received take %d MiB, which is all that Weir "
             "buffers. Further sends wait for their receives",
             WEIR_MOST_OVERDRAFT_MIB);
}

weir_status_t weir_ext_post(const weir_message_t *message, weir_request_t **request,
                            weir_receipt_t *receipt)
{
    weir_request_t *posted = NULL;
    const weir_call_t call = {.sends = message->sends,
                              .buffer = message->buffer,
                              .bytes = message->bytes,
                              .peer = message->peer,
                              .tag = message->tag + (message->is_internal ? WEIR_FIRST_MPI_TAG : 0),
                              .comm = message->is_internal ? message->comm->paired : message->comm,
                              .request = &posted,
                              .is_synchronous = message->is_synchronous,
                              .incoming = message->incoming};
    if (request)
        *request = NULL;
    if (!call.sends && !call.incoming && message->memory.kind == WEIR_MEMORY_PAGEABLE)
        return weir_ext_receive(call.comm, message->buffer, call.bytes, call.peer, call.tag,
                                request, receipt);
    if (weir_call_sends_at_once(&call, &message->memory)) {
        *receipt = (weir_receipt_t){call.comm->rank, call.tag, call.bytes,
                                    weir_path_name(WEIR_PATH_EAGER), false};
        return WEIR_OK;
    }
    weir_request_t *made = NULL;
    WEIR_TRY(weir_call_prepare(&call, &message->memory, &made));
    weir_progress_lock();
    if (call.sends && !call.is_synchronous && !message->is_internal)
        ensure_credit(message);
    weir_status_t status = weir_call_post(&call, made);
    if (request)
        *request = posted;
    else if (status == WEIR_OK)
        status = finish_locked(posted, receipt);
    weir_progress_unlock();
    return status;
}

weir_status_t weir_ext_finish(weir_request_t *request, weir_receipt_t *receipt)
{
    weir_progress_lock();
    weir_status_t status = finish_locked(request, receipt);
    weir_progress_unlock();
    return status;
}

bool weir_ext_is_complete(const weir_request_t *request)
{
    return __atomic_load_n(&request->is_complete, __ATOMIC_RELAXED);
}

void weir_ext_watch(weir_request_t *request, bool is_watched)
{
    weir_progress_lock();
    request->is_watched = is_watched;
    request->quiet_since = 0;
    weir_progress_unlock();
}

void weir_ext_poll(void)
{
    weir_progress_lock();
    weir_progress_poll();
    weir_progress_do_cuda_work();
    weir_progress_unlock();
}

void weir_ext_await(bool (*is_over)(void *arg), void *arg)
{
    weir_progress_lock();
    weir_progress_wait(is_over, arg);
    weir_progress_unlock();
}

void weir_ext_lock(void)
{
    weir_progress_lock();
}

void weir_ext_unlock(void)
{
    weir_progress_unlock();
}

void weir_ext_await_locked(bool (*is_over)(void *arg), void *arg)
{
    weir_progress_wait(is_over, arg);
}

void weir_ext_cancel(weir_request_t *request)
{
    weir_progress_lock();
    weir_request_cancel(request);
    weir_progress_unlock();
}

weir_status_t weir_ext_probe(weir_comm_t *comm, int peer, int tag, bool blocks, bool *found,
                             weir_receipt_t *receipt, weir_incoming_t **taken)
{
    weir_probe_t probe = {.comm = comm, .peer = peer, .tag = tag, .taken = taken};
    weir_status_t status = weir_probe_run(&probe, blocks);
    *found = probe.found;
    *receipt = (weir_receipt_t){.source = probe.envelope.source,
                                .tag = probe.envelope.tag,
                                .length = probe.envelope.length};
    return status;
}
