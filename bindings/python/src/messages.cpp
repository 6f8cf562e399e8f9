/* Sends, receives, requests and probes. */
#include "comm.h"
#include "wait.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

namespace weir
{
namespace
{

/* Weir fills an array of envelopes for a wait, so each call makes new memory for them. */
struct Envelope {
    static constexpr weir_envelope_t empty = {WEIR_ANY_SOURCE, WEIR_ANY_TAG, 0, WEIR_OK, {}};

    const weir_envelope_t *fields = &empty;
    nb::object memory;
};

/* Null if no envelope is asked for, which keeps the CPU out of a message between two kernels. */
weir_envelope_t *make_envelopes(const std::vector<Envelope *> &envelopes, Arrays &kept)
{
    if (std::all_of(envelopes.begin(), envelopes.end(), std::logical_not<>()))
        return nullptr;
    auto *fields = new weir_envelope_t[envelopes.size()];
    const nb::capsule memory(
        fields, [](void *array) noexcept { delete[] static_cast<weir_envelope_t *>(array); });
    for (size_t i = 0; i < envelopes.size(); i++) {
        fields[i] = Envelope::empty;
        if (envelopes[i])
            *envelopes[i] = {&fields[i], memory};
    }
    kept.emplace_back(memory);
    return fields;
}

/* Its communicator owns it until it is awaited. */
struct Request {
    weir_request_t *handle = nullptr;
    Comm *comm = nullptr;
    nb::object comm_object, envelope;
    std::list<nb::object>::iterator place;
    StreamRef stream;
    Array array;
    uint64_t number = 0; /* in the order of their calls */
    bool is_in_wait = false;
    bool is_captured = false; /* so nothing but its capture can await it */
};

using Requests = std::vector<Request *>;

/* Each of those that have yet to be awaited, once. */
Requests unawaited(const Requests &given)
{
    Requests requests;
    for (Request *request : given) {
        if (!request)
            throw nb::type_error("requests has None, not a request");
        if (request->is_in_wait)
            fail(error_of(WEIR_ERR_STATE), "another thread is waiting for the request");
        if (request->handle)
            requests.push_back(request);
    }
    std::sort(requests.begin(), requests.end(),
              [](const Request *a, const Request *b) { return a->number < b->number; });
    requests.erase(std::unique(requests.begin(), requests.end()), requests.end());
    return requests;
}

/* The requests of one C call. It gives back those that the call has not released. */
class Completion
{
  public:
    explicit Completion(const Requests &given) : requests(unawaited(given))
    {
        std::vector<Envelope *> wanted;
        for (Request *request : requests) {
            request->is_in_wait = true;
            request->comm->users++;
            handles.push_back(request->handle);
            objects.push_back(*request->place);
            arrays.push_back(request->array);
            wanted.push_back(request->envelope ? nb::inst_ptr<Envelope>(request->envelope)
                                               : nullptr);
        }
        envelopes = make_envelopes(wanted, arrays);
    }
    Completion(const Completion &) = delete;
    Completion &operator=(const Completion &) = delete;
    ~Completion()
    {
        for (size_t i = 0; i < requests.size(); i++) {
            Request &request = *requests[i];
            request.is_in_wait = false;
            request.comm->users--;
            request.handle = handles[i];
            if (request.handle)
                continue;
            request.comm->requests.erase(request.place);
            request.array = {};
            request.stream = nullptr;
        }
    }

    Requests requests;
    std::vector<weir_request_t *> handles;
    std::vector<nb::object> objects;
    Arrays arrays;
    weir_envelope_t *envelopes = nullptr;
};

/* One call for the requests of each stream and communicator. Those that block the host come last.
 */
void wait_for(Requests requests, const StreamLike &given)
{
    const std::optional<StreamRef> chosen =
        given.is_none() ? std::nullopt : std::optional(choose_stream(given, {}));
    const auto stream_of = [&](const Request *each) { return chosen.value_or(each->stream); };
    requests = unawaited(requests);
    std::vector<nb::object> objects; /* the program's list may change meanwhile */
    for (const Request *request : requests)
        objects.push_back(*request->place);
    std::stable_partition(requests.begin(), requests.end(), stream_of);
    for (auto first = requests.begin(); first != requests.end();) {
        const StreamRef stream = stream_of(*first);
        Comm &comm = *(*first)->comm;
        const auto last = std::stable_partition(first, requests.end(), [&](const Request *each) {
            return stream_of(each) == stream && each->comm == &comm;
        });
        Completion wait({first, last});
        run(comm, stream, std::move(wait.arrays), [&](weir_stream_t *handle) {
            return weir_wait(wait.handles.size(), wait.handles.data(), handle, wait.envelopes);
        });
        first = last;
    }
}

bool test(const Requests &requests)
{
    Completion test(requests);
    int is_done = 0;
    const Outcome outcome = call_without_gil([&] {
        return weir_test(test.handles.size(), test.handles.data(), &is_done, test.envelopes);
    });
    for (size_t i = 0; outcome.status != WEIR_OK && i < test.requests.size(); i++)
        test.requests[i]->comm->keep_if_aborted({test.arrays[i]});
    outcome.raise_if_failed();
    return is_done;
}

std::vector<nb::object> dropped_requests(const Comm &comm)
{
    std::vector<nb::object> dropped;
    for (const nb::object &request : comm.requests)
        if (Py_REFCNT(request.ptr()) == 1 && !nb::inst_ptr<Request>(request)->is_captured)
            dropped.push_back(request);
    return dropped;
}

/* Testing them whenever their number has doubled costs a constant time for each. */
void release_dropped_requests(Comm &comm)
{
    constexpr size_t least = 16;
    constexpr size_t most = 1024;
    if (comm.requests.size() < comm.request_limit)
        return;
    for (const nb::object &request : dropped_requests(comm))
        test({nb::inst_ptr<Request>(request)});
    comm.request_limit = comm.requests.size() + std::clamp(comm.requests.size(), least, most);
}

using RequestObject = nb::typed<nb::object, Request>;
using Post = std::function<weir_status_t(const Array &, weir_stream_t *, weir_request_t **)>;

RequestObject post(Comm &comm, Array array, const StreamLike &stream, const Post &call)
{
    static uint64_t last_number;
    const InUse use(comm);
    release_dropped_requests(comm);
    nb::object object = nb::cast(Request());
    Request &request = *nb::inst_ptr<Request>(object);
    request.number = ++last_number;
    request.comm = &comm;
    request.comm_object = nb::find(comm);
    request.array = std::move(array);
    request.stream = choose_stream(stream, {request.array});
    request.is_captured = request.stream && request.stream->graph();
    run(comm, request.stream, {},
        [&](weir_stream_t *handle) { return call(request.array, handle, &request.handle); });
    request.place = comm.requests.insert(comm.requests.end(), object);
    return object;
}

void send(Comm &comm, const ArrayLike &buf, int peer, int tag, const StreamLike &given)
{
    Arrays arrays{read_contiguous(buf, "buf", Use::read)};
    const char *data = arrays[0].data;
    const size_t bytes = arrays[0].bytes;
    const StreamRef stream = choose_stream(given, arrays);
    run(comm, stream, std::move(arrays), [&](weir_stream_t *handle) {
        return weir_send(data, bytes, peer, tag, comm.handle, handle);
    });
}

void recv(Comm &comm, const ArrayLike &buf, int peer, int tag, const StreamLike &given,
          Envelope *envelope)
{
    Arrays arrays{read_contiguous(buf, "buf", Use::write)};
    char *data = arrays[0].data;
    const size_t bytes = arrays[0].bytes;
    const StreamRef stream = choose_stream(given, arrays);
    weir_envelope_t *fields = make_envelopes({envelope}, arrays);
    run(comm, stream, std::move(arrays), [&](weir_stream_t *handle) {
        return weir_recv(data, bytes, peer, tag, comm.handle, handle, fields);
    });
}

RequestObject isend(Comm &comm, const ArrayLike &buf, int peer, int tag, const StreamLike &stream)
{
    return post(comm, read_contiguous(buf, "buf", Use::read), stream,
                [&](const Array &array, weir_stream_t *handle, weir_request_t **request) {
                    return weir_isend(array.data, array.bytes, peer, tag, comm.handle, handle,
                                      request);
                });
}

RequestObject irecv(Comm &comm, const ArrayLike &buf, int peer, int tag, const StreamLike &stream,
                    Envelope *envelope)
{
    RequestObject posted = post(
        comm, read_contiguous(buf, "buf", Use::write), stream,
        [&](const Array &array, weir_stream_t *handle, weir_request_t **request) {
            return weir_irecv(array.data, array.bytes, peer, tag, comm.handle, handle, request);
        });
    if (envelope)
        nb::inst_ptr<Request>(posted)->envelope = nb::find(envelope);
    return posted;
}

Envelope probe(Comm &comm, int peer, int tag)
{
    Envelope envelope;
    Arrays memory;
    weir_envelope_t *fields = make_envelopes({&envelope}, memory);
    run(comm, nullptr, {},
        [&](weir_stream_t *) { return weir_probe(peer, tag, comm.handle, fields); });
    return envelope;
}

std::optional<Envelope> iprobe(Comm &comm, int peer, int tag)
{
    Envelope envelope;
    Arrays memory;
    weir_envelope_t *fields = make_envelopes({&envelope}, memory);
    int found = 0;
    run(comm, nullptr, {},
        [&](weir_stream_t *) { return weir_iprobe(peer, tag, comm.handle, &found, fields); });
    return found ? std::optional(envelope) : std::nullopt;
}

} // namespace

void await_dropped_requests(Comm &comm)
{
    const std::vector<nb::object> dropped = dropped_requests(comm);
    Requests requests;
    for (const nb::object &request : dropped)
        requests.push_back(nb::inst_ptr<Request>(request));
    wait_for(requests, nb::borrow<StreamLike>(nb::none()));
}

void forget_requests(Comm &comm)
{
    std::list<nb::object> requests;
    requests.swap(comm.requests);
    for (const nb::object &request : requests)
        nb::inst_ptr<Request>(request)->handle = nullptr;
}

void bind_messages(nb::module_ &module, CommClass &comm)
{
    const auto stream = "stream"_a = nb::none();
    module.attr("ANY_SOURCE") = WEIR_ANY_SOURCE;
    module.attr("ANY_TAG") = WEIR_ANY_TAG;
    module.attr("PROC_NULL") = WEIR_PROC_NULL;
    nb::class_<Envelope>(module, "Envelope", "Describes a message, once its receive is complete.")
        .def(nb::init<>())
        .def_prop_ro("source", [](const Envelope &self) { return self.fields->source; })
        .def_prop_ro("tag", [](const Envelope &self) { return self.fields->tag; })
        .def_prop_ro(
            "nbytes", [](const Envelope &self) { return self.fields->length; },
            "The bytes that were stored. For a probe, those of the message.");
    nb::class_<Request>(module, "Request", "A send or a receive that has yet to be awaited.")
        .def(
            "wait", [](Request &self, const StreamLike &given) { wait_for({&self}, given); },
            nb::kw_only(), stream, "The same as weir.wait([self]).")
        .def(
            "test", [](Request &self) { return test({&self}); }, "The same as weir.test([self]).");
    module.def("wait", wait_for, "requests"_a, nb::kw_only(), stream,
               "Awaits the requests, by default each on its own stream.");
    module.def("test", test, "requests"_a,
               "Whether all the requests are complete. If so, they need no wait.");
    comm.def("send", send, "buf"_a, "peer"_a, "tag"_a = 0, nb::kw_only(), stream, "Sends an array.")
        .def("recv", recv, "buf"_a, "peer"_a, "tag"_a = 0, nb::kw_only(), stream,
             "envelope"_a = nb::none(), "Receives a message into an array.")
        .def("isend", isend, "buf"_a, "peer"_a, "tag"_a = 0, nb::kw_only(), stream,
             "Begins a send, which holds up neither the host nor the stream.")
        .def("irecv", irecv, "buf"_a, "peer"_a, "tag"_a = 0, nb::kw_only(), stream,
             "envelope"_a = nb::none(),
             "Begins a receive, which holds up neither the host nor the stream.")
        .def("probe", probe, "peer"_a, "tag"_a = 0,
             "Waits for a message that a receive would take, and describes it.")
        .def("iprobe", iprobe, "peer"_a, "tag"_a = 0, "As probe, but gives None rather than wait.");
}

} // namespace weir
