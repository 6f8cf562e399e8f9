/*
 * Playing all ranks would be quadratic, so the model plays one slice on few of them. Without a root
 * all nodes do alike, and rank 0 stands for them: its peers begin each round when it does. With a
 * root it plays the ranks from there to the farthest leaf, and hands the time on along that path.
 *
 * Further slices follow at the pace of the busiest resource, or of the four that run at once.
 */
#include "schedules/model.h"

#include "base/sizes.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define MOST_EAGER_BYTES (64 * WEIR_KIB)

enum { CPU, ADAPTER_OUT, ADAPTER_IN, LINK_OUT, LINK_IN, TO_HOST, TO_GPU, RESOURCES };

typedef struct {
    const machine_t *machine;
    const weir_schedule_t *schedule;
    const weir_signature_t *signature;
    uint64_t slices;
    double bytes; /* of a block, in the mean slice */
    bool keeps_on_gpu;
    bool *is_on_host[WEIR_SPACES];

    double load[RESOURCES], round[RESOURCES]; /* busy times: of the slice, and of its messages */
    double latency;                           /* the longest of this round */
    bool awaits_kernel;
    const bool *pending; /* names the block of the kernel's latest command */
    double time;         /* if no peer is late */
    double tail;         /* the copies to the output that follow the latest round */
    double late;         /* by which the path makes it longer */

    int before, after; /* on the path, or -1 */
    double arrival;    /* of the message from `before` */
    double departure;  /* when that for `after` arrives there */

    double first, own, busiest; /* the most along the path: of `time` + `late`, `time` and `load` */
} player_t;

static void require(bool holds)
{
    if (holds)
        return;
    fprintf(stderr, "the model failed: %s\n", weir_last_error());
    exit(EXIT_FAILURE);
}

const weir_algorithm_t *model_algorithms(weir_collective_kind_t kind)
{
    static const weir_algorithm_t algorithms[WEIR_CALLS][6] = {
        [WEIR_BARRIER] = {WEIR_DISSEMINATION},
        [WEIR_BROADCAST] = {WEIR_BINOMIAL, WEIR_BINARY_TREE, WEIR_PIPELINE, WEIR_DIRECT},
        [WEIR_ALLGATHER] = {WEIR_RECURSIVE_DOUBLING, WEIR_BRUCK, WEIR_RING, WEIR_DIRECT},
        [WEIR_ALLGATHERV] = {WEIR_RECURSIVE_DOUBLING, WEIR_BRUCK, WEIR_RING, WEIR_DIRECT},
        [WEIR_GATHER] = {WEIR_BINOMIAL, WEIR_DIRECT, WEIR_PAIRWISE},
        [WEIR_SCATTER] = {WEIR_BINOMIAL, WEIR_DIRECT, WEIR_PAIRWISE},
        [WEIR_ALLTOALL] = {WEIR_BUNDLED, WEIR_DIRECT, WEIR_PAIRWISE},
        [WEIR_ALLTOALLV] = {WEIR_DIRECT, WEIR_PAIRWISE},
        [WEIR_REDUCE] = {WEIR_BINOMIAL, WEIR_BINARY_TREE, WEIR_PIPELINE, WEIR_DIRECT},
        [WEIR_ALLREDUCE] = {WEIR_RECURSIVE_DOUBLING, WEIR_HALVING_DOUBLING, WEIR_RING, WEIR_DIRECT,
                            WEIR_TWO_PHASE},
        [WEIR_REDUCE_SCATTER] = {WEIR_BRUCK, WEIR_PAIRWISE, WEIR_DIRECT},
        [WEIR_GATHERV] = {WEIR_DIRECT},
        [WEIR_SCATTERV] = {WEIR_DIRECT},
        [WEIR_SCAN] = {WEIR_RECURSIVE_DOUBLING, WEIR_PIPELINE},
        [WEIR_EXSCAN] = {WEIR_RECURSIVE_DOUBLING, WEIR_PIPELINE}};
    return algorithms[kind];
}

weir_topo_t model_topo(int ranks, int ranks_a_node)
{
    weir_topo_t topo;
    int *nodes = calloc((size_t)ranks, sizeof *nodes);
    require(nodes);
    for (int rank = 0; rank < ranks; rank++)
        nodes[rank] = rank - rank % ranks_a_node;
    require(weir_topo_create(ranks, nodes, &topo) == WEIR_OK);
    free(nodes);
    return topo;
}

/* Counting ------------------------------------------------------------------------------------- */

static uint64_t count_slices(const weir_schedule_t *schedule, const weir_signature_t *signature)
{
    const uint64_t part = weir_part_bytes(signature->bytes, (unsigned)schedule->parts);
    const uint64_t slice = weir_slice_bytes(schedule, signature);
    return signature->kind == WEIR_ALLTOALLV ? part / slice + 1
                                             : weir_max(weir_divide_up(part, slice), 1);
}

static bool is_local(const weir_schedule_t *schedule, const weir_schedule_step_t *step)
{
    return weir_share_node(schedule->topo, schedule->rank, step->peer);
}

static bool has_cts(const weir_schedule_t *schedule, const weir_signature_t *signature,
                    const weir_schedule_step_t *step)
{
    return step->count == 1 && is_local(schedule, step) && weir_is_worth_keeping_on_gpu(signature);
}

void model_count(const weir_schedule_t *schedule, const weir_signature_t *signature,
                 traffic_t *local, traffic_t *network)
{
    enum { CTS_BYTES = 16 };
    const uint64_t slices = count_slices(schedule, signature);
    const uint64_t part_bytes = weir_part_bytes(signature->bytes, (unsigned)schedule->parts);
    *local = *network = (traffic_t){0};
    for (size_t at = 0; at < schedule->count; at++) {
        const weir_schedule_step_t *step = &schedule->steps[at];
        if (step->kind == WEIR_DO_SEND) {
            traffic_t *traffic = is_local(schedule, step) ? local : network;
            const unsigned part = schedule->parts > 1 ? (unsigned)step->from.part : 0;
            traffic->messages += slices;
            traffic->bytes +=
                weir_part_span(signature->bytes, part_bytes, part).bytes * step->count;
        } else if (step->kind == WEIR_DO_RECV && has_cts(schedule, signature, step)) {
            local->messages += slices;
            local->bytes += slices * CTS_BYTES;
        }
    }
}

/* One slice on one rank ------------------------------------------------------------------------ */

static double most_of(const double *times, int first, int last)
{
    double most = 0;
    for (int resource = first; resource <= last; resource++)
        most = times[resource] > most ? times[resource] : most;
    return most;
}

static bool *is_on_host(const player_t *player, weir_place_t place)
{
    return &player->is_on_host[place.space][place.index];
}

static double copy_time(const player_t *player)
{
    return player->machine->has_gpu ? player->bytes / player->machine->copy : 0;
}

static void fetch(player_t *player, weir_place_t place)
{
    if (*is_on_host(player, place))
        return;
    *is_on_host(player, place) = player->awaits_kernel = true;
    player->round[TO_HOST] += copy_time(player);
}

/* Until the messages so far have arrived. Their copies to the host overlap all but the first. */
static double round_time(const player_t *player)
{
    const double first_copy = player->round[TO_HOST] > 0 ? copy_time(player) : 0;
    return (player->awaits_kernel ? player->machine->command : 0) + player->latency +
           fmax(player->round[TO_HOST], first_copy + most_of(player->round, CPU, LINK_IN));
}

static void play_message(player_t *player, const weir_schedule_step_t *step)
{
    const machine_t *machine = player->machine;
    const bool sends = step->kind == WEIR_DO_SEND;
    const bool local = is_local(player->schedule, step);
    const double bytes = player->bytes * step->count;
    const bool asks = has_cts(player->schedule, player->signature, step);
    const bool is_pushed = asks && player->keeps_on_gpu;
    const int trips = asks ? 2 : !local && bytes > MOST_EAGER_BYTES ? 3 : 1;
    player->round[CPU] += trips * machine->overhead;
    player->latency =
        fmax(player->latency, trips * (local ? machine->node_latency : machine->latency));
    player->awaits_kernel |= is_pushed;
    if (is_pushed)
        player->round[sends ? LINK_OUT : LINK_IN] += bytes / machine->link;
    else
        player->round[CPU] += bytes * (local ? 1 / machine->cpu : machine->byte_overhead);
    if (!local)
        player->round[sends ? ADAPTER_OUT : ADAPTER_IN] += bytes / machine->adapter;
    weir_place_t place = sends ? step->from : step->to;
    for (int i = 0; i < step->count; i++, place.index++) {
        if (!sends)
            *is_on_host(player, place) = !is_pushed;
        else if (!is_pushed)
            fetch(player, place);
        if (!sends && !is_pushed && place.space == WEIR_OUT)
            player->round[TO_GPU] += copy_time(player);
    }
    if (sends && step->peer == player->after)
        player->departure = player->time + player->late + round_time(player);
}

static void end_round(player_t *player, bool hears_from_path)
{
    player->time += round_time(player);
    if (hears_from_path)
        player->late = fmax(player->late, player->arrival - player->time);
    player->tail = player->round[TO_GPU];
    for (int resource = 0; resource < RESOURCES; resource++) {
        player->load[resource] += player->round[resource];
        player->round[resource] = 0;
    }
    player->latency = 0;
    player->awaits_kernel = false;
    player->pending = NULL;
}

static void spend(player_t *player, int resource, double time)
{
    player->load[resource] += time;
    player->time += time;
}

/* The kernel's own memory is taken to be infinitely fast. */
static void play_compute(player_t *player, const weir_schedule_step_t *step)
{
    const bool reduces = step->kind == WEIR_DO_REDUCE;
    const weir_place_t other = reduces ? step->other : step->from;
    const int on_host = *is_on_host(player, step->from) + (reduces && *is_on_host(player, other));
    const bool has_all = on_host == 1 + reduces;
    const bool is_output = step->to.space == WEIR_OUT && player->machine->has_gpu;
    const bool by_kernel = reduces ? !has_all && player->keeps_on_gpu : !has_all || is_output;
    const bool stays = by_kernel && (is_output || (reduces && !step->is_for_network));
    spend(player, CPU,
          player->machine->step + (by_kernel ? 0 : player->bytes / player->machine->cpu));
    if (by_kernel) {
        spend(player, TO_GPU, on_host * copy_time(player));
        spend(player, TO_HOST, stays ? 0 : copy_time(player));
        player->time +=
            player->pending == is_on_host(player, step->from) ? player->machine->command : 0;
        player->pending = is_on_host(player, step->to);
        player->awaits_kernel |= !is_output;
    } else {
        fetch(player, step->from);
        fetch(player, other);
    }
    *is_on_host(player, step->to) = !stays;
}

static void play(player_t *player)
{
    const weir_schedule_t *schedule = player->schedule;
    const uint64_t input = player->signature->bytes *
                           (weir_is_wide(schedule->kind, WEIR_IN) ? schedule->topo->size : 1);
    const int *blocks = schedule->blocks;
    bool *flags =
        calloc((size_t)blocks[WEIR_IN] + blocks[WEIR_OUT] + blocks[WEIR_TMP], sizeof *flags);
    require(flags);
    player->is_on_host[WEIR_IN] = flags;
    player->is_on_host[WEIR_OUT] = flags + blocks[WEIR_IN];
    player->is_on_host[WEIR_TMP] = flags + blocks[WEIR_IN] + blocks[WEIR_OUT];
    if (!player->machine->has_gpu || input < WEIR_COLL_EARLY_BYTES)
        memset(flags, true, (size_t)blocks[WEIR_IN]);
    memset(player->load, 0, sizeof player->load);
    player->time = player->late = player->tail = 0;
    bool hears_from_path = false;
    for (size_t at = 0; at < schedule->count; at++) {
        const weir_schedule_step_t *step = &schedule->steps[at];
        hears_from_path |= step->kind == WEIR_DO_RECV && step->peer == player->before;
        if (step->kind < WEIR_DO_WAIT)
            play_message(player, step);
        else if (step->kind > WEIR_DO_WAIT)
            play_compute(player, step);
        else
            end_round(player, hears_from_path);
    }
    player->time += player->tail;
    end_round(player, false);
    free(flags);
}

/* The whole call ------------------------------------------------------------------------------- */

static void build(weir_schedule_t *schedule, int rank)
{
    schedule->rank = rank;
    require(weir_schedule_build(schedule) == WEIR_OK);
}

/* The root is rank 0, so a parent is the lowest peer. Returns -1 for the root. */
static int parent_of(const weir_schedule_t *schedule)
{
    int parent = schedule->rank;
    for (size_t at = 0; at < schedule->count; at++)
        if (schedule->steps[at].kind < WEIR_DO_WAIT && schedule->steps[at].peer < parent)
            parent = schedule->steps[at].peer;
    return parent < schedule->rank ? parent : -1;
}

static void note_sizes(const player_t *player, estimate_t *estimate)
{
    enum { SLOT_RECORD_BYTES = 32, TOPO_BYTES_A_RANK = 16 };
    const weir_schedule_t *schedule = player->schedule;
    traffic_t local;
    traffic_t network;
    model_count(schedule, player->signature, &local, &network);
    estimate->network.messages = weir_max(estimate->network.messages, network.messages);
    estimate->network.bytes = weir_max(estimate->network.bytes, network.bytes);
    estimate->steps = weir_max(estimate->steps, schedule->count);
    estimate->slots = (uint64_t)schedule->slots;
    estimate->memory =
        schedule->capacity * sizeof *schedule->steps +
        weir_min(player->slices, WEIR_SLICES_AT_ONCE) * estimate->slots * SLOT_RECORD_BYTES +
        (uint64_t)schedule->topo->size * TOPO_BYTES_A_RANK;
}

/* The leaders from group `leaf` to the root, between two -1. */
static int *find_path(weir_schedule_t *schedule, int leaf, int *length)
{
    int *path = malloc(((size_t)schedule->topo->size + 2) * sizeof *path);
    require(path);
    *length = 0;
    for (int rank = schedule->topo->starts[leaf]; rank >= 0; rank = parent_of(schedule))
        build(schedule, path[++*length] = rank);
    path[0] = path[*length + 1] = -1;
    return path;
}

static void play_on_path(player_t *player, int before, int after, estimate_t *estimate)
{
    const uint64_t part =
        weir_part_bytes(player->signature->bytes, (unsigned)player->schedule->parts);
    player->slices = count_slices(player->schedule, player->signature);
    player->bytes = (double)part / (double)player->slices;
    player->before = before;
    player->after = after;
    player->arrival = player->departure;
    play(player);
    note_sizes(player, estimate);
    player->first = fmax(player->first, player->time + player->late);
    player->own = fmax(player->own, player->time);
    player->busiest = fmax(player->busiest, most_of(player->load, CPU, TO_GPU));
}

/* The call passes once from the kernel to the CPU, and once back. */
static double total_time(const player_t *player)
{
    const double turns = (double)weir_divide_up(player->slices, WEIR_SLICES_AT_ONCE);
    return 2 * player->machine->command + player->first - player->own +
           fmax(turns * player->own, (double)player->slices * player->busiest);
}

static void play_path(const machine_t *machine, weir_schedule_t *schedule, int leaf,
                      estimate_t *estimates, int count)
{
    player_t *players = calloc((size_t)count, sizeof *players);
    require(players);
    for (int i = 0; i < count; i++)
        players[i] = (player_t){machine, schedule, &estimates[i].signature,
                                .keeps_on_gpu = machine->has_gpu && weir_is_worth_keeping_on_gpu(
                                                                        &estimates[i].signature)};
    int length = 0;
    int *path = find_path(schedule, leaf, &length);
    const bool fits = weir_slice_bytes(schedule, &estimates->signature);
    const int way =
        weir_comes_from_root(weir_shape_of(schedule->call)) || weir_is_scan(schedule->call) ? -1
                                                                                            : 1;
    for (const int *rank = path + (way > 0 ? 1 : length); fits && *rank >= 0; rank += way) {
        if (*rank != schedule->rank)
            build(schedule, *rank);
        for (int i = 0; i < count; i++)
            play_on_path(&players[i], rank[-way], rank[way], &estimates[i]);
    }
    for (int i = 0; i < count; i++)
        estimates[i].time = fits ? fmax(estimates[i].time, total_time(&players[i])) : INFINITY;
    free(path);
    free(players);
}

/* The deepest leaf is the last group, or in a binomial tree that before a power of two. */
void model_estimate(const machine_t *machine, const weir_topo_t *topo, weir_algorithm_t algorithm,
                    int rails, estimate_t *estimates, int count)
{
    const unsigned call = weir_call_of(&estimates->signature);
    const int power = 1 << (31 - __builtin_clz((unsigned)topo->groups));
    weir_schedule_t schedule = {topo, call, algorithm, .rails = rails};
    for (int i = 0; i < count; i++)
        estimates[i] = (estimate_t){estimates[i].signature, algorithm, .rails = rails};
    play_path(machine, &schedule, weir_has_root(call) || weir_is_scan(call) ? topo->groups - 1 : 0,
              estimates, count);
    if (algorithm == WEIR_BINOMIAL && power < topo->groups)
        play_path(machine, &schedule, power - 1, estimates, count);
    free(schedule.steps);
}
