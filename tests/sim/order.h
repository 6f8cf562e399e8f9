/*
 * A strict simulator faults where a flag publishes data with no fence of enough scope between them.
 * Data are what plain stores write. Flags are the words of block.h's loads, stores and atomics, so
 * an LL word is a flag with no data behind it. The end of a kernel is a fence for the system.
 *
 * The CPUs keep more order than a GPU, so this tracks what happens before what. The processes share
 * a clock, which ticks at each fence. A flag bears the time of its store, and a block has seen up
 * to the latest time on a flag that it has acquired. At its next fence or flag, a block posts what
 * it has written as a hazard, which gets the times of the fences that cover it. It is a fault to
 * read a hazard without having seen up to its fence, however long ago that has run.
 *
 * Where a time is unknown, as for a flag from a CPU, the present stands in. So it may miss a fault,
 * but invents none. It does not check data that a CPU writes, the scope of an acquire, the order of
 * two flags, or that of a load and a later flag.
 */
#ifndef TESTS_SIM_ORDER_H
#define TESTS_SIM_ORDER_H

#include "mem/region.h"
#include "sim/memory.h"

/* Nothing is checked until the processes of a host have attached to what one of them creates. */
weir_status_t sim_order_create(weir_region_key_t *key);
weir_status_t sim_order_attach(const weir_region_key_t *key, bool ranks_share_gpu);

typedef enum { SIM_GPU, SIM_SYSTEM, SIM_SCOPES } sim_scope_t;

typedef struct {
    const weir_device_t *device;
    const char *name;
    uint64_t id, began_at;
    uint64_t first_hazard; /* all before it had their last fence before the grid began */
    atomic_uint_fast64_t blocks, hazards;
} sim_grid_t;

void sim_order_begin_grid(sim_grid_t *grid, const weir_device_t *device, const char *name);
void sim_order_end_grid(const sim_grid_t *grid);

/* This process's CPU may now know that the kernels so far have ended. */
void sim_order_tell_cpu(void);
void sim_order_program_reads(sim_place_t place, size_t bytes);

typedef struct {
    uint64_t start, end;
} sim_range_t;

enum { SIM_MOST_WRITES = 8, SIM_MOST_SAFE_RANGES = 24 };

typedef struct {
    sim_grid_t *grid;
    uint64_t id, seen;
    uint64_t loaded; /* the latest time on a flag, which it has seen once it acquires */
    sim_range_t writes[SIM_MOST_WRITES]; /* the latest, since its last fence or flag */
    unsigned write_count;
    bool owes_region[SIM_SCOPES]; /* it has written to Weir's host memory since such a fence */
    /* Safe to read while there are `safe_for` hazards. A reduction reads many in turn. */
    sim_range_t safe[SIM_MOST_SAFE_RANGES];
    unsigned safe_count;
    uint64_t safe_for;
} sim_block_t;

void sim_order_begin_block(sim_block_t *block, sim_grid_t *grid);
void sim_order_read(sim_block_t *block, sim_place_t place, size_t bytes);
void sim_order_write(sim_block_t *block, sim_place_t place, size_t bytes);
void sim_order_acquire(sim_block_t *block);
void sim_order_fence(sim_block_t *block, sim_scope_t scope);

/* Of a flag: after the load, and before the store. */
void sim_order_load(sim_block_t *block, sim_place_t place, uint64_t value);
void sim_order_store(sim_block_t *block, sim_place_t place, uint64_t value);

#endif
