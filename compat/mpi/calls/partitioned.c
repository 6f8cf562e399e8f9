/* Partitioned sends and receives. The MPI makes them on a shadow, and each partition moves between
 * that and the GPU when it is ready or has arrived. */
#include "calls/counts.h"

#if HAS_MPI_4_CALLS
static int open_shadow(staged_t *staged, side_t side, int partitions)
{
    const MPI_Count count = side.count;
    side.blocks = partitions;
    int error = staged_open(staged, SIDES_OF(side));
    if (error == MPI_SUCCESS)
        error = staged_partition(staged, partitions, count, side.type);
    if (error != MPI_SUCCESS)
        staged_close(staged);
    return staged_raise(staged, error);
}

#define INIT(name, qualifier, use)                                                                 \
    int MPI_##name(qualifier void *buf, int partitions, MPI_Count count, MPI_Datatype type,        \
                   int peer, int tag, MPI_Comm comm, MPI_Info info, MPI_Request *request)          \
    {                                                                                              \
        comm_t *own = comm_of(comm);                                                               \
        if (!own || peer == MPI_PROC_NULL || partitions <= 0 ||                                    \
            !view_is_out_of_reach(buf, partitions * count, type))                                  \
            return PMPI_##name(buf, partitions, count, type, peer, tag, comm, info, request);      \
        staged_t staged = {.call = __func__, .comm = own, .sends = (use) == READS, .peer = peer};  \
        TRY(open_shadow(&staged, SIDE(buf, count, type, use), partitions));                        \
        const int result =                                                                         \
            PMPI_##name(buf, partitions, count, type, peer, tag, comm, info, request);             \
        return request_adopt(&staged, result, true, request);                                      \
    }

INIT(Psend_init, const, READS)
INIT(Precv_init, , WRITES)

/* The MPI reports a request that is not partitioned. */
static MPI_Request inner_of(MPI_Request handle)
{
    const request_t *request = request_of(handle);
    return request && request->is_staged ? request->inner : handle;
}

static int move(const char *call, MPI_Request handle, bool sends, int first, int last)
{
    const request_t *request = request_of(handle);
    if (!request || !request->is_staged || !request->staged.partitions || !request->is_active ||
        request->staged.sends != sends)
        return MPI_SUCCESS;
    return comm_raise(call, request->comm, staged_move_partitions(&request->staged, first, last));
}

int MPI_Pready(int partition, MPI_Request request)
{
    TRY(move(__func__, request, true, partition, partition));
    return PMPI_Pready(partition, inner_of(request));
}

int MPI_Pready_range(int first, int last, MPI_Request request)
{
    TRY(move(__func__, request, true, first, last));
    return PMPI_Pready_range(first, last, inner_of(request));
}

#if MPI_VERSION < 4 || (defined(MPICH_NUMVERSION) && MPICH_NUMVERSION < 40003000)
typedef int listed_t;
#else
typedef const int listed_t;
#endif

int MPI_Pready_list(int count, listed_t partitions[], MPI_Request request)
{
    for (int i = 0; partitions && i < count; i++)
        TRY(move(__func__, request, true, partitions[i], partitions[i]));
    return PMPI_Pready_list(count, partitions, inner_of(request));
}

int MPI_Parrived(MPI_Request request, int partition, int *flag)
{
    TRY(PMPI_Parrived(inner_of(request), partition, flag));
    return *flag ? move(__func__, request, false, partition, partition) : MPI_SUCCESS;
}
#endif
