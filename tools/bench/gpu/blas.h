/* cuBLAS: the product of two 4096 x 4096 matrices, and the dot product. An error ends the job. */
#ifndef BENCH_BLAS_H
#define BENCH_BLAS_H

#include "gpu.h"

typedef struct blas blas_t;
typedef enum { GEMM_DOUBLE, GEMM_HALF } gemm_type_t;

/* Loads cuBLAS. NULL if that worked, or else the reason. */
const char *blas_absence(void);

/* These may wait for the whole GPU, and so may the first launch of a kind. */
blas_t *blas_create_for_gemm(gpu_stream_t *stream);
blas_t *blas_create_for_dot(gpu_stream_t *stream);
void blas_destroy(blas_t *blas);

void launch_gemm(const blas_t *blas, gemm_type_t type);

/* The result is in GPU memory too. */
void launch_dot(const blas_t *blas, const double *x, const double *y, int count, double *result);

#endif
