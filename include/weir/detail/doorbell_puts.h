/*
 * Part of <weir/doorbell.cuh>, and not for direct use: a window's puts through the doorbell.
 *
 * An adapter reads only registered memory. So a signal's value, and data from outside the window,
 * pass through a staging slot. A call returns once they have landed. Then its slot and its source
 * are free, and no later access can overtake it, whichever way that takes.
 *
 * The includer defines WEIR_CREW_COPY(crew, to, from, bytes).
 */
#ifndef WEIR_DETAIL_DOORBELL_PUTS_H
#define WEIR_DETAIL_DOORBELL_PUTS_H

#include <weir/detail/ucx_device.cuh>

/* For one thread. Crews take a slot in the order of their tickets. */
WEIR_SHARED_CODE bool weir_doorbell_take_slot(weir_staging_slot_t *slot, weir_spin_t *spin,
                                              uint64_t *ticket)
{
    const weir_crew_t thread = {0, 1};
    *ticket = weir_fetch_add(&slot->tickets, 1);
    while (weir_load_acquire(&slot->turn) != *ticket)
        if (weir_spin_gives_up(spin, thread))
            return false;
    return true;
}

/* For one thread. A failure has the CPU abort the communicator, and that ends the wait. */
WEIR_SHARED_CODE bool weir_doorbell_await(weir_post_t *post, weir_spin_t *spin,
                                          weir_window_page_t *page, int32_t peer)
{
    const weir_crew_t thread = {0, 1};
    weir_post_state_t state = WEIR_POST_PENDING;
    while ((state = weir_post_test(post)) == WEIR_POST_PENDING)
        if (weir_spin_gives_up(spin, thread))
            return false;
    if (state == WEIR_POST_LANDED)
        return true;
    weir_store(&page->lost_peer, (uint64_t)peer + 1);
    weir_alert_raise(weir_load(&page->alert));
    while (!weir_spin_gives_up(spin, thread))
        continue;
    return false;
}

/* One call, while it holds its slot. */
typedef struct {
    const weir_doorbell_t *doorbell;
    weir_window_page_t *page;
    uint64_t slot_at, in_window; /* offsets of the slot, and of data that are read in place */
    bool is_staged;
} weir_doorbell_call_t;

/* Puts the `bytes` behind the first `done`, and then the signal if `signals`. */
WEIR_SHARED_CODE bool weir_doorbell_put_part(weir_crew_t crew, weir_doorbell_call_t call,
                                             weir_spin_t *spin, const char *data,
                                             weir_put_cmd_t cmd, uint64_t done, uint32_t bytes,
                                             bool signals)
{
    weir_staging_slot_t *slot =
        (weir_staging_slot_t *)WEIR_POINTER_AT(call.doorbell->staging + call.slot_at);
    const weir_post_put_t put = {
        call.is_staged ? call.slot_at + offsetof(weir_staging_slot_t, data) : call.in_window + done,
        cmd.offset + done, bytes,
        (uint32_t)(call.is_staged ? WEIR_SOURCE_STAGING : WEIR_SOURCE_EXPOSED)};
    const weir_post_put_t signal = {call.slot_at + offsetof(weir_staging_slot_t, signal),
                                    cmd.signal_offset, cmd.signal_op, WEIR_SOURCE_STAGING};
    weir_post_t post;
    if (call.is_staged && bytes)
        WEIR_CREW_COPY(crew, slot->data, data + done, bytes);
    if (crew.index == 0 && signals)
        slot->signal = cmd.value;
    weir_crew_sync(crew);
    weir_post_put(crew, call.doorbell, put, &post);
    weir_crew_sync(crew);
    if (crew.index == 0 && signals)
        weir_post_signal(call.doorbell, signal, cmd.value, &post);
    return !weir_crew_any(crew, crew.index == 0 &&
                                    !weir_doorbell_await(&post, spin, call.page, cmd.peer));
}

/* A put and then a signal that sets a word, of which either may be missing. Crews with different
 * numbers seldom share a slot. Returns false after an abort. */
WEIR_SHARED_CODE bool weir_doorbell_put(weir_crew_t crew, unsigned crew_number,
                                        const weir_doorbell_t *doorbell, weir_window_page_t *page,
                                        const char *data, weir_put_cmd_t cmd)
{
    enum { POLLS_PER_CHECK = 4096, MOST_BYTES_IN_PLACE = 1 << 30 };
    const uint64_t in_window = (uintptr_t)data - (uintptr_t)WEIR_POINTER_AT(doorbell->base);
    const weir_doorbell_call_t call = {
        doorbell, page, crew_number % WEIR_STAGING_SLOTS * sizeof(weir_staging_slot_t), in_window,
        !weir_span_fits(in_window, cmd.bytes, doorbell->bytes)};
    weir_staging_slot_t *slot =
        (weir_staging_slot_t *)WEIR_POINTER_AT(doorbell->staging + call.slot_at);
    const uint32_t most =
        call.is_staged ? (uint32_t)WEIR_STAGED_BYTES : (uint32_t)MOST_BYTES_IN_PLACE;
    weir_spin_t spin = {&page->spin, POLLS_PER_CHECK, 0, WEIR_PUSH_DETAIL(cmd.peer), 0};
    uint64_t ticket = 0;
    uint64_t done = 0;
    if (weir_crew_any(crew, crew.index == 0 && !weir_doorbell_take_slot(slot, &spin, &ticket)))
        return false;
    /* The last part stands apart, so that the compiler knows the size of a short put. */
    WEIR_KEEP_ROLLED
    for (; cmd.bytes > WEIR_STAGED_BYTES && cmd.bytes - done > most; done += most)
        if (!weir_doorbell_put_part(crew, call, &spin, data, cmd, done, most, false))
            return false;
    if ((cmd.bytes || cmd.signal_op) &&
        !weir_doorbell_put_part(crew, call, &spin, data, cmd, done, (uint32_t)(cmd.bytes - done),
                                cmd.signal_op != 0))
        return false;
    if (crew.index == 0)
        weir_store_release(&slot->turn, ticket + 1, doorbell->has_one_domain);
    return true;
}

#endif
