/*
 * A simulated GPU, as awkward as a real one may be: all its streams share one finite in-order
 * queue, work starts after seeded delays, and the blocks of a kernel run one at a time, unless they
 * wait for each other.
 */
#include "sim/sim.h"

#include "base/list.h"
#include "base/sizes.h"
#include "base/thread.h"
#include "device/worker.h"
#include "sim/access.h"
#include "sim/fault.h"
#include "sim/memory.h"
#include "sim/order.h"

#include <stdlib.h>
#include <string.h>

enum { ONE_DELAY_IN = 16, MOST_WAITING_QUEUES = 256 };
#define LONGEST_DELAY (200 * WEIR_MICROSECOND)

typedef struct {
    weir_device_t device;
    weir_worker_t *processors[SIM_PROCESSORS]; /* the first runs the queue */
    const sim_kernel_t *kernels[WEIR_MOST_KERNELS];
    unsigned random_state; /* the first processor's, as are the next two */
    bool is_full;
    weir_link_t kept_out;
} gpu_t;

typedef struct {
    weir_link_t link; /* in a graph, or among the kernels that are kept out */
    gpu_t *gpu;
    size_t parameter_bytes;
    void (*fn)(void *); /* if NULL, a kernel, or if that has no blocks, a copy, wait or write */
    void *arg;
    unsigned kernel, blocks;
    uint64_t address, value;
    uint64_t from, bytes; /* of a copy to `address` */
    bool writes;
    _Alignas(16) char parameters[];
} work_t;

struct sim_graph {
    weir_link_t work, on_destroy;
    uint64_t id;
};

static _Thread_local sim_graph_t *capture;
static _Thread_local int current_gpu;
static atomic_uint running_blocks;
static atomic_bool is_busy, is_freeing;
static bool is_strict;
static atomic_uintptr_t own_queues, lost_queues; /* their handles count down from 0 */

static const weir_device_ops_t device_ops;
static const weir_queue_ops_t queue_ops;

static pthread_mutex_t processors_mutex = PTHREAD_MUTEX_INITIALIZER;
static gpu_t gpus[SIM_GPUS];

/* The waiting kernel of each stream or chain, and the one that may start early behind it. */
static struct {
    const void *queue;
    unsigned kernels;
} waiting[MOST_WAITING_QUEUES];
static const void *early_streams[MOST_WAITING_QUEUES];
static unsigned early_stream_count;
static pthread_mutex_t waiting_mutex = PTHREAD_MUTEX_INITIALIZER;

static gpu_t *gpu_of(const weir_device_t *device)
{
    return &gpus[device->ordinal];
}

/* Each entry of the tables that stands for a CUDA call begins with this. */
static void enter_driver(void)
{
    static _Thread_local char thread[16];
    if (!thread[0])
        pthread_getname_np(pthread_self(), thread, sizeof thread);
    if (strcmp(thread, "weir-progress") == 0)
        sim_fault("the progress thread calls CUDA");
    for (weir_backoff_t backoff = {0}; is_freeing;)
        weir_backoff(&backoff);
}

void sim_block_as_free(void)
{
    is_freeing = true;
    weir_worker_sync(gpus[current_gpu].processors[0]);
    is_freeing = false;
}

bool sim_is_freeing(void)
{
    return is_freeing;
}

void sim_reset(void)
{
    gpu_t *gpu = &gpus[current_gpu];
    if (gpu->processors[0])
        weir_worker_sync(gpu->processors[0]);
    sim_free_context();
    memset(gpu->kernels, 0, sizeof gpu->kernels);
    lost_queues = own_queues;
}

static gpu_t *use_queue(const weir_queue_t *queue)
{
    if (queue->is_own && -(uintptr_t)queue->handle <= lost_queues)
        sim_fault("a queue is used after a reset");
    return gpu_of(queue->device);
}

static void classify(const void *pointer, weir_memory_t *memory)
{
    enter_driver();
    sim_classify(pointer, memory);
}

static void await_word(uint64_t address, uint64_t value)
{
    const uint64_t *word = sim_translate(address);
    weir_backoff_t backoff = {0};
    while (__atomic_load_n(word, __ATOMIC_ACQUIRE) < value)
        weir_backoff(&backoff);
}

typedef struct {
    const work_t *work;
    atomic_uint next_block;
    sim_grid_t order;
} grid_t;

static void run_block(grid_t *grid, unsigned block)
{
    const work_t *work = grid->work;
    running_blocks++;
    if (is_strict)
        sim_begin_block(&grid->order);
    work->gpu->kernels[work->kernel]->run_block(work->parameters, block, work->blocks);
    sim_end_block();
    running_blocks--;
}

/* As on a GPU, any processor that is free takes the next block. */
static void run_blocks(void *arg)
{
    grid_t *grid = arg;
    for (unsigned block; (block = grid->next_block++) < grid->work->blocks;)
        run_block(grid, block);
}

static void run_concurrently(grid_t *grid)
{
    weir_worker_t **processors = grid->work->gpu->processors;
    const unsigned count = (unsigned)weir_min(grid->work->blocks, SIM_PROCESSORS);
    for (unsigned i = 1; i < count; i++)
        weir_worker_push(processors[i], run_blocks, grid);
    run_blocks(grid);
    for (unsigned i = 1; i < count; i++)
        weir_worker_sync(processors[i]);
}

unsigned sim_count_running_blocks(void)
{
    return running_blocks;
}

static void run_one_at_a_time(grid_t *grid)
{
    const work_t *work = grid->work;
    unsigned first = (unsigned)rand_r(&work->gpu->random_state);
    const bool is_overtaken =
        work->blocks > 1 && rand_r(&work->gpu->random_state) % 2 &&
        strcmp(work->gpu->kernels[work->kernel]->name, "weir_run_wide_op") == 0;
    for (unsigned i = 0; i < work->blocks; i++) {
        /* Block 0 mostly comes first, as on a GPU: the others may wait for what it publishes. */
        const unsigned turn = is_overtaken && i < 2 ? 1 - i : i;
        run_block(grid, turn == 0 ? 0 : 1 + (first + turn) % (work->blocks - 1));
    }
}

static void run_kernel(const work_t *work)
{
    const sim_kernel_t *kernel = work->gpu->kernels[work->kernel];
    grid_t grid = {.work = work};
    sim_order_begin_grid(&grid.order, &work->gpu->device, kernel->name);
    (kernel->needs_concurrent_blocks ? run_concurrently : run_one_at_a_time)(&grid);
    sim_order_end_grid(&grid.order);
}

static void copy_now(const weir_device_t *device, uint64_t to, const void *from, size_t bytes)
{
    if (sim_store_lands(device, sim_translate(to)))
        memcpy(sim_translate(to), from, bytes);
}

static void write_now(const weir_device_t *device, uint64_t address, uint64_t value)
{
    if (sim_store_lands(device, sim_translate(address)))
        __atomic_store_n((uint64_t *)sim_translate(address), value, __ATOMIC_RELEASE);
}

static void run_work(void *arg)
{
    work_t *work = arg;
    gpu_t *gpu = work->gpu;
    if (work->blocks && gpu->is_full) {
        weir_list_append(&gpu->kept_out, &work->link);
        return;
    }
    if (rand_r(&gpu->random_state) % ONE_DELAY_IN == 0)
        weir_sleep((uint64_t)rand_r(&gpu->random_state) % LONGEST_DELAY);
    sim_order_tell_cpu();
    if (work->fn)
        work->fn(work->arg);
    else if (work->blocks)
        run_kernel(work);
    else if (work->bytes)
        copy_now(&gpu->device, work->address, sim_translate(work->from), work->bytes);
    else if (work->writes)
        write_now(&gpu->device, work->address, work->value);
    else
        await_word(work->address, work->value);
    free(work);
}

static bool is_captured(const weir_queue_t *queue)
{
    return capture && !queue->is_own;
}

static weir_status_t enqueue(const weir_queue_t *queue, const work_t *model, const void *parameters,
                             size_t bytes)
{
    gpu_t *gpu = gpu_of(queue->device);
    enter_driver();
    work_t *work = malloc(sizeof *work + bytes);
    if (!work)
        return weir_fail_memory("the simulated GPU's queue");
    *work = *model;
    work->gpu = gpu;
    work->parameter_bytes = bytes;
    if (bytes)
        memcpy(work->parameters, parameters, bytes);
    if (is_captured(queue))
        weir_list_append(&capture->work, &work->link);
    else
        weir_worker_push(gpu->processors[0], run_work, work);
    return WEIR_OK;
}

weir_status_t sim_begin_capture(void)
{
    static atomic_uint last_id;
    capture = calloc(1, sizeof *capture);
    if (!capture)
        return weir_fail_memory("a graph");
    capture->id = ++last_id;
    return WEIR_OK;
}

sim_graph_t *sim_end_capture(void)
{
    sim_graph_t *graph = capture;
    capture = NULL;
    return graph;
}

weir_status_t sim_replay(const sim_graph_t *graph)
{
    weir_list_for_each (link, &graph->work) {
        const work_t *work = weir_container_of(link, work_t, link);
        WEIR_TRY(enqueue(&(weir_queue_t){.device = &work->gpu->device}, work, work->parameters,
                         work->parameter_bytes));
    }
    return WEIR_OK;
}

void sim_destroy_graph(sim_graph_t *graph)
{
    weir_list_for_each (link, &graph->work)
        free(weir_container_of(link, work_t, link));
    weir_list_for_each (link, &graph->on_destroy) {
        work_t *work = weir_container_of(link, work_t, link);
        weir_worker_push(work->gpu->processors[0], run_work, work);
    }
    free(graph);
}

static weir_status_t call_after_graph(weir_queue_t *queue, void (*fn)(void *), void *arg)
{
    work_t *work = malloc(sizeof *work);
    if (!work) {
        fn(arg);
        return weir_fail_memory("a graph");
    }
    *work = (work_t){.gpu = gpu_of(queue->device), .fn = fn, .arg = arg};
    weir_list_append(&capture->on_destroy, &work->link);
    return WEIR_OK;
}

static weir_status_t call(weir_queue_t *queue, void (*fn)(void *), void *arg)
{
    return enqueue(queue, &(work_t){.fn = fn, .arg = arg}, NULL, 0);
}

/* Tests that do not read the table may overflow it. Those that do have failed long before. */
static void count_waiting(const gpu_t *gpu, const void *queue, const weir_kernel_t *kernel)
{
    if (!gpu->kernels[kernel->function->index]->waits(kernel))
        return;
    const unsigned count = kernel->next == WEIR_NEXT_ONE_BLOCK ? 2 : 1;
    size_t i = 0;
    pthread_mutex_lock(&waiting_mutex);
    while (i < MOST_WAITING_QUEUES - 1 && waiting[i].kernels && waiting[i].queue != queue)
        i++;
    waiting[i].queue = queue;
    waiting[i].kernels = (unsigned)weir_max(waiting[i].kernels, count);
    pthread_mutex_unlock(&waiting_mutex);
}

unsigned sim_take_waiting_kernels(void)
{
    unsigned count = 0;
    pthread_mutex_lock(&waiting_mutex);
    for (size_t i = 0; i < MOST_WAITING_QUEUES; i++)
        count += waiting[i].kernels;
    memset(waiting, 0, sizeof waiting);
    pthread_mutex_unlock(&waiting_mutex);
    return count;
}

static void count_early(const weir_queue_t *queue)
{
    if (!queue->may_start_early)
        return;
    unsigned i = 0;
    pthread_mutex_lock(&waiting_mutex);
    while (i < early_stream_count && early_streams[i] != queue)
        i++;
    if (i == early_stream_count && i < MOST_WAITING_QUEUES)
        early_streams[early_stream_count++] = queue;
    pthread_mutex_unlock(&waiting_mutex);
}

unsigned sim_take_early_streams(void)
{
    pthread_mutex_lock(&waiting_mutex);
    const unsigned count = early_stream_count;
    early_stream_count = 0;
    pthread_mutex_unlock(&waiting_mutex);
    return count;
}

static weir_status_t enqueue_kernel(const weir_queue_t *queue, const weir_kernel_t *kernel)
{
    return enqueue(queue, &(work_t){.kernel = kernel->function->index, .blocks = kernel->blocks},
                   kernel->parameters, kernel->parameter_bytes);
}

static weir_status_t launch(weir_queue_t *queue, const weir_kernel_t *kernel)
{
    if (!use_queue(queue)->kernels[kernel->function->index])
        sim_fault("%s is launched, but not loaded", kernel->function->name);
    count_waiting(gpu_of(queue->device), queue->handle, kernel);
    count_early(queue);
    return enqueue_kernel(queue, kernel);
}

/* Its one queue keeps the order of every chain. */
static weir_status_t launch_serialized(weir_queue_t *queue, const weir_kernel_t *kernel,
                                       unsigned chain)
{
    static const char chains[WEIR_MOST_CHAINS];
    count_waiting(gpu_of(queue->device), &chains[chain], kernel);
    return enqueue_kernel(queue, kernel);
}

static weir_status_t copy(weir_queue_t *queue, uint64_t to, uint64_t from, size_t bytes)
{
    use_queue(queue);
    return enqueue(queue, &(work_t){.address = to, .from = from, .bytes = bytes}, NULL, 0);
}

static weir_status_t wait_word(weir_queue_t *queue, uint64_t address, uint64_t value)
{
    return enqueue(queue, &(work_t){.address = address, .value = value}, NULL, 0);
}

static weir_status_t write_word(weir_queue_t *queue, uint64_t address, uint64_t value)
{
    use_queue(queue);
    return enqueue(queue, &(work_t){.address = address, .value = value, .writes = true}, NULL, 0);
}

static weir_status_t sync_device(weir_device_t *synced)
{
    enter_driver();
    weir_worker_sync(gpu_of(synced)->processors[0]);
    sim_order_tell_cpu();
    return WEIR_OK;
}

static weir_status_t sync_queue(weir_queue_t *queue)
{
    return sync_device(&use_queue(queue)->device);
}

static void destroy_queue(weir_queue_t *queue)
{
    if (!weir_queue_is_lost(queue))
        sync_queue(queue);
}

static weir_status_t query(weir_queue_t *queue, bool *is_idle)
{
    enter_driver();
    *is_idle = weir_worker_is_idle(gpu_of(queue->device)->processors[0]);
    if (*is_idle)
        sim_order_tell_cpu();
    return WEIR_OK; /* a fault in a simulated kernel ends the process */
}

static weir_status_t get_capture(weir_queue_t *queue, uint64_t *id)
{
    enter_driver();
    *id = is_captured(queue) ? capture->id : 0;
    return WEIR_OK;
}

/* Every other capture counts as a body, so that the tests of graphs cover both kinds. */
static bool captures_body(weir_queue_t *queue)
{
    (void)queue;
    return capture->id % 2;
}

static weir_status_t start_gpu(gpu_t *gpu, weir_device_t **started)
{
    pthread_mutex_lock(&processors_mutex);
    weir_status_t status = WEIR_OK;
    for (int i = 0; status == WEIR_OK && i < SIM_PROCESSORS; i++)
        if (!gpu->processors[i])
            status = weir_worker_create("weir-sim", &gpu->processors[i]);
    pthread_mutex_unlock(&processors_mutex);
    *started = &gpu->device;
    return status;
}

static weir_status_t find_device(const weir_memory_t *memory, weir_device_t **found)
{
    return start_gpu(&gpus[memory->ordinal], found);
}

/* Any handle stands for a stream of the thread's GPU. */
static weir_status_t wrap_queue(void *handle, weir_queue_t *queue)
{
    *queue = (weir_queue_t){.ops = &queue_ops, .handle = handle};
    return start_gpu(&gpus[current_gpu], &queue->device);
}

void sim_use_gpu(int ordinal)
{
    current_gpu = ordinal;
}

int sim_current_gpu(void)
{
    return current_gpu;
}

void sim_set_busy(bool has_running_kernel)
{
    is_busy = has_running_kernel;
}

static void toggle_full(void *arg)
{
    gpu_t *gpu = arg;
    gpu->is_full = !gpu->is_full;
    for (weir_link_t *link; (link = weir_list_pop(&gpu->kept_out));)
        run_work(weir_container_of(link, work_t, link));
}

void sim_toggle_full(void)
{
    weir_worker_push(gpus[current_gpu].processors[0], toggle_full, &gpus[current_gpu]);
}

static bool is_device_idle(weir_device_t *asked)
{
    (void)asked;
    return !is_busy;
}

static weir_status_t load(weir_device_t *target, const weir_module_t *modules)
{
    const sim_kernel_t **kernels = gpu_of(target)->kernels;
    if (is_busy)
        return weir_fail(WEIR_ERR_CUDA, "loading kernels would wait for the program's");
    for (const weir_module_t *module = modules; module; module = module->next)
        for (const weir_function_t *function = module->functions;
             function < module->functions + module->count; function++)
            if (!(kernels[function->index] =
                      (is_strict ? sim_find_strict_kernel : sim_find_kernel)(function->name)))
                return weir_fail(WEIR_ERR_UNSUPPORTED, "the simulated GPU lacks %s",
                                 function->name);
    return WEIR_OK;
}

/* sim_reset has done so. */
static void forget_kernels(weir_device_t *owner)
{
    (void)owner;
}

static weir_status_t create_queue(weir_device_t *owner, weir_queue_t *queue)
{
    *queue = (weir_queue_t){.ops = &queue_ops,
                            .device = owner,
                            .handle = (void *)-++own_queues,
                            .is_own = true,
                            .resets = owner->resets};
    return WEIR_OK;
}

static weir_status_t bind_thread(weir_device_t *bound)
{
    (void)bound;
    return weir_fail(WEIR_ERR_UNSUPPORTED, "no MPI can read the simulated GPU's memory");
}

static weir_status_t allocate(weir_queue_t *queue, size_t bytes, uint64_t *address)
{
    enter_driver();
    return sim_allocate(queue->device->ordinal, bytes, WEIR_MEMORY_DEVICE, true, address);
}

static weir_status_t upload(weir_queue_t *queue, uint64_t address, const void *data, size_t bytes)
{
    enter_driver();
    copy_now(&use_queue(queue)->device, address, data, bytes);
    return WEIR_OK;
}

static void unpin(weir_device_t *user, void *host)
{
    sync_device(user);
    sim_unpin(host);
}

static weir_status_t pin(weir_device_t *user, void *host, size_t bytes, uint64_t *address)
{
    (void)user;
    enter_driver();
    *address = (uintptr_t)host;
    return sim_pin(host, bytes);
}

static void ipc_close(weir_device_t *user, uint64_t address)
{
    sync_device(user);
    sim_free(address);
}

static void release(weir_device_t *owner, uint64_t address)
{
    sync_device(owner);
    if (is_strict)
        sim_check_unmapped(address);
    sim_free(address);
}

static const weir_queue_ops_t queue_ops = {
    .call = call,
    .sync = sync_queue,
    .destroy = destroy_queue,
    .launch = launch,
    .launch_serialized = launch_serialized,
    .copy = copy,
    .wait_word = wait_word,
    .write_word = write_word,
    .query = query,
    .get_capture = get_capture,
    .captures_body = captures_body,
    .call_after_graph = call_after_graph,
};

static weir_gpu_link_t link_to(weir_device_t *from, const unsigned char *uuid)
{
    return memcmp(from->uuid, uuid, WEIR_UUID_BYTES) ? WEIR_GPU_LINK_PCIE : WEIR_GPU_LINK_SAME;
}

static bool has_atomics_to(weir_device_t *from, const unsigned char *uuid)
{
    return link_to(from, uuid) == WEIR_GPU_LINK_SAME;
}

static const weir_device_ops_t device_ops = {
    .link_to = link_to,
    .has_atomics_to = has_atomics_to,
    .classify = classify,
    .find = find_device,
    .wrap_queue = wrap_queue,
    .is_idle = is_device_idle,
    .load = load,
    .forget_kernels = forget_kernels,
    .create_queue = create_queue,
    .sync = sync_device,
    .bind_thread = bind_thread,
    .allocate = allocate,
    .upload = upload,
    .pin = pin,
    .ipc_export = sim_export,
    .ipc_open = sim_open,
    .release = release,
    .unpin = unpin,
    .ipc_close = ipc_close,
};

const weir_device_ops_t *sim_ops(uint64_t seed)
{
    for (int i = 0; i < SIM_GPUS; i++)
        gpus[i] = (gpu_t){.device = {.ops = &device_ops,
                                     .ordinal = i,
                                     .uuid = {'s', 'i', 'm', (unsigned char)('0' + i)},
                                     .processors = SIM_PROCESSORS,
                                     .hardware_queues = 1,
                                     .runs_processes_together = true},
                          .random_state = (unsigned)seed};
    return &device_ops;
}

void sim_be_strict(void)
{
    is_strict = true;
    sim_identify_pinned_memory();
}
