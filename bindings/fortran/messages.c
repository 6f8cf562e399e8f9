/* Messages and regions. */
#include "array.h"
#include "error.h"

void weir_f_send(const void *buf, size_t bytes, int peer, int tag, weir_comm_t **comm,
                 weir_stream_t **stream, int *ierror)
{
    CALL(weir_send, buf, bytes, peer, tag, *comm, *stream);
}

void weir_f_send_array(const CFI_cdesc_t *buf, int peer, int tag, weir_comm_t **comm,
                       weir_stream_t **stream, int *ierror)
{
    const array_t array = weir_f_array("buf", buf);
    weir_f_send(array.at, array.bytes, peer, tag, comm, stream, ierror);
}

void weir_f_recv(void *buf, size_t bytes, int peer, int tag, weir_comm_t **comm,
                 weir_stream_t **stream, weir_envelope_t *envelope, int *ierror)
{
    CALL(weir_recv, buf, bytes, peer, tag, *comm, *stream, envelope);
}

void weir_f_recv_array(const CFI_cdesc_t *buf, int peer, int tag, weir_comm_t **comm,
                       weir_stream_t **stream, weir_envelope_t *envelope, int *ierror)
{
    const array_t array = weir_f_array("buf", buf);
    weir_f_recv(array.at, array.bytes, peer, tag, comm, stream, envelope, ierror);
}

void weir_f_isend(const void *buf, size_t bytes, int peer, int tag, weir_comm_t **comm,
                  weir_stream_t **stream, weir_request_t **request, int *ierror)
{
    CALL(weir_isend, buf, bytes, peer, tag, *comm, *stream, request);
}

void weir_f_isend_array(const CFI_cdesc_t *buf, int peer, int tag, weir_comm_t **comm,
                        weir_stream_t **stream, weir_request_t **request, int *ierror)
{
    const array_t array = weir_f_array("buf", buf);
    weir_f_isend(array.at, array.bytes, peer, tag, comm, stream, request, ierror);
}

void weir_f_irecv(void *buf, size_t bytes, int peer, int tag, weir_comm_t **comm,
                  weir_stream_t **stream, weir_request_t **request, int *ierror)
{
    CALL(weir_irecv, buf, bytes, peer, tag, *comm, *stream, request);
}

void weir_f_irecv_array(const CFI_cdesc_t *buf, int peer, int tag, weir_comm_t **comm,
                        weir_stream_t **stream, weir_request_t **request, int *ierror)
{
    const array_t array = weir_f_array("buf", buf);
    weir_f_irecv(array.at, array.bytes, peer, tag, comm, stream, request, ierror);
}

static weir_envelope_t *envelopes_for(array_t requests, const CFI_cdesc_t *envelopes)
{
    const array_t array = weir_f_array("envelopes", envelopes);
    if (envelopes && array.count < requests.count)
        weir_f_refuse("there are %zu requests, but envelopes has room for %zu", requests.count,
                      array.count);
    return array.at;
}

void weir_f_wait(const CFI_cdesc_t *requests, weir_stream_t **stream, const CFI_cdesc_t *envelopes,
                 int *ierror)
{
    const array_t array = weir_f_array("requests", requests);
    weir_envelope_t *filled = envelopes_for(array, envelopes);
    CALL(weir_wait, array.count, array.at, *stream, filled);
}

void weir_f_test(const CFI_cdesc_t *requests, int *done, const CFI_cdesc_t *envelopes, int *ierror)
{
    const array_t array = weir_f_array("requests", requests);
    weir_envelope_t *filled = envelopes_for(array, envelopes);
    *done = 0;
    CALL(weir_test, array.count, array.at, done, filled);
}

void weir_f_probe(int peer, int tag, weir_comm_t **comm, weir_envelope_t *envelope, int *ierror)
{
    CALL(weir_probe, peer, tag, *comm, envelope);
}

void weir_f_iprobe(int peer, int tag, weir_comm_t **comm, int *found, weir_envelope_t *envelope,
                   int *ierror)
{
    *found = 0;
    CALL(weir_iprobe, peer, tag, *comm, found, envelope);
}

void weir_f_register(void *base, size_t bytes, weir_comm_t **comm, weir_region_t **region,
                     int *ierror)
{
    CALL(weir_register, base, bytes, *comm, region);
}

void weir_f_register_array(const CFI_cdesc_t *base, weir_comm_t **comm, weir_region_t **region,
                           int *ierror)
{
    const array_t array = weir_f_array("base", base);
    weir_f_register(array.at, array.bytes, comm, region, ierror);
}

void weir_f_deregister(weir_region_t **region, int *ierror)
{
    CALL_AND_CLEAR(weir_deregister, region);
}
