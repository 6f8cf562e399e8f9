/* Packs on the internal stream, and waits for that. Loading the kernels would wait for the
 * program's, so until they are loaded the copy engine moves each run. */
#include "ext/ext.h"
#include "ext/kernels.h"
#include "ext/pack_kernel.h"
#include "gpu/module.h"
#include "gpu/staging.h"
#include "gpu/work_slot.h"
#include "p2p/request.h"

#define RUN_BYTES_A_BLOCK (16 * WEIR_KIB)

enum { BLOCKS_A_PROCESSOR = 4, WIDEST_UNIT = 16 };

/* Each copy costs microseconds, and a GPU may never be seen idle. So the kernels are loaded anyway
 * once a process has made this many copies, beyond a few for each packing. */
enum { MOST_EXTRA_COPIES = 1 << 18, FREE_COPIES_A_PACKING = 16 };
static atomic_uint_fast64_t extra_copies;

weir_function_t weir_ext_kernels[] = {[WEIR_EXT_TYPEMAP_KERNEL] = {.name = "weir_run_typemap"},
                                      [WEIR_EXT_REDUCTION_KERNEL] = {.name = "weir_run_reduction"}};
WEIR_MODULE(weir_ext_kernels)

static weir_status_t upload_table(weir_gpu_t *gpu, const weir_typemap_t *typemap,
                                  weir_scratch_t **table)
{
    size_t bytes = typemap->node_count * sizeof *typemap->nodes;
    WEIR_TRY(weir_ext_scratch_take(&typemap->memory, true, bytes, table));
    return gpu->device->ops->upload(&gpu->queue, (*table)->memory.address, typemap->nodes, bytes);
}

/* The first GPU to use the nodes keeps them. For any other, and after a reset, *own is a copy for
 * this launch. */
static weir_status_t place_nodes(weir_gpu_t *gpu, const weir_typemap_t *typemap,
                                 weir_typemap_launch_t *launch, weir_scratch_t **own)
{
    if (typemap->node_count <= WEIR_NODES_IN_LAUNCH) {
        for (size_t i = 0; i < typemap->node_count; i++)
            launch->nodes[i] = typemap->nodes[i];
        return WEIR_OK;
    }
    weir_scratch_t *kept = *typemap->table;
    weir_gpu_t *keeper = NULL;
    if (kept && !weir_ext_scratch_is_lost(kept))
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
    weir_op_handle_t handle;
    weir_gpu_op_t *op; /* NULL unless the internal stream's copy kernel moves the bytes */
    uint64_t deadline;
} kernel_wait_t;

static bool is_done_or_late(void *arg)
{
    const kernel_wait_t *wait = arg;
    if (weir_op_slot_is_done(wait->handle) || weir_now() > wait->deadline)
        return true;
    if (wait->op)
        weir_op_progress(wait->op);
    return false;
}

static weir_status_t await_kernel(weir_gpu_t *gpu, weir_op_handle_t handle, weir_gpu_op_t *op)
{
    for (bool is_idle = false; !weir_op_slot_is_done(handle);) {
        weir_progress_lock();
        weir_progress_wait(is_done_or_late,
                           &(kernel_wait_t){handle, op, weir_now() + WEIR_FAULT_CHECK_PERIOD});
        weir_progress_unlock();
        if (!weir_op_slot_is_done(handle)) /* a kernel that faults sets no flag */
            WEIR_TRY(gpu->queue.ops->query(&gpu->queue, &is_idle));
    }
    return WEIR_OK;
}

static bool is_run(const weir_type_node_t *root)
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
    return (weir_kernel_t){&weir_ext_kernels[WEIR_EXT_TYPEMAP_KERNEL],
                           (unsigned)blocks,
                           (unsigned)weir_min(threads, WEIR_LONE_BLOCK_THREADS),
                           launch,
                           sizeof *launch,
                           WEIR_NEXT_ANY};
}

/* The holes between runs are the program's, so no copy may span one. */
static weir_status_t enqueue_copies(weir_gpu_t *gpu, const weir_typemap_launch_t *launch,
                                    const weir_type_node_t *nodes)
{
    const weir_queue_ops_t *ops = gpu->queue.ops;
    uint64_t copies = 0;
    for (uint64_t position = 0, bytes = 0; position < launch->bytes; position += bytes) {
        const uint64_t spread =
            launch->base + weir_typemap_offset(&launch->root, nodes, position, &bytes);
        const uint64_t packed = launch->packed + position;
        bytes = weir_min(bytes, launch->bytes - position);
        WEIR_TRY(ops->copy(&gpu->queue, launch->unpacks ? spread : packed,
                           launch->unpacks ? packed : spread, bytes));
        extra_copies += ++copies > FREE_COPIES_A_PACKING;
    }
    return ops->write_word(&gpu->queue, launch->done, launch->generation);
}

static weir_status_t enqueue_kernel(weir_gpu_t *gpu, const weir_typemap_launch_t *launch)
{
    const weir_kernel_t kernel = shape_kernel(gpu, launch);
    return gpu->queue.ops->launch(&gpu->queue, &kernel);
}

/* `by_copies` is the typemap if the copy engine is to move it, and otherwise NULL. */
static weir_status_t run(weir_gpu_t *gpu, weir_typemap_launch_t *launch,
                         const weir_typemap_t *by_copies)
{
    weir_progress_lock();
    weir_await_op_slots(true, 1);
    weir_op_handle_t handle = weir_op_slot_take(true);
    weir_work_slots_close(gpu);
    weir_progress_unlock();
    launch->generation = handle.generation;
    launch->done = weir_gpu_address(gpu, &weir_own_op_slot(handle)->done);
    launch->counter = gpu->dev_segment + offsetof(weir_dev_segment_t, dev_states) +
                      handle.index * sizeof(weir_op_dev_state_t) +
                      offsetof(weir_op_dev_state_t, chunks_moved);
    weir_status_t status =
        by_copies ? enqueue_copies(gpu, launch, by_copies->nodes) : enqueue_kernel(gpu, launch);
    if (status == WEIR_OK)
        status = await_kernel(gpu, handle, NULL);
    else if (by_copies) /* the copies before the failure still touch the buffer */
        gpu->queue.ops->sync(&gpu->queue);
    weir_progress_lock();
    weir_op_slot_release(handle);
    weir_progress_unlock();
    return status;
}

/* Goes as a GPU operation, since a copy kernel that is standing by takes that with no launch. */
static weir_status_t copy_short_run(weir_gpu_t *gpu, const weir_typemap_launch_t *launch,
                                    bool is_followed)
{
    weir_gpu_op_t op = {.gpu = gpu,
                        .side = {.buffer = launch->base + launch->root.offset,
                                 .owner_segment = gpu->segment,
                                 .sends = !launch->unpacks},
                        .owner = weir_own_process(),
                        .bytes = launch->bytes,
                        .is_started = true,
                        .is_followed = is_followed};
    weir_progress_lock();
    weir_await_op_slots(true, 1);
    op.handle = weir_op_slot_take(true);
    weir_progress_unlock();
    op.desc = weir_desc_copy(launch->bytes, launch->packed, op.handle);
    op.desc.is_exposed = true;
    weir_status_t status = await_kernel(gpu, op.handle, &op);
    weir_progress_lock();
    weir_op_close(&op);
    weir_op_slot_release(op.handle);
    weir_progress_unlock();
    return status;
}

weir_status_t weir_ext_pack(const weir_typemap_t *typemap, const weir_scratch_t *packed,
                            size_t bytes, bool unpacks)
{
    if (!bytes)
        return WEIR_OK;
    weir_gpu_t *gpu = NULL;
    WEIR_TRY((extra_copies < MOST_EXTRA_COPIES ? weir_gpu_of_memory_at_once
                                               : weir_gpu_of_memory)(&typemap->memory, &gpu));
    weir_typemap_launch_t launch = {.base = (uintptr_t)typemap->base,
                                    .packed = packed->memory.address,
                                    .bytes = bytes,
                                    .unpacks = unpacks,
                                    .root = typemap->root};
    if (!gpu->has_kernels)
        return run(gpu, &launch, typemap);
    if (is_run(&launch.root) && bytes <= WEIR_EXT_SHORT_RUN_BYTES)
        return copy_short_run(gpu, &launch, typemap->is_followed);
    uint64_t all = typemap->alignment | launch.base | launch.packed | bytes | WIDEST_UNIT;
    launch.unit = (uint32_t)(all & -all);
    weir_scratch_t *own_table = NULL;
    weir_status_t status = place_nodes(gpu, typemap, &launch, &own_table);
    if (status == WEIR_OK)
        status = run(gpu, &launch, NULL);
    weir_ext_scratch_release(own_table);
    return status;
}
