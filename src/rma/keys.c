/* What a rank knows of the others' parts of a window, and how it learns that. */
#include "base/sizes.h"
#include "p2p/exchange.h"
#include "rma/window.h"

#include <stdlib.h>

weir_status_t weir_window_target(weir_window_t *window, int rank, weir_target_t **target)
{
    *target = window->peers[rank].target;
    if (!*target)
        window->peers[rank].target = *target = calloc(1, sizeof **target);
    return *target ? WEIR_OK : weir_fail_memory("a window");
}

/* Bruck's allgather: each round doubles the keys that a rank has. */
static weir_status_t gather_keys(weir_window_t *window)
{
    weir_comm_t *internal = window->child.comm;
    const int size = internal->size;
    for (int have = 1; have < size; have *= 2) {
        const size_t bytes = weir_min((size_t)have, (size_t)(size - have)) * sizeof *window->keys;
        const weir_internal_msg_t msgs[] = {
            {false, window->keys + have, bytes, (internal->rank + have) % size, .tag = 0},
            {true, window->keys, bytes, (internal->rank + size - have) % size, .tag = 0}};
        WEIR_TRY(weir_comm_exchange(internal, WEIR_COUNT_OF(msgs), msgs));
    }
    return WEIR_OK;
}

static weir_status_t list_local_swaps(weir_window_t *window, const weir_window_rkey_t *rkey,
                                      weir_internal_msg_t *msgs, size_t *count)
{
    const weir_comm_t *comm = window->child.comm;
    for (int rank = 0; rank < comm->size; rank++) {
        weir_target_t *target = NULL;
        if (!weir_peer_is_local(weir_comm_peer(comm, rank)))
            continue;
        WEIR_TRY(weir_window_target(window, rank, &target));
        msgs[(*count)++] =
            (weir_internal_msg_t){false, &target->rkey, sizeof *rkey, rank, .tag = 0};
        msgs[(*count)++] = (weir_internal_msg_t){true, (void *)rkey, sizeof *rkey, rank, .tag = 0};
    }
    return WEIR_OK;
}

static weir_status_t swap_in_node(weir_window_t *window, const weir_window_rkey_t *rkey)
{
    weir_comm_t *internal = window->child.comm;
    const size_t most = (size_t)weir_comm_peer(internal, internal->rank)->group->local_count;
    weir_internal_msg_t *msgs = calloc(2 * most, sizeof *msgs);
    size_t count = 0;
    weir_progress_lock();
    weir_status_t status =
        msgs ? list_local_swaps(window, rkey, msgs, &count) : weir_fail_memory("a window");
    weir_comm_check(internal, status);
    weir_progress_unlock();
    if (status == WEIR_OK) {
        window->is_mappable = weir_window_rkey_is_mappable(rkey);
        status = weir_comm_exchange(internal, count, msgs);
    }
    free(msgs);
    return status;
}

/* The keys say whether a rank has failed, so only then do the ranks agree on the error. */
weir_status_t weir_window_share_keys(weir_window_t *window, weir_status_t status,
                                     const weir_window_rkey_t *rkey)
{
    weir_error_t own = {0};
    weir_error_keep(&own, status);
    window->keys->has_failed = status != WEIR_OK;
    WEIR_TRY(gather_keys(window));
    for (int i = 0; i < window->child.comm->size; i++)
        if (window->keys[i].has_failed)
            return weir_comm_agree(window->child.comm, weir_error_raise(&own));
    return swap_in_node(window, rkey);
}
