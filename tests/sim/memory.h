/*
 * The memory of the simulated GPU. Its addresses fault when ordinary code touches them, and its
 * kernels fail on host memory that is not pinned.
 */
#ifndef TESTS_SIM_MEMORY_H
#define TESTS_SIM_MEMORY_H

#include "device/device.h"

/* `kind` is any but pageable. Device memory that is not exportable acts as pool or VMM memory. */
weir_status_t sim_allocate(size_t bytes, weir_memory_kind_t kind, bool exportable,
                           uint64_t *address);
/* Also closes a mapping. The address is the first to be used again, as on a GPU. */
void sim_free(uint64_t address);

/* The GPU memory that this process has allocated, in whole pages of 2 MiB as a driver counts. */
size_t sim_allocated_bytes(void);

void sim_classify(const void *pointer, weir_memory_t *memory);
weir_status_t sim_pin(void *host, size_t bytes);
void sim_unpin(const void *host);
weir_status_t sim_export(uint64_t base, weir_ipc_handle_t *handle);
weir_status_t sim_open(const weir_ipc_handle_t *handle, uint64_t *address);

/* Where a simulated kernel finds the byte at `address`. */
void *sim_translate(uint64_t address);

#endif
