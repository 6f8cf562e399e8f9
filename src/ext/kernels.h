/* The entry points of kernels.cu. pack.c embeds them. */
#ifndef WEIR_EXT_KERNELS_H
#define WEIR_EXT_KERNELS_H

#include "device/device.h"

enum { WEIR_EXT_TYPEMAP_KERNEL, WEIR_EXT_REDUCTION_KERNEL, WEIR_EXT_KERNELS };

extern weir_function_t weir_ext_kernels[WEIR_EXT_KERNELS];

#endif
