#ifndef BENCH_SHARED_CODE_H
#define BENCH_SHARED_CODE_H

/* A function that both kernels and the CPU run. */
#ifdef __CUDACC__
#define SHARED_CODE static __host__ __device__ __forceinline__
#else
#define SHARED_CODE static inline
#endif

#endif
