#include "weir_methods.h"

#include "fatal.h"

static void prepare_tables(trial_t *trial)
{
    trial->tables = collective_make_tables(trial->link->group->size, trial->payload->out.bytes);
}

static void run_collective(trial_t *trial)
{
    const payload_t *payload = trial->payload;
    must_weir(collective_call(benchmark_role(payload->benchmark, payload->group),
                              payload->out.start, payload->in.start, payload->out.bytes, WEIR_F32,
                              trial->tables, trial->link->weir, trial->link->stream));
}

const method_t collective_by_weir = {.prepare = prepare_tables, .run_round = run_collective};
