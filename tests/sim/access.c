#include "sim/access.h"

#include "base/sizes.h"
#include "sim/fault.h"

#include <string.h>

#define MOST_STACK_BYTES WEIR_MIB

/* The linker marks both ends of the section in which instrument.h lists the fences. */
extern sim_fence_t first_fence[] __asm__("__start_sim_fences");
extern sim_fence_t end_of_fences[] __asm__("__stop_sim_fences");

static _Thread_local sim_block_t block;
static _Thread_local uintptr_t stack_top;
static atomic_uint_fast64_t remote_reads, remote_writes;
static bool are_links_broken;

uint64_t sim_count_remote_reads(void)
{
    return remote_reads;
}

uint64_t sim_count_remote_writes(void)
{
    return remote_writes;
}

void sim_break_links(void)
{
    are_links_broken = true;
}

bool sim_store_lands(const weir_device_t *device, const void *to)
{
    return !are_links_broken || sim_locate(device, to).where != SIM_ON_PEER_GPU;
}

void sim_program_reads(const void *from, size_t bytes)
{
    sim_order_program_reads(sim_locate(&(weir_device_t){0}, from), bytes);
}

sim_fence_t *sim_fences(size_t *count)
{
    *count = (size_t)(end_of_fences - first_fence);
    return first_fence;
}

void sim_begin_block(sim_grid_t *grid)
{
    stack_top = (uintptr_t)__builtin_frame_address(0);
    sim_order_begin_block(&block, grid);
}

void sim_end_block(void)
{
    block.grid = NULL;
}

/* Returns false for the block's own memory, which most accesses are to, and outside blocks. */
static inline bool locate(const void *pointer, sim_place_t *place)
{
    if (stack_top - (uintptr_t)pointer < MOST_STACK_BYTES || !block.grid)
        return false;
    *place = sim_locate(block.grid->device, pointer);
    if (place->where == SIM_UNMAPPED)
        sim_fault("%s touches memory that is freed, unmapped or another GPU's", block.grid->name);
    return place->where != SIM_IN_BLOCK && place->where != SIM_UNMAPPED;
}

static inline bool locate_and_count(const void *pointer, sim_place_t *place,
                                    atomic_uint_fast64_t *count)
{
    const bool is_global = locate(pointer, place);
    if (is_global && place->where == SIM_ON_PEER_GPU)
        atomic_fetch_add_explicit(count, 1, memory_order_relaxed);
    return is_global;
}

void sim_read(const void *from, size_t bytes)
{
    sim_place_t place;
    if (bytes && locate_and_count(from, &place, &remote_reads))
        sim_order_read(&block, place, bytes);
}

/* A plain store cannot be kept from landing. */
void sim_write(const void *to, size_t bytes)
{
    sim_place_t place;
    if (!bytes || !locate_and_count(to, &place, &remote_writes))
        return;
    if (are_links_broken && place.where == SIM_ON_PEER_GPU)
        sim_fault("%s stores data through a broken link", block.grid->name);
    sim_order_write(&block, place, bytes);
}

void *sim_memmove(void *to, const void *from, size_t bytes)
{
    sim_read(from, bytes);
    if (block.grid && !sim_store_lands(block.grid->device, to))
        return to;
    sim_write(to, bytes);
    return memmove(to, from, bytes);
}

void *sim_memset(void *to, int byte, size_t bytes)
{
    sim_write(to, bytes);
    return memset(to, byte, bytes);
}

uint64_t sim_load(const void *word, size_t bytes)
{
    sim_place_t place;
    const bool is_global = locate_and_count(word, &place, &remote_reads);
    const uint64_t value = bytes == sizeof(uint64_t)
                               ? __atomic_load_n((const uint64_t *)word, __ATOMIC_ACQUIRE)
                               : __atomic_load_n((const uint32_t *)word, __ATOMIC_ACQUIRE);
    if (is_global)
        sim_order_load(&block, place, value);
    return value;
}

void sim_store(void *word, size_t bytes, uint64_t value)
{
    sim_place_t place;
    if (block.grid && !sim_store_lands(block.grid->device, word))
        return;
    if (locate_and_count(word, &place, &remote_writes))
        sim_order_store(&block, place, value);
    if (bytes == sizeof(uint64_t))
        __atomic_store_n((uint64_t *)word, value, __ATOMIC_RELEASE);
    else
        __atomic_store_n((uint32_t *)word, (uint32_t)value, __ATOMIC_RELEASE);
}

/* Kernels' atomics have the scope of their GPU, and PCIe need not carry them at all. */
bool sim_compare_exchange(uint64_t *word, uint64_t *seen, uint64_t value)
{
    sim_place_t place;
    const bool is_global = locate(word, &place);
    if (is_global && place.where == SIM_ON_PEER_GPU)
        sim_fault("%s makes an atomic update of another GPU's memory", block.grid->name);
    if (is_global)
        sim_order_store(&block, place, value);
    const bool is_done =
        __atomic_compare_exchange_n(word, seen, value, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE);
    if (is_global && !is_done)
        sim_order_load(&block, place, *seen);
    return is_done;
}

void sim_add(uint64_t *word, uint64_t amount)
{
    sim_place_t place;
    const bool is_global = locate_and_count(word, &place, &remote_writes);
    if (is_global && !sim_has_atomics_to(word))
        sim_fault("%s makes an atomic add over a link without atomics", block.grid->name);
    uint64_t seen = __atomic_load_n(word, __ATOMIC_ACQUIRE);
    do {
        if (is_global)
            sim_order_store(&block, place, seen + amount);
    } while (!__atomic_compare_exchange_n(word, &seen, seen + amount, false, __ATOMIC_ACQ_REL,
                                          __ATOMIC_ACQUIRE));
}

uint64_t sim_acquire(uint64_t value)
{
    sim_order_acquire(&block);
    return value;
}

void sim_fence(sim_fence_t *fence, bool same_gpu)
{
    const sim_weakening_t weakening = fence->weakening;
    if (!fence->has_run)
        fence->has_run = true;
    if (!same_gpu && !fence->has_run_wide)
        fence->has_run_wide = true;
    if (weakening != SIM_DELETED)
        sim_order_fence(&block, same_gpu || weakening == SIM_NARROWED ? SIM_GPU : SIM_SYSTEM);
}
