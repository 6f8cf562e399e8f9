/* Each plan and window has a thread that makes its posts in order, in its peers' mapped files. */
#include "net/doorbell_adapter.h"

#include "base/thread.h"
#include "harness/check.h"
#include "harness/pattern.h"
#include "mem/region.h"
#include "net/doorbell.h"
#include "sim/memory.h"

#include <sched.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { DEPTH = 64, MOST_DELAY_NS = 100000 };

/* Shared with the peers. A post is made only while it is counted here. */
typedef struct {
    atomic_int is_closed, writers;
} gate_t;

typedef struct {
    weir_region_key_t memory, gate;
    uint64_t offset, bytes;
} packed_key_t;

typedef struct {
    packed_key_t key;
    char *memory;
    gate_t *gate;
} target_t;

typedef struct {
    const target_t *target;
    const char *from; /* NULL for an add */
    uint64_t to, bytes, amount;
} work_t;

typedef struct doorbell_queue {
    const weir_net_doorbell_t *doorbell;
    weir_region_key_t gate_key;
    gate_t *gate;
    target_t *targets;
    size_t target_count;
    pthread_t thread;
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    work_t works[DEPTH];
    uint64_t posted, rung, made;
    bool has_failed, is_closing;
} queue_t;

static _Atomic doorbell_fault_t fault;

void doorbell_set_fault(doorbell_fault_t chosen)
{
    fault = chosen;
}

/* The adapter ---------------------------------------------------------------------------------- */

/* A word lands whole. An add is not atomic with the GPU's. */
static void write_to(char *to, const work_t *work)
{
    uint64_t value = work->amount;
    if (work->bytes > sizeof value || (uintptr_t)to % work->bytes || work->bytes % 4) {
        memcpy(to, work->from, work->bytes);
        return;
    }
    if (work->from)
        memcpy(&value, work->from, work->bytes);
    else
        value += __atomic_load_n((uint64_t *)(void *)to, __ATOMIC_ACQUIRE);
    if (work->bytes == sizeof value)
        __atomic_store_n((uint64_t *)(void *)to, value, __ATOMIC_RELEASE);
    else
        __atomic_store_n((uint32_t *)(void *)to, (uint32_t)value, __ATOMIC_RELEASE);
}

static bool make(const work_t *work)
{
    const target_t *target = work->target;
    target->gate->writers++;
    const bool is_allowed = !target->gate->is_closed && fault != DOORBELL_FAILS_POSTS;
    if (is_allowed)
        write_to(target->memory + target->key.offset + work->to, work);
    target->gate->writers--;
    return is_allowed;
}

static void *run_adapter(void *arg)
{
    queue_t *queue = arg;
    uint64_t random = (uint64_t)rank << 32;
    pthread_mutex_lock(&queue->mutex);
    while (!queue->is_closing) {
        if (queue->made == queue->rung) {
            pthread_cond_wait(&queue->changed, &queue->mutex);
            continue;
        }
        const work_t work = queue->works[queue->made % DEPTH];
        const bool is_broken = queue->has_failed;
        pthread_mutex_unlock(&queue->mutex);
        if (random_below(&random, 4) == 0)
            weir_sleep(random_below(&random, MOST_DELAY_NS));
        const bool has_landed = !is_broken && make(&work);
        pthread_mutex_lock(&queue->mutex);
        queue->has_failed = !has_landed;
        queue->made++;
        pthread_cond_broadcast(&queue->changed);
    }
    pthread_mutex_unlock(&queue->mutex);
    return NULL;
}

/* For kernels ---------------------------------------------------------------------------------- */

static queue_t *queue_of(const weir_doorbell_t *doorbell)
{
    return (queue_t *)(uintptr_t)doorbell->targets;
}

static void enqueue(const weir_doorbell_t *doorbell, work_t work, weir_post_t *post)
{
    queue_t *queue = queue_of(doorbell);
    CHECK(doorbell->target < queue->target_count);
    work.target = &queue->targets[doorbell->target];
    CHECK(work.to + work.bytes <= work.target->key.bytes);
    pthread_mutex_lock(&queue->mutex);
    while (queue->posted - queue->made == DEPTH) {
        queue->rung = queue->posted;
        pthread_cond_broadcast(&queue->changed);
        pthread_cond_wait(&queue->changed, &queue->mutex);
    }
    queue->works[queue->posted++ % DEPTH] = work;
    if (post)
        *post = (weir_post_t){queue, queue->posted};
    if (post || !work.from)
        queue->rung = queue->posted;
    pthread_cond_broadcast(&queue->changed);
    pthread_mutex_unlock(&queue->mutex);
}

void doorbell_post_put(const weir_doorbell_t *doorbell, weir_post_put_t put, weir_post_t *post)
{
    const weir_net_doorbell_t *net = queue_of(doorbell)->doorbell;
    CHECK(put.source < WEIR_SOURCES && put.from + put.bytes <= net->memory[put.source].bytes);
    const char *from = sim_translate(net->memory[put.source].address + put.from);
    enqueue(doorbell, (work_t){.from = from, .to = put.to, .bytes = put.bytes}, post);
}

void weir_post_add(const weir_doorbell_t *doorbell, uint64_t offset, uint64_t amount,
                   weir_post_t *post)
{
    CHECK(offset % sizeof amount == 0);
    enqueue(doorbell, (work_t){.to = offset, .bytes = sizeof amount, .amount = amount}, post);
}

weir_post_state_t weir_post_test(weir_post_t *post)
{
    queue_t *queue = post->queue;
    sched_yield();
    pthread_mutex_lock(&queue->mutex);
    const weir_post_state_t state = queue->made < post->number ? WEIR_POST_PENDING
                                    : queue->has_failed        ? WEIR_POST_FAILED
                                                               : WEIR_POST_LANDED;
    pthread_mutex_unlock(&queue->mutex);
    return state;
}

/* Setting up ----------------------------------------------------------------------------------- */

static weir_status_t open_doorbell(weir_net_t *net, weir_net_doorbell_t *doorbell,
                                   weir_net_doorbell_key_t *key)
{
    (void)net;
    if (fault == DOORBELL_CANNOT_OPEN)
        return weir_fail(WEIR_ERR_SYSTEM, "the test's doorbell cannot open");
    queue_t *queue = doorbell->handle = malloc(sizeof *queue);
    CHECK(queue);
    *queue = (queue_t){.doorbell = doorbell,
                       .mutex = PTHREAD_MUTEX_INITIALIZER,
                       .changed = PTHREAD_COND_INITIALIZER};
    CHECK_OK(weir_region_create(sizeof(gate_t), &queue->gate_key));
    CHECK_OK(weir_region_map(&queue->gate_key, NULL, (void **)&queue->gate));
    CHECK_OK(weir_thread_start("doorbell", run_adapter, queue, &queue->thread));
    weir_memory_t memory = {0};
    sim_classify((void *)(uintptr_t)doorbell->memory->address, &memory);
    const packed_key_t packed = {sim_file_of(memory.base), queue->gate_key,
                                 doorbell->memory->address - memory.base, doorbell->memory->bytes};
    memcpy(key, &packed, sizeof packed);
    doorbell->sources = (uintptr_t)queue;
    return WEIR_OK;
}

/* After an abort, a peer's files may be gone. */
static weir_status_t connect_doorbell(weir_net_doorbell_t *doorbell, size_t count,
                                      const weir_net_doorbell_target_t *given)
{
    queue_t *queue = doorbell->handle;
    if (fault == DOORBELL_CANNOT_CONNECT)
        return weir_fail(WEIR_ERR_SYSTEM, "the test's doorbell cannot connect");
    queue->targets = calloc(count, sizeof *queue->targets);
    CHECK(queue->targets);
    while (queue->target_count < count) {
        target_t *target = &queue->targets[queue->target_count];
        memcpy(&target->key, given[queue->target_count++].key, sizeof target->key);
        WEIR_TRY(weir_region_map(&target->key.memory, NULL, (void **)&target->memory));
        WEIR_TRY(weir_region_map(&target->key.gate, NULL, (void **)&target->gate));
    }
    doorbell->targets = (uintptr_t)queue;
    doorbell->lane = "test";
    return WEIR_OK;
}

static void seal_doorbell(weir_net_doorbell_t *doorbell)
{
    weir_region_close(&((queue_t *)doorbell->handle)->gate_key);
}

static void close_doorbell(weir_net_doorbell_t *doorbell, bool is_after_abort)
{
    queue_t *queue = doorbell->handle;
    pthread_mutex_lock(&queue->mutex);
    CHECK(is_after_abort || (queue->made == queue->posted && !queue->has_failed));
    queue->is_closing = true;
    pthread_cond_broadcast(&queue->changed);
    pthread_mutex_unlock(&queue->mutex);
    pthread_join(queue->thread, NULL);
    for (queue->gate->is_closed = true; queue->gate->writers;)
        sched_yield();
    munmap(queue->gate, sizeof(gate_t));
    for (size_t i = 0; i < queue->target_count; i++) {
        const target_t *target = &queue->targets[i];
        if (target->memory)
            munmap(target->memory, target->key.memory.bytes);
        if (target->gate)
            munmap(target->gate, sizeof(gate_t));
    }
    free(queue->targets);
    free(queue);
}

weir_status_t doorbell_adapter_find(const weir_net_doorbell_ops_t **ops)
{
    static const weir_net_doorbell_ops_t table = {WEIR_POST_VERSION, open_doorbell,
                                                  connect_doorbell, seal_doorbell, close_doorbell};
    *ops = &table;
    return WEIR_OK;
}
