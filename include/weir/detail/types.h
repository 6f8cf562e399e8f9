/* Part of <weir/device.cuh>, and not for direct use: what CPUs and kernels know of a weir_type_t.
 */
#ifndef WEIR_DETAIL_TYPES_H
#define WEIR_DETAIL_TYPES_H

#include <weir/weir.h>

/* 0 for an invalid type. */
WEIR_SHARED_CODE size_t weir_type_bytes(unsigned type)
{
    if (type <= WEIR_U64)
        return (size_t)1 << type / 2;
    if (type <= WEIR_F64)
        return type <= WEIR_BF16 ? 2 : type == WEIR_F32 ? 4 : 8;
    if (type > WEIR_F64_I64)
        return 0;
    return type == WEIR_C64 || type == WEIR_I32_I32 || type == WEIR_F32_I32 ? 8 : 16;
}

/* A complex number is summed as two of this type. Any other type is its own part. */
WEIR_SHARED_CODE weir_type_t weir_type_part(weir_type_t type)
{
    return type == WEIR_C64 ? WEIR_F32 : type == WEIR_C128 ? WEIR_F64 : type;
}

/* Whether the type is a number, and not a pair, and the op is for such numbers. */
WEIR_SHARED_CODE bool weir_type_combines_by(unsigned type, unsigned op)
{
    const unsigned last_op = type <= WEIR_U64 ? WEIR_BXOR : type <= WEIR_F64 ? WEIR_MAX : WEIR_SUM;
    return type <= WEIR_C128 && op <= last_op;
}

#endif
