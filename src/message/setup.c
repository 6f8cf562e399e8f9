#include "message/setup.h"

#include "base/sizes.h"

#include <limits.h>
#include <stdlib.h>

weir_status_t weir_setup_give_up(weir_comm_t *inner, weir_status_t status)
{
    weir_engine_lock();
    weir_comm_fail(inner, status);
    weir_engine_unlock();
    return status;
}

weir_status_t weir_setup_exchange(weir_comm_t *inner, size_t count, const weir_errand_t *errands)
{
    weir_request_t **requests = calloc(count + 1, sizeof(weir_request_t *));
    if (!requests)
        return weir_setup_give_up(inner, weir_fail_memory("a set-up"));
    weir_engine_lock();
    for (size_t i = 0; i < count; i++) {
        weir_errand_t errand = errands[i];
        errand.tag = WEIR_TAG_SETUP;
        weir_comm_check(inner, weir_errand_post(inner, &errand, &requests[i]));
    }
    for (size_t i = 0; i < count; i++)
        weir_engine_wait(weir_errand_finish, &requests[i]);
    weir_status_t status = weir_error_raise(&inner->failure);
    weir_engine_unlock();
    free(requests);
    return status;
}

weir_status_t weir_setup_all_to_all(weir_comm_t *inner, const void *out, size_t out_stride,
                                    void *in, size_t bytes)
{
    enum { PEERS_AT_ONCE = 64 };
    weir_errand_t errands[2 * PEERS_AT_ONCE];
    size_t count = 0;
    for (int distance = 0; distance < inner->size; distance++) {
        int to = (inner->rank + distance) % inner->size;
        int from = (inner->rank + inner->size - distance) % inner->size;
        errands[count++] = (weir_errand_t){false, (char *)in + from * bytes, bytes, from, 0, NULL};
        errands[count++] = (weir_errand_t){true, (char *)out + to * out_stride, bytes, to, 0, NULL};
        if (count == WEIR_COUNT_OF(errands) || distance == inner->size - 1) {
            WEIR_TRY(weir_setup_exchange(inner, count, errands));
            count = 0;
        }
    }
    return WEIR_OK;
}

weir_status_t weir_setup_agree(weir_comm_t *inner, weir_status_t status)
{
    typedef struct {
        int rank;
        weir_error_t error;
    } verdict_t;
    verdict_t own = {.rank = status == WEIR_OK ? INT_MAX : inner->rank};
    weir_error_keep(&own.error, status);
    verdict_t first = own;
    weir_status_t outcome = WEIR_OK;
    for (int distance = 1; distance < inner->size && outcome == WEIR_OK; distance *= 2) {
        verdict_t heard = {.rank = INT_MAX};
        const weir_errand_t errands[] = {
            {false, &heard, sizeof heard, (inner->rank + distance) % inner->size, 0, NULL},
            {true, &first, sizeof first, (inner->rank + inner->size - distance) % inner->size, 0,
             NULL}};
        outcome = weir_setup_exchange(inner, WEIR_COUNT_OF(errands), errands);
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
