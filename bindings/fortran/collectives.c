#include "array.h"
#include "error.h"

#include <stdlib.h>

/* A bad communicator counts as one rank, and the C call then reports it. */
static size_t size_of(weir_comm_t **comm)
{
    int size = 1;
    weir_comm_size(*comm, &size);
    return (size_t)size;
}

static int rank_in(weir_comm_t **comm)
{
    int rank = 0;
    weir_comm_rank(*comm, &rank);
    return rank;
}

/* The array that only the root uses. */
static void *at_root(size_t bytes, const char *name, const CFI_cdesc_t *array, int root,
                     weir_comm_t **comm)
{
    return rank_in(comm) == root ? weir_f_array_of(bytes, name, array).at : NULL;
}

void weir_f_barrier(weir_comm_t **comm, weir_stream_t **stream, int *ierror)
{
    CALL(weir_barrier, *comm, *stream);
}

void weir_f_broadcast(void *buf, size_t bytes, int root, weir_comm_t **comm, weir_stream_t **stream,
                      int *ierror)
{
    CALL_COLLECTIVE(weir_broadcast, buf, bytes, root, *comm, *stream);
}

void weir_f_broadcast_array(const CFI_cdesc_t *buf, int root, weir_comm_t **comm,
                            weir_stream_t **stream, int *ierror)
{
    const array_t block = weir_f_array("buf", buf);
    weir_f_broadcast(block.at, block.bytes, root, comm, stream, ierror);
}

void weir_f_allgather(const void *send, void *recv, size_t bytes, weir_comm_t **comm,
                      weir_stream_t **stream, int *ierror)
{
    CALL_COLLECTIVE(weir_allgather, send, recv, bytes, *comm, *stream);
}

void weir_f_allgather_array(const CFI_cdesc_t *send, const CFI_cdesc_t *recv, weir_comm_t **comm,
                            weir_stream_t **stream, int *ierror)
{
    const array_t block = weir_f_array("send", send);
    const array_t all = weir_f_array_of(block.bytes * size_of(comm), "recv", recv);
    weir_f_allgather(block.at, all.at, block.bytes, comm, stream, ierror);
}

void weir_f_gather(const void *send, void *recv, size_t bytes, int root, weir_comm_t **comm,
                   weir_stream_t **stream, int *ierror)
{
    CALL_COLLECTIVE(weir_gather, send, recv, bytes, root, *comm, *stream);
}

void weir_f_gather_array(const CFI_cdesc_t *send, const CFI_cdesc_t *recv, int root,
                         weir_comm_t **comm, weir_stream_t **stream, int *ierror)
{
    const array_t block = weir_f_array("send", send);
    void *all = at_root(block.bytes * size_of(comm), "recv", recv, root, comm);
    weir_f_gather(block.at, all, block.bytes, root, comm, stream, ierror);
}

void weir_f_scatter(const void *send, void *recv, size_t bytes, int root, weir_comm_t **comm,
                    weir_stream_t **stream, int *ierror)
{
    CALL_COLLECTIVE(weir_scatter, send, recv, bytes, root, *comm, *stream);
}

void weir_f_scatter_array(const CFI_cdesc_t *send, const CFI_cdesc_t *recv, int root,
                          weir_comm_t **comm, weir_stream_t **stream, int *ierror)
{
    const array_t block = weir_f_array("recv", recv);
    const void *all = at_root(block.bytes * size_of(comm), "send", send, root, comm);
    weir_f_scatter(all, block.at, block.bytes, root, comm, stream, ierror);
}

void weir_f_alltoall(const void *send, void *recv, size_t bytes, weir_comm_t **comm,
                     weir_stream_t **stream, int *ierror)
{
    CALL_COLLECTIVE(weir_alltoall, send, recv, bytes, *comm, *stream);
}

void weir_f_alltoall_array(const CFI_cdesc_t *send, const CFI_cdesc_t *recv, weir_comm_t **comm,
                           weir_stream_t **stream, int *ierror)
{
    const size_t ranks = size_of(comm);
    const array_t out = weir_f_array("send", send);
    const array_t in = weir_f_array_of(out.bytes, "recv", recv);
    if (out.count % ranks)
        weir_f_refuse("the %zu elements of send do not divide among %zu ranks", out.count, ranks);
    weir_f_alltoall(out.at, in.at, out.bytes / ranks, comm, stream, ierror);
}

/* Blocks of different sizes -------------------------------------------------------------------- */

typedef struct {
    void *at;
    size_t *bytes, *offsets; /* one allocation, at `bytes` */
} blocks_t;

static blocks_t blocks_of(const char *name, const CFI_cdesc_t *array, const CFI_cdesc_t *counts,
                          const CFI_cdesc_t *offsets, size_t ranks)
{
    const array_t whole = weir_f_array(name, array);
    if (!counts || !offsets || weir_f_array_count(counts) < ranks ||
        weir_f_array_count(offsets) < ranks) {
        weir_f_refuse("%s needs a count and an offset for each of %zu ranks", name, ranks);
        return (blocks_t){.at = NULL};
    }
    size_t *numbers = calloc(2 * ranks, sizeof *numbers);
    if (!numbers) {
        weir_f_refuse("out of memory for the counts of %s", name);
        return (blocks_t){.at = NULL};
    }
    const size_t element = array ? array->elem_len : 0;
    const blocks_t blocks = {whole.at, numbers, numbers + ranks};
    for (size_t rank = 0; rank < ranks; rank++) {
        const int count = weir_f_array_int(counts, rank);
        const int offset = count ? weir_f_array_int(offsets, rank) : 0;
        if (count < 0 || offset < 0 || (size_t)offset + (size_t)count > whole.count)
            weir_f_refuse("%s has %zu elements, but the block of rank %zu has %d at offset %d",
                          name, whole.count, rank, count, offset);
        blocks.bytes[rank] = (size_t)count * element;
        blocks.offsets[rank] = (size_t)offset * element;
    }
    return blocks;
}

void weir_f_allgatherv(const void *send, void *recv, const size_t *bytes, const size_t *offsets,
                       weir_comm_t **comm, weir_stream_t **stream, int *ierror)
{
    CALL_COLLECTIVE(weir_allgatherv, send, recv, bytes, offsets, *comm, *stream);
}

void weir_f_allgatherv_array(const CFI_cdesc_t *send, const CFI_cdesc_t *recv,
                             const CFI_cdesc_t *counts, const CFI_cdesc_t *offsets,
                             weir_comm_t **comm, weir_stream_t **stream, int *ierror)
{
    const blocks_t in = blocks_of("recv", recv, counts, offsets, size_of(comm));
    const array_t out = weir_f_array_of(in.bytes ? in.bytes[rank_in(comm)] : 0, "send", send);
    weir_f_allgatherv(out.at, in.at, in.bytes, in.offsets, comm, stream, ierror);
    free(in.bytes);
}

void weir_f_alltoallv(const void *send, const size_t *send_bytes, const size_t *send_offsets,
                      void *recv, const size_t *recv_bytes, const size_t *recv_offsets,
                      weir_comm_t **comm, weir_stream_t **stream, int *ierror)
{
    CALL_COLLECTIVE(weir_alltoallv, send, send_bytes, send_offsets, recv, recv_bytes, recv_offsets,
                    *comm, *stream);
}

void weir_f_alltoallv_array(const CFI_cdesc_t *send, const CFI_cdesc_t *send_counts,
                            const CFI_cdesc_t *send_offsets, const CFI_cdesc_t *recv,
                            const CFI_cdesc_t *recv_counts, const CFI_cdesc_t *recv_offsets,
                            weir_comm_t **comm, weir_stream_t **stream, int *ierror)
{
    const blocks_t out = blocks_of("send", send, send_counts, send_offsets, size_of(comm));
    const blocks_t in = blocks_of("recv", recv, recv_counts, recv_offsets, size_of(comm));
    weir_f_alltoallv(out.at, out.bytes, out.offsets, in.at, in.bytes, in.offsets, comm, stream,
                     ierror);
    free(out.bytes);
    free(in.bytes);
}

void weir_f_gatherv(const void *send, size_t send_bytes, void *recv, const size_t *recv_bytes,
                    const size_t *recv_offsets, int root, weir_comm_t **comm,
                    weir_stream_t **stream, int *ierror)
{
    CALL_COLLECTIVE(weir_gatherv, send, send_bytes, recv, recv_bytes, recv_offsets, root, *comm,
                    *stream);
}

void weir_f_gatherv_array(const CFI_cdesc_t *send, const CFI_cdesc_t *recv,
                          const CFI_cdesc_t *counts, const CFI_cdesc_t *offsets, int root,
                          weir_comm_t **comm, weir_stream_t **stream, int *ierror)
{
    const array_t out = weir_f_array("send", send);
    const blocks_t in = rank_in(comm) == root
                            ? blocks_of("recv", recv, counts, offsets, size_of(comm))
                            : (blocks_t){.at = NULL};
    weir_f_gatherv(out.at, out.bytes, in.at, in.bytes, in.offsets, root, comm, stream, ierror);
    free(in.bytes);
}

void weir_f_scatterv(const void *send, const size_t *send_bytes, const size_t *send_offsets,
                     void *recv, size_t recv_bytes, int root, weir_comm_t **comm,
                     weir_stream_t **stream, int *ierror)
{
    CALL_COLLECTIVE(weir_scatterv, send, send_bytes, send_offsets, recv, recv_bytes, root, *comm,
                    *stream);
}

void weir_f_scatterv_array(const CFI_cdesc_t *send, const CFI_cdesc_t *counts,
                           const CFI_cdesc_t *offsets, const CFI_cdesc_t *recv, int root,
                           weir_comm_t **comm, weir_stream_t **stream, int *ierror)
{
    const array_t in = weir_f_array("recv", recv);
    const blocks_t out = rank_in(comm) == root
                             ? blocks_of("send", send, counts, offsets, size_of(comm))
                             : (blocks_t){.at = NULL};
    weir_f_scatterv(out.at, out.bytes, out.offsets, in.at, in.bytes, root, comm, stream, ierror);
    free(out.bytes);
}

/* Reductions ----------------------------------------------------------------------------------- */

/* `other` may be absent. */
static weir_type_t type_in(const CFI_cdesc_t *array, const CFI_cdesc_t *other, weir_op_t op)
{
    /* No switch, as some compilers give several of these one code. */
    static const struct {
        CFI_type_t code;
        weir_type_t type;
    } known[] = {
        {CFI_type_int8_t, WEIR_I8},
        {CFI_type_int16_t, WEIR_I16},
        {CFI_type_int32_t, WEIR_I32},
        {CFI_type_int64_t, WEIR_I64},
        {CFI_type_signed_char, WEIR_I8},
        {CFI_type_short, WEIR_I16},
        {CFI_type_int, WEIR_I32},
        {CFI_type_long, WEIR_I64},
        {CFI_type_long_long, WEIR_I64},
        {CFI_type_float, WEIR_F32},
        {CFI_type_double, WEIR_F64},
        {CFI_type_float_Complex, WEIR_C64},
        {CFI_type_double_Complex, WEIR_C128},
    };
    if (other && other->type != array->type)
        weir_f_refuse("send and recv differ in type or kind");
    for (size_t i = 0; i < sizeof known / sizeof *known; i++) {
        if (known[i].code != array->type)
            continue;
        if (known[i].type >= WEIR_C64 && op != WEIR_SUM)
            weir_f_refuse("complex numbers take only WEIR_SUM");
        return known[i].type;
    }
    weir_f_refuse("the arrays must be integer of 8 to 64 bits, or real or complex of single or "
                  "double precision");
    return known[0].type;
}

void weir_f_reduce(const void *send, void *recv, size_t count, weir_type_t type, weir_op_t op,
                   int root, weir_comm_t **comm, weir_stream_t **stream, int *ierror)
{
    CALL_COLLECTIVE(weir_reduce, send, recv, count, type, op, root, *comm, *stream);
}

void weir_f_reduce_array(const CFI_cdesc_t *send, const CFI_cdesc_t *recv, weir_op_t op, int root,
                         weir_comm_t **comm, weir_stream_t **stream, int *ierror)
{
    const array_t out = weir_f_array("send", send);
    const weir_type_t type = type_in(send, rank_in(comm) == root ? recv : NULL, op);
    void *in = at_root(out.bytes, "recv", recv, root, comm);
    weir_f_reduce(out.at, in, out.count, type, op, root, comm, stream, ierror);
}

typedef void reduction_t(const void *send, void *recv, size_t count, weir_type_t type, weir_op_t op,
                         weir_comm_t **comm, weir_stream_t **stream, int *ierror);

static void reduce_arrays(reduction_t *reduce, const CFI_cdesc_t *send, const CFI_cdesc_t *recv,
                          weir_op_t op, weir_comm_t **comm, weir_stream_t **stream, int *ierror)
{
    const array_t out = weir_f_array("send", send);
    const weir_type_t type = type_in(send, recv, op);
    const array_t in = weir_f_array_of(out.bytes, "recv", recv);
    reduce(out.at, in.at, out.count, type, op, comm, stream, ierror);
}

void weir_f_allreduce(const void *send, void *recv, size_t count, weir_type_t type, weir_op_t op,
                      weir_comm_t **comm, weir_stream_t **stream, int *ierror)
{
    CALL_COLLECTIVE(weir_allreduce, send, recv, count, type, op, *comm, *stream);
}

void weir_f_allreduce_array(const CFI_cdesc_t *send, const CFI_cdesc_t *recv, weir_op_t op,
                            weir_comm_t **comm, weir_stream_t **stream, int *ierror)
{
    reduce_arrays(weir_f_allreduce, send, recv, op, comm, stream, ierror);
}

void weir_f_scan(const void *send, void *recv, size_t count, weir_type_t type, weir_op_t op,
                 weir_comm_t **comm, weir_stream_t **stream, int *ierror)
{
    CALL_COLLECTIVE(weir_scan, send, recv, count, type, op, *comm, *stream);
}

void weir_f_scan_array(const CFI_cdesc_t *send, const CFI_cdesc_t *recv, weir_op_t op,
                       weir_comm_t **comm, weir_stream_t **stream, int *ierror)
{
    reduce_arrays(weir_f_scan, send, recv, op, comm, stream, ierror);
}

void weir_f_exscan(const void *send, void *recv, size_t count, weir_type_t type, weir_op_t op,
                   weir_comm_t **comm, weir_stream_t **stream, int *ierror)
{
    CALL_COLLECTIVE(weir_exscan, send, recv, count, type, op, *comm, *stream);
}

void weir_f_exscan_array(const CFI_cdesc_t *send, const CFI_cdesc_t *recv, weir_op_t op,
                         weir_comm_t **comm, weir_stream_t **stream, int *ierror)
{
    reduce_arrays(weir_f_exscan, send, recv, op, comm, stream, ierror);
}

void weir_f_reduce_scatter(const void *send, void *recv, size_t count, weir_type_t type,
                           weir_op_t op, weir_comm_t **comm, weir_stream_t **stream, int *ierror)
{
    CALL_COLLECTIVE(weir_reduce_scatter, send, recv, count, type, op, *comm, *stream);
}

void weir_f_reduce_scatter_array(const CFI_cdesc_t *send, const CFI_cdesc_t *recv, weir_op_t op,
                                 weir_comm_t **comm, weir_stream_t **stream, int *ierror)
{
    const array_t in = weir_f_array("recv", recv);
    const weir_type_t type = type_in(recv, send, op);
    const array_t out = weir_f_array_of(in.bytes * size_of(comm), "send", send);
    weir_f_reduce_scatter(out.at, in.at, in.count, type, op, comm, stream, ierror);
}

/* Dot products --------------------------------------------------------------------------------- */

/* `y` may be absent. */
static weir_type_t real_in(const CFI_cdesc_t *x, const CFI_cdesc_t *y)
{
    if (x->type != CFI_type_float && x->type != CFI_type_double)
        weir_f_refuse("x must be real, of single or double precision");
    if (y && y->type != x->type)
        weir_f_refuse("x and y differ in type or kind");
    return x->type == CFI_type_float ? WEIR_F32 : WEIR_F64;
}

void weir_f_dot(const void *x, const void *y, size_t count, weir_type_t type, double *result,
                weir_comm_t **comm, weir_stream_t **stream, int *ierror)
{
    CALL_COLLECTIVE(weir_dot, x, y, count, type, result, *comm, *stream);
}

void weir_f_dot_array(const CFI_cdesc_t *x, const CFI_cdesc_t *y, double *result,
                      weir_comm_t **comm, weir_stream_t **stream, int *ierror)
{
    const array_t first = weir_f_array("x", x);
    const array_t second = weir_f_array("y", y);
    if (y && second.count != first.count)
        weir_f_refuse("x has %zu elements, but y has %zu", first.count, second.count);
    weir_f_dot(first.at, second.at, first.count, real_in(x, y), result, comm, stream, ierror);
}

void weir_f_dots(size_t products, const void *const *x, const void *const *y, size_t count,
                 weir_type_t type, double *results, weir_comm_t **comm, weir_stream_t **stream,
                 int *ierror)
{
    CALL_COLLECTIVE(weir_dots, products, x, y, count, type, results, *comm, *stream);
}

/* `x` has a column for each result, and `y` as many, or one for all. */
void weir_f_dots_array(const CFI_cdesc_t *x, const CFI_cdesc_t *y, const CFI_cdesc_t *results,
                       weir_comm_t **comm, weir_stream_t **stream, int *ierror)
{
    const array_t sides[] = {weir_f_array("x", x), weir_f_array("y", y)};
    const array_t out = weir_f_array("results", results);
    const size_t products = out.count;
    const size_t columns = x->rank > 1 ? weir_f_array_extent(x, x->rank - 1) : 1;
    const size_t count = products ? sides[0].count / products : 0;
    if (columns != products)
        weir_f_refuse("x has %zu columns, but results has %zu elements", columns, products);
    if (y && products && sides[1].count != count && sides[1].count != sides[0].count)
        weir_f_refuse("y has %zu elements, neither one column of x nor all", sides[1].count);
    const void **vectors = calloc(2 * products + 1, sizeof *vectors);
    if (!vectors)
        weir_f_refuse("out of memory for the columns of x");
    for (size_t i = 0; vectors && count && i < (y ? 2 : 1) * products; i++) {
        const array_t *side = &sides[i / products];
        const size_t column = side->count == sides[0].count ? i % products : 0;
        vectors[i] = (const char *)side->at + column * count * x->elem_len;
    }
    weir_f_dots(products, vectors, vectors ? vectors + products : NULL, count, real_in(x, y),
                out.at, comm, stream, ierror);
    free((void *)vectors);
}
