/* The parts of what weir-info prints. */
#ifndef INFO_SECTIONS_H
#define INFO_SECTIONS_H

#include "machine.h"

/* Sockets, GPUs, adapters, and their distances. */
void hardware_print(const machine_t *machine);

/* Weir, the MPI, the driver and what goes with it. Adds what the user could change to `advice`. */
void software_print(const machine_t *machine, words_t *advice);

/* Collective: rank 0 prints the link of each pair of ranks, and the path that a message took. */
void paths_print(const machine_t *machine, words_t *advice);

void settings_print(void);

#endif
