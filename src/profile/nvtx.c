#include "profile/nvtx.h"

#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>

atomic_bool weir_has_profiler;
static _Atomic(nvtxDomainHandle_t) domain;

/* NVTX loads the profiler's library at its first call. Without one, it makes no domain. */
static void find_profiler(void)
{
    domain = nvtxDomainCreateA("Weir");
    weir_has_profiler = domain != NULL;
}

void weir_nvtx_prepare(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_profiler);
}

weir_nvtx_range_t weir_nvtx_open(weir_nvtx_kind_t kind, const char *format, ...)
{
    char text[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    const nvtxEventAttributes_t event = {.version = NVTX_VERSION,
                                         .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                         .messageType = NVTX_MESSAGE_TYPE_ASCII,
                                         .message.ascii = text};
    if (kind == WEIR_NVTX_OVERLAPPING)
        return nvtxDomainRangeStartEx(domain, &event);
    if (kind == WEIR_NVTX_NESTED)
        nvtxDomainRangePushEx(domain, &event);
    else
        nvtxDomainMarkEx(domain, &event);
    return kind == WEIR_NVTX_NESTED;
}

void weir_nvtx_close(weir_nvtx_kind_t kind, weir_nvtx_range_t range)
{
    if (kind == WEIR_NVTX_NESTED)
        nvtxDomainRangePop(domain);
    else
        nvtxDomainRangeEnd(domain, range);
}
