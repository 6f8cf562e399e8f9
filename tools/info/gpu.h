/* This process's GPU, through the driver. */
#ifndef INFO_GPU_H
#define INFO_GPU_H

#include <stddef.h>

/* Makes a GPU current. Returns NULL, or why it could not. */
const char *gpu_open(int gpu);

/* Ends the job if a call of the driver's has failed, as do the rest. */
void gpu_require(int result);

/* The memory lasts until the exit. */
char *gpu_allocate(size_t bytes);

/* Both wait for their copy. */
void gpu_write(char *to, const void *from, size_t bytes);
void gpu_read(void *to, const char *from, size_t bytes);

#endif
