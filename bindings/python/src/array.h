/* Reading where an array lies, without a copy. weir/_arrays.py chooses the protocol for each type.
 */
#ifndef WEIR_PYTHON_ARRAY_H
#define WEIR_PYTHON_ARRAY_H

#include "errors.h"

#include <vector>

namespace weir
{

inline bool is_any_object(PyObject * /*unused*/)
{
    return true;
}

/* These take any object, so that the error can say what is wrong with it. */
class ArrayLike : public nb::object
{
    NB_OBJECT(ArrayLike, object, "weir._arrays.ArrayLike", is_any_object)
};

class StreamLike : public nb::object
{
    NB_OBJECT(StreamLike, object, "weir._arrays.StreamLike", is_any_object)
};

/* The type of an element, with NumPy's letter for its kind. */
struct Element {
    static constexpr char bfloat = 'E', other = 'V';

    bool operator==(const Element &rhs) const
    {
        return kind == rhs.kind && bytes == rhs.bytes && is_swapped == rhs.is_swapped;
    }
    std::string name() const;

    char kind = 'u';
    size_t bytes = 1;
    bool is_swapped = false;
};

struct Library;

/* An array, or any other object that work uses. A copy of this keeps it alive. */
struct Array {
    static constexpr int on_host = -1, on_unknown_gpu = -2;

    Array() = default;
    explicit Array(nb::handle object) : source(nb::borrow(object))
    {
    }

    bool is_on_gpu() const
    {
        return device != on_host;
    }
    /* Whether the program has no reference left. */
    bool is_dropped() const
    {
        return Py_REFCNT(source.ptr()) <= own_references;
    }
    /* The stream on which its library would now enqueue work, as an object or a handle. */
    nb::object current_stream() const;

    nb::object source;
    nb::object exported; /* what the protocol wants kept while the memory is used */
    Py_ssize_t own_references = 1;
    const Library *library = nullptr;
    char *data = nullptr;
    size_t bytes = 0;
    Element element;
    int device = on_host;
};

using Arrays = std::vector<Array>;

enum class Use { read, write };

/* An array with any strides, which are in bytes. */
struct StridedArray : Array {
    std::vector<size_t> shape;
    std::vector<ptrdiff_t> strides;
    bool is_read_only = false;
    Use use = Use::read;
};

/* `name` is for errors. */
StridedArray read_strided(nb::handle object, const char *name, Use use);

/* Refuses an array that is not contiguous in C order. */
Array read_contiguous(nb::handle object, const char *name, Use use);

void bind_arrays(nb::module_ &module);

} // namespace weir

#endif
