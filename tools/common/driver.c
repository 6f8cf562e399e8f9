#include "driver.h"

#include "text.h"

#include <dlfcn.h>

driver_t driver;

static const struct {
    const char *name;
    void *slot;
} symbols[] = {
    {"cuInit", &driver.init},
    {"cuGetErrorString", &driver.error_text},
    {"cuDriverGetVersion", &driver.version},
    {"cuDeviceGetCount", &driver.device_count},
    {"cuDeviceGet", &driver.device},
    {"cuDeviceGetName", &driver.name},
    {"cuDeviceGetPCIBusId", &driver.bus},
    {"cuDeviceGetAttribute", &driver.attribute},
    {"cuDeviceCanAccessPeer", &driver.can_access_peer},
    {"cuDevicePrimaryCtxRetain", &driver.retain_context},
    {"cuCtxSetCurrent", &driver.set_context},
    {"cuMemAlloc_v2", &driver.allocate},
    {"cuMemcpyHtoD_v2", &driver.copy_in},
    {"cuMemcpyDtoH_v2", &driver.copy_out},
    {"cuCtxSynchronize", &driver.synchronize},
    {"cuIpcGetMemHandle", &driver.export_memory},
    {"cuStreamCreate", &driver.create_stream},
    {"cuMemcpyDtoDAsync_v2", &driver.copy_async},
    {"cuStreamSynchronize", &driver.synchronize_stream},
};

const char *driver_open(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    if (!library)
        return text_format("%s", dlerror());
    for (size_t i = 0; i < COUNT_OF(symbols); i++) {
        void *function = dlsym(library, symbols[i].name);
        if (!function)
            return text_format("%s", dlerror());
        *(void **)symbols[i].slot = function;
    }
    return driver_error(driver.init(0));
}

const char *driver_error(int result)
{
    const char *text = NULL;
    if (result != 0 && driver.error_text(result, &text) != 0)
        return text_format("CUDA error %d", result);
    return text;
}
