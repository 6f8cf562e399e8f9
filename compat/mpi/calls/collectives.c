/* Every collective, in its blocking, nonblocking and persistent form. */
#include "calls/counts.h"
#include "collective/collective.h"

#define IN_MPI(which, call)                                                                        \
    ((which) != FORM_BLOCKING                        ? (call)                                      \
     : (error = collective_enter_mpi(own, __func__)) ? error_raise(__func__, comm, error)          \
                                                     : collective_leave_mpi(own, call))

#define DEFINE_FORM(function, real, which, handle, parameters, arguments, is_plain, description)   \
    int function parameters                                                                        \
    {                                                                                              \
        comm_t *own = comm_of(comm);                                                               \
        int error = MPI_SUCCESS;                                                                   \
        if (!own)                                                                                  \
            return real arguments;                                                                 \
        const collective_form_t form = (which);                                                    \
        if (collective_may_pass() && (is_plain))                                                   \
            return collective_passed(IN_MPI(which, real arguments));                               \
        collective_t collective = {                                                                \
            .call = __func__, .comm = own, .form = form, .request = (handle), UNWRAP description}; \
        staged_t staged;                                                                           \
        TRY(collective_begin(&collective, &staged));                                               \
        return collective.is_done                                                                  \
                   ? MPI_SUCCESS                                                                   \
                   : collective_end(&collective, &staged, IN_MPI(which, real arguments));          \
    }

/* Parameters and arguments are in parentheses, and each is followed by a comma. `is_plain` is true
 * of small calls on host memory, which go straight to the MPI. */
/* clang-format off */
#define PERSISTENT_AS(function, real, parameters, arguments, is_plain, description)                \
    DEFINE_FORM(function, real, FORM_PERSISTENT, request,                                          \
                (UNWRAP parameters MPI_Comm comm, MPI_Info info, MPI_Request *request),            \
                (UNWRAP arguments comm, info, request), is_plain, description)

#if HAS_MPI_4_CALLS
#define PERSISTENT(name, ...) PERSISTENT_AS(CALL(name##_init), REAL(name##_init), __VA_ARGS__)
#elif defined(OMPI_HAVE_MPI_EXT_PCOLLREQ)
#define PERSISTENT(name, ...) PERSISTENT_AS(MPIX_##name##_init, PMPIX_##name##_init, __VA_ARGS__)
#else
#define PERSISTENT(name, ...)
#endif

#define DEFINE(name, nonblocking, parameters, arguments, is_plain, ...)                            \
    DEFINE_FORM(CALL(name), REAL(name), FORM_BLOCKING, NULL, (UNWRAP parameters MPI_Comm comm),    \
                (UNWRAP arguments comm), is_plain, (__VA_ARGS__))                                  \
    DEFINE_FORM(CALL(nonblocking), REAL(nonblocking), FORM_NONBLOCKING, request,                   \
                (UNWRAP parameters MPI_Comm comm, MPI_Request *request),                           \
                (UNWRAP arguments comm, request), is_plain, (__VA_ARGS__))                         \
    PERSISTENT(name, parameters, arguments, is_plain, (__VA_ARGS__))

/* A buffer whose blocks are alike, vary in their count, or vary in their type too: its parameters,
 * its arguments, its side, and whether it is plain. */
/* NOLINTBEGIN(bugprone-macro-parentheses): these declare parameters */
#define ALIKE(b) void *b, count_t b##_count, MPI_Datatype b##_type,
#define ALIKE_ARGUMENTS(b) b, b##_count, b##_type,
#define ALIKE_SIDE(b) {.argument = &(b), .count = b##_count, .type = b##_type}
#define ALIKE_IS_PLAIN(b) block_is_plain(b, b##_count, b##_type, least_pairwise_bytes(own))

#define VARYING(b) void *b, const count_t b##_counts[], const displacement_t b##_at[],             \
                   MPI_Datatype b##_type,
#define VARYING_ARGUMENTS(b) b, b##_counts, b##_at, b##_type,
#define VARYING_SIDE(b) {.argument = &(b), .type = b##_type, .counts = NUMBERS(b##_counts),        \
                         .displacements = NUMBERS(b##_at)}
#define VARYING_IS_PLAIN(b) false

#define TYPED_WITH(b, offset_t) void *b, const count_t b##_counts[], const offset_t b##_at[],      \
                                const MPI_Datatype b##_types[],
#define TYPED(b) TYPED_WITH(b, displacement_t)
#define TYPED_ARGUMENTS(b) b, b##_counts, b##_at, b##_types,
#define TYPED_SIDE(b) {.argument = &(b), .types = b##_types, .counts = NUMBERS(b##_counts),        \
                       .displacements = NUMBERS(b##_at)}
#define TYPED_IS_PLAIN VARYING_IS_PLAIN

/* NOLINTEND(bugprone-macro-parentheses) */
#define ADDRESSED(b) TYPED_WITH(b, MPI_Aint)
#define ADDRESSED_ARGUMENTS TYPED_ARGUMENTS
#define ADDRESSED_SIDE TYPED_SIDE
#define ADDRESSED_IS_PLAIN TYPED_IS_PLAIN

#define MOVE(name, nonblocking, which, from, to, is_varying)                                       \
    DEFINE(name, nonblocking, (const from(out) to(in)), (from##_ARGUMENTS(out) to##_ARGUMENTS(in)), \
           !is_among_neighbours(which) && to##_IS_PLAIN(in) && from##_IS_PLAIN(out),               \
           .kind = (which), .sides = {from##_SIDE(out), to##_SIDE(in)}, .varies = (is_varying))

#define ROOTED(name, nonblocking, which, from, to, is_varying)                                     \
    DEFINE(name, nonblocking, (const from(out) to(in) int root,),                                  \
           (from##_ARGUMENTS(out) to##_ARGUMENTS(in) root,),                                       \
           to##_IS_PLAIN(in) && from##_IS_PLAIN(out), .kind = (which),                             \
           .sides = {from##_SIDE(out), to##_SIDE(in)}, .varies = (is_varying), .root = root)

#define OPERAND(b) {.argument = &(b), .count = count, .type = type}
#define OPERANDS_ARE_PLAIN(which, blocks)                                                          \
    (operands_are_plain(out, in, count, blocks, type, large_bytes(own)) &&                         \
     (form == FORM_BLOCKING ? needs_no_vote(own, which, (MPI_Count)count * (blocks), type)         \
                            : !progress_must_confine(op)))
#define REDUCTION(name, nonblocking, which)                                                        \
    DEFINE(name, nonblocking,                                                                      \
           (const void *out, void *in, count_t count, MPI_Datatype type, MPI_Op op,),              \
           (out, in, count, type, op,),                                                            \
           OPERANDS_ARE_PLAIN(which, (which) == REDUCE_SCATTER ? own->size : 1),                   \
           .kind = (which), .sides = {OPERAND(out), OPERAND(in)}, .op = &op)

#ifndef LARGE_COUNTS
DEFINE(Barrier, Ibarrier, (), (), true, .kind = BARRIER)
#endif
DEFINE(Bcast, Ibcast, (ALIKE(data) int root,), (ALIKE_ARGUMENTS(data) root,),
       form != FORM_BLOCKING ? ALIKE_IS_PLAIN(data)
                             : block_is_plain(data, data_count, data_type, large_bytes(own)) &&
                                   needs_no_vote(own, BCAST, data_count, data_type),
       .kind = BCAST, .sides = {ALIKE_SIDE(data)}, .root = root)

ROOTED(Gather, Igather, GATHER, ALIKE, ALIKE, false)
ROOTED(Gatherv, Igatherv, GATHER, ALIKE, VARYING, true)
ROOTED(Scatter, Iscatter, SCATTER, ALIKE, ALIKE, false)
ROOTED(Scatterv, Iscatterv, SCATTER, VARYING, ALIKE, true)

MOVE(Allgather, Iallgather, ALLGATHER, ALIKE, ALIKE, false)
MOVE(Allgatherv, Iallgatherv, ALLGATHER, ALIKE, VARYING, true)
MOVE(Alltoall, Ialltoall, ALLTOALL, ALIKE, ALIKE, false)
MOVE(Alltoallv, Ialltoallv, ALLTOALL, VARYING, VARYING, true)
MOVE(Alltoallw, Ialltoallw, ALLTOALL, TYPED, TYPED, true)
MOVE(Neighbor_allgather, Ineighbor_allgather, NEIGHBOR_ALLGATHER, ALIKE, ALIKE, false)
MOVE(Neighbor_allgatherv, Ineighbor_allgatherv, NEIGHBOR_ALLGATHER, ALIKE, VARYING, true)
MOVE(Neighbor_alltoall, Ineighbor_alltoall, NEIGHBOR_ALLTOALL, ALIKE, ALIKE, false)
MOVE(Neighbor_alltoallv, Ineighbor_alltoallv, NEIGHBOR_ALLTOALL, VARYING, VARYING, true)
MOVE(Neighbor_alltoallw, Ineighbor_alltoallw, NEIGHBOR_ALLTOALL, ADDRESSED, ADDRESSED, true)

REDUCTION(Allreduce, Iallreduce, ALLREDUCE)
REDUCTION(Scan, Iscan, SCAN)
REDUCTION(Exscan, Iexscan, EXSCAN)
REDUCTION(Reduce_scatter_block, Ireduce_scatter_block, REDUCE_SCATTER)

DEFINE(Reduce, Ireduce,
       (const void *out, void *in, count_t count, MPI_Datatype type, MPI_Op op, int root,),
       (out, in, count, type, op, root,), OPERANDS_ARE_PLAIN(REDUCE, 1),
       .kind = REDUCE, .sides = {OPERAND(out), OPERAND(in)}, .op = &op, .root = root)

DEFINE(Reduce_scatter, Ireduce_scatter,
       (const void *out, void *in, const count_t counts[], MPI_Datatype type, MPI_Op op,),
       (out, in, counts, type, op,), false, .kind = REDUCE_SCATTER, .op = &op, .varies = true,
       .sides = {{.argument = &out, .type = type},
                 {.argument = &in, .type = type, .counts = NUMBERS(counts)}})
/* clang-format on */
