/* Checks that sends match receives. Each sender gives its peer a label for each message, from
 * which the receiver also learns the size of its chunks. */
#include "p2p/exchange.h"
#include "plan/plan.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct {
    int32_t tag;
    uint32_t counted_bytes; /* of an element, if the message has a count */
    uint64_t bytes, least_chunk;
} label_t;

static label_t label_of(const weir_shape_t *shape)
{
    return (label_t){shape->tag, weir_shape_is_counted(shape) ? (uint32_t)shape->element_bytes : 0,
                     shape->bytes, shape->least_chunk};
}

static weir_status_t fail_unreceived(const char *function, int from, int to, label_t send)
{
    return weir_fail(WEIR_ERR_ARGUMENT,
                     "%s: rank %d sends %" PRIu64
                     " bytes with tag %d to rank %d, which has no receive for them",
                     function, from, send.bytes, send.tag, to);
}

static weir_status_t compare(const char *function, int rank, const weir_plan_conn_t *conn,
                             const label_t *labels)
{
    const size_t sends = conn->peers_shape_count;
    for (size_t i = 0; i < sends || i < conn->shape_count; i++) {
        weir_shape_t *shape = i < conn->shape_count ? &conn->shapes[i] : NULL;
        if (!shape || (i < sends && labels[i].tag < shape->tag))
            return fail_unreceived(function, conn->peer, rank, labels[i]);
        if (i >= sends || labels[i].tag > shape->tag)
            return weir_fail(WEIR_ERR_ARGUMENT,
                             "%s: rank %d receives %" PRIu64
                             " bytes with tag %d from rank %d, which has no send for them",
                             function, rank, shape->bytes, shape->tag, conn->peer);
        if (labels[i].bytes != shape->bytes)
            return weir_fail(WEIR_ERR_ARGUMENT,
                             "%s: rank %d sends %" PRIu64
                             " bytes with tag %d, but rank %d receives %" PRIu64,
                             function, conn->peer, labels[i].bytes, shape->tag, rank, shape->bytes);
        if (labels[i].counted_bytes != label_of(shape).counted_bytes)
            return weir_fail(
                WEIR_ERR_ARGUMENT,
                "%s: the send of rank %d and the receive of rank %d with tag %d must "
                "both have a device_count and the same element_bytes, or neither have one",
                function, conn->peer, rank, shape->tag);
        shape->least_chunk = (uint32_t)labels[i].least_chunk;
    }
    return WEIR_OK;
}

/* Those that cross the connection: none if the peer lacks it. */
static size_t count_labels(const weir_plan_conn_t *conn)
{
    return conn->sends && conn->peers_shape_count ? conn->shape_count : conn->peers_shape_count;
}

/* A receiver that lacks the connection gets no labels, so there the sender complains. */
static weir_status_t compare_all(const char *function, const weir_plan_t *plan,
                                 const label_t *labels)
{
    const int rank = plan->child.comm->rank;
    for (const weir_plan_conn_t *conn = plan->conns; conn < plan->conns + plan->conn_count;
         labels += count_labels(conn++)) {
        if (!conn->sends)
            WEIR_TRY(compare(function, rank, conn, labels));
        else if (!conn->peers_shape_count)
            return fail_unreceived(function, rank, conn->peer, label_of(conn->shapes));
    }
    return WEIR_OK;
}

static weir_status_t swap_labels(const weir_plan_t *plan, label_t *labels,
                                 weir_internal_msg_t *msgs)
{
    size_t count = 0;
    for (const weir_plan_conn_t *conn = plan->conns; conn < plan->conns + plan->conn_count;
         labels += count_labels(conn++)) {
        for (size_t i = 0; conn->sends && i < count_labels(conn); i++)
            labels[i] = label_of(&conn->shapes[i]);
        if (count_labels(conn))
            msgs[count++] = (weir_internal_msg_t){.sends = conn->sends,
                                                  .buffer = labels,
                                                  .bytes = count_labels(conn) * sizeof *labels,
                                                  .peer = conn->peer};
    }
    return weir_comm_exchange(plan->child.comm, count, msgs);
}

weir_status_t weir_plan_match(const char *function, const weir_plan_t *plan, weir_error_t *error)
{
    size_t total = 0;
    for (size_t i = 0; i < plan->conn_count; i++)
        total += count_labels(&plan->conns[i]);
    label_t *labels = calloc(total + 1, sizeof *labels);
    weir_internal_msg_t *msgs = calloc(plan->conn_count + 1, sizeof *msgs);
    const weir_status_t status =
        labels && msgs ? swap_labels(plan, labels, msgs)
                       : weir_comm_give_up(plan->child.comm, weir_fail_memory("a plan"));
    if (status == WEIR_OK && labels && weir_plan_may_succeed(plan, error))
        weir_error_keep(error, compare_all(function, plan, labels));
    free(labels);
    free(msgs);
    return status;
}
