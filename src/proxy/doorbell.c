#include "proxy/doorbell.h"

static weir_link_t listeners[WEIR_DOORBELL_WORDS];
static unsigned count, next_word;

static uint32_t *words(void)
{
    return weir_header_of(weir_own_process())->doorbells;
}

/* The word is cleared first, so that a ring during the calls is not lost. */
static bool poll_doorbells(weir_progress_cb_t *unused)
{
    (void)unused;
    uint32_t *word = words();
    bool has_rung = false;
    for (unsigned i = 0; i < WEIR_DOORBELL_WORDS; i++) {
        if (!__atomic_load_n(&word[i], __ATOMIC_RELAXED))
            continue;
        __atomic_exchange_n(&word[i], 0, __ATOMIC_SEQ_CST);
        has_rung = true;
        weir_list_for_each (link, &listeners[i]) {
            weir_doorbell_t *doorbell = weir_container_of(link, weir_doorbell_t, link);
            doorbell->on_ring(doorbell);
        }
    }
    return has_rung;
}

static weir_progress_cb_t cb = {.poll = poll_doorbells};

void weir_doorbell_add(weir_doorbell_t *doorbell)
{
    if (weir_link_is_listed(&doorbell->link))
        return;
    const unsigned index = next_word++ % WEIR_DOORBELL_WORDS;
    doorbell->word = &words()[index];
    weir_list_append(&listeners[index], &doorbell->link);
    if (count++ == 0)
        weir_progress_cb_add_passive(&cb);
}

void weir_doorbell_remove(weir_doorbell_t *doorbell)
{
    if (!weir_link_is_listed(&doorbell->link))
        return;
    weir_list_remove(&doorbell->link);
    if (--count == 0)
        weir_list_remove(&cb.link);
}
