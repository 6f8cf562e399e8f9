/* Plans. weir/_plans.py works out their geometry. */
#include "comm.h"
#include "reduction.h"
#include "wait.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <set>

namespace weir
{
namespace
{

using Sizes = std::vector<size_t>;

/* Where one of weir_plan_bind's buffers lies in the program's arrays. */
struct Place {
    size_t array;
    ptrdiff_t offset;
};

/* What a plan works on. */
struct Binding {
    Arrays all_arrays() const
    {
        Arrays all(arrays.begin(), arrays.end());
        all.insert(all.end(), integers.begin(), integers.end());
        return all;
    }
    std::vector<void *> buffers() const
    {
        std::vector<void *> addresses;
        for (const Place &place : places)
            addresses.push_back(arrays[place.array].data + place.offset);
        return addresses;
    }

    std::vector<StridedArray> arrays; /* one for each field or message */
    std::vector<Place> places;
    Arrays integers; /* the counts and lists that each round reads */
};

struct Plan : Child {
    Plan(Comm &parent, Binding given)
        : Child("plan", parent, given.all_arrays()), binding(std::move(given))
    {
    }

    void destroy() override
    {
        Child::destroy();
        binding = {};
    }
    bool is_collectable() const override
    {
        return !is_started;
    }
    weir_status_t destroy_handle() override
    {
        return weir_plan_destroy(handle);
    }

    template <weir_status_t (*function)(weir_plan_t *, weir_stream_t *)>
    void enqueue(const StreamLike &given)
    {
        require_open();
        const StreamRef stream = choose_stream(given, arrays);
        if (stream && streams.insert(stream).second)
            for (auto used = streams.begin(); used != streams.end();)
                used = used->expired() ? streams.erase(used) : std::next(used);
        run(stream, {}, [this](weir_stream_t *on) { return function(handle, on); });
        is_started = function == weir_plan_start;
    }

    weir_plan_t *handle = nullptr;
    Binding binding;
    std::set<std::weak_ptr<Stream>, std::owner_less<>> streams; /* since the last bind */
    bool is_started = false;
};

using PlanObject = nb::typed<nb::object, Plan>;

PlanObject create_plan(Comm &comm, const Binding &binding,
                       const std::function<weir_status_t(weir_plan_t **)> &call)
{
    auto *plan = new Plan(comm, binding);
    return comm.create(nb::cast(plan, nb::rv_policy::take_ownership),
                       [&] { return call(&plan->handle); });
}

/* Binding and reversing ------------------------------------------------------------------------ */

bool have_same_layout(const StridedArray &a, const StridedArray &b)
{
    if (a.shape != b.shape)
        return false;
    for (size_t axis = 0; a.bytes && axis < a.shape.size(); axis++)
        if (a.shape[axis] > 1 && a.strides[axis] != b.strides[axis])
            return false;
    return true;
}

void bind(Plan &plan, const nb::args &given)
{
    plan.require_unused();
    const InUse use(plan);
    Binding binding = {{}, plan.binding.places, plan.binding.integers};
    if (given.size() != plan.binding.arrays.size())
        fail(PyExc_TypeError, "the plan has %zu arrays, but %zu were given",
             plan.binding.arrays.size(), given.size());
    for (const StridedArray &old : plan.binding.arrays) {
        const size_t i = binding.arrays.size();
        const StridedArray &array =
            binding.arrays.emplace_back(read_strided(given[i], "an array", old.use));
        if (!(array.element == old.element))
            fail(PyExc_TypeError, "array %zu holds %s, but the plan's holds %s", i,
                 array.element.name().c_str(), old.element.name().c_str());
        if (!have_same_layout(array, old))
            fail(PyExc_ValueError, "array %zu has another shape or other strides than the plan's",
                 i);
    }
    const std::vector<void *> buffers = binding.buffers();
    call_without_gil([&] {
        return weir_plan_bind(plan.handle, buffers.size(), buffers.data());
    }).raise_if_failed();
    const Arrays unbound = std::exchange(plan.arrays, binding.all_arrays());
    std::swap(plan.binding, binding);
    for (const std::weak_ptr<Stream> &used : std::exchange(plan.streams, {})) {
        const StreamRef stream = used.lock();
        Arrays arrays = unbound;
        if (stream && stream->is_busy())
            stream->keep(arrays);
    }
}

/* A rank without arrays may name any type. */
Reduction reduction_of(const Binding &binding, const OpName &op)
{
    const Array first = binding.arrays.empty() ? Array(nb::none()) : Array(binding.arrays[0]);
    const Element element = first.element;
    for (const StridedArray &array : binding.arrays) {
        if (!(array.element == element))
            fail(PyExc_TypeError, "a reverse plan has one type, but the plan has %s and %s",
                 element.name().c_str(), array.element.name().c_str());
        if (array.is_read_only)
            fail(PyExc_ValueError,
                 "the plan sends a read-only array, which its reverse would write");
    }
    Reduction by({first}, op);
    if (element.kind == 'c') /* a plan sums the two parts as real numbers */
        by.type = by.type == WEIR_C64 ? WEIR_F32 : WEIR_F64;
    return by;
}

PlanObject reverse(Plan &plan, const OpName &op)
{
    const InUse use(plan);
    const Reduction by = [&] {
        const Collectively guard(plan.comm);
        return reduction_of(plan.binding, op);
    }();
    Binding binding = plan.binding;
    for (StridedArray &array : binding.arrays)
        array.use = Use::write;
    return create_plan(plan.comm, binding, [&](weir_plan_t **made) {
        return weir_plan_reverse(plan.handle, by.type, by.op, made);
    });
}

/* Creating ------------------------------------------------------------------------------------- */

template <typename To, typename From>
void copy_axes(To (&to)[WEIR_MOST_DIMENSIONS], const std::vector<From> &from)
{
    std::copy_n(from.begin(), std::min(from.size(), std::size(to)), to);
}

const Array &add_integers(Binding &binding, nb::handle given, const char *name, Use use)
{
    const Array &array = binding.integers.emplace_back(read_contiguous(given, name, use));
    if (!(array.element == Element{'i', 4} || array.element == Element{'i', 8}))
        fail(PyExc_TypeError, "%s holds %s, not int32 or int64", name,
             array.element.name().c_str());
    return array;
}

/* A weir._plans.Transfer. */
using Transfer =
    std::tuple<size_t, bool, int, int, ptrdiff_t, size_t, Sizes, std::vector<ptrdiff_t>,
               std::optional<Sizes>, std::optional<ArrayLike>, std::optional<ArrayLike>>;

weir_transfer_t add_transfer(Binding &binding, const Transfer &given)
{
    const auto &[array, sends, peer, tag, offset, bytes, counts, strides, indices, device_indices,
                 device_count] = given;
    weir_transfer_t transfer = {};
    transfer.size = sizeof transfer;
    transfer.direction = sends ? WEIR_SEND : WEIR_RECV;
    transfer.peer = peer;
    transfer.tag = tag;
    transfer.dimensions =
        indices || device_indices ? int{WEIR_LIST} : static_cast<int>(counts.size());
    transfer.buf = binding.arrays.at(array).data + offset;
    transfer.element_bytes = bytes;
    copy_axes(transfer.counts, counts);
    copy_axes(transfer.strides, strides);
    transfer.indices = indices ? indices->data() : nullptr;
    transfer.index_count = indices ? indices->size() : 0;
    binding.places.push_back({array, offset});
    if (device_indices) {
        const Array &list = add_integers(binding, *device_indices, "device_indices", Use::read);
        transfer.device_indices = list.data;
        transfer.index_count = list.bytes / list.element.bytes;
        transfer.index_bytes = static_cast<int>(list.element.bytes);
    }
    if (device_count) {
        const Array &count = add_integers(binding, *device_count, "device_count", Use::write);
        if (count.bytes != count.element.bytes)
            fail(PyExc_ValueError, "device_count must have one element");
        transfer.device_count = count.data;
        transfer.count_bytes = static_cast<int>(count.bytes);
    }
    return transfer;
}

PlanObject plan_transfers(Comm &comm, const std::vector<StridedArray> &arrays,
                          const std::vector<Transfer> &given)
{
    Binding binding = {arrays, {}, {}};
    std::vector<weir_transfer_t> transfers;
    {
        const Collectively guard(comm);
        for (const Transfer &transfer : given)
            transfers.push_back(add_transfer(binding, transfer));
    }
    return create_plan(comm, binding, [&](weir_plan_t **plan) {
        return weir_plan_create(transfers.size(), transfers.data(), comm.handle, plan);
    });
}

PlanObject plan_halo(Comm &comm, const std::vector<StridedArray> &fields,
                     const std::vector<int> &ranks, const std::vector<int> &periodic, bool corners,
                     const Sizes &cells, const Sizes &ghosts, const Sizes &allocated,
                     size_t element_bytes)
{
    Binding binding = {fields, {}, {}};
    for (size_t i = 0; i < fields.size(); i++)
        binding.places.push_back({i, 0});
    const std::vector<void *> addresses = binding.buffers();
    weir_halo_t halo = {};
    halo.size = sizeof halo;
    halo.dimensions = static_cast<int>(ranks.size());
    halo.corners = corners;
    copy_axes(halo.ranks, ranks);
    copy_axes(halo.periodic, periodic);
    copy_axes(halo.cells, cells);
    copy_axes(halo.ghosts, ghosts);
    copy_axes(halo.allocated, allocated);
    halo.element_bytes = element_bytes;
    halo.field_count = addresses.size();
    halo.fields = addresses.data();
    return create_plan(comm, binding, [&](weir_plan_t **plan) {
        return weir_plan_create_halo(&halo, comm.handle, plan);
    });
}

} // namespace

void bind_plans(nb::module_ &module, CommClass &comm)
{
    const auto stream = "stream"_a = nb::none();
    module.attr("MOST_DIMENSIONS") = int{WEIR_MOST_DIMENSIONS};
    nb::class_<Plan, Child>(module, "Plan", "An exchange that is matched once, and run often.")
        .def("start", &Plan::enqueue<weir_plan_start>, nb::kw_only(), stream,
             "Reads all that is sent.")
        .def("wait", &Plan::enqueue<weir_plan_wait>, nb::kw_only(), stream,
             "Writes all that is received.")
        .def("run", &Plan::enqueue<weir_plan_run>, nb::kw_only(), stream,
             "A start and its wait at once.")
        .def(
            "bind", bind, "arrays"_a,
            nb::sig("def bind(self, *arrays: weir._arrays.ArrayLike) -> None"),
            "Points later calls at other arrays of the same layout: one for each field or message.")
        .def("reverse", reverse, "op"_a = "sum",
             "A plan that combines what this one receives into what it sends. The call is "
             "collective.")
        .def(
            "set_name",
            [](Plan &self, const char *name) {
                self.require_open();
                self.require_unused();
                Outcome(weir_plan_set_name(self.handle, name)).raise_if_failed();
            },
            "name"_a, "Names the plan in this rank's stall reports and NVTX ranges.");
    comm.def("_plan_transfers", plan_transfers, "arrays"_a, "transfers"_a)
        .def("_plan_halo", plan_halo, "fields"_a, "ranks"_a, "periodic"_a, "corners"_a, "cells"_a,
             "ghosts"_a, "allocated"_a, "element_bytes"_a);
}

} // namespace weir
