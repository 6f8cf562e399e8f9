#include "p2p/exchange.h"

#include "base/agree.h"
#include "base/sizes.h"

#include <limits.h>
#include <stdlib.h>

weir_status_t weir_comm_exchange(weir_comm_t *internal, size_t count,
                                 const weir_internal_msg_t *msgs)
{
    weir_request_t **requests = calloc(count + 1, sizeof(weir_request_t *));
    if (!requests)
        return weir_comm_give_up(internal, weir_fail_memory("a set-up"));
    weir_progress_lock();
    for (size_t i = 0; i < count; i++) {
        weir_internal_msg_t msg = msgs[i];
        msg.tag = WEIR_TAG_SETUP;
        weir_comm_check(internal, weir_internal_msg_post(internal, &msg, &requests[i]));
    }
    for (size_t i = 0; i < count; i++)
        weir_progress_wait(weir_internal_msg_finish, &requests[i]);
    weir_status_t status = weir_error_raise(&internal->failure);
    weir_progress_unlock();
    free(requests);
    return status;
}

/* By dissemination: in each round a rank hears from one that is twice as far away. */
static weir_status_t share_error(void *ranks, weir_rank_error_t *first)
{
    weir_comm_t *internal = ranks;
    for (int distance = 1; distance < internal->size; distance *= 2) {
        weir_rank_error_t heard = {.rank = INT_MAX};
        const weir_internal_msg_t msgs[] = {
            {false, &heard, sizeof heard, (internal->rank + distance) % internal->size, .tag = 0},
            {true, first, sizeof *first,
             (internal->rank + internal->size - distance) % internal->size, .tag = 0}};
        WEIR_TRY(weir_comm_exchange(internal, WEIR_COUNT_OF(msgs), msgs));
        if (heard.rank < first->rank)
            *first = heard;
    }
    return WEIR_OK;
}

weir_status_t weir_comm_agree(weir_comm_t *internal, weir_status_t status)
{
    return weir_agree(internal->rank, status, share_error, internal);
}
