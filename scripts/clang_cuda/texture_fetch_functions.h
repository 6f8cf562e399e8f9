/* Lets clang-tidy parse code for a CUDA that is newer than itself. Clang includes a header of this
 * name, which CUDA 13 dropped, so this one declares what clang lacks. It is never compiled. */
#pragma clang system_header

#define __grid_constant__
#define __noinline__

template <typename T> __device__ T __ldcg(const T *from);
template <typename T> __device__ T __ldca(const T *from);
template <typename T> __device__ T __ldcs(const T *from);
template <typename T> __device__ T __ldcv(const T *from);
template <typename T> __device__ void __stcg(T *to, T value);
template <typename T> __device__ void __stcs(T *to, T value);
template <typename T> __device__ void __stwt(T *to, T value);

struct dim3;
extern "C" int cudaConfigureCall(dim3 grid, dim3 block, size_t shared = 0, void *stream = 0);
