#include "dot_methods.h"

#include "dot.h"
#include "fatal.h"
#include "gpu/blas.h"

static void call_weir(trial_t *trial)
{
    dot_t dot = dot_of(trial->payload);
    must_weir(weir_dot(dot.x, dot.y, dot.count, WEIR_F64, dot.result, trial->link->weir,
                       trial->link->stream));
}

static void call_cublas(trial_t *trial)
{
    const link_t *link = trial->link;
    dot_t dot = dot_of(trial->payload);
    launch_dot(link->state, dot.x, dot.y, dot.count, dot.result);
    must_weir(
        weir_allreduce(dot.result, dot.result, 1, WEIR_F64, WEIR_SUM, link->weir, link->stream));
}

/* With several sums, as a BLAS has, an addition need not wait for the last. */
static void loop_and_call_mpi(trial_t *trial)
{
    enum { SUMS = 8 };
    dot_t dot = dot_of(trial->payload);
    double sums[SUMS] = {0};
    double own = 0;
    int i = 0;
    for (; i + SUMS <= dot.count; i += SUMS)
        for (int k = 0; k < SUMS; k++)
            sums[k] += dot.x[i + k] * dot.y[i + k];
    for (; i < dot.count; i++)
        own += dot.x[i] * dot.y[i];
    for (int k = 0; k < SUMS; k++)
        own += sums[k];
    MPI_Allreduce(&own, dot.result, 1, MPI_DOUBLE, MPI_SUM, trial->link->group->mpi);
}

static const char *lacks_host(const benchmark_t *benchmark, const group_t *group)
{
    (void)benchmark;
    return group->memory == HOST_HOST ? NULL : "its dot product is for host memory";
}

const method_t dot_by_weir = {.run_round = call_weir};
const method_t dot_by_cublas = {.run_round = call_cublas};
const method_t dot_by_mpi = {.obstacle = lacks_host, .run_round = loop_and_call_mpi};
