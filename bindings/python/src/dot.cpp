/* Dot products whose bits depend on neither the ranks nor the device. */
#include "comm.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

namespace weir
{
namespace
{

using Xs = std::vector<ArrayLike>;
using Ys = std::optional<std::vector<std::optional<ArrayLike>>>;

constexpr Element float32 = {'f', 4}, float64 = {'f', 8};

/* All have the type and the size of the first. */
const void *add_vector(Arrays &arrays, nb::handle given, const char *name)
{
    const Array &array = arrays.emplace_back(read_contiguous(given, name, Use::read));
    const Array &first = arrays[0];
    if (!(array.element == float32 || array.element == float64))
        fail(PyExc_TypeError, "%s holds %s, not float32 or float64", name,
             array.element.name().c_str());
    if (!(array.element == first.element))
        fail(PyExc_TypeError, "the vectors hold both float32 and float64");
    if (array.bytes != first.bytes)
        fail(PyExc_ValueError, "one vector has %zu elements, but another has %zu",
             first.bytes / first.element.bytes, array.bytes / array.element.bytes);
    return array.data;
}

void dots_into(Comm &comm, const Xs &xs, const Ys &ys, const ArrayLike &out,
               const StreamLike &stream)
{
    const Collectively guard(comm);
    if (xs.empty() || (ys && ys->size() != xs.size()))
        fail(PyExc_ValueError, "xs needs a vector or more, and ys as many entries");
    Arrays arrays;
    std::vector<const void *> x;
    std::vector<const void *> y;
    for (size_t i = 0; i < xs.size(); i++) {
        x.push_back(add_vector(arrays, xs[i], "x"));
        y.push_back(ys && (*ys)[i] ? add_vector(arrays, *(*ys)[i], "y") : nullptr);
    }
    const Array &results = arrays.emplace_back(read_contiguous(out, "out", Use::write));
    if (!(results.element == float64))
        fail(PyExc_TypeError, "out holds %s, not float64", results.element.name().c_str());
    if (results.bytes != xs.size() * sizeof(double))
        fail(PyExc_ValueError, "out has %zu elements, but needs %zu",
             results.bytes / sizeof(double), xs.size());
    auto *sums = reinterpret_cast<double *>(results.data);
    const size_t count = arrays[0].bytes / arrays[0].element.bytes;
    const weir_type_t type = arrays[0].element == float32 ? WEIR_F32 : WEIR_F64;
    run_collective(comm, stream, std::move(arrays), [&](weir_stream_t *handle) {
        return xs.size() == 1 ? weir_dot(x[0], y[0], count, type, sums, comm.handle, handle)
                              : weir_dots(xs.size(), x.data(), y.data(), count, type, sums,
                                          comm.handle, handle);
    });
}

/* With its results on the host, the call acts at once. */
std::vector<double> dots(Comm &comm, const Xs &xs, const Ys &ys)
{
    const nb::object out =
        nb::module_::import_("array").attr("array")("d", std::vector<double>(xs.size()));
    dots_into(comm, xs, ys, nb::borrow<ArrayLike>(out), nb::borrow<StreamLike>(nb::none()));
    return nb::cast<std::vector<double>>(out);
}

} // namespace

void bind_dots(CommClass &comm)
{
    using Y = std::optional<ArrayLike>;
    const auto stream = "stream"_a = nb::none();
    comm.def(
            "dot",
            [](Comm &self, const ArrayLike &x, const Y &y) {
                return dots(self, {x}, std::vector{y})[0];
            },
            "x"_a, "y"_a = nb::none(),
            "The exact dot product over all ranks, or without y the sum of x. It acts at once.")
        .def(
            "dot",
            [](Comm &self, const ArrayLike &x, const Y &y, const ArrayLike &out,
               const StreamLike &given) { dots_into(self, {x}, std::vector{y}, out, given); },
            "x"_a, "y"_a = nb::none(), nb::kw_only(), "out"_a, stream,
            "Stores it in an array of one float64, in stream order.")
        .def("dots", dots, "xs"_a, "ys"_a = nb::none(), "Several dot products at once.")
        .def("dots", dots_into, "xs"_a, "ys"_a = nb::none(), nb::kw_only(), "out"_a, stream,
             "Stores them in an array of float64, in stream order.");
}

} // namespace weir
