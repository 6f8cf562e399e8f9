/*
 * Streams, and the arrays that their work uses.
 *
 * A stream keeps each array once, however often it is used. Now and then it closes the list as a
 * batch, and enqueues a mark. Once the stream has passed that, the next call lets the batch go. A
 * mark holds a CUDA stream up, so a loop over the same arrays has none. A captured call's batch
 * lasts as long as the graph.
 */
#ifndef WEIR_PYTHON_STREAM_H
#define WEIR_PYTHON_STREAM_H

#include "array.h"
#include "resource.h"

#include <functional>
#include <map>
#include <memory>
#include <tuple>

namespace weir
{

class Comm;
class Stream;

/* A handle, and for a default stream its GPU and thread. */
using StreamKey = std::tuple<uintptr_t, int, unsigned>;

/* Null stands for WEIR_NOW. */
using StreamRef = std::shared_ptr<Stream>;

class Stream : public Resource, public std::enable_shared_from_this<Stream>
{
  public:
    Stream() : Resource("stream")
    {
    }

    void destroy() override;
    void give_up() override;

    void synchronize();
    /* Null unless it is being captured. */
    struct CUgraph_st *graph() const;
    bool is_busy() const
    {
        return passed < enqueued;
    }
    bool has_work_of(const Comm *comm) const;

    /* Before and after a call that is not captured. */
    void make_room();
    void note_call(const Comm &comm, Arrays &used);
    /* Until the stream has passed the calls so far. */
    void keep(Arrays &used);
    /* Does nothing during a capture, or if the handle means another stream to this thread. */
    void mark();
    /* The stream has passed this many calls. */
    void pass(uint64_t calls);

    weir_stream_t *handle = nullptr;
    bool is_cuda = false;
    uintptr_t cuda = 0;
    StreamKey key;
    nb::object owner;          /* the program's object for a CUDA stream, which may free that */
    nb::object callback_error; /* the first since the last synchronisation */

    uint64_t enqueued = 0, passed = 0;           /* calls */
    unsigned marks = 0;                          /* that the stream is not known to have passed */
    Arrays kept;                                 /* since the last mark */
    std::map<const Comm *, uint64_t> last_calls; /* of each communicator, as `enqueued` counts */
};

/* The stream for a call on these arrays, given its `stream` argument. */
StreamRef choose_stream(nb::handle given, const Arrays &arrays);

/* Waits for what the libraries of these arrays have enqueued on their current streams. */
void synchronize_with(const Arrays &arrays);

using Call = std::function<weir_status_t(weir_stream_t *)>;

/* Makes a C call, and keeps the arrays until its work is done. */
void run(Comm &comm, const StreamRef &stream, Arrays arrays, const Call &call);

/* Those with work of the communicator, or with any if that is null. */
std::vector<StreamRef> busy_streams(const Comm *comm);

void bind_streams(nb::module_ &module);

} // namespace weir

#endif
