/* Regions: the user's registrations of memory. */
#include "base/log.h"
#include "base/settings.h"
#include "base/thread.h"
#include "comm/comm.h"
#include "gpu/registry.h"

#include <inttypes.h>
#include <stdlib.h>

struct weir_region {
    weir_comm_t *comm;
    uint64_t id;     /* in the registry; 0 if the memory cannot be shared */
    bool is_retired; /* by a deregistration that has failed */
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
    *made = (weir_region_t){.comm = comm, .id = gpu ? weir_registry_add(gpu, &memory) : 0};
    if (!made->id && !weir_cpu_reaches(&memory))
        weir_log(WEIR_LOG_INFO,
                 "%zu registered bytes at %p take rings, as peers can map only %d allocations, "
                 "made by cudaMalloc",
                 bytes, base, WEIR_MOST_REGISTRATIONS - WEIR_MOST_GPUS);
    *region = made;
    return WEIR_OK;
}

typedef struct {
    uint64_t id, since;
    const weir_process_t *mapper;
} unmapping_t;

/* CUDA unmaps only when the GPU is idle, which it never is if a stream waits for this rank. */
static bool is_held_up(const unmapping_t *unmapping)
{
    return weir_header_of(unmapping->mapper)->has_stalled_stream &&
           weir_now() - unmapping->since >= weir_settings.stall_seconds * WEIR_SECOND;
}

static bool is_wait_over(void *arg)
{
    unmapping_t *unmapping = arg;
    unmapping->mapper = weir_registry_is_mapped_by(unmapping->id);
    return !unmapping->mapper || is_held_up(unmapping);
}

static weir_status_t await_unmapping(uint64_t id)
{
    unmapping_t unmapping = {id, weir_now(), NULL};
    weir_progress_lock();
    weir_progress_wait(is_wait_over, &unmapping);
    weir_progress_unlock();
    if (unmapping.mapper)
        return weir_fail(WEIR_ERR_STATE,
                         "weir_deregister: process %d cannot unmap the memory while one of its "
                         "streams waits in Weir, as it has for %" PRIu64
                         " s; the region stays, so call again once that wait can end",
                         unmapping.mapper->key.pid, weir_settings.stall_seconds);
    weir_registry_forget(id);
    return WEIR_OK;
}

weir_status_t weir_deregister(weir_region_t *region)
{
    WEIR_REQUIRE_POINTER(region);
    if (region->id && !region->is_retired)
        region->is_retired = weir_registry_retire(region->id);
    if (region->is_retired)
        WEIR_TRY(await_unmapping(region->id));
    weir_progress_lock();
    region->comm->regions--;
    weir_progress_unlock();
    free(region);
    return WEIR_OK;
}
