/* The CUDA driver, loaded at run time so that one binary runs with or without it. */
#ifndef WEIR_DEVICE_CUDA_DRIVER_H
#define WEIR_DEVICE_CUDA_DRIVER_H

#include "base/status.h"

#include <cudaTypedefs.h>

/* Each function with the CUDA version that gave it the signature used here. */
#define WEIR_CUDA_FUNCTIONS(X)                                                                     \
    X(CtxGetCurrent, 4000)                                                                         \
    X(CtxGetDevice, 2000)                                                                          \
    X(CtxGetFlags, 7000)                                                                           \
    X(CtxGetStreamPriorityRange, 5050)                                                             \
    X(CtxSetCurrent, 4000)                                                                         \
    X(CtxSynchronize, 2000)                                                                        \
    X(DeviceCanAccessPeer, 4000)                                                                   \
    X(DeviceGet, 2000)                                                                             \
    X(DeviceGetAttribute, 2000)                                                                    \
    X(DeviceGetCount, 2000)                                                                        \
    X(DeviceGetName, 2000)                                                                         \
    X(DeviceGetUuid, 11040)                                                                        \
    X(DevicePrimaryCtxRetain, 7000)                                                                \
    X(DriverGetVersion, 2020)                                                                      \
    X(EventCreate, 2000)                                                                           \
    X(EventDestroy, 4000)                                                                          \
    X(EventQuery, 2000)                                                                            \
    X(EventRecord, 2000)                                                                           \
    X(FuncGetAttribute, 2020)                                                                      \
    X(GetErrorString, 6000)                                                                        \
    X(GraphClone, 10000)                                                                           \
    X(GraphCreate, 10000)                                                                          \
    X(GraphDebugDotPrint, 11030)                                                                   \
    X(GraphDestroy, 10000)                                                                         \
    X(GraphRetainUserObject, 11030)                                                                \
    X(Init, 2000)                                                                                  \
    X(IpcCloseMemHandle, 4010)                                                                     \
    X(IpcGetMemHandle, 4010)                                                                       \
    X(IpcOpenMemHandle, 11000)                                                                     \
    X(LaunchHostFunc, 10000)                                                                       \
    X(LaunchKernelEx, 11060)                                                                       \
    X(MemAlloc, 3020)                                                                              \
    X(MemFree, 3020)                                                                               \
    X(MemHostGetDevicePointer, 3020)                                                               \
    X(MemHostRegister, 6050)                                                                       \
    X(MemHostUnregister, 4000)                                                                     \
    X(MemcpyAsync, 4000)                                                                           \
    X(MemcpyHtoDAsync, 3020)                                                                       \
    X(ModuleGetFunction, 2000)                                                                     \
    X(ModuleLoadData, 2000)                                                                        \
    X(PointerGetAttributes, 7000)                                                                  \
    X(PointerSetAttribute, 6000)                                                                   \
    X(StreamCreateWithPriority, 5050)                                                              \
    X(StreamDestroy, 4000)                                                                         \
    X(StreamGetCaptureInfo, 11030)                                                                 \
    X(StreamGetCtx, 9020)                                                                          \
    X(StreamQuery, 2000)                                                                           \
    X(StreamSynchronize, 2000)                                                                     \
    X(StreamWaitEvent, 3020)                                                                       \
    X(StreamWaitValue64, 11070)                                                                    \
    X(StreamWriteValue64, 11070)                                                                   \
    X(ThreadExchangeStreamCaptureMode, 10010)                                                      \
    X(UserObjectCreate, 11030)                                                                     \
    X(UserObjectRelease, 11030)

typedef struct {
#define WEIR_CUDA_FIELD(name, version) PFN_cu##name##_v##version name;
    WEIR_CUDA_FUNCTIONS(WEIR_CUDA_FIELD)
#undef WEIR_CUDA_FIELD
    CUresult (*CtxSetFlags)(unsigned flags);                      /* NULL before CUDA 12.1 */
    CUresult (*CtxRecordEvent)(CUcontext context, CUevent event); /* NULL before CUDA 12.5 */
} weir_cuda_driver_t;

extern weir_cuda_driver_t weir_cu;

/* Fills weir_cu without initialising CUDA. Every call gives the outcome of the first. */
weir_status_t weir_cuda_driver_load(void);

/* WEIR_ERR_CUDA, with the driver's text. */
weir_status_t weir_fail_cuda(const char *function, CUresult result);

static inline weir_status_t weir_check_cuda(const char *function, CUresult result)
{
    return result == CUDA_SUCCESS ? WEIR_OK : weir_fail_cuda(function, result);
}

#define WEIR_CU(name, ...) weir_check_cuda("cu" #name, weir_cu.name(__VA_ARGS__))

#endif
