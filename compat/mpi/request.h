/*
 * The layer's requests: messages in Weir, or a staged call in the MPI.
 *
 * The program's handle is a persistent request of the MPI's that is never started. So it converts
 * to Fortran, and the MPI's own calls pass over it in an array.
 */
#ifndef WEIR_MPI_REQUEST_H
#define WEIR_MPI_REQUEST_H

#include "abandoned.h"
#include "rounds.h"
#include "staged.h"

struct request {
    MPI_Request handle; /* MPI_REQUEST_NULL for a copy, which the program never sees */
    struct request *next_in_bucket;
    weir_link_t link; /* while it is unused, or freed but not complete */
    message_t *array; /* for the messages of a collective; kept for the next */
    size_t array_capacity;

    const char *call;
    comm_t *comm; /* held; may be NULL */
    bool is_used, is_persistent, is_active, is_settled;
    bool is_staged, is_collective;
    bool is_copy;    /* of a communicator: it is staged, and has messages too */
    bool has_raised; /* the MPI has called the handler for `error` */
    int error;
    uint64_t began, returned;
    uint64_t number, charge; /* in its backlog */
    backlog_t *flushed;      /* it is not complete before the first `flushed_count` of these are */
    uint64_t flushed_count;
    rounds_t *rounds; /* if not NULL, they have its messages */
    int message_count;
    message_t *messages; /* of a pair, the receive comes first */
    MPI_Request inner;
    MPI_Status inner_status;
    struct {
        MPI_Comm mpi;
        weir_comm_t *weir;
        uint32_t unused; /* takes the peers' contexts if there is no `weir` */
    } copy;
    weir_sample_t sample; /* of a collective, for the profile */
    union {
        message_t pair[2];
        staged_t staged;
    };
};

/* Requests are reused with their handles, so the chains only grow and are read without a lock. */
enum { REQUEST_BUCKET_BITS = 14 };
extern _Atomic(request_t *) request_buckets[1 << REQUEST_BUCKET_BITS];

static inline _Atomic(request_t *) *request_bucket(MPI_Request handle)
{
    return &request_buckets[SLOT_OF(handle, REQUEST_BUCKET_BITS)];
}

/* NULL if the handle is the MPI's own. */
static inline request_t *request_of(MPI_Request handle)
{
    request_t *request = layer.is_on ? *request_bucket(handle) : NULL;
    while (request && request->handle != handle)
        request = request->next_in_bucket;
    return request && request->is_used ? request : NULL;
}

/* Stands for every send that was complete when its call returned. It never changes. */
extern request_t *request_sent;

int request_create(const char *call, comm_t *comm, request_t **request);
int request_create_hidden(const char *call, comm_t *comm, request_t **request);
int request_reserve(request_t *request, size_t messages);
void request_destroy(request_t *request);

/* Completes a staged call that has returned `result`, and perhaps a request in *handle. */
int request_adopt(staged_t *staged, int result, bool is_persistent, MPI_Request *handle);

int request_start(request_t *request);

/* To settle is to unpack and count, once all parts are complete. Returns whether they are. */
bool request_try_to_settle(request_t *request, bool waits);

static inline bool request_settle(request_t *request, bool waits)
{
    return request->is_settled || request_try_to_settle(request, waits);
}

/* Has the watchdog report a hang of the request, though no call awaits just this one. */
void request_watch(const request_t *request, bool is_watched);

/* Settles a request within the call that started it, and returns its error. */
int request_await_in_call(request_t *request);

/* May be called under the progress lock. */
bool request_messages_are_complete(const request_t *request);

/* Of a settled request. Leaves MPI_ERROR as it is. */
void request_get_status(const request_t *request, MPI_Status *status);

/* Makes a settled request inactive, or destroys it. */
void request_retire(request_t *request, MPI_Request *handle);

/* Awaits and retires requests in one pass, up to the first that is not a set of messages, or fails.
 * Returns how many came before that one. `statuses` may be NULL. */
int requests_conclude(int count, MPI_Request *handles, MPI_Status *statuses);

int request_cancel(request_t *request);

/* Whether settling writes to the program's memory. */
bool request_must_unpack(const request_t *request);

/* The size of the copies that it holds. */
uint64_t request_copied_bytes(const request_t *request);

void requests_start(void);

/* Collective, for MPI_Finalize: ends all messages in Weir. */
void requests_wind_up(void);
void requests_stop(void);

#endif
