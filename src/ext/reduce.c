/* Local reductions: on the CPU, or on the internal stream without waiting for it. */
#include "ext/ext.h"
#include "ext/kernels.h"
#include "ext/reduce_kernel.h"
#include "gpu/work_slot.h"

/* The partial results of a tile stay in the CPU's cache. */
#define TILE_BYTES (16 * WEIR_KIB)

enum { BLOCKS_A_PROCESSOR = 2 };

static void reduce_tile(const weir_operands_t *operands, uint64_t at, uint64_t bytes)
{
    char *result = operands->result ? (char *)operands->result + at : NULL;
    const char *total = (const char *)weir_operand(operands, 0) + at;
    if (operands->keeps_prefixes && total != (char *)operands->slots + at)
        total = memcpy((char *)operands->slots + at, total, bytes);
    for (uint32_t i = 1; i < operands->count; i++) {
        char *to = result && i == operands->last && !operands->keeps_prefixes
                       ? result
                       : (char *)weir_operand_slot(operands, i) + at;
        weir_combine(to, total, (const char *)weir_operand(operands, i) + at, bytes, operands->type,
                     operands->op);
        total = to;
    }
    if (operands->keeps_prefixes)
        total = (const char *)weir_operand_slot(operands, operands->last) + at;
    if (result && result != total)
        memcpy(result, total, bytes);
}

void weir_ext_reduce_on_cpu(const weir_operands_t *operands)
{
    for (uint64_t at = 0; at < operands->bytes; at += TILE_BYTES)
        reduce_tile(operands, at, weir_min(operands->bytes - at, TILE_BYTES));
}

static weir_status_t enqueue(weir_gpu_t *gpu, const weir_operands_t *operands, uint64_t done)
{
    const uint64_t tile = WEIR_LONE_BLOCK_THREADS * sizeof(weir_vector_t);
    const uint64_t blocks = weir_min(weir_divide_up(operands->bytes, tile),
                                     (uint64_t)BLOCKS_A_PROCESSOR * gpu->device->processors);
    const weir_kernel_t kernel = {&weir_ext_kernels[WEIR_EXT_REDUCTION_KERNEL],
                                  (unsigned)blocks,
                                  WEIR_LONE_BLOCK_THREADS,
                                  operands,
                                  sizeof *operands,
                                  WEIR_NEXT_ANY};
    weir_progress_lock();
    weir_work_slots_close(gpu);
    weir_progress_unlock();
    WEIR_TRY(gpu->queue.ops->launch(&gpu->queue, &kernel));
    return gpu->queue.ops->write_word(&gpu->queue, done, 1);
}

weir_status_t weir_ext_launch_reduction(const weir_operands_t *operands,
                                        const weir_memory_t *memory, weir_ext_launch_t *launch)
{
    weir_gpu_t *gpu = NULL;
    weir_scratch_t *done = NULL;
    WEIR_TRY(weir_gpu_of_memory(memory, &gpu));
    WEIR_TRY(weir_ext_scratch_take(memory, false, sizeof(uint64_t), &done));
    weir_store((uint64_t *)(void *)done->at, 0);
    const weir_status_t status = enqueue(gpu, operands, done->memory.address);
    if (status == WEIR_OK)
        *launch = (weir_ext_launch_t){&gpu->queue, done, weir_now()};
    else
        weir_ext_scratch_release(done);
    return status;
}

static bool has_ended(const weir_ext_launch_t *launch)
{
    return weir_load_acquire((const uint64_t *)(void *)launch->done->at);
}

bool weir_ext_launch_is_due(const weir_ext_launch_t *launch)
{
    return has_ended(launch) || weir_now() - launch->checked_at > WEIR_FAULT_CHECK_PERIOD;
}

/* A kernel that faults sets no flag. */
weir_status_t weir_ext_launch_test(weir_ext_launch_t *launch)
{
    const bool is_done = has_ended(launch);
    const weir_status_t status =
        is_done ? WEIR_OK : launch->queue->ops->query(launch->queue, &(bool){false});
    launch->checked_at = weir_now();
    if (is_done || status != WEIR_OK) {
        weir_ext_scratch_release(launch->done);
        launch->done = NULL;
    }
    return status;
}
