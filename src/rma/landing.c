#include "rma/landing.h"

#include "base/sizes.h"
#include "gpu/kernel/landing.h"
#include "gpu/work_slot.h"
#include "rma/window.h"

enum { DATA_ALIGNMENT = 128 };

typedef struct {
    weir_landing_queue_t queue;
    uint64_t launches_done;
} page_t;

typedef struct {
    weir_gpu_t *gpu;
    unsigned resets;  /* the GPU's: each takes its state of the queue */
    uint64_t earlier; /* puts, from before those */
    weir_host_area_t area;
    uint64_t posted, landed;
    uint64_t dropped;                  /* the puts before this count as landed, after a failure */
    uint64_t data_posted, data_landed; /* bytes of the ring */
    uint64_t data_ends[WEIR_LANDING_DEPTH];
    weir_link_t waiters; /* for room */
    uint64_t launches, checked_at;
    bool is_hurried, is_launching, wants_busy_poll;
    weir_progress_cb_t cb;
    weir_cuda_work_t work;
} landing_t;

static landing_t landings[WEIR_MOST_GPUS];

static page_t *page_of(const landing_t *self)
{
    return (page_t *)(void *)self->area.at;
}

static weir_landing_ref_t ref_of(const landing_t *self)
{
    return (weir_landing_ref_t){
        self->area.address, self->gpu->dev_segment + offsetof(weir_dev_segment_t, landing_state)};
}

static bool has_puts(const landing_t *self)
{
    return weir_max(self->landed, self->dropped) < self->posted;
}

/* Call when a put has come to an empty queue, or has left the queue. */
static void note_move(landing_t *self)
{
    const bool is_busy = has_puts(self);
    self->gpu->landing_since = is_busy ? weir_now() : 0;
    self->is_hurried &= is_busy;
    weir_store(&weir_gpu_page(self->gpu)->open_ops.landing_queue, is_busy ? self->area.address : 0);
    weir_progress_set_busy_poll(&self->wants_busy_poll, is_busy);
    if (is_busy)
        weir_progress_cb_add(&self->cb);
    else
        weir_list_remove(&self->cb.link);
}

static bool count_landed(landing_t *self)
{
    const uint64_t *landed = page_of(self)->queue.landed;
    const uint64_t before = self->landed;
    while (self->landed < self->posted &&
           weir_load_acquire(&landed[self->landed % WEIR_LANDING_DEPTH]) == self->landed + 1)
        self->data_landed = self->data_ends[self->landed++ % WEIR_LANDING_DEPTH];
    if (self->landed != before)
        note_move(self);
    return self->landed != before;
}

/* Launching ------------------------------------------------------------------------------------ */

static bool is_in_flight(const landing_t *self)
{
    return weir_load_acquire(&page_of(self)->launches_done) < self->launches;
}

/* The failure aborts all communicators. Their windows may then go, so no later kernel may land
 * these puts. */
static void drop_puts(landing_t *self, weir_status_t status)
{
    weir_comm_fail_all(status);
    for (uint64_t number = self->landed; number < self->posted; number++)
        weir_store(&page_of(self)->queue.entries[number % WEIR_LANDING_DEPTH][WEIR_LANDING_SIZES],
                   weir_landing_word(number, 0));
    self->dropped = self->posted;
    note_move(self);
}

/* A kernel that faults sets no flag, so while one is in flight this asks the driver instead. */
static void launch_or_check(weir_cuda_work_t *work)
{
    landing_t *self = weir_container_of(work, landing_t, work);
    weir_gpu_t *gpu = self->gpu;
    if (self->is_launching || self->landed == self->posted)
        return;
    const bool launches = !is_in_flight(self);
    const weir_landing_launch_t launch = {
        ref_of(self), self->area.address + offsetof(page_t, launches_done), self->launches + 1};
    const weir_kernel_t kernel = {
        weir_landing_kernel, 1, WEIR_BLOCK_THREADS, &launch, sizeof launch, WEIR_NEXT_ANY};
    self->is_launching = true;
    self->checked_at = weir_now();
    if (launches)
        weir_work_slots_close(gpu);
    weir_gpu_begin_launch(gpu);
    const weir_status_t status = launches ? gpu->queue.ops->launch(&gpu->queue, &kernel)
                                          : gpu->queue.ops->query(&gpu->queue, &(bool){false});
    weir_gpu_end_launch(gpu);
    self->is_launching = false;
    self->launches += launches && status == WEIR_OK;
    if (status != WEIR_OK)
        drop_puts(self, status);
}

static void launch_if_due(landing_t *self)
{
    const uint64_t now = weir_now();
    const bool is_due = is_in_flight(self) ? now - self->checked_at > WEIR_FAULT_CHECK_PERIOD
                                           : self->is_hurried || now - self->gpu->landing_since >
                                                                     WEIR_LANDING_DELAY;
    if (is_due && !self->is_launching)
        weir_cuda_work_post(&self->work);
}

static bool poll_landing(weir_progress_cb_t *cb)
{
    landing_t *self = weir_container_of(cb, landing_t, cb);
    const bool moved = count_landed(self);
    if (has_puts(self))
        launch_if_due(self);
    return moved;
}

/* The calls ------------------------------------------------------------------------------------ */

weir_status_t weir_landing_open(weir_gpu_t *gpu, weir_landing_ref_t *ref)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    landing_t *self = &landings[gpu->index];
    weir_status_t status = WEIR_OK;
    pthread_mutex_lock(&mutex);
    if (!self->area.at || self->resets != gpu->device->resets) {
        weir_host_area_close(&self->area);
        *self = (landing_t){
            .gpu = gpu, .resets = gpu->device->resets, .earlier = self->earlier + self->posted};
        self->cb.poll = poll_landing;
        self->work.run = launch_or_check;
        status = weir_host_area_create(sizeof(page_t), gpu->device, &self->area);
        weir_host_area_seal(&self->area);
    }
    *ref = ref_of(self);
    pthread_mutex_unlock(&mutex);
    return status;
}

static void write_entry(uint64_t *entry, uint64_t number, uint64_t base, const weir_put_cmd_t *put,
                        uint32_t from)
{
    const uint64_t fields[] = {[WEIR_LANDING_TO / 2] = base + put->offset,
                               [WEIR_LANDING_SIGNAL / 2] = base + put->signal_offset,
                               [WEIR_LANDING_VALUE / 2] = put->value};
    for (unsigned i = 0; i < 2 * WEIR_COUNT_OF(fields); i++)
        weir_store(&entry[i], weir_landing_word(number, (uint32_t)(fields[i / 2] >> i % 2 * 32)));
    weir_store(&entry[WEIR_LANDING_FROM], weir_landing_word(number, from));
    weir_store(&entry[WEIR_LANDING_SIZES],
               weir_landing_word(number, put->signal_op << WEIR_LANDING_SIGNAL_SHIFT |
                                             (uint32_t)put->bytes));
}

uint64_t weir_landing_post(weir_gpu_t *gpu, weir_link_t *waiter, uint64_t base,
                           const weir_put_cmd_t *put, const void *data)
{
    landing_t *self = &landings[gpu->index];
    weir_landing_queue_t *queue = &page_of(self)->queue;
    const uint64_t skew = put->bytes ? (base + put->offset) % WEIR_LANDING_ALIGNMENT : 0;
    const uint64_t bytes = weir_round_up(skew + put->bytes, DATA_ALIGNMENT);
    uint64_t start = self->data_posted;
    if (start % WEIR_LANDING_BYTES + bytes > WEIR_LANDING_BYTES)
        start = weir_round_up(start, WEIR_LANDING_BYTES);
    if (!weir_link_is_listed(waiter))
        weir_list_append(&self->waiters, waiter);
    if (weir_list_first(&self->waiters) != waiter)
        return 0;
    count_landed(self);
    if (self->posted - self->landed == WEIR_LANDING_DEPTH ||
        start + bytes - self->data_landed > WEIR_LANDING_BYTES) {
        launch_if_due(self); /* it may be full of dropped puts, which nothing else polls */
        return 0;
    }
    weir_list_remove(waiter);
    const uint32_t from = (uint32_t)(start % WEIR_LANDING_BYTES + skew);
    const bool was_empty = !has_puts(self);
    const uint64_t number = self->posted++;
    if (put->bytes)
        memcpy(queue->data + from, data, put->bytes);
    write_entry(queue->entries[number % WEIR_LANDING_DEPTH], number, base, put, from);
    self->data_ends[number % WEIR_LANDING_DEPTH] = self->data_posted = start + bytes;
    if (was_empty)
        note_move(self);
    return self->earlier + self->posted;
}

void weir_landing_hurry(const weir_gpu_t *gpu)
{
    landings[gpu->index].is_hurried = true;
}

bool weir_landing_has_passed(const weir_gpu_t *gpu, uint64_t serial)
{
    if (!serial)
        return true;
    landing_t *self = &landings[gpu->index];
    count_landed(self);
    const bool has_passed = self->earlier + weir_max(self->landed, self->dropped) >= serial;
    self->is_hurried |= !has_passed;
    return has_passed;
}
