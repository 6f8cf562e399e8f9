/* The simulated GPU. */
#ifndef TESTS_SIM_SIM_H
#define TESTS_SIM_SIM_H

#include "device/device.h"

/* For weir_device_install. */
const weir_device_ops_t *sim_ops(uint64_t seed);

/* Before Weir's first call. Kernels then run slower, and each of their accesses is checked: see
 * access.h and order.h. */
void sim_be_strict(void);

/* A process has two GPUs. As in CUDA, each thread chooses the one for its next streams. */
void sim_use_gpu(int ordinal);
int sim_current_gpu(void);

enum { SIM_GPUS = 2, SIM_PROCESSORS = 4, SIM_MOST_KERNELS = 128 };

typedef struct {
    const char *name; /* of its CUDA form */
    void (*run_block)(const void *parameters, unsigned block, unsigned blocks);
    /* Whether a block stays for as long as a peer is late. */
    bool (*waits)(const weir_kernel_t *launch);
    bool needs_concurrent_blocks;
} sim_kernel_t;

/* NULL if there is none. kernels.c is compiled once for each. */
const sim_kernel_t *sim_find_kernel(const char *name);
const sim_kernel_t *sim_find_strict_kernel(const char *name);

/* Its one queue is never crowded, but a GPU would run a kernel of each stream or chain at once.
 * Returns the kernels that the launches since the last call could keep there during a wait. */
unsigned sim_take_waiting_kernels(void);

/* Returns how many streams have launched a kernel to start early since the last call. */
unsigned sim_take_early_streams(void);

/* While a kernel of the program's is said to run, loading kernels fails. */
void sim_set_busy(bool has_running_kernel);

/* From one call to the next, kernels are kept out, and copies pass them. */
void sim_toggle_full(void);

/* As cudaFree does: waits for the thread's GPU, and meanwhile blocks other threads' calls. */
void sim_block_as_free(void);
bool sim_is_freeing(void);

/* As cudaDeviceReset does, in a process that uses one GPU: its memory, pins, imports, kernels and
 * own queues are gone, and their use faults. */
void sim_reset(void);

/* The blocks that are running now. */
unsigned sim_count_running_blocks(void);

/* A capture takes all that its thread enqueues, except on Weir's own queues. */
typedef struct sim_graph sim_graph_t;

weir_status_t sim_begin_capture(void);
sim_graph_t *sim_end_capture(void);
weir_status_t sim_replay(const sim_graph_t *graph);
void sim_destroy_graph(sim_graph_t *graph);

#endif
