/*
 * The target's side: it makes the accesses that peers ask for in active messages.
 *
 * Each origin has two queues, and each of those keeps its order. Eager puts and flushes are sent
 * when they are made, but a rendezvous is asked for at its call, which may be much earlier. So the
 * host's calls carry their turn, by which the two queues are merged.
 */
#include "rma/landing.h"
#include "rma/window.h"

#include <stdlib.h>

typedef enum { STAGE_TRIGGER, STAGE_ACCESS, STAGE_END } stage_t;

typedef struct {
    weir_link_t link;
    stage_t stage;
    bool needs_kernel;
    weir_request_t *request;
    weir_window_am_t am;
    char data[];
} remote_op_t;

struct weir_origin {
    weir_link_t link;   /* among the window's busy ones */
    weir_link_t waiter; /* for room in the landing queue */
    int rank;
    weir_link_t eager, rendezvous;
    uint64_t turns;               /* that are over, or need only to land */
    uint64_t serial, turn_serial; /* of its latest put to land, and the latest with a turn */
    uint64_t credit_owed;
};

static bool is_due(const weir_origin_t *origin, const weir_window_am_t *am)
{
    return !am->turn || am->turn == origin->turns + 1;
}

/* Returns false if the landing queue has no room. */
static bool store(weir_window_t *window, weir_origin_t *origin, const weir_put_cmd_t *put,
                  const void *data)
{
    if (!window->owner_gpu) {
        if (put->bytes)
            memcpy(window->base + put->offset, data, put->bytes);
        if (put->signal_op)
            weir_word_update(window->base + put->signal_offset, put->signal_op, put->value);
        return true;
    }
    const uint64_t serial =
        weir_landing_post(window->owner_gpu, &origin->waiter, window->memory.address, put, data);
    if (!serial)
        return false;
    /* The wait may be in a user's kernel, which lands nothing. */
    if (!window->landing.queue || weir_link_is_listed(&window->alert.link))
        weir_landing_hurry(window->owner_gpu);
    window->serial = origin->serial = serial;
    if (put->turn)
        origin->turn_serial = serial;
    return true;
}

/* Eager puts and flushes ----------------------------------------------------------------------- */

static void return_credit(weir_window_t *window, weir_origin_t *origin, uint64_t bytes)
{
    origin->credit_owed += bytes + WEIR_WINDOW_COST_OF_A_PUT;
    if (origin->credit_owed < WEIR_WINDOW_CREDIT / 4)
        return;
    weir_window_send(
        window, origin->rank,
        &(weir_window_am_t){.type = WEIR_WINDOW_CREDIT_BACK, .value = origin->credit_owed}, NULL);
    origin->credit_owed = 0;
}

/* Returns whether the access has ended. */
static bool try_eager(weir_window_t *window, weir_origin_t *origin, const weir_window_am_t *am,
                      const void *data)
{
    if (!is_due(origin, am))
        return false;
    if (am->type == WEIR_WINDOW_FLUSH) {
        if (!weir_landing_has_passed(window->owner_gpu, origin->serial))
            return false;
        weir_window_send(window, origin->rank,
                         &(weir_window_am_t){.type = WEIR_WINDOW_FLUSHED, .value = am->value},
                         NULL);
    } else {
        const weir_put_cmd_t put = {am->offset, am->bytes, am->signal_offset,
                                    am->value,  am->turn,  .signal_op = am->signal_op};
        if (!store(window, origin, &put, data))
            return false;
        return_credit(window, origin, am->bytes);
    }
    origin->turns += am->turn && !am->is_continued;
    return true;
}

static bool advance_eager(weir_window_t *window, weir_origin_t *origin, remote_op_t *op)
{
    return !weir_comm_is_open(window->child.comm) || try_eager(window, origin, &op->am, op->data);
}

/* Rendezvous ----------------------------------------------------------------------------------- */

static void post(weir_window_t *window, weir_internal_msg_t msg, weir_request_t **request)
{
    weir_comm_check(window->child.comm, weir_internal_msg_post(window->child.comm, &msg, request));
}

static void set_needs_kernel(const weir_window_t *window, remote_op_t *op, bool needs_kernel)
{
    if (!window->owner_gpu || needs_kernel == op->needs_kernel)
        return;
    uint64_t *count = &weir_gpu_page(window->owner_gpu)->open_ops.window_ops;
    weir_store(count, needs_kernel ? *count + 1 : *count - 1);
    op->needs_kernel = needs_kernel;
}

/* Returns false if it cannot begin yet. */
static bool begin_access(weir_window_t *window, weir_origin_t *origin, remote_op_t *op)
{
    const weir_window_am_t *am = &op->am;
    if (am->kind == WEIR_SIGNAL || am->kind == WEIR_ADD)
        return store(window, origin,
                     &(weir_put_cmd_t){.signal_offset = am->offset,
                                       .value = am->value,
                                       .turn = am->turn,
                                       .signal_op = weir_signal_op(am->kind, am->bytes)},
                     "");
    if (!weir_landing_has_passed(window->owner_gpu, origin->turn_serial) ||
        (window->owner_gpu && !weir_op_slots_free(true)))
        return false;
    set_needs_kernel(window, op, am->bytes > 0);
    const bool sends = am->kind == WEIR_GET;
    const int tag = weir_window_tag(window, sends ? WEIR_WINDOW_REPLY : WEIR_WINDOW_DATA);
    char *buffer = am->bytes ? window->base + am->offset : NULL;
    post(window,
         (weir_internal_msg_t){sends, buffer, am->bytes, origin->rank, tag,
                               am->bytes ? window->owner_gpu : NULL, window->gpu_region, buffer},
         &op->request);
    return true;
}

static bool advance_rendezvous(weir_window_t *window, weir_origin_t *origin, remote_op_t *op)
{
    for (;; op->stage++) {
        if (!weir_internal_msg_finish(&op->request))
            return false;
        if (op->stage == STAGE_END || !weir_comm_is_open(window->child.comm))
            break;
        if (op->stage == STAGE_TRIGGER && op->am.has_trigger)
            post(window,
                 (weir_internal_msg_t){false, NULL, 0, origin->rank,
                                       .tag = weir_window_tag(window, WEIR_WINDOW_DATA)},
                 &op->request);
        if (op->stage == STAGE_ACCESS &&
            !(is_due(origin, &op->am) && begin_access(window, origin, op)))
            return false;
    }
    set_needs_kernel(window, op, false);
    origin->turns++;
    return true;
}

/* The queues ----------------------------------------------------------------------------------- */

/* `advance` returns whether the op has ended. */
static bool serve_queue(weir_window_t *window, weir_origin_t *origin, weir_link_t *queue,
                        bool (*advance)(weir_window_t *, weir_origin_t *, remote_op_t *))
{
    bool moved = false;
    for (weir_link_t *link; (link = weir_list_first(queue)); moved = true) {
        remote_op_t *op = weir_container_of(link, remote_op_t, link);
        if (!advance(window, origin, op))
            break;
        weir_list_pop(queue);
        free(op);
    }
    return moved;
}

bool weir_window_serve(weir_window_t *window)
{
    bool moved = false;
    weir_list_for_each (link, &window->busy_origins) {
        weir_origin_t *origin = weir_container_of(link, weir_origin_t, link);
        moved |= serve_queue(window, origin, &origin->rendezvous, advance_rendezvous);
        moved |= serve_queue(window, origin, &origin->eager, advance_eager);
        if (!weir_comm_is_open(window->child.comm))
            weir_list_remove(&origin->waiter);
        if (weir_list_is_empty(&origin->rendezvous) && weir_list_is_empty(&origin->eager))
            weir_list_remove(link);
    }
    return moved;
}

static weir_origin_t *origin_of(weir_window_t *window, int rank)
{
    weir_origin_t **origin = &window->peers[rank].origin;
    if (!*origin && (*origin = calloc(1, sizeof **origin)))
        (*origin)->rank = rank;
    return *origin;
}

weir_status_t weir_window_take_access(weir_window_t *window, int source, const weir_window_am_t *am)
{
    weir_origin_t *origin = origin_of(window, source);
    if (!origin)
        return weir_fail_memory("an access");
    const bool is_eager = am->type != WEIR_WINDOW_RENDEZVOUS;
    if (is_eager && weir_list_is_empty(&origin->eager) && try_eager(window, origin, am, am + 1))
        return WEIR_OK;
    const size_t bytes = is_eager ? am->bytes : 0;
    remote_op_t *op = malloc(sizeof *op + bytes);
    if (!op) {
        weir_list_remove(&origin->waiter);
        return weir_fail_memory("an access");
    }
    *op = (remote_op_t){.am = *am};
    memcpy(op->data, am + 1, bytes);
    weir_list_append(is_eager ? &origin->eager : &origin->rendezvous, &op->link);
    if (!weir_link_is_listed(&origin->link))
        weir_list_append(&window->busy_origins, &origin->link);
    weir_window_update_polling(window);
    return WEIR_OK;
}
