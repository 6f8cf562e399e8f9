/* Starting, awaiting, testing, cancelling and freeing requests, the layer's and the MPI's mixed. */
#include "request.h"

/* One call of the program's. */
typedef struct {
    const char *name;
    uint64_t began;
    int count;
    MPI_Request *handles;
    MPI_Status *statuses; /* NULL if they are ignored */

    int error; /* the first among the layer's requests */
    bool has_raised;
    comm_t *failed_comm; /* held */
    bool has_foreign;    /* requests of the MPI's own, once each has been settled */
} call_t;

static call_t begin(const char *name, int count, MPI_Request *handles, MPI_Status *statuses,
                    const MPI_Status *ignored)
{
    return (call_t){.name = name,
                    .began = layer_clock(),
                    .count = handles && layer.is_on ? count : 0,
                    .handles = handles,
                    .statuses = statuses == ignored ? NULL : statuses};
}

static int end(call_t *call, int result)
{
    requests_reap();
    if (call->began)
        weir_profile_count_since(call->began, (weir_sample_t){.operation = call->name});
    if (call->error == MPI_SUCCESS)
        return result;
    if (!call->has_raised && result == MPI_SUCCESS)
        comm_raise(call->name, call->failed_comm, call->error);
    comm_release(call->failed_comm);
    return call->error;
}

/* For the calls that have a status for each request. */
static int end_with_statuses(call_t *call, int result)
{
    if (call->error != MPI_SUCCESS)
        call->error = MPI_ERR_IN_STATUS;
    return end(call, result);
}

static request_t *active_at(const call_t *call, int index)
{
    request_t *request = request_of(call->handles[index]);
    return request && request->is_active ? request : NULL;
}

static bool is_foreign(MPI_Request handle)
{
    return handle != MPI_REQUEST_NULL && !request_of(handle);
}

typedef struct {
    int active, staged, foreign;
} request_counts_t;

static request_counts_t count_requests(const call_t *call)
{
    request_counts_t counts = {0};
    for (int i = 0; i < call->count; i++) {
        const request_t *request = request_of(call->handles[i]);
        counts.active += request && request->is_active;
        counts.staged += request && request->is_active && request->is_staged;
        counts.foreign += !request && call->handles[i] != MPI_REQUEST_NULL;
    }
    return counts;
}

static void note_error(call_t *call, const request_t *request)
{
    if (request->error == MPI_SUCCESS || call->error != MPI_SUCCESS)
        return;
    call->error = request->error;
    call->has_raised = request->has_raised;
    if (!request->has_raised)
        error_remember(request->error);
    call->failed_comm = request->comm;
    comm_hold(request->comm);
}

/* Hands the program a settled request, with its status at index `slot`. */
static inline void deliver(call_t *call, int index, int slot, bool sets_error)
{
    request_t *request = request_of(call->handles[index]);
    note_error(call, request);
    if (call->statuses)
        request_get_status(request, &call->statuses[slot]);
    if (call->statuses && sets_error)
        call->statuses[slot].MPI_ERROR = request->error;
    request_retire(request, &call->handles[index]);
}

static inline bool settle(call_t *call, request_t *request, bool waits)
{
    if (!request_settle(request, waits))
        return false;
    note_error(call, request);
    return true;
}

/* Returns how many of the layer's requests are settled. */
static int settle_each(call_t *call, bool waits)
{
    int settled = 0;
    bool has_staged = false;
    /* Weir's requests first: Weir's wait advances the MPI too, but the MPI's wait leaves Weir to
     * the slower progress thread. */
    for (int i = 0; i < call->count; i++) {
        request_t *request = request_of(call->handles[i]);
        if (!request)
            call->has_foreign |= call->handles[i] != MPI_REQUEST_NULL;
        else if (request->is_staged)
            has_staged = true;
        else if (request->is_active)
            settled += settle(call, request, waits);
    }
    for (int i = 0; has_staged && i < call->count; i++) {
        request_t *request = active_at(call, i);
        settled += request && request->is_staged && settle(call, request, waits);
    }
    return settled;
}

/* A wait for any of several requests. Once it has grown long, Weir's watchdog tracks them all. */
typedef struct {
    const call_t *call;
    weir_backoff_t backoff;
    unsigned polls;
    bool is_watched;
} any_wait_t;

enum { POLLS_BEFORE_WATCHING = 512 };

static bool is_to_be_watched(any_wait_t *wait)
{
    return !wait->is_watched && ++wait->polls > POLLS_BEFORE_WATCHING;
}

static void watch_each(const call_t *call, bool is_watched)
{
    for (int i = 0; i < call->count; i++)
        if (active_at(call, i))
            request_watch(active_at(call, i), is_watched);
}

static bool is_pause_over(void *arg)
{
    any_wait_t *wait = arg;
    for (int i = 0; i < wait->call->count; i++) {
        const request_t *request = active_at(wait->call, i);
        if (request && request_messages_are_complete(request))
            return true;
    }
    return is_to_be_watched(wait);
}

/* Between two tests. */
static void pause_for_any(any_wait_t *wait)
{
    if (is_to_be_watched(wait)) {
        watch_each(wait->call, true);
        wait->is_watched = true;
    }
    const request_counts_t counts = count_requests(wait->call);
    if (counts.foreign || counts.staged)
        weir_backoff(&wait->backoff);
    else
        weir_ext_await(is_pause_over, wait);
}

static void end_any_wait(const any_wait_t *wait)
{
    if (wait->is_watched)
        watch_each(wait->call, false);
}

/* All ------------------------------------------------------------------------------------------ */

/* `result` is the MPI's for the foreign requests, if it was called. */
static int deliver_all(call_t *call, int result)
{
    bool sets_errors = call->error != MPI_SUCCESS || result != MPI_SUCCESS;
    for (int i = 0; i < call->count; i++) {
        if (active_at(call, i)) {
            deliver(call, i, i, sets_errors);
        } else if (call->statuses && !call->has_foreign) {
            status_set(&call->statuses[i], &empty_receipt);
            call->statuses[i].MPI_ERROR = MPI_SUCCESS;
        } else if (call->statuses && sets_errors && result == MPI_SUCCESS) {
            call->statuses[i].MPI_ERROR = MPI_SUCCESS;
        }
    }
    return end_with_statuses(call, result);
}

static int wait_all(call_t *call, int count, MPI_Status *statuses)
{
    if (!settle_each(call, true))
        return end(call, PMPI_Waitall(count, call->handles, statuses));
    return deliver_all(call, call->has_foreign ? PMPI_Waitall(count, call->handles, statuses)
                                               : MPI_SUCCESS);
}

int MPI_Waitall(int count, MPI_Request requests[], MPI_Status *statuses)
{
    call_t call = begin(__func__, count, requests, statuses, MPI_STATUSES_IGNORE);
    const int done = call.count > 0 ? requests_conclude(count, requests, call.statuses) : 0;
    if (!done)
        return wait_all(&call, count, statuses);
    if (done == count)
        return end(&call, MPI_SUCCESS);
    call.count -= done;
    call.handles += done;
    if (!call.statuses)
        return wait_all(&call, call.count, statuses);
    call.statuses += done;
    const int result = wait_all(&call, call.count, call.statuses);
    for (int i = 0; result != MPI_SUCCESS && i < done; i++)
        statuses[i].MPI_ERROR = MPI_SUCCESS;
    return result;
}

static int end_unfinished(call_t *call)
{
    comm_release(call->failed_comm);
    call->error = MPI_SUCCESS;
    progress_poke_mpi();
    return end(call, MPI_SUCCESS);
}

int MPI_Testall(int count, MPI_Request requests[], int *flag, MPI_Status *statuses)
{
    call_t call = begin(__func__, count, requests, statuses, MPI_STATUSES_IGNORE);
    const request_counts_t counts = count_requests(&call);
    if (!counts.active || !flag)
        return end(&call, PMPI_Testall(count, requests, flag, statuses));
    weir_ext_poll();
    *flag = settle_each(&call, false) == counts.active;
    int result =
        *flag && counts.foreign ? PMPI_Testall(count, requests, flag, statuses) : MPI_SUCCESS;
    if (!*flag && result == MPI_SUCCESS)
        return end_unfinished(&call);
    return deliver_all(&call, result);
}

/* One ------------------------------------------------------------------------------------------ */

int MPI_Wait(MPI_Request *request, MPI_Status *status)
{
    call_t call = begin(__func__, 1, request, status, MPI_STATUS_IGNORE);
    if (call.count && requests_conclude(1, request, call.statuses))
        return end(&call, MPI_SUCCESS);
    if (!settle_each(&call, true))
        return end(&call, PMPI_Wait(request, status));
    deliver(&call, 0, 0, false);
    return end(&call, MPI_SUCCESS);
}

int MPI_Test(MPI_Request *request, int *flag, MPI_Status *status)
{
    call_t call = begin(__func__, 1, request, status, MPI_STATUS_IGNORE);
    if (!call.count || !active_at(&call, 0) || !flag)
        return end(&call, PMPI_Test(request, flag, status));
    weir_ext_poll();
    *flag = settle_each(&call, false);
    if (!*flag)
        return end_unfinished(&call);
    deliver(&call, 0, 0, false);
    return end(&call, MPI_SUCCESS);
}

/* Any ------------------------------------------------------------------------------------------ */

/* Some request of the layer's is active. */
static int test_any(call_t *call, int *index, int *flag, MPI_Status *status)
{
    bool has_foreign = false;
    weir_ext_poll();
    for (int i = 0; i < call->count; i++) {
        has_foreign |= is_foreign(call->handles[i]);
        if (active_at(call, i) && request_settle(active_at(call, i), false)) {
            deliver(call, i, 0, false);
            *index = i;
            *flag = true;
            return MPI_SUCCESS;
        }
    }
    *index = MPI_UNDEFINED;
    int result =
        has_foreign ? PMPI_Testany(call->count, call->handles, index, flag, status) : MPI_SUCCESS;
    *flag = *index != MPI_UNDEFINED;
    if (!*flag)
        progress_poke_mpi();
    return result;
}

int MPI_Testany(int count, MPI_Request requests[], int *index, int *flag, MPI_Status *status)
{
    call_t call = begin(__func__, count, requests, status, MPI_STATUS_IGNORE);
    if (!count_requests(&call).active || !index || !flag)
        return end(&call, PMPI_Testany(count, requests, index, flag, status));
    return end(&call, test_any(&call, index, flag, status));
}

int MPI_Waitany(int count, MPI_Request requests[], int *index, MPI_Status *status)
{
    call_t call = begin(__func__, count, requests, status, MPI_STATUS_IGNORE);
    if (!count_requests(&call).active || !index)
        return end(&call, PMPI_Waitany(count, requests, index, status));
    any_wait_t wait = {.call = &call};
    int flag = 0;
    int result = MPI_SUCCESS;
    while ((result = test_any(&call, index, &flag, status)) == MPI_SUCCESS && !flag)
        pause_for_any(&wait);
    end_any_wait(&wait);
    return end(&call, result);
}

/* Some ----------------------------------------------------------------------------------------- */

/* Some request of the layer's is active. */
static int test_some(call_t *call, int *done, int *indices, MPI_Status *statuses)
{
    int result = MPI_SUCCESS;
    *done = 0;
    if (count_requests(call).foreign)
        result = PMPI_Testsome(call->count, call->handles, done, indices, statuses);
    if (*done == MPI_UNDEFINED)
        *done = 0;
    weir_ext_poll();
    settle_each(call, false);
    bool sets_errors = call->error != MPI_SUCCESS || result != MPI_SUCCESS;
    for (int slot = 0; call->statuses && sets_errors && !result && slot < *done; slot++)
        call->statuses[slot].MPI_ERROR = MPI_SUCCESS;
    for (int i = 0; i < call->count; i++)
        if (active_at(call, i) && active_at(call, i)->is_settled) {
            deliver(call, i, *done, sets_errors);
            indices[(*done)++] = i;
        }
    if (!*done)
        progress_poke_mpi();
    return result;
}

int MPI_Testsome(int count, MPI_Request requests[], int *done, int indices[], MPI_Status *statuses)
{
    call_t call = begin(__func__, count, requests, statuses, MPI_STATUSES_IGNORE);
    if (!count_requests(&call).active || !done || !indices)
        return end(&call, PMPI_Testsome(count, requests, done, indices, statuses));
    return end_with_statuses(&call, test_some(&call, done, indices, statuses));
}

int MPI_Waitsome(int count, MPI_Request requests[], int *done, int indices[], MPI_Status *statuses)
{
    call_t call = begin(__func__, count, requests, statuses, MPI_STATUSES_IGNORE);
    if (!count_requests(&call).active || !done || !indices)
        return end(&call, PMPI_Waitsome(count, requests, done, indices, statuses));
    any_wait_t wait = {.call = &call};
    int result = MPI_SUCCESS;
    while ((result = test_some(&call, done, indices, statuses)) == MPI_SUCCESS && !*done)
        pause_for_any(&wait);
    end_any_wait(&wait);
    return end_with_statuses(&call, result);
}

/* The rest ------------------------------------------------------------------------------------- */

static int start(const char *call, MPI_Request *handle)
{
    request_t *request = handle ? request_of(*handle) : NULL;
    if (!request)
        return PMPI_Start(handle);
    if (!request->is_persistent || request->is_active)
        return comm_raise(call, request->comm,
                          fail(MPI_ERR_REQUEST, "the request is active, or not persistent"));
    int error = request_start(request);
    return request->has_raised ? error : comm_raise(call, request->comm, error);
}

int MPI_Start(MPI_Request *request)
{
    return start(__func__, request);
}

int MPI_Startall(int count, MPI_Request requests[])
{
    if (!layer.is_on || count <= 0 || !requests)
        return PMPI_Startall(count, requests);
    for (int i = 0; i < count; i++)
        TRY(start(__func__, &requests[i]));
    return MPI_SUCCESS;
}

int MPI_Cancel(MPI_Request *request)
{
    request_t *own = request ? request_of(*request) : NULL;
    return own ? request_cancel(own) : PMPI_Cancel(request);
}

int MPI_Request_free(MPI_Request *request)
{
    request_t *own = request ? request_of(*request) : NULL;
    if (!own)
        return PMPI_Request_free(request);
    request_abandon(own);
    *request = MPI_REQUEST_NULL;
    return MPI_SUCCESS;
}
