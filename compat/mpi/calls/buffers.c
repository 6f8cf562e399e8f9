/* Attaching, flushing and detaching the buffers of buffered sends. */
#include "buffered.h"
#include "calls/counts.h"

static bool is_automatic(const void *buffer)
{
#if HAS_MPI_4_1
    return buffer == MPI_BUFFER_AUTOMATIC;
#else
    return (void)buffer, false;
#endif
}

static uint64_t room_of(const void *buffer, MPI_Count size)
{
    return is_automatic(buffer) ? (uint64_t)1 << 50 : (uint64_t)size;
}

static int check_reach(const char *call, MPI_Comm comm, const void *buffer, MPI_Count size)
{
    return layer.is_on && !is_automatic(buffer) && view_is_out_of_reach(buffer, size, MPI_BYTE)
               ? error_raise(call, comm, error_of_refusal(call, ""))
               : MPI_SUCCESS;
}

static void flush(attached_t *attached)
{
    if (attached)
        backlog_is_past(&attached->copies, attached->copies.added, true);
}

/* `attached` is NULL if the layer is off, or the communicator is not valid. */
#define ATTACH_AND_DETACH(attach, detach, parameter, argument, comm, attached)                     \
    int CALL(attach)(UNWRAP parameter void *buffer, count_t size)                                  \
    {                                                                                              \
        TRY(check_reach(__func__, comm, buffer, size));                                            \
        TRY(REAL(attach)(UNWRAP argument buffer, size));                                           \
        attached_t *own = attached;                                                                \
        if (own)                                                                                   \
            own->bytes += room_of(buffer, size);                                                   \
        return MPI_SUCCESS;                                                                        \
    }                                                                                              \
    int CALL(detach)(UNWRAP parameter void *buffer, count_t *size)                                 \
    {                                                                                              \
        attached_t *own = attached;                                                                \
        flush(own);                                                                                \
        TRY(REAL(detach)(UNWRAP argument buffer, size));                                           \
        if (own)                                                                                   \
            own->bytes -= weir_min(own->bytes, room_of(*(void **)buffer, *size));                  \
        return MPI_SUCCESS;                                                                        \
    }

ATTACH_AND_DETACH(Buffer_attach, Buffer_detach, (), (), MPI_COMM_NULL, &attached_to_process)

#if HAS_MPI_4_1
static attached_t *attached_to(comm_t *comm)
{
    return comm ? &comm->attached : NULL;
}

/* clang-format off */
ATTACH_AND_DETACH(Comm_attach_buffer, Comm_detach_buffer, (MPI_Comm comm,), (comm,), comm,
                  attached_to(comm_of(comm)))
ATTACH_AND_DETACH(Session_attach_buffer, Session_detach_buffer, (MPI_Session session,), (session,),
                  MPI_COMM_NULL, &attached_to_sessions)
/* clang-format on */

#ifndef LARGE_COUNTS
int MPI_Buffer_flush(void)
{
    flush(&attached_to_process);
    return PMPI_Buffer_flush();
}

int MPI_Comm_flush_buffer(MPI_Comm comm)
{
    flush(attached_to(comm_of(comm)));
    return PMPI_Comm_flush_buffer(comm);
}

int MPI_Session_flush_buffer(MPI_Session session)
{
    flush(&attached_to_sessions);
    return PMPI_Session_flush_buffer(session);
}

/* Has the MPI's request wait for the layer's copies too. */
static int flush_later(const char *call, comm_t *comm, attached_t *attached, MPI_Request *handle)
{
    request_t *request = NULL;
    if (!attached || backlog_is_past(&attached->copies, attached->copies.added, false))
        return MPI_SUCCESS;
    TRY(comm_raise(call, comm, request_create(call, comm, &request)));
    request->staged = (staged_t){.call = call, .comm = comm};
    request->is_staged = request->is_active = true;
    request->flushed = &attached->copies;
    request->flushed_count = attached->copies.added;
    request->inner = *handle;
    *handle = request->handle;
    return MPI_SUCCESS;
}

int MPI_Buffer_iflush(MPI_Request *request)
{
    TRY(PMPI_Buffer_iflush(request));
    return flush_later(__func__, NULL, &attached_to_process, request);
}

int MPI_Comm_iflush_buffer(MPI_Comm comm, MPI_Request *request)
{
    TRY(PMPI_Comm_iflush_buffer(comm, request));
    return flush_later(__func__, comm_of(comm), attached_to(comm_of(comm)), request);
}

int MPI_Session_iflush_buffer(MPI_Session session, MPI_Request *request)
{
    TRY(PMPI_Session_iflush_buffer(session, request));
    return flush_later(__func__, NULL, &attached_to_sessions, request);
}
#endif
#endif
