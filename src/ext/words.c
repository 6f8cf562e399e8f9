/*
 * Stores and waits on words, and the client whose communicator reports and aborts those waits.
 * This state belongs to the process, as other threads may wait while clients come and go.
 */
#include "ext/ext.h"
#include "gpu/kernel/block.h"
#include "gpu/occupancy.h"
#include "proxy/stream_wait.h"
#include "rma/window.h"

#include <stdlib.h>
#include <unistd.h>
#include <weir/detail/protocol.h>

_Static_assert((int)WEIR_EXT_MOST_WORD_OPS == (int)WEIR_MOST_RMA_OPS, "they fill one launch");

/* Pinned for as long as the process lives. It starts as weir_ext_wait_ctx says. */
typedef struct {
    uint64_t zero; /* stands for the abort word while there is no client */
    uint64_t heartbeat;
    weir_spin_words_t spin;
    uint8_t bytes[UINT8_MAX + 1]; /* a kernel stores a single byte by copying it from here */
} page_t;

static struct {
    weir_ext_client_t *client; /* while one is attached */
    weir_comm_child_t child;
    weir_progress_cb_t cb;
    weir_host_area_t counters;
    bool wants_busy_poll;
    size_t stream_waits;
    weir_link_t waits; /* the watchdog times the first */
    page_t *page;
    const weir_gpu_t *page_gpu;
} state;

weir_status_t weir_ext_failure(void)
{
    return state.client ? weir_error_raise(&state.client->comm->failure) : WEIR_OK;
}

void weir_ext_fail(weir_status_t status)
{
    weir_comm_fail(state.client->comm, status);
}

/* The page ------------------------------------------------------------------------------------- */

static weir_status_t create_area(size_t bytes, weir_gpu_t *gpu, weir_host_area_t *area)
{
    WEIR_TRY(weir_host_area_create(bytes, weir_device_of(gpu), area));
    weir_host_area_seal(area);
    if (area->address == (uintptr_t)area->at)
        return WEIR_OK;
    weir_host_area_close(area);
    return weir_fail(WEIR_ERR_UNSUPPORTED, "this GPU sees host memory at other addresses");
}

static weir_spin_words_t spin_words(const weir_gpu_t *gpu)
{
    const uint64_t heartbeat = (uintptr_t)&state.page->heartbeat;
    return state.client ? weir_gpu_spin_words(gpu, state.client->comm->abort_word, heartbeat)
                        : (weir_spin_words_t){(uintptr_t)&state.page->zero, 1, heartbeat};
}

/* Users' kernels may be reading the spin words, of which only `stop` ever changes. */
static void update_page(void)
{
    if (!state.page)
        return;
    state.child.heartbeat = &state.page->heartbeat;
    weir_store(&state.page->heartbeat, 0);
    weir_store(&state.page->spin.stop, spin_words(state.page_gpu).stop);
}

static weir_status_t create_page(weir_gpu_t *gpu)
{
    weir_host_area_t area;
    WEIR_TRY(create_area(sizeof *state.page, gpu, &area));
    weir_progress_lock();
    state.page = (page_t *)(void *)area.at;
    state.page_gpu = gpu;
    state.page->spin = spin_words(gpu);
    for (size_t i = 0; i < WEIR_COUNT_OF(state.page->bytes); i++)
        state.page->bytes[i] = (uint8_t)i;
    update_page();
    weir_progress_unlock();
    return WEIR_OK;
}

static weir_status_t prepare_page(weir_gpu_t *gpu)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&mutex);
    const weir_status_t status = state.page ? WEIR_OK : create_page(gpu);
    pthread_mutex_unlock(&mutex);
    return status;
}

const uint64_t *weir_ext_wait_ctx(void)
{
    return state.page ? &state.page->zero : NULL;
}

/* Waits that the CPU knows of ------------------------------------------------------------------ */

static void time_first_wait(void)
{
    const weir_link_t *first = weir_list_first(&state.waits);
    weir_child_set_waiting(&state.child, first,
                           first ? weir_container_of(first, weir_ext_wait_t, link)->detail : 0);
}

void weir_ext_wait_begin(weir_ext_wait_t *wait, const void *word)
{
    if (weir_link_is_listed(&wait->link))
        return;
    wait->detail = weir_ext_detail_of(word);
    weir_list_append(&state.waits, &wait->link);
    if (weir_list_first(&state.waits) == &wait->link)
        time_first_wait();
}

void weir_ext_wait_end(weir_ext_wait_t *wait)
{
    const bool was_first = weir_list_first(&state.waits) == &wait->link;
    weir_list_remove(&wait->link);
    if (was_first)
        time_first_wait();
}

static bool is_wait_over(void *arg)
{
    const weir_word_op_t *op = arg;
    return weir_word_is(op->word, op->bytes, op->compare, op->value) ||
           weir_ext_failure() != WEIR_OK;
}

weir_status_t weir_ext_word_await(weir_word_op_t op)
{
    weir_ext_wait_t wait = {0};
    weir_progress_lock();
    weir_ext_wait_begin(&wait, op.word);
    weir_progress_wait(is_wait_over, &op);
    weir_ext_wait_end(&wait);
    const weir_status_t status = weir_ext_failure();
    weir_progress_unlock();
    return status;
}

/* The program's pages -------------------------------------------------------------------------- */

typedef struct {
    weir_link_t link;
    weir_device_t *device;
    void *page;
} pin_t;

static pthread_mutex_t pins_mutex = PTHREAD_MUTEX_INITIALIZER;
static weir_link_t pins;

/* The program, or another thread, may have pinned the page's start. That pin is not ours to end. */
static weir_status_t pin_page(weir_device_t *device, void *page, uint64_t *address)
{
    weir_memory_t memory;
    WEIR_TRY(weir_buffer_check("a stream or kernel", "the word", page, 1, &memory));
    pin_t *pin = malloc(sizeof *pin);
    if (!pin)
        return weir_fail_memory("a pinned page");
    *pin = (pin_t){.device = device, .page = page};
    const weir_status_t status = weir_mem_pin(device, page, (size_t)getpagesize(), address);
    if (status == WEIR_OK && memory.kind == WEIR_MEMORY_PAGEABLE)
        weir_list_append(&pins, &pin->link);
    else
        free(pin);
    return status;
}

static void unpin_pages(void)
{
    pthread_mutex_lock(&pins_mutex);
    for (weir_link_t *link; (link = weir_list_pop(&pins));) {
        pin_t *pin = weir_container_of(link, pin_t, link);
        weir_mem_unpin(pin->device, pin->page);
        free(pin);
    }
    pthread_mutex_unlock(&pins_mutex);
}

/* Streams -------------------------------------------------------------------------------------- */

weir_status_t weir_ext_word_address(const weir_stream_t *stream, void *word, uint64_t *address)
{
    weir_memory_t memory;
    WEIR_TRY(weir_buffer_check("a stream or kernel", "the word", word, 1, &memory));
    *address = memory.address;
    if (weir_device_reaches(stream->gpu->device, &memory))
        return WEIR_OK;
    if (!weir_cpu_reaches(&memory))
        return weir_fail(WEIR_ERR_ARGUMENT, "the word is in the memory of another GPU");
    const size_t offset = (uintptr_t)word % (size_t)getpagesize();
    pthread_mutex_lock(&pins_mutex);
    const weir_status_t status = pin_page(stream->gpu->device, (char *)word - offset, address);
    pthread_mutex_unlock(&pins_mutex);
    *address += offset;
    return status;
}

weir_status_t weir_ext_stream_resolve(weir_stream_t *stream, weir_stream_t **actual)
{
    return weir_stream_resolve(stream, actual);
}

weir_status_t weir_ext_stream_check(const char *function, weir_stream_t *stream,
                                    weir_ext_stream_info_t *info)
{
    WEIR_TRY(weir_stream_check(function, stream, &stream));
    WEIR_TRY(prepare_page(stream->gpu));
    weir_progress_lock();
    *info = (weir_ext_stream_info_t){weir_gpu_spins(stream->gpu), stream->queue.is_per_thread};
    const weir_status_t status = weir_ext_failure();
    weir_progress_unlock();
    return status;
}

static weir_rma_op_t rma_op_of(const weir_word_op_t *op)
{
    if (op->kind == WEIR_WORD_WAIT)
        return (weir_rma_op_t){op->address, op->value,
                               op->bytes,   weir_ext_detail_of(op->word),
                               WEIR_WAIT,   .compare = (uint8_t)op->compare};
    if (op->bytes == 1)
        return (weir_rma_op_t){op->address, (uintptr_t)&state.page->bytes[op->value], 1,
                               .kind = WEIR_PUT};
    return (weir_rma_op_t){op->address, op->value, op->bytes, .kind = WEIR_SIGNAL};
}

weir_status_t weir_ext_stream_run(weir_stream_t *stream, size_t count, const weir_word_op_t *ops)
{
    /* A stream write costs the CPU a third of a launch. A lone wait still needs the kernel, which
     * advances open messages while it spins. */
    if (count == 1 && ops->kind == WEIR_WORD_TRIGGER)
        return stream->queue.ops->write_word(&stream->queue, ops->address, ops->value);
    weir_window_launch_t launch = {.count = (uint32_t)count};
    for (size_t i = 0; i < count; i++)
        launch.ops[i] = rma_op_of(&ops[i]);
    weir_progress_lock();
    const weir_spin_words_t spin = spin_words(stream->gpu);
    weir_progress_unlock();
    launch.wait_ctx = weir_gpu_wait_ctx(stream->gpu, spin);
    return weir_rma_launch(stream->gpu, &stream->queue, &launch, 1);
}

typedef struct {
    weir_stream_wait_t stream_wait;
    weir_progress_cb_t cb;
    weir_threshold_t arrival;
    weir_word_op_t until;
    weir_ext_wait_t wait;
} hold_t;

static bool can_finish(weir_stream_wait_t *stream_wait)
{
    return is_wait_over(&weir_container_of(stream_wait, hold_t, stream_wait)->until);
}

static bool poll_hold(weir_progress_cb_t *cb)
{
    hold_t *hold = weir_container_of(cb, hold_t, cb);
    if (!weir_threshold_is_reached(hold->arrival))
        return false;
    if (!weir_stream_wait_progress(&hold->stream_wait)) {
        weir_ext_wait_begin(&hold->wait, hold->until.word);
        return false;
    }
    weir_ext_wait_end(&hold->wait);
    state.client->release_counter(hold->arrival);
    state.stream_waits--;
    weir_progress_count_busy_poll(-1);
    weir_list_remove(&cb->link);
    free(hold);
    return true;
}

weir_status_t weir_ext_stream_hold(weir_stream_t *stream, weir_threshold_t arrival,
                                   weir_word_op_t until)
{
    hold_t *hold = malloc(sizeof *hold);
    if (!hold)
        return weir_fail_memory("a wait");
    uint64_t *word = arrival.word + 1;
    const weir_stream_wait_t stream_wait = {stream->gpu, word, (uintptr_t)word, arrival.value,
                                            can_finish};
    *hold = (hold_t){stream_wait, {.poll = poll_hold}, arrival, .until = until};
    weir_progress_lock();
    state.stream_waits++;
    weir_progress_count_busy_poll(1);
    weir_progress_cb_add_passive(&hold->cb);
    weir_progress_unlock();
    return weir_stream_wait_enqueue(&stream_wait, &stream->queue);
}

/* The client ----------------------------------------------------------------------------------- */

static bool poll_client(weir_progress_cb_t *cb)
{
    (void)cb;
    return state.client->poll();
}

static void describe(weir_comm_child_t *child, bool by_kernel, uint32_t detail, char *text,
                     size_t room)
{
    (void)child;
    (void)by_kernel;
    state.client->describe(detail, text, room);
}

weir_status_t weir_ext_attach(weir_ext_client_t *client, const weir_stream_t *stream)
{
    static const weir_child_ops_t ops = {.describe = describe};
    weir_gpu_t *gpu = stream ? stream->gpu : NULL;
    if (gpu)
        WEIR_TRY(prepare_page(gpu));
    WEIR_TRY(create_area(client->counter_bytes, gpu, &state.counters));
    weir_progress_lock();
    client->counters = state.counters.at;
    state.client = client;
    state.cb.poll = poll_client;
    weir_progress_cb_add_passive(&state.cb);
    weir_child_attach(&state.child, client->comm->paired, WEIR_AM_ID_NONE, &ops);
    update_page();
    time_first_wait();
    weir_progress_unlock();
    return WEIR_OK;
}

void weir_ext_busy_poll(bool is_wanted)
{
    weir_progress_set_busy_poll(&state.wants_busy_poll, is_wanted);
}

static bool has_no_stream_waits(void *unused)
{
    (void)unused;
    return !state.stream_waits;
}

void weir_ext_detach(void)
{
    weir_progress_lock();
    weir_progress_wait(has_no_stream_waits, NULL);
    weir_child_detach(&state.child);
    weir_list_remove(&state.cb.link);
    weir_ext_busy_poll(false);
    state.client = NULL;
    update_page();
    weir_progress_unlock();
    weir_host_area_close(&state.counters);
    unpin_pages();
}
