#include "collective/arithmetic.h"

#include <limits.h>

typedef enum { SIGNED, UNSIGNED, REAL, COMPLEX, BITS, UNKNOWN } family_t;

static family_t family_of(MPI_Datatype type)
{
    /* clang-format off */
    static const struct {
        MPI_Datatype type;
        family_t family;
    } known[] = {
        {MPI_DOUBLE, REAL}, {MPI_FLOAT, REAL}, {MPI_REAL, REAL}, {MPI_DOUBLE_PRECISION, REAL},
        {MPI_INT, SIGNED}, {MPI_LONG, SIGNED}, {MPI_LONG_LONG, SIGNED}, {MPI_SHORT, SIGNED},
        {MPI_SIGNED_CHAR, SIGNED}, {MPI_INT8_T, SIGNED}, {MPI_INT16_T, SIGNED},
        {MPI_INT32_T, SIGNED}, {MPI_INT64_T, SIGNED}, {MPI_INTEGER, SIGNED},
        {MPI_UNSIGNED, UNSIGNED}, {MPI_UNSIGNED_LONG, UNSIGNED}, {MPI_UNSIGNED_LONG_LONG, UNSIGNED},
        {MPI_UNSIGNED_SHORT, UNSIGNED}, {MPI_UNSIGNED_CHAR, UNSIGNED}, {MPI_UINT8_T, UNSIGNED},
        {MPI_UINT16_T, UNSIGNED}, {MPI_UINT32_T, UNSIGNED}, {MPI_UINT64_T, UNSIGNED},
        {MPI_C_FLOAT_COMPLEX, COMPLEX}, {MPI_C_DOUBLE_COMPLEX, COMPLEX}, {MPI_COMPLEX, COMPLEX},
        {MPI_DOUBLE_COMPLEX, COMPLEX}, {MPI_BYTE, BITS},
        {MPI_CHAR, CHAR_MIN ? SIGNED : UNSIGNED},
#if defined(MPI_REAL8) && defined(MPI_INTEGER8)
        {MPI_REAL4, REAL}, {MPI_REAL8, REAL}, {MPI_INTEGER4, SIGNED}, {MPI_INTEGER8, SIGNED},
#endif
    };
    /* clang-format on */
    for (size_t i = 0; i < WEIR_COUNT_OF(known); i++)
        if (known[i].type == type)
            return known[i].family;
    return UNKNOWN;
}

bool arithmetic_find(MPI_Datatype type, MPI_Op op, arithmetic_t *found)
{
    static const MPI_Op ops[] = {
        [WEIR_SUM] = MPI_SUM,   [WEIR_PROD] = MPI_PROD, [WEIR_MIN] = MPI_MIN,  [WEIR_MAX] = MPI_MAX,
        [WEIR_BAND] = MPI_BAND, [WEIR_BOR] = MPI_BOR,   [WEIR_BXOR] = MPI_BXOR};
    static const weir_type_t integers[2][4] = {{WEIR_I8, WEIR_I16, WEIR_I32, WEIR_I64},
                                               {WEIR_U8, WEIR_U16, WEIR_U32, WEIR_U64}};
    const family_t family = family_of(type);
    size_t index = 0;
    int bytes = 0;
    while (index < WEIR_COUNT_OF(ops) && ops[index] != op)
        index++;
    if (family == UNKNOWN || index == WEIR_COUNT_OF(ops))
        return false;
    PMPI_Type_size(type, &bytes);
    found->op = (weir_op_t)index;
    found->type_bytes = (size_t)bytes;
    found->element_bytes = (size_t)bytes / (family == COMPLEX ? 2 : 1);
    if (found->element_bytes > sizeof(double))
        return false;
    if (family == REAL || family == COMPLEX) {
        found->type = found->element_bytes == sizeof(float) ? WEIR_F32 : WEIR_F64;
        return found->op <= (family == COMPLEX ? WEIR_SUM : WEIR_MAX);
    }
    found->type = integers[family != SIGNED][__builtin_ctz((unsigned)bytes)];
    return family != BITS || found->op >= WEIR_BAND;
}
