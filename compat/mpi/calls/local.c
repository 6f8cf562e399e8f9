/* Packing, unpacking and local reductions. All but packing within one GPU are staged. */
#include "calls/counts.h"
#include "data/datatype.h"

/* The part of a packed buffer that one call touches. */
typedef struct {
    int64_t bytes, position;
} span_t;

static side_t packed_side(void *argument, span_t *span, int64_t capacity, unsigned use)
{
    if (span->bytes > capacity - span->position)
        span->bytes = capacity - span->position;
    return (side_t){.argument = argument,
                    .use = span->position >= 0 ? use : 0,
                    .blocks = 1,
                    .type = MPI_BYTE,
                    .counts = NUMBERS(&span->bytes),
                    .displacements = NUMBERS(&span->position)};
}

static bool is_valid(count_t count, MPI_Datatype type, const void *position)
{
    layout_t *layout = NULL;
    return layer.is_on && position && count >= 0 && datatype_layout(type, &layout) == MPI_SUCCESS;
}

static int64_t packed_bytes(count_t count, MPI_Datatype type)
{
    count_t bytes = 0;
    REAL(Pack_size)(count, type, layer.self, &bytes);
    return bytes;
}

/* Both MPIs pack data as they are, with no header. */
static bool can_stay_on_gpu(const view_t *data, const view_t *packed)
{
    return data->memory.kind == WEIR_MEMORY_DEVICE && packed->memory.kind == WEIR_MEMORY_DEVICE &&
           data->memory.ordinal == packed->memory.ordinal && !data->is_scattered &&
           data->bytes == packed->bytes;
}

/* Sets *is_done unless the call is left to the MPI, which also reports bad arguments. */
static int try_on_gpu(const char *call, const side_t *side, const void *packed, span_t span,
                      int64_t capacity, bool *is_done)
{
    const uint64_t began = layer_clock();
    view_t data = {0};
    view_t run = {0};
    int error = MPI_SUCCESS;
    *is_done = span.position >= 0 && span.bytes <= capacity - span.position &&
               side_view(call, side, &data) == MPI_SUCCESS && view_is_on_gpu(&data) &&
               view_open(call, (const char *)packed + span.position, span.bytes, MPI_BYTE, &run) ==
                   MPI_SUCCESS &&
               can_stay_on_gpu(&data, &run);
    if (*is_done) {
        weir_scratch_t place = {view_lowest_byte(&run), run.memory};
        const pack_buf_t pack_buf = {place.at, &place};
        error = side->use == READS ? view_pack(&data, &pack_buf)
                                   : view_unpack(&data, &pack_buf, data.bytes);
        weir_profile_count_since(began,
                                 (weir_sample_t){call, "Weir", data.memory.kind, data.bytes, 0});
    }
    view_close(&data);
    view_close(&run);
    return error;
}

int CALL(Pack)(const void *in, count_t count, MPI_Datatype type, void *out, count_t capacity,
               count_t *position, MPI_Comm comm)
{
    if (!is_valid(count, type, position))
        return REAL(Pack)(in, count, type, out, capacity, position, comm);
    span_t span = {packed_bytes(count, type), *position};
    bool is_done = false;
    TRY(error_raise(
        __func__, comm,
        try_on_gpu(__func__, &SIDE(in, count, type, READS), out, span, capacity, &is_done)));
    if (is_done) {
        *position += (count_t)span.bytes;
        return MPI_SUCCESS;
    }
    staged_t staged = {.call = __func__, .comm = comm_of(comm)};
    TRY(staged_begin(&staged, SIDES_OF(SIDE(in, count, type, READS),
                                       packed_side(&out, &span, capacity, UPDATES))));
    return staged_end(&staged, REAL(Pack)(in, count, type, out, capacity, position, comm), NULL);
}

int CALL(Unpack)(const void *in, count_t capacity, count_t *position, void *out, count_t count,
                 MPI_Datatype type, MPI_Comm comm)
{
    if (!is_valid(count, type, position))
        return REAL(Unpack)(in, capacity, position, out, count, type, comm);
    span_t span = {packed_bytes(count, type), *position};
    bool is_done = false;
    TRY(error_raise(
        __func__, comm,
        try_on_gpu(__func__, &SIDE(out, count, type, UPDATES), in, span, capacity, &is_done)));
    if (is_done) {
        *position += (count_t)span.bytes;
        return MPI_SUCCESS;
    }
    staged_t staged = {.call = __func__, .comm = comm_of(comm)};
    TRY(staged_begin(&staged, SIDES_OF(SIDE(out, count, type, UPDATES),
                                       packed_side(&in, &span, capacity, READS))));
    return staged_end(&staged, REAL(Unpack)(in, capacity, position, out, count, type, comm), NULL);
}

#ifdef LARGE_COUNTS
typedef MPI_Count external_t;
#else
typedef MPI_Aint external_t;
#endif

static int64_t external_bytes(const char *form, count_t count, MPI_Datatype type)
{
    external_t bytes = 0;
    REAL(Pack_external_size)(form, count, type, &bytes);
    return bytes;
}

int CALL(Pack_external)(const char *form, const void *in, count_t count, MPI_Datatype type,
                        void *out, external_t capacity, external_t *position)
{
    if (!is_valid(count, type, position))
        return REAL(Pack_external)(form, in, count, type, out, capacity, position);
    span_t span = {external_bytes(form, count, type), *position};
    staged_t staged = {.call = __func__};
    TRY(staged_begin(&staged, SIDES_OF(SIDE(in, count, type, READS),
                                       packed_side(&out, &span, capacity, UPDATES))));
    int result = REAL(Pack_external)(form, in, count, type, out, capacity, position);
    return staged_end(&staged, result, NULL);
}

int CALL(Unpack_external)(const char *form, const void *in, external_t capacity,
                          external_t *position, void *out, count_t count, MPI_Datatype type)
{
    if (!is_valid(count, type, position))
        return REAL(Unpack_external)(form, in, capacity, position, out, count, type);
    span_t span = {external_bytes(form, count, type), *position};
    staged_t staged = {.call = __func__};
    TRY(staged_begin(&staged, SIDES_OF(SIDE(out, count, type, UPDATES),
                                       packed_side(&in, &span, capacity, READS))));
    int result = REAL(Unpack_external)(form, in, capacity, position, out, count, type);
    return staged_end(&staged, result, NULL);
}

int CALL(Reduce_local)(const void *in, void *inout, count_t count, MPI_Datatype type, MPI_Op op)
{
    if (!layer.is_on)
        return REAL(Reduce_local)(in, inout, count, type, op);
    staged_t staged = {.call = __func__};
    TRY(staged_begin(&staged,
                     SIDES_OF(SIDE(in, count, type, READS), SIDE(inout, count, type, UPDATES))));
    return staged_end(&staged, REAL(Reduce_local)(in, inout, count, type, op), NULL);
}
