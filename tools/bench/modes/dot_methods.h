/* The ways to a dot product over all ranks. */
#ifndef BENCH_DOT_METHODS_H
#define BENCH_DOT_METHODS_H

#include "mode.h"

/* The second needs a blas_t as its link's state. */
extern const method_t dot_by_weir, dot_by_cublas, dot_by_mpi;

#endif
