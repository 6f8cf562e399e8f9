#include "reduction.h"

#include <nanobind/stl/string_view.h>

namespace weir
{
namespace
{

weir_op_t op_of(nb::handle given)
{
    static constexpr std::pair<std::string_view, weir_op_t> ops[] = {
        {"sum", WEIR_SUM},   {"prod", WEIR_PROD},     {"min", WEIR_MIN},
        {"max", WEIR_MAX},   {"band", WEIR_BAND},     {"bor", WEIR_BOR},
        {"bxor", WEIR_BXOR}, {"minloc", WEIR_MINLOC}, {"maxloc", WEIR_MAXLOC}};
    std::string_view name;
    if (nb::try_cast(given, name))
        for (const auto &[known, op] : ops)
            if (name == known)
                return op;
    fail(PyExc_ValueError,
         "op is %R, not 'sum', 'prod', 'min', 'max', 'band', 'bor', 'bxor', 'minloc' or 'maxloc'",
         given.ptr());
}

/* No protocol but NumPy's dtype describes the fields of a record. */
weir_type_t pair_type_of(const Array &array)
{
    static constexpr std::pair<std::string_view, weir_type_t> types[] = {
        {"<i4<i4", WEIR_I32_I32}, {"<i8<i4", WEIR_I64_I32}, {"<i8<i8", WEIR_I64_I64},
        {"<f4<i4", WEIR_F32_I32}, {"<f8<i4", WEIR_F64_I32}, {"<f8<i8", WEIR_F64_I64}};
    const nb::object fields = nb::module_::import_("weir._arrays").attr("pair_of")(array.source);
    for (const auto &[known, type] : types)
        if (nb::cast<std::string_view>(fields) == known)
            return type;
    fail(PyExc_TypeError, "'minloc' and 'maxloc' need aligned records of a value and then an "
                          "index, such as np.dtype('f8, i8', align=True)");
}

} // namespace

Reduction::Reduction(const Arrays &arrays, nb::handle name) : op(op_of(name))
{
    static constexpr std::pair<Element, weir_type_t> types[] = {
        {{'f', 8}, WEIR_F64}, {{'f', 4}, WEIR_F32},  {{'f', 2}, WEIR_F16},
        {{'i', 8}, WEIR_I64}, {{'i', 4}, WEIR_I32},  {{'i', 2}, WEIR_I16},
        {{'u', 8}, WEIR_U64}, {{'u', 4}, WEIR_U32},  {{'u', 2}, WEIR_U16},
        {{'i', 1}, WEIR_I8},  {{'u', 1}, WEIR_U8},   {{Element::bfloat, 2}, WEIR_BF16},
        {{'c', 8}, WEIR_C64}, {{'c', 16}, WEIR_C128}};
    if (op >= WEIR_MINLOC) {
        type = pair_type_of(arrays.front());
        if (pair_type_of(arrays.back()) != type)
            fail(PyExc_TypeError, "the records of send and recv have different fields");
        return;
    }
    Element element = arrays[0].element;
    if (element.kind == 'b' && op != WEIR_SUM) /* the others keep 0 and 1 */
        element.kind = 'u';
    for (const auto &[known, known_type] : types)
        if (element == known && (op < WEIR_BAND || known_type < WEIR_F16) &&
            (op == WEIR_SUM || element.kind != 'c')) {
            type = known_type;
            return;
        }
    fail(PyExc_TypeError, "Weir cannot reduce %s by %R", arrays[0].element.name().c_str(),
         name.ptr());
}

} // namespace weir
