/* Nonblocking copies of a communicator. Weir's copy is made by messages on the original. */
#include "collective/collective.h"

static int add_context(request_t *request, int peer, int index, message_mode_t mode)
{
    static const uint32_t none;
    comm_t *comm = request->comm;
    const bool sends = mode != MODE_RECEIVE;
    const uint32_t *context =
        request->copy.weir
            ? weir_ext_comm_context(request->copy.weir, sends ? comm->rank : peer, index)
        : sends ? &none
                : &request->copy.unused;
    message_t *message = &request->messages[request->message_count++];
    TRY(message_open(request->call, comm,
                     &(transfer_t){mode, context, sizeof *context, MPI_BYTE, peer, 0, NULL},
                     message));
    message->is_internal = true;
    return MPI_SUCCESS;
}

/* Receives first: a peer may use its copy as soon as it has this rank's contexts. */
static int exchange_contexts(request_t *request)
{
    const comm_t *comm = request->comm;
    const message_mode_t modes[] = {MODE_RECEIVE, MODE_STANDARD};
    TRY(request_reserve(request, WEIR_COUNT_OF(modes) * WEIR_EXT_CONTEXTS * comm->size));
    for (size_t i = 0; i < WEIR_COUNT_OF(modes); i++)
        for (int peer = 0; peer < comm->size; peer++)
            for (int index = 0; peer != comm->rank && index < WEIR_EXT_CONTEXTS; index++) {
                TRY(add_context(request, peer, index, modes[i]));
                TRY(message_start(&request->messages[request->message_count - 1], false));
            }
    return MPI_SUCCESS;
}

static int begin(const char *call, comm_t *comm, MPI_Comm made, MPI_Request *handle)
{
    request_t *request = NULL;
    TRY(request_create(call, comm, &request));
    request->staged = (staged_t){.call = call, .comm = comm};
    request->is_staged = request->is_active = request->is_copy = true;
    request->copy.mpi = made;
    request->inner = *handle;
    *handle = request->handle;
    if (weir_ext_comm_begin_copy(comm->weir, &request->copy.weir) != WEIR_OK)
        comm_log_staging();
    return exchange_contexts(request);
}

static int follow(const char *call, MPI_Comm mpi, MPI_Comm made, MPI_Request *handle)
{
    comm_t *comm = comm_of(mpi);
    if (!comm || !comm->weir || comm->size > MOST_PAIRWISE_RANKS)
        return MPI_SUCCESS;
    return error_raise(call, mpi, begin(call, comm, made, handle));
}

int MPI_Comm_idup(MPI_Comm comm, MPI_Comm *made, MPI_Request *request)
{
    TRY(PMPI_Comm_idup(comm, made, request));
    return follow(__func__, comm, *made, request);
}

#if HAS_MPI_4_CALLS
int MPI_Comm_idup_with_info(MPI_Comm comm, MPI_Info info, MPI_Comm *made, MPI_Request *request)
{
    TRY(PMPI_Comm_idup_with_info(comm, info, made, request));
    return follow(__func__, comm, *made, request);
}
#endif
