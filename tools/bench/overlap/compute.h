/* The computations that stand in for a program's own. Only a pair's first rank times them. */
#ifndef BENCH_COMPUTE_H
#define BENCH_COMPUTE_H

#include "gpu/blas.h"
#include "group.h"

typedef enum { COMPUTE_CPU, COMPUTE_FMA, COMPUTE_DGEMM, COMPUTE_HGEMM, COMPUTE_COUNT } compute_t;

typedef struct {
    gpu_stream_t *gpu; /* NULL on the second rank and with host memory, as are the next three */
    gpu_event_t *start;
    gpu_event_t *end;
    blas_t *gemm;                  /* also NULL without cuBLAS */
    double seconds[COMPUTE_COUNT]; /* roughly, for one run; 0 if it cannot run. On both ranks */
} computer_t;

const char *compute_name(compute_t compute);
bool compute_suits(compute_t compute, memory_t memory);

/* Collective. Runs each computation, so that its kernels are loaded before anything waits. */
computer_t computer_open(const group_t *group);
void computer_close(computer_t *computer);

/* Makes the runs back to back, and returns the seconds of one. Any thread may call it. */
double computer_time(const computer_t *computer, compute_t compute, long runs);

/* Takes a pointer to the number of multiply-adds, a long, so that a host stream can call it. */
void compute_on_cpu(void *steps);

#endif
