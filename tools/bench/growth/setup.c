/* The cases of set-up. All items are made, then each is used once, and then all are destroyed. */
#include "cases.h"

#include "fatal.h"
#include "modes/weir_methods.h"

static weir_transfer_t transfer_of_item(const trial_t *trial, int item)
{
    if (trial->link->group->rank == 0)
        return transfer_of_slot(WEIR_SEND, 1, &trial->payload->out, item);
    return transfer_of_slot(WEIR_RECV, 0, &trial->payload->in, item);
}

static void make_communicators(trial_t *trial)
{
    const growth_t *growth = growth_of(trial);
    const link_t *link = trial->link;
    weir_comm_t **comms = growth->handles;
    for (int i = 0; i < growth->items; i++)
        must_weir(weir_comm_create(link->group->mpi, NULL, &comms[i]));
    for (int i = 0; i < growth->items; i++) {
        weir_transfer_t one = transfer_of_item(trial, i);
        must_weir(
            one.direction == WEIR_SEND
                ? weir_send(one.buf, one.element_bytes, one.peer, 0, comms[i], link->stream)
                : weir_recv(one.buf, one.element_bytes, one.peer, 0, comms[i], link->stream, NULL));
    }
    link_finish(link);
    for (int i = 0; i < growth->items; i++)
        must_weir(weir_comm_destroy(comms[i]));
}

static void make_plans(trial_t *trial)
{
    const growth_t *growth = growth_of(trial);
    const link_t *link = trial->link;
    weir_plan_t **plans = growth->handles;
    for (int i = 0; i < growth->items; i++) {
        weir_transfer_t transfer = transfer_of_item(trial, i);
        must_weir(weir_plan_create(1, &transfer, link->weir, &plans[i]));
    }
    for (int i = 0; i < growth->items; i++)
        must_weir(weir_plan_run(plans[i], link->stream));
    link_finish(link);
    for (int i = 0; i < growth->items; i++)
        must_weir(weir_plan_destroy(plans[i]));
}

/* The two ranks list them in opposite orders. */
static void make_transfers(trial_t *trial)
{
    const growth_t *growth = growth_of(trial);
    const link_t *link = trial->link;
    weir_transfer_t *transfers = growth->handles;
    weir_plan_t *plan = NULL;
    for (int i = 0; i < growth->items; i++)
        transfers[i] = transfer_of_item(trial, link->group->rank ? growth->items - 1 - i : i);
    must_weir(weir_plan_create(growth->items, transfers, link->weir, &plan));
    must_weir(weir_plan_run(plan, link->stream));
    link_finish(link);
    must_weir(weir_plan_destroy(plan));
}

static void make_windows(trial_t *trial)
{
    const growth_t *growth = growth_of(trial);
    const link_t *link = trial->link;
    const payload_t *payload = trial->payload;
    weir_window_t **windows = growth->handles;
    for (int i = 0; i < growth->items; i++)
        must_weir(weir_window_create(payload->in.memory, buffer_extent(&payload->in), link->weir,
                                     &windows[i]));
    for (int i = 0; link->group->rank == 0 && i < growth->items; i++)
        must_weir(weir_put(buffer_slot(&payload->out, i), payload->bytes, 1, i * payload->bytes,
                           windows[i], link->stream));
    link_finish(link);
    for (int i = 0; i < growth->items; i++)
        must_weir(weir_window_destroy(windows[i]));
}

/* A plan on a GPU takes 2 MiB. */
const growth_case_t cases_of_setup[] = {
    {"setup", "communicators", {.run_round = make_communicators}, .items = {100, 100}},
    {"setup", "plans", {.run_round = make_plans}, .items = {100, 30}},
    {"setup", "transfers", {.run_round = make_transfers}, .items = {5000, 5000}},
    {"setup", "windows", {.run_round = make_windows}, .items = {100, 30}},
    {0}};
