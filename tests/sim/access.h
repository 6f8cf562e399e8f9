/*
 * The accesses of a strict simulator's kernels. It counts the loads from another GPU's memory. It
 * faults on an atomic to such memory, unless that has the system's scope and the link carries it,
 * and on an access to memory that the kernel's GPU does not map.
 */
#ifndef TESTS_SIM_ACCESS_H
#define TESTS_SIM_ACCESS_H

#include "sim/loads.h"
#include "sim/order.h"

/* This process's kernels' accesses to another GPU's memory so far. A copy counts as one. */
uint64_t sim_count_remote_reads(void);
uint64_t sim_count_remote_writes(void);

/* From now on, stores to another GPU's memory never land. */
void sim_break_links(void);
bool sim_store_lands(const weir_device_t *device, const void *to);

/* The program reads a buffer: with its CPU if it is pinned, and else with a kernel. */
void sim_program_reads(const void *from, size_t bytes);

/* Fences --------------------------------------------------------------------------------------- */

typedef enum { SIM_AS_WRITTEN, SIM_NARROWED, SIM_DELETED } sim_weakening_t;

/* A fence or a release store in the kernels' text. A test may weaken it. */
typedef struct {
    _Alignas(64) const char *file;
    const char *function;
    int line;
    _Atomic sim_weakening_t weakening;
    atomic_bool has_run, has_run_wide; /* the second: with the scope of the system */
} sim_fence_t;

sim_fence_t *sim_fences(size_t *count);

/* For the thread that runs a block ------------------------------------------------------------- */

void sim_begin_block(sim_grid_t *grid);
void sim_end_block(void);
void sim_fence(sim_fence_t *fence, bool same_gpu);

#endif
