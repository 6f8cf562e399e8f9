/* WEIR_MINLOC and WEIR_MAXLOC, which only CPUs compute. */
#include "coll/executor.h"

#include <math.h>
#include <string.h>

#define NEVER(value) false

/* A NaN beats every number, and of two that neither beats the lower index wins. So the order of the
 * operands does not matter. */
#define COMBINE_CASE(TYPE, Value, Index, is_nan)                                                   \
    case TYPE:                                                                                     \
        for (uint64_t at = 0; at < bytes;) {                                                       \
            struct {                                                                               \
                Value value;                                                                       \
                Index index;                                                                       \
            } x, y;                                                                                \
            memcpy(&x, a + at, sizeof x);                                                          \
            memcpy(&y, b + at, sizeof y);                                                          \
            const int order = sign * ((y.value > x.value) - (y.value < x.value)) +                 \
                              !!is_nan(y.value) - !!is_nan(x.value);                               \
            memcpy(to + at, (order ? order > 0 : y.index < x.index) ? &y : &x, sizeof x);          \
            at += sizeof x;                                                                        \
        }                                                                                          \
        break

void weir_combine_locations(char *to, const char *a, const char *b, uint64_t bytes, unsigned type,
                            unsigned op)
{
    const int sign = op == WEIR_MAXLOC ? 1 : -1;
    switch (type) {
        COMBINE_CASE(WEIR_I32_I32, int32_t, int32_t, NEVER);
        COMBINE_CASE(WEIR_I64_I32, int64_t, int32_t, NEVER);
        COMBINE_CASE(WEIR_I64_I64, int64_t, int64_t, NEVER);
        COMBINE_CASE(WEIR_F32_I32, float, int32_t, isnan);
        COMBINE_CASE(WEIR_F64_I32, double, int32_t, isnan);
        COMBINE_CASE(WEIR_F64_I64, double, int64_t, isnan);
    default:
        break;
    }
}
