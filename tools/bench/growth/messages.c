/* The cases of matching and waiting. A message's tag is its slot. */
#include "cases.h"

#include "fatal.h"

/* Ten times the second stays below the limit on requests. */
#define ITEMS                                                                                      \
    {                                                                                              \
        5000, 750                                                                                  \
    }

static int item_at(order_t order, int turn, int items)
{
    const uint64_t prime = 2654435761;
    if (order == SHUFFLED)
        return (int)(turn * prime % items);
    return order == REVERSED ? items - 1 - turn : turn;
}

static void post_all(const growth_t *growth, order_t order)
{
    const link_t *link = growth->series.trial.link;
    const payload_t *payload = growth->series.trial.payload;
    weir_request_t **requests = growth->handles;
    int source = growth->what->wildcard == ANY_SOURCE ? WEIR_ANY_SOURCE : 0;
    for (int turn = 0; turn < growth->items; turn++) {
        int item = item_at(order, turn, growth->items);
        int tag = growth->what->wildcard == ANY_TAG ? WEIR_ANY_TAG : item;
        if (link->group->rank == 0)
            must_weir(weir_isend(buffer_slot(&payload->out, item), payload->bytes, 1, item,
                                 link->weir, link->stream, &requests[item]));
        else
            must_weir(weir_irecv(buffer_slot(&payload->in, item), payload->bytes, source, tag,
                                 link->weir, link->stream, &requests[item]));
    }
}

static void await_all(const growth_t *growth)
{
    weir_request_t **requests = growth->handles;
    int count = growth->what->waits_singly ? 1 : growth->items;
    for (int turn = 0; turn < growth->items; turn += count)
        must_weir(weir_wait(count,
                            &requests[item_at(growth->what->wait_order, turn, growth->items)],
                            growth->series.trial.link->stream, NULL));
}

/* An empty message tells the second rank to begin. Unlike a barrier, it follows the sends. */
static void exchange(trial_t *trial)
{
    const growth_t *growth = growth_of(trial);
    const link_t *link = trial->link;
    char nothing = 0;
    if (growth->what->is_unexpected == (link->group->rank == 0)) {
        post_all(growth, IN_ORDER);
        must_weir(weir_send(&nothing, 0, link->group->peer, growth->items, link->weir, WEIR_NOW));
    } else {
        must_weir(
            weir_recv(&nothing, 0, link->group->peer, growth->items, link->weir, WEIR_NOW, NULL));
        post_all(growth, growth->what->order);
    }
    await_all(growth);
}

#define CASE(benchmark, name, ...)                                                                 \
    {                                                                                              \
        benchmark, name, {.run_round = exchange}, ITEMS, __VA_ARGS__                               \
    }

const growth_case_t cases_of_messages[] = {
    CASE("matching", "posted", .order = IN_ORDER),
    CASE("matching", "posted-reversed", .order = REVERSED),
    CASE("matching", "posted-shuffled", .order = SHUFFLED),
    CASE("matching", "posted-any-source", .order = SHUFFLED, .wildcard = ANY_SOURCE),
    CASE("matching", "posted-any-tag", .wildcard = ANY_TAG),
    CASE("matching", "unexpected", .is_unexpected = true),
    CASE("matching", "unexpected-reversed", .is_unexpected = true, .order = REVERSED),
    CASE("matching", "unexpected-shuffled", .is_unexpected = true, .order = SHUFFLED),
    CASE("matching", "unexpected-any-source", .is_unexpected = true, .order = SHUFFLED,
         .wildcard = ANY_SOURCE),
    CASE("matching", "unexpected-any-tag", .is_unexpected = true, .wildcard = ANY_TAG),
    CASE("waiting", "all-at-once", .waits_singly = false),
    CASE("waiting", "one-by-one", .waits_singly = true),
    CASE("waiting", "one-by-one-reversed", .waits_singly = true, .wait_order = REVERSED),
    {0}};
