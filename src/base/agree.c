#include "base/agree.h"

#include <limits.h>

weir_status_t weir_agree(int rank, weir_status_t status, weir_share_error_t share, void *ranks)
{
    weir_rank_error_t own = {.rank = status == WEIR_OK ? INT_MAX : rank};
    weir_error_keep(&own.error, status);
    weir_rank_error_t first = own;
    /* A failure to share comes first: this rank's error may only be that a peer has gone. */
    WEIR_TRY(share(ranks, &first));
    if (status != WEIR_OK || first.rank == INT_MAX)
        return weir_error_raise(&own.error);
    return weir_fail(first.error.status, "on rank %d: %s", first.rank, first.error.text);
}
