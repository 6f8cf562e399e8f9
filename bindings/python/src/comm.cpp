#include "comm.h"

#include "wait.h"

#include <nanobind/stl/optional.h>

#include <algorithm>
#include <thread>

/* From src/ext/ext.h, which is not C++. */
extern "C" void weir_ext_rest_thread(void);

namespace weir
{
namespace
{

struct OpenComm {
    Comm *comm;
    nb::object object;
};

auto &open_comms = forever<std::vector<OpenComm>>();

/* If Weir says that memory is still in use, it must never be freed. */
void release_unless_held(Arrays &arrays, const Outcome &outcome)
{
    Arrays released;
    released.swap(arrays);
    if (outcome.status == WEIR_ERR_TIMEOUT)
        forever<Arrays>().swap(released);
}

bool is_dropped(const nb::object &object)
{
    return Py_REFCNT(object.ptr()) == 1;
}

/* Without children, destroying a communicator is local. One with work goes the next time. */
void destroy_dropped_comms()
{
    std::vector<OpenComm> dropped;
    for (const OpenComm &entry : open_comms)
        if (is_dropped(entry.object))
            dropped.push_back(entry);
    for (const OpenComm &entry : dropped) {
        const std::vector<StreamRef> busy = busy_streams(entry.comm);
        for (const StreamRef &stream : busy)
            stream->mark();
        if (busy.empty())
            entry.comm->destroy();
    }
}

/* An abort is no reason not to clean up. */
void drain(Comm &comm)
{
    const auto unless_aborted = [&](const std::function<void()> &step) {
        try {
            step();
        } catch (const nb::python_error &error) {
            const nb::object weirs = nb::module_::import_("weir._errors").attr("Error");
            if (!error.matches(weirs) || !comm.is_aborted())
                throw;
        }
    };
    unless_aborted([&] { await_dropped_requests(comm); });
    for (const StreamRef &stream : busy_streams(&comm))
        unless_aborted([&] { stream->synchronize(); });
}

bool is_mpi_finalized()
{
    int is_finalized = 0;
    MPI_Finalized(&is_finalized);
    return is_finalized;
}

/* MPI_Finalize would cut enqueued work short. */
void finish(bool has_failed)
{
    static bool has_finished;
    if (std::exchange(has_finished, true))
        return;
    for (Comm *comm : has_failed ? Comm::all() : std::vector<Comm *>())
        comm->give_up();
    const auto attempt = [&](const std::function<void()> &step) {
        try {
            step();
        } catch (nb::python_error &error) {
            if (!has_failed)
                error.discard_as_unraisable("Weir's unfinished work");
        }
    };
    for (const OpenComm &entry : std::vector<OpenComm>(open_comms))
        attempt([&] { drain(*entry.comm); });
    for (const StreamRef &stream : busy_streams(nullptr))
        attempt([&] { stream->synchronize(); });
    stop_watching_for_interrupts();
#ifdef MPICH_VERSION
    /* mpi4py does not call libweir's wrapper of MPI_Finalize, which would do this. */
    if (!open_comms.empty())
        weir_ext_rest_thread();
#endif
}

struct Region : Child {
    using Child::Child;

    bool is_collectable() const override
    {
        return false;
    }
    weir_status_t destroy_handle() override
    {
        return weir_deregister(handle);
    }

    weir_region_t *handle = nullptr;
};

nb::typed<nb::object, Region> register_array(Comm &comm, const ArrayLike &given)
{
    const InUse use(comm);
    const Array array = read_contiguous(given, "array", Use::read);
    auto region = std::make_unique<Region>("region", comm, Arrays{array});
    call_without_gil([&] {
        return weir_register(array.data, array.bytes, comm.handle, &region->handle);
    }).raise_if_failed();
    return comm.children.emplace_back(nb::cast(region.release(), nb::rv_policy::take_ownership));
}

} // namespace

/* Children ------------------------------------------------------------------------------------- */

Child::Child(const char *what, Comm &parent, Arrays memory)
    : Resource(what), comm(parent), comm_object(nb::find(parent)), arrays(std::move(memory))
{
}

void Child::give_up()
{
    if (is_open)
        comm.give_up();
}

void Child::run(const StreamRef &stream, Arrays buffers, const Call &call)
{
    const InUse use(*this);
    if (stream && stream->graph()) { /* a plan may be bound to other arrays later */
        buffers.insert(buffers.end(), arrays.begin(), arrays.end());
        buffers.emplace_back(nb::find(*this));
    }
    weir::run(comm, stream, std::move(buffers), call);
}

void Child::destroy()
{
    if (!is_open)
        return;
    require_unused();
    const InUse use(comm);
    const nb::object self = nb::find(*this);
    bool has_called = false;
    is_open = false;
    try {
        const Outcome outcome = call_interruptibly(&comm, [&] {
            has_called = true;
            return destroy_handle();
        });
        is_open = outcome.status == WEIR_ERR_STATE; /* a refusal */
        if (!is_open) {
            comm.children.erase(std::find_if(comm.children.begin(), comm.children.end(),
                                             [&](nb::handle child) { return child.is(self); }));
            release_unless_held(arrays, outcome);
        }
        outcome.raise_if_failed();
    } catch (...) {
        is_open |= !has_called;
        throw;
    }
}

nb::object Comm::create(nb::object child, const std::function<weir_status_t()> &call)
{
    const InUse use(*this);
    const Outcome outcome = call_interruptibly(this, call);
    if (outcome.status != WEIR_OK) {
        release_unless_held(nb::cast<Child &>(child).arrays, outcome);
        outcome.raise_if_failed();
    }
    children.push_back(child);
    collect_children();
    return child;
}

/* Every rank has just made a child, so this waits for none, unless one has seen an abort. */
bool Comm::agree_on_all(std::vector<unsigned char> &flags)
{
    constexpr unsigned tests_a_look = 10000;
    bool has_agreed = false;
    call_interruptibly(this, [&] {
        MPI_Request request = MPI_REQUEST_NULL;
        MPI_Iallreduce(MPI_IN_PLACE, flags.data(), static_cast<int>(flags.size()), MPI_BYTE,
                       MPI_BAND, mpi, &request);
        int is_done = 0;
        for (unsigned tests = 1; !is_done && (tests % tests_a_look || !is_aborted()); tests++) {
            MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
            std::this_thread::yield();
        }
        has_agreed = is_done;
        return WEIR_OK;
    });
    if (!has_agreed) { /* the MPI keeps these */
        forever<std::vector<unsigned char>>().swap(flags);
        mpi = MPI_COMM_NULL;
    }
    return has_agreed;
}

/* Destroys the plans and windows that every rank has dropped. */
void Comm::collect_children()
{
    std::vector<nb::object> collective;
    std::vector<unsigned char> flags;
    for (const nb::object &child : children) {
        if (nb::isinstance<Region>(child))
            continue;
        flags.push_back(is_dropped(child) && nb::cast<Child &>(child).is_collectable());
        collective.push_back(child);
    }
    if (flags.size() < 2 || mpi == MPI_COMM_NULL)
        return;
    const Collectively guard(*this);
    if (!agree_on_all(flags))
        return;
    for (size_t i = 0; i < flags.size(); i++)
        if (flags[i])
            nb::cast<Child &>(collective[i]).destroy();
}

/* Communicators -------------------------------------------------------------------------------- */

Comm::Comm(std::optional<int> fortran, const char *name) : Resource("communicator")
{
    destroy_dropped_comms();
    const weir_options_t options = {sizeof options, name};
    call_without_gil([&] {
        MPI_Comm given = fortran ? MPI_Comm_f2c(*fortran) : MPI_COMM_NULL;
        const weir_status_t status = weir_comm_create(given, &options, &handle);
        if (status == WEIR_OK)
            MPI_Comm_dup(given, &mpi);
        return status;
    }).raise_if_failed();
    weir_comm_rank(handle, &rank);
    weir_comm_size(handle, &size);
    destroy_windows_at_finalize();
}

std::vector<Comm *> Comm::all()
{
    std::vector<Comm *> comms;
    for (const OpenComm &entry : open_comms)
        if (entry.comm->is_open)
            comms.push_back(entry.comm);
    return comms;
}

void Comm::give_up()
{
    if (is_open)
        weir_comm_abort(handle);
}

/* weir_comm_error would take an error that the program has yet to see. */
bool Comm::is_aborted() const
{
    int found = 0;
    return weir_iprobe(WEIR_PROC_NULL, 0, handle, &found, nullptr) != WEIR_OK;
}

/* Later calls fail before they touch a buffer. */
void Comm::keep_if_aborted(const Arrays &arrays)
{
    if (has_kept || !is_aborted())
        return;
    kept.insert(kept.end(), arrays.begin(), arrays.end());
    has_kept = users <= 1 && busy_streams(this).empty();
}

void Comm::synchronize()
{
    require_open();
    for (const StreamRef &stream : busy_streams(this))
        stream->synchronize();
}

void Comm::destroy()
{
    if (!is_open)
        return;
    require_unused();
    const nb::object self = nb::find(*this);
    if (!is_mpi_finalized())
        drain(*this);
    while (!children.empty())
        nb::cast<Child &>(nb::object(children.back())).destroy();
    require_open();
    require_unused();
    is_open = false;
    const Outcome outcome = call_without_gil([&] { return weir_comm_destroy(handle); });
    is_open = outcome.status == WEIR_ERR_STATE; /* a refusal */
    if (!is_open) {
        if (mpi != MPI_COMM_NULL && !is_mpi_finalized())
            MPI_Comm_free(&mpi);
        open_comms.erase(std::find_if(open_comms.begin(), open_comms.end(),
                                      [&](const OpenComm &entry) { return entry.comm == this; }));
        forget_requests(*this);
        release_unless_held(kept, outcome);
    }
    outcome.raise_if_failed();
}

CommClass bind_comm(nb::module_ &module)
{
    module.def("finish", finish, "has_failed"_a, "Ends Weir's work before MPI_Finalize.");
    const nb::class_<Child, Resource> child(module, "Child", "A plan, a window or a region.");
    const nb::class_<Region, Child> region(module, "Region",
                                           "Registered memory. Destroying it deregisters that.");
    return CommClass(module, "Comm")
        .def(
            "__init__",
            [](nb::pointer_and_handle<Comm> self, std::optional<int> fortran, const char *name) {
                start_watching_for_interrupts();
                new (self.p) Comm(fortran, name);
                open_comms.push_back({self.p, nb::borrow(self.h)});
            },
            "fortran"_a.none(), "name"_a)
        .def_ro("rank", &Comm::rank, "This process's rank.")
        .def_ro("size", &Comm::size, "The number of ranks.")
        .def("abort", &Comm::give_up, "Ends every wait on this communicator, on all its ranks.")
        .def("synchronize", &Comm::synchronize,
             "Waits for the streams that have this communicator's work, and raises its errors.")
        .def(
            "check",
            [](Comm &self) {
                const InUse use(self);
                call_without_gil([&] { return weir_comm_error(self.handle); }).raise_if_failed();
            },
            "Raises the first error of enqueued work since the last check, or the abort.")
        .def("register", register_array, "array"_a,
             "Lets peers map the array, so that large transfers take a single copy.");
}

} // namespace weir
