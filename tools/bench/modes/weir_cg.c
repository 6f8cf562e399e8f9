/* Weir's part of conjugate gradients: a plan that sends lists of rows, and two allreduces. */
#include "weir_methods.h"

#include "cg/iteration.h"
#include "fatal.h"
#include "text.h"

#include <stdlib.h>

static void prepare_halo(trial_t *trial)
{
    const payload_t *payload = trial->payload;
    const problem_t *problem = &payload->solver->problem;
    size_t *indices = must_allocate(problem->ghost_count * sizeof *indices);
    size_t count = payload->in.bytes / sizeof(double);
    weir_transfer_t transfers[2 * CG_MESSAGES];
    for (int i = 0; i < problem->ghost_count; i++)
        indices[i] = problem->rows_sent[i];
    for (int i = 0; i < CG_MESSAGES; i++) {
        int target = exchange_target(payload->benchmark, payload->group, i);
        int source = exchange_source(payload->benchmark, payload->group, i);
        transfers[i] = (weir_transfer_t){.size = sizeof *transfers,
                                         .direction = WEIR_SEND,
                                         .peer = target,
                                         .tag = i,
                                         .dimensions = WEIR_LIST,
                                         .buf = payload->solver->tasks[CG_PACK].p,
                                         .element_bytes = sizeof(double),
                                         .indices = indices + i * count,
                                         .index_count = count};
        transfers[CG_MESSAGES + i] = transfer_of_slot(WEIR_RECV, source, &payload->in, i);
    }
    must_weir(weir_plan_create(COUNT_OF(transfers), transfers, trial->link->weir, &trial->plan));
    free(indices);
}

static void exchange(trial_t *trial)
{
    link_follow_gpu(trial->link);
    must_weir(weir_plan_run(trial->plan, trial->link->stream));
}

static void sum(trial_t *trial, const double *own, cg_task_t *next)
{
    must_weir(weir_allreduce(own, &next->scalars->sum, 1, WEIR_F64, WEIR_SUM, trial->link->weir,
                             trial->link->stream));
}

static void iterate(trial_t *trial)
{
    cg_iterate(trial, &(cg_calls_t){exchange, sum});
}

const method_t cg_by_weir = {.prepare = prepare_halo, .run_round = iterate};
