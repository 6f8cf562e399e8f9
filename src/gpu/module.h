/* The executor, in the forms that devices load. */
#ifndef WEIR_GPU_MODULE_H
#define WEIR_GPU_MODULE_H

#include "device/device.h"

enum {
    WEIR_KERNEL_SINGLE_OP,
    WEIR_KERNEL_SINGLE_OP_WITH_OTHERS,
    WEIR_KERNEL_TILES,
    WEIR_KERNEL_RETURN,
    WEIR_KERNEL_ONE_WORK,
    WEIR_KERNEL_MANY_WORKS,
    WEIR_KERNEL_COPY,
    WEIR_KERNEL_TYPEMAP,
    WEIR_KERNEL_COLLECTIVE,
    WEIR_KERNEL_WIDE_COLLECTIVE,
    WEIR_KERNEL_PLAN,
    WEIR_KERNEL_WINDOW
};

extern const weir_program_t weir_program;

#endif
