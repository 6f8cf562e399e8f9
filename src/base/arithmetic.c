#include "base/arithmetic.h"

#include "base/sizes.h"

#include <stdbool.h>

static const struct {
    const char *name;
    size_t bytes;
} types[] = {{"I8", 1},       {"U8", 1},       {"I16", 2},     {"U16", 2},      {"I32", 4},
             {"U32", 4},      {"I64", 8},      {"U64", 8},     {"F16", 2},      {"BF16", 2},
             {"F32", 4},      {"F64", 8},      {"C64", 8},     {"C128", 16},    {"I32_I32", 8},
             {"I64_I32", 16}, {"I64_I64", 16}, {"F32_I32", 8}, {"F64_I32", 16}, {"F64_I64", 16}};

static const char *const op_names[] = {"SUM", "PROD", "MIN",    "MAX",   "BAND",
                                       "BOR", "BXOR", "MINLOC", "MAXLOC"};

size_t weir_type_bytes(weir_type_t type)
{
    return (size_t)type < WEIR_COUNT_OF(types) ? types[type].bytes : 0;
}

size_t weir_type_alignment(weir_type_t type)
{
    return types[type].bytes / (type >= WEIR_C64 ? 2 : 1);
}

weir_type_t weir_type_part(weir_type_t type)
{
    return type == WEIR_C64 ? WEIR_F32 : type == WEIR_C128 ? WEIR_F64 : type;
}

const char *weir_type_name(weir_type_t type)
{
    return types[type].name;
}

const char *weir_op_name(weir_op_t op)
{
    return op_names[op];
}

weir_status_t weir_check_arithmetic(const char *function, weir_type_t type, weir_op_t op)
{
    const bool is_pair = type >= WEIR_I32_I32;
    if (!weir_type_bytes(type))
        return weir_fail(WEIR_ERR_ARGUMENT, "%s: type is %d, not a weir_type_t", function, type);
    if ((unsigned)op > WEIR_MAXLOC)
        return weir_fail(WEIR_ERR_ARGUMENT, "%s: op is %d, not a weir_op_t", function, op);
    if (is_pair != (op >= WEIR_MINLOC))
        return weir_fail(WEIR_ERR_ARGUMENT,
                         "%s: WEIR_MINLOC and WEIR_MAXLOC go with the types of a value and an "
                         "index, such as WEIR_F64_I32, and only with those",
                         function);
    if (!is_pair && type >= WEIR_C64 && op != WEIR_SUM)
        return weir_fail(WEIR_ERR_ARGUMENT, "%s: type is complex, but op is not WEIR_SUM",
                         function);
    if (!is_pair && op >= WEIR_BAND && type >= WEIR_F16)
        return weir_fail(WEIR_ERR_ARGUMENT, "%s: op is bitwise, but type is not an integer",
                         function);
    return WEIR_OK;
}
