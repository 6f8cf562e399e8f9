/* For a build without the doorbell. */
#include "net/ucx.h"

weir_status_t weir_ucx_find_doorbell(const weir_net_doorbell_ops_t **ops)
{
    (void)ops;
    return weir_fail(WEIR_ERR_UNSUPPORTED,
                     "this Weir was built without it. Build with -DWEIR_DOORBELL=ON");
}

void weir_ucx_close_doorbells(weir_ucx_t *ucx)
{
    (void)ucx;
}
