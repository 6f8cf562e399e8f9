#include "gpu/work_slot.h"

#include "base/counters.h"
#include "gpu/kernel/protocol.h"

/* Another thread may be synchronising the device, so a copy kernel ends even under load. */
#define LONGEST_SERVICE (500 * WEIR_MICROSECOND)

static weir_work_slot_t *work_slot_at(const weir_gpu_t *gpu, unsigned index)
{
    return &weir_gpu_page(gpu)->work_slots[index];
}

static weir_work_slot_state_t state_of(const weir_gpu_t *gpu, unsigned index,
                                       weir_work_ref_t work_ref)
{
    const weir_work_slot_t *work_slot = work_slot_at(gpu, index);
    const bool has_left = weir_load_acquire(&work_slot->left) >= work_ref.launch;
    if (weir_load_acquire(&work_slot->visited) >= work_ref.stamp)
        return WEIR_WORK_SLOT_VISITED;
    return has_left ? WEIR_WORK_SLOT_MISSED : WEIR_WORK_SLOT_AHEAD;
}

weir_work_slot_state_t weir_work_slot_state(const weir_gpu_op_t *op)
{
    return state_of(op->gpu, op->work_slot, op->work_ref);
}

static bool is_busy(const weir_gpu_t *gpu, unsigned index)
{
    return state_of(gpu, index, gpu->work_slots.latest[index]) == WEIR_WORK_SLOT_AHEAD;
}

bool weir_work_slots_are_busy(const weir_gpu_t *gpu)
{
    for (unsigned i = 0; i < WEIR_WORK_SLOTS; i++)
        if (is_busy(gpu, i))
            return true;
    return false;
}

static void assign(weir_gpu_op_t *op, unsigned index)
{
    weir_work_slots_t *work_slots = &op->gpu->work_slots;
    op->work_slot = index;
    op->work_ref = work_slots->latest[index] =
        (weir_work_ref_t){work_slots->launch, work_slots->stamps[index]};
}

void weir_work_slots_open(weir_gpu_t *gpu, weir_copy_launch_t *launch, weir_gpu_op_t *const *ops,
                          uint64_t now)
{
    weir_work_slots_t *work_slots = &gpu->work_slots;
    work_slots->launch = launch->header.signal;
    work_slots->opened_at = now;
    launch->work_slots = weir_gpu_address(gpu, work_slot_at(gpu, 0));
    /* Skips the stamp that the previous copy kernel may still await. */
    for (unsigned i = 0; i < WEIR_WORK_SLOTS; i++)
        launch->stamps[i] = work_slots->stamps[i] += 2;
    for (unsigned i = 0; i < launch->header.count; i++)
        assign(ops[i], i);
}

void weir_work_slots_close(weir_gpu_t *gpu)
{
    for (unsigned i = 0; gpu->work_slots.launch && i < WEIR_WORK_SLOTS; i++)
        weir_store(&work_slot_at(gpu, i)->words[WEIR_WORK_LL_WORDS], gpu->work_slots.launch);
    gpu->work_slots.launch = 0;
}

bool weir_work_slot_post(weir_gpu_op_t *op, uint64_t now)
{
    weir_gpu_t *gpu = op->gpu;
    weir_work_slots_t *work_slots = &gpu->work_slots;
    if (!work_slots->launch || now - work_slots->opened_at > LONGEST_SERVICE)
        return false;
    for (unsigned i = 0; i < WEIR_WORK_SLOTS; i++) {
        if (weir_load(&work_slot_at(gpu, i)->left) >= work_slots->launch || is_busy(gpu, i))
            continue;
        const weir_work_t work = weir_op_copy_work(op, 0);
        weir_ll_write(work_slot_at(gpu, i)->words, &work, sizeof work, ++work_slots->stamps[i]);
        assign(op, i);
        weir_counters.posted_to_work_slot++;
        return true;
    }
    return false;
}
