/*
 * Large broadcasts, reductions and scans as Weir's own collectives. The ranks first agree on
 * whether any of them has GPU memory, which at these sizes costs little. If none has, the MPI keeps
 * the call.
 */
#include "collective/collective.h"

#include <limits.h>

enum { HAS_GPU_MEMORY = 1, CANNOT = 2 };

typedef struct {
    weir_type_t type;
    weir_op_t op;
    size_t element_bytes;
} arithmetic_t;

typedef enum { SIGNED, UNSIGNED, REAL, COMPLEX, BITS, UNKNOWN } family_t;

static family_t family_of(MPI_Datatype type)
{
    /* clang-format off */
    static const struct {
        MPI_Datatype type;
        family_t family;
    } known[] = {
        {MPI_DOUBLE, REAL}, {MPI_FLOAT, REAL}, {MPI_REAL, REAL}, {MPI_DOUBLE_PRECISION, REAL},
        {MPI_INT, SIGNED}, {MPI_LONG, SIGNED}, {MPI_LONG_LONG, SIGNED}, {MPI_SHORT, SIGNED},
        {MPI_SIGNED_CHAR, SIGNED}, {MPI_INT8_T, SIGNED}, {MPI_INT16_T, SIGNED},
        {MPI_INT32_T, SIGNED}, {MPI_INT64_T, SIGNED}, {MPI_INTEGER, SIGNED},
        {MPI_UNSIGNED, UNSIGNED}, {MPI_UNSIGNED_LONG, UNSIGNED}, {MPI_UNSIGNED_LONG_LONG, UNSIGNED},
        {MPI_UNSIGNED_SHORT, UNSIGNED}, {MPI_UNSIGNED_CHAR, UNSIGNED}, {MPI_UINT8_T, UNSIGNED},
        {MPI_UINT16_T, UNSIGNED}, {MPI_UINT32_T, UNSIGNED}, {MPI_UINT64_T, UNSIGNED},
        {MPI_C_FLOAT_COMPLEX, COMPLEX}, {MPI_C_DOUBLE_COMPLEX, COMPLEX}, {MPI_COMPLEX, COMPLEX},
        {MPI_DOUBLE_COMPLEX, COMPLEX}, {MPI_BYTE, BITS},
        {MPI_CHAR, CHAR_MIN ? SIGNED : UNSIGNED},
#if defined(MPI_REAL8) && defined(MPI_INTEGER8)
        {MPI_REAL4, REAL}, {MPI_REAL8, REAL}, {MPI_INTEGER4, SIGNED}, {MPI_INTEGER8, SIGNED},
#endif
    };
    /* clang-format on */
    for (size_t i = 0; i < WEIR_COUNT_OF(known); i++)
        if (known[i].type == type)
            return known[i].family;
    return UNKNOWN;
}

/* Returns whether Weir has the operation on that type. */
static bool find_arithmetic(MPI_Datatype type, MPI_Op op, arithmetic_t *found)
{
    static const MPI_Op ops[] = {
        [WEIR_SUM] = MPI_SUM,   [WEIR_PROD] = MPI_PROD, [WEIR_MIN] = MPI_MIN,  [WEIR_MAX] = MPI_MAX,
        [WEIR_BAND] = MPI_BAND, [WEIR_BOR] = MPI_BOR,   [WEIR_BXOR] = MPI_BXOR};
    static const weir_type_t integers[2][4] = {{WEIR_I8, WEIR_I16, WEIR_I32, WEIR_I64},
                                               {WEIR_U8, WEIR_U16, WEIR_U32, WEIR_U64}};
    const family_t family = family_of(type);
    size_t index = 0;
    int bytes = 0;
    while (index < WEIR_COUNT_OF(ops) && ops[index] != op)
        index++;
    if (family == UNKNOWN || index == WEIR_COUNT_OF(ops))
        return false;
    PMPI_Type_size(type, &bytes);
    found->op = (weir_op_t)index;
    found->element_bytes = (size_t)bytes / (family == COMPLEX ? 2 : 1);
    if (found->element_bytes > sizeof(double))
        return false;
    if (family == REAL || family == COMPLEX) {
        found->type = found->element_bytes == sizeof(float) ? WEIR_F32 : WEIR_F64;
        return found->op <= (family == COMPLEX ? WEIR_SUM : WEIR_MAX);
    }
    found->type = integers[family != SIGNED][__builtin_ctz((unsigned)bytes)];
    return family != BITS || found->op >= WEIR_BAND;
}

/* The whole input of a rank. */
static const side_t *input_of(const collective_t *collective)
{
    return &collective->sides[collective->is_in_place ? IN : OUT];
}

static bool suits(const collective_t *collective, arithmetic_t *arithmetic)
{
    const collective_kind_t kind = collective->kind;
    if (collective->shares.at && !is_small_and_local(collective->comm))
        return false;
    if (collective->form != FORM_BLOCKING ||
        (kind != BCAST && kind != REDUCE && kind != ALLREDUCE && kind != REDUCE_SCATTER &&
         kind != SCAN && kind != EXSCAN))
        return false;
    const side_t *input = input_of(collective);
    return side_mean_bytes(input) >=
               (layer.takes_host_collectives ? 1 : large_block_bytes(collective->comm)) &&
           (kind == BCAST || find_arithmetic(input->type, *collective->op, arithmetic));
}

static bool overlap(const view_t *a, const view_t *b)
{
    const uintptr_t first = (uintptr_t)view_lowest_byte(a);
    const uintptr_t second = (uintptr_t)view_lowest_byte(b);
    return first < second + b->bytes && second < first + a->bytes;
}

/* A bad argument is left for the staged call to report. Shares in place would overwrite the input,
 * and take a vote as only some ranks may have them so. */
static int open_views(const collective_t *collective, size_t alignment, view_t views[SIDES])
{
    int vote = collective->shares.at && collective->is_in_place ? CANNOT : 0;
    int *gpu = &collective->comm->collective_gpu;
    for (int i = 0; i < SIDES; i++) {
        if (!collective->sides[i].use)
            continue;
        if (side_view(collective->call, &collective->sides[i], &views[i]) != MPI_SUCCESS ||
            (uintptr_t)view_lowest_byte(&views[i]) % alignment)
            vote |= CANNOT;
        if (!view_is_on_gpu(&views[i]))
            continue;
        if (*gpu < 0)
            *gpu = views[i].memory.ordinal;
        vote |= *gpu == views[i].memory.ordinal ? HAS_GPU_MEMORY : CANNOT;
    }
    return overlap(&views[OUT], &views[IN]) ? CANNOT : vote;
}

static int broadcast_from(void *data, size_t bytes, const collective_t *collective)
{
    return error_class_of(
        weir_broadcast(data, bytes, collective->root, collective->comm->weir, WEIR_NOW));
}

static int broadcast(const collective_t *collective, const view_t *view)
{
    if (view_is_run(view))
        return broadcast_from(view_lowest_byte(view), view->bytes, collective);
    const bool is_root = collective->root == collective->comm->rank;
    pack_buf_t pack_buf = {0};
    int error = pack_buf_take(view, true, &pack_buf);
    if (error == MPI_SUCCESS && is_root)
        error = view_pack(view, &pack_buf);
    if (error == MPI_SUCCESS)
        error = broadcast_from(pack_buf.at, view->bytes, collective);
    if (error == MPI_SUCCESS && !is_root)
        error = view_unpack(view, &pack_buf, view->bytes);
    pack_buf_release(&pack_buf);
    return error;
}

/* One reduction to each rank. */
static int reduce_shares(const collective_t *collective, arithmetic_t how, const char *from,
                         void *to)
{
    const comm_t *comm = collective->comm;
    int type_bytes = 0;
    PMPI_Type_size(collective->sides[OUT].type, &type_bytes);
    for (int root = 0; root < comm->size; root++) {
        const size_t bytes = (size_t)number_at(collective->shares, root) * type_bytes;
        TRY(error_class_of(weir_reduce(from, to, bytes / how.element_bytes, how.type, how.op, root,
                                       comm->weir, WEIR_NOW)));
        from += bytes;
    }
    return MPI_SUCCESS;
}

static int reduce(const collective_t *collective, arithmetic_t how, const view_t views[SIDES])
{
    const comm_t *comm = collective->comm;
    const view_t *input = &views[collective->is_in_place ? IN : OUT];
    const void *from = view_lowest_byte(input);
    void *to = view_lowest_byte(&views[IN]);
    const size_t count = input->bytes / how.element_bytes;
    if (collective->shares.at)
        return reduce_shares(collective, how, from, to);
    switch (collective->kind) {
    case REDUCE:
        return error_class_of(
            weir_reduce(from, to, count, how.type, how.op, collective->root, comm->weir, WEIR_NOW));
    case ALLREDUCE:
        return error_class_of(
            weir_allreduce(from, to, count, how.type, how.op, comm->weir, WEIR_NOW));
    case SCAN:
        return error_class_of(weir_scan(from, to, count, how.type, how.op, comm->weir, WEIR_NOW));
    case EXSCAN:
        return error_class_of(weir_exscan(from, to, count, how.type, how.op, comm->weir, WEIR_NOW));
    default:
        return error_class_of(weir_reduce_scatter(from, to, count / (size_t)comm->size, how.type,
                                                  how.op, comm->weir, WEIR_NOW));
    }
}

static int run(const collective_t *collective, arithmetic_t arithmetic, const view_t views[SIDES],
               uint64_t began)
{
    const view_t *input = &views[collective->is_in_place ? IN : OUT];
    weir_profile_mute(true);
    int error = collective->kind == BCAST ? broadcast(collective, input)
                                          : reduce(collective, arithmetic, views);
    weir_profile_mute(false);
    weir_profile_count_since(
        began, (weir_sample_t){collective->call, "Weir", input->memory.kind, input->bytes, 0});
    return error;
}

int collective_try_weir(collective_t *collective)
{
    arithmetic_t arithmetic = {.element_bytes = 1};
    if (!suits(collective, &arithmetic))
        return MPI_SUCCESS;
    const uint64_t began = layer_clock();
    view_t views[SIDES] = {{0}};
    int votes = open_views(collective, arithmetic.element_bytes, views);
    const comm_t *comm = collective->comm;
    int error = collective_enter_mpi(comm, collective->call);
    if (error == MPI_SUCCESS)
        error = collective_leave_mpi(
            comm, PMPI_Allreduce(MPI_IN_PLACE, &votes, 1, MPI_INT, MPI_BOR, comm->mpi));
    collective->is_done =
        error != MPI_SUCCESS || votes == HAS_GPU_MEMORY || (!votes && layer.takes_host_collectives);
    if (collective->is_done && error == MPI_SUCCESS)
        error = run(collective, arithmetic, views, began);
    view_close(&views[OUT]);
    view_close(&views[IN]);
    return error;
}
