/*
 * Part of <weir/device.cuh>, and not for direct use: collectives in a kernel.
 *
 * They run on a plan, with one chunk for each peer and direction. A call is a round of that plan,
 * in steps. Its messages are short, so the crew moves all of a step's chunks at once, and of each
 * only the words that the call needs.
 */
#ifndef WEIR_DETAIL_DEVICE_COLLECTIVES_CUH
#define WEIR_DETAIL_DEVICE_COLLECTIVES_CUH

#include <weir/detail/device_plans.cuh>

namespace weir_detail
{

enum { WEIR_DOT_COLUMNS = 8, WEIR_DOT_DEPTH = 2 };

#include <weir/detail/sum.h>
#include <weir/detail/types.h>

WEIR_SHARED_CODE uint64_t signature_of(size_t count, unsigned type, unsigned op)
{
    return (uint64_t)count << 16 | (type & 0xff) << 8 | (op & 0xff);
}

WEIR_SHARED_CODE bool refuse(weir_crew_t crew, const weir_collectives_state_t *state,
                             uint64_t signature)
{
    if (crew.index == 0)
        plain::weir_plan_report_fault(state->fault, 0, WEIR_FAULT_ARGUMENTS, signature);
    return false;
}

/* A step's messages ---------------------------------------------------------------------------- */

/* Waits until each chunk has a free slot to send in, or a filled one to receive from. */
WEIR_SHARED_CODE bool await_slots(weir_crew_t crew, const weir_collectives_state_t *state,
                                  const weir_step_chunk_t *chunks, unsigned count, uint64_t round)
{
    bool gave_up = false;
    for (unsigned i = crew.index; i < count; i += crew.size) {
        const weir_plan_chunk_t *chunk = &chunks[i].chunk;
        const weir_plan_chunk_flags_t *flags = plain::weir_plan_chunk_flags(chunk);
        const bool sends = chunk->sends;
        weir_spin_t spin = begin_spin(&state->spin, chunks[i].index);
        while (!gave_up && !plain::weir_plan_chunk_allows(flags, sends, round))
            gave_up = weir_spin_gives_up(&spin, weir_thread());
    }
    return !weir_crew_any(crew, gave_up);
}

WEIR_SHARED_CODE uint64_t *slot_of(const weir_plan_chunk_t *chunk, uint64_t round)
{
    return (uint64_t *)plain::weir_plan_chunk_slot(chunk, round % WEIR_PLAN_SLOTS != 0);
}

WEIR_SHARED_CODE void write_word(const weir_plan_chunk_t *chunk, uint64_t round, size_t index,
                                 uint64_t word)
{
    const uint64_t stamp = plain::weir_plan_chunk_stamp(round);
    if (chunk->uses_ll)
        weir_store_pair(slot_of(chunk, round) + 2 * index, stamp | (uint32_t)word,
                        stamp | word >> 32);
    else
        slot_of(chunk, round)[index] = word;
}

/* LL words may come later than their slot's flag. */
WEIR_SHARED_CODE bool read_word(const weir_collectives_state_t *state,
                                const weir_step_chunk_t &from, uint64_t round, size_t index,
                                uint64_t *word)
{
    const uint64_t *slot = slot_of(&from.chunk, round);
    if (!from.chunk.uses_ll) {
        *word = slot[index];
        return true;
    }
    const uint64_t stamp = plain::weir_plan_chunk_stamp(round);
    weir_spin_t spin = begin_spin(&state->spin, from.index);
    uint64_t low = 0;
    uint64_t high = 0;
    do
        weir_load_pair(slot + 2 * index, &low, &high);
    while (((low ^ stamp) | (high ^ stamp)) >> 32 && !weir_spin_gives_up(&spin, weir_thread()));
    *word = high << 32 | (uint32_t)low;
    return !(((low ^ stamp) | (high ^ stamp)) >> 32);
}

/* Call after a barrier. With `releases`, the peers then see all that the crew has written. */
WEIR_SHARED_CODE void pass_slots(weir_crew_t crew, const weir_step_chunk_t *chunks, unsigned count,
                                 uint64_t round, bool releases)
{
    for (unsigned i = crew.index; i < count; i += crew.size)
        plain::weir_plan_chunk_pass(&chunks[i].chunk, round, releases || !chunks[i].chunk.uses_ll);
}

/* Stamps have 32 bits, so now and then all words get one, or an old word could pass for new. */
WEIR_SHARED_CODE bool send_total(weir_crew_t crew, const weir_collectives_state_t *state,
                                 const weir_collective_step_t *step, unsigned words, uint64_t round)
{
    const unsigned sends = step->sends;
    const unsigned sent = round % (1 << 16) < WEIR_PLAN_SLOTS ? (unsigned)WEIR_STEP_WORDS : words;
    if (!await_slots(crew, state, step->chunks, sends, round))
        return false;
    for (unsigned i = crew.index; i < sends * sent; i += crew.size)
        write_word(&step->chunks[i / sent].chunk, round, i % sent, state->total[i % sent]);
    weir_crew_sync(crew);
    pass_slots(crew, step->chunks, sends, round,
               (uint8_t)state->total[0] == WEIR_SIGNATURE_BARRIER);
    return true;
}

WEIR_SHARED_CODE bool receive_totals(weir_crew_t crew, weir_collectives_state_t *state,
                                     const weir_collective_step_t *step, unsigned words,
                                     uint64_t round)
{
    const weir_step_chunk_t *chunks = step->chunks + step->sends;
    const unsigned receives = step->receives;
    if (!await_slots(crew, state, chunks, receives, round))
        return false;
    bool has_failed = false;
    for (unsigned i = crew.index; i < receives * words && !has_failed; i += crew.size) {
        uint64_t word = 0;
        has_failed = !read_word(state, chunks[i / words], round, i % words, &word);
        state->received[i / words][i % words] = word;
        if (!has_failed && i % words == 0 && word != state->total[0]) {
            plain::weir_plan_report_fault(state->fault, chunks[i / words].index,
                                          WEIR_FAULT_MISMATCH, word);
            has_failed = true;
        }
    }
    if (weir_crew_any(crew, has_failed))
        return false;
    pass_slots(crew, chunks, receives, round, false);
    return true;
}

/* Its first barrier comes before it reads the total. */
WEIR_RARE_CODE bool exchange(weir_crew_t crew, weir_collectives_state_t *state, unsigned step,
                             unsigned words, uint64_t round)
{
    return send_total(crew, state, &state->steps[step], words, round) &&
           receive_totals(crew, state, &state->steps[step], words, round);
}

/* Rounds --------------------------------------------------------------------------------------- */

WEIR_SHARED_CODE void combine_totals(weir_crew_t crew, weir_collectives_state_t *state,
                                     const weir_collective_step_t *step, unsigned words,
                                     unsigned type, unsigned op)
{
    const unsigned inputs = step->inputs;
    const unsigned own = step->own_place;
    for (unsigned word = 1 + crew.index; word < words; word += crew.size) {
        uint64_t total = own == 0 ? state->total[word] : state->received[0][word];
        for (unsigned i = 1; i < inputs; i++) {
            const uint64_t next =
                i == own ? state->total[word] : state->received[i > own ? i - 1 : i][word];
            weir_combine(&total, &total, &next, sizeof total, type, op);
        }
        state->total[word] = total;
    }
}

/* Reduces the bytes that follow the signature in the total. Call it after a barrier. */
WEIR_SHARED_CODE bool run_round(weir_crew_t crew, const weir_device_collectives_t &collectives,
                                uint64_t signature, size_t bytes, unsigned type, unsigned op)
{
    weir_collectives_state_t *state = collectives.state;
    const unsigned words = 1 + (unsigned)(bytes + 7) / 8;
    const uint64_t round = state->round;
    if (crew.index == 0)
        state->total[0] = signature;
    if (crew.index == 0 && state->alert.word) {
        weir_store((uint64_t *)state->alert.rounds, round + 1);
        weir_alert_raise(state->alert.word);
    }
    for (unsigned step = 0; step < collectives.steps; step++) {
        if (!exchange(crew, state, step, words, round))
            return false;
        combine_totals(crew, state, &state->steps[step], words, type, op);
    }
    if (crew.index == 0)
        state->round = round + 1;
    weir_crew_sync(crew);
    return true;
}

WEIR_SHARED_CODE bool allreduce(weir_crew_t crew, const weir_device_collectives_t &collectives,
                                uint64_t signature, const char *send, char *recv, size_t bytes,
                                unsigned type, unsigned op)
{
    const size_t most = (WEIR_STEP_WORDS - 1) * sizeof(uint64_t);
    char *total = (char *)&collectives.state->total[1];
    weir_crew_sync(crew);
    WEIR_KEEP_ROLLED
    for (size_t done = 0; done < bytes || !done; done += most) {
        const size_t piece = bytes - done < most ? bytes - done : most;
        copy(crew, total, send + done, piece);
        if (!run_round(crew, collectives, signature, piece, type, op))
            return false;
        copy(crew, recv + done, total, piece);
        weir_crew_sync(crew);
    }
    return true;
}

/* Parts ---------------------------------------------------------------------------------------- */

/* Once all parts have come, the last one's own waits tell the watchdog more. */
WEIR_SHARED_CODE bool await_last_part(weir_collectives_state_t *state, uint64_t meetings)
{
    weir_spin_t spin = begin_spin(&state->spin, WEIR_PARTS_DETAIL);
    while (weir_load_acquire(&state->meetings) == meetings) {
        if (!weir_spin_is_due(&spin))
            continue;
        spin.detail = weir_load(&state->arrivals) ? WEIR_PARTS_DETAIL : WEIR_NO_DETAIL;
        if (weir_spin_must_stop(&spin, weir_thread()))
            return false;
    }
    return true;
}

/* A barrier of the rank's parts, in which the last to come does the work. */
template <typename Work>
WEIR_SHARED_CODE bool meet(weir_crew_t crew, weir_collectives_state_t *state, unsigned parts,
                           Work work)
{
    const uint64_t meetings = crew.index == 0 && parts > 1 ? weir_load(&state->meetings) : 0;
    if (!arrives_last(crew, &state->arrivals, parts))
        return !weir_crew_any(crew, crew.index == 0 && !await_last_part(state, meetings));
    if (!work())
        return false;
    weir_crew_sync(crew);
    if (crew.index == 0 && parts > 1)
        weir_store_release(&state->meetings, meetings + 1, true);
    return true;
}

/* Dot products --------------------------------------------------------------------------------- */

struct dot_block {
    weir_sum_block_t sum;
    uint32_t zeros_below, zeros_above; /* digits */
};

/* Sums the ranks' superaccumulators, and leaves the rounded total in the state. */
WEIR_RARE_CODE bool finish_dot(dot_block *shared, weir_device_collectives_t collectives)
{
    WEIR_ASSUME_SHARED(shared);
    weir_collectives_state_t *state = collectives.state;
    weir_accumulator_t *total = &shared->sum.sum;
    WEIR_FOR_THREADS (word, WEIR_ACCUMULATOR_WORDS) {
        state->total[1 + word] = weir_load(&state->sum[word]);
        weir_store(&state->sum[word], 0);
    }
    if (weir_is_leader())
        shared->zeros_below = shared->zeros_above = WEIR_DIGITS;
    if (!run_round(weir_block(), collectives, signature_of(0, 0, WEIR_SIGNATURE_DOT), sizeof *total,
                   WEIR_U64, WEIR_SUM))
        return false;
    WEIR_FOR_THREADS (word, WEIR_ACCUMULATOR_WORDS) {
        total->words[word] = state->total[1 + word];
        if (total->words[word] && word < WEIR_DIGITS) {
            weir_block_lower(&shared->zeros_below, word);
            weir_block_lower(&shared->zeros_above, WEIR_DIGITS - 1 - word);
        }
    }
    weir_block_sync();
    if (weir_is_leader())
        state->result =
            weir_accumulator_round(total, shared->zeros_below, WEIR_DIGITS - shared->zeros_above);
    return true;
}

WEIR_SHARED_CODE bool dot(const weir_device_collectives_t &collectives, const void *x,
                          const void *y, size_t count, bool is_double, double *result,
                          unsigned part, unsigned parts)
{
    __shared__ dot_block shared;
    const weir_crew_t crew = weir_block();
    weir_collectives_state_t *state = collectives.state;
    weir_sum_clear(&shared.sum);
    weir_sum_elements(&shared.sum, x, y, count, (uint64_t)part * crew.size + crew.index,
                      (uint64_t)parts * crew.size, is_double);
    weir_sum_merge(&shared.sum, (weir_accumulator_t *)state->sum, part == 0, count);
    if (!meet(crew, state, parts, [&] { return finish_dot(&shared, collectives); }))
        return false;
    *result = weir_bits_double(state->result);
    return true;
}

} // namespace weir_detail

#endif
