#include "sim/grid.h"

#include "base/thread.h"
#include "comm/stream.h"
#include "sim/access.h"
#include "sim/fault.h"

#include <stdlib.h>
#include <ucontext.h>

enum { MOST_BLOCKS = 8, STACK_BYTES = 64 << 10, KNOWN_WORDS = 61 };

typedef struct {
    ucontext_t context;
    sim_index_t index;
    enum { RUNS, AT_BARRIER, HAS_ENDED } state;
    char stack[STACK_BYTES];
} thread_t;

typedef struct {
    void (*body)(void *);
    void *arg;
    sim_grid_t *order;
    sim_position_t position;
    ucontext_t scheduler;
    thread_t *running;
    bool has_votes, outcome, is_waiting;
    unsigned random_state;
    weir_backoff_t backoff;
    struct {
        const void *word;
        uint64_t value;
    } known[KNOWN_WORDS];
} block_t;

static _Thread_local block_t *block;

const sim_position_t *sim_position(void)
{
    return &block->position;
}

bool sim_barrier(bool vote)
{
    block->has_votes |= vote;
    block->running->state = AT_BARRIER;
    swapcontext(&block->running->context, &block->scheduler);
    return block->outcome;
}

/* A thread that finds a word unchanged may be waiting, and lets the others run. */
uint64_t sim_poll(const void *word, size_t bytes)
{
    const uint64_t value = sim_load(word, bytes);
    __typeof__(*block->known) *known = &block->known[(uintptr_t)word % KNOWN_WORDS];
    const bool is_new = known->word != word || known->value != value;
    if (known->word == word && is_new)
        block->backoff = (weir_backoff_t){0};
    known->word = word;
    known->value = value;
    if (is_new && rand_r(&block->random_state) % 64)
        return value;
    block->is_waiting |= !is_new;
    swapcontext(&block->running->context, &block->scheduler);
    return value;
}

void sim_thread_fence(bool same_gpu)
{
    sim_fence(&(sim_fence_t){0}, same_gpu);
}

static void run_thread(void)
{
    block->body(block->arg);
    block->running->state = HAS_ENDED;
}

static void start_thread(thread_t *thread, unsigned number)
{
    const sim_index_t size = block->position.threads;
    thread->index =
        (sim_index_t){number % size.x, number / size.x % size.y, number / size.x / size.y};
    thread->state = RUNS;
    getcontext(&thread->context);
    thread->context.uc_stack = (stack_t){.ss_sp = thread->stack, .ss_size = STACK_BYTES};
    thread->context.uc_link = &block->scheduler;
    makecontext(&thread->context, run_thread, 0);
}

/* Returns false once no thread can run before the next barrier. */
static bool take_turns(thread_t *threads, unsigned count)
{
    const unsigned choice = (unsigned)rand_r(&block->random_state);
    bool can_run = false;
    for (unsigned i = 0; i < count; i++) {
        thread_t *thread = &threads[(choice / 2 + (choice % 2 ? i : count - i)) % count];
        if (thread->state != RUNS)
            continue;
        block->running = thread;
        block->position.thread = thread->index;
        swapcontext(&block->scheduler, &thread->context);
        can_run |= thread->state == RUNS;
    }
    if (block->is_waiting)
        weir_backoff(&block->backoff);
    block->is_waiting = false;
    return can_run;
}

/* Returns false if all threads have ended. */
static bool release_barrier(thread_t *threads, unsigned count)
{
    unsigned waiting = 0;
    for (thread_t *thread = threads; thread < threads + count; thread++) {
        waiting += thread->state == AT_BARRIER;
        thread->state = RUNS;
    }
    if (waiting && waiting < count)
        sim_fault("only %u of a block's %u threads reach a barrier", waiting, count);
    block->outcome = block->has_votes;
    block->has_votes = false;
    return waiting == count;
}

static void *run_block(void *arg)
{
    block = arg;
    const sim_index_t size = block->position.threads;
    const unsigned count = size.x * size.y * size.z;
    thread_t *threads = malloc(count * sizeof *threads);
    for (unsigned i = 0; i < count; i++)
        start_thread(&threads[i], i);
    if (getenv("TEST_LINKS"))
        sim_begin_block(block->order);
    while (take_turns(threads, count) || release_barrier(threads, count))
        continue;
    sim_end_block();
    free(threads);
    return NULL;
}

void sim_run_grid(weir_stream_t *stream, unsigned blocks, sim_index_t threads, void (*body)(void *),
                  void *arg)
{
    static unsigned launches;
    sim_grid_t order = {0};
    block_t states[MOST_BLOCKS];
    pthread_t processors[MOST_BLOCKS];
    if (blocks > MOST_BLOCKS)
        sim_fault("a grid has more than %d blocks", MOST_BLOCKS);
    sim_order_begin_grid(&order, stream->gpu->device, "a kernel of the program's");
    for (unsigned i = 0; i < blocks; i++) {
        states[i] = (block_t){body,
                              arg,
                              &order,
                              {{0}, threads, {i, 0, 0}, {blocks, 1, 1}},
                              .random_state = ++launches};
        if (weir_thread_start("sim-block", run_block, &states[i], &processors[i]) != WEIR_OK)
            sim_fault("%s", weir_last_error());
    }
    for (unsigned i = 0; i < blocks; i++)
        pthread_join(processors[i], NULL);
    sim_order_end_grid(&order);
    sim_order_tell_cpu();
}
