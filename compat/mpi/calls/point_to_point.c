/* Sends and receives: in Weir where the communicator has it, and otherwise staged. */
#include "calls/counts.h"
#include "exchange.h"

/*
 * Each form defines one call. `transfers` describes its buffers for Weir, and `sides` for a staged
 * call. `traits` are fields of staged_t. All five lists are in parentheses.
 */
#define PROLOGUE(real_call, in_weir, transfers, traits)                                            \
    comm_t *own = comm_of(comm);                                                                   \
    if (!own)                                                                                      \
        return real_call;                                                                          \
    if (own->weir) {                                                                               \
        const transfer_t list[] = {UNWRAP transfers};                                              \
        return in_weir;                                                                            \
    }                                                                                              \
    staged_t staged = {.call = __func__, .comm = own, UNWRAP traits}

#define BLOCKING(name, parameters, arguments, transfers, sides, traits)                            \
    int CALL(name)(UNWRAP parameters, MPI_Comm comm)                                               \
    {                                                                                              \
        PROLOGUE(REAL(name)(UNWRAP arguments, comm),                                               \
                 exchange_now(__func__, own, 1, list, MPI_STATUS_IGNORE), transfers, traits);      \
        TRY(staged_begin(&staged, SIDES_OF sides));                                                \
        return staged_end(&staged, REAL(name)(UNWRAP arguments, comm), NULL);                      \
    }

#define WITH_STATUS(name, parameters, arguments, transfers, sides, traits)                         \
    int CALL(name)(UNWRAP parameters, MPI_Comm comm, MPI_Status * status)                          \
    {                                                                                              \
        PROLOGUE(REAL(name)(UNWRAP arguments, comm, status),                                       \
                 exchange_now(__func__, own, WEIR_COUNT_OF(list), list, status), transfers,        \
                 traits);                                                                          \
        MPI_Status ignored;                                                                        \
        status = status == MPI_STATUS_IGNORE ? &ignored : status;                                  \
        TRY(staged_begin(&staged, SIDES_OF sides));                                                \
        return staged_end(&staged, REAL(name)(UNWRAP arguments, comm, status), status);            \
    }

#define WITH_REQUEST(name, persists, parameters, arguments, transfers, sides, traits)              \
    int CALL(name)(UNWRAP parameters, MPI_Comm comm, MPI_Request * request)                        \
    {                                                                                              \
        PROLOGUE(REAL(name)(UNWRAP arguments, comm, request),                                      \
                 exchange_later(__func__, own, WEIR_COUNT_OF(list), list, persists, request),      \
                 transfers, traits);                                                               \
        TRY(staged_begin(&staged, SIDES_OF sides));                                                \
        return request_adopt(&staged, REAL(name)(UNWRAP arguments, comm, request), persists,       \
                             request);                                                             \
    }

/* clang-format off */
#define SEND(mode)                                                                                 \
    (const void *buf, count_t count, MPI_Datatype type, int dest, int tag),                        \
    (buf, count, type, dest, tag),                                                                 \
    ({mode, buf, count, type, dest, tag, NULL}),                                                   \
    (SIDE(buf, count, type, READS)),                                                               \
    (.sends = true, .peer = dest)

#define RECEIVE                                                                                    \
    (void *buf, count_t count, MPI_Datatype type, int source, int tag),                            \
    (buf, count, type, source, tag),                                                               \
    ({MODE_RECEIVE, buf, count, type, source, tag, NULL}),                                         \
    (SIDE(buf, count, type, WRITES)),                                                              \
    (.receives = true)

/* MPICH leaves the status of MPI_Isendrecv empty, so those copy their whole buffer both ways. */
#define SENDRECV(has_status)                                                                       \
    (const void *out, count_t out_count, MPI_Datatype out_type, int dest, int out_tag,             \
     void *in, count_t in_count, MPI_Datatype in_type, int source, int in_tag),                    \
    (out, out_count, out_type, dest, out_tag, in, in_count, in_type, source, in_tag),              \
    ({MODE_RECEIVE, in, in_count, in_type, source, in_tag, NULL},                                  \
     {MODE_STANDARD, out, out_count, out_type, dest, out_tag, NULL}),                              \
    (SIDE(out, out_count, out_type, READS),                                                        \
     SIDE(in, in_count, in_type, (has_status) ? WRITES : UPDATES)),                                \
    (.sends = true, .receives = (has_status), .peer = dest)

#define REPLACE                                                                                    \
    (void *buf, count_t count, MPI_Datatype type, int dest, int out_tag, int source, int in_tag),  \
    (buf, count, type, dest, out_tag, source, in_tag),                                             \
    ({MODE_RECEIVE, buf, count, type, source, in_tag, NULL},                                       \
     {MODE_COPIED, buf, count, type, dest, out_tag, NULL}),                                        \
    (SIDE(buf, count, type, UPDATES)),                                                             \
    (.sends = true, .peer = dest)

#define DEFINE(form, ...) form(__VA_ARGS__)

DEFINE(BLOCKING, Send, SEND(MODE_STANDARD))
DEFINE(BLOCKING, Rsend, SEND(MODE_STANDARD))
DEFINE(BLOCKING, Ssend, SEND(MODE_SYNCHRONOUS))
DEFINE(BLOCKING, Bsend, SEND(MODE_BUFFERED))
DEFINE(WITH_STATUS, Recv, RECEIVE)
DEFINE(WITH_STATUS, Sendrecv, SENDRECV(true))
DEFINE(WITH_STATUS, Sendrecv_replace, REPLACE)

DEFINE(WITH_REQUEST, Isend, false, SEND(MODE_STANDARD))
DEFINE(WITH_REQUEST, Irsend, false, SEND(MODE_STANDARD))
DEFINE(WITH_REQUEST, Issend, false, SEND(MODE_SYNCHRONOUS))
DEFINE(WITH_REQUEST, Ibsend, false, SEND(MODE_BUFFERED))
DEFINE(WITH_REQUEST, Irecv, false, RECEIVE)
#if HAS_MPI_4_CALLS
DEFINE(WITH_REQUEST, Isendrecv, false, SENDRECV(false))
DEFINE(WITH_REQUEST, Isendrecv_replace, false, REPLACE)
#endif

DEFINE(WITH_REQUEST, Send_init, true, SEND(MODE_STANDARD))
DEFINE(WITH_REQUEST, Rsend_init, true, SEND(MODE_STANDARD))
DEFINE(WITH_REQUEST, Ssend_init, true, SEND(MODE_SYNCHRONOUS))
DEFINE(WITH_REQUEST, Bsend_init, true, SEND(MODE_BUFFERED))
DEFINE(WITH_REQUEST, Recv_init, true, RECEIVE)
/* clang-format on */

int CALL(Mrecv)(void *buf, count_t count, MPI_Datatype type, MPI_Message *message,
                MPI_Status *status)
{
    if (!layer.is_on)
        return REAL(Mrecv)(buf, count, type, message, status);
    transfer_t receive = {.mode = MODE_RECEIVE, .buffer = buf, .count = count, .type = type};
    comm_t *comm = matched_take(message, &receive);
    if (comm) {
        int error = exchange_now(__func__, comm, 1, &receive, status);
        comm_release(comm);
        return error;
    }
    MPI_Status ignored;
    status = status == MPI_STATUS_IGNORE ? &ignored : status;
    staged_t staged = {.call = __func__, .receives = true};
    TRY(staged_begin(&staged, SIDES_OF(SIDE(buf, count, type, WRITES))));
    return staged_end(&staged, REAL(Mrecv)(buf, count, type, message, status), status);
}

int CALL(Imrecv)(void *buf, count_t count, MPI_Datatype type, MPI_Message *message,
                 MPI_Request *request)
{
    if (!layer.is_on)
        return REAL(Imrecv)(buf, count, type, message, request);
    transfer_t receive = {.mode = MODE_RECEIVE, .buffer = buf, .count = count, .type = type};
    comm_t *comm = matched_take(message, &receive);
    if (comm) {
        int error = exchange_later(__func__, comm, 1, &receive, false, request);
        comm_release(comm);
        return error;
    }
    staged_t staged = {.call = __func__, .receives = true};
    TRY(staged_begin(&staged, SIDES_OF(SIDE(buf, count, type, WRITES))));
    return request_adopt(&staged, REAL(Imrecv)(buf, count, type, message, request), false, request);
}
