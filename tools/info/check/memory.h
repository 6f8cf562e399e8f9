/*
 * The buffers of the check, and their content.
 *
 * All ranks have the same pattern. A payload is a part of it, which begins elsewhere for each
 * sender and transfer. So plain copies, in stream order, make a payload before a transfer and take
 * it to a log behind it. The CPU reads the log only after a batch.
 */
#ifndef INFO_MEMORY_H
#define INFO_MEMORY_H

#include <stdbool.h>
#include <stdint.h>
#include <weir/weir.h>

enum { KIB = 1 << 10, MIB = 1 << 20 };
enum { ALIGNMENT = 16, FLAG_BYTES = 256, SPARE_BYTES = 256, MOST_IN_BATCH = 64 };

/* Host or GPU memory. `flags`, `out` and `in` follow each other in one allocation of `bytes`. */
typedef struct {
    bool is_gpu;
    char *flags, *out, *in;
    size_t bytes;
    char *pattern, *log;
} space_t;

typedef struct {
    space_t host, gpu;
    size_t log_bytes;
    weir_stream_t *host_stream;
    struct CUstream_st *cuda; /* NULL without a GPU */
} memory_t;

/* For transfers of up to `largest` bytes, and SPARE_BYTES more. */
memory_t memory_open(size_t largest, struct CUstream_st *cuda);
void memory_close(memory_t *memory);

/* Where in the pattern a payload begins. That differs between any two transfers in a row. */
size_t memory_payload_offset(uint64_t transfer, int sender);

/* Within a space. On the GPU it only enqueues, on `cuda`. On the host it follows `stream`. */
void memory_copy(const memory_t *memory, const space_t *space, char *to, const char *from,
                 size_t bytes, weir_stream_t *stream);

/* These two need the space to be idle. The first returns the log's content, on the host. */
const char *memory_read_log(const memory_t *memory, const space_t *space, size_t bytes);
void memory_clear_flags(const space_t *space);

static inline uint64_t scramble(uint64_t word)
{
    word = (word + 1) * 0x9e3779b97f4a7c15;
    word = (word ^ word >> 32) * 0x9e3779b97f4a7c15;
    return word ^ word >> 32;
}

#endif
