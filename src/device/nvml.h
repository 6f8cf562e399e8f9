/*
 * NVML, which sees the GPUs that CUDA_VISIBLE_DEVICES hides. It comes with the driver and is loaded
 * at run time. Not every toolkit has its header, so the few declarations stand here.
 */
#ifndef WEIR_DEVICE_NVML_H
#define WEIR_DEVICE_NVML_H

typedef struct weir_nvml_gpu weir_nvml_gpu_t;

typedef enum {
    WEIR_NVML_READ,
    WEIR_NVML_WRITE,
    WEIR_NVML_NVLINK,
    WEIR_NVML_ATOMICS
} weir_nvml_capability_t;

enum { WEIR_NVML_P2P_OK = 0, WEIR_NVML_P2P_UNKNOWN = 6 };

/* Each function returns 0 on success. */
typedef struct {
    int (*Init_v2)(void);
    int (*DeviceGetHandleByUUID)(const char *uuid, weir_nvml_gpu_t **gpu);
    int (*DeviceGetP2PStatus)(weir_nvml_gpu_t *from, weir_nvml_gpu_t *to,
                              weir_nvml_capability_t capability, int *status);
    int (*DeviceGetDeviceHandleFromMigDeviceHandle)(weir_nvml_gpu_t *mig, weir_nvml_gpu_t **whole);
    int (*DeviceGetGpuInstanceId)(weir_nvml_gpu_t *mig, unsigned *id);
} weir_nvml_t;

/* NULL if NVML is missing or does not start. The first call is slow. */
const weir_nvml_t *weir_nvml(void);

#endif
