#ifndef TOOLS_GPU_CHOICE_H
#define TOOLS_GPU_CHOICE_H

/* The GPU that WEIR_GPU names. Without it, the ranks of a node take its `count` GPUs in turn. A bad
 * value ends the job. */
int gpu_choose(int local_rank, int count);

#endif
