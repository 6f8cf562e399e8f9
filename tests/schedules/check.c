/*
 * Usage: schedule-tests MOST
 * Plays every algorithm's steps on paper, for 1 to 64 ranks and a few counts up to 4,096, in
 * several layouts. Algorithms with a step for every pair of ranks stop at MOST ranks.
 *
 * A block is the sum of a hash of each input in it. A send ends only once its receive is posted.
 * Each call is in place, and a block is lost if another takes its slot.
 */
#include "coll/algo/build.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct {
    weir_collective_kind_t kind;
    weir_algorithm_t algorithm;
    bool is_quadratic, is_for_large;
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
    const uint64_t **owners; /* of each slot */
    size_t next;
    posted_t *posted;
    int posted_count, rounds;
    long sent_off; /* blocks, to other groups */
} player_t;

typedef struct {
    subject_t subject;
    weir_topo_t topo;
    int root, rails;
    player_t *players;
} game_t;

static void require(const game_t *game, bool holds, const char *what)
{
    if (holds)
        return;
    printf("kind %d, %s, %d ranks in %d groups, root %d, %d rails: %s\n", game->subject.kind,
           weir_algorithm_names[game->subject.algorithm], game->topo.size, game->topo.groups,
           game->root, game->rails, what);
    exit(EXIT_FAILURE);
}

static uint64_t input(int giver, int index)
{
    uint64_t hash = ((uint64_t)giver << 32 | (uint32_t)index) * 0x9e3779b97f4a7c15 + 1;
    return (hash ^ hash >> 29) * 0xbf58476d1ce4e5b9 | 1;
}

static uint64_t *at(const game_t *game, const player_t *player, weir_place_t place, int count)
{
    require(game, place.index >= 0 && place.index + count <= player->schedule.blocks[place.space],
            "a block is out of bounds");
    return player->blocks[place.space] + place.index;
}

static const uint64_t **slot_of(const game_t *game, const player_t *player, weir_place_t place,
                                int i)
{
    require(game, place.slot >= 0 && place.slot + i < player->schedule.slots, "a bad slot");
    return &player->owners[place.slot + i];
}

/* Zero is a block that has not been written, is being received, or has been overwritten. */
static uint64_t read_blocks(const game_t *game, const player_t *player, weir_place_t place,
                            int count)
{
    const uint64_t *blocks = at(game, player, place, count);
    uint64_t sum = 0;
    for (int i = 0; i < count; i++) {
        require(game, blocks[i], "a block is read while it is not there");
        require(game, *slot_of(game, player, place, i) == &blocks[i], "a block has lost its slot");
        sum += blocks[i];
    }
    return sum;
}

static uint64_t take_blocks(const game_t *game, const player_t *player, weir_place_t place,
                            int count)
{
    if (count && place.space == WEIR_IN)
        *slot_of(game, player, place, 0) = at(game, player, place, 1);
    return read_blocks(game, player, place, count);
}

static void overwrite_input(const player_t *player, int index, uint64_t value)
{
    uint64_t *input = player->blocks[WEIR_IN];
    if (player->schedule.kind == WEIR_REDUCE_SCATTER)
        input[0] = input[player->schedule.rank] = 0;
    else if (weir_is_reduction(player->schedule.kind) || player->schedule.kind == WEIR_ALLTOALL)
        input[index] = input[index] == value ? value : 0;
}

static void write_block(const game_t *game, const player_t *player, weir_place_t place, int i,
                        uint64_t value)
{
    uint64_t *block = at(game, player, place, i + 1) + i;
    require(game, place.space == WEIR_TMP || (place.space == WEIR_OUT && !*block),
            "input is written, or output twice");
    *block = value;
    *slot_of(game, player, place, i) = block;
    if (place.space == WEIR_OUT && value)
        overwrite_input(player, place.index, value);
}

static void check_lengths(const game_t *game, weir_place_t place, weir_place_t other)
{
    require(game, game->players->schedule.parts == 1 || place.part == other.part,
            "two blocks of a step may differ in length");
}

/* Playing -------------------------------------------------------------------------------------- */

static void match(game_t *game, int from, posted_t *send, int to, posted_t *receive)
{
    const int count = send->step->count;
    require(game, count == receive->step->count, "a send and its receive differ in length");
    require(game, send->step->number == receive->step->number, "their numbers differ");
    check_lengths(game, send->step->from, receive->step->to);
    receive->payload = calloc((size_t)count + 1, sizeof(uint64_t));
    memcpy(receive->payload, at(game, &game->players[from], send->step->from, count),
           (size_t)count * sizeof(uint64_t));
    send->is_matched = receive->is_matched = true;
    game->players[from].sent_off +=
        game->topo.group_of[from] != game->topo.group_of[to] ? count : 0;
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
    *own = (posted_t){step, sends ? take_blocks(game, player, step->from, step->count) : 0, false,
                      NULL};
    for (int i = 0; !sends && i < step->count; i++)
        write_block(game, player, step->to, i, 0);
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
    const posted_t *end = player->posted + player->posted_count;
    for (int i = player->posted_count; i-- > 0;)
        if (!player->posted[i].is_matched)
            return false;
    for (const posted_t *posted = player->posted; posted < end; posted++)
        if (posted->step->kind == WEIR_DO_SEND)
            require(game,
                    read_blocks(game, player, posted->step->from, posted->step->count) ==
                        posted->checksum,
                    "a block changes while it is sent");
    for (const posted_t *posted = player->posted; posted < end; posted++) {
        const weir_schedule_step_t *step = posted->step;
        for (int i = 0; step->kind == WEIR_DO_RECV && i < step->count; i++) {
            require(game, *slot_of(game, player, step->to, i) == at(game, player, step->to, 1) + i,
                    "a block loses its slot while it is received");
            write_block(game, player, step->to, i, posted->payload[i]);
        }
        free(posted->payload);
    }
    player->posted_count = 0;
    player->rounds++;
    return true;
}

static void compute(const game_t *game, const player_t *player, const weir_schedule_step_t *step)
{
    uint64_t value = take_blocks(game, player, step->from, 1);
    check_lengths(game, step->to, step->from);
    if (step->kind == WEIR_DO_REDUCE) {
        value += take_blocks(game, player, step->other, 1);
        check_lengths(game, step->to, step->other);
    }
    write_block(game, player, step->to, 0, value);
}

static bool take_step(game_t *game, int rank)
{
    player_t *player = &game->players[rank];
    if (player->next == player->schedule.count)
        return false;
    const weir_schedule_step_t *step = &player->schedule.steps[player->next];
    if (step->kind < WEIR_DO_WAIT)
        post(game, rank, step);
    else if (step->kind > WEIR_DO_WAIT)
        compute(game, player, step);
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

/* In an exscan rank 0 writes nothing, so its block is the empty sum. */
static void check_scan(const game_t *game)
{
    uint64_t total = 0;
    for (int rank = 0; rank < game->topo.size; rank++) {
        const uint64_t own = game->subject.kind == WEIR_SCAN ? input(rank, 0) : 0;
        require(game, game->players[rank].blocks[WEIR_OUT][0] == total + own, "a scan is wrong");
        total += input(rank, 0);
    }
}

/* Only the root's row, or its column, of the alltoallv is there. */
static void check_uneven_rooted(const game_t *game)
{
    for (int to = 0; to < game->topo.size; to++)
        for (int from = 0; from < game->topo.size; from++) {
            const bool flows = (game->subject.kind == WEIR_GATHERV ? to : from) == game->root;
            require(game, game->players[to].blocks[WEIR_OUT][from] == (flows ? input(from, to) : 0),
                    "a block of the output is wrong");
        }
}

static void check_outputs(const game_t *game)
{
    const weir_collective_kind_t kind = game->subject.kind;
    const int size = game->topo.size;
    uint64_t *totals = calloc((size_t)game->players->schedule.blocks[WEIR_IN], sizeof *totals);
    for (int block = 0; weir_is_reduction(kind) && block < game->players->schedule.blocks[WEIR_IN];
         block++)
        for (int rank = 0; rank < size; rank++)
            totals[block] += input(rank, block);
    for (int rank = 0; rank < size; rank++) {
        const player_t *player = &game->players[rank];
        const int own = weir_is_wide(kind, WEIR_IN) ? rank : 0;
        for (int block = 0; weir_has_side(kind, WEIR_OUT, rank == game->root) &&
                            block < player->schedule.blocks[WEIR_OUT];
             block++) {
            const uint64_t moved =
                weir_comes_from_root(kind) ? input(game->root, own + block) : input(block, own);
            require(game,
                    player->blocks[WEIR_OUT][block] ==
                        (weir_is_reduction(kind) ? totals[own + block] : moved),
                    "a block of the output is wrong");
        }
    }
    free(totals);
}

typedef struct {
    long rounds, blocks; /* -1 if it depends on the layout */
} cost_t;

static long log_up(long count)
{
    long log = 0;
    while (1L << log < count)
        log++;
    return log;
}

/* With c chunks. A group beyond the power of two hands each over, and gets all back. */
static cost_t doubling_allreduce(long m, long most_chunks)
{
    long p = 1;
    while (2 * p <= m)
        p *= 2;
    const long c = p < most_chunks ? p : most_chunks;
    return (cost_t){log_up(p) + log_up(c) + (p < m ? c + 1 : 0),
                    p * (2 * (c - 1) + log_up(p / c)) + 2 * c * (m - p)};
}

/* For n ranks in m groups. Doubling scans n values, which in an exscan are those passed on. */
static cost_t scan_theory(subject_t subject, long n, long m)
{
    if (m < n)
        return (cost_t){-1, -1};
    if (subject.algorithm == WEIR_PIPELINE)
        return (cost_t){(n > 1) + (n > 2), n - 1};
    const long shifts = subject.kind == WEIR_EXSCAN;
    const long rounds = log_up(n - shifts);
    return (cost_t){rounds + (shifts && n > 1),
                    shifts * (n - 1) + rounds * (n - shifts) - ((1L << rounds) - 1)};
}

/* The table of docs/collectives.md, for n ranks in m groups and one rail. Rounds are checked for
 * m = n. */
static cost_t theory(subject_t subject, long n, long m)
{
    const bool reduces = weir_is_reduction(weir_kind_of(subject.kind));
    const bool is_rooted = weir_has_root(subject.kind);
    const long at_once = subject.algorithm == WEIR_PAIRWISE ? 4 : 32;
    const long batches = n > 1 ? (n + at_once - 1) / at_once : 0;
    const cost_t direct = {is_rooted ? -1 : batches, m < n ? -1 : is_rooted ? n - 1 : n * (n - 1)};
    switch (subject.algorithm) {
    case WEIR_DIRECT:
        return direct;
    case WEIR_TWO_PHASE:
        return (cost_t){batches + (n > 1), m < n ? -1 : 2 * n * (n - 1)};
    case WEIR_RING:
        return reduces ? (cost_t){2 * (m - 1), 2 * m * (m - 1)} : (cost_t){m - 1, n * (m - 1)};
    case WEIR_RECURSIVE_DOUBLING:
        return reduces ? doubling_allreduce(m, 1) : (cost_t){log_up(m), n * (m - 1)};
    case WEIR_BRUCK:
        return (cost_t){log_up(m), reduces && m < n ? -1 : n * (m - 1)};
    case WEIR_HALVING_DOUBLING:
        return doubling_allreduce(m, 8);
    case WEIR_PAIRWISE:
        return reduces ? (cost_t){m - 1, n * (m - 1)} : direct;
    case WEIR_DISSEMINATION:
        return (cost_t){log_up(m), 0};
    case WEIR_BUNDLED:
        return (cost_t){(m + 30) / 32, -1};
    case WEIR_PIPELINE:
        return (cost_t){(m > 1) + (m > 2), m - 1};
    case WEIR_BINARY_TREE: /* a reduce takes a round for each child */
        return (cost_t){(m > 1) + (reduces && m > 2) + (m > 3 + reduces), m - 1};
    default:
        return (cost_t){reduces ? log_up(m) : (m > 1) + (m > 3),
                        subject.kind == WEIR_BROADCAST || reduces ? m - 1 : -1};
    }
}

static void check_cost(const game_t *game)
{
    const cost_t cost = (weir_is_scan(game->subject.kind) ? scan_theory : theory)(
        game->subject, game->topo.size, game->topo.groups);
    const weir_collective_kind_t kind = game->subject.kind;
    const bool has_parts =
        game->subject.algorithm > WEIR_TWO_PHASE &&
        (kind == WEIR_BROADCAST || kind == WEIR_REDUCE || kind == WEIR_ALLREDUCE);
    int rounds = 0;
    long crossed = 0;
    for (const player_t *player = game->players; player < game->players + game->topo.size;
         player++) {
        rounds = player->rounds > rounds ? player->rounds : rounds;
        crossed += player->sent_off;
    }
    require(game, game->topo.groups < game->topo.size || cost.rounds < 0 || rounds == cost.rounds,
            "the rounds are not what theory says");
    require(game, cost.blocks < 0 || crossed == cost.blocks * (has_parts ? game->rails : 1),
            "the blocks sent are not what theory says");
}

/* For the algorithms of large blocks. A rank needs slots for those of its group, but no more in a
 * larger job. With a rail for each rank, all of a group send alike. */
static void check_scaling(const game_t *game)
{
    const weir_topo_t *topo = &game->topo;
    const weir_schedule_t *first = &game->players->schedule;
    const bool is_even = topo->largest_group * topo->groups == topo->size;
    if (!game->subject.is_for_large || !is_even)
        return;
    require(game, first->slots <= 2 * topo->largest_group + 13, "slices shrink as the job grows");
    for (int rank = 0; game->rails == topo->largest_group && rank < topo->size; rank++)
        require(game,
                game->players[rank].sent_off ==
                        game->players[weir_leader(first, topo->group_of[rank])].sent_off ||
                    game->subject.kind == WEIR_SCATTER,
                "the ranks of a group do not share its sends");
}

/* Setting up ----------------------------------------------------------------------------------- */

static void set_up_player(const game_t *game, int rank, player_t *player)
{
    weir_schedule_t *schedule = &player->schedule;
    *schedule = (weir_schedule_t){&game->topo, game->subject.kind, game->subject.algorithm,
                                  rank,        game->root,         .rails = game->rails};
    const weir_status_t status = weir_schedule_build(schedule);
    require(game, status == WEIR_OK, weir_last_error());
    require(game,
            schedule->slots == game->players->schedule.slots &&
                schedule->parts == game->players->schedule.parts,
            "the ranks would cut their slices differently");
    player->owners = calloc((size_t)schedule->slots, sizeof *player->owners);
    for (int space = 0; space < WEIR_SPACES; space++)
        player->blocks[space] = calloc((size_t)schedule->blocks[space] + 1, sizeof(uint64_t));
    for (int block = 0; weir_call_has_side(schedule->call, WEIR_IN, rank, game->root) &&
                        block < schedule->blocks[WEIR_IN];
         block++)
        player->blocks[WEIR_IN][block] = input(rank, block);
    player->posted = calloc((size_t)schedule->most_in_flight + 1, sizeof *player->posted);
}

static void check(subject_t subject, int size, const int *nodes)
{
    game_t game = {subject, .root = weir_has_root(subject.kind) ? size * 2 / 3 : 0,
                   .players = calloc((size_t)size, sizeof(player_t))};
    require(&game, weir_topo_create(size, nodes, &game.topo) == WEIR_OK, "no topo");
    /* A rail for each rank, or for every third size fewer. */
    const int rails = size % 3 ? game.topo.largest_group : 1 + size % game.topo.largest_group;
    game.rails = rails < WEIR_MOST_RAILS ? rails : WEIR_MOST_RAILS;
    const weir_signature_t signature = weir_signature_for(subject.kind, subject.algorithm);
    game.subject.algorithm = weir_algorithm_select(&signature, &game.topo);
    for (int rank = 0; rank < size; rank++)
        set_up_player(&game, rank, &game.players[rank]);
    play(&game, size / 2);
    for (int rank = 0; subject.kind == WEIR_BARRIER && size > 1 && rank < size; rank++)
        require(&game, game.players[rank].next < game.players[rank].schedule.count,
                "a rank leaves the barrier before all have come");
    play(&game, -1);
    for (const player_t *player = game.players; player < game.players + size; player++)
        require(&game, player->next == player->schedule.count, "it deadlocks");
    if (weir_is_scan(subject.kind))
        check_scan(&game);
    else if (subject.kind >= WEIR_COLLECTIVES)
        check_uneven_rooted(&game);
    else
        check_outputs(&game);
    check_cost(&game);
    check_scaling(&game);
    for (player_t *player = game.players; player < game.players + size; player++) {
        for (int space = 0; space < WEIR_SPACES; space++)
            free(player->blocks[space]);
        free(player->schedule.steps);
        free(player->posted);
        free(player->owners);
    }
    free(game.players);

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
    static const subject_t subjects[] = {{WEIR_BARRIER, WEIR_DISSEMINATION, false, false},
                                         {WEIR_BROADCAST, WEIR_BINOMIAL, false, true},
                                         {WEIR_BROADCAST, WEIR_BINARY_TREE, false, true},
                                         {WEIR_BROADCAST, WEIR_PIPELINE, false, true},
                                         {WEIR_BROADCAST, WEIR_DIRECT, true, false},
                                         {WEIR_ALLGATHER, WEIR_RING, true, true},
                                         {WEIR_ALLGATHER, WEIR_RECURSIVE_DOUBLING, true, false},
                                         {WEIR_ALLGATHER, WEIR_BRUCK, true, false},
                                         {WEIR_ALLGATHER, WEIR_DIRECT, true, false},
                                         {WEIR_GATHER, WEIR_DIRECT, true, false},
                                         {WEIR_GATHER, WEIR_PAIRWISE, true, true},
                                         {WEIR_GATHER, WEIR_BINOMIAL, true, false},
                                         {WEIR_SCATTER, WEIR_DIRECT, true, false},
                                         {WEIR_SCATTER, WEIR_PAIRWISE, true, true},
                                         {WEIR_SCATTER, WEIR_BINOMIAL, true, false},
                                         {WEIR_ALLTOALL, WEIR_DIRECT, true, false},
                                         {WEIR_ALLTOALL, WEIR_PAIRWISE, true, true},
                                         {WEIR_ALLTOALL, WEIR_BUNDLED, true, false},
                                         {WEIR_REDUCE, WEIR_DIRECT, true, false},
                                         {WEIR_REDUCE, WEIR_BINOMIAL, false, true},
                                         {WEIR_REDUCE, WEIR_BINARY_TREE, false, true},
                                         {WEIR_REDUCE, WEIR_PIPELINE, false, true},
                                         {WEIR_ALLREDUCE, WEIR_DIRECT, true, false},
                                         {WEIR_ALLREDUCE, WEIR_TWO_PHASE, true, false},
                                         {WEIR_ALLREDUCE, WEIR_RING, true, true},
                                         {WEIR_ALLREDUCE, WEIR_RECURSIVE_DOUBLING, false, true},
                                         {WEIR_ALLREDUCE, WEIR_HALVING_DOUBLING, false, true},
                                         {WEIR_REDUCE_SCATTER, WEIR_DIRECT, true, false},
                                         {WEIR_REDUCE_SCATTER, WEIR_BRUCK, true, false},
                                         {WEIR_REDUCE_SCATTER, WEIR_PAIRWISE, true, true},
                                         {WEIR_GATHERV, WEIR_DIRECT, true, false},
                                         {WEIR_SCATTERV, WEIR_DIRECT, true, false},
                                         {WEIR_SCAN, WEIR_RECURSIVE_DOUBLING, false, false},
                                         {WEIR_SCAN, WEIR_PIPELINE, false, false},
                                         {WEIR_EXSCAN, WEIR_RECURSIVE_DOUBLING, false, false},
                                         {WEIR_EXSCAN, WEIR_PIPELINE, false, false}};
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
                if ((subjects[s].is_quadratic || topo >= 2) && size > most) /* vast nodes */
                    continue;
                check(subjects[s], size, nodes);
                checked++;
            }
        }
    }
    printf("%d schedules are right\n", checked);
    return EXIT_SUCCESS;
}
