#include "steps.h"

#include "fatal.h"

/* With plans, whose counts the CPU never learns -------------------------------------------------
 */

static void prepare_plans(trial_t *trial)
{
    const payload_t *payload = trial->payload;
    particles_t *own = payload->atoms->own;
    size_t capacity = payload->bytes / ATOM_BYTES;
    weir_transfer_t transfers[] = {{.size = sizeof *transfers,
                                    .direction = WEIR_SEND,
                                    .peer = exchange_target(payload->benchmark, payload->group, 0),
                                    .dimensions = WEIR_LIST,
                                    .buf = own->x,
                                    .element_bytes = ATOM_BYTES,
                                    .counts = {ATOMS},
                                    .index_count = capacity,
                                    .device_indices = payload->atoms->tasks[PARTICLES_LIST].border,
                                    .device_count = &own->border_count,
                                    .index_bytes = sizeof(int),
                                    .count_bytes = sizeof(int)},
                                   {.size = sizeof *transfers,
                                    .direction = WEIR_RECV,
                                    .peer = exchange_source(payload->benchmark, payload->group, 0),
                                    .dimensions = 1,
                                    .buf = payload->in.start,
                                    .element_bytes = ATOM_BYTES,
                                    .counts = {capacity},
                                    .strides = {ATOM_BYTES},
                                    .device_count = &own->ghost_count,
                                    .count_bytes = sizeof(int)}};
    must_weir(weir_plan_create(2, transfers, trial->link->weir, &trial->plan));
    must_weir(weir_plan_reverse(trial->plan, WEIR_F64, WEIR_SUM, &trial->reverse_plan));
    must_weir(weir_plan_bind(trial->reverse_plan, 2, (void *[]){own->force, payload->out.start}));
}

static void run_pass_and_plan(const trial_t *trial, particle_pass_t pass, weir_plan_t *plan)
{
    const link_t *link = trial->link;
    atoms_t *atoms = trial->payload->atoms;
    if (!link->group->gpu && link->mode->only_enqueues)
        must_weir(weir_stream_call(link->stream, atoms_run_on_cpu, &atoms->tasks[pass]));
    else
        atoms_run(atoms, &atoms->tasks[pass]);
    link_follow_gpu(link);
    must_weir(weir_plan_run(plan, link->stream));
}

static void step_by_plans(trial_t *trial)
{
    run_pass_and_plan(trial, PARTICLES_LIST, trial->plan);
    run_pass_and_plan(trial, PARTICLES_FORCE, trial->reverse_plan);
}

/* By hand -------------------------------------------------------------------------------------- */

/* Kernels write straight to what MPI sends, also if that is pinned memory. */
static char *sent_by_hand(const trial_t *trial)
{
    return trial->packed_out.start ?: trial->payload->out.start;
}

static void run_and_wait(const trial_t *trial, particle_task_t task)
{
    task.out = (double *)sent_by_hand(trial);
    atoms_run(trial->payload->atoms, &task);
    if (trial->link->group->gpu)
        gpu_stream_sync(trial->link->group->gpu);
}

/* Brings atoms into the payload's `in`, and gives their number. */
static int exchange(const trial_t *trial, int count, int target, int source)
{
    const payload_t *payload = trial->payload;
    char *staged = trial->packed_in.start;
    MPI_Status status;
    int bytes = 0;
    MPI_Sendrecv(sent_by_hand(trial), count * ATOM_BYTES, MPI_BYTE, target, 0,
                 staged ?: payload->in.start, (int)payload->bytes, MPI_BYTE, source, 0,
                 payload->group->mpi, &status);
    MPI_Get_count(&status, MPI_BYTE, &bytes);
    if (staged)
        gpu_copy(payload->in.start, staged, bytes, payload->group->gpu);
    return bytes / ATOM_BYTES;
}

static void step_by_hand(trial_t *trial)
{
    const payload_t *payload = trial->payload;
    const group_t *group = payload->group;
    const atoms_t *atoms = payload->atoms;
    int next = exchange_target(payload->benchmark, group, 0);
    int previous = exchange_source(payload->benchmark, group, 0);
    particle_task_t list = atoms->tasks[PARTICLES_LIST];
    particle_task_t force = atoms->tasks[PARTICLES_FORCE];
    size_t count = 0;
    list.count = group->gpu ? group->job->pinned_word : &count;
    run_and_wait(trial, list);
    force.ghost_count = exchange(trial, (int)*list.count, next, previous);
    run_and_wait(trial, force);
    exchange(trial, force.ghost_count, previous, next);
    atoms_run(atoms, &atoms->tasks[PARTICLES_ADD]);
}

static void prepare_staging(trial_t *trial)
{
    trial_allocate_packed(trial, &heap_pinned);
}

const method_t particles_by_plans = {.prepare = prepare_plans, .run_round = step_by_plans};
const method_t particles_by_mpi = {.run_round = step_by_hand};
const method_t particles_by_staging = {.prepare = prepare_staging, .run_round = step_by_hand};
