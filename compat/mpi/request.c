#include "request.h"

#include <stdlib.h>
#include <string.h>

_Atomic(request_t *) request_buckets[1 << REQUEST_BUCKET_BITS];
request_t *request_sent;

static weir_link_t unused;

static request_t *request_at(weir_link_t *link)
{
    return link ? weir_container_of(link, request_t, link) : NULL;
}

static request_t *allocate(void)
{
    request_t *request = calloc(1, sizeof *request);
    if (!request || PMPI_Recv_init(NULL, 0, MPI_BYTE, 0, 0, layer.self, &request->handle)) {
        free(request);
        return NULL;
    }
    request->next_in_bucket = *request_bucket(request->handle);
    *request_bucket(request->handle) = request;
    return request;
}

static int initialize(request_t *made, const char *call, comm_t *comm, request_t **request)
{
    if (!made)
        return fail_memory("a request");
    memset(&made->call, 0, offsetof(request_t, inner) - offsetof(request_t, call));
    made->call = call;
    made->comm = comm;
    made->is_used = true;
    made->messages = made->pair;
    made->inner = MPI_REQUEST_NULL;
    comm_hold(comm);
    *request = made;
    return MPI_SUCCESS;
}

int request_create(const char *call, comm_t *comm, request_t **request)
{
    layer_lock();
    request_t *made = request_at(weir_list_last(&unused));
    if (made)
        weir_list_remove(&made->link);
    else
        made = allocate();
    layer_unlock();
    return initialize(made, call, comm, request);
}

int request_create_hidden(const char *call, comm_t *comm, request_t **request)
{
    request_t *made = calloc(1, sizeof *made);
    if (made)
        made->handle = MPI_REQUEST_NULL;
    return initialize(made, call, comm, request);
}

int request_reserve(request_t *request, size_t messages)
{
    if (messages > request->array_capacity) {
        free(request->array);
        request->array = malloc(messages * sizeof *request->array);
        request->array_capacity = request->array ? messages : 0;
    }
    request->messages = request->array;
    return request->array ? MPI_SUCCESS : fail_memory("a collective");
}

void requests_start(void)
{
    if (request_create("MPI_Isend", NULL, &request_sent) != MPI_SUCCESS)
        PMPI_Abort(layer.errors, MPI_ERR_NO_MEM);
    request_sent->is_active = request_sent->is_settled = true;
    request_sent->messages[0].receipt = empty_receipt;
}

static void release_parts(request_t *request)
{
    for (int i = 0; i < request->message_count; i++)
        message_close(&request->messages[i]);
    if (request->rounds)
        request->rounds->ops->destroy(request->rounds);
    if (request->inner != MPI_REQUEST_NULL)
        PMPI_Request_free(&request->inner);
    if (request->is_staged)
        staged_close(&request->staged);
    comm_release(request->comm);
}

void request_destroy(request_t *request)
{
    if (request == request_sent)
        return;
    release_parts(request);
    if (request->handle == MPI_REQUEST_NULL) {
        free(request);
        return;
    }
    request->is_used = false;
    layer_lock();
    weir_list_append(&unused, &request->link);
    layer_unlock();
}

int request_adopt(staged_t *staged, int result, bool is_persistent, MPI_Request *handle)
{
    if (result != MPI_SUCCESS || !staged_needs_watching(staged)) {
        staged_close(staged);
        return result;
    }
    request_t *request = NULL;
    int error = request_create(staged->call, staged->comm, &request);
    if (error != MPI_SUCCESS) /* the shadows stay, as the MPI is using them */
        return staged_raise(staged, error);
    request->staged = *staged;
    request->staged.returned = layer_clock();
    staged_set_ban(&request->staged, !is_persistent);
    request->is_staged = true;
    request->is_persistent = is_persistent;
    request->is_active = !is_persistent;
    request->inner = *handle;
    *handle = request->handle;
    return MPI_SUCCESS;
}

/* Starting ------------------------------------------------------------------------------------- */

static void cancel_messages(request_t *request)
{
    for (int i = 0; i < request->message_count; i++)
        if (request->messages[i].pending)
            weir_ext_cancel(request->messages[i].pending);
}

/* Sends first, so that each has left its buffer before a receive may write to it. */
static int start_messages(request_t *request)
{
    int error = MPI_SUCCESS;
    for (int receives = false; receives <= true; receives++)
        for (int i = 0; i < request->message_count && error == MPI_SUCCESS; i++)
            if ((request->messages[i].mode == MODE_RECEIVE) == receives)
                error = message_start(&request->messages[i], false);
    if (error == MPI_SUCCESS)
        return error;
    cancel_messages(request);
    for (int i = 0; i < request->message_count; i++)
        if (request->messages[i].pending)
            message_finish(&request->messages[i]);
    return error;
}

static int restart_inner(request_t *request)
{
    request->staged.began = request->began;
    TRY(staged_load(&request->staged));
    int result = PMPI_Start(&request->inner);
    request->has_raised = result != MPI_SUCCESS;
    request->staged.returned = layer_clock();
    return result;
}

int request_start(request_t *request)
{
    request->began = layer_clock();
    request->error = MPI_SUCCESS;
    request->is_settled = request->has_raised = false;
    TRY(request->rounds ? rounds_start(request->rounds) : start_messages(request));
    if (request->is_staged && request->is_persistent)
        TRY(restart_inner(request));
    request->is_active = true;
    request->returned = layer_clock();
    return MPI_SUCCESS;
}

/* Completing ----------------------------------------------------------------------------------- */

bool request_messages_are_complete(const request_t *request)
{
    for (int i = 0; i < request->message_count; i++)
        if (!message_is_complete(&request->messages[i]))
            return false;
    return !request->rounds || request->rounds->is_over;
}

void request_watch(const request_t *request, bool is_watched)
{
    if (request->rounds)
        request->rounds->wants_watching = is_watched;
    for (int i = 0; i < request->message_count; i++)
        if (request->messages[i].pending)
            weir_ext_watch(request->messages[i].pending, is_watched);
}

static void keep_error(request_t *request, int error)
{
    if (request->error == MPI_SUCCESS)
        request->error = error;
}

static bool settle_inner(request_t *request, bool waits)
{
    int is_done = waits;
    MPI_Status *status = &request->inner_status;
    const int result = !waits ? PMPI_Test(&request->inner, &is_done, status)
                       : request->staged.needs_ban
                           ? progress_wait_under_ban(&request->inner, status)
                           : PMPI_Wait(&request->inner, status);
    if (result == MPI_SUCCESS && !is_done)
        return false;
    request->has_raised = result != MPI_SUCCESS;
    keep_error(request, result);
    keep_error(request, staged_store(&request->staged, result, status));
    if (request->rounds && result == MPI_SUCCESS)
        keep_error(request, rounds_finish(request->rounds));
    return true;
}

/* A pair counts as its send. */
static void count_messages(request_t *request)
{
    uint64_t nanoseconds = (request->returned ? request->returned : weir_now()) - request->began;
    request->sample.nanoseconds = nanoseconds;
    if (request->is_collective)
        weir_profile_count(&request->sample);
    else
        message_count(&request->messages[request->message_count - 1], nanoseconds);
}

static inline bool settle_messages(request_t *request, bool waits)
{
    if (!waits && !request_messages_are_complete(request))
        return false;
    if (request->rounds)
        keep_error(request, rounds_finish(request->rounds));
    for (int i = 0; i < request->message_count; i++)
        keep_error(request, message_finish(&request->messages[i]));
    if (request->began)
        count_messages(request);
    return true;
}

static bool settle_copy(request_t *request, bool waits)
{
    if (!settle_messages(request, waits) || !settle_inner(request, waits))
        return false;
    if (request->copy.weir && weir_ext_comm_end_copy(request->copy.weir) && !request->has_raised)
        comm_attach(request->copy.mpi, request->copy.weir);
    return true;
}

bool request_try_to_settle(request_t *request, bool waits)
{
    if (request->flushed && !backlog_is_past(request->flushed, request->flushed_count, waits))
        return false;
    return request->is_settled = request->is_copy     ? settle_copy(request, waits)
                                 : request->is_staged ? settle_inner(request, waits)
                                                      : settle_messages(request, waits);
}

int request_await_in_call(request_t *request)
{
    request->returned = 0;
    request_settle(request, true);
    return request->error;
}

void request_get_status(const request_t *request, MPI_Status *status)
{
    if (status == MPI_STATUS_IGNORE)
        return;
    if (!request->is_staged) {
        status_set(status, request->is_collective ? &empty_receipt : &request->messages[0].receipt);
        return;
    }
    const int error = status->MPI_ERROR;
    *status = request->inner_status;
    status->MPI_ERROR = error;
}

void request_retire(request_t *request, MPI_Request *handle)
{
    if (request->is_persistent) {
        request->is_active = false;
        return;
    }
    request_destroy(request);
    *handle = MPI_REQUEST_NULL;
}

int requests_conclude(int count, MPI_Request *handles, MPI_Status *statuses)
{
    for (int i = 0; i < count; i++) {
        MPI_Status *status = statuses ? &statuses[i] : MPI_STATUS_IGNORE;
        if (handles[i] == request_sent->handle) {
            status_set(status, &empty_receipt);
            handles[i] = MPI_REQUEST_NULL;
            continue;
        }
        request_t *request = request_of(handles[i]);
        if (!request || !request->is_active || request->is_staged)
            return i;
        request->is_settled = request->is_settled || settle_messages(request, true);
        if (request->error != MPI_SUCCESS)
            return i;
        request_get_status(request, status);
        request_retire(request, &handles[i]);
    }
    return count;
}

int request_cancel(request_t *request)
{
    if (!request->is_active || request->is_settled)
        return MPI_SUCCESS;
    if (request->is_staged)
        return PMPI_Cancel(&request->inner);
    cancel_messages(request);
    return MPI_SUCCESS;
}

bool request_must_unpack(const request_t *request)
{
    if (request->rounds)
        return true;
    if (request->is_staged)
        return staged_has_result(&request->staged);
    for (int i = 0; i < request->message_count; i++)
        if (request->messages[i].mode == MODE_RECEIVE && request->messages[i].pack_buf.at)
            return true;
    return false;
}

uint64_t request_copied_bytes(const request_t *request)
{
    uint64_t bytes = 0;
    for (int i = 0; request->is_staged && i < SIDES; i++)
        if (request->staged.shadows[i].pack_buf.at)
            bytes += request->staged.shadows[i].view.bytes;
    for (int i = 0; i < request->message_count; i++)
        if (request->messages[i].pack_buf.at)
            bytes += request->messages[i].view.bytes;
    return bytes;
}

/* Finalising ----------------------------------------------------------------------------------- */

static bool has_passed(void *barrier)
{
    int is_done = 0;
    return PMPI_Test(barrier, &is_done, MPI_STATUS_IGNORE) != MPI_SUCCESS || is_done;
}

/* Once every rank is here, no receive will be posted any more. */
static void await_all_ranks(void)
{
    MPI_Request barrier = MPI_REQUEST_NULL;
    PMPI_Ibarrier(MPI_COMM_WORLD, &barrier);
    for (weir_backoff_t backoff = {0}; !has_passed(&barrier); weir_backoff(&backoff))
        weir_ext_poll();
}

/* What has been matched is delivered, and the rest is cancelled. */
static void wind_up(request_t *request)
{
    if (request->is_used && request->is_active && !request->is_staged) {
        if (request->rounds)
            request->rounds->wants_cancelling = true;
        request_cancel(request);
        request_settle(request, true);
    }
}

static void for_each_request(void (*visit)(request_t *request))
{
    for (size_t i = 0; i < WEIR_COUNT_OF(request_buckets); i++)
        for (request_t *request = request_buckets[i], *next; request; request = next) {
            next = request->next_in_bucket;
            visit(request);
        }
}

/* The MPI may yet use the shadows of a staged call that is under way. */
static void discard(request_t *request)
{
    PMPI_Request_free(&(MPI_Request){request->handle});
    if (request->is_used && request->is_active && !request->is_settled)
        return;
    if (request->is_used)
        release_parts(request);
    weir_list_remove(&request->link);
    free(request->array);
    free(request);
}

void requests_wind_up(void)
{
    await_all_ranks();
    for_each_request(wind_up);
    abandoned_for_each(wind_up);
    await_all_ranks();
    abandoned_scan_all();
}

void requests_stop(void)
{
    abandoned_scan_all();
    request_sent = NULL;
    for_each_request(discard);
    memset(request_buckets, 0, sizeof request_buckets);
}
