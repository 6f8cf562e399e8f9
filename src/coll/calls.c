/* The collective calls, and the checks on their arguments. */
#include "base/sizes.h"
#include "coll/spans.h"
#include "coll/team.h"
#include "comm/timer.h"
#include "mem/classify.h"
#include "p2p/exchange.h"
#include "profile/nvtx.h"

#include <stdlib.h>

typedef struct {
    weir_collective_kind_t call;
    const void *buffers[2];
    size_t count; /* elements for a reduction, else bytes */
    int root;
    weir_type_t type;
    weir_op_t op;
    const size_t *bytes[2], *offsets[2];
    weir_comm_t *comm;
    weir_stream_t *stream;
} arguments_t;

static const char *name_of(const arguments_t *given)
{
    return weir_collective_names[given->call];
}

static unsigned kind_of(const arguments_t *given)
{
    return weir_kind_of(given->call);
}

static bool has_side(const arguments_t *given, unsigned side)
{
    return weir_call_has_side(given->call, side, given->comm->rank, given->root);
}

static weir_status_t read_signature(const arguments_t *given, weir_signature_t *signature)
{
    const size_t element = weir_type_bytes(given->type);
    if (given->root < 0 || given->root >= given->comm->size)
        return weir_fail(WEIR_ERR_ARGUMENT, "%s: root is %d, but communicator %s has ranks 0 to %d",
                         name_of(given), given->root, given->comm->name, given->comm->size - 1);
    WEIR_TRY(weir_check_arithmetic(name_of(given), given->type, given->op));
    ptrdiff_t total = 0;
    if (__builtin_mul_overflow(given->count, element * (size_t)given->comm->size, &total))
        return weir_fail(WEIR_ERR_ARGUMENT, "%s: %s is %zu, more than any memory holds",
                         name_of(given), weir_is_reduction(kind_of(given)) ? "count" : "bytes",
                         given->count);
    *signature = weir_signature_for(given->call, weir_algorithm_forced(given->call));
    signature->bytes = given->count * element;
    signature->root = given->root;
    signature->is_complex = weir_type_part(given->type) != given->type;
    signature->type = (uint8_t)weir_type_part(given->type);
    signature->op = (uint8_t)given->op;
    return WEIR_OK;
}

static weir_status_t read_spans(const arguments_t *given, weir_span_t *spans, uint64_t *largest)
{
    const int size = given->comm->size;
    const int rank = given->comm->rank;
    for (int side = given->call == WEIR_ALLGATHERV ? WEIR_OUT : WEIR_IN; side <= WEIR_OUT; side++) {
        if (!weir_is_wide(weir_shape_of(given->call), side)) {
            spans[side * size + given->root].bytes = given->count;
            continue;
        }
        if (!has_side(given, side))
            continue;
        if (!given->bytes[side] || !given->offsets[side])
            return weir_fail(WEIR_ERR_ARGUMENT, "%s: an array of bytes or offsets is NULL",
                             name_of(given));
        for (int other = 0; other < size; other++) {
            const weir_span_t span = {given->offsets[side][other], given->bytes[side][other]};
            if (span.offset > PTRDIFF_MAX / 2 || span.bytes > PTRDIFF_MAX / 2 / (size_t)size)
                return weir_fail(
                    WEIR_ERR_ARGUMENT,
                    "%s: the block of rank %d has %zu bytes at offset %zu, beyond any memory",
                    name_of(given), other, (size_t)span.bytes, (size_t)span.offset);
            spans[side * size + other] = span;
            *largest = weir_max(*largest, span.bytes);
        }
    }
    if (given->call == WEIR_ALLGATHERV)
        spans[0] = (weir_span_t){0, spans[size + rank].bytes};
    else if (spans[rank].bytes != spans[size + rank].bytes)
        return weir_fail(WEIR_ERR_ARGUMENT, "%s: rank %d sends itself %zu bytes, but receives %zu",
                         name_of(given), rank, (size_t)spans[rank].bytes,
                         (size_t)spans[size + rank].bytes);
    return weir_spans_check_apart(name_of(given), spans + size, size);
}

/* The bytes from the start of a buffer to the end of its last block. */
static size_t extent_of(const arguments_t *given, const weir_coll_args_t *args, unsigned side)
{
    const weir_signature_t *signature = &args->call.signature;
    const size_t blocks = weir_is_wide(kind_of(given), side) ? (size_t)given->comm->size : 1;
    if (!has_side(given, side))
        return 0;
    if (!args->spans)
        return blocks * signature->bytes;
    size_t extent = 0;
    for (const weir_span_t *span = args->spans + (size_t)side * given->comm->size,
                           *end = span + blocks;
         span < end; span++)
        extent = weir_max(extent, span->bytes ? span->offset + span->bytes : 0);
    return extent;
}

static weir_status_t read_buffer(const arguments_t *given, unsigned side, weir_coll_args_t *args)
{
    const char *name = given->call == WEIR_BROADCAST ? "buf" : side == WEIR_IN ? "send" : "recv";
    const void *buffer = given->buffers[side];
    const size_t extent = args->extents[side] = extent_of(given, args, side);
    if (extent && buffer == MPI_IN_PLACE)
        return weir_fail(WEIR_ERR_ARGUMENT,
                         "%s: %s is MPI_IN_PLACE, which Weir does not take; to work in place, pass "
                         "the same buffer as send and recv",
                         name_of(given), name);
    weir_memory_t memory;
    WEIR_TRY(
        weir_stream_check_buffer(name_of(given), given->stream, name, buffer, extent, &memory));
    if (!extent)
        return WEIR_OK;
    if ((uintptr_t)buffer % weir_type_alignment(given->type))
        return weir_fail(WEIR_ERR_ARGUMENT, "%s: %s is not aligned to its type", name_of(given),
                         name);
    args->memories[side] = memory;
    args->call.buffers[side] = (uintptr_t)buffer;
    args->call.is_on_gpu[side] = !weir_cpu_reaches(&memory);
    args->kernels_reach &=
        memory.address == (uintptr_t)buffer && memory.kind != WEIR_MEMORY_PAGEABLE;
    if (weir_cpu_reaches(&memory))
        return WEIR_OK;
    if (!args->gpu)
        WEIR_TRY(weir_gpu_of_memory_at_once(&memory, &args->gpu));
    if (!weir_device_reaches(args->gpu->device, &memory))
        return weir_fail(WEIR_ERR_UNSUPPORTED, "%s: %s is on GPU %d, but the call runs on GPU %d",
                         name_of(given), name, memory.ordinal, args->gpu->device->ordinal);
    return WEIR_OK;
}

/* In place, a gather or a scatter only copies a block onto itself. Other collectives overwrite
 * input. */
static weir_status_t read_overlap(const arguments_t *given, weir_coll_args_t *args)
{
    const size_t *extents = args->extents;
    const weir_collective_t *call = &args->call;
    const uint64_t in = call->buffers[WEIR_IN];
    const uint64_t out = call->buffers[WEIR_OUT];
    if (!in || !out || in >= out + extents[WEIR_OUT] || out >= in + extents[WEIR_IN])
        return WEIR_OK;
    const unsigned shape = weir_shape_of(given->call);
    const bool moves_blocks =
        weir_is_reduction(shape) || (weir_is_wide(shape, WEIR_IN) && weir_is_wide(shape, WEIR_OUT));
    args->call.overlaps = moves_blocks;
    uint64_t own[2];
    for (unsigned side = WEIR_IN; side <= WEIR_OUT; side++)
        own[side] =
            call->buffers[side] + weir_block_span(&call->signature, args->spans, given->comm->size,
                                                  side, given->comm->rank)
                                      .offset;
    if (args->spans)
        return weir_spans_check_overlap(name_of(given), call, args->spans, given->comm->rank,
                                        given->comm->size);
    if (own[WEIR_IN] == own[WEIR_OUT] || (moves_blocks && in == out))
        return WEIR_OK;
    return weir_fail(
        WEIR_ERR_ARGUMENT,
        "%s: send and recv overlap, but the smaller is not this rank's block of the larger",
        name_of(given));
}

/* In place, the narrow buffer of a gather or a scatter is this rank's block of the wide one. */
static void point_at_own_block(arguments_t *given, const weir_coll_args_t *args)
{
    const unsigned shape = weir_shape_of(given->call);
    const unsigned wide = weir_is_wide(shape, WEIR_OUT) ? WEIR_OUT : WEIR_IN;
    if (!given->buffers[WEIR_IN] || given->buffers[WEIR_IN] == MPI_IN_PLACE ||
        given->buffers[WEIR_IN] != given->buffers[WEIR_OUT] || weir_is_reduction(shape) ||
        weir_is_wide(shape, !wide) || !has_side(given, wide))
        return;
    given->buffers[!wide] = (const char *)given->buffers[wide] +
                            weir_block_span(&args->call.signature, args->spans, given->comm->size,
                                            wide, given->comm->rank)
                                .offset;
}

/* The bytes are this rank's input, or its output if there is no input. */
static weir_status_t enqueue_timed(const arguments_t *given, const weir_coll_args_t *args,
                                   weir_stream_t *stream, uint64_t began)
{
    const unsigned side = has_side(given, WEIR_IN) ? WEIR_IN : WEIR_OUT;
    const size_t blocks = weir_is_wide(kind_of(given), side) ? (size_t)given->comm->size : 1;
    weir_sample_t sample = {name_of(given), given->call == WEIR_BARRIER ? NULL : "Weir",
                            args->memories[side].kind,
                            args->spans ? 0 : blocks * args->call.signature.bytes, 0};
    for (size_t i = 0; args->spans && i < blocks; i++)
        sample.bytes += args->spans[side * blocks + i].bytes;
    weir_timed_call_t call = weir_timed_call(began, given->comm, given->comm->name, stream);
    weir_timed_call_begin(&call, sample);
    return weir_timed_call_end(&call, weir_collective_enqueue(args, stream));
}

static weir_status_t check_and_enqueue(arguments_t *given, weir_span_t *spans, uint64_t began)
{
    weir_stream_t *stream = NULL;
    WEIR_TRY(weir_stream_check_capturable(name_of(given), given->stream, &stream));
    weir_coll_args_t args = {
        .spans = spans, .gpu = stream ? stream->gpu : NULL, .kernels_reach = true};
    WEIR_TRY(read_signature(given, &args.call.signature));
    if (spans)
        WEIR_TRY(read_spans(given, spans, &args.call.signature.bytes));
    weir_signature_digest(&args.call.signature, spans, given->comm->size);
    point_at_own_block(given, &args);
    for (unsigned side = WEIR_IN; side <= WEIR_OUT; side++)
        WEIR_TRY(read_buffer(given, side, &args));
    WEIR_TRY(read_overlap(given, &args));
    WEIR_TRY(weir_collective_join(name_of(given), given->comm, stream, &args));
    return began ? enqueue_timed(given, &args, stream, began)
                 : weir_collective_enqueue(&args, stream);
}

/* The largest, if they differ. */
static size_t block_bytes_of(const arguments_t *given)
{
    size_t most = given->count * weir_type_bytes(given->type);
    for (unsigned side = WEIR_IN; side <= WEIR_OUT; side++)
        for (int rank = 0; given->bytes[side] && has_side(given, side) && rank < given->comm->size;
             rank++)
            most = weir_max(most, given->bytes[side][rank]);
    return most;
}

/* Any failure aborts the communicator, since the other ranks would wait for ever. */
static weir_status_t run(arguments_t *given)
{
    if (!given->comm)
        return weir_fail(WEIR_ERR_ARGUMENT, "%s: comm is NULL", name_of(given));
    const uint64_t began = weir_profile_clock();
    WEIR_NVTX_RANGE("%s bytes=%zu comm=%s", name_of(given), block_bytes_of(given),
                    given->comm->name);
    const bool is_uneven = weir_is_uneven(kind_of(given));
    weir_span_t *spans = is_uneven ? calloc(2 * (size_t)given->comm->size, sizeof *spans) : NULL;
    weir_status_t status = is_uneven && !spans ? weir_fail_memory("a collective")
                                               : check_and_enqueue(given, spans, began);
    free(spans);
    return status == WEIR_OK ? status : weir_comm_give_up(given->comm, status);
}

static weir_status_t move(weir_collective_kind_t call, const void *send, void *recv, size_t bytes,
                          int root, weir_comm_t *comm, weir_stream_t *stream)
{
    return run(&(arguments_t){call, {send, recv}, bytes, root, .comm = comm, .stream = stream});
}

weir_status_t weir_barrier(weir_comm_t *comm, weir_stream_t *stream)
{
    return move(WEIR_BARRIER, NULL, NULL, 0, 0, comm, stream);
}

weir_status_t weir_broadcast(void *buf, size_t bytes, int root, weir_comm_t *comm,
                             weir_stream_t *stream)
{
    return move(WEIR_BROADCAST, buf, buf, bytes, root, comm, stream);
}

weir_status_t weir_allgather(const void *send, void *recv, size_t bytes, weir_comm_t *comm,
                             weir_stream_t *stream)
{
    return move(WEIR_ALLGATHER, send, recv, bytes, 0, comm, stream);
}

weir_status_t weir_gather(const void *send, void *recv, size_t bytes, int root, weir_comm_t *comm,
                          weir_stream_t *stream)
{
    return move(WEIR_GATHER, send, recv, bytes, root, comm, stream);
}

weir_status_t weir_scatter(const void *send, void *recv, size_t bytes, int root, weir_comm_t *comm,
                           weir_stream_t *stream)
{
    return move(WEIR_SCATTER, send, recv, bytes, root, comm, stream);
}

weir_status_t weir_alltoall(const void *send, void *recv, size_t bytes, weir_comm_t *comm,
                            weir_stream_t *stream)
{
    return move(WEIR_ALLTOALL, send, recv, bytes, 0, comm, stream);
}

weir_status_t weir_allgatherv(const void *send, void *recv, const size_t *bytes,
                              const size_t *offsets, weir_comm_t *comm, weir_stream_t *stream)
{
    return run(&(arguments_t){WEIR_ALLGATHERV,
                              {send, recv},
                              .bytes = {NULL, bytes},
                              .offsets = {NULL, offsets},
                              .comm = comm,
                              .stream = stream});
}

weir_status_t weir_alltoallv(const void *send, const size_t *send_bytes, const size_t *send_offsets,
                             void *recv, const size_t *recv_bytes, const size_t *recv_offsets,
                             weir_comm_t *comm, weir_stream_t *stream)
{
    return run(&(arguments_t){WEIR_ALLTOALLV,
                              {send, recv},
                              .bytes = {send_bytes, recv_bytes},
                              .offsets = {send_offsets, recv_offsets},
                              .comm = comm,
                              .stream = stream});
}

weir_status_t weir_gatherv(const void *send, size_t send_bytes, void *recv,
                           const size_t *recv_bytes, const size_t *recv_offsets, int root,
                           weir_comm_t *comm, weir_stream_t *stream)
{
    return run(&(arguments_t){WEIR_GATHERV,
                              {send, recv},
                              send_bytes,
                              root,
                              .bytes = {NULL, recv_bytes},
                              .offsets = {NULL, recv_offsets},
                              .comm = comm,
                              .stream = stream});
}

weir_status_t weir_scatterv(const void *send, const size_t *send_bytes, const size_t *send_offsets,
                            void *recv, size_t recv_bytes, int root, weir_comm_t *comm,
                            weir_stream_t *stream)
{
    return run(&(arguments_t){WEIR_SCATTERV,
                              {send, recv},
                              recv_bytes,
                              root,
                              .bytes = {send_bytes},
                              .offsets = {send_offsets},
                              .comm = comm,
                              .stream = stream});
}

weir_status_t weir_reduce(const void *send, void *recv, size_t count, weir_type_t type,
                          weir_op_t op, int root, weir_comm_t *comm, weir_stream_t *stream)
{
    return run(&(arguments_t){
        WEIR_REDUCE, {send, recv}, count, root, type, op, .comm = comm, .stream = stream});
}

weir_status_t weir_allreduce(const void *send, void *recv, size_t count, weir_type_t type,
                             weir_op_t op, weir_comm_t *comm, weir_stream_t *stream)
{
    return run(&(arguments_t){
        WEIR_ALLREDUCE, {send, recv}, count, 0, type, op, .comm = comm, .stream = stream});
}

weir_status_t weir_reduce_scatter(const void *send, void *recv, size_t count, weir_type_t type,
                                  weir_op_t op, weir_comm_t *comm, weir_stream_t *stream)
{
    return run(&(arguments_t){
        WEIR_REDUCE_SCATTER, {send, recv}, count, 0, type, op, .comm = comm, .stream = stream});
}

weir_status_t weir_scan(const void *send, void *recv, size_t count, weir_type_t type, weir_op_t op,
                        weir_comm_t *comm, weir_stream_t *stream)
{
    return run(&(arguments_t){
        WEIR_SCAN, {send, recv}, count, 0, type, op, .comm = comm, .stream = stream});
}

weir_status_t weir_exscan(const void *send, void *recv, size_t count, weir_type_t type,
                          weir_op_t op, weir_comm_t *comm, weir_stream_t *stream)
{
    return run(&(arguments_t){
        WEIR_EXSCAN, {send, recv}, count, 0, type, op, .comm = comm, .stream = stream});
}
