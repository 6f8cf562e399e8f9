#include "array.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/vector.h>

#include <cstring>
#include <unordered_map>

namespace weir
{

/* DLPack 1's structures, beyond those that nanobind declares. */
struct ManagedTensor {
    uint32_t major, minor;
    void *context;
    void (*deleter)(ManagedTensor *self);
    uint64_t flags;
    nb::dlpack::dltensor tensor;
};

struct ExchangeApi {
    uint32_t major, minor;
    const ExchangeApi *previous;
    void *allocate;
    int (*from_object)(void *object, ManagedTensor **tensor);
    void *to_object, *view_object;
    int (*current_stream)(int32_t device_type, int32_t device, void **stream);
};

constexpr uint64_t read_only_flag = 1;

/* A weir._arrays.Library. */
struct Library {
    nb::object type, export_array, current_stream, check;
    const ExchangeApi *api = nullptr;
};

namespace
{

const Library &library_of(nb::handle object, const char *name)
{
    static auto &known = forever<std::unordered_map<PyObject *, Library>>();
    const auto found = known.find(object.type().ptr());
    if (found != known.end())
        return found->second;
    const nb::object chosen = nb::module_::import_("weir._arrays").attr("library_of")(object, name);
    Library library{nb::borrow(object.type()), chosen.attr("export"), chosen.attr("current_stream"),
                    chosen.attr("check")};
    const nb::object capsule = chosen.attr("exchange_api");
    if (!capsule.is_none())
        library.api = static_cast<const ExchangeApi *>(
            nb::cast<nb::capsule>(capsule).data("dlpack_exchange_api"));
    while (library.api && library.api->major != 1)
        library.api = library.api->previous;
    return known.emplace(library.type.ptr(), library).first->second;
}

/* Without strides, the array is contiguous. */
template <typename Integer>
void set_layout(StridedArray &array, size_t axes, const Integer *shape, const Integer *strides,
                size_t unit)
{
    array.shape.assign(shape, shape + axes);
    array.strides.resize(axes);
    array.bytes = array.element.bytes;
    for (size_t axis = axes; axis-- > 0; array.bytes *= array.shape[axis])
        array.strides[axis] = static_cast<ptrdiff_t>(strides ? strides[axis] * unit : array.bytes);
}

/* The buffer protocol -------------------------------------------------------------------------- */

char kind_of_format(const char *format)
{
    bool is_in_name = false;
    for (const char *letter = format; *letter; letter++) {
        is_in_name ^= *letter == ':';
        if (*letter == 'O' && !is_in_name)
            return 'O';
    }
    if (*format == 'Z')
        return 'c';
    if (std::strlen(format) != 1)
        return Element::other;
    for (const char *kind : {"i:bhilqn", "u:BHILQNc", "f:efdg", "b:?"})
        if (std::strchr(kind + 2, *format))
            return *kind;
    return Element::other;
}

void read_buffer(StridedArray &array)
{
    const Py_buffer &view = *PyMemoryView_GET_BUFFER(array.exported.ptr());
    if (view.suboffsets)
        throw nb::buffer_error("a buffer with suboffsets cannot be sent");
    const char *format = view.format + std::strspn(view.format, "@=<>!^");
    array.element = {kind_of_format(format), static_cast<size_t>(view.itemsize),
                     view.itemsize > 1 && std::strchr(">!", *view.format)};
    array.data = static_cast<char *>(view.buf);
    array.is_read_only = view.readonly;
    set_layout(array, view.ndim, view.shape, view.strides, 1);
}

/* DLPack --------------------------------------------------------------------------------------- */

char kind_of_dtype(nb::dlpack::dtype dtype)
{
    static constexpr char by_code[] = {'i', 'u', 'f', Element::other, Element::bfloat, 'c', 'b'};
    return dtype.lanes == 1 && dtype.code < sizeof by_code ? by_code[dtype.code] : Element::other;
}

void read_tensor(StridedArray &array, const nb::dlpack::dltensor &tensor)
{
    const int32_t type = tensor.device.device_type;
    if (type == nb::device::cuda::value || type == nb::device::cuda_managed::value)
        array.device = tensor.device.device_id;
    else if (type != nb::device::cpu::value && type != nb::device::cuda_host::value)
        fail(PyExc_TypeError, "the array is on a device of DLPack type %d, not a CPU or a CUDA GPU",
             type);
    const size_t bits = size_t{tensor.dtype.bits} * tensor.dtype.lanes;
    if (bits == 0 || bits % 8)
        fail(PyExc_TypeError, "the array's elements have %zu bits, not whole bytes", bits);
    array.element = {kind_of_dtype(tensor.dtype), bits / 8};
    array.data = static_cast<char *>(tensor.data) + tensor.byte_offset;
    set_layout(array, tensor.ndim, tensor.shape, tensor.strides, array.element.bytes);
}

/* The capsule is not marked as used, so it still frees its tensor. */
void read_capsule(StridedArray &array)
{
    const auto capsule = nb::borrow<nb::capsule>(array.exported);
    if (PyCapsule_IsValid(capsule.ptr(), "dltensor")) {
        read_tensor(array, *static_cast<nb::dlpack::dltensor *>(capsule.data()));
        return;
    }
    const auto &managed = *static_cast<ManagedTensor *>(capsule.data("dltensor_versioned"));
    if (managed.major != 1)
        fail(PyExc_BufferError, "the array speaks DLPack %u, and Weir speaks 1", managed.major);
    array.is_read_only = managed.flags & read_only_flag;
    read_tensor(array, managed.tensor);
}

nb::capsule export_by_exchange_api(const ExchangeApi &api, nb::handle object)
{
    ManagedTensor *managed = nullptr;
    if (api.from_object(object.ptr(), &managed))
        throw nb::python_error();
    return {managed, "dltensor_versioned", [](void *pointer) noexcept {
                auto *tensor = static_cast<ManagedTensor *>(pointer);
                if (tensor->deleter)
                    tensor->deleter(tensor);
            }};
}

/* The array interfaces ------------------------------------------------------------------------- */

/* It reads a weir._arrays.Interface. */
void read_interface(StridedArray &array)
{
    const auto fields = nb::cast<nb::tuple>(array.exported);
    const auto shape = nb::cast<std::vector<ptrdiff_t>>(fields[1]);
    const auto strides = nb::cast<std::vector<ptrdiff_t>>(fields[2]);
    array.data = reinterpret_cast<char *>(nb::cast<uintptr_t>(fields[0]));
    array.element = {nb::cast<char>(fields[3]), nb::cast<size_t>(fields[4]),
                     nb::cast<bool>(fields[5])};
    array.is_read_only = nb::cast<bool>(fields[6]);
    array.device = nb::cast<bool>(fields[7]) ? Array::on_unknown_gpu : Array::on_host;
    set_layout(array, shape.size(), shape.data(),
               strides.size() == shape.size() ? strides.data() : nullptr, 1);
}

/* Any array ------------------------------------------------------------------------------------ */

bool is_contiguous(const StridedArray &array)
{
    size_t stride = array.element.bytes;
    for (size_t axis = array.shape.size(); array.bytes && axis-- > 0; stride *= array.shape[axis])
        if (array.shape[axis] != 1 && array.strides[axis] != static_cast<ptrdiff_t>(stride))
            return false;
    return true;
}

} // namespace

std::string Element::name() const
{
    static constexpr const char *names[] = {"i:int", "u:uint", "f:float", "E:bfloat", "c:complex"};
    for (const char *entry : names)
        if (*entry == kind)
            return (is_swapped ? "big-endian " : "") + (entry + 2 + std::to_string(8 * bytes));
    return kind == 'b' ? "bool" : "other data of " + std::to_string(bytes) + " bytes";
}

nb::object Array::current_stream() const
{
    if (!library->api)
        return library->current_stream(source, device);
    void *stream = nullptr;
    if (library->api->current_stream(nb::device::cuda::value, device, &stream))
        throw nb::python_error();
    return nb::int_(reinterpret_cast<uintptr_t>(stream));
}

StridedArray read_strided(nb::handle object, const char *name, Use use)
{
    StridedArray array;
    const Library &library = library_of(object, name);
    if (!library.check.is_none())
        library.check(object);
    const Py_ssize_t references = Py_REFCNT(object.ptr());
    array.source = nb::borrow(object);
    array.library = &library;
    array.use = use;
    array.exported =
        library.api ? export_by_exchange_api(*library.api, object) : library.export_array(object);
    array.own_references = Py_REFCNT(object.ptr()) - references;
    if (PyMemoryView_Check(array.exported.ptr()))
        read_buffer(array);
    else if (PyCapsule_CheckExact(array.exported.ptr()))
        read_capsule(array);
    else
        read_interface(array);
    if (array.element.kind == 'O')
        fail(PyExc_TypeError, "%s holds Python objects, which mean nothing to another rank", name);
    if (use == Use::write && array.is_read_only)
        fail(PyExc_ValueError, "%s is read-only, but Weir would write to it", name);
    return array;
}

Array read_contiguous(nb::handle object, const char *name, Use use)
{
    StridedArray array = read_strided(object, name, use);
    if (!is_contiguous(array))
        fail(PyExc_ValueError,
             "%s is not contiguous in C order: pass a contiguous array, or describe this one in a "
             "plan, which takes any strides",
             name);
    return std::move(static_cast<Array &>(array));
}

void bind_arrays(nb::module_ &module)
{
    nb::class_<StridedArray>(module, "StridedArray", "Where an array lies. Strides are in bytes.")
        .def(
            "__init__",
            [](StridedArray *self, const ArrayLike &array, const char *name, bool is_written) {
                new (self)
                    StridedArray(read_strided(array, name, is_written ? Use::write : Use::read));
            },
            "array"_a.none(), "name"_a, "is_written"_a)
        .def_ro("shape", &StridedArray::shape)
        .def_ro("strides", &StridedArray::strides)
        .def_prop_ro("itemsize", [](const StridedArray &self) { return self.element.bytes; });
}

} // namespace weir
