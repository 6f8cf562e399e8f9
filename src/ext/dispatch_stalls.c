/*
 * What the watchdog learns of the dispatcher's waits. Each is for a word, and the low half of its
 * address is the detail that names it. Work that nobody awaits is no wait.
 *
 * All this belongs to the process, as libgdsync's threads may wait while dispatchers come and go.
 */
#include "ext/dispatcher.h"
#include "gpu/kernel/block.h"

#include <inttypes.h>
#include <stdio.h>
#include <weir/detail/protocol.h>

static struct {
    weir_comm_child_t child;
    weir_dispatcher_t *dispatcher; /* while it is attached */
    const uint32_t *notices;
    weir_link_t waits; /* the watchdog times the first */
    weir_dispatch_page_t *page;
} stalls;

static uint32_t detail_of(const void *word)
{
    return (uint32_t)(uintptr_t)word;
}

/* The CPU's waits ---------------------------------------------------------------------------- */

static void time_first_wait(void)
{
    const weir_link_t *first = weir_list_first(&stalls.waits);
    weir_child_set_waiting(&stalls.child, first,
                           first ? detail_of(weir_container_of(first, weir_word_wait_t, link)->word)
                                 : 0);
}

void weir_word_wait_begin(weir_word_wait_t *wait, const void *word)
{
    if (weir_link_is_listed(&wait->link))
        return;
    wait->word = word;
    weir_list_append(&stalls.waits, &wait->link);
    if (weir_list_first(&stalls.waits) == &wait->link)
        time_first_wait();
}

void weir_word_wait_end(weir_word_wait_t *wait)
{
    const bool was_first = weir_list_first(&stalls.waits) == &wait->link;
    weir_list_remove(&wait->link);
    if (was_first)
        time_first_wait();
}

weir_status_t weir_dispatch_failure(void)
{
    return stalls.dispatcher ? weir_error_raise(&stalls.dispatcher->comm->failure) : WEIR_OK;
}

static bool is_watch_over(void *arg)
{
    const weir_action_t *watch = arg;
    return weir_word_is(watch->word, watch->bytes, watch->compare, watch->value) ||
           weir_dispatch_failure() != WEIR_OK;
}

weir_status_t weir_word_await(weir_action_t watch)
{
    weir_word_wait_t wait = {0};
    weir_word_wait_begin(&wait, watch.word);
    weir_progress_wait(is_watch_over, &watch);
    weir_word_wait_end(&wait);
    return weir_dispatch_failure();
}

weir_status_t weir_ext_dispatch_poll(void)
{
    weir_ext_poll();
    weir_progress_lock();
    const weir_status_t status = weir_dispatch_failure();
    weir_progress_unlock();
    return status;
}

/* Kernels' waits ----------------------------------------------------------------------------- */

static void share_page(void)
{
    if (!stalls.page)
        return;
    stalls.child.heartbeat = &stalls.page->heartbeat;
    weir_store(&stalls.page->heartbeat, 0);
    weir_store(&stalls.page->aborted, weir_dispatch_failure() != WEIR_OK);
}

static weir_status_t create_page(weir_gpu_t *gpu)
{
    weir_host_area_t area;
    WEIR_TRY(weir_dispatch_area_create(sizeof *stalls.page, gpu, &area));
    weir_dispatch_page_t *page = (weir_dispatch_page_t *)(void *)area.at;
    for (size_t i = 0; i < WEIR_COUNT_OF(page->bytes); i++)
        page->bytes[i] = (uint8_t)i;
    weir_progress_lock();
    stalls.page = page;
    share_page();
    weir_progress_unlock();
    return WEIR_OK;
}

weir_status_t weir_dispatch_page(weir_gpu_t *gpu, weir_dispatch_page_t **page)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&mutex);
    const weir_status_t status = stalls.page ? WEIR_OK : create_page(gpu);
    *page = stalls.page;
    pthread_mutex_unlock(&mutex);
    return status;
}

uint64_t *weir_ext_abort_word(void)
{
    return stalls.page ? &stalls.page->aborted : NULL;
}

/* The watchdog's side ------------------------------------------------------------------------ */

void weir_ext_name_notices(const uint32_t *notices)
{
    weir_progress_lock();
    stalls.notices = notices;
    weir_progress_unlock();
}

static void describe_line(size_t index, char *text, size_t room)
{
    static const char *const kinds[] = {"send", "receive", "put", "get"};
    const weir_link_t *first = weir_list_first(&stalls.dispatcher->lines[index].entries);
    if (!first) {
        snprintf(text, room, "a request with rank %zu", index / 2);
        return;
    }
    const weir_entry_t *entry = weir_container_of(first, weir_entry_t, link);
    const bool arrives = entry->kind == WEIR_WR_RECV || entry->kind == WEIR_WR_GET;
    snprintf(text, room, "a %s of %zu bytes %s rank %zu (%s)%s", kinds[entry->kind], entry->bytes,
             arrives ? "from" : "to", index / 2, entry->function,
             weir_cue_is_given(entry->go) ? "" : ", which its stream or kernel has not reached");
}

static void describe(weir_comm_child_t *child, bool by_kernel, uint32_t detail, char *text,
                     size_t room)
{
    (void)by_kernel;
    const size_t ranks = (size_t)child->comm->size;
    const size_t slot = (detail - detail_of(stalls.dispatcher->slots)) / sizeof(weir_cue_slot_t);
    const size_t notifier = (detail - detail_of(stalls.notices)) / sizeof *stalls.notices;
    if (slot < WEIR_MOST_CUES)
        snprintf(text, room, "a kernel to call signal on a request's descriptor");
    else if (slot < WEIR_MOST_CUES + 2 * ranks)
        describe_line(slot - WEIR_MOST_CUES, text, room);
    else if (stalls.notices && notifier < ranks)
        snprintf(text, room, "a notice that rank %zu is ready", notifier);
    else
        snprintf(text, room, "the word whose address ends in %08" PRIx32, detail);
}

static void abort_waits(weir_comm_child_t *child)
{
    (void)child;
    if (stalls.page)
        weir_store(&stalls.page->aborted, 1);
}

void weir_stalls_attach(weir_dispatcher_t *dispatcher)
{
    static const weir_child_ops_t ops = {.abort = abort_waits, .describe = describe};
    weir_child_attach(&stalls.child, dispatcher->comm->paired, WEIR_AM_ID_NONE, &ops);
    stalls.dispatcher = dispatcher;
    share_page();
    time_first_wait();
}

void weir_stalls_detach(void)
{
    weir_child_detach(&stalls.child);
    stalls.dispatcher = NULL;
    stalls.notices = NULL;
    share_page();
}
