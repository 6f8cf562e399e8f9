/* Asking whether requests are complete, without ending them. */
#include "request.h"

typedef enum { INACTIVE, PENDING, COMPLETE } state_t;

/* One call of the program's. */
typedef struct {
    const char *name;
    uint64_t began;
    int error; /* the first */
} query_t;

static query_t begin(const char *name)
{
    const query_t query = {name, layer_clock(), MPI_SUCCESS};
    if (layer.uses_weir)
        weir_ext_poll();
    return query;
}

static int end(const query_t *query, bool has_found)
{
    if (!has_found)
        progress_poke_mpi();
    requests_reap();
    if (query->began)
        weir_profile_count_since(query->began, (weir_sample_t){.operation = query->name});
    return query->error;
}

/* Fills the status of a complete request, and returns its error. */
static int look_at_own(const query_t *query, request_t *request, int *flag, MPI_Status *status)
{
    *flag = request_settle(request, false);
    if (!*flag)
        return MPI_SUCCESS;
    request_get_status(request, status);
    return request->has_raised ? request->error
                               : comm_raise(query->name, request->comm, request->error);
}

int MPI_Request_get_status(MPI_Request request, int *flag, MPI_Status *status)
{
    request_t *own = request_of(request);
    const bool is_active = own && own->is_active && flag;
    query_t query = is_active ? begin(__func__) : (query_t){__func__, layer_clock(), MPI_SUCCESS};
    query.error = is_active ? look_at_own(&query, own, flag, status)
                            : PMPI_Request_get_status(request, flag, status);
    return end(&query, !is_active || *flag);
}

#if HAS_MPI_4_1
static bool has_active_own(int count, const MPI_Request *handles)
{
    for (int i = 0; handles && i < count; i++)
        if (request_of(handles[i]) && request_of(handles[i])->is_active)
            return true;
    return false;
}

/* Only this form of the MPI's tells an inactive request from a complete one. */
static state_t look_at(query_t *query, MPI_Request handle, MPI_Status *status)
{
    request_t *own = request_of(handle);
    int index = 0;
    int flag = 0;
    const int error = own && own->is_active
                          ? look_at_own(query, own, &flag, status)
                          : PMPI_Request_get_status_any(1, &handle, &index, &flag, status);
    status->MPI_ERROR = error;
    if (query->error == MPI_SUCCESS)
        query->error = error;
    if (error != MPI_SUCCESS)
        return COMPLETE;
    if (!flag)
        return PENDING;
    return index == MPI_UNDEFINED ? INACTIVE : COMPLETE;
}

static int end_with_statuses(const query_t *query, bool has_found)
{
    return end(query, has_found) == MPI_SUCCESS ? MPI_SUCCESS : MPI_ERR_IN_STATUS;
}

int MPI_Request_get_status_all(int count, const MPI_Request requests[], int *flag,
                               MPI_Status *statuses)
{
    if (!has_active_own(count, requests) || !flag)
        return PMPI_Request_get_status_all(count, requests, flag, statuses);
    query_t query = begin(__func__);
    MPI_Status ignored;
    *flag = true;
    for (int i = 0; i < count; i++)
        *flag &= look_at(&query, requests[i],
                         statuses == MPI_STATUSES_IGNORE ? &ignored : &statuses[i]) != PENDING;
    return end_with_statuses(&query, *flag);
}

int MPI_Request_get_status_any(int count, const MPI_Request requests[], int *index, int *flag,
                               MPI_Status *status)
{
    if (!has_active_own(count, requests) || !index || !flag)
        return PMPI_Request_get_status_any(count, requests, index, flag, status);
    query_t query = begin(__func__);
    MPI_Status found;
    int at = 0;
    while (at < count && look_at(&query, requests[at], &found) != COMPLETE)
        at++;
    *flag = at < count;
    *index = *flag ? at : MPI_UNDEFINED;
    if (*flag && status != MPI_STATUS_IGNORE) {
        found.MPI_ERROR = status->MPI_ERROR;
        *status = found;
    }
    return end(&query, *flag);
}

int MPI_Request_get_status_some(int count, const MPI_Request requests[], int *done, int indices[],
                                MPI_Status *statuses)
{
    if (!has_active_own(count, requests) || !done || !indices)
        return PMPI_Request_get_status_some(count, requests, done, indices, statuses);
    query_t query = begin(__func__);
    *done = 0;
    for (int i = 0; i < count; i++) {
        MPI_Status found;
        if (look_at(&query, requests[i], &found) != COMPLETE)
            continue;
        if (statuses != MPI_STATUSES_IGNORE)
            statuses[*done] = found;
        indices[(*done)++] = i;
    }
    return end_with_statuses(&query, *done);
}
#endif

#if HAS_MPIX_ASYNC
/* Callbacks of the MPI's progress call this, so it may not poll. */
int MPIX_Request_is_complete(MPI_Request request)
{
    request_t *own = request_of(request);
    if (!own || !own->is_active)
        return PMPIX_Request_is_complete(request);
    return (!own->is_staged || own->is_settled || PMPIX_Request_is_complete(own->inner)) &&
           request_settle(own, false);
}
#endif
