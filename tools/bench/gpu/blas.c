/* cuBLAS is loaded at run time, so that neither the build nor the other benchmarks need it. */
#include "blas.h"

#include "fatal.h"

#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <library_types.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 4096, WORKSPACE_BYTES = 32 << 20 };
static const size_t MATRIX_BYTES = sizeof(double) * SIDE * SIDE;

/* From cublas_api.h. */
enum { CUBLAS_OP_N = 0, CUBLAS_COMPUTE_32F = 68, CUBLAS_COMPUTE_64F = 70 };
enum { CUBLAS_GEMM_DEFAULT = -1, CUBLAS_POINTER_MODE_DEVICE = 1 };

static struct {
    int (*create)(void **handle);
    int (*destroy)(void *handle);
    int (*set_stream)(void *handle, cudaStream_t stream);
    int (*set_workspace)(void *handle, void *workspace, size_t bytes);
    int (*set_pointer_mode)(void *handle, int mode);
    int (*dot)(void *handle, int n, const double *x, int x_step, const double *y, int y_step,
               double *result);
    int (*gemm)(void *handle, int a_operation, int b_operation, int m, int n, int k,
                const void *alpha, const void *a, cudaDataType a_type, int lda, const void *b,
                cudaDataType b_type, int ldb, const void *beta, void *c, cudaDataType c_type,
                int ldc, int compute_type, int algorithm);
} cublas;

struct blas {
    void *handle;
    char *memory; /* the matrices, or the workspace */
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

const char *blas_absence(void)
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
    *(void **)&cublas.set_workspace = dlsym(library, "cublasSetWorkspace_v2");
    *(void **)&cublas.set_pointer_mode = dlsym(library, "cublasSetPointerMode_v2");
    *(void **)&cublas.dot = dlsym(library, "cublasDdot_v2");
    *(void **)&cublas.gemm = dlsym(library, "cublasGemmEx");
    bool is_whole = cublas.create && cublas.destroy && cublas.set_stream && cublas.set_workspace &&
                    cublas.set_pointer_mode && cublas.dot && cublas.gemm;
    return is_whole ? NULL : "the library lacks a function";
}

static void require_cublas(const char *call, int status)
{
    if (status != 0)
        die("%s: cuBLAS status %d", call, status);
}

static blas_t *create(gpu_stream_t *stream, size_t bytes)
{
    blas_t *blas = must_allocate(sizeof *blas);
    require_cublas("cublasCreate", cublas.create(&blas->handle));
    require_cublas("cublasSetStream", cublas.set_stream(blas->handle, stream));
    blas->memory = gpu_alloc(bytes);
    return blas;
}

blas_t *blas_create_for_gemm(gpu_stream_t *stream)
{
    blas_t *blas = create(stream, 3 * MATRIX_BYTES);
    /* Zeros draw the least power, so the clock stays the same from one batch to the next. */
    gpu_zero(blas->memory, 3 * MATRIX_BYTES, stream);
    return blas;
}

/* Without a workspace of ours, each captured call would allocate one in the graph. */
blas_t *blas_create_for_dot(gpu_stream_t *stream)
{
    blas_t *blas = create(stream, WORKSPACE_BYTES);
    require_cublas("cublasSetWorkspace",
                   cublas.set_workspace(blas->handle, blas->memory, WORKSPACE_BYTES));
    require_cublas("cublasSetPointerMode",
                   cublas.set_pointer_mode(blas->handle, CUBLAS_POINTER_MODE_DEVICE));
    return blas;
}

void blas_destroy(blas_t *blas)
{
    require_cublas("cublasDestroy", cublas.destroy(blas->handle));
    gpu_free(blas->memory);
    free(blas);
}

void launch_dot(const blas_t *blas, const double *x, const double *y, int count, double *result)
{
    require_cublas("cublasDdot", cublas.dot(blas->handle, count, x, 1, y, 1, result));
}

void launch_gemm(const blas_t *blas, gemm_type_t type)
{
    static const double doubles[] = {1, 0};
    static const float floats[] = {1, 0};
    bool is_double = type == GEMM_DOUBLE;
    const void *alpha = is_double ? (const void *)&doubles[0] : &floats[0];
    const void *beta = is_double ? (const void *)&doubles[1] : &floats[1];
    cudaDataType element = is_double ? CUDA_R_64F : CUDA_R_16F;
    char *a = blas->memory;
    char *b = a + MATRIX_BYTES;
    char *c = b + MATRIX_BYTES;
    require_cublas("cublasGemmEx",
                   cublas.gemm(blas->handle, CUBLAS_OP_N, CUBLAS_OP_N, SIDE, SIDE, SIDE, alpha, a,
                               element, SIDE, b, element, SIDE, beta, c, element, SIDE,
                               is_double ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F,
                               CUBLAS_GEMM_DEFAULT));
}
