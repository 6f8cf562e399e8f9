/* The header of a segment, and this process's op slots. */
#ifndef WEIR_GPU_OP_SLOT_H
#define WEIR_GPU_OP_SLOT_H

#include "gpu/layout.h"
#include "mem/ipc.h"
#include "shm/process.h"

#define WEIR_PINNED_BYTES offsetof(weir_segment_t, op_slots[WEIR_GPU_OP_SLOTS])

typedef struct {
    unsigned char uuid[WEIR_UUID_BYTES];
    uint64_t dev_segment;    /* for its own kernels */
    uint64_t dev_segment_id; /* in the registry; 0 if it cannot be shared */
    struct {
        _Alignas(64) uint64_t sent;
        uint64_t begun, returned, ended;
    } trial; /* see gpu/trial.h */
    struct {
        _Alignas(64) uint64_t number;
        uint64_t claims[WEIR_MOST_NETWORK_SLOTS];
    } takeovers[2];                             /* for each copy queue: see gpu/takeover.c */
    _Alignas(64) uint64_t short_copies_done[2]; /* see gpu/copy_engine.c */
    _Alignas(64) uint64_t internal_launches_done;
    weir_open_ops_t open_ops;
    weir_work_slot_t work_slots[WEIR_WORK_SLOTS];
} weir_gpu_page_t;

enum { WEIR_ALERT_WORDS = 16 };

typedef struct {
    weir_wakeup_t wakeup;
    _Alignas(128) atomic_uint gpu_count; /* publishes `gpus` */
    /* See gpu/registry.h. The version rises with each new entry or GPU. */
    atomic_uint_fast64_t registry_version;
    atomic_uint registry_end;
    atomic_uint_fast64_t mappers[WEIR_MOST_MAPPERS]; /* weir_mapper_name, without gaps */
    _Alignas(128)
        atomic_uint_fast64_t long_waits; /* the watchdog's passes that found a stream waiting */
    _Alignas(128) uint32_t alerts[WEIR_ALERT_WORDS]; /* see proxy/alert.h */
    weir_gpu_page_t gpus[WEIR_MOST_GPUS];
} weir_segment_header_t;

/* One use of an op slot. Generation 0 means none. */
typedef struct {
    uint64_t generation;
    uint32_t index;
} weir_op_handle_t;

static inline weir_segment_header_t *weir_header_of(const weir_process_t *process)
{
    return process->segment;
}

static inline uint64_t weir_mapper_name(const weir_process_t *process, unsigned gpu)
{
    return (uint64_t)process->key.pid * WEIR_MOST_GPUS + gpu;
}

static inline weir_op_slot_t *weir_op_slot_of(const weir_process_t *process,
                                              weir_op_handle_t handle)
{
    return &((weir_segment_t *)process->segment)->op_slots[handle.index];
}

static inline weir_op_slot_t *weir_own_op_slot(weir_op_handle_t handle)
{
    return weir_op_slot_of(weir_own_process(), handle);
}

size_t weir_op_slots_free(bool pinned);
weir_op_handle_t weir_op_slot_take(bool pinned);
void weir_op_slot_release(weir_op_handle_t handle);

bool weir_op_slot_is_triggered(const weir_process_t *owner, weir_op_handle_t handle);
bool weir_op_slot_is_done(weir_op_handle_t handle);
void weir_op_slot_set_triggered(weir_op_handle_t handle);
void weir_op_slot_set_queued(const weir_process_t *owner, weir_op_handle_t handle);
void weir_op_slot_set_done(const weir_process_t *owner, weir_op_handle_t handle);

void weir_op_slot_write_desc(const weir_process_t *owner, weir_op_handle_t handle,
                             const weir_xfer_desc_t *desc);
bool weir_op_slot_read_desc(weir_op_handle_t handle, weir_xfer_desc_t *desc);

#endif
