/* LibMP from inside a kernel. The host fills in descriptors, and one thread acts on each. */
#ifndef WEIR_MP_DEVICE_CUH
#define WEIR_MP_DEVICE_CUH

#include <assert.h>
#include <gdsync/device.cuh>
#include <mp/descriptors.h>

namespace mp
{

namespace mlx5
{

typedef gdsync::isem32_t isem32_t;
typedef mp_send_desc_t send_desc_t;
typedef mp_wait_desc_t wait_desc_t;

inline int get_descriptors(isem32_t *desc, uint32_t *ptr, uint32_t value)
{
    return mp_describe_word(desc, ptr, value);
}

/* For a send or a put that has been prepared. */
inline int get_descriptors(send_desc_t *desc, mp_request_t *req)
{
    return mp_describe_send(desc, req);
}

/* mp_wait then returns only once a kernel has called `signal` on the descriptor. */
inline int get_descriptors(wait_desc_t *desc, mp_request_t *req)
{
    return mp_describe_wait(desc, req);
}

} // namespace mlx5

#ifdef __CUDACC__
namespace device
{

namespace mlx5
{

using namespace gdsync::device;

/* The send reads what this thread has written, or has synchronised with. */
__device__ inline void send(const mp::mlx5::send_desc_t &desc)
{
    const mp_word64_t go = desc.go;
    asm volatile("st.release.sys.b64 [%0], %1;" ::"l"(go.ptr), "l"(go.value) : "memory");
}

__device__ inline int wait(const mp::mlx5::wait_desc_t &desc)
{
    return gdsync::detail::await(desc.done.ptr, desc.done.value, GDS_WAIT_COND_GEQ, &desc.wait_ctx);
}

__device__ inline void signal(const mp::mlx5::wait_desc_t &desc)
{
    const mp_word64_t seen = desc.seen;
    asm volatile("st.relaxed.sys.b64 [%0], %1;" ::"l"(seen.ptr), "l"(seen.value) : "memory");
}

} // namespace mlx5

} // namespace device
#endif

} // namespace mp

#endif
