#include "base/arithmetic.h"

static const char *const type_names[] = {
    "I8",  "U8",  "I16", "U16",  "I32",     "U32",     "I64",     "U64",     "F16",     "BF16",
    "F32", "F64", "C64", "C128", "I32_I32", "I64_I32", "I64_I64", "F32_I32", "F64_I32", "F64_I64"};

static const char *const op_names[] = {"SUM", "PROD", "MIN",    "MAX",   "BAND",
                                       "BOR", "BXOR", "MINLOC", "MAXLOC"};

size_t weir_type_alignment(weir_type_t type)
{
    return weir_type_bytes(type) / (type >= WEIR_C64 ? 2 : 1);
}

const char *weir_type_name(weir_type_t type)
{
    return type_names[type];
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
    if (is_pair || weir_type_combines_by(type, op))
        return WEIR_OK;
    return weir_fail(WEIR_ERR_ARGUMENT, "%s: %s", function,
                     type >= WEIR_C64 ? "type is complex, but op is not WEIR_SUM"
                                      : "op is bitwise, but type is not an integer");
}
