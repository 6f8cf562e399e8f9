/* Packs on Weir's own stream, and waits for that. */
#include "engine/berth.h"
#include "engine/program.h"
#include "engine/staging.h"
#include "engine/typemap_kernel.h"
#include "message/request.h"
#include "private/private.h"

#define CHECK_PERIOD (100 * WEIR_MILLISECOND)
#define RUN_BYTES_A_BLOCK (16 * WEIR_KIB)

enum { BLOCKS_A_PROCESSOR = 4, WIDEST_UNIT = 16 };

static weir_status_t upload_table(weir_gpu_t *gpu, const weir_typemap_t *typemap,
                                  weir_scratch_t **table)
{
    size_t bytes = typemap->piece_count * sizeof *typemap->pieces;
    WEIR_TRY(weir_private_scratch_take(&typemap->memory, true, bytes, table));
    return gpu->device->ops->upload(&gpu->queue, (*table)->memory.address, typemap->pieces, bytes);
}

/* The first GPU to use the pieces keeps them. For any other, *own is a copy for this launch. */
static weir_status_t place_pieces(weir_gpu_t *gpu, const weir_typemap_t *typemap,
                                  weir_typemap_launch_t *launch, weir_scratch_t **own)
{
    if (typemap->piece_count <= WEIR_PIECES_IN_LAUNCH) {
        for (size_t i = 0; i < typemap->piece_count; i++)
            launch->pieces[i] = typemap->pieces[i];
        return WEIR_OK;
    }
    weir_scratch_t *kept = *typemap->table;
    weir_gpu_t *keeper = NULL;
    if (kept)
        WEIR_TRY(weir_gpu_of_memory(&kept->memory, &keeper));
    if (kept && keeper == gpu) {
        launch->table = kept->memory.address;
        return WEIR_OK;
    }
    WEIR_TRY(upload_table(gpu, typemap, own));
    launch->table = (*own)->memory.address;
    if (!kept && atomic_compare_exchange_strong(typemap->table, &kept, *own))
        *own = NULL;
    return WEIR_OK;
}

typedef struct {
    weir_stub_t stub;
    weir_job_t *job; /* NULL unless the pump moves the bytes */
    uint64_t deadline;
} watch_t;

static bool is_done_or_late(void *arg)
{
    const watch_t *watch = arg;
    if (weir_ticket_is_done(watch->stub) || weir_now() > watch->deadline)
        return true;
    if (watch->job)
        weir_job_tend(watch->job);
    return false;
}

static weir_status_t await_kernel(weir_gpu_t *gpu, weir_stub_t stub, weir_job_t *job)
{
    for (bool is_idle = false; !weir_ticket_is_done(stub);) {
        weir_engine_lock();
        weir_engine_wait(is_done_or_late, &(watch_t){stub, job, weir_now() + CHECK_PERIOD});
        weir_engine_unlock();
        if (!weir_ticket_is_done(stub)) /* a fault would stop it silently */
            WEIR_TRY(gpu->queue.ops->query(&gpu->queue, &is_idle));
    }
    return WEIR_OK;
}

static bool is_run(const weir_piece_t *root)
{
    return root->count == 1 && !root->children;
}

static weir_kernel_t shape_kernel(const weir_gpu_t *gpu, const weir_typemap_launch_t *launch)
{
    uint64_t share =
        is_run(&launch->root) ? RUN_BYTES_A_BLOCK : (uint64_t)WEIR_TYPEMAP_TILE * launch->unit;
    uint64_t blocks = weir_min(weir_divide_up(launch->bytes, share),
                               (uint64_t)BLOCKS_A_PROCESSOR * gpu->device->processors);
    uint64_t threads = weir_round_up(weir_divide_up(launch->bytes, launch->unit), 32);
    return (weir_kernel_t){WEIR_KERNEL_TYPEMAP,
                           (unsigned)blocks,
                           (unsigned)weir_min(threads, WEIR_LONE_BLOCK_THREADS),
                           launch,
                           sizeof *launch,
                           WEIR_GRID_PLAIN};
}

static weir_status_t run(weir_gpu_t *gpu, weir_typemap_launch_t *launch)
{
    weir_engine_lock();
    weir_await_tickets(true, 1);
    weir_stub_t stub = weir_ticket_take(true);
    weir_berths_close(gpu);
    weir_engine_unlock();
    launch->generation = stub.generation;
    launch->done = weir_gpu_address(gpu, &weir_own_ticket(stub)->done);
    launch->counter = gpu->arena + offsetof(weir_arena_t, twins) +
                      stub.index * sizeof(weir_twin_t) + offsetof(weir_twin_t, chunks_moved);
    weir_kernel_t kernel = shape_kernel(gpu, launch);
    weir_status_t status = gpu->queue.ops->launch(&gpu->queue, &kernel);
    if (status == WEIR_OK)
        status = await_kernel(gpu, stub, NULL);
    weir_engine_lock();
    weir_ticket_release(stub);
    weir_engine_unlock();
    return status;
}

/* As a job of the pump's, it may find a kernel that is standing by. */
static weir_status_t copy_short_run(weir_gpu_t *gpu, const weir_typemap_launch_t *launch,
                                    bool is_followed)
{
    weir_job_t job = {.gpu = gpu,
                      .end = {.buffer = launch->base + launch->root.offset,
                              .home_segment = gpu->segment,
                              .home_arena = gpu->arena,
                              .sends = !launch->unpacks},
                      .home = weir_own_process(),
                      .bytes = launch->bytes,
                      .is_started = true,
                      .is_followed = is_followed};
    weir_engine_lock();
    weir_await_tickets(true, 1);
    job.stub = weir_ticket_take(true);
    weir_engine_unlock();
    job.order = weir_order_copy(launch->bytes, launch->packed, job.stub);
    job.order.lender_is_ready = true;
    weir_status_t status = await_kernel(gpu, job.stub, &job);
    weir_engine_lock();
    weir_job_close(&job);
    weir_ticket_release(job.stub);
    weir_engine_unlock();
    return status;
}

weir_status_t weir_private_pack(const weir_typemap_t *typemap, const weir_scratch_t *packed,
                                size_t bytes, bool unpacks)
{
    if (!bytes)
        return WEIR_OK;
    weir_gpu_t *gpu = NULL;
    WEIR_TRY(weir_gpu_of_memory(&typemap->memory, &gpu));
    weir_typemap_launch_t launch = {.base = (uintptr_t)typemap->base,
                                    .packed = packed->memory.address,
                                    .bytes = bytes,
                                    .unpacks = unpacks,
                                    .root = typemap->root};
    if (is_run(&launch.root) && bytes <= 2 * RUN_BYTES_A_BLOCK)
        return copy_short_run(gpu, &launch, typemap->is_followed);
    uint64_t all = typemap->alignment | launch.base | launch.packed | bytes | WIDEST_UNIT;
    launch.unit = (uint32_t)(all & -all);
    weir_scratch_t *own_table = NULL;
    weir_status_t status = place_pieces(gpu, typemap, &launch, &own_table);
    if (status == WEIR_OK)
        status = run(gpu, &launch);
    weir_private_scratch_release(own_table);
    return status;
}
