/* The strict simulator's faults, each beside a case that is right. Rank 0 maps rank 1's memory. */
#include "gpu/gpu.h"
#include "harness/rig.h"
#include "mem/alloc.h"
#include "sim/access.h"
#include "sim/fault.h"

#include <stdio.h>
#include <string.h>

static char fault[256];

static void keep_fault(const char *what)
{
    snprintf(fault, sizeof fault, "%s", what);
}

#define CHECK_FAULT(call, words)                                                                   \
    do {                                                                                           \
        fault[0] = '\0';                                                                           \
        sim_fault_handler_t *before_ = sim_handle_faults(keep_fault);                              \
        call;                                                                                      \
        sim_handle_faults(before_);                                                                \
        CHECK(strstr(fault, words));                                                               \
    } while (0)

typedef struct {
    weir_device_t *device;
    buffer_t own;
    weir_import_t import;
    uint64_t *remote; /* on rank 0 */
} mapped_t;

static mapped_t map_rank_1(void)
{
    mapped_t mapped = {.own = buffer_create(DEVICE, 2 * MIB)};
    weir_memory_t memory = {0};
    weir_rkey_t rkey;
    weir_accelerator()->classify(mapped.own.at, &memory);
    CHECK_OK(weir_accelerator()->find(&memory, &mapped.device));
    CHECK(weir_mem_export(mapped.device, &memory, &rkey));
    MPI_Bcast(&rkey, sizeof rkey, MPI_BYTE, 1, MPI_COMM_WORLD);
    if (rank == 0) {
        CHECK(weir_mem_import(mapped.device, &rkey, &mapped.import));
        mapped.remote = sim_translate(mapped.import.base);
    }
    barrier();
    return mapped;
}

/* The calling thread stands in for a block. */
static void begin_kernel(sim_grid_t *grid, const mapped_t *mapped)
{
    *grid = (sim_grid_t){0};
    sim_order_begin_grid(grid, mapped->device, "a test");
    sim_begin_block(grid);
}

static void end_kernel(const sim_grid_t *grid)
{
    sim_end_block();
    sim_order_end_grid(grid);
}

TEST(strictness, an_atomic_to_another_gpu_is_a_fault, 2, NEEDS_GPU | NEEDS_ONE_NODE)
{
    mapped_t mapped = map_rank_1();
    sim_grid_t grid;
    uint64_t seen = 0;
    const buffer_t pinned = buffer_create(PINNED, sizeof seen);
    begin_kernel(&grid, &mapped);
    sim_compare_exchange(sim_translate((uintptr_t)mapped.own.at), &seen, 0);
    sim_add(sim_translate((uintptr_t)mapped.own.at), 0);
    CHECK_FAULT(sim_add((uint64_t *)(void *)pinned.at, 0), "without atomics");
    if (rank == 0) {
        CHECK_FAULT(sim_compare_exchange(mapped.remote, &seen, 0), "atomic");
        CHECK_FAULT(sim_add(mapped.remote, 0), "without atomics");
    }
    end_kernel(&grid);
    weir_mem_close(&mapped.import);
}

TEST(strictness, so_are_a_free_while_mapped_and_a_use_after_unmapping, 2,
     NEEDS_GPU | NEEDS_ONE_NODE)
{
    mapped_t mapped = map_rank_1();
    sim_grid_t grid;
    if (rank == 1)
        CHECK_FAULT(buffer_destroy(mapped.own), "freed while a peer maps");
    barrier();
    begin_kernel(&grid, &mapped);
    if (rank == 0) {
        sim_read(mapped.remote, 1);
        weir_mem_close(&mapped.import);
        CHECK_FAULT(sim_read(mapped.remote, 1), "unmapped");
    }
    end_kernel(&grid);
}

/* Rank 0 writes a word, fences and raises a flag. Its kernel has ended before rank 1 looks. */
static void publish(const mapped_t *mapped, sim_weakening_t weakening, uint64_t value)
{
    sim_grid_t grid;
    uint64_t *words = rank == 0 ? mapped->remote : sim_translate((uintptr_t)mapped->own.at);
    begin_kernel(&grid, mapped);
    barrier();
    if (rank == 0) {
        sim_memmove(&words[1], &value, sizeof value);
        sim_fence(&(sim_fence_t){.weakening = weakening}, false);
        sim_store(&words[0], sizeof value, value);
        end_kernel(&grid);
    }
    barrier();
    if (rank == 1) {
        CHECK_EQUAL(sim_load(&words[0], sizeof value), value);
        if (weakening == SIM_AS_WRITTEN)
            CHECK_FAULT(sim_read(&words[1], sizeof value), "no acquire");
        sim_acquire(value);
        if (weakening == SIM_AS_WRITTEN)
            sim_read(&words[1], sizeof value);
        else
            CHECK_FAULT(sim_read(&words[1], sizeof value),
                        weakening == SIM_DELETED ? "no fence" : "own GPU alone");
    }
    if (rank != 0)
        end_kernel(&grid);
    barrier();
}

TEST(strictness, so_is_a_weak_fence_however_late_the_reader, 2, NEEDS_GPU | NEEDS_ONE_NODE)
{
    mapped_t mapped = map_rank_1();
    for (sim_weakening_t weakening = SIM_AS_WRITTEN; weakening <= SIM_DELETED; weakening++)
        publish(&mapped, weakening, weakening + 1);
    weir_mem_close(&mapped.import);
}
