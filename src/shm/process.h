/* The processes of this node. Each owns a segment of shared memory, which is mapped here once. */
#ifndef WEIR_SHM_PROCESS_H
#define WEIR_SHM_PROCESS_H

#include "mem/alloc.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

enum { WEIR_MOST_GPUS = 16 }; /* contexts that one process uses */

/* The start of every segment: how peers wake the progress thread, or learn of the owner's death. */
typedef struct {
    _Alignas(128) atomic_uint wakes;
    atomic_uint asleep;
    /* Posted receives that streams wait for. While there are any, an unmatched send wakes us. */
    _Alignas(128) atomic_uint listening;
    /* Calls that sit in the MPI. While there are any, a send that needs an answer wakes us. */
    atomic_uint in_mpi;
    /* Robust, and held by the progress thread. Linux releases it before freeing a dead process's
     * memory, which can take seconds, and whether or not the parent has reaped the process. */
    _Alignas(128) pthread_mutex_t life;
    atomic_bool has_died;
} weir_wakeup_t;

/* Where the kernels of one of our GPUs find a process's memory. */
typedef struct {
    atomic_uint_fast64_t segment;          /* 0 while it is not pinned */
    atomic_uint_fast64_t registry_version; /* the one that is mapped */
    atomic_uint links_tried;
    unsigned char links[WEIR_MOST_GPUS]; /* to each of its GPUs, as a weir_gpu_link_t */
    weir_pin_t segment_pin;
} weir_reach_t;

typedef struct weir_process {
    _Atomic(struct weir_process *) next; /* the list only grows, so it is read without a lock */
    weir_region_key_t key;
    void *segment;
    weir_reach_t reach[WEIR_MOST_GPUS];
} weir_process_t;

/* Once: makes this process's segment. */
weir_status_t weir_process_create_own(size_t bytes);
weir_process_t *weir_own_process(void);

/* Finds the process that owns the segment, and maps it if it is new. */
weir_status_t weir_process_attach(const weir_region_key_t *key, weir_process_t **process);

weir_process_t *weir_process_first(void);

/* By one thread of the process itself. If it ends between the two calls, the process has died. */
void weir_process_begin_life(const weir_process_t *own);
void weir_process_end_life(const weir_process_t *own);

/* Updates each process's `has_died`, and returns whether any is set. */
bool weir_process_find_dead(void);

/* Whether the process has died and all its threads have ended, which ends its kernels too. */
bool weir_process_is_gone(const weir_process_t *process);

void weir_process_wake(const weir_process_t *process);

/* Copies from the process's memory, and returns 0 or an errno. Needs the right to trace the
 * process, and gives EFAULT on some pinned memory. */
int weir_process_read(const weir_process_t *process, void *to, uint64_t from, size_t bytes);

static inline weir_wakeup_t *weir_process_wakeup(const weir_process_t *process)
{
    return process->segment;
}

static inline bool weir_process_has_died(const weir_process_t *process)
{
    return weir_process_wakeup(process)->has_died;
}

#endif
