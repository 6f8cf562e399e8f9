/* Which kind of GPU this process uses. */
#include "device/device.h"

#include <unistd.h>

static const weir_device_ops_t *installed, *accelerator;

void weir_device_install(const weir_device_ops_t *ops)
{
    installed = ops;
}

void weir_device_prepare(void)
{
    accelerator = installed ? installed : weir_cuda_ops();
}

const weir_device_ops_t *weir_accelerator(void)
{
    return accelerator;
}

bool weir_device_is_supported(void)
{
    return installed || WEIR_HAVE_CUDA;
}

/* Programs set CUDA_VISIBLE_DEVICES or fork after MPI_Init, so CUDA itself cannot be asked. */
bool weir_device_is_present(void)
{
    const bool has_node = access("/dev/nvidiactl", F_OK) == 0 || access("/dev/dxg", F_OK) == 0 ||
                          access("/dev/nvgpu", F_OK) == 0;
    return installed || (has_node && weir_cuda_ops());
}
