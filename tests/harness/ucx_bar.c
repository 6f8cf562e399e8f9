/*
 * With TEST_BAR=1 the simulated GPU's memory is ordinary pages. This stands between Weir and UCX,
 * and passes them off as GPU memory, so that GPUDirect RDMA runs on any UCX and any verbs adapter.
 *
 * With UCX_NET_DEVICES=lo it runs over TCP, where UCX emulates puts and gets and checks no key.
 */
#include "harness/check.h"
#include "net/ucx_library.h"

#include <stdlib.h>
#include <string.h>

static weir_ucp_t real;
static bool is_over_tcp;

static void cut(char *text, const char *part)
{
    char *at = strstr(text, part);
    if (at)
        memmove(at, at + strlen(part), strlen(at + strlen(part)) + 1);
}

static ucs_status_t modify(ucp_config_t *config, const char *name, const char *value)
{
    char text[512];
    const bool is_new = !strcmp(name, "MEMTYPE_COPY_ENABLE") ||
                        !strcmp(name, "RC_TX_INLINE_RESP") ||
                        !strcmp(name, "PROTO_EMULATION_ENABLE");
    if (is_new && (is_over_tcp || !real.can_forbid_emulation))
        return UCS_OK;
    if (!strcmp(name, "RCACHE_ENABLE") && real.minor == WEIR_UCX_OLDEST)
        return is_over_tcp ? UCS_OK : real.config_modify(config, "REG_METHODS", "direct");
    snprintf(text, sizeof text, "%s", value);
    cut(text, ",cuda_copy");
    if (is_over_tcp)
        cut(text, "tcp,");
    return real.config_modify(config, name, text);
}

static ucs_status_t query(ucp_context_h context, ucp_context_attr_t *attributes)
{
    const ucs_status_t result = real.context_query(context, attributes);
    attributes->memory_types |= UCS_BIT(UCS_MEMORY_TYPE_CUDA);
    return result;
}

static ucs_status_t map(ucp_context_h context, const ucp_mem_map_params_t *params, ucp_mem_h *memh)
{
    ucp_mem_map_params_t as_host = *params;
    CHECK_EQUAL(params->memory_type, UCS_MEMORY_TYPE_CUDA);
    as_host.memory_type = UCS_MEMORY_TYPE_HOST;
    return real.mem_map(context, &as_host, memh);
}

__attribute__((constructor)) static void stand_before_ucx(void)
{
    if (!test_setting("TEST_BAR", 0) || weir_ucp_load() != WEIR_OK)
        return;
    is_over_tcp = !strcmp(getenv("UCX_NET_DEVICES") ?: "", "lo");
    if (is_over_tcp) /* the worker for GPU memory is not tuned, and would not take longer ones */
        setenv("UCX_TCP_TX_SEG_SIZE", "64k", true);
    real = weir_ucp;
    weir_ucp.can_forbid_emulation = true;
    weir_ucp.config_modify = modify;
    weir_ucp.context_query = query;
    weir_ucp.mem_map = map;
}
