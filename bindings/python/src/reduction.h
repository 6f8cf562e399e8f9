/* The arithmetic of a reduction or a reverse plan. */
#ifndef WEIR_PYTHON_REDUCTION_H
#define WEIR_PYTHON_REDUCTION_H

#include "array.h"

namespace weir
{

class OpName : public nb::object
{
    NB_OBJECT(OpName, object, "weir._arrays.Op", is_any_object)
};

struct Reduction {
    /* The arrays, of which there is one or more, have elements of one kind and size. */
    Reduction(const Arrays &arrays, nb::handle name);

    weir_op_t op;
    weir_type_t type;
};

} // namespace weir

#endif
