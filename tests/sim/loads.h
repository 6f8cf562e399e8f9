/* The loads and stores that a block makes through access.c. For C and C++. */
#ifndef TESTS_SIM_LOADS_H
#define TESTS_SIM_LOADS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Before a plain access. */
void sim_read(const void *from, size_t bytes);
void sim_write(const void *to, size_t bytes);

/* These make the access. A word has four or eight bytes. */
void *sim_memmove(void *to, const void *from, size_t bytes);
void *sim_memset(void *to, int byte, size_t bytes);
uint64_t sim_load(const void *word, size_t bytes);
void sim_store(void *word, size_t bytes, uint64_t value);
bool sim_compare_exchange(uint64_t *word, uint64_t *seen, uint64_t value);
void sim_add(uint64_t *word, uint64_t amount); /* with the scope of the system */

/* Makes the load that gave `value` an acquire, and returns that. */
uint64_t sim_acquire(uint64_t value);

#ifdef __cplusplus
}
#endif

#endif
