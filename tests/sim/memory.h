/*
 * The memory of the simulated GPUs. Its addresses fault when ordinary code touches them, and their
 * kernels fail on host memory that is not pinned.
 */
#ifndef TESTS_SIM_MEMORY_H
#define TESTS_SIM_MEMORY_H

#include "device/device.h"
#include "mem/region.h"

/* Before the first allocation. Device addresses are then those of ordinary pages, which a real
 * adapter can register, and which no longer fault. */
void sim_open_bar(void);

/* `kind` is any but pageable. Device memory that is not exportable acts as pool or VMM memory. */
weir_status_t sim_allocate(int ordinal, size_t bytes, weir_memory_kind_t kind, bool exportable,
                           uint64_t *address);
/* Also closes a mapping. The address is the first to be used again, as on a GPU. */
void sim_free(uint64_t address);

/* Frees all that sim_allocate and sim_open have given, but pool memory, and unpins everything. */
void sim_free_context(void);

/* Faults if a living peer still maps the allocation. Call it before a free. */
void sim_check_unmapped(uint64_t address);

/* The GPU memory that this process has allocated, in whole pages of 2 MiB as a driver counts. */
size_t sim_allocated_bytes(void);

void sim_classify(const void *pointer, weir_memory_t *memory);
weir_status_t sim_pin(void *host, size_t bytes);
void sim_unpin(const void *host);
weir_status_t sim_export(weir_device_t *owner, uint64_t base, weir_ipc_handle_t *handle);
weir_status_t sim_open(weir_device_t *user, const weir_ipc_handle_t *handle, uint64_t *address);

/* The file that holds an exportable allocation. */
weir_region_key_t sim_file_of(uint64_t address);

/* Where a simulated kernel finds the byte at `address`. */
void *sim_translate(uint64_t address);

typedef enum {
    SIM_IN_BLOCK, /* its stack, shared memory or parameters */
    SIM_UNMAPPED,
    SIM_ON_OWN_GPU,
    SIM_ON_PEER_GPU,
    SIM_ON_HOST,
    SIM_IN_REGION, /* on the host, in Weir's own shared memory */
} sim_where_t;

typedef struct {
    sim_where_t where;
    uint64_t address; /* the same in all processes */
} sim_place_t;

/* Whether an add of system scope to that pointer is atomic with all others. A CPU's may not be. */
bool sim_has_atomics_to(const void *pointer);

/* Where a translated pointer leads, for a kernel of the device. */
sim_place_t sim_locate(const weir_device_t *device, const void *pointer);

/* sim_locate needs this before the first sim_pin, which it makes slower. */
void sim_identify_pinned_memory(void);

#endif
