/* The simulated GPU. */
#ifndef TESTS_SIM_SIM_H
#define TESTS_SIM_SIM_H

#include "device/device.h"

/* For weir_device_install. */
const weir_device_ops_t *sim_ops(uint64_t seed);

/* Runs one block of a kernel. */
typedef void (*sim_kernel_t)(const void *parameters, unsigned block, unsigned blocks);

/* By the name of its CUDA form; NULL if there is none. */
sim_kernel_t sim_find_kernel(const char *name);

/* A capture takes all that its thread enqueues. */
typedef struct sim_graph sim_graph_t;

weir_status_t sim_begin_capture(void);
sim_graph_t *sim_end_capture(void);
weir_status_t sim_replay(const sim_graph_t *graph);
void sim_destroy_graph(sim_graph_t *graph);

#endif
