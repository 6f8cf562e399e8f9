/*
 * The copy engine takes over from kernels that cannot start, as the program's fill the GPU.
 *
 * It stores a word that makes blocks give their claims back, and then reads the claims. Once each
 * claimed chunk has been passed, no kernel will touch the operation again.
 *
 * A kernel of Weir's may be waiting, so a CUDA call could block for good once the program goes on.
 * Hence only a thread of the program's takes over, and it stays until every copy is enqueued.
 */
#include "base/log.h"
#include "base/sizes.h"
#include "base/thread.h"
#include "gpu/copy_engine.h"
#include "gpu/kernel/protocol.h"
#include "gpu/staging.h"

typedef struct {
    const uint64_t *word;
    uint64_t value, deadline;
} answer_t;

static bool has_answer(void *arg)
{
    const answer_t *answer = arg;
    return weir_load_acquire(answer->word) == answer->value || weir_now() > answer->deadline;
}

static weir_status_t store_taken_over(weir_queue_t *queue, uint64_t dev_state, uint64_t generation)
{
    return queue->ops->write_word(queue, dev_state + offsetof(weir_op_dev_state_t, taken_over),
                                  generation);
}

/* One takeover at a time uses the GPU's page. `op` is a copy, as the operation may end meanwhile.
 */
static weir_status_t ask_for_claims(const weir_gpu_op_t *op, uint64_t number)
{
    weir_gpu_t *gpu = op->gpu;
    weir_queue_t *queue = &gpu->copy_queues[op->side.sends];
    const weir_gpu_page_t *page = weir_gpu_page(gpu);
    WEIR_TRY(store_taken_over(queue, weir_op_dev_state(op), op->handle.generation));
    WEIR_TRY(queue->ops->copy(queue, weir_gpu_address(gpu, page->takeovers[op->side.sends].claims),
                              weir_op_dev_state(op) + offsetof(weir_op_dev_state_t, claims),
                              op->desc.slots * sizeof(uint64_t)));
    return queue->ops->write_word(
        queue, weir_gpu_address(gpu, &page->takeovers[op->side.sends].number), number);
}

static bool has_passed_all_claims(const weir_gpu_op_t *op)
{
    const uint64_t *claims = weir_gpu_page(op->gpu)->takeovers[op->side.sends].claims;
    const uint64_t first = op->handle.generation << WEIR_ROUND_BITS;
    for (unsigned slot = 0; slot < op->desc.slots; slot++)
        if (claims[slot] > first + weir_op_rounds_passed(op, slot))
            return false;
    return true;
}

/* Fails if the copy engine is held up too, or a kernel is at work after all. Kernels that keep the
 * bus busy make each answer slow, so it gets twice the time that the last one took. */
static bool shut_kernels_out(const weir_gpu_op_t *op)
{
    weir_gpu_t *gpu = op->gpu;
    const uint64_t asked_at = weir_now();
    answer_t answer = {&weir_gpu_page(gpu)->takeovers[op->side.sends].number, asked_at, 0};
    weir_progress_unlock();
    const weir_status_t status = ask_for_claims(op, answer.value);
    weir_progress_lock();
    weir_progress_check(status);
    answer.deadline = weir_now() + weir_clamp(2 * gpu->last_takeover_ns, WEIR_TAKEOVER_DELAY,
                                              WEIR_LONGEST_TAKEOVER);
    weir_progress_wait(has_answer, &answer);
    gpu->last_takeover_ns = weir_now() - asked_at;
    return weir_load_acquire(answer.word) == answer.value && has_passed_all_claims(op);
}

static void let_kernels_in(const weir_gpu_op_t *op)
{
    weir_progress_unlock();
    const weir_status_t status = store_taken_over(&op->gpu->copy_queues[op->side.sends],
                                                  weir_op_dev_state(op), op->handle.generation - 1);
    weir_progress_lock();
    weir_progress_check(status);
}

static bool is_ripe(weir_gpu_op_t *op)
{
    return op->side.may_be_taken_over && weir_op_has_desc(op) &&
           op->desc.proto == WEIR_PROTO_RING && !op->desc.data_on_device &&
           weir_op_count_ready_slots(op) > 0;
}

/* The operation of which `wanted` is a copy, or else any that is ripe. One that a stream awaits is
 * not listed, and has a kernel of its own. */
static weir_gpu_op_t *find(const weir_gpu_t *gpu, const weir_gpu_op_t *wanted)
{
    weir_list_for_each (link, &gpu->open_ops) {
        weir_gpu_op_t *op = weir_container_of(link, weir_gpu_op_t, open_link);
        if (wanted ? op->handle.index == wanted->handle.index &&
                         op->handle.generation == wanted->handle.generation
                   : is_ripe(op))
            return op;
    }
    return NULL;
}

static bool take_one_over(weir_gpu_t *gpu)
{
    const weir_gpu_op_t *ripe = find(gpu, NULL);
    if (!ripe)
        return false;
    const weir_gpu_op_t copy = *ripe;
    weir_gpu_op_t *op = shut_kernels_out(&copy) ? find(gpu, &copy) : NULL;
    if (!op) {
        weir_log(WEIR_LOG_DEBUG, "the copy engine could not take a message over from kernels");
        let_kernels_in(&copy);
        gpu->next_takeover_at = weir_now() + 4 * WEIR_TAKEOVER_DELAY; /* kernels need their turn */
        return false;
    }
    weir_op_close(op);
    op->uses_copy_engine = op->is_taken_over = true;
    weir_op_open(op);
    return true;
}

static bool has_enqueued_all(void *arg)
{
    const weir_gpu_t *gpu = arg;
    weir_list_for_each (link, &gpu->copy_ops) {
        const weir_gpu_op_t *op = weir_container_of(link, weir_gpu_op_t, open_link);
        if (op->is_taken_over && op->chunks_issued < weir_desc_count_chunks(&op->desc))
            return false;
    }
    return !gpu->is_copying;
}

/* The peer may need another of this rank's operations before it goes on with the first. */
static bool has_more_to_do(void *gpu)
{
    return has_enqueued_all(gpu) || find(gpu, NULL);
}

static void take_over(weir_cuda_work_t *work)
{
    weir_gpu_t *gpu = weir_container_of(work, weir_gpu_t, takeover);
    if (!weir_progress_is_in_call())
        gpu->next_takeover_at = weir_now() + WEIR_TICK;
    if (gpu->is_taking_over || !weir_progress_is_in_call())
        return;
    gpu->is_taking_over = true;
    while (take_one_over(gpu))
        weir_progress_wait(has_more_to_do, gpu);
    weir_progress_wait(has_enqueued_all, gpu);
    gpu->is_taking_over = false;
}

void weir_copy_engine_offer(weir_gpu_op_t *op, uint64_t now)
{
    weir_gpu_t *gpu = op->gpu;
    if (now - gpu->launch_wanted_at < WEIR_TAKEOVER_DELAY || gpu->is_taking_over ||
        now < gpu->next_takeover_at || !weir_internal_stream_is_stuck(gpu) || !is_ripe(op))
        return;
    gpu->takeover.run = take_over;
    weir_cuda_work_post(&gpu->takeover);
}
