/* The collectives among all ranks. Each batch makes the next of them, and roots take turns. */
#include "collectives.h"
#include "deadline.h"
#include "run.h"

#include <stdlib.h>
#include <sys/param.h>

/* In a sum, ranks share so many payloads, lest a huge job spend its time adding them up. */
enum { ADDENDS = 7 };

static role_t role_of(const run_t *run)
{
    const team_t *team = run->team;
    return (role_t){(collective_t)(run->batch % CALL_COUNT), team->rank, team->size,
                    (int)(scramble(run->transfer) % (uint64_t)team->size)};
}

static size_t block_bytes(const run_t *run)
{
    role_t root = role_of(run);
    root.rank = root.root;
    size_t blocks = (size_t)MAX(1, MAX(collective_blocks_in(root), collective_blocks_out(root)));
    return MIN(run->bytes, MOST_COLLECTIVE_BYTES / blocks / ALIGNMENT * ALIGNMENT);
}

static const char *name_collective(const run_t *run)
{
    static const char *const names[CALL_COUNT] = {
        "barrier", "broadcast", "allgather",      "allgatherv", "gather",
        "gatherv", "scatter",   "scatterv",       "alltoall",   "alltoallv",
        "reduce",  "allreduce", "reduce-scatter", "scan"};
    return names[role_of(run).collective];
}

static void call_collective(run_t *run)
{
    role_t role = role_of(run);
    size_t bytes = block_bytes(run);
    size_t *tables = collective_make_tables(role.ranks, bytes);
    run_produce(run, collective_sums(role.collective) ? role.rank % ADDENDS : role.rank, 0,
                collective_blocks_out(role) * bytes);
    step_require(collective_call(role, run->from->out, run->to->in, bytes, WEIR_U32, tables,
                                 run->team->comm, run->stream));
    run_consume(run, 0, collective_blocks_in(role) * bytes);
    free(tables);
}

static uint32_t word_at(const char *bytes)
{
    uint32_t word = 0;
    memcpy(&word, bytes, sizeof word);
    return word;
}

static size_t find_wrong_sum(const run_t *run, size_t start, const char *received, size_t bytes)
{
    int ranks = collective_addends(role_of(run));
    const char *payloads[ADDENDS];
    uint32_t counts[ADDENDS];
    for (int i = 0; i < ADDENDS; i++) {
        payloads[i] = run_payload(run, i) + start;
        counts[i] = ranks / ADDENDS + (i < ranks % ADDENDS);
    }
    for (size_t at = 0; at < bytes; at += sizeof(uint32_t)) {
        uint32_t sum = 0;
        for (int i = 0; i < ADDENDS && i < ranks; i++)
            sum += counts[i] * word_at(payloads[i] + at);
        if (sum != word_at(received + at))
            return at;
    }
    return bytes;
}

static size_t find_wrong_block(const run_t *run, const char *received, size_t all_bytes)
{
    role_t role = role_of(run);
    size_t bytes = block_bytes(run);
    for (int slot = 0; slot < collective_blocks_in(role); slot++) {
        origin_t origin = collective_origin(role, slot);
        const char *block = received + slot * bytes;
        size_t start = origin.slot * bytes;
        size_t wrong = collective_sums(role.collective)
                           ? find_wrong_sum(run, start, block, bytes)
                           : first_difference(block, run_payload(run, origin.rank) + start, bytes);
        if (wrong < bytes)
            return slot * bytes + wrong;
    }
    return all_bytes;
}

const operation_t collectives = {.name = "collectives",
                                 .fewest_batches = CALL_COUNT,
                                 .name_batch = name_collective,
                                 .transfer = call_collective,
                                 .find_wrong = find_wrong_block};
