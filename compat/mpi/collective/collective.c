#include "collective/collective.h"

int collective_begin(collective_t *collective, staged_t *staged)
{
    int error = MPI_SUCCESS;
    collective_assign_roles(collective);
    if (collective->comm->weir && collective->is_valid) {
        error = collective_try_pairwise(collective);
        if (!collective->is_done)
            error = collective_try_weir(collective);
    }
    if (!collective->is_done) {
        const bool blocks = collective->form == FORM_BLOCKING;
        const bool needs_ban = !blocks && collective->op && progress_needs_ban(*collective->op);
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
