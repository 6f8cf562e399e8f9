/* Communicators and streams. */
#include "array.h"
#include "error.h"

static weir_status_t create(int mpi, const char *name, weir_comm_t **comm)
{
    const weir_options_t options = {.size = sizeof options, .name = name[0] ? name : NULL};
    const weir_status_t status = weir_f_check_mpi();
    if (status != WEIR_OK)
        return status;
#ifdef MPI_ABI_VERSION /* the standard ABI has no MPI_Comm_f2c */
    return weir_comm_create(MPI_Comm_fromint(mpi), &options, comm);
#else
    return weir_comm_create(MPI_Comm_f2c(mpi), &options, comm);
#endif
}

void weir_f_comm_create(int mpi, const char *name, const CFI_cdesc_t *sample, weir_comm_t **comm,
                        int *ierror)
{
    weir_f_check_descriptors(sample);
    weir_f_end("weir_comm_create",
               weir_f_has_refused() ? WEIR_ERR_UNSUPPORTED : create(mpi, name, comm), ierror);
}

void weir_f_comm_destroy(weir_comm_t **comm, int *ierror)
{
    CALL_AND_CLEAR(weir_comm_destroy, comm);
}

void weir_f_comm_abort(weir_comm_t **comm, int *ierror)
{
    CALL(weir_comm_abort, *comm);
}

void weir_f_comm_error(weir_comm_t **comm, int *ierror)
{
    CALL(weir_comm_error, *comm);
}

void weir_f_comm_rank(weir_comm_t **comm, int *rank, int *ierror)
{
    CALL(weir_comm_rank, *comm, rank);
}

void weir_f_comm_size(weir_comm_t **comm, int *size, int *ierror)
{
    CALL(weir_comm_size, *comm, size);
}

void weir_f_stream_from_cuda(struct CUstream_st *cuda, weir_stream_t **stream, int *ierror)
{
    CALL(weir_stream_from_cuda, cuda, stream);
}

void weir_f_stream_create_host(weir_stream_t **stream, int *ierror)
{
    CALL(weir_stream_create_host, stream);
}

void weir_f_stream_call(weir_stream_t **stream, void (*fn)(void *), void *arg, int *ierror)
{
    CALL(weir_stream_call, *stream, fn, arg);
}

void weir_f_stream_sync(weir_stream_t **stream, int *ierror)
{
    CALL(weir_stream_sync, *stream);
}

void weir_f_stream_destroy(weir_stream_t **stream, int *ierror)
{
    CALL_AND_CLEAR(weir_stream_destroy, stream);
}
