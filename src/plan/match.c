/* Checks that sends match receives. Each sender gives its peer a label for each message. */
#include "p2p/exchange.h"
#include "plan/plan.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct {
    int64_t tag;
    uint64_t bytes;
} label_t;

typedef struct {
    const char *function;
    const weir_plan_t *plan;
    weir_comm_t *comm;
    uint64_t *sent, *coming; /* messages, for each rank */
    label_t *labels;
    weir_internal_msg_t *msgs;
} check_t;

static weir_status_t compare(const check_t *check, int source, const label_t *labels,
                             const weir_plan_conn_t *conn)
{
    const int rank = check->comm->rank;
    const size_t sends = check->coming[source];
    const size_t receives = conn ? conn->shape_count : 0;
    for (size_t i = 0; i < sends || i < receives; i++) {
        const weir_shape_t *shape = i < receives ? &conn->shapes[i] : NULL;
        if (!shape || (i < sends && labels[i].tag < shape->tag))
            return weir_fail(WEIR_ERR_ARGUMENT,
                             "%s: rank %d sends %" PRIu64 " bytes with tag %" PRId64
                             " to rank %d, which has no receive for them",
                             check->function, source, labels[i].bytes, labels[i].tag, rank);
        if (i >= sends || labels[i].tag > shape->tag)
            return weir_fail(WEIR_ERR_ARGUMENT,
                             "%s: rank %d receives %" PRIu64
                             " bytes with tag %d from rank %d, which has no send for them",
                             check->function, rank, shape->bytes, shape->tag, source);
        if (labels[i].bytes != shape->bytes)
            return weir_fail(
                WEIR_ERR_ARGUMENT,
                "%s: rank %d sends %" PRIu64 " bytes with tag %d, but rank %d receives %" PRIu64,
                check->function, source, labels[i].bytes, shape->tag, rank, shape->bytes);
    }
    return WEIR_OK;
}

/* The peers' labels come first in the array, by rank. */
static weir_status_t compare_all(const check_t *check)
{
    const weir_plan_conn_t *conn = check->plan->conns;
    const weir_plan_conn_t *end = conn + check->plan->conn_count;
    const label_t *labels = check->labels;
    for (int source = 0; source < check->comm->size; source++) {
        while (conn < end && (conn->sends || conn->peer < source))
            conn++;
        WEIR_TRY(compare(check, source, labels, conn < end && conn->peer == source ? conn : NULL));
        labels += check->coming[source];
    }
    return WEIR_OK;
}

static weir_status_t swap_labels(check_t *check)
{
    size_t total = 0;
    for (int rank = 0; rank < check->comm->size; rank++)
        total += check->sent[rank] + check->coming[rank];
    label_t *next = check->labels = calloc(total + 1, sizeof *next);
    if (!next)
        return weir_comm_give_up(check->comm, weir_fail_memory("a plan"));
    size_t count = 0;
    for (int rank = 0; rank < check->comm->size; next += check->coming[rank++])
        if (check->coming[rank])
            check->msgs[count++] = (weir_internal_msg_t){
                false, next, check->coming[rank] * sizeof *next, rank, 0, NULL};
    for (size_t i = 0; i < check->plan->conn_count && check->plan->conns[i].sends; i++) {
        const weir_plan_conn_t *conn = &check->plan->conns[i];
        check->msgs[count++] = (weir_internal_msg_t){
            true, next, conn->shape_count * sizeof *next, conn->peer, 0, NULL};
        for (size_t j = 0; j < conn->shape_count; j++)
            *next++ = (label_t){conn->shapes[j].tag, conn->shapes[j].bytes};
    }
    return weir_comm_exchange(check->comm, count, check->msgs);
}

static weir_status_t run_check(check_t *check)
{
    if (!check->sent || !check->coming || !check->msgs)
        return weir_comm_give_up(check->comm, weir_fail_memory("a plan"));
    for (size_t i = 0; i < check->plan->conn_count && check->plan->conns[i].sends; i++)
        check->sent[check->plan->conns[i].peer] = check->plan->conns[i].shape_count;
    WEIR_TRY(weir_comm_all_to_all(check->comm, check->sent, sizeof *check->sent, check->coming,
                                  sizeof *check->coming));
    WEIR_TRY(swap_labels(check));
    return weir_comm_agree(check->comm, compare_all(check));
}

weir_status_t weir_plan_match(const char *function, const weir_plan_t *plan)
{
    weir_comm_t *comm = plan->child.comm;
    const size_t size = (size_t)comm->size;
    check_t check = {.function = function,
                     .plan = plan,
                     .comm = comm,
                     .sent = calloc(size, sizeof(uint64_t)),
                     .coming = calloc(size, sizeof(uint64_t)),
                     .msgs = calloc(2 * size, sizeof(weir_internal_msg_t))};
    weir_status_t status = run_check(&check);
    free(check.sent);
    free(check.coming);
    free(check.labels);
    free(check.msgs);
    return status;
}
