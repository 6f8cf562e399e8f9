/* A CUDA driver whose GPUs are at the PCI addresses in $MOCK_BUSES. It can only list them. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { NO_DEVICE = 100, NOT_SUPPORTED = 801, BUS_LENGTH = sizeof "0000:00:00.0" - 1 };

static const char *buses(void)
{
    return getenv("MOCK_BUSES") ?: "";
}

int cuInit(unsigned flags)
{
    return flags || !*buses() ? NO_DEVICE : 0;
}

int cuGetErrorString(int result, const char **text)
{
    *text = result == NO_DEVICE ? "no CUDA-capable device is detected" : "operation not supported";
    return 0;
}

int cuDriverGetVersion(int *version)
{
    *version = 12040;
    return 0;
}

int cuDeviceGetCount(int *count)
{
    *count = (int)(strlen(buses()) + 1) / (BUS_LENGTH + 1);
    return 0;
}

int cuDeviceGet(int *device, int ordinal)
{
    *device = ordinal;
    return 0;
}

int cuDeviceGetName(char *name, int size, int device)
{
    snprintf(name, size, "Mock %d", device);
    return 0;
}

int cuDeviceGetPCIBusId(char *bus, int size, int device)
{
    snprintf(bus, size, "%.*s", BUS_LENGTH, buses() + (size_t)device * (BUS_LENGTH + 1));
    return 0;
}

int cuDeviceGetAttribute(int *value, int attribute, int device)
{
    (void)attribute, (void)device;
    *value = getenv("MOCK_MPS") != NULL;
    return 0;
}

/* Only GPUs 0 and 1 are peers. */
int cuDeviceCanAccessPeer(int *can, int device, int peer)
{
    *can = device + peer == 1;
    return 0;
}

#define UNSUPPORTED(name)                                                                          \
    int name(void)                                                                                 \
    {                                                                                              \
        return NOT_SUPPORTED;                                                                      \
    }

UNSUPPORTED(cuDevicePrimaryCtxRetain)
UNSUPPORTED(cuCtxSetCurrent)
UNSUPPORTED(cuCtxSynchronize)
UNSUPPORTED(cuMemAlloc_v2)
UNSUPPORTED(cuMemcpyHtoD_v2)
UNSUPPORTED(cuMemcpyDtoH_v2)
UNSUPPORTED(cuIpcGetMemHandle)
UNSUPPORTED(cuStreamCreate)
UNSUPPORTED(cuMemcpyDtoDAsync_v2)
UNSUPPORTED(cuStreamSynchronize)
