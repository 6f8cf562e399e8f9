/* Regions: the user's registrations of memory. */
#include "base/log.h"
#include "base/settings.h"
#include "base/thread.h"
#include "comm/comm.h"
#include "gpu/registry.h"
#include "profile/nvtx.h"
#include "proxy/gpudirect.h"

#include <stdlib.h>

struct weir_region {
    weir_comm_t *comm;
    weir_range_t range; /* with no id if the memory cannot be shared */
    weir_gpu_region_t *gpu_region;
};

/* The adapter ---------------------------------------------------------------------------------- */

weir_gpu_region_t *weir_comm_register_with_adapter(weir_comm_t *comm, weir_gpu_t *gpu,
                                                   uint64_t address, size_t bytes)
{
    weir_peer_group_t *group = weir_comm_peer(comm, comm->rank)->group;
    if (!weir_gpudirect_works(gpu, group))
        return NULL;
    bool has_use = false;
    for (int rank = 0; rank < comm->size && !has_use; rank++)
        has_use = weir_comm_peer(comm, rank)->caps & WEIR_CAP_GPU_DIRECT;
    weir_gpu_region_t *region =
        has_use ? weir_gpudirect_register(gpu, group, address, bytes) : NULL;
    if (!region)
        return NULL;
    weir_progress_lock();
    weir_list_append(&comm->gpu_regions, &region->users_link);
    weir_progress_unlock();
    return region;
}

weir_status_t weir_comm_deregister_from_adapter(weir_comm_t *comm, weir_gpu_region_t *region)
{
    if (!region)
        return WEIR_OK;
    const void *base = region->net.base;
    const size_t bytes = region->net.bytes;
    if (weir_gpu_region_destroy(region))
        return WEIR_OK;
    weir_progress_lock();
    weir_comm_note_held_buffer(comm, base, bytes);
    const weir_status_t status = weir_error_raise(&comm->held_buffer);
    weir_progress_unlock();
    return status;
}

/* The calls ------------------------------------------------------------------------------------ */

static weir_status_t count_region(weir_comm_t *comm)
{
    weir_progress_lock();
    const weir_status_t status = weir_error_raise(&comm->failure);
    comm->regions += status == WEIR_OK;
    weir_progress_unlock();
    return status;
}

weir_status_t weir_register(void *base, size_t bytes, weir_comm_t *comm, weir_region_t **region)
{
    WEIR_REQUIRE_POINTER(region);
    *region = NULL;
    WEIR_REQUIRE_POINTER(comm);
    WEIR_NVTX_RANGE("%s bytes=%zu", __func__, bytes);
    weir_memory_t memory;
    weir_gpu_t *gpu = NULL;
    WEIR_TRY(weir_buffer_check(__func__, "base", base, bytes, &memory));
    const bool suits_adapter = weir_settings.gpudirect && memory.kind == WEIR_MEMORY_DEVICE;
    if (memory.exportable || suits_adapter)
        WEIR_TRY(weir_gpu_of_memory_at_once(&memory, &gpu));
    weir_region_t *made = calloc(1, sizeof *made);
    const weir_status_t status = made ? count_region(comm) : weir_fail_memory("a region");
    if (status != WEIR_OK) {
        free(made);
        return status;
    }
    made->comm = comm;
    if (suits_adapter)
        made->gpu_region = weir_comm_register_with_adapter(comm, gpu, memory.address, bytes);
    if (!(memory.exportable && weir_registry_add(gpu, &memory, bytes, &made->range)) &&
        !weir_cpu_reaches(&memory))
        weir_log(WEIR_LOG_INFO,
                 "%zu registered bytes at %p take rings, as peers can map only %d allocations, "
                 "made by cudaMalloc",
                 bytes, base, WEIR_MOST_REGISTRATIONS - WEIR_MOST_GPUS);
    *region = made;
    return WEIR_OK;
}

typedef struct {
    uint64_t id, deadline;
    const weir_process_t *mapper;
    uint64_t long_waits; /* the mapper's count, when this rank began to wait for it */
} unmapping_t;

/* CUDA unmaps only when the GPU is idle, which it never is if a stream waits for this rank. The
 * first long wait that the mapper counts may have ended before this call. The deadline is
 * for waits that Weir cannot see, such as NCCL's. */
static bool is_wait_over(void *arg)
{
    unmapping_t *unmapping = arg;
    const weir_process_t *mapper = weir_registry_is_mapped_by(unmapping->id);
    if (mapper && mapper != unmapping->mapper)
        unmapping->long_waits = weir_header_of(mapper)->long_waits;
    unmapping->mapper = mapper;
    return !mapper || weir_header_of(mapper)->long_waits >= unmapping->long_waits + 2 ||
           weir_now() > unmapping->deadline;
}

static void await_unmapping(uint64_t id)
{
    static atomic_bool has_warned;
    const uint64_t seconds = weir_settings.stall_seconds;
    unmapping_t unmapping = {.id = id,
                             .deadline = seconds ? weir_now() + seconds * WEIR_SECOND : UINT64_MAX};
    weir_progress_lock();
    weir_progress_wait(is_wait_over, &unmapping);
    weir_progress_unlock();
    if (unmapping.mapper)
        weir_log(atomic_exchange(&has_warned, true) ? WEIR_LOG_INFO : WEIR_LOG_WARN,
                 "weir_deregister: a stream of process %d may be waiting for this rank, so that "
                 "process unmaps the memory only after its wait; to avoid this, let all ranks "
                 "deregister before any goes on",
                 unmapping.mapper->key.pid);
    weir_registry_forget(id);
}

weir_status_t weir_deregister(weir_region_t *region)
{
    WEIR_REQUIRE_POINTER(region);
    WEIR_NVTX_RANGE("%s", __func__);
    weir_error_t held = {0};
    weir_error_keep(&held, weir_comm_deregister_from_adapter(region->comm, region->gpu_region));
    if (region->range.id && weir_registry_remove(&region->range))
        await_unmapping(region->range.id);
    weir_progress_lock();
    region->comm->regions--;
    weir_progress_unlock();
    free(region);
    return weir_error_raise(&held);
}
