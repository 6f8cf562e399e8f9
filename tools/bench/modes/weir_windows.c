/* Puts, gets and signals: in a window, and in memory that a kernel shares with the CPU. */
#include "weir_methods.h"

#include "fatal.h"

#include <string.h>

static const char *lacks_gpu(const benchmark_t *benchmark, const group_t *group)
{
    (void)benchmark;
    return group->memory == GPU_GPU ? NULL : "both ranks need GPU memory";
}

void trial_create_window(trial_t *trial)
{
    const buffer_t *in = &trial->payload->in;
    clear_signals(trial->link->group, in);
    must_weir(weir_window_create(in->memory, buffer_extent(in), trial->link->weir, &trial->window));
}

static void put_back_and_forth(trial_t *trial)
{
    weir_stream_t *stream = trial->link->stream;
    volley_t volley = trial_next_volley(trial, 1);
    size_t signal = volley.window_offset + volley.signal_offset;
    uint64_t round = volley.rounds_done + 1;
    if (!volley.sends_first)
        must_weir(weir_wait_value(signal, WEIR_GEQ, round, trial->window, stream));
    must_weir(weir_put_signal(volley.out, volley.bytes, volley.peer, volley.window_offset, signal,
                              round, trial->window, stream));
    if (volley.sends_first)
        must_weir(weir_wait_value(signal, WEIR_GEQ, round, trial->window, stream));
}

static void expose_out(trial_t *trial)
{
    const buffer_t *out = &trial->payload->out;
    must_weir(
        weir_window_create(out->memory, buffer_extent(out), trial->link->weir, &trial->window));
}

static void get(trial_t *trial)
{
    const buffer_t *in = &trial->payload->in;
    must_weir(weir_get(in->start, in->bytes, trial->link->group->peer,
                       (size_t)(in->start - in->memory), trial->window, trial->link->stream));
}

static void run_pingpong(trial_t *trial, long rounds)
{
    const link_t *link = trial->link;
    launch_pingpong(trial_next_volley(trial, rounds), trial->window, link->stream,
                    link->group->gpu);
}

static size_t bytes_each_way(const trial_t *trial)
{
    return buffer_signal_offset(&trial->payload->in) + SIGNAL_ROOM;
}

static void prepare_shared(trial_t *trial)
{
    must_weir(weir_shared_allocate(2 * bytes_each_way(trial), trial->link->stream, &trial->shared));
}

/* The CPU copies in and out as well, so that this does all that two cudaMemcpy calls do. */
static void run_handovers(trial_t *trial, long rounds)
{
    const payload_t *payload = trial->payload;
    char *question = trial->shared;
    char *answer = question + bytes_each_way(trial);
    volley_t volley = trial_next_volley(trial, rounds);
    volley.out = question;
    volley.in = answer;
    uint64_t *asked = (uint64_t *)(question + volley.signal_offset);
    uint64_t *answered = (uint64_t *)(answer + volley.signal_offset);
    launch_echo(volley, payload->group->gpu);
    for (uint64_t round = volley.rounds_done + 1; round <= trial->payload->rounds_signalled;
         round++) {
        memcpy(question, payload->out.start, volley.bytes);
        __atomic_store_n(asked, round, __ATOMIC_RELEASE);
        while (__atomic_load_n(answered, __ATOMIC_ACQUIRE) < round)
            continue;
        memcpy(payload->in.start, answer, volley.bytes);
    }
}

const method_t pingpong_by_puts = {.prepare = trial_create_window, .run_round = put_back_and_forth};
const method_t get_by_weir = {.prepare = expose_out, .run_round = get};
const method_t pingpong_in_kernel = {
    .obstacle = lacks_gpu, .prepare = trial_create_window, .run_in_kernel = run_pingpong};
const method_t handover_in_kernel = {.prepare = prepare_shared, .run_in_kernel = run_handovers};
