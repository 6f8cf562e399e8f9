/*
 * Communicators, and what is made on them.
 *
 * Python frees objects at different times on different ranks, and destroying a plan or a window is
 * collective. So the bindings own every object, and no destructor calls Weir.
 */
#ifndef WEIR_PYTHON_COMM_H
#define WEIR_PYTHON_COMM_H

#include "stream.h"

#include <list>
#include <optional>

namespace weir
{

/* A plan, a window or a region. */
class Child : public Resource
{
  public:
    Child(const char *what, Comm &parent, Arrays memory);

    void destroy() override;
    void give_up() override;
    /* Whether Weir may destroy it, once no rank has a reference to it. */
    virtual bool is_collectable() const = 0;
    virtual weir_status_t destroy_handle() = 0;

    /* As weir::run. Weir's destroy waits for enqueued work, but a graph has to keep the child. */
    void run(const StreamRef &stream, Arrays buffers, const Call &call);

    Comm &comm;
    nb::object comm_object;
    Arrays arrays;
};

class Comm : public Resource
{
  public:
    /* `fortran` is the MPI communicator's handle as an integer. It has none outside MPI's life. */
    Comm(std::optional<int> fortran, const char *name);

    /* Those that are open. */
    static std::vector<Comm *> all();

    void destroy() override;
    void give_up() override;
    bool is_aborted() const;
    void synchronize();

    /* After an abort, the network or a GPU may use a buffer until the communicator is destroyed. */
    void keep_if_aborted(const Arrays &arrays);

    /* Makes the child's handle with a collective call, and owns the child from then on. */
    nb::object create(nb::object child, const std::function<weir_status_t()> &call);

    weir_comm_t *handle = nullptr;
    int rank = 0, size = 0;
    std::vector<nb::object> children; /* in the order of their creation */
    std::list<nb::object> requests;   /* not yet awaited */
    size_t request_limit = 0;         /* at which the dropped ones are next tested */
    std::weak_ptr<Stream> stream_of_collectives;

  private:
    void collect_children();
    bool agree_on_all(std::vector<unsigned char> &flags);

    MPI_Comm mpi = MPI_COMM_NULL; /* a duplicate */
    Arrays kept;
    bool has_kept = false;
};

/* Aborts the communicator if an exception passes, as the other ranks would wait for ever. */
class Collectively
{
  public:
    explicit Collectively(Comm &guarded) : comm(guarded), use(guarded)
    {
    }
    Collectively(const Collectively &) = delete;
    Collectively &operator=(const Collectively &) = delete;
    ~Collectively()
    {
        if (std::uncaught_exceptions() > exceptions_before)
            comm.give_up();
    }

  private:
    Comm &comm;
    InUse use;
    int exceptions_before = std::uncaught_exceptions();
};

/* As weir::run, given the call's `stream` argument. */
void run_collective(Comm &comm, nb::handle given, Arrays arrays, const Call &call);

/* Waits for the requests that the program has dropped. */
void await_dropped_requests(Comm &comm);
/* For when the communicator has gone, and its requests with it. */
void forget_requests(Comm &comm);
/* Has MPI_Finalize destroy the windows that are left. */
void destroy_windows_at_finalize();

using CommClass = nb::class_<Comm, Resource>;

CommClass bind_comm(nb::module_ &module);
void bind_messages(nb::module_ &module, CommClass &comm);
void bind_collectives(CommClass &comm);
void bind_dots(CommClass &comm);
void bind_plans(nb::module_ &module, CommClass &comm);
void bind_windows(nb::module_ &module, CommClass &comm);

} // namespace weir

#endif
