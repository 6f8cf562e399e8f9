/* Regions: the user's registrations of memory. */
#include "base/log.h"
#include "base/settings.h"
#include "base/thread.h"
#include "comm/comm.h"
#include "gpu/registry.h"

#include <stdlib.h>

struct weir_region {
    weir_comm_t *comm;
    weir_range_t range; /* with no id if the memory cannot be shared */
};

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
    weir_memory_t memory;
    weir_gpu_t *gpu = NULL;
    WEIR_TRY(weir_buffer_check(__func__, "base", base, bytes, &memory));
    if (memory.exportable)
        WEIR_TRY(weir_gpu_of_memory_at_once(&memory, &gpu));
    weir_region_t *made = calloc(1, sizeof *made);
    const weir_status_t status = made ? count_region(comm) : weir_fail_memory("a region");
    if (status != WEIR_OK) {
        free(made);
        return status;
    }
    made->comm = comm;
    if (!(gpu && weir_registry_add(gpu, &memory, bytes, &made->range)) &&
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
    if (region->range.id && weir_registry_remove(&region->range))
        await_unmapping(region->range.id);
    weir_progress_lock();
    region->comm->regions--;
    weir_progress_unlock();
    free(region);
    return WEIR_OK;
}
