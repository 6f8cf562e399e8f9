/* NCCL is loaded at run time, so that neither the build nor the other modes need it. */
#ifndef BENCH_NCCL_LIBRARY_H
#define BENCH_NCCL_LIBRARY_H

#include "gpu/gpu.h"

/* From nccl.h, whose enumerations are passed as int. */
enum { NCCL_SUCCESS = 0, NCCL_SUM = 0, NCCL_CHAR = 0, NCCL_FLOAT = 7, NCCL_DOUBLE = 8 };

typedef struct ncclComm nccl_comm_t;

typedef struct {
    char internal[128];
} nccl_id_t;

typedef struct {
    char version[16];
    int (*get_version)(int *code);
    const char *(*error_string)(int result);
    const char *(*last_error)(nccl_comm_t *comm);
    int (*get_id)(nccl_id_t *id);
    int (*init_rank)(nccl_comm_t **comm, int ranks, nccl_id_t id, int rank);
    int (*destroy)(nccl_comm_t *comm);
    int (*abort)(nccl_comm_t *comm);
    int (*group_start)(void);
    int (*group_end)(void);
    int (*send)(const void *out, size_t count, int type, int peer, nccl_comm_t *comm,
                gpu_stream_t *stream);
    int (*recv)(void *in, size_t count, int type, int peer, nccl_comm_t *comm,
                gpu_stream_t *stream);
    int (*broadcast)(const void *out, void *in, size_t count, int type, int root, nccl_comm_t *comm,
                     gpu_stream_t *stream);
    int (*allgather)(const void *out, void *in, size_t count, int type, nccl_comm_t *comm,
                     gpu_stream_t *stream);
    int (*reduce)(const void *out, void *in, size_t count, int type, int op, int root,
                  nccl_comm_t *comm, gpu_stream_t *stream);
    int (*allreduce)(const void *out, void *in, size_t count, int type, int op, nccl_comm_t *comm,
                     gpu_stream_t *stream);
    int (*reduce_scatter)(const void *out, void *in, size_t count, int type, int op,
                          nccl_comm_t *comm, gpu_stream_t *stream);
} nccl_library_t;

extern nccl_library_t nccl;

/* Fills `nccl`. Gives NULL, or else the reason why it cannot. */
const char *nccl_load(void);

/* NULL for success, or else what NCCL says of the failure. */
const char *nccl_failure(int result);

#endif
