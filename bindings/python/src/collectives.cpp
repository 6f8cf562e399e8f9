#include "comm.h"
#include "reduction.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <numeric>

namespace weir
{
namespace
{

/* Buffers -------------------------------------------------------------------------------------- */

/* How many blocks a buffer has on this rank. */
enum class Blocks { none, one, all };

/* The two buffers of a call. One that this rank does not use stays empty. */
struct Buffers {
    Buffers(nb::handle send_object, Blocks sent, nb::handle recv_object, Blocks received);

    Arrays arrays;
    char *send = nullptr, *recv = nullptr;
    size_t send_bytes = 0, recv_bytes = 0;
    Element element;
    bool is_in_place;
};

Buffers::Buffers(nb::handle send_object, Blocks sent, nb::handle recv_object, Blocks received)
    : is_in_place(send_object.is(recv_object))
{
    arrays.reserve(2);
    if (received != Blocks::none) {
        const Array &array = arrays.emplace_back(read_contiguous(recv_object, "recv", Use::write));
        recv = array.data;
        recv_bytes = array.bytes;
    }
    if (sent != Blocks::none) {
        if (!is_in_place || arrays.empty())
            arrays.push_back(read_contiguous(send_object, "send", Use::read));
        send = arrays.back().data;
        send_bytes = arrays.back().bytes;
    }
    element = arrays[0].element;
    if (!(arrays.back().element == element))
        fail(PyExc_TypeError, "send holds %s, but recv holds %s",
             arrays.back().element.name().c_str(), element.name().c_str());
    is_in_place |= send == recv && send_bytes == recv_bytes;
}

/* Buffers whose blocks are all of one size. */
struct EvenBuffers : Buffers {
    /* `is_wide`: the array that is passed twice has a block for each rank. */
    EvenBuffers(const Comm &comm, nb::handle send_object, Blocks sent, nb::handle recv_object,
                Blocks received, bool is_wide);

    size_t count() const
    {
        return block / element.bytes;
    }

    size_t block = 0; /* in bytes */
};

EvenBuffers::EvenBuffers(const Comm &comm, nb::handle send_object, Blocks sent,
                         nb::handle recv_object, Blocks received, bool is_wide)
    : Buffers(send_object, sent, recv_object, received)
{
    const auto ranks = static_cast<size_t>(comm.size);
    const auto block_of = [&](const char *name, char *&data, size_t bytes, Blocks blocks) {
        if (blocks != Blocks::all && !(is_in_place && is_wide))
            return bytes;
        if (bytes / element.bytes % ranks)
            fail(PyExc_ValueError, "%s has %zu elements, which %zu ranks cannot share equally",
                 name, bytes / element.bytes, ranks);
        if (blocks == Blocks::one)
            data += comm.rank * (bytes / ranks);
        return bytes / ranks;
    };
    const size_t send_block = block_of("send", send, send_bytes, sent);
    const size_t recv_block = block_of("recv", recv, recv_bytes, received);
    if (sent != Blocks::none && received != Blocks::none && send_block != recv_block)
        fail(PyExc_ValueError, "a rank's block has %zu elements in send, but %zu in recv",
             send_block / element.bytes, recv_block / element.bytes);
    block = sent != Blocks::none ? send_block : recv_block;
}

Blocks on_root(const Comm &comm, int root, Blocks blocks)
{
    return comm.rank == root ? blocks : Blocks::none;
}

using Counts = std::vector<size_t>;

/* The blocks of a buffer, in bytes. By default they follow each other. */
struct UnevenBlocks {
    UnevenBlocks(const Comm &comm, const char *name, size_t buffer_bytes, size_t element_bytes,
                 Counts counts, const std::optional<Counts> &given_offsets)
        : bytes(std::move(counts)), offsets(given_offsets.value_or(Counts(bytes.size())))
    {
        const auto ranks = static_cast<size_t>(comm.size);
        const size_t elements = buffer_bytes / element_bytes;
        if (bytes.size() != ranks || offsets.size() != ranks)
            fail(PyExc_ValueError, "%s needs a count and an offset for each of the %zu ranks", name,
                 ranks);
        if (!given_offsets)
            std::exclusive_scan(bytes.begin(), bytes.end(), offsets.begin(), size_t{0});
        for (size_t rank = 0; rank < ranks; rank++) {
            if (offsets[rank] > elements || bytes[rank] > elements - offsets[rank])
                fail(PyExc_ValueError,
                     "%s has %zu elements, but the block of rank %zu has %zu at offset %zu", name,
                     elements, rank, bytes[rank], offsets[rank]);
            bytes[rank] *= element_bytes;
            offsets[rank] *= element_bytes;
        }
    }

    Counts bytes, offsets;
};

/* The calls ------------------------------------------------------------------------------------ */

nb::handle or_in_place(nb::handle recv, nb::handle send)
{
    return recv.is_none() ? send : recv;
}

void barrier(Comm &comm, const StreamLike &stream)
{
    const Collectively guard(comm);
    run_collective(comm, stream, {},
                   [&](weir_stream_t *handle) { return weir_barrier(comm.handle, handle); });
}

void broadcast(Comm &comm, const ArrayLike &buf, int root, const StreamLike &stream)
{
    const Collectively guard(comm);
    const Array array = read_contiguous(buf, "buf", comm.rank == root ? Use::read : Use::write);
    run_collective(comm, stream, {array}, [&](weir_stream_t *handle) {
        return weir_broadcast(array.data, array.bytes, root, comm.handle, handle);
    });
}

void allgather(Comm &comm, const ArrayLike &send, const ArrayLike &recv, const StreamLike &stream)
{
    const Collectively guard(comm);
    EvenBuffers at(comm, send, Blocks::one, recv, Blocks::all, true);
    run_collective(comm, stream, std::move(at.arrays), [&](weir_stream_t *handle) {
        return weir_allgather(at.send, at.recv, at.block, comm.handle, handle);
    });
}

void gather(Comm &comm, const ArrayLike &send, const ArrayLike &recv, int root,
            const StreamLike &stream)
{
    const Collectively guard(comm);
    EvenBuffers at(comm, send, Blocks::one, recv, on_root(comm, root, Blocks::all), true);
    run_collective(comm, stream, std::move(at.arrays), [&](weir_stream_t *handle) {
        return weir_gather(at.send, at.recv, at.block, root, comm.handle, handle);
    });
}

void scatter(Comm &comm, const ArrayLike &send, const ArrayLike &recv, int root,
             const StreamLike &stream)
{
    const Collectively guard(comm);
    EvenBuffers at(comm, send, on_root(comm, root, Blocks::all), recv, Blocks::one, true);
    run_collective(comm, stream, std::move(at.arrays), [&](weir_stream_t *handle) {
        return weir_scatter(at.send, at.recv, at.block, root, comm.handle, handle);
    });
}

void alltoall(Comm &comm, const ArrayLike &send, const ArrayLike &recv, const StreamLike &stream)
{
    const Collectively guard(comm);
    EvenBuffers at(comm, send, Blocks::all, or_in_place(recv, send), Blocks::all, true);
    run_collective(comm, stream, std::move(at.arrays), [&](weir_stream_t *handle) {
        return weir_alltoall(at.send, at.recv, at.block, comm.handle, handle);
    });
}

void allgatherv(Comm &comm, const ArrayLike &send, const ArrayLike &recv, const Counts &counts,
                const std::optional<Counts> &offsets, const StreamLike &stream)
{
    const Collectively guard(comm);
    Buffers at(send, Blocks::one, recv, Blocks::all);
    const UnevenBlocks in(comm, "recv", at.recv_bytes, at.element.bytes, counts, offsets);
    if (!at.is_in_place && at.send_bytes != in.bytes[comm.rank])
        fail(PyExc_ValueError, "send has %zu elements, but counts[%d] is %zu",
             at.send_bytes / at.element.bytes, comm.rank, counts[comm.rank]);
    run_collective(comm, stream, std::move(at.arrays), [&](weir_stream_t *handle) {
        return weir_allgatherv(at.send, at.recv, in.bytes.data(), in.offsets.data(), comm.handle,
                               handle);
    });
}

void alltoallv(Comm &comm, const ArrayLike &send, const ArrayLike &recv, const Counts &send_counts,
               const Counts &recv_counts, const std::optional<Counts> &send_offsets,
               const std::optional<Counts> &recv_offsets, const StreamLike &stream)
{
    const Collectively guard(comm);
    Buffers at(send, Blocks::all, recv, Blocks::all);
    const UnevenBlocks out(comm, "send", at.send_bytes, at.element.bytes, send_counts,
                           send_offsets);
    const UnevenBlocks in(comm, "recv", at.recv_bytes, at.element.bytes, recv_counts, recv_offsets);
    run_collective(comm, stream, std::move(at.arrays), [&](weir_stream_t *handle) {
        return weir_alltoallv(at.send, out.bytes.data(), out.offsets.data(), at.recv,
                              in.bytes.data(), in.offsets.data(), comm.handle, handle);
    });
}

/* The blocks of the array that only the root has. Elsewhere there are none. */
std::optional<UnevenBlocks> blocks_on_root(const Comm &comm, int root, const char *name,
                                           size_t buffer_bytes, size_t element_bytes,
                                           const std::optional<Counts> &counts,
                                           const std::optional<Counts> &offsets)
{
    if (comm.rank != root)
        return std::nullopt;
    return UnevenBlocks(comm, name, buffer_bytes, element_bytes, counts.value_or(Counts()),
                        offsets);
}

void gatherv(Comm &comm, const ArrayLike &send, const ArrayLike &recv,
             const std::optional<Counts> &counts, const std::optional<Counts> &offsets, int root,
             const StreamLike &stream)
{
    const Collectively guard(comm);
    Buffers at(send, Blocks::one, recv, on_root(comm, root, Blocks::all));
    const auto in =
        blocks_on_root(comm, root, "recv", at.recv_bytes, at.element.bytes, counts, offsets);
    const size_t own = in && at.is_in_place ? in->bytes[root] : at.send_bytes;
    run_collective(comm, stream, std::move(at.arrays), [&](weir_stream_t *handle) {
        return weir_gatherv(at.send, own, at.recv, in ? in->bytes.data() : nullptr,
                            in ? in->offsets.data() : nullptr, root, comm.handle, handle);
    });
}

void scatterv(Comm &comm, const ArrayLike &send, const ArrayLike &recv,
              const std::optional<Counts> &counts, const std::optional<Counts> &offsets, int root,
              const StreamLike &stream)
{
    const Collectively guard(comm);
    Buffers at(send, on_root(comm, root, Blocks::all), recv, Blocks::one);
    const auto out =
        blocks_on_root(comm, root, "send", at.send_bytes, at.element.bytes, counts, offsets);
    const size_t own = out && at.is_in_place ? out->bytes[root] : at.recv_bytes;
    run_collective(comm, stream, std::move(at.arrays), [&](weir_stream_t *handle) {
        return weir_scatterv(at.send, out ? out->bytes.data() : nullptr,
                             out ? out->offsets.data() : nullptr, at.recv, own, root, comm.handle,
                             handle);
    });
}

void reduce(Comm &comm, const ArrayLike &send, const ArrayLike &recv, const OpName &op, int root,
            const StreamLike &stream)
{
    const Collectively guard(comm);
    EvenBuffers at(comm, send, Blocks::one, or_in_place(recv, send),
                   on_root(comm, root, Blocks::one), false);
    const Reduction by(at.arrays, op);
    run_collective(comm, stream, std::move(at.arrays), [&](weir_stream_t *handle) {
        return weir_reduce(at.send, at.recv, at.count(), by.type, by.op, root, comm.handle, handle);
    });
}

/* An allreduce or a scan. */
template <decltype(weir_allreduce) function>
void reduce_on_all(Comm &comm, const ArrayLike &send, const ArrayLike &recv, const OpName &op,
                   const StreamLike &stream)
{
    const Collectively guard(comm);
    EvenBuffers at(comm, send, Blocks::one, or_in_place(recv, send), Blocks::one, false);
    const Reduction by(at.arrays, op);
    run_collective(comm, stream, std::move(at.arrays), [&](weir_stream_t *handle) {
        return function(at.send, at.recv, at.count(), by.type, by.op, comm.handle, handle);
    });
}

void reduce_scatter(Comm &comm, const ArrayLike &send, const ArrayLike &recv, const OpName &op,
                    const StreamLike &stream)
{
    const Collectively guard(comm);
    EvenBuffers at(comm, send, Blocks::all, recv, Blocks::one, true);
    const Reduction by(at.arrays, op);
    run_collective(comm, stream, std::move(at.arrays), [&](weir_stream_t *handle) {
        return weir_reduce_scatter(at.send, at.recv, at.count(), by.type, by.op, comm.handle,
                                   handle);
    });
}

} // namespace

/* Collectives must not overlap, and the program may not see that its arrays choose two streams. */
void run_collective(Comm &comm, nb::handle given, Arrays arrays, const Call &call)
{
    const StreamRef stream = choose_stream(given, arrays);
    const StreamRef last = comm.stream_of_collectives.lock();
    if (last != stream && !(stream && stream->graph())) {
        if (last && last->has_work_of(&comm) && !last->graph())
            last->synchronize();
        comm.stream_of_collectives = stream;
    }
    run(comm, stream, std::move(arrays), call);
}

void bind_collectives(CommClass &comm)
{
    const auto stream = "stream"_a = nb::none();
    const auto root = "root"_a = 0;
    const auto op = "op"_a = "sum";
    const auto optional_recv = "recv"_a = nb::none();
    comm.def("barrier", barrier, nb::kw_only(), stream, "Waits until every rank has come to it.")
        .def("broadcast", broadcast, "buf"_a, root, nb::kw_only(), stream,
             "Copies the root's array to every rank's.")
        .def("allgather", allgather, "send"_a, "recv"_a, nb::kw_only(), stream,
             "Puts every rank's send into each recv, in the order of the ranks.")
        .def("gather", gather, "send"_a, optional_recv, root, nb::kw_only(), stream,
             "Puts every rank's send into the root's recv.")
        .def("scatter", scatter, "send"_a.none(), "recv"_a, root, nb::kw_only(), stream,
             "Gives each rank its block of the root's send.")
        .def("alltoall", alltoall, "send"_a, optional_recv, nb::kw_only(), stream,
             "Sends a block to each rank, and receives one from each. Without recv, in place.")
        .def("allgatherv", allgatherv, "send"_a, "recv"_a, "counts"_a, "offsets"_a = nb::none(),
             nb::kw_only(), stream, "An allgather of uneven blocks, counted in elements.")
        .def("alltoallv", alltoallv, "send"_a, "recv"_a, "send_counts"_a, "recv_counts"_a,
             "send_offsets"_a = nb::none(), "recv_offsets"_a = nb::none(), nb::kw_only(), stream,
             "An alltoall of uneven blocks, counted in elements.")
        .def("gatherv", gatherv, "send"_a, optional_recv, "counts"_a = nb::none(),
             "offsets"_a = nb::none(), root, nb::kw_only(), stream,
             "A gather of uneven blocks. Only the root needs recv, counts and offsets.")
        .def("scatterv", scatterv, "send"_a.none(), "recv"_a, "counts"_a = nb::none(),
             "offsets"_a = nb::none(), root, nb::kw_only(), stream,
             "A scatter of uneven blocks. Only the root needs send, counts and offsets.")
        .def("reduce", reduce, "send"_a, optional_recv, op, root, nb::kw_only(), stream,
             "Reduces the ranks' arrays into the root's recv. Without recv, in place.")
        .def("allreduce", reduce_on_all<weir_allreduce>, "send"_a, optional_recv, op, nb::kw_only(),
             stream, "Reduces the ranks' arrays into every recv. Without recv, in place.")
        .def("scan", reduce_on_all<weir_scan>, "send"_a, optional_recv, op, nb::kw_only(), stream,
             "Reduces the arrays of the ranks up to this one. Without recv, in place.")
        .def("exscan", reduce_on_all<weir_exscan>, "send"_a, optional_recv, op, nb::kw_only(),
             stream, "The same for the ranks before this one. Rank 0's recv stays as it is.")
        .def("reduce_scatter", reduce_scatter, "send"_a, "recv"_a, op, nb::kw_only(), stream,
             "Reduces the ranks' arrays, and gives each rank its block of the result.");
}

} // namespace weir
