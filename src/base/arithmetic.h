/* The types and operations of reductions and of reverse plans. */
#ifndef WEIR_BASE_ARITHMETIC_H
#define WEIR_BASE_ARITHMETIC_H

#include "base/status.h"

weir_status_t weir_check_arithmetic(const char *function, weir_type_t type, weir_op_t op);

/* 0 for an invalid type. The others need valid arguments. */
size_t weir_type_bytes(weir_type_t type);
size_t weir_type_alignment(weir_type_t type);

/* A complex number is summed as two of this type. Any other type is its own part. */
weir_type_t weir_type_part(weir_type_t type);

const char *weir_type_name(weir_type_t type);
const char *weir_op_name(weir_op_t op);

#endif
