/*
 * Blocking broadcasts, reductions and scans as Weir's own collectives. The ranks first vote on
 * whether any of them has GPU memory. If none has, the MPI keeps the call.
 */
#include "collective/arithmetic.h"
#include "collective/collective.h"

enum { HAS_GPU_MEMORY = 1, CANNOT = 2 };

/* A vote would slow a host call that is not large. So after one that the MPI has won, it gets this
 * many more calls of that kind and size. */
enum { CALLS_WITHOUT_VOTE = 16 };

static bool suits(const collective_t *collective, arithmetic_t *arithmetic, size_t *bytes)
{
    const collective_kind_t kind = collective->kind;
    if (collective->shares.at && !is_small_and_local(collective->comm))
        return false;
    if (collective->form != FORM_BLOCKING ||
        (kind != BCAST && kind != REDUCE && kind != ALLREDUCE && kind != REDUCE_SCATTER &&
         kind != SCAN && kind != EXSCAN))
        return false;
    const side_t *input = collective_input(collective);
    *bytes = side_mean_bytes(input);
    return *bytes >= (layer.takes_host_collectives ? 1 : least_voted_bytes(collective->comm)) &&
           !skips_vote(collective->comm, kind, *bytes) &&
           (kind == BCAST || arithmetic_find(input->type, *collective->op, arithmetic));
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
    comm_t *comm = collective->comm;
    int *gpu = &comm->collective_gpu;
    if (*gpu >= 0 && comm->collective_resets != weir_ext_count_resets())
        return CANNOT;
    for (int i = 0; i < SIDES; i++) {
        if (!collective->sides[i].use)
            continue;
        if (side_view(collective->call, &collective->sides[i], &views[i]) != MPI_SUCCESS ||
            (uintptr_t)view_lowest_byte(&views[i]) % alignment)
            vote |= CANNOT;
        if (!view_is_on_gpu(&views[i]))
            continue;
        if (*gpu < 0) {
            *gpu = views[i].memory.ordinal;
            comm->collective_resets = weir_ext_count_resets();
        }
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
    for (int root = 0; root < comm->size; root++) {
        const size_t bytes = (size_t)number_at(collective->shares, root) * how.type_bytes;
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
    size_t bytes = 0;
    if (!suits(collective, &arithmetic, &bytes))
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
    uint8_t *unvoted = unvoted_calls(collective->comm, collective->kind, bytes);
    if (unvoted && !collective->is_done)
        *unvoted = CALLS_WITHOUT_VOTE;
    if (collective->is_done && error == MPI_SUCCESS)
        error = run(collective, arithmetic, views, began);
    view_close(&views[OUT]);
    view_close(&views[IN]);
    return error;
}
