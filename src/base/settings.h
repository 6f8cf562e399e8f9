/* The WEIR_* environment variables, read once. */
#ifndef WEIR_BASE_SETTINGS_H
#define WEIR_BASE_SETTINGS_H

#include "base/status.h"

#include <stdbool.h>
#include <stdint.h>

enum { WEIR_GPU_WAIT_AUTO, WEIR_GPU_WAIT_KERNEL, WEIR_GPU_WAIT_STREAM };
enum { WEIR_MPI_AUTO, WEIR_MPI_ALWAYS, WEIR_MPI_NEVER };
enum { WEIR_NET_MPI }; /* the first of those that net/ lists */
enum { WEIR_PROFILE_OFF, WEIR_PROFILE_SUMMARY, WEIR_PROFILE_ALL };

typedef struct {
    uint64_t log;
    uint64_t ranks_per_node;
    uint64_t net, thread_multiple, gpudirect, doorbell, cuda_aware_mpi;
    uint64_t ipc;
    uint64_t ipc_cache;
    uint64_t single_copy_min;
    uint64_t gpu_wait;
    uint64_t stall_seconds, timeout;
    uint64_t allgather, allreduce, broadcast;
    uint64_t mpi;
    uint64_t profile;
    const char *profile_file; /* NULL for none */
    uint64_t gpu;
    bool keeps_net_slots; /* no variable: `gpudirect` is on, or may be turned on */
} weir_settings_t;

/* Valid once weir_settings_load has succeeded. */
extern weir_settings_t weir_settings;

/* Every call gives the outcome of the first. */
weir_status_t weir_settings_load(void);

/* For a setting that is not in use just now. */
weir_status_t weir_setting_change(const char *name, const char *text);

typedef struct {
    const char *name, *fallback, *values, *help;
} weir_setting_text_t;

/* False past the last setting. */
bool weir_setting_describe(size_t index, weir_setting_text_t *text);

#endif
