/* Stands between Weir and the tables of the real or the simulated GPU. */
#include "faults/sabotage.h"
#include "harness/check.h"
#include "shm/process.h"
#include "sim/sim.h"

#include <pthread.h>
#include <unistd.h>

enum { MOST_RANGES = 256 };

static const weir_device_ops_t *real;
static const weir_queue_ops_t *real_queue;
static weir_device_ops_t device_ops;
static weir_queue_ops_t queue_ops;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct {
    uint64_t address;
    long bytes;
} ranges[MOST_RANGES];

static weir_status_t fail(const char *function)
{
    return weir_fail(WEIR_ERR_CUDA, "%s: sabotaged", function);
}

static weir_status_t leave_device(weir_status_t status)
{
    is_inside_device = false;
    return status;
}

#define REALLY(call) (is_inside_device = true, leave_device(call))
#define UNLESS_STRUCK(calls, call) (sabotage_strikes(calls) ? fail(__func__) : REALLY(call))

/* Books `bytes` at the address, in place of what it had. Returns the difference. */
static long book(uint64_t address, size_t bytes)
{
    pthread_mutex_lock(&mutex);
    int slot = -1;
    for (int i = 0; i < MOST_RANGES; i++)
        if (ranges[i].bytes ? ranges[i].address == address : slot < 0)
            slot = i;
    CHECK(slot >= 0);
    const long change = (long)bytes - ranges[slot].bytes;
    ranges[slot].address = address;
    ranges[slot].bytes = (long)bytes;
    pthread_mutex_unlock(&mutex);
    return change;
}

/* Queues --------------------------------------------------------------------------------------- */

static weir_status_t call(weir_queue_t *queue, void (*fn)(void *), void *arg)
{
    return UNLESS_STRUCK(DEVICE_CALLS, real_queue->call(queue, fn, arg));
}

/* When CUDA's fails, no work is left running either. */
static weir_status_t sync_queue(weir_queue_t *queue)
{
    WEIR_TRY(real_queue->sync(queue));
    return sabotage_strikes(DEVICE_CALLS) ? fail(__func__) : WEIR_OK;
}

static void destroy(weir_queue_t *queue)
{
    holdings.queues -= queue->is_own;
    real_queue->destroy(queue);
}

static weir_status_t launch(weir_queue_t *queue, const weir_kernel_t *kernel)
{
    return UNLESS_STRUCK(DEVICE_CALLS, real_queue->launch(queue, kernel));
}

static weir_status_t launch_serialized(weir_queue_t *queue, const weir_kernel_t *kernel,
                                       unsigned chain)
{
    return UNLESS_STRUCK(DEVICE_CALLS, real_queue->launch_serialized(queue, kernel, chain));
}

static weir_status_t copy(weir_queue_t *queue, uint64_t to, uint64_t from, size_t bytes)
{
    return UNLESS_STRUCK(DEVICE_CALLS, real_queue->copy(queue, to, from, bytes));
}

static weir_status_t wait_word(weir_queue_t *queue, uint64_t address, uint64_t value)
{
    return UNLESS_STRUCK(DEVICE_CALLS, real_queue->wait_word(queue, address, value));
}

static weir_status_t write_word(weir_queue_t *queue, uint64_t address, uint64_t value)
{
    return UNLESS_STRUCK(DEVICE_CALLS, real_queue->write_word(queue, address, value));
}

static weir_status_t query(weir_queue_t *queue, bool *is_idle)
{
    return UNLESS_STRUCK(DEVICE_CALLS, real_queue->query(queue, is_idle));
}

static weir_status_t get_capture(weir_queue_t *queue, uint64_t *capture)
{
    return UNLESS_STRUCK(DEVICE_CALLS, real_queue->get_capture(queue, capture));
}

static weir_status_t call_after_graph(weir_queue_t *queue, void (*fn)(void *), void *arg)
{
    if (!sabotage_strikes(DEVICE_CALLS))
        return REALLY(real_queue->call_after_graph(queue, fn, arg));
    fn(arg);
    return fail(__func__);
}

static void stand_before_queues(const weir_queue_ops_t *ops)
{
    real_queue = ops;
    queue_ops = *ops;
    queue_ops.call = call;
    queue_ops.sync = sync_queue;
    queue_ops.destroy = destroy;
    queue_ops.launch = launch;
    queue_ops.launch_serialized = launch_serialized;
    queue_ops.copy = copy;
    queue_ops.wait_word = wait_word;
    queue_ops.write_word = write_word;
    queue_ops.query = query;
    queue_ops.get_capture = get_capture;
    queue_ops.call_after_graph = call_after_graph;
}

static void adopt_device(weir_device_t *device)
{
    pthread_mutex_lock(&mutex);
    if (device->ops != &device_ops)
        device->ops = &device_ops;
    pthread_mutex_unlock(&mutex);
}

static weir_status_t adopt_queue(weir_queue_t *queue)
{
    adopt_device(queue->device);
    pthread_mutex_lock(&mutex);
    if (!real_queue)
        stand_before_queues(queue->ops);
    pthread_mutex_unlock(&mutex);
    queue->ops = &queue_ops;
    holdings.queues += queue->is_own;
    return WEIR_OK;
}

/* The device ----------------------------------------------------------------------------------- */

static weir_status_t find(const weir_memory_t *memory, weir_device_t **device)
{
    WEIR_TRY(UNLESS_STRUCK(DEVICE_CALLS, real->find(memory, device)));
    adopt_device(*device);
    return WEIR_OK;
}

static weir_status_t wrap_queue(void *handle, weir_queue_t *queue)
{
    WEIR_TRY(UNLESS_STRUCK(DEVICE_CALLS, real->wrap_queue(handle, queue)));
    return adopt_queue(queue);
}

static weir_status_t load(weir_device_t *device, const weir_module_t *modules)
{
    return UNLESS_STRUCK(DEVICE_CALLS, real->load(device, modules));
}

static weir_status_t create_queue(weir_device_t *device, weir_queue_t *queue)
{
    WEIR_TRY(UNLESS_STRUCK(DEVICE_CALLS, real->create_queue(device, queue)));
    return adopt_queue(queue);
}

static weir_status_t allocate(weir_queue_t *queue, size_t bytes, uint64_t *address)
{
    WEIR_TRY(UNLESS_STRUCK(DEVICE_CALLS, real->allocate(queue, bytes, address)));
    holdings.gpu_bytes += book(*address, bytes);
    return WEIR_OK;
}

static void release(weir_device_t *device, uint64_t address)
{
    holdings.gpu_bytes += book(address, 0);
    real->release(device, address);
}

static weir_status_t upload(weir_queue_t *queue, uint64_t address, const void *data, size_t bytes)
{
    return UNLESS_STRUCK(DEVICE_CALLS, real->upload(queue, address, data, bytes));
}

static weir_status_t pin(weir_device_t *device, void *host, size_t bytes, uint64_t *address)
{
    WEIR_TRY(UNLESS_STRUCK(DEVICE_CALLS, real->pin(device, host, bytes, address)));
    for (const weir_process_t *process = weir_process_first(); process; process = process->next)
        if (process->segment == host && process->key.pid != getpid())
            return WEIR_OK;
    holdings.pinned_bytes += book((uintptr_t)host, bytes);
    return WEIR_OK;
}

static void unpin(weir_device_t *device, void *host)
{
    holdings.pinned_bytes += book((uintptr_t)host, 0);
    real->unpin(device, host);
}

static weir_status_t ipc_export(weir_device_t *device, uint64_t base, weir_ipc_handle_t *handle)
{
    return UNLESS_STRUCK(IPC_EXPORTS, real->ipc_export(device, base, handle));
}

static weir_status_t ipc_open(weir_device_t *device, const weir_ipc_handle_t *handle,
                              uint64_t *address)
{
    WEIR_TRY(UNLESS_STRUCK(IPC_OPENS, real->ipc_open(device, handle, address)));
    holdings.ipc_mappings++;
    return WEIR_OK;
}

static void ipc_close(weir_device_t *device, uint64_t address)
{
    holdings.ipc_mappings--;
    real->ipc_close(device, address);
}

static const weir_device_ops_t *stand_before(const weir_device_ops_t *ops)
{
    if (!ops)
        return NULL;
    real = ops;
    device_ops = *ops;
    device_ops.find = find;
    device_ops.wrap_queue = wrap_queue;
    device_ops.load = load;
    device_ops.create_queue = create_queue;
    device_ops.allocate = allocate;
    device_ops.upload = upload;
    device_ops.pin = pin;
    device_ops.ipc_export = ipc_export;
    device_ops.ipc_open = ipc_open;
    device_ops.release = release;
    device_ops.unpin = unpin;
    device_ops.ipc_close = ipc_close;
    return &device_ops;
}

WRAP(const weir_device_ops_t *, weir_cuda_ops, void)
{
    return stand_before(real_weir_cuda_ops());
}

WRAP(const weir_device_ops_t *, sim_ops, uint64_t seed)
{
    return stand_before(real_sim_ops(seed));
}

WRAP(weir_status_t, sim_begin_capture, void)
{
    return REALLY(real_sim_begin_capture());
}

WRAP(weir_status_t, sim_replay, const sim_graph_t *graph)
{
    return REALLY(real_sim_replay(graph));
}
