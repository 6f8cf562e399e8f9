#include "device/nvml.h"

#include "base/log.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>

static weir_nvml_t nvml;
static bool is_usable;

static void load(void)
{
    void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL);
#define FIND(name) (*(void **)&nvml.name = dlsym(library, "nvml" #name))
    is_usable = library && FIND(Init_v2) && FIND(DeviceGetHandleByUUID) &&
                FIND(DeviceGetP2PStatus) && FIND(DeviceGetDeviceHandleFromMigDeviceHandle) &&
                FIND(DeviceGetGpuInstanceId) && nvml.Init_v2() == 0;
#undef FIND
    if (!is_usable)
        weir_log(WEIR_LOG_INFO,
                 "NVML (libnvidia-ml.so.1) cannot be used, so NVLink is taken for PCIe");
}

const weir_nvml_t *weir_nvml(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return is_usable ? &nvml : NULL;
}
