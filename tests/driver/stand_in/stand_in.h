/*
 * Stand-ins for libcuda.so.1 and NVML, on a machine with many kinds of GPU.
 *
 * Copies and host functions run at once. Kernels and stream waits are only noted. A call in the
 * wrong context, on a dead handle, or that would spoil a capture ends the process.
 */
#ifndef TESTS_DRIVER_STAND_IN_H
#define TESTS_DRIVER_STAND_IN_H

#include <cudaTypedefs.h>
#include <stdbool.h>

/* CUDA shows those that CUDA_VISIBLE_DEVICES lists by these numbers. */
typedef enum {
    HOPPER_A,
    HOPPER_B,
    AMPERE,
    TURING,
    PASCAL,
    HOPPER_C,
    AMPERE_B,
    TURING_B,
    IN_OTHER_CGROUP,
    MIG_A,
    MIG_A_SIBLING,
    MIG_B,
    STAND_IN_GPUS,
} gpu_id_t;

typedef struct {
    const char *name;
    int major, minor;
    int nvlink_island, pcie_island; /* 0 for none */
    unsigned gpu_instance;          /* 0 unless it is a MIG instance; all are of one GPU */
} stand_in_gpu_t;

extern const stand_in_gpu_t stand_in_gpus[STAND_IN_GPUS];

void stand_in_uuid(gpu_id_t gpu, unsigned char *uuid);

/* Whether the first GPU can map the memory of the second. */
bool stand_in_reaches(gpu_id_t from, gpu_id_t to);

typedef struct {
    /* What a test may set. */
    int version;
    const char *missing_function;
    bool lacks_nvml, has_mps;
    CUresult ipc_open_result, launch_result;

    /* The latest call that enqueued anything, or tried to. */
    struct {
        int ordinal;
        CUstream stream;
    } enqueued;
    /* The latest launch. */
    struct {
        bool may_start_early;
        CUlaunchMemSyncDomain domain;
    } launched;
    unsigned synchronized; /* a bit for each ordinal on which a stream has been awaited */
    unsigned contexts, imports;
} stand_in_t;

extern stand_in_t stand_in;

/* What a program does through the CUDA runtime, on its current device ------------------------- */

typedef enum { BY_MALLOC, BY_POOL, BY_MANAGED, BY_MAP, BY_MALLOC_HOST, BY_GRAPH } origin_t;

CUcontext stand_in_set_device(int ordinal);
void stand_in_reset_device(void);
CUcontext stand_in_push_new_context(int ordinal);
CUcontext stand_in_current_context(void);
CUstreamCaptureMode stand_in_capture_mode(void);
CUstream stand_in_create_stream(void);
void stand_in_capture(CUstream stream, bool begins);
void *stand_in_allocate(origin_t origin, size_t bytes);

/* Where the test may read and write GPU memory, whose own address faults. */
void *stand_in_contents(const void *pointer);

/* Whether cudaMemcpy to this memory finishes before it returns. */
bool stand_in_copies_wait(const void *pointer);

#endif
