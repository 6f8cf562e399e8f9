#include "gpu/op_slot.h"

#include "gpu/kernel/protocol.h"

_Static_assert(sizeof(weir_segment_header_t) <= WEIR_SEGMENT_HEADER_BYTES, "the header fits");

_Static_assert(WEIR_PINNED_BYTES % (64 << 10) == 0, "whole pages are pinned, of any usual size");

enum { HOST_OP_SLOTS = WEIR_OP_SLOTS - WEIR_GPU_OP_SLOTS };

static uint64_t generations[WEIR_OP_SLOTS];

/* Pinned op slots are reused in FIFO order, which keeps generations far below the 32 bits that an
 * LL word holds. The others form a stack, so that few pages are touched. */
static uint16_t returned_pinned[WEIR_GPU_OP_SLOTS];
static uint64_t pinned_taken, pinned_returned;
static uint32_t returned_host[HOST_OP_SLOTS];
static uint32_t host_touched, host_returned;

size_t weir_op_slots_free(bool pinned)
{
    return pinned ? WEIR_GPU_OP_SLOTS - (pinned_taken - pinned_returned)
                  : HOST_OP_SLOTS - host_touched + host_returned;
}

weir_op_handle_t weir_op_slot_take(bool pinned)
{
    uint32_t index = 0;
    if (!pinned)
        index = host_returned ? returned_host[--host_returned] : WEIR_GPU_OP_SLOTS + host_touched++;
    else if (pinned_taken < WEIR_GPU_OP_SLOTS)
        index = (uint32_t)pinned_taken++;
    else
        index = returned_pinned[pinned_taken++ % WEIR_GPU_OP_SLOTS];
    return (weir_op_handle_t){++generations[index], index};
}

void weir_op_slot_release(weir_op_handle_t handle)
{
    if (handle.index < WEIR_GPU_OP_SLOTS)
        returned_pinned[pinned_returned++ % WEIR_GPU_OP_SLOTS] = (uint16_t)handle.index;
    else
        returned_host[host_returned++] = handle.index;
}

bool weir_op_slot_is_triggered(const weir_process_t *owner, weir_op_handle_t handle)
{
    return weir_load_acquire(&weir_op_slot_of(owner, handle)->triggered) >= handle.generation;
}

bool weir_op_slot_is_done(weir_op_handle_t handle)
{
    return weir_load_acquire(&weir_own_op_slot(handle)->done) >= handle.generation;
}

void weir_op_slot_set_triggered(weir_op_handle_t handle)
{
    weir_store(&weir_own_op_slot(handle)->triggered, handle.generation);
}

void weir_op_slot_set_queued(const weir_process_t *owner, weir_op_handle_t handle)
{
    weir_store(&weir_op_slot_of(owner, handle)->is_queued, handle.generation);
}

void weir_op_slot_set_done(const weir_process_t *owner, weir_op_handle_t handle)
{
    weir_store(&weir_op_slot_of(owner, handle)->done, handle.generation);
}

void weir_op_slot_write_desc(const weir_process_t *owner, weir_op_handle_t handle,
                             const weir_xfer_desc_t *desc)
{
    weir_ll_write(weir_op_slot_of(owner, handle)->desc, desc, sizeof *desc, handle.generation);
}

bool weir_op_slot_read_desc(weir_op_handle_t handle, weir_xfer_desc_t *desc)
{
    const weir_ll_word_t *ll_words = weir_own_op_slot(handle)->desc;
    weir_xfer_desc_t scratch;
    if (!weir_ll_has_begun(ll_words, handle.generation) ||
        !weir_ll_read(&scratch, ll_words, sizeof scratch, handle.generation))
        return false;
    *desc = scratch;
    return true;
}
