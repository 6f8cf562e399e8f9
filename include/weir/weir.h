/*
 * Weir moves data between the ranks of a GPU program in stream order.
 *
 * Every call is thread-safe, returns a status and never exits the process. The pages under docs/
 * have the ordering rules and the limits.
 */
#ifndef WEIR_WEIR_H
#define WEIR_WEIR_H

#include <mpi.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define WEIR_VERSION_MAJOR 0
#define WEIR_VERSION_MINOR 1
#define WEIR_VERSION_PATCH 0

/* Status --------------------------------------------------------------------------------------- */

typedef enum {
    WEIR_OK = 0,
    WEIR_ERR_ARGUMENT = 1,    /* the text names the argument */
    WEIR_ERR_TRUNCATED = 2,   /* a message was longer than its receive */
    WEIR_ERR_ABORTED = 3,     /* some rank aborted the communicator */
    WEIR_ERR_STATE = 4,       /* a valid call at the wrong time */
    WEIR_ERR_UNSUPPORTED = 5, /* this build, machine or mode cannot do it */
    WEIR_ERR_LIMIT = 6,       /* the text names the limit */
    WEIR_ERR_SETTING = 7,     /* a WEIR_* variable has a bad value */
    WEIR_ERR_NO_MEMORY = 8,
    WEIR_ERR_SYSTEM = 9,
    WEIR_ERR_MPI = 10,
    WEIR_ERR_CUDA = 11,
    WEIR_ERR_TIMEOUT = 12 /* a wait made no progress for WEIR_TIMEOUT seconds */
} weir_status_t;

/* A few words for a status. */
const char *weir_status_string(weir_status_t status);

/* The detail of this thread's last failed call. Valid until its next call fails. */
const char *weir_last_error(void);

/* The version of the library that is loaded, as "MAJOR.MINOR.PATCH". */
const char *weir_version(void);

/* Communicators -------------------------------------------------------------------------------- */

typedef struct weir_comm weir_comm_t;

/* Zero the struct, then set `size` to its sizeof. */
typedef struct {
    size_t size;
    const char *name; /* shown in errors and in the log; copied */
} weir_options_t;

/* Collective over `mpi`, whose ranks the new communicator takes. `options` may be NULL. */
weir_status_t weir_comm_create(MPI_Comm mpi, const weir_options_t *options, weir_comm_t **comm);

/* Waits for the communicator's enqueued work, and if it ran collectives on a GPU, for all of that
 * GPU's. Fails while it has a plan, a window or a region. Also fails while a request has not been
 * awaited, unless the communicator was aborted: then those requests are released too. */
weir_status_t weir_comm_destroy(weir_comm_t *comm);

/* Final. Releases every wait on this communicator, on the host and the GPU, on all its ranks. */
weir_status_t weir_comm_abort(weir_comm_t *comm);

/* For those who synchronise through CUDA: the first error of enqueued work since the last call,
 * or the abort. */
weir_status_t weir_comm_error(weir_comm_t *comm);

weir_status_t weir_comm_rank(const weir_comm_t *comm, int *rank);
weir_status_t weir_comm_size(const weir_comm_t *comm, int *size);

/* Streams -------------------------------------------------------------------------------------- */

typedef struct weir_stream weir_stream_t;
struct CUstream_st; /* cudaStream_t and CUstream point to it */

/* In place of a stream: act at once, as MPI does. */
#define WEIR_NOW ((weir_stream_t *)1)

/* Wraps a CUDA stream, which stays the caller's. 0 and cudaStreamPerThread work too. */
weir_status_t weir_stream_from_cuda(struct CUstream_st *cuda, weir_stream_t **stream);

/* A stream that a worker thread runs. */
weir_status_t weir_stream_create_host(weir_stream_t **stream);

/* Runs fn(arg) in stream order. `fn` calls neither CUDA nor Weir. */
weir_status_t weir_stream_call(weir_stream_t *stream, void (*fn)(void *), void *arg);

/* Waits for the stream, and returns the first error of its work since the last call. */
weir_status_t weir_stream_sync(weir_stream_t *stream);

/* Enqueued work still completes; for a host stream, before the call returns. */
weir_status_t weir_stream_destroy(weir_stream_t *stream);

/* Messages ------------------------------------------------------------------------------------- */

/* The MPI's own values, so that the results of MPI_Cart_shift can be passed as they are. */
#define WEIR_ANY_SOURCE MPI_ANY_SOURCE
#define WEIR_PROC_NULL MPI_PROC_NULL
#define WEIR_ANY_TAG MPI_ANY_TAG

typedef struct weir_request weir_request_t;

/* Must live until the stream has passed its call, and is filled by then. */
typedef struct {
    int source;
    int tag;
    size_t length; /* bytes stored; for a probe, the bytes of the message */
    weir_status_t status;
    int reserved[11];
} weir_envelope_t;

/* Buffers may be pageable, pinned, device, pool, VMM or managed memory. Tags are 0 to INT_MAX.
 * With a stream these calls enqueue and return. Envelopes may be NULL. They and weir_wait can be
 * captured in a graph, without wildcards, and then match only captured calls. */
weir_status_t weir_send(const void *buf, size_t bytes, int peer, int tag, weir_comm_t *comm,
                        weir_stream_t *stream);
weir_status_t weir_recv(void *buf, size_t bytes, int peer, int tag, weir_comm_t *comm,
                        weir_stream_t *stream, weir_envelope_t *envelope);

/* weir_isend and weir_irecv never block their stream. */
weir_status_t weir_isend(const void *buf, size_t bytes, int peer, int tag, weir_comm_t *comm,
                         weir_stream_t *stream, weir_request_t **request);
weir_status_t weir_irecv(void *buf, size_t bytes, int peer, int tag, weir_comm_t *comm,
                         weir_stream_t *stream, weir_request_t **request);

/* Awaits all the requests, releases them and sets them to NULL; NULL entries are skipped. A request
 * is awaited on its own stream or with WEIR_NOW; one posted with WEIR_NOW, on any stream. */
weir_status_t weir_wait(size_t count, weir_request_t **requests, weir_stream_t *stream,
                        weir_envelope_t *envelopes);

/* If all the requests are complete, acts as weir_wait with WEIR_NOW and sets *done to 1. */
weir_status_t weir_test(size_t count, weir_request_t **requests, int *done,
                        weir_envelope_t *envelopes);

/* Describe the message that a receive would take, among sends that their stream has reached. */
weir_status_t weir_probe(int peer, int tag, weir_comm_t *comm, weir_envelope_t *envelope);
weir_status_t weir_iprobe(int peer, int tag, weir_comm_t *comm, int *found,
                          weir_envelope_t *envelope);

/* Regions -------------------------------------------------------------------------------------- */

typedef struct weir_region weir_region_t;

/* Lets the ranks of this node map the memory, so that large messages from it, and collectives on
 * it, take a single copy. With WEIR_GPUDIRECT=1 the adapter may use it too. Memory that cannot be
 * shared is accepted, and works as before. Both calls are local. Deregister before you free the
 * memory. */
weir_status_t weir_register(void *base, size_t bytes, weir_comm_t *comm, weir_region_t **region);

/* Waits for the single copies and the adapter's transfers that use the region, and until no peer
 * maps the memory. A peer need not call Weir for that, but unmaps only once its GPU is idle. So no
 * peer's stream should be waiting for this rank. If one is, the call warns and returns, and that
 * peer unmaps after its wait. */
weir_status_t weir_deregister(weir_region_t *region);

/* Plans ---------------------------------------------------------------------------------------- */

typedef struct weir_plan weir_plan_t;

enum { WEIR_MOST_DIMENSIONS = 4 };
enum { WEIR_LIST = -1 }; /* in place of a transfer's dimensions */

typedef enum { WEIR_SEND = 1, WEIR_RECV = 2 } weir_direction_t;

/* One message of a plan: a single element at `buf`, a strided array of them, or a list. Zero the
 * struct, then set `size` to its sizeof. */
typedef struct {
    size_t size;
    weir_direction_t direction;
    int peer, tag;
    int dimensions; /* of the array, the slowest first; 0 for a single element; or WEIR_LIST */
    void *buf;
    size_t element_bytes;
    size_t counts[WEIR_MOST_DIMENSIONS];
    ptrdiff_t strides[WEIR_MOST_DIMENSIONS]; /* in bytes */
    const size_t *indices;                   /* of elements from `buf`; host memory, copied */
    size_t index_count;
    /* These two are read in each round, so kernels may rewrite them. Either may be NULL. */
    const void *device_indices; /* in place of `indices`; each is below counts[0] */
    void *device_count; /* of the elements of a list or of one dimension; a receive sets it */
    int index_bytes, count_bytes; /* of those integers: 4 or 8 */
} weir_transfer_t;

/* This rank's block of a Cartesian grid. As in C and MPI_Cart_create, the last axis is the fastest,
 * in memory and in the ranks. Zero the struct, then set `size` to its sizeof. */
typedef struct {
    size_t size;
    int dimensions;
    int corners; /* 0 for faces alone, 1 for edges and corners too */
    int ranks[WEIR_MOST_DIMENSIONS];
    int periodic[WEIR_MOST_DIMENSIONS];
    size_t cells[WEIR_MOST_DIMENSIONS];     /* without the ghosts */
    size_t ghosts[WEIR_MOST_DIMENSIONS];    /* on each side */
    size_t allocated[WEIR_MOST_DIMENSIONS]; /* of a padded array; 0 means cells + 2 * ghosts */
    size_t element_bytes;
    size_t field_count;
    void *const *fields; /* the first ghost cell of each */
} weir_halo_t;

/* Creating and destroying a plan are collective, and block. The k-th send to a peer with a tag
 * matches the peer's k-th receive with that tag, and must have its size. */
weir_status_t weir_plan_create(size_t count, const weir_transfer_t *transfers, weir_comm_t *comm,
                               weir_plan_t **plan);
weir_status_t weir_plan_create_halo(const weir_halo_t *halo, weir_comm_t *comm, weir_plan_t **plan);
weir_status_t weir_plan_destroy(weir_plan_t *plan);

/* Local, and enqueues nothing. Later starts and waits use these buffers: one for each field of a
 * halo, or for each transfer, in the order of creation. */
weir_status_t weir_plan_bind(weir_plan_t *plan, size_t count, void *const *buffers);

/* Names the plan in this rank's stall reports and NVTX ranges. Copies up to 63 bytes. */
weir_status_t weir_plan_set_name(weir_plan_t *plan, const char *name);

/* A start reads all that is sent, and its wait writes all that is received. A run does both at
 * once. All three can be captured in a graph. */
weir_status_t weir_plan_start(weir_plan_t *plan, weir_stream_t *stream);
weir_status_t weir_plan_wait(weir_plan_t *plan, weir_stream_t *stream);
weir_status_t weir_plan_run(weir_plan_t *plan, weir_stream_t *stream);

/* Windows -------------------------------------------------------------------------------------- */

typedef struct weir_window weir_window_t;

typedef enum {
    WEIR_GEQ = 0, /* word - value >= 0, as signed numbers, so that a count may wrap */
    WEIR_EQ = 1,
    WEIR_AND = 2, /* word & value has a bit set */
    WEIR_NOR = 3  /* word | value has a bit clear */
} weir_compare_t;

typedef enum {
    WEIR_PUT = 1,
    WEIR_GET = 2,
    WEIR_SIGNAL = 3,
    WEIR_WAIT = 4,
    WEIR_ADD = 5
} weir_access_kind_t;

/* Zero the struct, then set `size` to its sizeof. */
typedef struct {
    size_t size;
    weir_access_kind_t kind;
    int peer; /* a wait is on this rank's own window, and ignores it */
    size_t offset;
    size_t bytes; /* 4 or 8 for the word of a signal or a wait, and 8 for that of an add */
    void *buf;
    uint64_t value;
    weir_compare_t compare;
    int reserved;
} weir_access_t;

/* Creating and destroying a window are collective, and block. The memory stays the caller's, and
 * may be of any kind. */
weir_status_t weir_window_create(void *base, size_t bytes, weir_comm_t *comm,
                                 weir_window_t **window);
weir_status_t weir_window_destroy(weir_window_t *window);

/* One stream's accesses to one peer take effect in order. Offsets are bytes; words, 64 bits. */
weir_status_t weir_put(const void *buf, size_t bytes, int peer, size_t offset,
                       weir_window_t *window, weir_stream_t *stream);
weir_status_t weir_get(void *buf, size_t bytes, int peer, size_t offset, weir_window_t *window,
                       weir_stream_t *stream);
weir_status_t weir_put_signal(const void *buf, size_t bytes, int peer, size_t offset,
                              size_t signal_offset, uint64_t value, weir_window_t *window,
                              weir_stream_t *stream);
weir_status_t weir_wait_value(size_t offset, weir_compare_t compare, uint64_t value,
                              weir_window_t *window, weir_stream_t *stream);

/* Adds to a word of the peer's window. Any ranks may do so at once, and the sum wraps. */
weir_status_t weir_atomic_add(uint64_t amount, int peer, size_t offset, weir_window_t *window,
                              weir_stream_t *stream);

/* Makes the accesses in order, in as few kernels as it can. If one is refused, none is made. */
weir_status_t weir_window_batch(size_t count, const weir_access_t *accesses, weir_window_t *window,
                                weir_stream_t *stream);

/* Zeroed memory that the CPU and the stream's GPU both address, for small exchanges between them.
 * The ranks of a node reach a window over it directly. */
weir_status_t weir_shared_allocate(size_t bytes, weir_stream_t *stream, void **memory);
weir_status_t weir_shared_free(void *memory);

/* Collectives ---------------------------------------------------------------------------------- */

typedef enum {
    WEIR_I8 = 0,
    WEIR_U8 = 1,
    WEIR_I16 = 2,
    WEIR_U16 = 3,
    WEIR_I32 = 4,
    WEIR_U32 = 5,
    WEIR_I64 = 6,
    WEIR_U64 = 7,
    WEIR_F16 = 8,
    WEIR_BF16 = 9,
    WEIR_F32 = 10,
    WEIR_F64 = 11,
    WEIR_C64 = 12,  /* a complex number of two floats; only for WEIR_SUM */
    WEIR_C128 = 13, /* of two doubles */
    /* A struct of a value and then its index, with C's padding; for WEIR_MINLOC and WEIR_MAXLOC. */
    WEIR_I32_I32 = 14,
    WEIR_I64_I32 = 15,
    WEIR_I64_I64 = 16,
    WEIR_F32_I32 = 17,
    WEIR_F64_I32 = 18,
    WEIR_F64_I64 = 19
} weir_type_t;

typedef enum {
    WEIR_SUM = 0,
    WEIR_PROD = 1,
    WEIR_MIN = 2,
    WEIR_MAX = 3,
    WEIR_BAND = 4, /* the bitwise three are for integers */
    WEIR_BOR = 5,
    WEIR_BXOR = 6,
    WEIR_MINLOC = 7, /* of equal values, that with the lowest index */
    WEIR_MAXLOC = 8
} weir_op_t;

/* All ranks call the collectives of a communicator in one order, and they do not overlap. They can
 * be captured in a graph. `bytes` and `count` are those of one rank's block. A call is in place if
 * its two buffers are the same, or the smaller is this rank's block of the larger. */
weir_status_t weir_barrier(weir_comm_t *comm, weir_stream_t *stream);
weir_status_t weir_broadcast(void *buf, size_t bytes, int root, weir_comm_t *comm,
                             weir_stream_t *stream);
weir_status_t weir_allgather(const void *send, void *recv, size_t bytes, weir_comm_t *comm,
                             weir_stream_t *stream);
weir_status_t weir_gather(const void *send, void *recv, size_t bytes, int root, weir_comm_t *comm,
                          weir_stream_t *stream);
weir_status_t weir_scatter(const void *send, void *recv, size_t bytes, int root, weir_comm_t *comm,
                           weir_stream_t *stream);
weir_status_t weir_alltoall(const void *send, void *recv, size_t bytes, weir_comm_t *comm,
                            weir_stream_t *stream);

/* The arrays have bytes for each rank, lie in host memory, and are copied. */
weir_status_t weir_allgatherv(const void *send, void *recv, const size_t *bytes,
                              const size_t *offsets, weir_comm_t *comm, weir_stream_t *stream);
weir_status_t weir_alltoallv(const void *send, const size_t *send_bytes, const size_t *send_offsets,
                             void *recv, const size_t *recv_bytes, const size_t *recv_offsets,
                             weir_comm_t *comm, weir_stream_t *stream);

/* The same, but only the root reads the arrays. */
weir_status_t weir_gatherv(const void *send, size_t send_bytes, void *recv,
                           const size_t *recv_bytes, const size_t *recv_offsets, int root,
                           weir_comm_t *comm, weir_stream_t *stream);
weir_status_t weir_scatterv(const void *send, const size_t *send_bytes, const size_t *send_offsets,
                            void *recv, size_t recv_bytes, int root, weir_comm_t *comm,
                            weir_stream_t *stream);

weir_status_t weir_reduce(const void *send, void *recv, size_t count, weir_type_t type,
                          weir_op_t op, int root, weir_comm_t *comm, weir_stream_t *stream);
weir_status_t weir_allreduce(const void *send, void *recv, size_t count, weir_type_t type,
                             weir_op_t op, weir_comm_t *comm, weir_stream_t *stream);
weir_status_t weir_reduce_scatter(const void *send, void *recv, size_t count, weir_type_t type,
                                  weir_op_t op, weir_comm_t *comm, weir_stream_t *stream);

/* A rank gets the reduction over the ranks up to itself, or in an exscan over those before it. That
 * leaves rank 0's `recv` as it is. */
weir_status_t weir_scan(const void *send, void *recv, size_t count, weir_type_t type, weir_op_t op,
                        weir_comm_t *comm, weir_stream_t *stream);
weir_status_t weir_exscan(const void *send, void *recv, size_t count, weir_type_t type,
                          weir_op_t op, weir_comm_t *comm, weir_stream_t *stream);

/* Gives every rank the dot product of two WEIR_F32 or WEIR_F64 vectors, of which this rank has
 * `count` elements, or the sum of `x` if `y` is NULL. Each product is rounded to a double, and
 * their sum is exact and rounded once. So the bits depend on neither the ranks, the split nor the
 * device. `result` may be any memory. */
weir_status_t weir_dot(const void *x, const void *y, size_t count, weir_type_t type, double *result,
                       weir_comm_t *comm, weir_stream_t *stream);

/* Several at once: results[i] is that of x[i] and y[i]. `y` or any y[i] may be NULL. The arrays `x`
 * and `y` lie in host memory, and are copied. */
weir_status_t weir_dots(size_t products, const void *const *x, const void *const *y, size_t count,
                        weir_type_t type, double *results, weir_comm_t *comm,
                        weir_stream_t *stream);

/* Reverse plans -------------------------------------------------------------------------------- */

/* Collective. Makes a plan that sends what `plan` receives, and combines that into what `plan`
 * sends, in a fixed order. It starts with the buffers that `plan` is bound to. */
weir_status_t weir_plan_reverse(weir_plan_t *plan, weir_type_t type, weir_op_t op,
                                weir_plan_t **reverse);

#ifdef __cplusplus
}
#endif

#endif
