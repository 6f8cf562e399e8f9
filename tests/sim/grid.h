/*
 * Runs a kernel of the program's on the simulated GPU. Each block is a thread of the process. Its
 * own threads take turns, in a random order, from one barrier or poll to the next.
 */
#ifndef TESTS_SIM_GRID_H
#define TESTS_SIM_GRID_H

#include <stdbool.h>
#include <weir/weir.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    unsigned x, y, z;
} sim_index_t;

typedef struct {
    sim_index_t thread, threads, block, blocks;
} sim_position_t;

/* Returns once the kernel has ended. It runs beside the GPU's queue, as on another stream. */
void sim_run_grid(weir_stream_t *stream, unsigned blocks, sim_index_t threads, void (*body)(void *),
                  void *arg);

/* For the kernel's threads. */
const sim_position_t *sim_position(void);
bool sim_barrier(bool vote); /* returns whether any thread has voted */
uint64_t sim_poll(const void *word, size_t bytes);
void sim_thread_fence(bool same_gpu);

#ifdef __cplusplus
}
#endif

#endif
