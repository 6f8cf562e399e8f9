/*
 * What libweir gives its compatibility libraries beyond <weir/weir.h>. It is not installed, and may
 * change with any version. A function is called without a lock, and acts as with WEIR_NOW, unless
 * its comment says otherwise.
 */
#ifndef WEIR_EXT_EXT_H
#define WEIR_EXT_EXT_H

#include "base/list.h"
#include "base/log.h"
#include "base/settings.h"
#include "base/sizes.h"
#include "base/thread.h"
#include "ext/operands.h"
#include "ext/typemap.h"
#include "mem/classify.h"
#include "profile/profile.h"

/* Set-up --------------------------------------------------------------------------------------- */

/* For wrappers of MPI_Init: ends the process with the cause if its MPI is not the one that Weir was
 * built for. The MPI's own error handler cannot be named then, and few programs test the result. */
void weir_ext_require_own_mpi(void);

weir_status_t weir_ext_settings(const weir_settings_t **settings);

/* Whether this build can use GPUs, and whether this host has one. Neither initialises CUDA. */
bool weir_ext_supports_gpus(void);
bool weir_ext_sees_gpu(void);

/* For packing in a process that may never have a communicator. */
weir_status_t weir_ext_prepare_staging(void);

/* Waits until all the GPUs that Weir has used are idle. */
void weir_ext_sync_gpus(void);

/* How often those have been reset. A communicator's collectives do not outlive that. */
unsigned weir_ext_count_resets(void);

/* libweir-mpi's communicator of all ranks. With `bans_threads`, there is a ban (see below) for
 * good, and the MPI may run at any thread level. */
weir_status_t weir_ext_comm_create_world(bool bans_threads, weir_comm_t **comm);

/* Like weir_comm_create, with a few small collectives of the MPI's. Fails on all ranks, with
 * WEIR_ERR_UNSUPPORTED, unless they are all in `parent`. */
weir_status_t weir_ext_comm_derive(const weir_comm_t *parent, MPI_Comm mpi, weir_comm_t **comm);

/* A copy of `parent` without a blocking call. Beginning is local. Then each rank sends its own two
 * contexts to all others, straight into their places and ahead of any message on the copy. A rank
 * that could not begin sends zeros. Ending then returns false, and destroys the copy. */
enum { WEIR_EXT_CONTEXTS = 2 };
weir_status_t weir_ext_comm_begin_copy(const weir_comm_t *parent, weir_comm_t **comm);
uint32_t *weir_ext_comm_context(weir_comm_t *comm, int rank, int index);
bool weir_ext_comm_end_copy(weir_comm_t *comm);

bool weir_ext_comm_spans_nodes(const weir_comm_t *comm);

/* Whether it has the ranks of MPI_COMM_WORLD, in their order. */
bool weir_ext_comm_is_like_world(const weir_comm_t *comm);

/* Collective. Fails on all ranks if `status` is a failure on any. An abort releases it. */
weir_status_t weir_ext_comm_agree(weir_comm_t *comm, weir_status_t status);

/* For error texts and reports of hangs. */
void weir_ext_comm_rename(weir_comm_t *comm, const char *name);

/* The watchdog reports this blocking collective of the MPI's if it lasts. NULL ends it. */
void weir_ext_comm_waits_in_mpi(weir_comm_t *comm, const char *call);

/* A barrier before that call, which unlike it can time out. Reports give it the call's name. */
weir_status_t weir_ext_meet_before(weir_comm_t *comm, const char *call);

/* Threads will call `fn` now and then, without a lock, while they wait in Weir. */
void weir_ext_call_while_waiting(void (*fn)(void));

/* From now on Weir advances, and calls the MPI, only in the threads that call it. */
void weir_ext_rest_thread(void);

/* Sharing the MPI with the program: see progress/progress.h and bootstrap/thread_level.h. */
void weir_ext_count_bans(int change);
bool weir_ext_has_programs_comm(void);
bool weir_ext_is_mpi_transport(void);
bool weir_ext_is_own_thread(void);
bool weir_ext_is_calling_mpi(void); /* in this thread, which is its own or in a transport */
int weir_ext_poll_from_mpi(void);
bool weir_ext_enter_mpi(void);
void weir_ext_leave_mpi(void);
void weir_ext_withdraw_thread_level(void);

/* Messages ------------------------------------------------------------------------------------- */

/* Checks the argument `name` of `function`, and says what memory it is. */
weir_status_t weir_ext_classify(const char *function, const char *name, const void *buffer,
                                size_t bytes, weir_memory_t *memory);

/* The same, and makes cudaMemcpy and cudaMemset on that memory finish before they return. */
weir_status_t weir_ext_locate(const char *function, const void *buffer, size_t bytes,
                              weir_memory_t *memory);

typedef struct weir_incoming weir_incoming_t;

enum { WEIR_EXT_INTERNAL_TAGS = 1 << 28 };

/* The caller has checked the peer and the tag. */
typedef struct {
    weir_comm_t *comm;
    void *buffer;
    size_t bytes;
    weir_memory_t memory;
    int peer, tag;
    bool sends;
    bool is_synchronous;       /* the send completes only once a receive has taken it */
    bool is_internal;          /* out of the sight of all other messages */
    weir_incoming_t *incoming; /* from a probe that took it; the receive gets this one */
} weir_message_t;

typedef struct {
    int source, tag;
    size_t length;
    const char *path; /* NULL if no data moved */
    bool is_cancelled;
} weir_receipt_t;

/* Blocks if `request` is NULL. Fills the receipt unless it leaves a request. A small send that is
 * neither synchronous nor internal is eager even without credit. With too many requests open on GPU
 * memory, it does nothing, and returns WEIR_ERR_LIMIT. */
weir_status_t weir_ext_post(const weir_message_t *message, weir_request_t **request,
                            weir_receipt_t *receipt);

/* Short forms of weir_ext_post for host memory and a real peer. A send is made only if it needs no
 * wait. A block is an internal message with tag 0. */
bool weir_ext_try_to_send(weir_comm_t *comm, const void *host, size_t bytes, int peer, int tag);
bool weir_ext_try_to_send_block(weir_comm_t *comm, const void *host, size_t bytes, int peer);
weir_status_t weir_ext_receive(weir_comm_t *comm, void *host, size_t bytes, int peer, int tag,
                               weir_request_t **request, weir_receipt_t *receipt);

/* Waits for the request, and releases it. */
weir_status_t weir_ext_finish(weir_request_t *request, weir_receipt_t *receipt);

bool weir_ext_is_complete(const weir_request_t *request);

/* Has the watchdog treat the request as awaited, or no longer. */
void weir_ext_watch(weir_request_t *request, bool is_watched);

/* One round of progress. */
void weir_ext_poll(void);

/* Polls until `is_over`, which runs under the progress lock. It may call weir_ext_is_complete. */
void weir_ext_await(bool (*is_over)(void *arg), void *arg);

/* Unless it has been matched or has left eagerly, the request will complete as cancelled. */
void weir_ext_cancel(weir_request_t *request);

/* If `taken` is not NULL, no other receive or probe sees the message any more. */
weir_status_t weir_ext_probe(weir_comm_t *comm, int peer, int tag, bool blocks, bool *found,
                             weir_receipt_t *receipt, weir_incoming_t **taken);

/* Packing -------------------------------------------------------------------------------------- */

/* Pinned or GPU memory from a pool. */
typedef struct {
    char *at;
    weir_memory_t memory;
} weir_scratch_t;

/* For the GPU that has the memory `near`. Until its kernels are loaded, all is pinned memory. */
weir_status_t weir_ext_scratch_take(const weir_memory_t *near, bool on_gpu, size_t bytes,
                                    weir_scratch_t **scratch);
void weir_ext_scratch_release(weir_scratch_t *scratch);

/* Whether it was on a GPU that has been reset. It may still be released. */
bool weir_ext_scratch_is_lost(const weir_scratch_t *scratch);

typedef struct {
    weir_memory_t memory; /* of the first byte */
    const void *base;
    weir_type_node_t root;
    const weir_type_node_t *nodes;
    size_t node_count;
    uint64_t alignment; /* all the offsets, strides and runs, or-ed */
    bool is_followed;   /* by another packing, before the program's call returns */
    /* Where a copy of the nodes is kept on the GPU, for the owner to release. */
    _Atomic(weir_scratch_t *) *table;
} weir_typemap_t;

/* Up to this size, one run needs no launch while a copy kernel is standing by. */
#define WEIR_EXT_SHORT_RUN_BYTES (32 * WEIR_KIB)

/* The GPU moves the first `bytes` of the typemap's data to the scratch memory, or from it. */
weir_status_t weir_ext_pack(const weir_typemap_t *typemap, const weir_scratch_t *packed,
                            size_t bytes, bool unpacks);

/* Local reductions ----------------------------------------------------------------------------- */

void weir_ext_reduce_on_cpu(const weir_operands_t *operands);

/* A kernel on the internal stream. */
typedef struct {
    weir_queue_t *queue;
    weir_scratch_t *done; /* NULL once it has ended */
    uint64_t checked_at;
} weir_ext_launch_t;

/* `memory` is that of the slots. Then test the launch whenever it is due, until it has ended. */
weir_status_t weir_ext_launch_reduction(const weir_operands_t *operands,
                                        const weir_memory_t *memory, weir_ext_launch_t *launch);
bool weir_ext_launch_is_due(const weir_ext_launch_t *launch);
weir_status_t weir_ext_launch_test(weir_ext_launch_t *launch);

/* Tasks ---------------------------------------------------------------------------------------- */

/* Work that runs once for each posting, when it is due: in a caller that polls, or in Weir's thread
 * unless that is banned from the MPI. It may post messages and call CUDA, but should not wait. */
typedef struct weir_ext_task {
    bool (*is_due)(struct weir_ext_task *task); /* under the progress lock */
    void (*run)(struct weir_ext_task *task, bool is_programs_thread);
    /* Weir's thread takes it only if the program sits in an MPI that cannot call Weir. */
    bool is_for_program;

    weir_link_t link;
    uint64_t due_since;
} weir_ext_task_t;

void weir_ext_task_post(weir_ext_task_t *task);

/* Runs those that are due, and that this thread may. */
void weir_ext_run_tasks(void);

/* Dynamic windows ------------------------------------------------------------------------------ */

/* Like weir_window_create, for GPU memory that is yet to be named. An offset is an address less
 * WEIR_EXT_DYNAMIC_BASE, and the caller checks that it has been attached. */
#define WEIR_EXT_DYNAMIC_BASE ((uintptr_t)8)
weir_status_t weir_ext_window_create_dynamic(weir_comm_t *comm, weir_window_t **window);

/* For a window that has had no stream. If this rank has used it on a GPU that has been reset since,
 * it returns true, and the window is as if it had not. */
bool weir_ext_window_survive_reset(weir_window_t *window);

/* Local. All memory of one rank lies on one GPU. */
weir_status_t weir_ext_window_attach(weir_window_t *window, const weir_memory_t *memory);

/* Triggered operations ------------------------------------------------------------------------- */

/*
 * As in Portals, an operation is matched when it is posted, starts once counters have reached their
 * thresholds, and sets a counter when it completes. Counters lie in pinned memory, so streams and
 * kernels drive the operation with plain stores and loads. Its owner polls it under the lock, and
 * so decides the order in which operations start and complete.
 */

/* CPUs and GPUs address the word alike. With no word, the threshold has been reached. */
typedef struct {
    uint64_t *word;
    uint64_t value;
} weir_threshold_t;

static inline bool weir_threshold_is_reached(weir_threshold_t threshold)
{
    return !threshold.word || __atomic_load_n(threshold.word, __ATOMIC_ACQUIRE) >= threshold.value;
}

/* A wait that the watchdog times, from weir_ext_wait_begin on. It starts zeroed. */
typedef struct {
    weir_link_t link;
    uint32_t detail;
} weir_ext_wait_t;

typedef enum {
    WEIR_EXT_SEND,
    WEIR_EXT_RECV,
    WEIR_EXT_PUT, /* completes when it has landed */
    WEIR_EXT_GET,
    WEIR_EXT_SIGNAL, /* a put of `value`, 4 or 8 bytes that land whole */
    WEIR_EXT_STORE,  /* the same to `buffer`, which this CPU has mapped */
} weir_ext_op_kind_t;

/* The owner has checked the arguments, and keeps the struct in place until it is complete. */
typedef struct weir_ext_op {
    weir_ext_op_kind_t kind;
    const char *function; /* for the profile and for error texts */
    weir_comm_t *comm;    /* nothing else sends on it */
    int peer;
    void *buffer;
    size_t bytes;
    weir_window_t *window;
    size_t offset;
    uint64_t value;
    weir_threshold_t triggers[2], done;
    weir_error_t *truncation; /* gets a receive's error if its message is too long */
    /* If not NULL, polled under the lock until it returns true: to fill the buffer before its
     * bytes leave, or to empty it after they have arrived. */
    bool (*pack)(struct weir_ext_op *op, size_t bytes);

    /* The rest starts zeroed, and is set by Weir. */
    bool is_posted; /* it must be polled to its end, even if posting has failed */
    bool uses_gpu, is_deferred;
    weir_request_t *requests[2]; /* its data, and for a put the target's reply */
    weir_ext_wait_t wait;
} weir_ext_op_t;

/* With a stream, that starts the operation in place of its triggers. Otherwise pass NULL. */
weir_status_t weir_ext_op_post(weir_ext_op_t *op, weir_stream_t *stream);

/* Ends a call that began at weir_profile_clock. Its last operation gets its time in the profile. */
void weir_ext_count_call(const char *function, uint64_t began);

size_t weir_ext_window_bytes(const weir_window_t *window, int rank);

/* Whether the stream's kernels post its puts to that rank themselves. */
bool weir_ext_window_rings(const weir_window_t *window, int rank, const weir_stream_t *stream);

/* *base is the rank's part of the window, or NULL if this CPU cannot map it. */
weir_status_t weir_ext_window_map(weir_window_t *window, int rank, char **base);

/* A copy between host and GPU memory that needs no CUDA call, and so suits `pack`. */
typedef struct weir_ext_gpu weir_ext_gpu_t;
typedef struct {
    weir_ext_gpu_t *gpu;
    void *on_gpu, *on_host;
    size_t bytes;
    bool to_gpu;
    weir_request_t *requests[2];
} weir_ext_copy_t;

weir_status_t weir_ext_copy_prepare(const weir_memory_t *memory, weir_ext_gpu_t **gpu);

/* Words ---------------------------------------------------------------------------------------- */

typedef enum {
    WEIR_WORD_STORE,   /* of 1, 4 or 8 bytes */
    WEIR_WORD_TRIGGER, /* a store to a counter, which needs no kernel if it is alone */
    WEIR_WORD_WAIT,    /* on 4 or 8 bytes */
} weir_word_op_kind_t;

typedef struct {
    weir_word_op_kind_t kind;
    void *word;
    size_t bytes;
    uint64_t value;
    weir_compare_t compare;
    uint64_t address; /* of the word, for a stream's GPU */
} weir_word_op_t;

/* Waits on this thread. */
weir_status_t weir_ext_word_await(weir_word_op_t op);

/* Where the stream's GPU finds a word. A pageable word's page is pinned until weir_ext_detach. */
weir_status_t weir_ext_word_address(const weir_stream_t *stream, void *word, uint64_t *address);

typedef struct {
    bool spins;         /* kernels may spin on its GPU */
    bool is_per_thread; /* each thread gets another CUDA stream through it */
} weir_ext_stream_info_t;

/* A default stream follows cudaSetDevice. The functions here take the stream that this gives. */
weir_status_t weir_ext_stream_resolve(weir_stream_t *stream, weir_stream_t **actual);

/* A call checks its CUDA stream with this before it uses the next three functions. */
weir_status_t weir_ext_stream_check(const char *function, weir_stream_t *stream,
                                    weir_ext_stream_info_t *info);

/* Enqueues them in order, with one CUDA call. */
enum { WEIR_EXT_MOST_WORD_OPS = 12 };
weir_status_t weir_ext_stream_run(weir_stream_t *stream, size_t count, const weir_word_op_t *ops);

/* Enqueues a stream wait, which the CPU releases when a kernel's wait for `until` need not spin.
 * The caller has just enqueued a store of `arrival`, and enqueues that kernel next. The stream wait
 * uses the word after the counter too, and then hands both to the client's `release_counter`. */
weir_status_t weir_ext_stream_hold(weir_stream_t *stream, weir_threshold_t arrival,
                                   weir_word_op_t until);

/* Has the stream's kernels complete requests from weir_ext_op_claim, and releases them. */
enum { WEIR_EXT_MOST_CLAIMS = 16 };
weir_status_t weir_ext_stream_await(weir_stream_t *stream, size_t count, weir_request_t **claimed);

/* For users' kernels: two words of Weir's, and then a weir_spin_words_t that follows whichever
 * client is attached. It lasts as long as the process, and is NULL until a GPU has been used. */
const uint64_t *weir_ext_wait_ctx(void);

/* The client ----------------------------------------------------------------------------------- */

/* What a hang report knows of the word that is awaited. */
static inline uint32_t weir_ext_detail_of(const void *word)
{
    return (uint32_t)(uintptr_t)word;
}

/* The owner of triggered operations. A process has at most one. While it is attached, all waits on
 * words count as its communicator's: the watchdog times them, and an abort ends them. */
typedef struct {
    weir_comm_t *comm;
    /* These run under the lock. `poll` runs in each round of progress, and says if data moved. */
    bool (*poll)(void);
    void (*describe)(uint32_t detail, char *text, size_t room);
    void (*release_counter)(weir_threshold_t counter);
    size_t counter_bytes;
    void *counters; /* zeroed and pinned by weir_ext_attach */
} weir_ext_client_t;

/* `stream` names the GPU, and is NULL without one. */
weir_status_t weir_ext_attach(weir_ext_client_t *client, const weir_stream_t *stream);

/* The client's operations are complete, and the GPUs are idle. */
void weir_ext_detach(void);

/* Under the progress lock ---------------------------------------------------------------------- */

void weir_ext_lock(void);
void weir_ext_unlock(void);

/* Like weir_ext_await. Drops the lock at times. */
void weir_ext_await_locked(bool (*is_over)(void *arg), void *arg);

/* Whether the progress thread must poll the client without pause, as a GPU depends on it. */
void weir_ext_busy_poll(bool is_wanted);

/* The failure of the client's communicator, if there is one, and how to abort that. */
weir_status_t weir_ext_failure(void);
void weir_ext_fail(weir_status_t status);

/* Either may be repeated. */
void weir_ext_wait_begin(weir_ext_wait_t *wait, const void *word);
void weir_ext_wait_end(weir_ext_wait_t *wait);

/* Poll each until it returns true, one after the other. After an abort the triggers no longer hold
 * an operation back. */
bool weir_ext_op_try_start(weir_ext_op_t *op);
bool weir_ext_op_try_complete(weir_ext_op_t *op);

/* Likewise. */
bool weir_ext_copy_try_start(weir_ext_copy_t *copy, weir_comm_t *comm);
bool weir_ext_copy_try_complete(weir_ext_copy_t *copy);

/* A receive completes without data, unless it has been matched. */
void weir_ext_op_cancel(weir_ext_op_t *op);

/* This thread is about to wait for the operation. */
void weir_ext_op_mark_awaited(weir_ext_op_t *op);

/* Returns the operation's request if the stream's kernels can complete that without the owner's
 * polls, and otherwise NULL. */
weir_request_t *weir_ext_op_claim(weir_ext_op_t *op, const weir_stream_t *stream);

#endif
