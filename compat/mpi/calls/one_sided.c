/* Puts, gets, accumulates and atomic operations. */
#include "calls/counts.h"
#include "rma/access.h"

#define ON_GPU(buffer, count, type) view_is_out_of_reach(buffer, count, type)

/* `fields` are those of access_t. All three lists are in parentheses. */
#define ACCESS(name, real, parameters, arguments, has_gpu_buffer, fields)                          \
    int name(UNWRAP parameters)                                                                    \
    {                                                                                              \
        if (!layer.is_on || !(layer.is_profiled || gpu_window_of(win) || (has_gpu_buffer)))        \
            return real(UNWRAP arguments);                                                         \
        access_t access = {                                                                        \
            .call = __func__, .rank = rank, .displacement = offset, .win = win, UNWRAP fields};    \
        TRY(access_begin(&access));                                                                \
        return access.is_done ? MPI_SUCCESS : access_end(&access, real(UNWRAP arguments));         \
    }

#define WITH_AND_WITHOUT_REQUEST(name, with_request, parameters, arguments, has_gpu_buffer,        \
                                 fields)                                                           \
    ACCESS(CALL(name), REAL(name), (UNWRAP parameters, MPI_Win win), (UNWRAP arguments, win),      \
           has_gpu_buffer, (UNWRAP fields, .count = target_count, .type = target_type))            \
    ACCESS(CALL(with_request), REAL(with_request),                                                 \
           (UNWRAP parameters, MPI_Win win, MPI_Request * request),                                \
           (UNWRAP arguments, win, request), has_gpu_buffer,                                       \
           (UNWRAP fields, .count = target_count, .type = target_type, .request = request))

/* clang-format off */
#define TARGET int rank, MPI_Aint offset, count_t target_count, MPI_Datatype target_type
#define AT_TARGET rank, offset, target_count, target_type
#define OPERAND(count) SIDE(buf, count, type, op == MPI_NO_OP ? 0 : READS)

WITH_AND_WITHOUT_REQUEST(Put, Rput, (const void *buf, count_t count, MPI_Datatype type, TARGET),
                         (buf, count, type, AT_TARGET), ON_GPU(buf, count, type),
                         (.kind = ACCESS_PUT, .sides = {SIDE(buf, count, type, READS)}))
WITH_AND_WITHOUT_REQUEST(Get, Rget, (void *buf, count_t count, MPI_Datatype type, TARGET),
                         (buf, count, type, AT_TARGET), ON_GPU(buf, count, type),
                         (.kind = ACCESS_GET, .sides = {[RESULT] = SIDE(buf, count, type, WRITES)}))
WITH_AND_WITHOUT_REQUEST(Accumulate, Raccumulate,
                         (const void *buf, count_t count, MPI_Datatype type, TARGET, MPI_Op op),
                         (buf, count, type, AT_TARGET, op), ON_GPU(buf, count, type),
                         (.kind = ACCESS_ACCUMULATE, .op = op,
                          .sides = {SIDE(buf, count, type, READS)}))
WITH_AND_WITHOUT_REQUEST(Get_accumulate, Rget_accumulate,
                         (const void *buf, count_t count, MPI_Datatype type, void *old,
                          count_t old_count, MPI_Datatype old_type, TARGET, MPI_Op op),
                         (buf, count, type, old, old_count, old_type, AT_TARGET, op),
                         ON_GPU(old, old_count, old_type) ||
                             (op != MPI_NO_OP && ON_GPU(buf, count, type)),
                         (.kind = ACCESS_ACCUMULATE, .op = op,
                          .sides = {OPERAND(count), SIDE(old, old_count, old_type, WRITES)}))

#ifndef LARGE_COUNTS
ACCESS(MPI_Fetch_and_op, PMPI_Fetch_and_op,
       (const void *buf, void *old, MPI_Datatype type, int rank, MPI_Aint offset, MPI_Op op,
        MPI_Win win),
       (buf, old, type, rank, offset, op, win),
       ON_GPU(old, 1, type) || (op != MPI_NO_OP && ON_GPU(buf, 1, type)),
       (.kind = ACCESS_ACCUMULATE, .op = op, .count = 1, .type = type,
        .sides = {OPERAND(1), SIDE(old, 1, type, WRITES)}))
ACCESS(MPI_Compare_and_swap, PMPI_Compare_and_swap,
       (const void *buf, const void *expected, void *old, MPI_Datatype type, int rank,
        MPI_Aint offset, MPI_Win win),
       (buf, expected, old, type, rank, offset, win),
       ON_GPU(old, 1, type) || ON_GPU(buf, 1, type) || ON_GPU(expected, 1, type),
       (.kind = ACCESS_SWAP, .count = 1, .type = type,
        .sides = {SIDE(buf, 1, type, READS), SIDE(old, 1, type, WRITES),
                  SIDE(expected, 1, type, READS)}))
#endif
/* clang-format on */
