/* The types and operations of reductions and of reverse plans. */
#ifndef WEIR_BASE_ARITHMETIC_H
#define WEIR_BASE_ARITHMETIC_H

#include "base/status.h"

#include <stdbool.h>

#define WEIR_SHARED_CODE static inline
#include <weir/detail/types.h>

weir_status_t weir_check_arithmetic(const char *function, weir_type_t type, weir_op_t op);

/* These need valid arguments. */
size_t weir_type_alignment(weir_type_t type);
const char *weir_type_name(weir_type_t type);
const char *weir_op_name(weir_op_t op);

#endif
