/* The UCX transport beside the program's CUDA context. */
#include "net/net.h"
#include "net/ucx_library.h"

/* After those, whose parameters would shadow `rank`. */
#include "driver/fixture.h"

static __typeof__(ucp_init_version) *real_init;
static int calls;

/* A UCX with CUDA sets a flag on whichever context is current here. */
static ucs_status_t init_and_check(unsigned major, unsigned minor, const ucp_params_t *params,
                                   const ucp_config_t *config, ucp_context_h *context)
{
    CHECK(!stand_in_current_context());
    calls++;
    return real_init(major, minor, params, config, context);
}

TEST(ucx, opening_it_never_shows_it_the_programs_context, 2, NEEDS_FIRST_USE)
{
    CUcontext context = stand_in_set_device(AMPERE);
    CHECK_OK(weir_ucp_load());
    real_init = weir_ucp.init_version;
    weir_ucp.init_version = init_and_check;
    create_world();
    CHECK(calls > 0 && stand_in_current_context() == context);
}
