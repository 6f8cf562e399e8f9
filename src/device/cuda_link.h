/* The link between two GPUs of a node, as CUDA and NVML know it. */
#ifndef WEIR_DEVICE_CUDA_LINK_H
#define WEIR_DEVICE_CUDA_LINK_H

#include "device/device.h"

/* The device ops of these names. They need no context, and make none. */
weir_gpu_link_t weir_cuda_link_to(weir_device_t *device, const unsigned char *uuid);
bool weir_cuda_has_atomics_to(weir_device_t *device, const unsigned char *uuid);

#endif
