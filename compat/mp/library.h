/* The inside of libmp. */
#ifndef MP_LIBRARY_H
#define MP_LIBRARY_H

#include "handles.h"
#include "queue.h"

#include <mp.h>

#define RESULT(status) (log_failure(__func__, status) ? MP_FAILURE : MP_SUCCESS)

typedef enum {
    STAGE_PREPARED,
    STAGE_POSTED,
    STAGE_AWAITED_ON_GPU,
    STAGE_RELEASED /* only as a trial */
} stage_t;

typedef struct {
    work_t work;
    stage_t stage;
    stage_t trial; /* its stage, were the steps that have been checked so far taken */
    bool is_released_when_posted;
    mp_window_t window;
    weir_error_t truncation; /* a receive is released only once it is complete */
    weir_threshold_t seen;   /* stored by the kernel that awaits it */
} request_t;

typedef enum { STEP_POST, STEP_AWAIT, STEP_WORD } step_kind_t;

typedef struct {
    step_kind_t kind;
    mp_request_t request;
    weir_word_op_t word;
} step_t;

extern struct mp_library {
    weir_comm_t *comm; /* NULL outside mp_init and mp_finalize */
    int size;
    bool *is_connected;
    handles_t registrations, windows, requests;
} mp_library;

/* setup.c */
weir_status_t check_initialised(void);
weir_status_t check_peer(int peer);
weir_status_t check_registered(const struct iovec *block, const mp_reg_t *reg);
weir_status_t find_window(const mp_window_t *handle, weir_window_t **window);

/* requests.c */
weir_status_t find_request(mp_request_t handle, request_t **request);
void release_request(mp_request_t handle);

/* steps.c. `stream` is NULL to act at once. No step is taken unless all are in order. */
weir_status_t check_steps(size_t count, const step_t *steps, bool is_on_gpu);
weir_status_t take_steps(const char *function, size_t count, const step_t *steps,
                         const cudaStream_t *stream);

/* NULL for a step on a word. */
request_t *request_of(const step_t *step);

enum { POSTS = 1, AWAITS = 2 };

/* Posts all the requests, awaits them all, or does one after the other. */
weir_status_t step_requests(const char *function, unsigned what, size_t count,
                            const mp_request_t *req, const cudaStream_t *stream);

/* Records that the step has been taken. Only the CPU's wait for a kernel's signal can fail. */
weir_status_t pass_step(const step_t *step, bool is_on_gpu);

/* stream.c */
weir_status_t enqueue_steps(const char *function, size_t count, const step_t *steps,
                            weir_stream_t *stream);

#endif
