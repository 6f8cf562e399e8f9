/* cuBLAS's product of two 4096 x 4096 matrices. An error ends the job. */
#ifndef BENCH_GEMM_H
#define BENCH_GEMM_H

#include "gpu.h"

typedef struct gemm gemm_t;
typedef enum { GEMM_DOUBLE, GEMM_HALF } gemm_type_t;

/* Loads cuBLAS. NULL if that worked, or else the reason. */
const char *gemm_absence(void);

/* Both may wait for the whole GPU, and so may the first launch of a type. */
gemm_t *gemm_create(gpu_stream_t *stream);
void gemm_destroy(gemm_t *gemm);

void gemm_launch(const gemm_t *gemm, gemm_type_t type);

#endif
