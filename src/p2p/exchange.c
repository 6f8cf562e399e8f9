#include "p2p/exchange.h"

#include "base/sizes.h"

#include <limits.h>
#include <stdlib.h>

weir_status_t weir_setup_give_up(weir_comm_t *internal, weir_status_t status)
{
    weir_progress_lock();
    weir_comm_fail(internal, status);
    weir_progress_unlock();
    return status;
}

weir_status_t weir_setup_exchange(weir_comm_t *internal, size_t count,
                                  const weir_internal_msg_t *msgs)
{
    weir_request_t **requests = calloc(count + 1, sizeof(weir_request_t *));
    if (!requests)
        return weir_setup_give_up(internal, weir_fail_memory("a set-up"));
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

weir_status_t weir_setup_all_to_all(weir_comm_t *internal, const void *out, size_t out_stride,
                                    void *in, size_t bytes)
{
    enum { PEERS_AT_ONCE = 64 };
    weir_internal_msg_t msgs[2 * PEERS_AT_ONCE];
    size_t count = 0;
    for (int distance = 0; distance < internal->size; distance++) {
        int to = (internal->rank + distance) % internal->size;
        int from = (internal->rank + internal->size - distance) % internal->size;
        msgs[count++] =
            (weir_internal_msg_t){false, (char *)in + from * bytes, bytes, from, 0, NULL};
        msgs[count++] =
            (weir_internal_msg_t){true, (char *)out + to * out_stride, bytes, to, 0, NULL};
        if (count == WEIR_COUNT_OF(msgs) || distance == internal->size - 1) {
            WEIR_TRY(weir_setup_exchange(internal, count, msgs));
            count = 0;
        }
    }
    return WEIR_OK;
}

weir_status_t weir_setup_agree(weir_comm_t *internal, weir_status_t status)
{
    typedef struct {
        int rank;
        weir_error_t error;
    } verdict_t;
    verdict_t own = {.rank = status == WEIR_OK ? INT_MAX : internal->rank};
    weir_error_keep(&own.error, status);
    verdict_t first = own;
    weir_status_t outcome = WEIR_OK;
    for (int distance = 1; distance < internal->size && outcome == WEIR_OK; distance *= 2) {
        verdict_t heard = {.rank = INT_MAX};
        const weir_internal_msg_t msgs[] = {
            {false, &heard, sizeof heard, (internal->rank + distance) % internal->size, 0, NULL},
            {true, &first, sizeof first,
             (internal->rank + internal->size - distance) % internal->size, 0, NULL}};
        outcome = weir_setup_exchange(internal, WEIR_COUNT_OF(msgs), msgs);
        if (heard.rank < first.rank)
            first = heard;
    }
    /* An abort comes first: this rank's error may only be that a peer has gone. */
    if (outcome != WEIR_OK || first.rank == INT_MAX)
        return outcome;
    if (status != WEIR_OK)
        return weir_error_raise(&own.error);
    return weir_fail(first.error.status, "on rank %d: %s", first.rank, first.error.text);
}
