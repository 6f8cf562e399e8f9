/*
 * LibMP's interface, on Weir. docs/libmp.md is its manual.
 *
 * Calls return MP_SUCCESS, or log the cause and return MP_FAILURE. One thread calls at a time. The
 * k-th send to a peer matches its k-th receive.
 */
#ifndef WEIR_MP_H
#define WEIR_MP_H

#include <mpi.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/uio.h>

/* Programs count on these being included. */
#include <assert.h>
#if __has_include(<cuda_runtime.h>)
#include <cuda.h>
#include <cuda_runtime.h>
#else
typedef struct CUstream_st *cudaStream_t;
#endif

#ifdef __cplusplus
extern "C" {
#endif

#define MP_SUCCESS 0
#define MP_FAILURE 1

#define MP_API_MAJOR_VERSION 2
#define MP_API_MINOR_VERSION 0
#define MP_API_VERSION (MP_API_MAJOR_VERSION * 0x10000 + MP_API_MINOR_VERSION)
#define MP_API_VERSION_COMPATIBLE(version)                                                         \
    ((int)(version) / 0x10000 == MP_API_MAJOR_VERSION &&                                           \
     (int)(version) % 0x10000 >= MP_API_MINOR_VERSION)

typedef struct mp_reg *mp_reg_t;
typedef struct mp_request *mp_request_t;
typedef struct mp_window *mp_window_t;
typedef struct mp_desc_queue *mp_desc_queue_t;

/* Set-up --------------------------------------------------------------------------------------- */

typedef enum mp_param { MP_PARAM_VERSION, MP_NUM_PARAMS } mp_param_t;

/* They placed an adapter's queues, and change nothing here. */
enum mp_init_flags {
    MP_INIT_DEFAULT,
    MP_INIT_WQ_ON_GPU,
    MP_INIT_RX_CQ_ON_GPU,
    MP_INIT_TX_CQ_ON_GPU,
    MP_INIT_DBREC_ON_GPU
};

int mp_query_param(mp_param_t param, int *value);

/* Both are collective. The GPU is the thread's current one, whatever `gpu_id` says. */
int mp_init(MPI_Comm comm, int *peers, int count, int flags, int gpu_id);
void mp_finalize(void);

int mp_register(void *addr, size_t length, mp_reg_t *reg);
int mp_deregister(mp_reg_t *reg);

/* By the CPU ----------------------------------------------------------------------------------- */

int mp_isend(void *buf, int size, int peer, mp_reg_t *reg, mp_request_t *req);
int mp_irecv(void *buf, int size, int peer, mp_reg_t *reg, mp_request_t *req);

/* All blocks lie in the one registration. */
int mp_isendv(struct iovec *v, int nblocks, int peer, mp_reg_t *reg, mp_request_t *req);
int mp_irecvv(struct iovec *v, int nblocks, int peer, mp_reg_t *reg, mp_request_t *req);

/* Only these two release requests, also those that a stream or a kernel has awaited. */
int mp_wait(mp_request_t *req);
int mp_wait_all(uint32_t count, mp_request_t *req);

/* Returns how many are complete, or -MP_FAILURE. */
int mp_progress_all(uint32_t count, mp_request_t *req);

/* On a stream. The forms without an i also hold the stream until the send is complete. --------- */

int mp_send_on_stream(void *buf, int size, int peer, mp_reg_t *reg, mp_request_t *req,
                      cudaStream_t stream);
int mp_isend_on_stream(void *buf, int size, int peer, mp_reg_t *reg, mp_request_t *req,
                       cudaStream_t stream);
int mp_isendv_on_stream(struct iovec *v, int nblocks, int peer, mp_reg_t *reg, mp_request_t *req,
                        cudaStream_t stream);
int mp_wait_on_stream(mp_request_t *req, cudaStream_t stream);
int mp_wait_all_on_stream(uint32_t count, mp_request_t *req, cudaStream_t stream);

int mp_send_prepare(void *buf, int size, int peer, mp_reg_t *reg, mp_request_t *req);
int mp_sendv_prepare(struct iovec *v, int nblocks, int peer, mp_reg_t *reg, mp_request_t *req);
int mp_send_post_on_stream(mp_request_t *req, cudaStream_t stream);
int mp_isend_post_on_stream(mp_request_t *req, cudaStream_t stream);
int mp_send_post_all_on_stream(uint32_t count, mp_request_t *req, cudaStream_t stream);
int mp_isend_post_all_on_stream(uint32_t count, mp_request_t *req, cudaStream_t stream);

/* Windows -------------------------------------------------------------------------------------- */

enum mp_put_flags {
    MP_PUT_INLINE = 1, /* the call itself reads the source, which needs no registration */
    MP_PUT_NOWAIT = 2  /* the request is released once it is posted */
};

/* Both are collective. */
int mp_window_create(void *addr, size_t size, mp_window_t *window);
int mp_window_destroy(mp_window_t *window);

/* A put is complete when it has landed, and no later put or send to its peer lands before it. */
int mp_iput(void *src, int size, mp_reg_t *src_reg, int peer, size_t displ, mp_window_t *window,
            mp_request_t *req, int flags);
int mp_iget(void *dst, int size, mp_reg_t *dst_reg, int peer, size_t displ, mp_window_t *window,
            mp_request_t *req);
int mp_iput_on_stream(void *src, int size, mp_reg_t *src_reg, int peer, size_t displ,
                      mp_window_t *window, mp_request_t *req, int flags, cudaStream_t stream);
int mp_put_prepare(void *src, int size, mp_reg_t *src_reg, int peer, size_t displ,
                   mp_window_t *window, mp_request_t *req, int flags);
int mp_iput_post_on_stream(mp_request_t *req, cudaStream_t stream);
int mp_iput_post_all_on_stream(uint32_t count, mp_request_t *req, cudaStream_t stream);

/* Words ---------------------------------------------------------------------------------------- */

enum mp_wait_flags {
    MP_WAIT_GEQ, /* word - value >= 0, as signed numbers, so that a count may wrap */
    MP_WAIT_EQ,
    MP_WAIT_AND /* word & value has a bit set */
};

int mp_wait32(uint32_t *ptr, uint32_t value, int flags);
int mp_wait32_on_stream(uint32_t *ptr, uint32_t value, int flags, cudaStream_t stream);

static inline int mp_wait_dword_geq_on_stream(uint32_t *ptr, uint32_t value, cudaStream_t stream)
{
    return mp_wait32_on_stream(ptr, value, MP_WAIT_GEQ, stream);
}

static inline int mp_wait_dword_eq_on_stream(uint32_t *ptr, uint32_t value, cudaStream_t stream)
{
    return mp_wait32_on_stream(ptr, value, MP_WAIT_EQ, stream);
}

/* Queues of steps, which go on a stream together. Posting empties the queue; its flags are 0. - */

int mp_desc_queue_alloc(mp_desc_queue_t *dq);
int mp_desc_queue_free(mp_desc_queue_t *dq);
int mp_desc_queue_add_send(mp_desc_queue_t *dq, mp_request_t *req);
int mp_desc_queue_add_wait_send(mp_desc_queue_t *dq, mp_request_t *req);
int mp_desc_queue_add_wait_recv(mp_desc_queue_t *dq, mp_request_t *req);
int mp_desc_queue_add_wait_value32(mp_desc_queue_t *dq, uint32_t *ptr, uint32_t value, int flags);
int mp_desc_queue_add_write_value32(mp_desc_queue_t *dq, uint32_t *ptr, uint32_t value);
int mp_desc_queue_post_on_stream(cudaStream_t stream, mp_desc_queue_t *dq, int flags);

#ifdef __cplusplus
}
#endif

#endif
