#include "gpu/trial.h"

#include "base/log.h"

#include "base/thread.h"
#include "gpu/kernel/block.h"
#include "gpu/registry.h"

/* The trial that a GPU has enqueued. A stream that waits may hold it up. */
typedef struct {
    weir_trial_t trial; /* of no process if there is none */
    weir_queue_t queue;
    uint64_t value, enqueued_at;
} running_t;

static running_t runnings[WEIR_MOST_GPUS];

/* The cause is this thread's error text. */
static bool give_up(const weir_gpu_t *gpu, weir_trial_t *trial)
{
    static bool has_warned;
    weir_log(has_warned ? WEIR_LOG_INFO : WEIR_LOG_WARN,
             "GPU %d cannot reach the GPU of process %d, so their data pass through host memory: "
             "%s",
             gpu->device->ordinal, trial->process->key.pid, weir_last_error());
    has_warned = true;
    trial->link = WEIR_GPU_LINK_NONE;
    trial->address = 0;
    return true;
}

static weir_status_t open_dev_segment(weir_gpu_t *gpu, weir_trial_t *trial)
{
    const weir_gpu_page_t *page = &weir_header_of(trial->process)->gpus[trial->index];
    weir_rkey_t rkey;
    weir_import_t import;
    if (!page->dev_segment_id)
        return weir_fail(WEIR_ERR_UNSUPPORTED, "that process cannot export GPU memory");
    if (trial->mapper < 0)
        return weir_fail(WEIR_ERR_LIMIT, "%d GPUs of other processes map its memory already",
                         WEIR_MOST_MAPPERS);
    trial->link = gpu->device->ops->link_to(gpu->device, page->uuid);
    memcpy(&rkey, weir_registration_of(trial->process, page->dev_segment_id)->rkey, sizeof rkey);
    if (trial->link == WEIR_GPU_LINK_NONE || !weir_mem_import(gpu->device, &rkey, &import))
        return WEIR_ERR_UNSUPPORTED;
    trial->address = import.base;
    return WEIR_OK;
}

/* The word goes from the host to this GPU, to the peer's, and back the same way. A copy on this GPU
 * comes before `begun`, so that a busy GPU is not taken for a broken link. */
static weir_status_t enqueue(const weir_gpu_t *gpu, running_t *running)
{
    weir_gpu_page_t *page = weir_gpu_page(gpu);
    const uint64_t own = gpu->dev_segment + offsetof(weir_dev_segment_t, own_trial_words);
    const uint64_t other = running->trial.address + offsetof(weir_dev_segment_t, trial_words) +
                           running->trial.mapper * sizeof(uint64_t);
    const uint64_t hops[] = {weir_gpu_address(gpu, &page->trial.sent),
                             own,
                             own + sizeof(uint64_t),
                             other,
                             own + 2 * sizeof(uint64_t),
                             weir_gpu_address(gpu, &page->trial.returned)};
    weir_queue_t *queue = &running->queue;
    running->value = running->enqueued_at = weir_now();
    weir_store(&page->trial.sent, running->value);
    WEIR_TRY(gpu->device->ops->create_queue(gpu->device, queue));
    for (size_t i = 1; i < sizeof hops / sizeof *hops; i++) {
        if (hops[i] == other)
            WEIR_TRY(queue->ops->write_word(queue, weir_gpu_address(gpu, &page->trial.begun),
                                            running->value));
        WEIR_TRY(queue->ops->copy(queue, hops[i], hops[i - 1], sizeof(uint64_t)));
    }
    return queue->ops->write_word(queue, weir_gpu_address(gpu, &page->trial.ended), running->value);
}

static bool await_word(const uint64_t *word, uint64_t value, uint64_t deadline)
{
    for (weir_backoff_t backoff = {0}; weir_load_acquire(word) != value; weir_backoff(&backoff))
        if (weir_now() > deadline)
            return false;
    return true;
}

static bool has_begun(const weir_gpu_t *gpu, const running_t *running)
{
    return await_word(&weir_gpu_page(gpu)->trial.begun, running->value,
                      running->enqueued_at + WEIR_TRIAL_START_PERIOD);
}

static weir_status_t await_outcome(const weir_gpu_t *gpu, running_t *running)
{
    const weir_gpu_page_t *page = weir_gpu_page(gpu);
    if (!await_word(&page->trial.ended, running->value, weir_now() + WEIR_TRIAL_PERIOD))
        return weir_fail(WEIR_ERR_TIMEOUT,
                         "a trial write to its memory did not end; see to ACS and the IOMMU");
    running->queue.ops->destroy(&running->queue);
    if (weir_load(&page->trial.returned) != running->value)
        return weir_fail(WEIR_ERR_CUDA,
                         "a trial write to its memory was lost; see to ACS and the IOMMU");
    return WEIR_OK;
}

bool weir_trial_run(weir_gpu_t *gpu, weir_trial_t *trial)
{
    running_t *running = &runnings[gpu->index];
    if (running->trial.process) {
        *trial = running->trial;
    } else {
        if (open_dev_segment(gpu, trial) != WEIR_OK)
            return give_up(gpu, trial);
        if (trial->link == WEIR_GPU_LINK_SAME)
            return true;
        *running = (running_t){.trial = *trial};
        if (enqueue(gpu, running) != WEIR_OK) {
            running->trial.process = NULL;
            return give_up(gpu, trial);
        }
    }
    if (!has_begun(gpu, running))
        return false;
    running->trial.process = NULL;
    return await_outcome(gpu, running) == WEIR_OK || give_up(gpu, trial);
}
