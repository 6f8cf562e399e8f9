/* Makes a libweir with virtual GPUs, which any program can preload in the place of its own. */
#include "harness/virtual_gpus.h"

__attribute__((constructor)) static void install_virtual_gpus(void)
{
    weir_device_install(virtual_gpus_over_cuda());
}
