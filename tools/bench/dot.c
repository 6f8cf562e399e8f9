#include "dot.h"

#include "complain.h"

#include <math.h>

/* For each element. A sum in any order stays far below it, and a missing product far above. */
static const double TOLERANCE = 1e-13;

dot_t dot_of(const payload_t *payload)
{
    return (dot_t){(const double *)payload->out.start, (const double *)payload->in.start,
                   (int)(payload->bytes / sizeof(double)), (double *)payload->in.signals};
}

static pattern_t pattern_of(const payload_t *payload, const buffer_t *vector)
{
    uint64_t index = 2 * (uint64_t)payload->group->rank + (vector == &payload->in);
    return (pattern_t){.kind = PATTERN_DOUBLES,
                       .seed = pattern_mix(index + 1),
                       .bytes = payload->bytes,
                       .start = vector->start};
}

static double work_out_product(const payload_t *payload)
{
    uint64_t x = pattern_of(payload, &payload->out).seed;
    uint64_t y = pattern_of(payload, &payload->in).seed;
    double sum = 0;
    for (size_t i = 0; i < payload->bytes / sizeof(double); i++)
        sum += pattern_double(x, i) * pattern_double(y, i);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, payload->group->mpi);
    return sum;
}

void dot_renew(payload_t *payload)
{
    gpu_stream_t *gpu = payload->group->gpu;
    if (payload->product == 0)
        payload->product = work_out_product(payload);
    buffer_write(&payload->out, gpu, pattern_of(payload, &payload->out));
    buffer_write(&payload->in, gpu, pattern_of(payload, &payload->in));
    buffer_write(&payload->in, gpu,
                 (pattern_t){.start = payload->in.signals, .bytes = sizeof(double)});
}

bool dot_is_right(const payload_t *payload, const char *mode)
{
    const group_t *group = payload->group;
    dot_t dot = dot_of(payload);
    double result = 0;
    heap_copy(payload->in.heap, &result, dot.result, sizeof result, group->gpu);
    if (fabs(result - payload->product) <= TOLERANCE * dot.count * group->size)
        return true;
    complain("dot, %s: wrong product on rank %d: %.17g, not %.17g", mode, group->job->rank, result,
             payload->product);
    return false;
}
