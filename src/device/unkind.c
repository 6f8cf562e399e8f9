/*
 * A simulated GPU, as unkind as a real one may be: all its streams share one finite in-order queue,
 * work starts after seeded delays, and the blocks of a kernel run one at a time.
 */
#include "device/unkind.h"

#include "base/list.h"
#include "base/thread.h"
#include "device/unkind_memory.h"
#include "device/worker.h"

#include <stdlib.h>
#include <string.h>

enum { ONE_DELAY_IN = 16, PROCESSORS = 4 };
#define LONGEST_DELAY (200 * WEIR_MICROSECOND)

typedef struct {
    weir_link_t link; /* in a graph */
    size_t parameter_bytes;
    void (*fn)(void *); /* if NULL, a kernel, or if that has no blocks, a wait, a write or a copy */
    void *arg;
    unsigned kernel, blocks;
    uint64_t address, value;
    bool writes;
    size_t copied_bytes; /* to `address`, from `value` */
    _Alignas(16) char parameters[];
} work_t;

struct weir_unkind_graph {
    weir_link_t work, farewells;
};

static _Thread_local weir_unkind_graph_t *capture;

static const weir_device_ops_t device_ops;
static const weir_queue_ops_t queue_ops;

static weir_device_t device = {.ops = &device_ops,
                               .uuid = "unkind",
                               .processors = PROCESSORS,
                               .runs_processes_together = true};
static pthread_mutex_t worker_mutex = PTHREAD_MUTEX_INITIALIZER;
static weir_worker_t *worker;
static const weir_program_t *program;
static unsigned random_state; /* the worker's */

static void await_word(uint64_t address, uint64_t value)
{
    const uint64_t *word = weir_unkind_translate(address);
    weir_backoff_t backoff = {0};
    while (__atomic_load_n(word, __ATOMIC_ACQUIRE) < value)
        weir_backoff(&backoff);
}

static void run_kernel(const work_t *work)
{
    unsigned first = (unsigned)rand_r(&random_state);
    for (unsigned i = 0; i < work->blocks; i++) {
        /* Block 0 comes first, as on a GPU: the others may wait for what it announces. */
        unsigned block = i == 0 ? 0 : 1 + (first + i) % (work->blocks - 1);
        program->kernels[work->kernel].simulate(work->parameters, block, work->blocks);
    }
}

static void run_work(void *arg)
{
    work_t *work = arg;
    if (rand_r(&random_state) % ONE_DELAY_IN == 0)
        weir_sleep((uint64_t)rand_r(&random_state) % LONGEST_DELAY);
    if (work->fn)
        work->fn(work->arg);
    else if (work->blocks)
        run_kernel(work);
    else if (work->copied_bytes)
        memcpy(weir_unkind_translate(work->address), weir_unkind_translate(work->value),
               work->copied_bytes);
    else if (work->writes)
        __atomic_store_n((uint64_t *)weir_unkind_translate(work->address), work->value,
                         __ATOMIC_RELEASE);
    else
        await_word(work->address, work->value);
    free(work);
}

static weir_status_t enqueue(const work_t *model, const void *parameters, size_t bytes)
{
    work_t *work = malloc(sizeof *work + bytes);
    if (!work)
        return weir_fail_memory("the simulated GPU's queue");
    *work = *model;
    work->parameter_bytes = bytes;
    if (bytes)
        memcpy(work->parameters, parameters, bytes);
    if (capture)
        weir_list_append(&capture->work, &work->link);
    else
        weir_worker_push(worker, run_work, work);
    return WEIR_OK;
}

weir_status_t weir_unkind_begin_capture(void)
{
    capture = calloc(1, sizeof *capture);
    return capture ? WEIR_OK : weir_fail_memory("a graph");
}

weir_unkind_graph_t *weir_unkind_end_capture(void)
{
    weir_unkind_graph_t *graph = capture;
    capture = NULL;
    return graph;
}

weir_status_t weir_unkind_replay(const weir_unkind_graph_t *graph)
{
    weir_list_for_each (link, &graph->work) {
        const work_t *work = weir_container_of(link, work_t, link);
        WEIR_TRY(enqueue(work, work->parameters, work->parameter_bytes));
    }
    return WEIR_OK;
}

void weir_unkind_destroy_graph(weir_unkind_graph_t *graph)
{
    weir_list_for_each (link, &graph->work)
        free(weir_container_of(link, work_t, link));
    weir_list_for_each (link, &graph->farewells)
        weir_worker_push(worker, run_work, weir_container_of(link, work_t, link));
    free(graph);
}

static weir_status_t unkind_call_after_graph(weir_queue_t *queue, void (*fn)(void *), void *arg)
{
    (void)queue;
    work_t *work = malloc(sizeof *work);
    if (!work) {
        fn(arg);
        return weir_fail_memory("a graph");
    }
    *work = (work_t){.fn = fn, .arg = arg};
    weir_list_append(&capture->farewells, &work->link);
    return WEIR_OK;
}

static weir_status_t unkind_call(weir_queue_t *queue, void (*fn)(void *), void *arg)
{
    (void)queue;
    return enqueue(&(work_t){.fn = fn, .arg = arg}, NULL, 0);
}

static weir_status_t unkind_launch(weir_queue_t *queue, const weir_kernel_t *kernel)
{
    (void)queue;
    return enqueue(&(work_t){.kernel = kernel->index, .blocks = kernel->blocks}, kernel->parameters,
                   kernel->parameter_bytes);
}

/* Its one queue keeps every turn. */
static weir_status_t unkind_launch_serialized(weir_queue_t *queue, const weir_kernel_t *kernel,
                                              unsigned chain)
{
    (void)chain;
    return unkind_launch(queue, kernel);
}

static weir_status_t unkind_wait_word(weir_queue_t *queue, uint64_t address, uint64_t value)
{
    (void)queue;
    return enqueue(&(work_t){.address = address, .value = value}, NULL, 0);
}

static weir_status_t unkind_copy(weir_queue_t *queue, uint64_t to, uint64_t from, size_t bytes)
{
    (void)queue;
    return bytes ? enqueue(&(work_t){.address = to, .value = from, .copied_bytes = bytes}, NULL, 0)
                 : WEIR_OK;
}

static weir_status_t unkind_write_word(weir_queue_t *queue, uint64_t address, uint64_t value)
{
    (void)queue;
    return enqueue(&(work_t){.address = address, .value = value, .writes = true}, NULL, 0);
}

static weir_status_t unkind_sync_device(weir_device_t *synced)
{
    (void)synced;
    weir_worker_sync(worker);
    return WEIR_OK;
}

static weir_status_t unkind_sync(weir_queue_t *queue)
{
    return unkind_sync_device(queue->device);
}

static void unkind_destroy(weir_queue_t *queue)
{
    unkind_sync(queue);
}

static weir_status_t unkind_query(weir_queue_t *queue, bool *is_idle)
{
    (void)queue;
    *is_idle = weir_worker_is_idle(worker);
    return WEIR_OK; /* a fault in a simulated kernel ends the process */
}

static weir_status_t unkind_is_capturing(weir_queue_t *queue, bool *capturing)
{
    (void)queue;
    *capturing = capture != NULL;
    return WEIR_OK;
}

static weir_status_t unkind_find(const weir_memory_t *memory, weir_device_t **found)
{
    (void)memory;
    pthread_mutex_lock(&worker_mutex);
    weir_status_t status = worker ? WEIR_OK : weir_worker_create("weir-unkind", &worker);
    pthread_mutex_unlock(&worker_mutex);
    *found = &device;
    return status;
}

static weir_status_t unkind_wrap_queue(void *handle, weir_queue_t *queue)
{
    (void)handle;
    (void)queue;
    return weir_fail(WEIR_ERR_UNSUPPORTED, "WEIR_UNKIND replaces CUDA with a simulated GPU");
}

static weir_status_t unkind_load(weir_device_t *target, const weir_program_t *kernels)
{
    (void)target;
    program = kernels;
    return WEIR_OK;
}

static weir_status_t unkind_create_queue(weir_device_t *owner, weir_queue_t *queue)
{
    static atomic_uintptr_t last_handle;
    *queue = (weir_queue_t){
        .ops = &queue_ops, .device = owner, .handle = (void *)++last_handle, .is_own = true};
    return WEIR_OK;
}

static weir_status_t unkind_bind_thread(weir_device_t *bound)
{
    (void)bound;
    return weir_fail(WEIR_ERR_UNSUPPORTED, "no MPI can read the simulated GPU's memory");
}

static weir_status_t unkind_allocate(weir_queue_t *queue, size_t bytes, uint64_t *address)
{
    (void)queue;
    return weir_unkind_allocate(bytes, WEIR_MEMORY_DEVICE, true, address);
}

static weir_status_t unkind_upload(weir_queue_t *queue, uint64_t address, const void *data,
                                   size_t bytes)
{
    (void)queue;
    memcpy(weir_unkind_translate(address), data, bytes);
    return WEIR_OK;
}

static void unkind_unpin(weir_device_t *user, void *host)
{
    unkind_sync_device(user);
    weir_unkind_unpin(host);
}

static weir_status_t unkind_pin(weir_device_t *user, void *host, size_t bytes, uint64_t *address)
{
    (void)user;
    *address = (uintptr_t)host;
    return weir_unkind_pin(host, bytes);
}

static weir_status_t unkind_ipc_export(weir_device_t *owner, uint64_t base,
                                       weir_ipc_handle_t *handle)
{
    (void)owner;
    return weir_unkind_export(base, handle);
}

static weir_status_t unkind_ipc_open(weir_device_t *user, const weir_ipc_handle_t *handle,
                                     uint64_t *address)
{
    (void)user;
    return weir_unkind_open(handle, address);
}

static void unkind_release(weir_device_t *user, uint64_t address)
{
    unkind_sync_device(user);
    weir_unkind_free(address);
}

static const weir_queue_ops_t queue_ops = {
    .call = unkind_call,
    .sync = unkind_sync,
    .destroy = unkind_destroy,
    .launch = unkind_launch,
    .launch_serialized = unkind_launch_serialized,
    .wait_word = unkind_wait_word,
    .write_word = unkind_write_word,
    .copy = unkind_copy,
    .query = unkind_query,
    .is_capturing = unkind_is_capturing,
    .call_after_graph = unkind_call_after_graph,
};

static const weir_device_ops_t device_ops = {
    .classify = weir_unkind_classify,
    .find = unkind_find,
    .wrap_queue = unkind_wrap_queue,
    .load = unkind_load,
    .create_queue = unkind_create_queue,
    .sync = unkind_sync_device,
    .bind_thread = unkind_bind_thread,
    .allocate = unkind_allocate,
    .upload = unkind_upload,
    .pin = unkind_pin,
    .ipc_export = unkind_ipc_export,
    .ipc_open = unkind_ipc_open,
    .release = unkind_release,
    .unpin = unkind_unpin,
    .ipc_close = unkind_release,
};

const weir_device_ops_t *weir_unkind_ops(uint64_t seed)
{
    random_state = (unsigned)seed;
    return &device_ops;
}
