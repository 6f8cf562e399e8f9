/* The operands of a local reduction. Compiled as C and as CUDA. */
#ifndef WEIR_EXT_OPERANDS_H
#define WEIR_EXT_OPERANDS_H

#include <stdint.h>

/* On a GPU all addresses are multiples of this, and `bytes` is rounded up to one. */
enum { WEIR_OPERAND_ALIGNMENT = 16 };

/* They lie in a row of slots, which the reduction may overwrite, except that one may lie apart. */
typedef struct {
    uint64_t slots, stride, bytes;
    uint64_t apart;  /* if not 0, the address of operand `apart_index` */
    uint64_t result; /* if not 0, gets the reduction of operands 0 to `last`; it may be `apart` */
    uint32_t count, apart_index, last;
    uint8_t type, op;       /* a weir_type_t and a weir_op_t */
    uint8_t keeps_prefixes; /* slot i gets the reduction of operands 0 to i */
} weir_operands_t;

#endif
