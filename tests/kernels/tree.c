/* Plays the steps of all ranks, for jobs far larger than a test can launch. */
#include "plan/tree.h"

#include "harness/check.h"
#include "harness/pattern.h"

#include <stdlib.h>

typedef struct {
    weir_tree_step_t steps[WEIR_MOST_STEPS];
    unsigned count, step;
    bool has_sent;
    uint64_t digest; /* of the order in which the terms were combined */
    long sum;
} player_t;

typedef struct {
    bool is_sent;
    uint64_t digest;
    long sum;
} message_t;

static player_t *players;
static message_t *messages; /* from each rank to each */
static int size;

/* Returns whether it has finished a step. */
static bool play(int self)
{
    player_t *player = &players[self];
    const weir_tree_step_t *step = &player->steps[player->step];
    for (unsigned i = 0; step->sends && !player->has_sent && i < step->count; i++) {
        message_t *message = &messages[self * size + step->peers[i]];
        CHECK(!message->is_sent);
        *message = (message_t){true, player->digest, player->sum};
    }
    player->has_sent = true;
    const message_t own = {true, player->digest, player->sum};
    const unsigned inputs = (step->receives ? step->count : 0) + (step->own_place != UINT32_MAX);
    message_t total = {0};
    for (unsigned i = 0, next = 0; i < inputs; i++) {
        const message_t *input =
            i == step->own_place ? &own : &messages[step->peers[next++] * size + self];
        if (!input->is_sent)
            return false;
        total.digest = i ? pattern_word(total.digest, input->digest) : input->digest;
        total.sum += input->sum;
    }
    player->digest = total.digest;
    player->sum = total.sum;
    player->has_sent = false;
    player->step++;
    return true;
}

/* The ranks go round `nodes` nodes, `run` at a time. */
static void check_job(int ranks_of_job, int nodes, int run, unsigned most_steps)
{
    test_context("%d ranks on %d nodes", ranks_of_job, nodes);
    size = ranks_of_job;
    players = calloc((size_t)size, sizeof *players);
    messages = calloc((size_t)size * (size_t)size, sizeof *messages);
    weir_tree_rank_t *list = calloc((size_t)size, sizeof *list);
    for (int self = 0; self < size; self++) {
        for (int i = 0; i < size; i++)
            list[i] = (weir_tree_rank_t){i / run % nodes, i};
        players[self] = (player_t){.digest = (uint64_t)self, .sum = (long)self * self + 1};
        players[self].count = weir_tree_steps(list, (size_t)size, self, players[self].steps);
        CHECK(players[self].count <= most_steps);
    }
    for (bool has_moved = true; has_moved;) {
        has_moved = false;
        for (int self = 0; self < size; self++)
            if (players[self].step < players[self].count) {
                has_moved |= !players[self].has_sent;
                has_moved |= play(self);
            }
    }
    for (int self = 0; self < size; self++) {
        CHECK_EQUAL(players[self].step, players[self].count);
        CHECK_EQUAL(players[self].sum, (long)size * (size - 1) * (2 * size - 1) / 6 + size);
        CHECK_EQUAL(players[self].digest, players[0].digest);
    }
    free(list);
    free(messages);
    free(players);
}

TEST(tree, all_ranks_combine_each_term_once_in_one_order_and_in_few_steps, 1, 0)
{
    for (int count = 1; count <= 66; count++) {
        check_job(count, 1, 1, count <= 8 ? 1 : count <= 64 ? 3 : 5);
        check_job(count, count, 1, count <= 8 ? 1 : count <= 64 ? 3 : 5);
        check_job(count, 8, 8, count <= 64 ? 3 : 5);
        check_job(count, 3, 2, 5);
    }
    check_job(512, 64, 8, 5);
    check_job(601, 601, 1, 7);
}
