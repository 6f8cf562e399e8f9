#include "gpu/gpu.h"

#include "base/log.h"
#include "base/settings.h"
#include "base/sizes.h"
#include "base/thread.h"
#include "gpu/kernel/block.h"
#include "gpu/module.h"
#include "gpu/occupancy.h"
#include "gpu/registry.h"

#include <pthread.h>
#include <string.h>

enum { MOST_ORDINALS = 64, BLOCKS_A_PROCESSOR = 2 };

/* Serialises first uses. The progress thread never takes it. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static weir_gpu_t gpus[WEIR_MOST_GPUS];
static _Atomic(weir_device_t *) primary_devices[MOST_ORDINALS];
static atomic_bool has_lost_pins;

static weir_status_t prepare(void)
{
    WEIR_TRY(weir_settings_load());
    WEIR_TRY(weir_process_create_own(sizeof(weir_segment_t)));
    weir_device_prepare();
    return WEIR_OK;
}

weir_status_t weir_gpu_prepare(void)
{
    static weir_once_t once = WEIR_ONCE_INIT;
    return weir_once(&once, prepare);
}

static unsigned gpu_count(const weir_process_t *process)
{
    return atomic_load_explicit(&weir_header_of(process)->gpu_count, memory_order_acquire);
}

static weir_gpu_t *find_gpu(const weir_device_t *device)
{
    for (unsigned i = 0, count = gpu_count(weir_own_process()); i < count; i++)
        if (gpus[i].device == device)
            return &gpus[i];
    return NULL;
}

static void publish(const weir_gpu_t *gpu, const weir_rkey_t *dev_segment)
{
    weir_process_t *own = weir_own_process();
    weir_segment_header_t *header = weir_header_of(own);
    weir_gpu_page_t *page = weir_gpu_page(gpu);
    own->reach[gpu->index].segment = gpu->segment;
    memcpy(page->uuid, gpu->device->uuid, WEIR_UUID_BYTES);
    page->dev_segment = gpu->dev_segment;
    page->dev_segment_id = weir_registry_add_dev_segment(dev_segment);
    atomic_store_explicit(&header->gpu_count, gpu->index + 1, memory_order_release);
    header->registry_version++;
}

/* An allocation in a later call could wait for a stream, so the slots for GPUDirect RDMA come now.
 */
static weir_status_t create_memory(weir_gpu_t *gpu, weir_gpu_area_t *dev_segment)
{
    if (!weir_settings.keeps_net_slots)
        return weir_gpu_area_create(sizeof(weir_dev_segment_t), &gpu->queue, dev_segment);
    const uint64_t offset = weir_round_up(sizeof(weir_dev_segment_t), 2 * WEIR_MIB);
    WEIR_TRY(weir_gpu_area_create(offset + WEIR_NET_SLOT_BYTES, &gpu->queue, dev_segment));
    gpu->net_slots = dev_segment->address + offset;
    const weir_status_t status = gpu->device->ops->upload(&gpu->queue, gpu->net_slots,
                                                          &gpu->net_slots, sizeof gpu->net_slots);
    if (status != WEIR_OK)
        weir_gpu_area_close(dev_segment);
    return status;
}

static weir_status_t create_queues_and_memory(weir_gpu_t *gpu, weir_gpu_area_t *dev_segment)
{
    weir_queue_t *const queues[] = {&gpu->queue, &gpu->copy_queues[0], &gpu->copy_queues[1]};
    weir_status_t status = WEIR_OK;
    for (size_t i = 0; status == WEIR_OK && i < WEIR_COUNT_OF(queues); i++)
        status = weir_accelerator()->create_queue(gpu->device, queues[i]);
    if (status == WEIR_OK)
        status = create_memory(gpu, dev_segment);
    for (size_t i = 0; status != WEIR_OK && i < WEIR_COUNT_OF(queues); i++)
        if (queues[i]->ops)
            queues[i]->ops->destroy(queues[i]);
    return status;
}

static weir_status_t add_gpu(weir_device_t *device, weir_gpu_t **added)
{
    weir_process_t *own = weir_own_process();
    unsigned index = gpu_count(own);
    if (index == WEIR_MOST_GPUS)
        return weir_fail(WEIR_ERR_LIMIT, "a process can use at most %d CUDA contexts with Weir",
                         WEIR_MOST_GPUS);
    weir_gpu_t *gpu = &gpus[index];
    *gpu = (weir_gpu_t){.device = device, .index = index, .sharers = 1, .rivals = 1};
    weir_gpu_area_t dev_segment;

    WEIR_TRY(weir_pin_keep(&own->reach[index].segment_pin, device, own->segment, WEIR_PINNED_BYTES,
                           &gpu->segment));
    WEIR_TRY(create_queues_and_memory(gpu, &dev_segment));
    gpu->dev_segment = dev_segment.address;
    gpu->dev_segment_allocation = dev_segment.id;
    publish(gpu, &dev_segment.rkey);
    weir_log(WEIR_LOG_INFO, "using GPU %d, %s MPS", device->ordinal,
             device->runs_processes_together ? "with" : "without");
    *added = gpu;
    return WEIR_OK;
}

/* Resets --------------------------------------------------------------------------------------- */

static bool has_been_reset(const weir_gpu_t *gpu)
{
    return !gpu->is_lost &&
           weir_mem_is_gone(gpu->device, gpu->dev_segment, gpu->dev_segment_allocation);
}

/* Peers keep the old device segment mapped, but without its id nothing leads them there. A copy
 * kernel that was standing by will never say that it has left. */
static void forget(weir_gpu_t *gpu)
{
    weir_log(WEIR_LOG_INFO, "GPU %d has been reset, so its messages now pass through host memory",
             gpu->device->ordinal);
    gpu->is_lost = has_lost_pins = true;
    gpu->has_kernels = false;
    gpu->found_busy_at = 0;
    gpu->device->resets++;
    gpu->device->ops->forget_kernels(gpu->device);
    weir_registry_forget_mappings(gpu);
    weir_progress_lock();
    weir_gpu_page(gpu)->dev_segment_id = 0;
    weir_store(&weir_gpu_page(gpu)->internal_launches_done, gpu->internal_launches);
    gpu->work_slots.launch = 0;
    memset(gpu->work_slots.latest, 0, sizeof gpu->work_slots.latest);
    weir_progress_unlock();
}

unsigned weir_gpus_count_resets(void)
{
    unsigned resets = 0;
    for (weir_gpu_t *gpu = gpus; gpu < gpus + gpu_count(weir_own_process()); gpu++) {
        if (has_been_reset(gpu)) {
            pthread_mutex_lock(&mutex);
            if (has_been_reset(gpu))
                forget(gpu);
            pthread_mutex_unlock(&mutex);
        }
        resets += gpu->device->resets;
    }
    return resets;
}

static weir_status_t recover(weir_gpu_t *gpu)
{
    weir_gpu_area_t dev_segment;
    if (has_lost_pins)
        WEIR_TRY(weir_mem_pin_again(gpu->device));
    has_lost_pins = false;
    if (!gpu->is_lost)
        return WEIR_OK;
    WEIR_TRY(create_queues_and_memory(gpu, &dev_segment));
    weir_progress_lock();
    weir_gpu_page(gpu)->dev_segment = gpu->dev_segment = dev_segment.address;
    gpu->dev_segment_allocation = dev_segment.id;
    weir_progress_unlock();
    gpu->is_lost = false;
    return WEIR_OK;
}

/* Opening -------------------------------------------------------------------------------------- */

static weir_status_t open_without_kernels(weir_device_t *device, weir_gpu_t **gpu)
{
    *gpu = find_gpu(device);
    if (*gpu && !(*gpu)->is_lost && !has_lost_pins)
        return WEIR_OK;
    pthread_mutex_lock(&mutex);
    *gpu = find_gpu(device);
    weir_status_t status = *gpu ? WEIR_OK : add_gpu(device, gpu);
    if (status == WEIR_OK)
        status = recover(*gpu);
    pthread_mutex_unlock(&mutex);
    return status;
}

/* With `only_if_idle` it waits neither for the GPU nor for another thread's load. */
static weir_status_t load_kernels(weir_gpu_t *gpu, bool only_if_idle)
{
    static pthread_mutex_t load_mutex = PTHREAD_MUTEX_INITIALIZER;
    const weir_device_ops_t *ops = weir_accelerator();
    if (gpu->has_kernels ||
        (only_if_idle && weir_now() - gpu->found_busy_at < WEIR_IDLE_CHECK_DELAY) ||
        (only_if_idle ? pthread_mutex_trylock : pthread_mutex_lock)(&load_mutex) != 0)
        return WEIR_OK;
    weir_status_t status = WEIR_OK;
    if (!gpu->has_kernels && (!only_if_idle || ops->is_idle(gpu->device))) {
        status = ops->load(gpu->device, weir_modules);
        gpu->has_kernels = status == WEIR_OK;
    } else {
        if (!gpu->has_kernels && !gpu->found_busy_at)
            weir_log(WEIR_LOG_INFO,
                     "GPU %d may be busy, so its copy engine moves messages until Weir's kernels "
                     "can be loaded",
                     gpu->device->ordinal);
        gpu->found_busy_at = weir_now();
    }
    pthread_mutex_unlock(&load_mutex);
    return status;
}

weir_status_t weir_gpu_open(weir_device_t *device, weir_gpu_t **gpu)
{
    weir_gpus_count_resets();
    WEIR_TRY(open_without_kernels(device, gpu));
    return load_kernels(*gpu, false);
}

/* A context keeps its handle through a reset. Its allocations after that have higher ids than all
 * before, but memory without a context lives on. And a GPU may depend on another's pins. */
static bool may_follow_reset(const weir_memory_t *memory, const weir_gpu_t *gpu)
{
    return !gpu || memory->id > gpu->newest_allocation || !memory->context ||
           gpu_count(weir_own_process()) > 1;
}

static weir_status_t open_for_memory(const weir_memory_t *memory, weir_gpu_t **gpu)
{
    /* Finding a primary context retains it, so the result is cached. After a reset that must be
     * done again, to start the context. */
    const bool is_primary = !memory->context && (unsigned)memory->ordinal < MOST_ORDINALS;
    weir_device_t *device = is_primary ? primary_devices[memory->ordinal] : NULL;
    if (!device)
        WEIR_TRY(weir_accelerator()->find(memory, &device));
    if (is_primary)
        primary_devices[memory->ordinal] = device;
    const weir_gpu_t *known = find_gpu(device);
    if (may_follow_reset(memory, known))
        weir_gpus_count_resets();
    if (known && known->is_lost)
        WEIR_TRY(weir_accelerator()->find(memory, &device));
    WEIR_TRY(open_without_kernels(device, gpu));
    if (memory->id > (*gpu)->newest_allocation)
        (*gpu)->newest_allocation = memory->id;
    return WEIR_OK;
}

weir_status_t weir_gpu_of_memory(const weir_memory_t *memory, weir_gpu_t **gpu)
{
    WEIR_TRY(open_for_memory(memory, gpu));
    return load_kernels(*gpu, false);
}

weir_status_t weir_gpu_of_memory_at_once(const weir_memory_t *memory, weir_gpu_t **gpu)
{
    WEIR_TRY(open_for_memory(memory, gpu));
    return load_kernels(*gpu, true);
}

weir_status_t weir_gpu_reach(weir_gpu_t *gpu, weir_process_t *process, weir_side_t *side)
{
    weir_reach_t *reach = &process->reach[gpu->index];
    if (!reach->segment) {
        uint64_t address = 0;
        pthread_mutex_lock(&mutex);
        weir_status_t status = weir_pin_keep(&reach->segment_pin, gpu->device, process->segment,
                                             WEIR_PINNED_BYTES, &address);
        pthread_mutex_unlock(&mutex);
        WEIR_TRY(status);
        reach->segment = address;
    }
    weir_registry_map(gpu, process);
    weir_gpu_reach_as_mapped(gpu, process, side);
    return WEIR_OK;
}

/* What its callers then release may have died in a reset. */
void weir_gpus_sync(weir_gpu_set_t set)
{
    if (set)
        weir_gpus_count_resets();
    for (unsigned i = 0, count = gpu_count(weir_own_process()); i < count; i++)
        if ((set & weir_gpu_set_of(&gpus[i])) && !gpus[i].is_lost)
            weir_occupancy_sync(&gpus[i]);
}

static bool is_gpu_of(const weir_gpu_t *gpu, const weir_process_t *process, unsigned index)
{
    return memcmp(weir_header_of(process)->gpus[index].uuid, gpu->device->uuid, WEIR_UUID_BYTES) ==
           0;
}

/* Peers may begin to use the GPU at any time, so this looks again on every call. */
unsigned weir_gpu_count_sharers(weir_gpu_t *gpu)
{
    unsigned sharers = 0;
    unsigned undecided = 0;
    for (const weir_process_t *process = weir_process_first(); process; process = process->next) {
        const unsigned count = gpu_count(process);
        undecided += count == 0;
        for (unsigned i = 0; i < count; i++)
            sharers += is_gpu_of(gpu, process, i);
    }
    unsigned rivals = (unsigned)weir_max(sharers + undecided, gpu->device->least_sharers);
    sharers = (unsigned)weir_max(sharers, gpu->device->least_sharers);
    if (weir_settings.ranks_per_node) /* ranks of emulated nodes may be on this GPU too */
        weir_list_for_each (link, weir_progress_groups())
            rivals =
                (unsigned)weir_max(rivals, weir_container_of(link, weir_peer_group_t, link)->size);
    atomic_store_explicit(&gpu->rivals, gpu->device->runs_processes_together ? rivals : 1,
                          memory_order_relaxed);
    return gpu->sharers = sharers;
}

bool weir_gpu_spins(weir_gpu_t *gpu)
{
    weir_gpu_count_sharers(gpu);
    if (weir_settings.gpu_wait != WEIR_GPU_WAIT_AUTO)
        return weir_settings.gpu_wait == WEIR_GPU_WAIT_KERNEL;
    return gpu->device->runs_processes_together || gpu->sharers == 1;
}

void weir_gpu_explain_stall(void)
{
    for (const weir_gpu_t *gpu = gpus; gpu < gpus + gpu_count(weir_own_process()); gpu++) {
        const unsigned streams = weir_occupancy_count_streams(gpu);
        if (streams > gpu->device->hardware_queues)
            weir_log(
                WEIR_LOG_WARN,
                "  %u streams share CUDA's %u hardware queues on GPU %d, so one that waits can "
                "hold up another: set CUDA_DEVICE_MAX_CONNECTIONS=32, as weir-run does, and "
                "beyond that many streams make the calls in the same order on all ranks",
                streams, gpu->device->hardware_queues, gpu->device->ordinal);
    }
}

unsigned weir_gpu_most_blocks(const weir_gpu_t *gpu)
{
    unsigned together = gpu->device->runs_processes_together ? gpu->sharers : 1;
    return (unsigned)weir_clamp(BLOCKS_A_PROCESSOR * gpu->device->processors / together, 1,
                                WEIR_MOST_SLOTS);
}

unsigned weir_blocks_side_by_side(unsigned processors, unsigned sharers)
{
    return (unsigned)weir_max((processors - 1) / weir_max(sharers - 1, 1), 1);
}
