/*
 * Memory and streams on the device under test: the GPU if TEST_GPU=1, the simulated GPU if
 * TEST_SIM is set, and otherwise the host. All that a case takes is released after it.
 *
 * TEST_LINKS gives each rank a GPU of its own (virtual_gpus.h), and makes the simulator strict.
 */
#ifndef TESTS_HARNESS_RIG_H
#define TESTS_HARNESS_RIG_H

#include "harness/check.h"

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

typedef enum { PAGEABLE, PINNED, DEVICE, POOL, MANAGED, VMM, KINDS } kind_t;
extern const char *const kind_names[KINDS];

/* DEVICE_STREAM is a CUDA stream where there is a GPU. */
typedef enum { NOW, DEVICE_STREAM, HOST_STREAM, MODES } stream_mode_t;
extern const char *const mode_names[MODES];

typedef struct {
    char *at;
    size_t bytes;
    kind_t kind;
} buffer_t;

typedef struct {
    weir_stream_t *weir;
    struct CUstream_st *cuda; /* NULL for other streams */
} stream_t;

typedef struct {
    unsigned offers; /* NEEDS_* */
    int kinds, modes;
    /* These four are not called for pageable memory, and wait for no stream but their own. */
    void *(*allocate)(kind_t kind, size_t bytes);
    void (*release)(buffer_t buffer);
    void (*fill)(buffer_t buffer, uint64_t seed);
    size_t (*first_wrong)(buffer_t buffer, uint64_t seed, uint8_t added);

    stream_t (*create_stream)(void);
    void (*destroy_stream)(stream_t stream);
    void (*increment)(stream_t stream, buffer_t buffer);
    void (*drain)(stream_t stream);

    /* These are for a GPU. The first copies between its memory and the CPU's, either way. */
    void (*copy)(void *to, const void *from, size_t bytes, bool to_device);
    void (*begin_capture)(stream_t stream);
    void *(*end_capture)(stream_t stream);
    void (*replay)(void *graph, stream_t stream);
    void (*destroy_graph)(void *graph);
    /* Whether this process's kernels soon leave all processors but `spared` wholly free. */
    bool (*has_room)(unsigned spared);
    /* Calls fn while a kernel has one thread, or all of them. Returns whether fn ended first. */
    bool (*while_busy)(bool fills_gpu, void (*fn)(void));

    /* Only a real GPU has these. The stream is one that Weir does not know. */
    size_t (*free_bytes)(void);
    stream_t (*create_bare_stream)(void);

    /* Only the simulator has a second GPU. The thread's next buffers and streams lie on this one.
     */
    void (*use_gpu)(int ordinal);
} rig_t;

extern const rig_t *rig;
extern const rig_t host_rig, sim_rig;

/* NULL if there is no GPU. */
const rig_t *cuda_rig(void);

/* Returns false if the device that was asked for is missing. */
bool rig_open(void);
void rig_release_all(void);

/* What a real GPU has left for all processes; otherwise 0. */
static inline long gpu_free_bytes(void)
{
    return rig->free_bytes ? (long)rig->free_bytes() : 0;
}

/* A kind that the device lacks is replaced by pageable memory. */
buffer_t buffer_create(kind_t kind, size_t bytes);
void buffer_destroy(buffer_t buffer);

static inline buffer_t slice(buffer_t buffer, size_t offset, size_t bytes)
{
    buffer_t part = {buffer.at + offset, bytes, buffer.kind};
    return part;
}

void buffer_fill(buffer_t buffer, uint64_t seed);
buffer_t buffer_filled(kind_t kind, size_t bytes, uint64_t seed);

void buffer_write(buffer_t buffer, const void *data);

/* The buffer's bytes equal those at `expected`. */
void buffer_compare(const char *file, int line, buffer_t buffer, const void *expected);
#define CHECK_BYTES(buffer, expected) buffer_compare(__FILE__, __LINE__, buffer, expected)

/* The buffer holds the seed's pattern, with `added` added to each byte. */
void buffer_check(const char *file, int line, buffer_t buffer, uint64_t seed, uint8_t added);
#define CHECK_PATTERN(buffer, seed) buffer_check(__FILE__, __LINE__, buffer, seed, 0)
#define CHECK_INCREMENTED(buffer, seed, added)                                                     \
    buffer_check(__FILE__, __LINE__, buffer, seed, (uint8_t)(added))

/* The same for memory that the CPU reaches. first_wrong is buffer.bytes if all are right. */
void cpu_fill(buffer_t buffer, uint64_t seed);
size_t cpu_first_wrong(buffer_t buffer, uint64_t seed, uint8_t added);

stream_t stream_create(stream_mode_t mode);

#define FOR_EACH_MODE(mode) for (stream_mode_t mode = NOW; (int)(mode) < rig->modes; (mode)++)

/* The neighbours in a ring of all ranks. */
#define LEFT ((rank + ranks - 1) % ranks)
#define RIGHT ((rank + 1) % ranks)

/* irecv from the left, isend to the right, and a wait for both. */
void shift_right(buffer_t out, buffer_t in, int tag, weir_comm_t *comm, stream_t stream);

/* A transfer of a whole buffer, and the same exchange as a plan over `world`. */
weir_transfer_t transfer_of(weir_direction_t direction, buffer_t buffer, int peer, int tag);
weir_plan_t *plan_shift(buffer_t out, buffer_t in);

/* Leaves rank 0 amid a receive of each MiB from `sender`, which returns with the progress lock held
 * and so moves nothing. Only those two need call it. */
void strand_messages(buffer_t buffer, int sender, weir_comm_t *comm);

void check_envelope(const char *file, int line, const weir_envelope_t *envelope, int source,
                    int tag, size_t length);
#define CHECK_ENVELOPE(envelope, source, tag, length)                                              \
    check_envelope(__FILE__, __LINE__, &(envelope), source, tag, length)

/* Keeps the stream from going on until it is let go. */
typedef struct hold hold_t;
hold_t *stream_hold(stream_t stream);
void hold_release(hold_t *hold);

#ifdef __cplusplus
}
#endif

#endif
