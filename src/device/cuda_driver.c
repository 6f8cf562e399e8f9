#include "device/cuda_driver.h"

#include <dlfcn.h>
#include <pthread.h>

weir_cuda_driver_t weir_cu;

static weir_error_t outcome;

static weir_status_t find_function(PFN_cuGetProcAddress_v12000 find, const char *name, int version,
                                   void **function)
{
    if (find(name, function, version, CU_GET_PROC_ADDRESS_LEGACY_STREAM, NULL) == CUDA_SUCCESS &&
        *function)
        return WEIR_OK;
    return weir_fail(WEIR_ERR_UNSUPPORTED, "the CUDA driver lacks %s", name);
}

static weir_status_t find_functions(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return weir_fail(WEIR_ERR_UNSUPPORTED, "no CUDA driver: %s", dlerror());
    PFN_cuGetProcAddress_v12000 find = NULL;
    *(void **)&find = dlsym(library, "cuGetProcAddress_v2");
    if (!find)
        return weir_fail(WEIR_ERR_UNSUPPORTED, "the CUDA driver is older than CUDA 12");
#define FIND(name, version)                                                                        \
    WEIR_TRY(find_function(find, "cu" #name, version, (void **)&weir_cu.name));
    WEIR_CUDA_FUNCTIONS(FIND)
#undef FIND
    find("cuCtxSetFlags", (void **)&weir_cu.CtxSetFlags, 12010, CU_GET_PROC_ADDRESS_LEGACY_STREAM,
         NULL);
    find("cuCtxRecordEvent", (void **)&weir_cu.CtxRecordEvent, 12050,
         CU_GET_PROC_ADDRESS_LEGACY_STREAM, NULL);
    return WEIR_OK;
}

static void load(void)
{
    weir_error_keep(&outcome, find_functions());
}

weir_status_t weir_cuda_driver_load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return weir_error_raise(&outcome);
}

weir_status_t weir_fail_cuda(const char *function, CUresult result)
{
    const char *text = NULL;
    weir_cu.GetErrorString(result, &text);
    return weir_fail(result == CUDA_ERROR_OUT_OF_MEMORY ? WEIR_ERR_NO_MEMORY : WEIR_ERR_CUDA,
                     "%s: %s (CUDA error %d)", function, text ? text : "unknown error", result);
}
