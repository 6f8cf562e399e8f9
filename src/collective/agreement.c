/*
 * How CPUs compare their calls. Each rank sends its statement to the next. Where kernels may fuse,
 * all must hear from all, since no rank may finish before every kernel has taken its greeting back:
 * the first time by notes, and from then on through the host board. So must the ranks of a node
 * that may fold.
 */
#include "base/thread.h"
#include "collective/team.h"

#include <stdlib.h>

/* A peer that calls on its CPU is rarely later than this, and waking its thread would slow it. */
#define PATIENCE_WITH_CALLERS (20 * WEIR_MICROSECOND)

typedef struct {
    weir_link_t link;
    int source;
    weir_statement_note_t note;
} heard_t;

static heard_t *heard_at(weir_link_t *link)
{
    return weir_container_of(link, heard_t, link);
}

static void compare(const weir_team_t *team, const weir_statement_t *heard, int source)
{
    weir_comm_t *comm = team->attachment.comm;
    if (heard->signature.digest != team->call.signature.digest)
        weir_comm_fail(comm, weir_signatures_differ(&team->call.signature, comm->rank,
                                                    &heard->signature, source));
}

/* By notes ----------------------------------------------------------------------------------- */

static void send_notes(weir_team_t *team, const weir_statement_t *statement)
{
    weir_comm_t *comm = team->attachment.comm;
    if (team->can_fuse && comm->rank == 0 && comm->size > 1)
        weir_comm_check(comm, weir_host_board_create(comm->size, &team->host_board));
    const weir_statement_note_t note = {*statement, team->host_board.key};
    const bool tells_node = team->can_fuse || weir_team_may_fold(team, &statement->signature);
    const int next = (comm->rank + 1) % comm->size;
    const int previous = (comm->rank + comm->size - 1) % comm->size;
    team->statements_missing = tells_node ? team->seats - (weir_seat_of(team, previous) >= 0) : 1;
    team->seats_unheard = tells_node ? (1u << team->seats) - 1 - (1u << team->seat) : 0;
    if (!weir_comm_is_open(comm))
        return;
    if (tells_node)
        weir_team_tell_neighbours(team, &note, sizeof note);
    if (!tells_node || weir_seat_of(team, next) < 0)
        weir_note_send(&team->attachment, next, &note, sizeof note);
}

void weir_agreement_hear(weir_team_t *team, int source, const weir_statement_note_t *note)
{
    heard_t *heard = malloc(sizeof *heard);
    if (!heard) {
        weir_engine_check(weir_fail_memory("a collective"));
        return;
    }
    heard->source = source;
    memcpy(&heard->note, note, sizeof heard->note);
    weir_list_append(&team->statements, &heard->link);
}

static bool compare_notes(weir_team_t *team)
{
    weir_comm_t *comm = team->attachment.comm;
    weir_list_for_each (link, &team->statements) {
        heard_t *heard = heard_at(link);
        if (heard->note.statement.serial != team->serial)
            continue;
        compare(team, &heard->note.statement, heard->source);
        const int seat = weir_seat_of(team, heard->source);
        team->can_all_fold &= heard->note.statement.can_fold || seat < 0;
        if (team->seats_unheard && seat >= 0)
            team->seats_unheard &= ~(1u << seat);
        if (heard->note.host_board.bytes && weir_comm_is_open(comm))
            weir_comm_check(
                comm, weir_host_board_map(&heard->note.host_board, comm->size, &team->host_board));
        team->statements_missing--;
        weir_list_remove(link);
        free(heard);
    }
    return team->statements_missing == 0 && weir_host_board_seal(&team->host_board);
}

/* Through the host board --------------------------------------------------------------------- */

static bool compare_sides(weir_team_t *team)
{
    const weir_host_board_t *board = &team->host_board;
    if (!team->statements_missing)
        return true;
    if (weir_host_board_missing_rank(board) >= 0)
        return false;
    for (int rank = 0; rank < board->size; rank++)
        compare(team, &weir_host_side(board, rank, board->round)->statement, rank);
    team->statements_missing = 0;
    return true;
}

/* Either ------------------------------------------------------------------------------------- */

void weir_agreement_begin(weir_team_t *team, bool is_for_lane, uint64_t balance)
{
    const int rank = team->attachment.comm->rank;
    const weir_statement_t statement = {team->call.signature,
                                        team->serial,
                                        team->kit ? weir_load(&weir_kit_desk(team->kit)->fused) : 0,
                                        balance,
                                        is_for_lane,
                                        team->call.can_fold};
    team->can_all_fold = team->call.can_fold;
    team->may_rouse = team->can_fuse;
    team->rouse_at = 0;
    /* An abort may have cut the last lane short, and a peer would take this round for its next. */
    if (!weir_comm_is_open(team->attachment.comm)) {
        team->statements_missing = 0;
        return;
    }
    if (!weir_uses_host_board(team, team->serial)) {
        send_notes(team, &statement);
        return;
    }
    weir_host_side(&team->host_board, rank, team->host_board.round + 1)->statement = statement;
    weir_host_board_tell(&team->host_board, rank);
    team->statements_missing = team->host_board.size - 1;
}

/* A peer with a card may have a kernel that waits, and only its thread can summon that. */
static void rouse_peers(weir_team_t *team)
{
    const weir_comm_t *comm = team->attachment.comm;
    const uint64_t now = weir_now();
    if (!team->rouse_at)
        team->rouse_at = now + (team->is_served ? 0 : PATIENCE_WITH_CALLERS);
    if (now < team->rouse_at)
        return;
    team->may_rouse = false;
    for (int rank = 0; rank < comm->size; rank++)
        if (rank != comm->rank && team->cards[rank].id)
            weir_rouse(comm, rank);
}

bool weir_agreement_advance(weir_team_t *team)
{
    const bool is_over =
        weir_uses_host_board(team, team->serial) ? compare_sides(team) : compare_notes(team);
    if (!is_over && team->may_rouse)
        rouse_peers(team);
    return is_over;
}

int weir_agreement_awaited_rank(const weir_team_t *team)
{
    const weir_comm_t *comm = team->attachment.comm;
    if (weir_uses_host_board(team, team->serial))
        return weir_host_board_missing_rank(&team->host_board);
    if (team->seats_unheard)
        return team->neighbours[__builtin_ctz(team->seats_unheard)];
    return team->statements_missing ? (comm->rank + comm->size - 1) % comm->size : -1;
}

const weir_statement_t *weir_agreement_peek(const weir_team_t *team, uint64_t serial)
{
    const weir_host_board_t *board = &team->host_board;
    for (int rank = 0; weir_uses_host_board(team, serial) && rank < board->size; rank++)
        if (weir_host_board_has(board, rank, board->round + 1))
            return &weir_host_side(board, rank, board->round + 1)->statement;
    weir_list_for_each (link, &team->statements)
        if (heard_at(link)->note.statement.serial == serial)
            return &heard_at(link)->note.statement;
    return NULL;
}

void weir_agreement_destroy(weir_team_t *team)
{
    weir_list_for_each (link, &team->statements)
        free(heard_at(link));
    weir_host_board_close(&team->host_board);
}
