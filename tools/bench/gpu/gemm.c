/* cuBLAS is loaded at run time, so that neither the build nor the other benchmarks need it. */
#include "gemm.h"

#include "fatal.h"

#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <library_types.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 4096 };
static const size_t MATRIX_BYTES = sizeof(double) * SIDE * SIDE;

/* From cublas_api.h. */
enum { CUBLAS_OP_N = 0, CUBLAS_COMPUTE_32F = 68, CUBLAS_COMPUTE_64F = 70 };
enum { CUBLAS_GEMM_DEFAULT = -1 };

static struct {
    int (*create)(void **handle);
    int (*destroy)(void *handle);
    int (*set_stream)(void *handle, cudaStream_t stream);
    int (*gemm)(void *handle, int a_operation, int b_operation, int m, int n, int k,
                const void *alpha, const void *a, cudaDataType a_type, int lda, const void *b,
                cudaDataType b_type, int ldb, const void *beta, void *c, cudaDataType c_type,
                int ldc, int compute_type, int algorithm);
} cublas;

struct gemm {
    void *handle;
    char *matrices;
};

/* The toolkit's installer does not always tell the loader of its folder. */
static void *open_library(char *reason, size_t capacity)
{
    static const char *const folders[] = {"", "/usr/local/cuda/lib64/"};
    for (size_t i = 0; i < sizeof folders / sizeof *folders; i++) {
        char path[64];
        snprintf(path, sizeof path, "%slibcublas.so.%d", folders[i], CUDART_VERSION / 1000);
        void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
        if (library)
            return library;
        if (i == 0)
            snprintf(reason, capacity, "%s", dlerror());
    }
    return NULL;
}

const char *gemm_absence(void)
{
    static char reason[200];
    static void *library;
    if (!library && !*reason)
        library = open_library(reason, sizeof reason);
    if (!library)
        return reason;
    *(void **)&cublas.create = dlsym(library, "cublasCreate_v2");
    *(void **)&cublas.destroy = dlsym(library, "cublasDestroy_v2");
    *(void **)&cublas.set_stream = dlsym(library, "cublasSetStream_v2");
    *(void **)&cublas.gemm = dlsym(library, "cublasGemmEx");
    bool is_whole = cublas.create && cublas.destroy && cublas.set_stream && cublas.gemm;
    return is_whole ? NULL : "the library lacks a function";
}

static void require_cublas(const char *call, int status)
{
    if (status != 0)
        die("%s: cuBLAS status %d", call, status);
}

gemm_t *gemm_create(gpu_stream_t *stream)
{
    gemm_t *gemm = must_allocate(sizeof *gemm);
    require_cublas("cublasCreate", cublas.create(&gemm->handle));
    require_cublas("cublasSetStream", cublas.set_stream(gemm->handle, stream));
    gemm->matrices = gpu_alloc(3 * MATRIX_BYTES);
    /* Zeros draw the least power, so the clock stays the same from one batch to the next. */
    gpu_zero(gemm->matrices, 3 * MATRIX_BYTES, stream);
    return gemm;
}

void gemm_destroy(gemm_t *gemm)
{
    require_cublas("cublasDestroy", cublas.destroy(gemm->handle));
    gpu_free(gemm->matrices);
    free(gemm);
}

void gemm_launch(const gemm_t *gemm, gemm_type_t type)
{
    static const double doubles[] = {1, 0};
    static const float floats[] = {1, 0};
    bool is_double = type == GEMM_DOUBLE;
    const void *alpha = is_double ? (const void *)&doubles[0] : &floats[0];
    const void *beta = is_double ? (const void *)&doubles[1] : &floats[1];
    cudaDataType element = is_double ? CUDA_R_64F : CUDA_R_16F;
    char *a = gemm->matrices;
    char *b = a + MATRIX_BYTES;
    char *c = b + MATRIX_BYTES;
    require_cublas("cublasGemmEx",
                   cublas.gemm(gemm->handle, CUBLAS_OP_N, CUBLAS_OP_N, SIDE, SIDE, SIDE, alpha, a,
                               element, SIDE, b, element, SIDE, beta, c, element, SIDE,
                               is_double ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F,
                               CUBLAS_GEMM_DEFAULT));
}
