/*
 * Usage: schedule-tests MOST
 * Plays every algorithm's steps on paper, for 1 to 64 ranks and a few counts up to 4,096, in
 * several layouts. Algorithms with a step for every pair of ranks stop at MOST ranks.
 *
 * A block is the sum of a hash of each input in it. A send ends only once its receive is posted.
 */
#include "coll/algo/schedule.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct {
    weir_collective_kind_t kind;
    weir_algorithm_t algorithm;
    bool is_quadratic;
} subject_t;

typedef struct {
    const weir_schedule_step_t *step;
    uint64_t checksum; /* of what a send holds, which must stay as it is */
    bool is_matched;
    uint64_t *payload; /* a receive's, which lands at the wait */
} posted_t;

typedef struct {
    weir_schedule_t schedule;
    uint64_t *blocks[WEIR_SPACES];
    size_t next;
    posted_t *posted;
    int posted_count, rounds;
} player_t;

typedef struct {
    subject_t subject;
    weir_topo_t topo;
    int root;
    player_t *players;
    int *islands;
    long crossed; /* blocks sent from one group to another */
} game_t;

static void require(const game_t *game, bool holds, const char *what)
{
    if (holds)
        return;
    printf("kind %d, %s, %d ranks in %d groups, root %d: %s\n", game->subject.kind,
           weir_algorithm_names[game->subject.algorithm], game->topo.size, game->topo.groups,
           game->root, what);
    exit(EXIT_FAILURE);
}

static uint64_t input(int rank, int block)
{
    uint64_t hash = ((uint64_t)rank << 32 | (uint32_t)block) * 0x9e3779b97f4a7c15 + 1;
    return (hash ^ hash >> 29) * 0xbf58476d1ce4e5b9 | 1;
}

static uint64_t *at(const game_t *game, const player_t *player, weir_place_t place, int count)
{
    require(game, place.index >= 0 && place.index + count <= player->schedule.blocks[place.space],
            "a block is out of bounds");
    return player->blocks[place.space] + place.index;
}

/* Zero is a block that has not been written, or is being received. */
static uint64_t read_blocks(const game_t *game, const player_t *player, weir_place_t place,
                            int count)
{
    const uint64_t *blocks = at(game, player, place, count);
    uint64_t sum = 0;
    for (int i = 0; i < count; i++) {
        require(game, blocks[i], "a block is read before it is there");
        sum += blocks[i];
    }
    return sum;
}

static void write_block(const game_t *game, const player_t *player, weir_place_t place,
                        uint64_t value)
{
    uint64_t *block = at(game, player, place, 1);
    require(game, place.space == WEIR_TMP || (place.space == WEIR_OUT && !*block),
            "input is written, or output twice");
    *block = value;
}

/* Playing -------------------------------------------------------------------------------------- */

static void match(game_t *game, int from, posted_t *send, int to, posted_t *receive)
{
    const int count = send->step->count;
    require(game, count == receive->step->count, "a send and its receive differ in length");
    receive->payload = calloc((size_t)count + 1, sizeof(uint64_t));
    memcpy(receive->payload, at(game, &game->players[from], send->step->from, count),
           (size_t)count * sizeof(uint64_t));
    send->is_matched = receive->is_matched = true;
    game->crossed += game->topo.group_of[from] != game->topo.group_of[to] ? count : 0;
}

static void post(game_t *game, int rank, const weir_schedule_step_t *step)
{
    player_t *player = &game->players[rank];
    const bool sends = step->kind == WEIR_DO_SEND;
    require(game, step->peer >= 0 && step->peer < game->topo.size && step->peer != rank,
            "a bad peer");
    require(game, player->posted_count < player->schedule.most_in_flight,
            "too many messages at once");
    posted_t *own = &player->posted[player->posted_count++];
    *own = (posted_t){step, sends ? read_blocks(game, player, step->from, step->count) : 0, false,
                      NULL};
    for (int i = 0; !sends && i < step->count; i++)
        write_block(game, player, weir_at(step->to.space, step->to.index + i), 0);
    player_t *peer = &game->players[step->peer];
    for (posted_t *other = peer->posted; other < peer->posted + peer->posted_count; other++) {
        if (other->is_matched || other->step->peer != rank || other->step->kind == step->kind)
            continue;
        if (sends)
            match(game, rank, own, step->peer, other);
        else
            match(game, step->peer, other, rank, own);
        return;
    }
}

static bool end_round(const game_t *game, player_t *player)
{
    for (int i = player->posted_count; i-- > 0;)
        if (!player->posted[i].is_matched)
            return false;
    for (const posted_t *posted = player->posted; posted < player->posted + player->posted_count;
         posted++) {
        const weir_schedule_step_t *step = posted->step;
        if (step->kind == WEIR_DO_SEND)
            require(game, read_blocks(game, player, step->from, step->count) == posted->checksum,
                    "a block changes while it is sent");
        for (int i = 0; step->kind == WEIR_DO_RECV && i < step->count; i++)
            write_block(game, player, weir_at(step->to.space, step->to.index + i),
                        posted->payload[i]);
        free(posted->payload);
    }
    player->posted_count = 0;
    player->rounds++;
    return true;
}

/* Each of the others must have told the leader that it is ready, and be waiting for its word. */
static uint64_t reduce_node(const game_t *game, int leader, weir_place_t place)
{
    const weir_schedule_t *schedule = &game->players[leader].schedule;
    uint64_t sum = 0;
    WEIR_FOR_RANKS_OF (schedule, weir_own_group(schedule), member) {
        const player_t *player = &game->players[member];
        if (schedule->islands[member] != schedule->islands[leader])
            continue;
        require(game,
                member == leader ||
                    (player->next > 0 && player->next < player->schedule.node_steps),
                "a rank does not keep still for its node's reduction");
        sum += read_blocks(game, player, place, 1);
    }
    return sum;
}

static bool take_step(game_t *game, int rank)
{
    player_t *player = &game->players[rank];
    if (player->next == player->schedule.count)
        return false;
    const weir_schedule_step_t *step = &player->schedule.steps[player->next];
    if (step->kind < WEIR_DO_WAIT)
        post(game, rank, step);
    else if (step->kind == WEIR_DO_NODE_REDUCE)
        write_block(game, player, step->to,
                    (step->continues ? read_blocks(game, player, step->to, 1) : 0) +
                        reduce_node(game, rank, step->from));
    else if (step->kind > WEIR_DO_WAIT)
        write_block(
            game, player, step->to,
            read_blocks(game, player, step->from, 1) +
                (step->kind == WEIR_DO_REDUCE ? read_blocks(game, player, step->other, 1) : 0));
    else if (!end_round(game, player))
        return false;
    player->next++;
    return true;
}

static void play(game_t *game, int absent)
{
    for (bool moved = true; moved;) {
        moved = false;
        for (int rank = 0; rank < game->topo.size; rank++)
            while (rank != absent && take_step(game, rank))
                moved = true;
    }
}

/* Judging -------------------------------------------------------------------------------------- */

static void check_outputs(const game_t *game)
{
    const weir_collective_kind_t kind = game->subject.kind;
    const int size = game->topo.size;
    uint64_t *totals = calloc((size_t)size, sizeof *totals);
    for (int block = 0; weir_is_reduction(kind) && block < game->players->schedule.blocks[WEIR_IN];
         block++)
        for (int rank = 0; rank < size; rank++)
            totals[block] += input(rank, block);
    for (int rank = 0; rank < size; rank++) {
        const player_t *player = &game->players[rank];
        const int own = weir_is_wide(kind, WEIR_IN) ? rank : 0;
        require(game, player->next == player->schedule.count, "it deadlocks");
        for (int block = 0; weir_has_side(kind, WEIR_OUT, rank == game->root) &&
                            block < player->schedule.blocks[WEIR_OUT];
             block++) {
            const uint64_t moved = input(weir_comes_from_root(kind) ? game->root : block, own);
            require(game,
                    player->blocks[WEIR_OUT][block] ==
                        (weir_is_reduction(kind) ? totals[own + block] : moved),
                    "a block of the output is wrong");
        }
    }
    free(totals);
}

typedef struct {
    long rounds, blocks;
} cost_t;

/* The table of docs/collectives.md, for n ranks in m groups. Rounds are checked for m = n. */
static cost_t theory(subject_t subject, long n, long m)
{
    long up = 0;
    while (1L << up < m)
        up++;
    const long power = 1L << up == m ? m : (1L << up) / 2;
    const long down = up - (power != m);
    const long batches = (n + 30) / 32;
    const bool reduces = weir_is_reduction(subject.kind);
    const bool is_rooted =
        weir_comes_from_root(subject.kind) || !weir_has_side(subject.kind, WEIR_OUT, false);
    switch (subject.algorithm) {
    case WEIR_DIRECT:
        return (cost_t){batches, is_rooted ? n - 1 : n * (n - 1)};
    case WEIR_TWO_PHASE:
        return (cost_t){batches + (n > 1), 2 * n * (n - 1)};
    case WEIR_RING:
        return reduces ? (cost_t){2 * (m - 1), 2 * m * (m - 1)} : (cost_t){m - 1, n * (m - 1)};
    case WEIR_RECURSIVE_DOUBLING:
    case WEIR_BRUCK:
        return reduces ? (cost_t){down + (power != m ? 2 : 0), power * down + 2 * (m - power)}
                       : (cost_t){up, n * (m - 1)};
    case WEIR_PAIRWISE:
        return (cost_t){m - 1, n * (m - 1)};
    case WEIR_DISSEMINATION:
        return (cost_t){up, 0};
    default: /* a tree or a chain: a broadcast's ranks receive once, and send once */
        return (cost_t){
            reduces ? up : (m > 1) + (m > 3 || (m > 2 && subject.algorithm == WEIR_PIPELINE)),
            m - 1};
    }
}

static void check_cost(const game_t *game)
{
    const bool is_flat = game->topo.groups == game->topo.size;
    const bool ignores_groups = game->subject.algorithm <= WEIR_TWO_PHASE;
    const cost_t cost = theory(game->subject, game->topo.size, game->topo.groups);
    int rounds = 0;
    for (int rank = 0; rank < game->topo.size; rank++)
        rounds = game->players[rank].rounds > rounds ? game->players[rank].rounds : rounds;
    require(game, !is_flat || rounds == cost.rounds, "the rounds are not what theory says");
    require(game, (!is_flat && ignores_groups) || game->crossed == cost.blocks,
            "the blocks sent are not what theory says");
}

/* Setting up ----------------------------------------------------------------------------------- */

static void set_up_player(const game_t *game, int rank, player_t *player)
{
    weir_schedule_t *schedule = &player->schedule;
    *schedule = (weir_schedule_t){&game->topo, game->subject.kind, game->subject.algorithm, rank,
                                  .root = game->root};
    /* Each node decides for itself. */
    const int group = game->topo.group_of[rank];
    if (weir_is_reduction(schedule->kind) && schedule->algorithm > WEIR_TWO_PHASE &&
        game->topo.starts[group + 1] - game->topo.starts[group] > 1 &&
        (group + game->topo.size) % 2)
        schedule->islands = game->islands;
    require(game, weir_schedule_build(schedule) == WEIR_OK, "it cannot be built");
    require(game,
            !memcmp(schedule->blocks, game->players->schedule.blocks, sizeof schedule->blocks),
            "the ranks would cut their slices differently");
    for (int space = 0; space < WEIR_SPACES; space++)
        player->blocks[space] = calloc((size_t)schedule->blocks[space] + 1, sizeof(uint64_t));
    for (int block = 0; weir_has_side(schedule->kind, WEIR_IN, rank == game->root) &&
                        block < schedule->blocks[WEIR_IN];
         block++)
        player->blocks[WEIR_IN][block] = input(rank, block);
    player->posted = calloc((size_t)schedule->most_in_flight + 1, sizeof *player->posted);
}

/* A group's ranks form one island, or islands of up to two or three. */
static int *deal_islands(const weir_topo_t *topo)
{
    int *islands = calloc((size_t)topo->size, sizeof *islands);
    for (int group = 0; group < topo->groups; group++)
        for (int start = topo->starts[group], at = start; at < topo->starts[group + 1]; at++) {
            const int most = (int[]){topo->size, 2, 3}[(group + topo->size) % 3];
            islands[topo->order[at]] = topo->order[at - (at - start) % most];
        }
    return islands;
}

static void check(subject_t subject, int size, const int *nodes)
{
    const bool has_root = weir_comes_from_root(subject.kind) || subject.kind == WEIR_GATHER ||
                          subject.kind == WEIR_REDUCE;
    game_t game = {subject, .root = has_root ? size * 2 / 3 : 0,
                   .players = calloc((size_t)size, sizeof(player_t))};
    require(&game, weir_topo_create(size, nodes, &game.topo) == WEIR_OK, "no topo");
    game.islands = deal_islands(&game.topo);
    const weir_signature_t signature = {.kind = (uint8_t)subject.kind,
                                        .forced = (uint8_t)subject.algorithm};
    game.subject.algorithm = weir_algorithm_select(&signature, &game.topo);
    for (int rank = 0; rank < size; rank++)
        set_up_player(&game, rank, &game.players[rank]);
    play(&game, size / 2);
    for (int rank = 0; subject.kind == WEIR_BARRIER && size > 1 && rank < size; rank++)
        require(&game, game.players[rank].next < game.players[rank].schedule.count,
                "a rank leaves the barrier before all have come");
    play(&game, -1);
    check_outputs(&game);
    check_cost(&game);
    for (player_t *player = game.players; player < game.players + size; player++) {
        for (int space = 0; space < WEIR_SPACES; space++)
            free(player->blocks[space]);
        free(player->schedule.steps);
        free(player->posted);
    }
    free(game.players);
    free(game.islands);
    weir_topo_destroy(&game.topo);
}

/* One node; nodes of four and a rest; ranks dealt round three nodes; and nodes that grow. */
static int node_of(int topo, int rank)
{
    const int power = rank ? 1 << (31 - __builtin_clz((unsigned)rank)) : 0;
    return (int[]){0, rank / 4 * 4, rank % 3, power}[topo];
}

int main(int argc, char **argv)
{
    static const subject_t subjects[] = {{WEIR_BARRIER, WEIR_DISSEMINATION, false},
                                         {WEIR_BROADCAST, WEIR_BINOMIAL, false},
                                         {WEIR_BROADCAST, WEIR_PIPELINE, false},
                                         {WEIR_BROADCAST, WEIR_DIRECT, false},
                                         {WEIR_ALLGATHER, WEIR_RING, true},
                                         {WEIR_ALLGATHER, WEIR_RECURSIVE_DOUBLING, true},
                                         {WEIR_ALLGATHER, WEIR_BRUCK, true},
                                         {WEIR_ALLGATHER, WEIR_DIRECT, true},
                                         {WEIR_GATHER, WEIR_DIRECT, true},
                                         {WEIR_SCATTER, WEIR_DIRECT, true},
                                         {WEIR_ALLTOALL, WEIR_DIRECT, true},
                                         {WEIR_REDUCE, WEIR_DIRECT, true},
                                         {WEIR_REDUCE, WEIR_BINOMIAL, false},
                                         {WEIR_ALLREDUCE, WEIR_DIRECT, true},
                                         {WEIR_ALLREDUCE, WEIR_TWO_PHASE, true},
                                         {WEIR_ALLREDUCE, WEIR_RING, true},
                                         {WEIR_ALLREDUCE, WEIR_RECURSIVE_DOUBLING, false},
                                         {WEIR_REDUCE_SCATTER, WEIR_DIRECT, true},
                                         {WEIR_REDUCE_SCATTER, WEIR_PAIRWISE, true}};
    static const int large[] = {100, 256, 1000, 4095, 4096};
    static int nodes[4096];
    const long most = argc == 2 ? strtol(argv[1], NULL, 10) : 0;
    int checked = 0;
    for (int i = 0; i < 64 + (int)(sizeof large / sizeof *large); i++) {
        const int size = i < 64 ? i + 1 : large[i - 64];
        for (int topo = 0; topo < 4; topo++) {
            for (int rank = 0; rank < size; rank++)
                nodes[rank] = node_of(topo, rank);
            for (size_t s = 0; s < sizeof subjects / sizeof *subjects; s++) {
                if (subjects[s].is_quadratic && size > most)
                    continue;
                check(subjects[s], size, nodes);
                checked++;
            }
        }
    }
    printf("%d schedules are right\n", checked);
    return EXIT_SUCCESS;
}
