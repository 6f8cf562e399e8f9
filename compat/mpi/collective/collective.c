#include "collective/collective.h"

weir_sample_t collective_describe(const collective_t *collective)
{
    view_t view;
    side_view(collective->call, &collective->sides[collective->sides[OUT].use ? OUT : IN], &view);
    view_close(&view);
    return (weir_sample_t){collective->call, "Weir", view.memory.kind, view.bytes, 0};
}

/* Persistent ones may last for any number of others, so they have tags apart. */
int collective_take_tag(const collective_t *collective)
{
    const bool is_persistent = collective->form == FORM_PERSISTENT;
    const unsigned number = collective->comm->tagged_collectives[is_persistent]++;
    return 1 + is_persistent + 2 * (int)(number % (WEIR_EXT_INTERNAL_TAGS / 4));
}

static int start_rounds(const collective_t *collective, request_t *request, bool has_own_op)
{
    const int tag = collective_take_tag(collective);
    request->is_collective = true;
    request->is_persistent = collective->form == FORM_PERSISTENT;
    if (layer.is_profiled)
        request->sample = collective_describe(collective);
    TRY((has_own_op ? own_op_create : sliced_create)(collective, request));
    request->rounds->call = request->call;
    request->rounds->comm = request->comm;
    request->rounds->tag = tag;
    request->rounds->messages = request->messages;
    return request->is_persistent ? MPI_SUCCESS : request_start(request);
}

static int try_rounds(collective_t *collective)
{
    if (collective->form == FORM_BLOCKING || !collective->op)
        return MPI_SUCCESS;
    const bool has_own_op = own_op_suits(collective);
    collective->is_done = has_own_op || (collective->comm->weir && sliced_suits(collective));
    if (!collective->is_done)
        return MPI_SUCCESS;
    request_t *request = NULL;
    TRY(request_create(collective->call, collective->comm, &request));
    const int error = start_rounds(collective, request, has_own_op);
    if (error == MPI_SUCCESS)
        *collective->request = request->handle;
    else
        request_destroy(request);
    return error;
}

int collective_begin(collective_t *collective, staged_t *staged)
{
    int error = MPI_SUCCESS;
    collective_assign_roles(collective);
    if (collective->comm->weir && collective->is_valid) {
        error = collective_try_pairwise(collective);
        if (!collective->is_done)
            error = collective_try_weir(collective);
    }
    if (!collective->is_done && collective->is_valid)
        error = try_rounds(collective);
    if (!collective->is_done) {
        const bool blocks = collective->form == FORM_BLOCKING;
        const bool needs_ban = !blocks && collective->op && progress_must_confine(*collective->op);
        collective_fix_sum(collective);
        *staged = (staged_t){.call = collective->call,
                             .comm = collective->comm,
                             .blocks = blocks,
                             .needs_ban = needs_ban};
        return staged_begin(staged, collective->sides);
    }
    requests_reap();
    return error_raise(collective->call, collective->comm->mpi, error);
}

int collective_end(const collective_t *collective, staged_t *staged, int result)
{
    if (collective->form != FORM_BLOCKING)
        return request_adopt(staged, result, collective->form == FORM_PERSISTENT,
                             collective->request);
    requests_reap();
    return staged_end(staged, result, NULL);
}
