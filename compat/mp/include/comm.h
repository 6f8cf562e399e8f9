/*
 * The interface of LibMP's wrapper library, on Weir. docs/libmp.md is its manual.
 *
 * It registers a buffer at its first use, keeps the requests for comm_flush, and adds a handshake
 * by which a receiver says that its buffer is free. Calls return 0, or log the cause of a failure.
 */
#ifndef WEIR_COMM_H
#define WEIR_COMM_H

#include <stdio.h>
#include <stdlib.h>

#ifdef __cplusplus
#include <mp/device.cuh>
typedef mp::mlx5::isem32_t comm_ready_desc_t;
extern "C" {
#else
#include <mp/descriptors.h>
typedef gds_word32_t comm_ready_desc_t;
#endif

/* Programs count on these. */
#define COMM_CHECK(call)                                                                           \
    do {                                                                                           \
        if ((call) != 0) {                                                                         \
            fprintf(stderr, "%s:%d: %s failed\n", __FILE__, __LINE__, #call);                      \
            exit(EXIT_FAILURE);                                                                    \
        }                                                                                          \
    } while (0)
#ifndef MP_CHECK
#define MP_CHECK COMM_CHECK
#endif
#ifndef MAX
#define MAX(a, b) ((a) < (b) ? (b) : (a))
#endif

typedef struct comm_request *comm_request_t;
typedef struct comm_reg *comm_reg_t; /* NULL until the buffer is registered */
typedef struct CUstream_st *comm_stream_t;

enum { COMM_MOST_DESCS = 32 };

/* What the comm_prepare calls have gathered for one kernel. */
typedef struct comm_dev_descs {
#ifdef __cplusplus
    enum { max_n_descs = COMM_MOST_DESCS };
#endif
    int n_ready, n_tx, n_wait;
    comm_ready_desc_t ready[COMM_MOST_DESCS];
    mp_send_desc_t tx[COMM_MOST_DESCS];
    mp_wait_desc_t wait[COMM_MOST_DESCS];
} * comm_dev_descs_t;

/* Whether COMM_USE_COMM, COMM_USE_ASYNC_SA and COMM_USE_ASYNC_KI are set to other than 0. */
int comm_use_comm(void);
int comm_use_model_sa(void);
int comm_use_model_ki(void);

/* COMM_USE_GPU_ID, or else the rank modulo the number of GPUs. */
int comm_select_device(int rank);

/* Both are collective. */
int comm_init(MPI_Comm comm, int gpu_id);
void comm_finalize(void);

int comm_register(void *buf, size_t size, comm_reg_t *creg);
int comm_deregister(comm_reg_t *creg);

/* Each wait or successful test takes one notice from that rank. The second leaves a request. */
int comm_send_ready(int rank, comm_request_t *creq);
int comm_send_ready_on_stream(int rank, comm_request_t *creq, comm_stream_t stream);
int comm_wait_ready(int rank);
int comm_wait_ready_on_stream(int rank, comm_stream_t stream);
/* After an abort it fails, and says that the rank is ready. */
int comm_test_ready(int rank, int *is_ready);

/* `count` is of elements of a contiguous type. */
int comm_irecv(void *buf, size_t count, MPI_Datatype type, comm_reg_t *creg, int rank,
               comm_request_t *creq);
int comm_isend(void *buf, size_t count, MPI_Datatype type, comm_reg_t *creg, int rank,
               comm_request_t *creq);
int comm_isend_on_stream(void *buf, size_t count, MPI_Datatype type, comm_reg_t *creg, int rank,
                         comm_request_t *creq, comm_stream_t stream);

/* These three set the requests to NULL. */
int comm_wait(comm_request_t *creq);
int comm_wait_all(int count, comm_request_t *creqs);
int comm_wait_all_on_stream(int count, comm_request_t *creqs, comm_stream_t stream);

/* Waits for every request that the CPU has not awaited, and releases it. */
int comm_flush(void);

/* Returns how many of those are complete. */
int comm_progress(void);

int comm_prepare_wait_ready(int rank);
int comm_prepare_isend(void *buf, size_t count, MPI_Datatype type, comm_reg_t *creg, int rank,
                       comm_request_t *creq);
int comm_prepare_wait_all(int count, comm_request_t *creqs);

/* The set is in pinned memory, and lasts until 2,047 more have been taken. */
comm_dev_descs_t comm_prepared_requests(void);

#ifdef __cplusplus
}
#endif

#endif
