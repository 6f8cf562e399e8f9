/* One-sided and partitioned calls, which take host and managed memory only. */
#include "calls/counts.h"

#define IS_ON_GPU(buffer, count, type) view_is_out_of_reach(buffer, count, type)

/* The MPI makes the call with the buffer as it is. */
static int count_access(const char *call, uint64_t began, const void *buffer, MPI_Count count,
                        MPI_Datatype type, int result)
{
    view_t view;
    if (!began || result != MPI_SUCCESS)
        return result;
    view_open(call, buffer, count, type, &view);
    view_close(&view);
    weir_profile_count_since(
        began, (weir_sample_t){call, "passed through", view.memory.kind, view.bytes, 0});
    return result;
}

#define ACCESS(call, real, parameters, arguments, data, is_refused)                                \
    int call(UNWRAP parameters)                                                                    \
    {                                                                                              \
        const uint64_t began = layer_clock();                                                      \
        if (layer.is_on && (IS_ON_GPU data || (is_refused)))                                       \
            return error_raise_on_window(__func__, win, error_of_refusal(__func__));               \
        return count_access(__func__, began, UNWRAP data, real(UNWRAP arguments));                 \
    }

#define WITH_AND_WITHOUT_REQUEST(name, with_request, parameters, arguments, data, is_refused)      \
    ACCESS(CALL(name), REAL(name), (UNWRAP parameters, MPI_Win win), (UNWRAP arguments, win),      \
           data, is_refused)                                                                       \
    ACCESS(CALL(with_request), REAL(with_request),                                                 \
           (UNWRAP parameters, MPI_Win win, MPI_Request * request),                                \
           (UNWRAP arguments, win, request), data, is_refused)

/* clang-format off */
#define TARGET int rank, MPI_Aint offset, count_t target_count, MPI_Datatype target_type
#define AT_TARGET rank, offset, target_count, target_type

WITH_AND_WITHOUT_REQUEST(Put, Rput, (const void *buf, count_t count, MPI_Datatype type, TARGET),
                         (buf, count, type, AT_TARGET), (buf, count, type), false)
WITH_AND_WITHOUT_REQUEST(Get, Rget, (void *buf, count_t count, MPI_Datatype type, TARGET),
                         (buf, count, type, AT_TARGET), (buf, count, type), false)
WITH_AND_WITHOUT_REQUEST(Accumulate, Raccumulate,
                         (const void *buf, count_t count, MPI_Datatype type, TARGET, MPI_Op op),
                         (buf, count, type, AT_TARGET, op), (buf, count, type), false)
WITH_AND_WITHOUT_REQUEST(Get_accumulate, Rget_accumulate,
                         (const void *buf, count_t count, MPI_Datatype type, void *old,
                          count_t old_count, MPI_Datatype old_type, TARGET, MPI_Op op),
                         (buf, count, type, old, old_count, old_type, AT_TARGET, op),
                         (old, old_count, old_type),
                         op != MPI_NO_OP && IS_ON_GPU(buf, count, type))

#ifndef LARGE_COUNTS
ACCESS(MPI_Fetch_and_op, PMPI_Fetch_and_op,
       (const void *buf, void *old, MPI_Datatype type, int rank, MPI_Aint offset, MPI_Op op,
        MPI_Win win),
       (buf, old, type, rank, offset, op, win), (old, 1, type),
       op != MPI_NO_OP && IS_ON_GPU(buf, 1, type))
ACCESS(MPI_Compare_and_swap, PMPI_Compare_and_swap,
       (const void *buf, const void *expected, void *old, MPI_Datatype type, int rank,
        MPI_Aint offset, MPI_Win win),
       (buf, expected, old, type, rank, offset, win), (old, 1, type),
       IS_ON_GPU(buf, 1, type) || IS_ON_GPU(expected, 1, type))
/* clang-format on */

int MPI_Win_attach(MPI_Win win, void *base, MPI_Aint size)
{
    if (layer.is_on && IS_ON_GPU(base, size, MPI_BYTE))
        return error_raise_on_window(__func__, win, error_of_refusal(__func__));
    return PMPI_Win_attach(win, base, size);
}

#if MPI_VERSION >= 4
#define PARTITIONED(name, qualifier)                                                               \
    int MPI_##name(qualifier void *buf, int partitions, MPI_Count count, MPI_Datatype type,        \
                   int peer, int tag, MPI_Comm comm, MPI_Info info, MPI_Request *request)          \
    {                                                                                              \
        if (layer.is_on && IS_ON_GPU(buf, partitions * count, type))                               \
            return error_raise(__func__, comm, error_of_refusal(__func__));                        \
        return PMPI_##name(buf, partitions, count, type, peer, tag, comm, info, request);          \
    }

PARTITIONED(Psend_init, const)
PARTITIONED(Precv_init, )
#endif
#endif

/* A refusal fails on all ranks, or the others would wait for ever. */
int CALL(Win_create)(void *base, MPI_Aint size, displacement_t unit, MPI_Info info, MPI_Comm comm,
                     MPI_Win *win)
{
    const comm_t *own = comm_of(comm);
    int is_refused = own && IS_ON_GPU(base, size, MPI_BYTE);
    if (own && comm_is_all_layered(own))
        TRY(PMPI_Allreduce(MPI_IN_PLACE, &is_refused, 1, MPI_INT, MPI_LOR, comm));
    if (is_refused)
        return error_raise(__func__, comm, error_of_refusal(__func__));
    return REAL(Win_create)(base, size, unit, info, comm, win);
}
