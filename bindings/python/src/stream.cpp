#include "stream.h"

#include "comm.h"
#include "driver.h"
#include "wait.h"

#include <algorithm>
#include <atomic>
#include <list>
#include <map>

namespace weir
{
namespace
{

/* A batch closes at either size. With this many marks ahead of it, a call waits for its stream. */
constexpr size_t most_kept = 256, most_dropped_bytes = size_t{64} << 20;
constexpr unsigned most_marks = 8;

enum class Mode { now };

/* Batches -------------------------------------------------------------------------------------- */

struct Batch {
    Arrays arrays;
    StreamRef stream; /* null for a graph's */
    uint64_t calls = 0;
    std::atomic<bool> has_ended{false};
};

auto &batches = forever<std::list<Batch>>();
std::atomic<bool> has_a_batch_ended;

void end_batch(void *batch)
{
    static_cast<Batch *>(batch)->has_ended = true;
    has_a_batch_ended = true;
}

/* Freeing an array may run any Python code, so the list is first put in order. */
void release_ended_batches()
{
    if (!has_a_batch_ended || !has_a_batch_ended.exchange(false))
        return;
    std::list<Batch> ended;
    for (auto next = batches.begin(); next != batches.end();) {
        const auto batch = next++;
        if (!batch->has_ended)
            continue;
        if (batch->stream) {
            batch->stream->marks--;
            batch->stream->pass(batch->calls);
        }
        ended.splice(ended.end(), batches, batch);
    }
}

void keep_with_graph(CUgraph_st *graph, Arrays &arrays)
{
    Batch &batch = batches.emplace_back();
    batch.arrays.swap(arrays);
    call_after_graph(graph, end_batch, &batch);
}

/* The streams that exist ----------------------------------------------------------------------- */

auto &streams = forever<std::map<StreamKey, StreamRef>>();

/* A bare handle may be gone, so it is not touched again. */
bool is_abandoned(const StreamRef &stream)
{
    if (stream.use_count() > 1)
        return false;
    if (!stream->is_cuda)
        return true;
    return !is_default_stream(stream->cuda) &&
           (stream->owner ? Py_REFCNT(stream->owner.ptr()) == 1 : !stream->is_busy());
}

/* It never waits: a busy stream gets a mark, and goes the next time. */
void destroy_abandoned_streams()
{
    static size_t limit = 16;
    if (streams.size() < limit)
        return;
    release_ended_batches();
    std::vector<StreamRef> busy;
    std::vector<StreamRef> idle;
    for (auto next = streams.begin(); next != streams.end();) {
        const auto entry = next++;
        if (entry->second->is_open && !is_abandoned(entry->second))
            continue;
        (entry->second->is_busy() ? busy : idle).push_back(entry->second);
        if (!entry->second->is_busy())
            streams.erase(entry);
    }
    limit = 16 + 2 * (streams.size() - busy.size()) + busy.size();
    for (const StreamRef &stream : idle)
        stream->destroy();
    for (const StreamRef &stream : busy)
        stream->mark();
}

/* Another thread may have wrapped the same stream meanwhile. */
StreamRef add_stream(const StreamRef &made)
{
    StreamRef stream = streams.emplace(made->key, made).first->second;
    if (stream != made)
        made->destroy();
    return stream;
}

uintptr_t handle_of(nb::handle object)
{
    static PyObject *const names[] = {PyUnicode_InternFromString("ptr"),
                                      PyUnicode_InternFromString("cuda_stream")};
    uintptr_t handle = 0;
    if (PyLong_CheckExact(object.ptr()) && nb::try_cast(object, handle))
        return handle;
    for (PyObject *name : names) /* CuPy's and PyTorch's, which are quicker than the protocol */
        if (nb::try_cast(nb::getattr(object, nb::handle(name), nb::none()), handle))
            return handle;
    if (!nb::hasattr(object, "__cuda_stream__"))
        fail(PyExc_TypeError,
             "stream is %R, not a CUDA stream, its handle, a weir.HostStream or weir.NOW",
             object.ptr());
    return nb::cast<uintptr_t>(object.attr("__cuda_stream__")()[1]);
}

StreamKey key_of(uintptr_t handle)
{
    static unsigned last_thread;
    static thread_local const unsigned thread = ++last_thread;
    if (!is_default_stream(handle))
        return {handle, 0, 0};
    /* Stream 0 is the legacy stream, whose own handle is 1. */
    return {std::max<uintptr_t>(handle, 1), current_gpu(),
            handle == per_thread_stream ? thread : 0};
}

StreamRef find_cuda_stream(nb::handle object)
{
    const uintptr_t handle = handle_of(object);
    const StreamKey key = key_of(handle);
    const auto found = streams.find(key);
    StreamRef stream = found != streams.end() ? found->second : nullptr;
    if (!stream) {
        destroy_abandoned_streams();
        stream = std::make_shared<Stream>();
        stream->is_cuda = true;
        stream->cuda = handle;
        stream->key = key;
        call_without_gil([&] {
            return weir_stream_from_cuda(reinterpret_cast<CUstream_st *>(handle), &stream->handle);
        }).raise_if_failed();
        stream = add_stream(stream);
    }
    if (!stream->owner && !PyLong_CheckExact(object.ptr()))
        stream->owner = nb::borrow(object);
    return stream;
}

/* Choosing ------------------------------------------------------------------------------------- */

struct HostStream : Resource {
    HostStream() : Resource("stream")
    {
        destroy_abandoned_streams();
        Outcome(weir_stream_create_host(&stream->handle)).raise_if_failed();
        stream->key = {reinterpret_cast<uintptr_t>(stream.get()), Array::on_host, 0};
        add_stream(stream);
    }
    void destroy() override
    {
        stream->destroy();
    }
    void give_up() override
    {
        stream->give_up();
    }

    StreamRef stream = std::make_shared<Stream>();
};

StreamRef find_stream(nb::handle object)
{
    if (nb::isinstance<HostStream>(object))
        return nb::cast<HostStream &>(object).stream;
    return nb::isinstance<Mode>(object) ? nullptr : find_cuda_stream(object);
}

StreamRef current_stream_of(const Array &array)
{
    StreamRef stream = find_cuda_stream(array.current_stream());
    if (is_default_stream(stream->cuda) && array.device >= 0 && array.device != current_gpu())
        fail(PyExc_ValueError,
             "the array is on GPU %d, but its stream is a default one, and GPU %d is current",
             array.device, current_gpu());
    return stream;
}

/* Null if all the arrays are on the host. */
StreamRef current_stream_of(const Arrays &arrays)
{
    StreamRef stream;
    const Array *asked = nullptr;
    for (const Array &array : arrays) {
        if (!array.is_on_gpu() ||
            (asked && array.library == asked->library && array.device == asked->device &&
             array.device != Array::on_unknown_gpu))
            continue;
        const StreamRef own = current_stream_of(array);
        if (stream && own != stream)
            fail(PyExc_ValueError,
                 "the arrays have different current streams: order the two, and pass stream=");
        stream = own;
        asked = &array;
    }
    return stream;
}

/* Callbacks ------------------------------------------------------------------------------------ */

thread_local bool is_in_callback;

void require_outside_callback()
{
    if (is_in_callback)
        fail(error_of(WEIR_ERR_STATE), "a function that a stream runs must not call Weir");
}

struct Callback {
    nb::object function;
    Stream *stream;
};

void run_callback(void *arg)
{
    const nb::gil_scoped_acquire gil;
    const std::unique_ptr<Callback> callback(static_cast<Callback *>(arg));
    is_in_callback = true;
    try {
        callback->function();
    } catch (const nb::python_error &error) {
        if (!callback->stream->callback_error)
            callback->stream->callback_error = nb::borrow(error.value());
    }
    is_in_callback = false;
}

void enqueue_callback(HostStream &host, const nb::typed<nb::callable, nb::object()> &function)
{
    require_outside_callback();
    Stream &stream = *host.stream;
    const InUse use(stream);
    auto callback = std::make_unique<Callback>(Callback{function, &stream});
    call_interruptibly(nullptr, [&] {
        return weir_stream_call(stream.handle, run_callback, callback.get());
    }).raise_if_failed();
    std::ignore = callback.release();
    stream.enqueued++;
}

} // namespace

/* A stream ------------------------------------------------------------------------------------- */

CUgraph_st *Stream::graph() const
{
    return is_cuda ? graph_captured_from(cuda) : nullptr;
}

bool Stream::has_work_of(const Comm *comm) const
{
    return last_calls.count(comm);
}

void Stream::make_room()
{
    size_t dropped_bytes = 0;
    for (const Array &array : kept)
        dropped_bytes += array.is_dropped() ? array.bytes : 0;
    if (kept.size() < most_kept && dropped_bytes < most_dropped_bytes)
        return;
    if (marks < most_marks)
        mark();
    else
        synchronize();
}

void Stream::pass(uint64_t calls)
{
    passed = std::max(passed, calls);
    for (auto last = last_calls.begin(); last != last_calls.end();)
        last = last->second <= passed ? last_calls.erase(last) : std::next(last);
}

void Stream::note_call(const Comm &comm, Arrays &used)
{
    last_calls[&comm] = ++enqueued;
    keep(used);
}

void Stream::keep(Arrays &used)
{
    for (Array &array : used)
        if (std::none_of(kept.begin(), kept.end(), [&](const Array &other) {
                return other.source.is(array.source) && other.data == array.data;
            }))
            kept.push_back(std::move(array));
}

/* If it fails, the batch stays for good. */
void Stream::mark()
{
    const InUse use(*this);
    if (is_cuda && (key_of(cuda) != key || graph()))
        return;
    Batch &batch = batches.emplace_back();
    batch.arrays.swap(kept);
    batch.stream = shared_from_this();
    batch.calls = enqueued;
    marks++;
    call_without_gil([&] { return weir_stream_call(handle, end_batch, &batch); }).raise_if_failed();
}

void Stream::synchronize()
{
    require_outside_callback();
    const InUse use(*this);
    if (graph())
        fail(error_of(WEIR_ERR_STATE), "this call would wait for a stream that is being captured");
    if (cuda == per_thread_stream && key_of(cuda) != key) /* no call reaches another thread's */
        return;
    const uint64_t calls = enqueued;
    const Outcome outcome = call_interruptibly(nullptr, [&] { return weir_stream_sync(handle); });
    Arrays done;
    if (calls == enqueued) /* otherwise another thread's call may need them */
        done.swap(kept);
    pass(calls);
    if (outcome.status != WEIR_OK)
        for (Comm *comm : Comm::all())
            comm->keep_if_aborted(done);
    release_ended_batches();
    if (const nb::object error = std::move(callback_error)) {
        PyErr_SetObject(error.type().ptr(), error.ptr());
        throw nb::python_error();
    }
    outcome.raise_if_failed();
}

void Stream::give_up()
{
    for (Comm *comm : Comm::all())
        if (has_work_of(comm))
            comm->give_up();
}

void Stream::destroy()
{
    if (!is_open)
        return;
    if (is_busy())
        synchronize();
    require_unused();
    is_open = false;
    call_without_gil([&] { return weir_stream_destroy(handle); }).raise_if_failed();
}

/* Calls ---------------------------------------------------------------------------------------- */

void synchronize_with(const Arrays &arrays)
{
    for (const Array &array : arrays)
        if (array.is_on_gpu())
            current_stream_of(array)->synchronize();
}

StreamRef choose_stream(nb::handle given, const Arrays &arrays)
{
    const auto is_host_data = [](const Array &array) { return !array.is_on_gpu() && array.bytes; };
    StreamRef stream;
    if (!given.is_none())
        stream = find_stream(given);
    else if (std::none_of(arrays.begin(), arrays.end(), is_host_data))
        stream = current_stream_of(arrays);
    if (!stream)
        synchronize_with(arrays);
    return stream;
}

void run(Comm &comm, const StreamRef &stream, Arrays arrays, const Call &call)
{
    require_outside_callback();
    const InUse use_of_comm(comm);
    release_ended_batches();
    if (!stream) {
        const Outcome outcome = call_interruptibly(&comm, [&] { return call(WEIR_NOW); });
        if (outcome.status != WEIR_OK)
            comm.keep_if_aborted(arrays);
        outcome.raise_if_failed();
        return;
    }
    const InUse use_of_stream(*stream);
    CUgraph_st *graph = stream->graph();
    if (graph) {
        arrays.emplace_back(nb::find(comm));
        keep_with_graph(graph, arrays);
    } else {
        stream->make_room();
    }
    const Outcome outcome = call_interruptibly(nullptr, [&] { return call(stream->handle); });
    if (!graph) /* a call that fails may have enqueued a part of its work */
        stream->note_call(comm, arrays);
    outcome.raise_if_failed();
}

std::vector<StreamRef> busy_streams(const Comm *comm)
{
    release_ended_batches();
    std::vector<StreamRef> busy;
    for (const auto &[key, stream] : streams)
        if (comm ? stream->has_work_of(comm) : stream->is_busy())
            busy.push_back(stream);
    return busy;
}

void bind_streams(nb::module_ &module)
{
    nb::enum_<Mode>(module, "Mode").value("NOW", Mode::now, "In place of a stream: act at once.");
    nb::class_<HostStream, Resource>(module, "HostStream",
                                     "A stream that a worker thread runs, with or without a GPU.")
        .def(nb::init<>())
        .def("call", enqueue_callback, "function"_a,
             "Runs function() in stream order. It must call neither Weir nor CUDA.")
        .def(
            "synchronize", [](HostStream &self) { self.stream->synchronize(); },
            "The same as weir.synchronize(self).");
    module.def(
        "synchronize",
        [](const StreamLike &given) {
            if (const StreamRef stream = find_stream(given))
                stream->synchronize();
        },
        "stream"_a, "Waits for a stream, and raises the first error of its work.");
}

} // namespace weir
