/* The executor, in the forms that devices load. */
#ifndef WEIR_ENGINE_PROGRAM_H
#define WEIR_ENGINE_PROGRAM_H

#include "device/device.h"

enum {
    WEIR_KERNEL_SOLO,
    WEIR_KERNEL_HELPFUL_SOLO,
    WEIR_KERNEL_TILES,
    WEIR_KERNEL_RETURN,
    WEIR_KERNEL_ONE_STEP,
    WEIR_KERNEL_MANY_STEPS,
    WEIR_KERNEL_FERRY,
    WEIR_KERNEL_TYPEMAP,
    WEIR_KERNEL_COLLECTIVE,
    WEIR_KERNEL_WIDE_COLLECTIVE,
    WEIR_KERNEL_PLAN,
    WEIR_KERNEL_WINDOW
};

extern const weir_program_t weir_program;

#endif
