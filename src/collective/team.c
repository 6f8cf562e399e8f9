/* A team's life, and the collectives that its CPU runs. */
#include "collective/team.h"

#include "base/log.h"

#include <stdio.h>
#include <stdlib.h>

_Static_assert(sizeof(weir_statement_note_t) < sizeof(weir_kit_card_t) &&
                   sizeof(weir_kit_card_t) < sizeof(weir_buffers_note_t),
               "notes are told by their size");

static weir_team_t *team_at(weir_attachment_t *attachment)
{
    return weir_container_of(attachment, weir_team_t, attachment);
}

static void read_note(weir_attachment_t *attachment, int source, const void *text, size_t bytes)
{
    weir_team_t *team = team_at(attachment);
    if (bytes == sizeof(weir_statement_note_t))
        weir_agreement_hear(team, source, text);
    else if (bytes == sizeof(weir_kit_card_t))
        memcpy(&team->cards[weir_seat_of(team, source)], text, bytes);
    else
        memcpy(&team->directory.heard[source], text, bytes);
}

void weir_team_tell_neighbours(const weir_team_t *team, const void *note, size_t bytes)
{
    for (int seat = 0; seat < team->seats; seat++)
        if (seat != team->seat)
            weir_note_send(&team->attachment, team->neighbours[seat], note, bytes);
}

/* Tells a kernel that is waiting, or will be, that a peer's CPU has begun its collective. */
static void update_summons(weir_team_t *team, uint64_t serial)
{
    const weir_statement_t *statement = weir_agreement_peek(team, serial);
    const uint64_t summons = statement ? statement->fused + 1 : 0;
    uint64_t *word = &weir_kit_desk(team->kit)->summons;
    if (weir_load(word) != summons)
        weir_store(word, summons);
}

/* Running ------------------------------------------------------------------------------------ */

void weir_team_log_way(weir_team_t *team, unsigned kind, const char *way, const char *doer)
{
    const char **logged = team->logged_ways[kind];
    weir_log(logged[0] == way && logged[1] == doer ? WEIR_LOG_DEBUG : WEIR_LOG_INFO,
             "%s on communicator %s: %s, by %s", weir_collective_names[kind],
             team->attachment.comm->name, way, doer);
    logged[0] = way;
    logged[1] = doer;
}

static const weir_schedule_t *schedule_for(weir_team_t *team)
{
    const weir_signature_t *signature = &team->call.signature;
    const weir_algorithm_t algorithm = weir_algorithm_select(signature, &team->layout);
    weir_schedule_t *schedule = &team->schedules[signature->kind];
    weir_team_log_way(team, signature->kind, weir_algorithm_names[algorithm],
                      team->can_all_fold ? "the GPU in the node and the CPU beyond it" : "the CPU");
    if (schedule->algorithm == algorithm && schedule->root == signature->root &&
        schedule->folds == team->can_all_fold)
        return schedule;
    schedule->layout = &team->layout;
    schedule->kind = signature->kind;
    schedule->algorithm = algorithm;
    schedule->rank = team->attachment.comm->rank;
    schedule->root = signature->root;
    schedule->folds = team->can_all_fold;
    weir_comm_check(team->attachment.comm, weir_schedule_build(schedule));
    return schedule;
}

/* `servants` is 0 unless a kernel has handed the call over. */
static void begin(weir_team_t *team, const weir_collective_t *call, const weir_span_t *spans,
                  unsigned servants)
{
    team->call = *call;
    team->executor.spans = spans;
    team->is_running = true;
    team->is_served = servants != 0;
    team->has_schedule = false;
    if (servants)
        weir_copier_begin(&team->kit->copier, servants);
}

static void start_schedule(weir_team_t *team)
{
    weir_executor_t *executor = &team->executor;
    weir_kit_t *kit = team->is_served ? team->kit : NULL;
    const bool is_staged = kit && (team->call.is_on_gpu[WEIR_IN] || team->call.is_on_gpu[WEIR_OUT]);
    team->has_schedule = true;
    team->is_gated = kit && !weir_load(&weir_kit_desk(kit)->gate);
    team->has_told_end = false;
    executor->comm = team->attachment.comm;
    executor->call = &team->call;
    executor->schedule = schedule_for(team);
    executor->serial = team->serial;
    executor->copier = kit ? &kit->copier : NULL;
    executor->pinned = is_staged ? kit->pinned.at + WEIR_DESK_BYTES : NULL;
    executor->pinned_address = is_staged ? kit->pinned.address + WEIR_DESK_BYTES : 0;
    executor->stages = kit ? kit->board.address + offsetof(weir_board_t, stages) : 0;
    weir_executor_begin(executor);
    if (team->is_gated)
        weir_comm_check(team->attachment.comm, weir_copier_add(&kit->copier, (weir_copy_t){0}));
}

static void end(weir_team_t *team)
{
    weir_kept_spans_t *kept = (weir_kept_spans_t *)(uintptr_t)team->call.spans;
    if (kept && !kept->is_captured) {
        weir_list_remove(&kept->link);
        free(kept);
    }
    team->is_running = false;
    team->serial++;
    weir_list_remove(&team->work.link);
}

/* The kernel before a gate makes the first copies. The gate opens when there is more to do. */
static bool advance_kernel(weir_team_t *team, bool is_over, uint64_t first_bytes)
{
    weir_copier_t *copier = &team->kit->copier;
    if (is_over && !team->has_told_end) {
        update_summons(team, team->serial + 1);
        weir_comm_check(team->attachment.comm, weir_copier_add(copier, (weir_copy_t){0}));
        team->has_told_end = true;
    }
    if (team->is_gated &&
        (is_over || copier->queued_bytes != first_bytes || weir_pump_is_stuck(team->kit->gpu))) {
        weir_store(&copier->desk->gate, 1);
        team->is_gated = false;
    }
    return weir_copier_advance(copier);
}

static bool poll_work(weir_task_t *task)
{
    weir_team_t *team = weir_container_of(task, weir_team_t, work);
    const bool have_all_agreed = weir_agreement_advance(team);
    if (!team->has_schedule) {
        if (team->can_all_fold && !have_all_agreed && weir_comm_is_open(team->attachment.comm))
            return false;
        start_schedule(team);
    }
    const uint64_t queued = team->is_served ? team->kit->copier.queued_bytes : 0;
    bool is_over = false;
    bool moved = weir_executor_advance(&team->executor, &is_over);
    if (weir_comm_is_open(team->attachment.comm)) {
        is_over &= have_all_agreed;
        if (team->is_served) {
            moved |= advance_kernel(team, is_over, queued);
            is_over &= weir_copier_has_issued_all(&team->kit->copier);
        }
    }
    if (moved || is_over)
        weir_attachment_set_waiting(&team->attachment, !is_over, 0);
    if (is_over)
        end(team);
    return moved || is_over;
}

static void set_to_work(weir_team_t *team)
{
    weir_attachment_set_waiting(&team->attachment, true, 0);
    weir_task_activate(&team->work);
    poll_work(&team->work);
}

static bool is_at_rest(void *team)
{
    return !((const weir_team_t *)team)->is_running;
}

void weir_team_run(weir_team_t *team, const weir_collective_t *call, const weir_span_t *spans)
{
    weir_engine_wait_without_cuda(is_at_rest, team);
    begin(team, call, spans, 0);
    if (weir_host_lane_run(team, spans)) {
        end(team);
    } else {
        set_to_work(team);
        weir_engine_wait_without_cuda(is_at_rest, team);
    }
    if (team->kit)
        update_summons(team, team->serial);
}

/* Watching the desk -------------------------------------------------------------------------- */

void weir_team_update_urgency(weir_team_t *team)
{
    const bool is_awaited = team->is_running
                                ? team->is_served
                                : team->can_fuse && weir_load(&weir_kit_desk(team->kit)->summons);
    weir_engine_set_urgent(&team->is_urgent, weir_comm_is_open(team->attachment.comm) &&
                                                 (team->expected || is_awaited));
}

static void take_over(weir_team_t *team, weir_desk_t *desk, unsigned servants)
{
    const weir_kept_spans_t *kept = (const weir_kept_spans_t *)(uintptr_t)desk->call.spans;
    if (weir_is_uneven(desk->call.signature.kind))
        memcpy(team->spans, desk->spans, sizeof team->spans);
    team->expected -= desk->call.is_expected;
    weir_store(&desk->servants, 0);
    begin(team, &desk->call, kept ? kept->spans : team->spans, servants);
    weir_agreement_begin(team, false, 0);
    set_to_work(team);
}

static bool poll_desk(weir_task_t *task)
{
    weir_team_t *team = weir_container_of(task, weir_team_t, watch);
    weir_desk_t *desk = weir_kit_desk(team->kit);
    unsigned servants = 0;
    if (!weir_comm_is_open(team->attachment.comm))
        weir_store(&desk->gate, 1);
    else if (!team->is_running && (servants = (unsigned)weir_load_acquire(&desk->servants)))
        take_over(team, desk, servants);
    else if (!team->is_running)
        update_summons(team, team->serial);
    weir_team_update_urgency(team);
    return servants != 0;
}

/* Life --------------------------------------------------------------------------------------- */

static void describe(weir_attachment_t *attachment, bool by_kernel, uint32_t detail, char *text,
                     size_t room)
{
    const weir_team_t *team = team_at(attachment);
    int rank = by_kernel ? (int)(detail / WEIR_COLLECTIVES) - 1 : weir_agreement_awaited_rank(team);
    if (rank < 0 && !by_kernel)
        rank = weir_executor_awaited_rank(&team->executor);
    char who[24] = "another rank";
    if (rank >= 0)
        snprintf(who, sizeof who, "rank %d", rank);
    const char *call = attachment->comm->barrier_stands_for;
    if (!call)
        call = weir_collective_names[by_kernel ? detail % WEIR_COLLECTIVES
                                               : team->call.signature.kind];
    snprintf(text, room, "%s in %s (%s)", who, call, by_kernel ? "in a kernel" : "on the CPU");
}

static void abort_team(weir_attachment_t *attachment)
{
    weir_team_t *team = team_at(attachment);
    if (!team->kit)
        return;
    weir_store(&weir_kit_desk(team->kit)->aborted, 1);
    weir_store(&weir_kit_desk(team->kit)->gate, 1);
}

void weir_team_equip(weir_team_t *team, weir_kit_t *kit)
{
    const weir_comm_t *comm = team->attachment.comm;
    team->kit = kit;
    team->attachment.pulse = &weir_kit_desk(kit)->pulse;
    weir_task_watch(&team->watch);
    if (!weir_comm_is_open(comm))
        abort_team(&team->attachment);
    weir_kit_card_t *card = &team->cards[team->seat];
    *card = (weir_kit_card_t){kit->id, (uint16_t)kit->gpu->device->processors,
                              (uint16_t)weir_gpu_count_sharers(kit->gpu), kit->board.key};
    weir_team_tell_neighbours(team, card, sizeof *card);
}

static bool is_drained(void *arg)
{
    const weir_team_t *team = arg;
    return !team->attachment.callbacks && !team->is_running;
}

static void drain_team(weir_attachment_t *attachment)
{
    weir_team_t *team = team_at(attachment);
    weir_engine_wait(is_drained, team);
    if (team->kit) {
        weir_engine_unlock();
        weir_gpu_sync_all();
        weir_engine_lock();
    }
    weir_engine_wait(is_drained, team);
    weir_directory_clear(&team->directory);
    weir_list_remove(&team->watch.link);
    weir_engine_set_urgent(&team->is_urgent, false);
}

static void retire_team(weir_attachment_t *attachment)
{
    weir_team_t *team = team_at(attachment);
    if (team->kit)
        weir_kit_put_back(team->kit);
    weir_agreement_destroy(team);
    weir_list_for_each (link, &team->kept_spans)
        free(weir_container_of(link, weir_kept_spans_t, link));
    for (int kind = 0; kind < WEIR_COLLECTIVES; kind++)
        free(team->schedules[kind].steps);
    free(team->executor.scratch);
    weir_layout_destroy(&team->layout);
    free(team);
}

static weir_status_t lay_out(const weir_comm_t *comm, weir_layout_t *layout)
{
    const size_t channel_size = (size_t)comm->members[0].peer->channel->size;
    int *nodes = calloc((size_t)comm->size + channel_size, sizeof *nodes);
    if (!nodes)
        return weir_fail_memory("a collective");
    int *lowest = nodes + comm->size;
    for (int rank = comm->size; rank-- > 0;)
        lowest[comm->members[rank].peer->node] = rank;
    for (int rank = 0; rank < comm->size; rank++)
        nodes[rank] = lowest[comm->members[rank].peer->node];
    weir_status_t status = weir_layout_create(comm->size, nodes, layout);
    free(nodes);
    return status;
}

static void find_neighbours(weir_team_t *team, int rank)
{
    const weir_layout_t *layout = &team->layout;
    const int group = layout->group_of[rank];
    const int first = layout->is_one_node ? 0 : layout->starts[group];
    team->neighbours = layout->order + first;
    team->seats = layout->is_one_node ? layout->size : layout->starts[group + 1] - first;
    team->seat = weir_seat_of(team, rank);
    if (team->seats <= WEIR_MOST_FUSED_RANKS)
        return;
    team->neighbours += team->seat;
    team->seats = 1;
    team->seat = 0;
}

weir_status_t weir_team_of(weir_comm_t *comm, weir_team_t **found)
{
    static const weir_attachment_ops_t ops = {abort_team,  read_note, drain_team,
                                              retire_team, NULL,      describe};
    weir_attachment_t *attachment = weir_attachment_of(comm->sibling, WEIR_TOPIC_COLLECTIVES);
    if (attachment) {
        *found = team_at(attachment);
        return WEIR_OK;
    }
    weir_team_t *team = calloc(1, sizeof *team);
    weir_status_t status = team ? lay_out(comm, &team->layout) : weir_fail_memory("a collective");
    if (status != WEIR_OK) {
        free(team);
        return status;
    }
    team->can_fuse = team->layout.is_one_node && comm->size <= WEIR_MOST_FUSED_RANKS;
    find_neighbours(team, comm->rank);
    team->watch.poll = poll_desk;
    team->work.poll = poll_work;
    weir_attach(&team->attachment, comm->sibling, WEIR_TOPIC_COLLECTIVES, &ops);
    *found = team;
    return WEIR_OK;
}
