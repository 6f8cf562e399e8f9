/* Plans. weir/_plans.py works out their geometry. */
#include "comm.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

namespace weir
{
namespace
{

struct Plan : Child {
    using Child::Child;

    bool is_collectable() const override
    {
        return !is_started;
    }
    weir_status_t destroy_handle() override
    {
        return weir_plan_destroy(handle);
    }

    template <weir_status_t (*function)(weir_plan_t *, weir_stream_t *)>
    void enqueue(const StreamLike &stream)
    {
        require_open();
        run(choose_stream(stream, arrays), {},
            [this](weir_stream_t *on) { return function(handle, on); });
        is_started = function == weir_plan_start;
    }

    weir_plan_t *handle = nullptr;
    bool is_started = false;
};

using PlanObject = nb::typed<nb::object, Plan>;
using Sizes = std::vector<size_t>;

PlanObject create_plan(Comm &comm, Arrays arrays,
                       const std::function<weir_status_t(weir_plan_t **)> &call)
{
    auto *plan = new Plan("plan", comm, std::move(arrays));
    return comm.create(nb::cast(plan, nb::rv_policy::take_ownership),
                       [&] { return call(&plan->handle); });
}

template <typename To, typename From>
void copy_axes(To (&to)[WEIR_MOST_DIMENSIONS], const std::vector<From> &from)
{
    std::copy_n(from.begin(), std::min(from.size(), std::size(to)), to);
}

/* A weir._plans.Transfer. */
using Transfer = std::tuple<const StridedArray *, bool, int, int, ptrdiff_t, size_t, Sizes,
                            std::vector<ptrdiff_t>, std::optional<Sizes>>;

PlanObject plan_transfers(Comm &comm, const std::vector<Transfer> &given)
{
    Arrays arrays;
    std::vector<weir_transfer_t> transfers;
    for (const auto &[array, sends, peer, tag, offset, bytes, counts, strides, indices] : given) {
        weir_transfer_t &transfer = transfers.emplace_back();
        transfer.size = sizeof transfer;
        transfer.direction = sends ? WEIR_SEND : WEIR_RECV;
        transfer.peer = peer;
        transfer.tag = tag;
        transfer.dimensions = indices ? int{WEIR_LIST} : static_cast<int>(counts.size());
        transfer.buf = array->data + offset;
        transfer.element_bytes = bytes;
        copy_axes(transfer.counts, counts);
        copy_axes(transfer.strides, strides);
        transfer.indices = indices ? indices->data() : nullptr;
        transfer.index_count = indices ? indices->size() : 0;
        arrays.push_back(*array);
    }
    return create_plan(comm, std::move(arrays), [&](weir_plan_t **plan) {
        return weir_plan_create(transfers.size(), transfers.data(), comm.handle, plan);
    });
}

PlanObject plan_halo(Comm &comm, const std::vector<const StridedArray *> &fields,
                     const std::vector<int> &ranks, const std::vector<int> &periodic, bool corners,
                     const Sizes &cells, const Sizes &ghosts, const Sizes &allocated,
                     size_t element_bytes)
{
    Arrays arrays;
    std::vector<void *> addresses;
    for (const StridedArray *field : fields) {
        arrays.push_back(*field);
        addresses.push_back(field->data);
    }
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
    return create_plan(comm, std::move(arrays), [&](weir_plan_t **plan) {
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
            "set_name",
            [](Plan &self, const char *name) {
                self.require_open();
                self.require_unused();
                Outcome(weir_plan_set_name(self.handle, name)).raise_if_failed();
            },
            "name"_a, "Names the plan in this rank's stall reports and NVTX ranges.");
    comm.def("_plan_transfers", plan_transfers, "transfers"_a)
        .def("_plan_halo", plan_halo, "fields"_a, "ranks"_a, "periodic"_a, "corners"_a, "cells"_a,
             "ghosts"_a, "allocated"_a, "element_bytes"_a);
}

} // namespace weir
