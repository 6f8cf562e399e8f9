/* For a build without NVTX's headers. */
#include "profile/nvtx.h"

atomic_bool weir_has_profiler;

void weir_nvtx_prepare(void)
{
}

weir_nvtx_range_t weir_nvtx_open(weir_nvtx_kind_t kind, const char *format, ...)
{
    (void)kind, (void)format;
    return 0;
}

void weir_nvtx_close(weir_nvtx_kind_t kind, weir_nvtx_range_t range)
{
    (void)kind, (void)range;
}
