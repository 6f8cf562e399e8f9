/* Windows, and the memory that a CPU and a GPU share. */
#include "comm.h"
#include "wait.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/string_view.h>

#include <algorithm>
#include <mutex>

namespace weir
{
namespace
{

class CompareName : public nb::object
{
    NB_OBJECT(CompareName, object, "weir._accesses.Compare", is_any_object)
};

class Accesses : public nb::object
{
    NB_OBJECT(Accesses, object, "collections.abc.Iterable[weir._accesses.Access]", is_any_object)
};

/* In the order of their creation. Unlike the objects, these outlast the interpreter. */
auto &open_windows = forever<std::vector<weir_window_t *>>();
auto &open_windows_mutex = forever<std::mutex>();

struct Window : Child {
    using Child::Child;

    bool is_collectable() const override
    {
        return true;
    }
    weir_status_t destroy_handle() override
    {
        {
            const std::lock_guard<std::mutex> lock(open_windows_mutex);
            const auto listed = std::find(open_windows.begin(), open_windows.end(), handle);
            if (listed == open_windows.end())
                return WEIR_OK;
            open_windows.erase(listed);
        }
        return weir_window_destroy(handle);
    }

    /* The buffers choose the stream. Without any, or for a wait, the window's own array does too.
     */
    void access(const StreamLike &given, Arrays buffers, bool waits, const Call &call)
    {
        require_open();
        if (waits || buffers.empty())
            buffers.push_back(arrays[0]);
        const StreamRef stream = choose_stream(given, buffers);
        run(stream, std::move(buffers), call);
    }

    weir_window_t *handle = nullptr;
};

/* A peer's accesses may need this rank until that peer has ended too. */
int destroy_open_windows(MPI_Comm /*self*/, int /*key*/, void * /*value*/, void * /*extra*/)
{
    const std::lock_guard<std::mutex> lock(open_windows_mutex);
    for (; !open_windows.empty(); open_windows.pop_back())
        weir_window_destroy(open_windows.back());
    return MPI_SUCCESS;
}

nb::typed<nb::object, Window> create_window(Comm &comm, const ArrayLike &given)
{
    Arrays arrays;
    {
        const Collectively guard(comm);
        arrays.push_back(read_contiguous(given, "array", Use::write));
        synchronize_with(arrays); /* a peer's put must not come before the work that fills it */
    }
    auto *window = new Window("window", comm, std::move(arrays));
    return comm.create(nb::cast(window, nb::rv_policy::take_ownership), [&] {
        const Array &array = window->arrays[0];
        const weir_status_t status =
            weir_window_create(array.data, array.bytes, comm.handle, &window->handle);
        const std::lock_guard<std::mutex> lock(open_windows_mutex);
        if (status == WEIR_OK)
            open_windows.push_back(window->handle);
        return status;
    });
}

weir_compare_t comparison_of(nb::handle given)
{
    static constexpr std::pair<std::string_view, weir_compare_t> comparisons[] = {
        {"geq", WEIR_GEQ}, {"eq", WEIR_EQ}, {"and", WEIR_AND}, {"nor", WEIR_NOR}};
    std::string_view name;
    if (nb::try_cast(given, name))
        for (const auto &[known, comparison] : comparisons)
            if (name == known)
                return comparison;
    fail(PyExc_ValueError, "compare is %R, not 'geq', 'eq', 'and' or 'nor'", given.ptr());
}

void put(Window &window, const ArrayLike &buf, int peer, size_t offset, const StreamLike &stream)
{
    const Array array = read_contiguous(buf, "buf", Use::read);
    window.access(stream, {array}, false, [&](weir_stream_t *on) {
        return weir_put(array.data, array.bytes, peer, offset, window.handle, on);
    });
}

void get(Window &window, const ArrayLike &buf, int peer, size_t offset, const StreamLike &stream)
{
    const Array array = read_contiguous(buf, "buf", Use::write);
    window.access(stream, {array}, false, [&](weir_stream_t *on) {
        return weir_get(array.data, array.bytes, peer, offset, window.handle, on);
    });
}

void put_signal(Window &window, const ArrayLike &buf, int peer, size_t offset, size_t signal_offset,
                uint64_t value, const StreamLike &stream)
{
    const Array array = read_contiguous(buf, "buf", Use::read);
    window.access(stream, {array}, false, [&](weir_stream_t *on) {
        return weir_put_signal(array.data, array.bytes, peer, offset, signal_offset, value,
                               window.handle, on);
    });
}

void wait_value(Window &window, size_t offset, uint64_t value, const CompareName &compare,
                const StreamLike &stream)
{
    const weir_compare_t comparison = comparison_of(compare);
    window.access(stream, {}, true, [&](weir_stream_t *on) {
        return weir_wait_value(offset, comparison, value, window.handle, on);
    });
}

void atomic_add(Window &window, int64_t amount, int peer, size_t offset, const StreamLike &stream)
{
    window.access(stream, {}, false, [&](weir_stream_t *on) {
        return weir_atomic_add(static_cast<uint64_t>(amount), peer, offset, window.handle, on);
    });
}

template <typename Value> Value field_of(nb::handle access, const char *name)
{
    Value value = 0;
    if (!nb::try_cast(access.attr(name), value))
        fail(PyExc_ValueError, "the %s of %R is out of range, or no integer", name, access.ptr());
    return value;
}

weir_access_t read_access(nb::handle given, Arrays &buffers)
{
    weir_access_t access = {};
    access.size = sizeof access;
    if (!nb::hasattr(given, "_kind"))
        fail(PyExc_TypeError, "accesses has %R, not a Put, Get, Signal, Add or Wait", given.ptr());
    access.kind = static_cast<weir_access_kind_t>(field_of<int>(given, "_kind"));
    access.offset = field_of<size_t>(given, "offset");
    if (access.kind == WEIR_WAIT)
        access.compare = comparison_of(given.attr("compare"));
    else
        access.peer = field_of<int>(given, "peer");
    if (access.kind == WEIR_ADD) {
        access.value = static_cast<uint64_t>(field_of<int64_t>(given, "amount"));
        access.bytes = sizeof access.value;
        return access;
    }
    if (access.kind == WEIR_SIGNAL || access.kind == WEIR_WAIT) {
        access.value = field_of<uint64_t>(given, "value");
        access.bytes = field_of<size_t>(given, "nbytes");
        return access;
    }
    const Array &array = buffers.emplace_back(read_contiguous(
        given.attr("buf"), "buf", access.kind == WEIR_GET ? Use::write : Use::read));
    access.buf = array.data;
    access.bytes = array.bytes;
    return access;
}

void batch(Window &window, const Accesses &given, const StreamLike &stream)
{
    Arrays buffers;
    std::vector<weir_access_t> accesses;
    bool waits = false;
    for (const nb::handle access : given)
        waits |= accesses.emplace_back(read_access(access, buffers)).kind == WEIR_WAIT;
    window.access(stream, std::move(buffers), waits, [&](weir_stream_t *on) {
        return weir_window_batch(accesses.size(), accesses.data(), window.handle, on);
    });
}

nb::ndarray<nb::memview, uint8_t> allocate_shared(size_t bytes, const StreamLike &given)
{
    const StreamRef stream = choose_stream(given, {});
    if (stream)
        stream->require_open();
    void *memory = nullptr;
    call_without_gil([&] {
        return weir_shared_allocate(bytes, stream ? stream->handle : WEIR_NOW, &memory);
    }).raise_if_failed();
    const nb::capsule owner(memory, [](void *block) noexcept {
        call_without_gil([&] { return weir_shared_free(block); });
    });
    return {memory, {bytes}, owner};
}

} // namespace

/* MPI_Finalize deletes the attributes of MPI_COMM_SELF first, and this one before Weir's own. It is
 * not called if the program ends in MPI_Abort, as under `python -m mpi4py`. */
void destroy_windows_at_finalize()
{
    static int key = MPI_KEYVAL_INVALID;
    if (key != MPI_KEYVAL_INVALID)
        return;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, destroy_open_windows, &key, nullptr);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, nullptr);
}

void bind_windows(nb::module_ &module, CommClass &comm)
{
    const auto stream = "stream"_a = nb::none();
    const auto offset = "offset"_a = 0;
    nb::class_<Window, Child>(module, "Window",
                              "An array that other ranks reach. Offsets are in bytes.")
        .def("put", put, "buf"_a, "peer"_a, offset, nb::kw_only(), stream,
             "Copies an array into the peer's window.")
        .def("get", get, "buf"_a, "peer"_a, offset, nb::kw_only(), stream,
             "Fills an array from the peer's window.")
        .def("put_signal", put_signal, "buf"_a, "peer"_a, "offset"_a, "signal_offset"_a, "value"_a,
             nb::kw_only(), stream, "A put, which then sets a 64-bit word of the peer's window.")
        .def("wait_value", wait_value, "offset"_a, "value"_a, "compare"_a = "geq", nb::kw_only(),
             stream, "Waits until a 64-bit word of this rank's window satisfies the comparison.")
        .def("atomic_add", atomic_add, "amount"_a, "peer"_a, offset, nb::kw_only(), stream,
             "Adds to a 64-bit word of the peer's window. Any ranks may do so at once.")
        .def("batch", batch, "accesses"_a, nb::kw_only(), stream,
             "Makes the accesses in order, in as few kernels as it can.");
    comm.def("window", create_window, "array"_a,
             "Opens an array to the other ranks. The call is collective.");
    module.def("shared_allocate", allocate_shared, "nbytes"_a, nb::kw_only(), stream,
               "Zeroed memory that the CPU and the stream's GPU both address.");
}

} // namespace weir
