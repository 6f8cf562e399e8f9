/* The kernels' own text, compiled for the simulated GPU. */
#include "sim/memory.h"
#include "sim/sim.h"

/* One thread makes a whole block's polls here, and yields its core only between periods. */
#include "base/polling.h"
#define WEIR_ABORT_POLLS 16

#define WEIR_POINTER_AT(address) sim_translate(address)
#ifdef SIM_STRICT
#include "sim/instrument.h"
#endif

#include "net/doorbell_adapter.h"

#include "plan/doorbell/kernel.h"

#include "coll/dot/kernel.h"
#include "coll/kernel/main.h"
#include "comm/timer_kernel.h"
#include "ext/pack_kernel.h"
#include "ext/reduce_kernel.h"
#include "gpu/kernel/copy_kernel.h"
#include "gpu/kernel/work_kernel.h"
#include "p2p/graph/kernel.h"
#include "p2p/wide_op_kernel.h"
#include "plan/combine_kernel.h"
#include "plan/kernel.h"
#include "rma/doorbell/kernel.h"
#include "rma/kernel.h"

static void simulate_work(const void *parameters, unsigned block, unsigned blocks)
{
    const weir_launch_header_t *header = parameters;
    weir_block_t self = {.header = *header};
    memcpy(self.works, (const char *)parameters + offsetof(weir_launch_t, works),
           header->count * sizeof(weir_work_t));
    weir_execute(&self, block, blocks);
}

static void simulate_single_op(const void *parameters, unsigned block, unsigned blocks)
{
    (void)block;
    (void)blocks;
    weir_execute_single_op(&(weir_single_op_t){0}, parameters, NULL);
}

static void simulate_single_op_with_others(const void *parameters, unsigned block, unsigned blocks)
{
    (void)block;
    (void)blocks;
    weir_execute_single_op(&(weir_single_op_t){0}, parameters, &(weir_block_t){0});
}

static void simulate_wide_op(const void *parameters, unsigned block, unsigned blocks)
{
    weir_execute_wide_op(&(weir_wide_op_t){0}, parameters, block, blocks);
}

static void simulate_graph_cmd(const void *parameters, unsigned block, unsigned blocks)
{
    weir_execute_graph_cmd(&(weir_block_t){0}, parameters, block, blocks);
}

static void simulate_tiles(const void *parameters, unsigned block, unsigned blocks)
{
    (void)blocks;
    weir_execute_tile(parameters, block);
}

static void simulate_tiles_end(const void *parameters, unsigned block, unsigned blocks)
{
    (void)block;
    (void)blocks;
    weir_execute_tiles_end(parameters);
}

static void simulate_copy_kernel(const void *parameters, unsigned block, unsigned blocks)
{
    (void)blocks;
    weir_execute_copy_kernel(&(weir_block_t){0}, parameters, block);
}

static void simulate_typemap(const void *parameters, unsigned block, unsigned blocks)
{
    weir_execute_typemap(parameters, block, blocks);
}

static void simulate_reduction(const void *parameters, unsigned block, unsigned blocks)
{
    weir_execute_reduction(parameters, block, blocks);
}

static void simulate_plan(const void *parameters, unsigned block, unsigned blocks)
{
    weir_execute_plan(&(weir_plan_block_t){0}, parameters, block, blocks);
}

static void simulate_varying_plan(const void *parameters, unsigned block, unsigned blocks)
{
    const weir_plan_varying_launch_t *head = parameters;
    weir_execute_varying_plan(&(weir_plan_block_t){0}, head, (const void *)(head + 1), block,
                              blocks);
}

static void simulate_combining(const void *parameters, unsigned block, unsigned blocks)
{
    const weir_plan_combining_launch_t *head = parameters;
    weir_execute_combining(&(weir_combining_block_t){0}, head, (const void *)(head + 1), block,
                           blocks);
}

static void simulate_plan_by_proxy(const void *parameters, unsigned block, unsigned blocks)
{
    (void)block;
    (void)blocks;
    weir_execute_plan_by_proxy(&(weir_block_t){0}, parameters);
}

static void simulate_collective(const void *parameters, unsigned block, unsigned blocks)
{
    weir_collective_block_t shared;
    weir_execute_collective(&shared, parameters, NULL, block, blocks);
}

static void simulate_wide_collective(const void *parameters, unsigned block, unsigned blocks)
{
    weir_collective_block_t shared;
    weir_execute_collective(&shared, parameters, parameters, block, blocks);
}

static void simulate_replied_collective(const void *parameters, unsigned block, unsigned blocks)
{
    weir_reply_block_t shared = {0};
    (void)block;
    (void)blocks;
    weir_execute_replied_collective(&shared, parameters);
}

static void simulate_dot_sum(const void *parameters, unsigned block, unsigned blocks)
{
    weir_sum_block_t shared;
    weir_execute_dot_sum(&shared, parameters, block, blocks);
}

static void simulate_dot_round(const void *parameters, unsigned block, unsigned blocks)
{
    (void)blocks;
    weir_round_block_t shared;
    weir_execute_dot_round(&shared, parameters, block);
}

static void simulate_window(const void *parameters, unsigned block, unsigned blocks)
{
    weir_execute_window(&(weir_block_t){0}, parameters, NULL, block, blocks);
}

static void simulate_indirect_window(const void *parameters, unsigned block, unsigned blocks)
{
    weir_execute_window(&(weir_block_t){0}, parameters, parameters, block, blocks);
}

static void simulate_landing(const void *parameters, unsigned block, unsigned blocks)
{
    (void)block;
    (void)blocks;
    weir_execute_landing(&(weir_landing_t){0}, parameters);
}

static void simulate_doorbell_window(const void *parameters, unsigned block, unsigned blocks)
{
    weir_execute_doorbell_window(parameters, block, blocks);
}

static void simulate_doorbell_flush(const void *parameters, unsigned block, unsigned blocks)
{
    (void)block;
    (void)blocks;
    weir_execute_doorbell_flush(parameters);
}

static void simulate_timer(const void *parameters, unsigned block, unsigned blocks)
{
    (void)block;
    (void)blocks;
    weir_execute_timer(parameters);
}

static bool never(const weir_kernel_t *launch)
{
    (void)launch;
    return false;
}

static bool always(const weir_kernel_t *launch)
{
    (void)launch;
    return true;
}

static bool work_waits(const weir_kernel_t *launch)
{
    return ((const weir_launch_header_t *)launch->parameters)->blocks_stream;
}

static bool window_waits(const weir_kernel_t *launch)
{
    const weir_window_launch_t *window = launch->parameters;
    for (unsigned i = 0; i < window->count; i++)
        if (window->ops[i].kind == WEIR_WAIT)
            return true;
    return false;
}

const sim_kernel_t *sim_find_kernel(const char *name)
{
    static const sim_kernel_t kernels[] = {
        {"weir_run_single_op", simulate_single_op, always, false},
        {"weir_run_single_op_with_others", simulate_single_op_with_others, always, false},
        {"weir_run_wide_op", simulate_wide_op, always, false},
        {"weir_run_graph_cmd", simulate_graph_cmd, always, false},
        {"weir_run_tiles", simulate_tiles, never, false},
        {"weir_run_tiles_end", simulate_tiles_end, never, false},
        {"weir_run_work", simulate_work, work_waits, false},
        {"weir_run_works", simulate_work, work_waits, false},
        {"weir_run_copy_kernel", simulate_copy_kernel, never, false},
        {"weir_run_timer", simulate_timer, never, false},
        {"weir_run_typemap", simulate_typemap, never, false},
        {"weir_run_reduction", simulate_reduction, never, false},
        {"weir_run_collective", simulate_collective, always, true},
        {"weir_run_wide_collective", simulate_wide_collective, always, true},
        {"weir_run_replied_collective", simulate_replied_collective, always, false},
        {"weir_run_dot_sum", simulate_dot_sum, never, false},
        {"weir_run_dot_round", simulate_dot_round, never, false},
        {"weir_run_plan", simulate_plan, always, true},
        {"weir_run_varying_plan", simulate_varying_plan, always, true},
        {"weir_run_varying_plan_many", simulate_varying_plan, always, true},
        {"weir_run_combining", simulate_combining, never, false},
        {"weir_run_combining_many", simulate_combining, never, false},
        {"weir_run_plan_by_proxy", simulate_plan_by_proxy, always, false},
        {"weir_run_window", simulate_window, window_waits, false},
        {"weir_run_indirect_window", simulate_indirect_window, always, false},
        {"weir_run_landing", simulate_landing, never, false},
        {"weir_run_doorbell_plan", simulate_varying_plan, always, true},
        {"weir_run_doorbell_plan_many", simulate_varying_plan, always, true},
        {"weir_run_doorbell_flush", simulate_doorbell_flush, never, false},
        {"weir_run_doorbell_window", simulate_doorbell_window, never, false},
    };
    for (size_t i = 0; i < sizeof kernels / sizeof *kernels; i++)
        if (strcmp(kernels[i].name, name) == 0)
            return &kernels[i];
    return NULL;
}
