#include "payload.h"

#include "complain.h"
#include "dot.h"
#include "gpu/kernels.h"

enum { WEIGHTS = 61 };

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

payload_t payload_create(const benchmark_t *benchmark, const group_t *group, size_t bytes,
                         int items, const heap_t *heap)
{
    payload_t payload = {.benchmark = benchmark, .group = group, .bytes = bytes};
    benchmark_shape(benchmark, group, bytes, items, &payload.out, &payload.in);
    allocate(group, heap, &payload.out);
    allocate(group, heap, &payload.in);
    if (benchmark->work == WORK_CG)
        payload.solver = solver_create(group, items, &payload.in);
    if (benchmark->work == WORK_PARTICLES)
        payload.atoms = atoms_create(group, &payload.in, &payload.out);
    return payload;
}

void payload_destroy(payload_t *payload)
{
    buffer_release(&payload->out);
    buffer_release(&payload->in);
    if (payload->solver)
        solver_destroy(payload->solver);
    if (payload->atoms)
        atoms_destroy(payload->atoms);
}

payload_t payload_view(const payload_t *whole, size_t bytes, size_t offset, int index)
{
    return (payload_t){.benchmark = whole->benchmark,
                       .group = whole->group,
                       .bytes = bytes,
                       .out = buffer_view(&whole->out, bytes, offset, index),
                       .in = buffer_view(&whole->in, bytes, offset, index),
                       .is_view = true};
}

/* Zeros, for some of a buffer's slots. */
static pattern_t stretch_of(const buffer_t *buffer, int slot, int slots)
{
    return (pattern_t){.start = buffer->start + slot * buffer->bytes,
                       .bytes = slots * buffer->bytes,
                       .gap = buffer->pitch ? buffer->pitch - sizeof(double) : 0};
}

/* Differs by batch and by sender. */
static pattern_t pattern_sent(const payload_t *payload, int rank, pattern_t pattern)
{
    bool sums = benchmark_sums(payload->benchmark);
    pattern.kind = sums ? PATTERN_FLOATS : PATTERN_BYTES;
    pattern.seed = pattern_mix(pattern_mix(payload->batch) + (sums ? 0 : rank));
    pattern.ranks = 1;
    pattern.weight = rank % WEIGHTS;
    return pattern;
}

/* Of as many slots, from this one on, as follow each other at their sender. */
static pattern_t pattern_expected(const payload_t *payload, int slot, int *slots)
{
    const benchmark_t *benchmark = payload->benchmark;
    origin_t origin = benchmark_origin(benchmark, payload->group, slot);
    for (*slots = 1; slot + *slots < payload->in.slots; ++*slots) {
        origin_t next = benchmark_origin(benchmark, payload->group, slot + *slots);
        if (next.rank != origin.rank || next.slot != origin.slot + *slots)
            break;
    }
    pattern_t pattern = pattern_sent(payload, origin.rank, stretch_of(&payload->in, slot, *slots));
    pattern.first = origin.slot * payload->in.bytes;
    pattern.ranks = collective_addends(benchmark_role(benchmark, payload->group));
    pattern.weight = 0;
    for (int rank = 0; pattern.kind == PATTERN_FLOATS && rank < pattern.ranks; rank++)
        pattern.weight += rank % WEIGHTS;
    return pattern;
}

/* Gives the stretch's bytes if none is wrong. */
static size_t find_wrong_byte(const payload_t *payload, pattern_t pattern)
{
    size_t wrong = pattern.bytes;
    if (!payload->in.heap->is_gpu || !pattern.bytes) {
        pattern_check_on_cpu(pattern, &wrong);
        return wrong;
    }
    size_t *pinned = payload->group->job->pinned_word;
    *pinned = wrong;
    launch_pattern_check(pattern, pinned, payload->group->gpu);
    gpu_stream_sync(payload->group->gpu);
    return *pinned;
}

static void renew_buffers(const payload_t *payload)
{
    const group_t *group = payload->group;
    const buffer_t *out = &payload->out;
    buffer_write(out, group->gpu,
                 pattern_sent(payload, group->rank, stretch_of(out, 0, out->slots)));
    buffer_write(&payload->in, group->gpu, stretch_of(&payload->in, 0, payload->in.slots));
}

void payload_renew(payload_t *payload)
{
    payload->batch++;
    payload->rounds = 0;
    if (payload->benchmark->work == WORK_DOT)
        dot_renew(payload);
    else
        renew_buffers(payload);
    if (payload->group->gpu)
        gpu_stream_sync(payload->group->gpu);
    if (payload->solver)
        solver_renew(payload->solver, payload->batch);
    if (payload->atoms)
        atoms_renew(payload->atoms, payload->batch);
}

bool payload_has_arrived(const payload_t *payload, const char *mode)
{
    if (payload->solver)
        return solver_is_right(payload->solver, payload->rounds, mode);
    if (payload->atoms)
        return atoms_are_right(payload->atoms, payload->rounds, mode);
    if (payload->benchmark->work == WORK_DOT)
        return dot_is_right(payload, mode);
    const buffer_t *in = &payload->in;
    for (int slot = 0, slots = 0; slot < in->slots; slot += slots) {
        pattern_t pattern = pattern_expected(payload, slot, &slots);
        size_t wrong = find_wrong_byte(payload, pattern);
        if (wrong < pattern.bytes) {
            complain("%s, %s: wrong payload on rank %d, at byte %zu of block %zu, of %zu bytes at "
                     "offset %td",
                     payload->benchmark->name, mode, payload->group->job->rank, wrong % in->bytes,
                     slot + wrong / in->bytes, in->bytes, in->start - in->memory);
            return false;
        }
    }
    return true;
}
