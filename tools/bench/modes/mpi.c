/* The buffers go straight to MPI. */
#include "cg/iteration.h"
#include "dot_methods.h"
#include "mpi_calls.h"
#include "mpi_library.h"
#include "particles/steps.h"

static const char *check_cuda_support(link_t *link)
{
    bool can_run = !link->group->gpu || mpi_is_cuda_aware();
    return all_agree(link->group->mpi, can_run) ? NULL : "this MPI is not CUDA-aware";
}

static void send_one(const link_t *link, const buffer_t *buffer)
{
    MPI_Send(buffer->start, (int)buffer->bytes, MPI_BYTE, link->group->peer, 0, link->group->mpi);
}

static void recv_one(const link_t *link, const buffer_t *buffer)
{
    MPI_Recv(buffer->start, (int)buffer->bytes, MPI_BYTE, link->group->peer, 0, link->group->mpi,
             MPI_STATUS_IGNORE);
}

static void move_window(const link_t *link, const buffer_t *out, const buffer_t *in)
{
    const group_t *group = link->group;
    MPI_Request requests[2 * WINDOW];
    MPI_Status statuses[2 * WINDOW];
    int count = 0;
    for (int i = 0; in && i < WINDOW; i++)
        MPI_Irecv(buffer_slot(in, i), (int)in->bytes, MPI_BYTE, group->peer, 0, group->mpi,
                  &requests[count++]);
    for (int i = 0; out && i < WINDOW; i++)
        MPI_Isend(buffer_slot(out, i), (int)out->bytes, MPI_BYTE, group->peer, 0, group->mpi,
                  &requests[count++]);
    MPI_Waitall(count, requests, statuses);
}

static void operate_directly(trial_t *trial)
{
    trial_compute(trial);
    mpi_operate(trial, &trial->payload->out, &trial->payload->in);
}

static void prepare_packing(trial_t *trial)
{
    trial_allocate_packed(trial, trial->payload->out.heap);
}

static void exchange_halo(trial_t *trial)
{
    cg_pack(trial, &trial->payload->out);
    link_follow_gpu(trial->link);
    mpi_operate(trial, &trial->payload->out, &trial->payload->in);
}

static void sum_directly(trial_t *trial, const double *own, cg_task_t *next)
{
    MPI_Allreduce(own, &next->scalars->sum, 1, MPI_DOUBLE, MPI_SUM, trial->link->group->mpi);
}

static void iterate(trial_t *trial)
{
    cg_iterate(trial, &(cg_calls_t){exchange_halo, sum_directly});
}

static const messenger_t messenger = {send_one, recv_one, move_window};
static const method_t direct = {.prepare = mpi_prepare_tables, .run_round = operate_directly};
static const method_t packed = {.prepare = prepare_packing, .run_round = mpi_operate_on_copies};
static const method_t cg = {.run_round = iterate};

const bench_mode_t mode_mpi = {
    .name = "mpi",
    .open = check_cuda_support,
    .messenger = &messenger,
    .methods = {[WORK_PINGPONG] = &pingpong_by_messages,
                [WORK_WINDOW] = &window_by_messages,
                [WORK_PUT] = &pingpong_by_messages,
                [WORK_PLAN] = &direct,
                [WORK_STEP] = &direct,
                [WORK_CG] = &cg,
                [WORK_PARTICLES] = &particles_by_mpi,
                [WORK_DOT] = &dot_by_mpi,
                [WORK_FACE] = &packed,
                [WORK_COLLECTIVE] = &direct,
                [WORK_IDLE] = &pingpong_by_messages},
};
