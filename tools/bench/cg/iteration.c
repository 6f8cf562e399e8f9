#include "iteration.h"

#include "fatal.h"

/* A host stream reads the task later, so it gets the solver's own, which lasts. */
static void run(const trial_t *trial, const cg_task_t *task)
{
    const link_t *link = trial->link;
    solver_t *solver = trial->payload->solver;
    if (!link->group->gpu && link->mode->only_enqueues)
        must_weir(weir_stream_call(link->stream, solver_run_on_cpu, &solver->tasks[task->pass]));
    else
        solver_run(solver, task);
}

void cg_iterate(trial_t *trial, const cg_calls_t *calls)
{
    const cg_task_t *tasks = trial->payload->solver->tasks;
    cg_task_t update = tasks[CG_UPDATE];
    cg_task_t turn = tasks[CG_TURN];
    calls->exchange(trial);
    run(trial, &tasks[CG_MULTIPLY]);
    link_follow_gpu(trial->link);
    calls->sum(trial, cg_own_sum(&tasks[CG_MULTIPLY]), &update);
    run(trial, &update);
    link_follow_gpu(trial->link);
    calls->sum(trial, cg_own_sum(&update), &turn);
    run(trial, &turn);
}

void cg_pack(const trial_t *trial, const buffer_t *packed)
{
    const solver_t *solver = trial->payload->solver;
    cg_task_t task = solver->tasks[CG_PACK];
    task.packed = (double *)packed->start;
    solver_run(solver, &task);
}
