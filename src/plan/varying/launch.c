/* Launches the kernels that take a binding. */
#include "gpu/kernel/protocol.h"
#include "gpu/module.h"
#include "plan/plan.h"

enum { MOST_BLOCKS_BY_ADDRESS = 32, CELL_BLOCKS_A_PROCESSOR = 4 };

/* Each is followed by its form for many shifts. */
enum { MOVER = 0, COMBINING = 2 };
static weir_function_t functions[] = {{.name = "weir_run_varying_plan"},
                                      {.name = "weir_run_varying_plan_many"},
                                      {.name = "weir_run_combining"},
                                      {.name = "weir_run_combining_many"}};
WEIR_MODULE(functions)

_Static_assert(sizeof(weir_plan_varying_many_t) <= 4096, "CUDA's limit on parameters");

/* `kernel` has the function for few shifts, and the bytes of the head that they follow. */
static void add_shifts(weir_kernel_t *kernel, weir_plan_shift_t *shifts,
                       const weir_plan_binding_t *binding)
{
    const bool has_many = binding->count > WEIR_FEW_SHIFTS;
    const size_t room = has_many ? WEIR_MOST_SHIFTS : WEIR_FEW_SHIFTS;
    for (size_t i = 0; i < room; i++)
        shifts[i] = i < binding->count ? binding->shifts[i] : (weir_plan_shift_t){0};
    kernel->function += has_many;
    kernel->parameter_bytes += room * sizeof *shifts;
}

weir_status_t weir_plan_launch_varying(const weir_plan_call_t *call, weir_queue_t *queue,
                                       weir_kernel_t kernel)
{
    weir_plan_varying_many_t parameters;
    parameters.head = (weir_plan_varying_launch_t){*(const weir_plan_launch_t *)kernel.parameters,
                                                   call->plan->gpu_notes, call->binding.count};
    kernel.function = call->plan->has_doorbell ? weir_plan_doorbell_mover : &functions[MOVER];
    kernel.parameters = &parameters;
    kernel.parameter_bytes = sizeof parameters.head;
    add_shifts(&kernel, parameters.shifts, &call->binding);
    return weir_occupancy_launch(call->plan->gpu, queue, &kernel);
}

weir_status_t weir_plan_launch_combining(const weir_plan_call_t *call, weir_queue_t *queue)
{
    const weir_plan_t *plan = call->plan;
    weir_plan_combining_many_t parameters;
    parameters.head = plan->combining.launch;
    parameters.head.shift_count = call->binding.count;
    if (call->binding.has_other_cells)
        parameters.head.cells = 0;
    const bool has_cells = parameters.head.cells;
    const uint64_t blocks =
        weir_min(weir_divide_up(plan->combining.units, WEIR_BLOCK_THREADS),
                 has_cells ? (uint64_t)CELL_BLOCKS_A_PROCESSOR * plan->gpu->device->processors
                           : MOST_BLOCKS_BY_ADDRESS);
    const unsigned threads = has_cells ? WEIR_BLOCK_THREADS : WEIR_LONE_BLOCK_THREADS;
    weir_kernel_t kernel = {&functions[COMBINING], (unsigned)blocks,       threads,
                            &parameters,           sizeof parameters.head, WEIR_NEXT_ANY};
    add_shifts(&kernel, parameters.shifts, &call->binding);
    return queue->ops->launch(queue, &kernel);
}
