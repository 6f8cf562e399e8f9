/* Whether a CUDA context is running any kernel. */
#ifndef WEIR_DEVICE_CUDA_IDLE_H
#define WEIR_DEVICE_CUDA_IDLE_H

#include "device/cuda_driver.h"

#include <stdbool.h>

/* For the current context. Returns false also where it cannot safely tell. */
bool weir_cuda_context_is_idle(CUcontext context);

#endif
