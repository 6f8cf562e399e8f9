#include "payload.h"

#include "complain.h"

#include <string.h>
#include <sys/param.h>

enum { POISON = 0, CHUNK_BYTES = 4096 };

/* Ranks add small whole numbers, so that every order of adding gives the same float. */
enum { WEIGHTS = 61 };

/* One slot's content. For sums, a float is `ranks` times one number plus `weight` times another. */
typedef struct {
    uint64_t seed;
    bool is_floats;
    int ranks;
    int weight;
} pattern_t;

static bool needs_mirror(const buffer_t *buffer)
{
    return buffer->heap->is_gpu || buffer->pitch;
}

/* A symmetric heap gets the most slots that any rank has. */
static void allocate(const group_t *group, const heap_t *heap, buffer_t *buffer)
{
    int slots = buffer->slots;
    if (heap && heap->is_gpu == buffer->heap->is_gpu)
        buffer->heap = heap;
    if (buffer->heap->is_symmetric)
        MPI_Allreduce(&slots, &buffer->slots, 1, MPI_INT, MPI_MAX, group->mpi);
    buffer_allocate(buffer);
    buffer->slots = slots;
}

payload_t payload_create(const benchmark_t *benchmark, const group_t *group, size_t bytes, int rows,
                         const heap_t *heap)
{
    payload_t payload = {.benchmark = benchmark, .group = group, .bytes = bytes};
    benchmark_shape(benchmark, group, bytes, &payload.out, &payload.in);
    allocate(group, heap, &payload.out);
    allocate(group, heap, &payload.in);
    if (needs_mirror(&payload.out) || needs_mirror(&payload.in))
        payload.mirror =
            buffer_packed_like(payload.out.slots > payload.in.slots ? &payload.out : &payload.in,
                               group->gpu ? &heap_pinned : &heap_host);
    if (benchmark->work == WORK_CG)
        payload.solver = solver_create(group, rows, &payload.in);
    return payload;
}

void payload_destroy(payload_t *payload)
{
    buffer_release(&payload->out);
    buffer_release(&payload->in);
    buffer_release(&payload->mirror);
    if (payload->solver)
        solver_destroy(payload->solver);
}

static uint64_t mix(uint64_t word)
{
    word *= 0x9e3779b97f4a7c15;
    return word ^ word >> 32;
}

/* Differs by batch, sender and slot. */
static pattern_t pattern_sent(const payload_t *payload, origin_t origin)
{
    bool sums = benchmark_sums(payload->benchmark);
    uint64_t seed = mix(mix(mix(payload->batch) + (sums ? 0 : origin.rank)) + origin.slot);
    return (pattern_t){seed, sums, 1, origin.rank % WEIGHTS};
}

static pattern_t pattern_expected(const payload_t *payload, int slot)
{
    const group_t *group = payload->group;
    pattern_t pattern = pattern_sent(payload, benchmark_origin(payload->benchmark, group, slot));
    pattern.ranks = group->size;
    pattern.weight = 0;
    for (int rank = 0; pattern.is_floats && rank < group->size; rank++)
        pattern.weight += rank % WEIGHTS;
    return pattern;
}

/* No byte of a word, and no float, is POISON. */
static void make_chunk(pattern_t pattern, size_t offset, size_t bytes, char chunk[CHUNK_BYTES])
{
    for (size_t at = 0; !pattern.is_floats && at < bytes; at += sizeof(uint64_t)) {
        uint64_t word = mix(pattern.seed + offset + at) | 0x0101010101010101;
        memcpy(chunk + at, &word, sizeof word);
    }
    for (size_t at = 0; pattern.is_floats && at < bytes; at += sizeof(float)) {
        uint64_t word = mix(pattern.seed + offset + at);
        float sum = (float)(pattern.ranks * (1 + (int)(word & 255)) +
                            pattern.weight * (1 + (int)(word >> 62)));
        memcpy(chunk + at, &sum, sizeof sum);
    }
}

static void fill_slot(pattern_t pattern, char *slot, size_t bytes)
{
    char chunk[CHUNK_BYTES];
    for (size_t offset = 0; offset < bytes; offset += CHUNK_BYTES) {
        size_t length = MIN(CHUNK_BYTES, bytes - offset);
        make_chunk(pattern, offset, length, chunk);
        memcpy(slot + offset, chunk, length);
    }
}

/* Returns `bytes` if there is none. */
static size_t first_wrong_byte(pattern_t pattern, const char *slot, size_t bytes)
{
    char chunk[CHUNK_BYTES];
    for (size_t offset = 0; offset < bytes; offset += CHUNK_BYTES) {
        size_t length = MIN(CHUNK_BYTES, bytes - offset);
        make_chunk(pattern, offset, length, chunk);
        if (memcmp(slot + offset, chunk, length) != 0)
            for (size_t i = 0; i < length; i++)
                if (memcmp(slot + offset + i, chunk + i, 1) != 0)
                    return offset + i;
    }
    return bytes;
}

/* Where the CPU reads and writes the buffer's content. */
static buffer_t view_of(const payload_t *payload, const buffer_t *buffer)
{
    buffer_t view = needs_mirror(buffer) ? payload->mirror : *buffer;
    view.slots = buffer->slots;
    return view;
}

static void copy_and_wait(const payload_t *payload, const buffer_t *to, const buffer_t *from)
{
    if (to->start == from->start)
        return;
    buffer_copy(to, from, payload->group->gpu);
    if (payload->group->gpu)
        gpu_stream_sync(payload->group->gpu);
}

void payload_renew(payload_t *payload)
{
    payload->batch++;
    payload->rounds = 0;
    buffer_t out = view_of(payload, &payload->out);
    for (int slot = 0; slot < out.slots; slot++)
        fill_slot(pattern_sent(payload, (origin_t){payload->group->rank, slot}),
                  buffer_slot(&out, slot), out.bytes);
    copy_and_wait(payload, &payload->out, &out);
    buffer_t in = view_of(payload, &payload->in);
    memset(in.start, POISON, buffer_content_bytes(&in));
    copy_and_wait(payload, &payload->in, &in);
    if (payload->solver)
        solver_renew(payload->solver, payload->batch);
}

bool payload_has_arrived(const payload_t *payload, const char *mode)
{
    if (payload->solver)
        return solver_is_right(payload->solver, payload->rounds, mode);
    buffer_t in = view_of(payload, &payload->in);
    copy_and_wait(payload, &in, &payload->in);
    for (int slot = 0; slot < in.slots; slot++) {
        size_t wrong =
            first_wrong_byte(pattern_expected(payload, slot), buffer_slot(&in, slot), in.bytes);
        if (wrong < in.bytes) {
            complain("%s, %s: wrong payload on rank %d, at byte %zu of block %d, of %zu bytes",
                     payload->benchmark->name, mode, payload->group->job->rank, wrong, slot,
                     in.bytes);
            return false;
        }
    }
    return true;
}
