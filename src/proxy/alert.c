#include "proxy/alert.h"

static weir_link_t listeners[WEIR_ALERT_WORDS];
static unsigned count, next_word;

static uint32_t *words(void)
{
    return weir_header_of(weir_own_process())->alerts;
}

/* The word is cleared first, so that an alert during the calls is not lost. */
static bool poll_alerts(weir_progress_cb_t *unused)
{
    (void)unused;
    uint32_t *word = words();
    bool was_raised = false;
    for (unsigned i = 0; i < WEIR_ALERT_WORDS; i++) {
        if (!__atomic_load_n(&word[i], __ATOMIC_RELAXED))
            continue;
        __atomic_exchange_n(&word[i], 0, __ATOMIC_SEQ_CST);
        was_raised = true;
        weir_list_for_each (link, &listeners[i]) {
            weir_alert_t *alert = weir_container_of(link, weir_alert_t, link);
            alert->on_raise(alert);
        }
    }
    return was_raised;
}

static weir_progress_cb_t cb = {.poll = poll_alerts};

void weir_alert_add(weir_alert_t *alert)
{
    if (weir_link_is_listed(&alert->link))
        return;
    const unsigned index = next_word++ % WEIR_ALERT_WORDS;
    alert->word = &words()[index];
    weir_list_append(&listeners[index], &alert->link);
    if (count++ == 0)
        weir_progress_cb_add_passive(&cb);
}

void weir_alert_remove(weir_alert_t *alert)
{
    if (!weir_link_is_listed(&alert->link))
        return;
    weir_list_remove(&alert->link);
    if (--count == 0)
        weir_list_remove(&cb.link);
}
