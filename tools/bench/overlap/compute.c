#include "compute.h"

#include "clock.h"
#include "gpu/kernels.h"

enum { STEPS_IN_RUN = 16000, WARM_UP_RUNS = 100 };

const char *compute_name(compute_t compute)
{
    static const char *const names[] = {"cpu", "fma", "dgemm", "hgemm"};
    return names[compute];
}

bool compute_suits(compute_t compute, memory_t memory)
{
    return (compute != COMPUTE_CPU) == memory_is_gpu(memory, 0);
}

void compute_on_cpu(void *steps)
{
    volatile double value = 0;
    for (long left = *(const long *)steps; left > 0; left--)
        value = value * 0.5 + 1;
}

static double time_on_cpu(long runs)
{
    long steps = runs * STEPS_IN_RUN;
    double start = clock_seconds();
    compute_on_cpu(&steps);
    return clock_seconds() - start;
}

static double time_on_gpu(const computer_t *computer, compute_t compute, long runs)
{
    gpu_enter_thread();
    gpu_event_record(computer->start, computer->gpu);
    for (long i = 0; i < runs; i++) {
        if (compute == COMPUTE_FMA)
            launch_fma(STEPS_IN_RUN, computer->gpu);
        else
            launch_gemm(computer->gemm, compute == COMPUTE_DGEMM ? GEMM_DOUBLE : GEMM_HALF);
    }
    gpu_event_record(computer->end, computer->gpu);
    return gpu_seconds_between(computer->start, computer->end);
}

double computer_time(const computer_t *computer, compute_t compute, long runs)
{
    double all = compute == COMPUTE_CPU ? time_on_cpu(runs) : time_on_gpu(computer, compute, runs);
    return all / (double)runs;
}

static void warm_up(computer_t *computer, memory_t memory)
{
    /* An idle processor lowers its clock. */
    computer_time(computer, computer->gpu ? COMPUTE_FMA : COMPUTE_CPU, WARM_UP_RUNS);
    for (compute_t compute = 0; compute < COMPUTE_COUNT; compute++)
        if (compute_suits(compute, memory) && (compute < COMPUTE_DGEMM || computer->gemm)) {
            computer_time(computer, compute, 1);
            computer->seconds[compute] = computer_time(computer, compute, 2);
        }
}

computer_t computer_open(const group_t *group)
{
    computer_t computer = {0};
    if (group->rank == 0 && group->gpu) {
        computer.gpu = group->job->other_gpu_stream;
        computer.start = gpu_timing_event_create();
        computer.end = gpu_timing_event_create();
        computer.gemm = blas_absence() ? NULL : blas_create_for_gemm(computer.gpu);
    }
    if (group->rank == 0)
        warm_up(&computer, group->memory);
    MPI_Bcast(computer.seconds, COMPUTE_COUNT, MPI_DOUBLE, 0, group->mpi);
    return computer;
}

void computer_close(computer_t *computer)
{
    if (computer->gemm)
        blas_destroy(computer->gemm);
    if (!computer->gpu)
        return;
    gpu_event_destroy(computer->start);
    gpu_event_destroy(computer->end);
}
