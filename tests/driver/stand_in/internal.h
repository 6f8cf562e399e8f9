/* What the files of the stand-in driver share. */
#ifndef TESTS_DRIVER_INTERNAL_H
#define TESTS_DRIVER_INTERNAL_H

#include "device/cuda_driver.h"
#include "stand_in.h"

#include <stdatomic.h>

enum { SYNC_MEMOPS_FLAG = 0x80 };

struct CUctx_st {
    int ordinal;
    unsigned flags; /* 0 once it has been reset, until it is started again */
    unsigned resets;
};

/* Each function that Weir asks for, with the type that CUDA gives it in that version. */
#define DECLARE(name, version) __typeof__ (*(PFN_cu##name##_v##version)0)(name);
WEIR_CUDA_FUNCTIONS(DECLARE)
#undef DECLARE

__attribute__((noreturn)) void refuse(const char *function, const char *rule);

#define REQUIRE(condition) ((condition) ? (void)0 : refuse(__func__, #condition))

bool is_initialised(void);
extern _Thread_local bool is_in_host_function;
gpu_id_t gpu_at(int ordinal);
CUcontext primary_context(int ordinal);

/* The thread's context, which it must have. */
CUcontext current(void);

/* The same, for a call that a capture on any stream forbids, unless the thread is relaxed. */
CUcontext current_for_unsafe_call(void);

/* All but pool memory. */
void free_memory_of(CUcontext context);

/* For a call that enqueues work on a stream, which must be of the current context. */
void enqueue(CUstream stream);

#endif
