/*
 * A slot is staging memory for one block of a slice. If each block had its own, slices would
 * shrink as the job grows. So an algorithm may say how many blocks it holds at once, and a block
 * then has a slot only from its first use to its last.
 */
#include "coll/algo/schedule.h"

#include <stdlib.h>

enum { MOST_PLACES = 3 };

typedef struct {
    int slot;                        /* plus one */
    const weir_schedule_step_t *end; /* the last step that needs the block */
    bool is_sent_off_next;
} block_t;

typedef struct {
    weir_schedule_t *schedule;
    block_t *blocks;
    int *free_slots; /* a queue, so that a slot's copies have most time to end before its reuse */
    size_t taken, returned;
} assignment_t;

static int list_places(weir_schedule_step_t *step, weir_place_t **places)
{
    int count = 0;
    if (step->count && step->kind != WEIR_DO_SEND)
        places[count++] = &step->to;
    if (step->count && step->kind != WEIR_DO_RECV)
        places[count++] = &step->from;
    if (step->kind == WEIR_DO_REDUCE)
        places[count++] = &step->other;
    return count;
}

static int number_of(const weir_schedule_t *schedule, const weir_place_t *place)
{
    int number = place->index;
    for (int space = 0; space < place->space; space++)
        number += schedule->blocks[space];
    return number;
}

/* A message needs its block until the end of its round. */
static void find_last_uses(const assignment_t *assignment)
{
    const weir_schedule_t *schedule = assignment->schedule;
    const weir_schedule_step_t *wait = NULL;
    for (size_t at = schedule->count; at-- > 0;) {
        weir_schedule_step_t *step = &schedule->steps[at];
        weir_place_t *places[MOST_PLACES];
        wait = step->kind == WEIR_DO_WAIT ? step : wait;
        const weir_schedule_step_t *end = step->kind < WEIR_DO_WAIT ? wait : step;
        for (int i = 0, count = list_places(step, places); i < count; i++) {
            block_t *block = &assignment->blocks[number_of(schedule, places[i])];
            if (!block->end || block->end < end)
                block->end = end;
            if (places[i] == &step->to)
                step->is_for_network = block->is_sent_off_next;
            block->is_sent_off_next = step->kind == WEIR_DO_SEND &&
                                      !weir_share_node(schedule->topo, schedule->rank, step->peer);
        }
    }
}

static bool take_slots(assignment_t *assignment, weir_schedule_step_t *step)
{
    const weir_schedule_t *schedule = assignment->schedule;
    weir_place_t *places[MOST_PLACES];
    for (int i = 0, count = list_places(step, places); i < count; i++) {
        const int number = number_of(schedule, places[i]);
        block_t *block = &assignment->blocks[number];
        if (schedule->reuses_slots && !block->slot) {
            if (assignment->taken == assignment->returned)
                return false;
            block->slot = assignment->free_slots[assignment->taken++ % (size_t)schedule->slots] + 1;
        }
        places[i]->slot = schedule->reuses_slots ? block->slot - 1 : number;
    }
    return true;
}

/* Of the blocks of `step` that are last needed by `end`. */
static void return_slots(assignment_t *assignment, weir_schedule_step_t *step,
                         const weir_schedule_step_t *end)
{
    const weir_schedule_t *schedule = assignment->schedule;
    weir_place_t *places[MOST_PLACES];
    for (int i = 0, count = list_places(step, places); i < count; i++) {
        block_t *block = &assignment->blocks[number_of(schedule, places[i])];
        if (block->end != end || !block->slot)
            continue;
        assignment->free_slots[assignment->returned++ % (size_t)schedule->slots] = block->slot - 1;
        block->slot = 0;
    }
}

static weir_status_t assign_slots(assignment_t *assignment)
{
    const weir_schedule_t *schedule = assignment->schedule;
    for (int slot = 0; slot < schedule->slots; slot++)
        assignment->free_slots[assignment->returned++] = slot;
    find_last_uses(assignment);
    for (size_t at = 0, round_start = 0; at < schedule->count; at++) {
        weir_schedule_step_t *step = &schedule->steps[at];
        if (!take_slots(assignment, step))
            return weir_fail(WEIR_ERR_LIMIT, "the algorithm %s holds more than its %d blocks",
                             weir_algorithm_names[schedule->algorithm], schedule->slots);
        return_slots(assignment, step, step);
        for (; step->kind == WEIR_DO_WAIT && round_start < at; round_start++)
            return_slots(assignment, &schedule->steps[round_start], step);
    }
    return WEIR_OK;
}

/* The counts are in a hash table, so that a short schedule is quick to build in a job of any size.
 */
static weir_status_t number_messages(const weir_schedule_t *schedule)
{
    const size_t capacity = 2 * schedule->count + 1;
    struct {
        int peer; /* plus one */
        int messages[2];
    } *counts = calloc(capacity, sizeof *counts);
    if (!counts)
        return weir_fail_memory("a collective");
    for (size_t at = 0; at < schedule->count; at++) {
        weir_schedule_step_t *step = &schedule->steps[at];
        if (step->kind >= WEIR_DO_WAIT)
            continue;
        size_t entry = (size_t)step->peer % capacity;
        while (counts[entry].peer && counts[entry].peer != step->peer + 1)
            entry = (entry + 1) % capacity;
        counts[entry].peer = step->peer + 1;
        step->number = counts[entry].messages[step->kind]++;
    }
    free(counts);
    return WEIR_OK;
}

weir_status_t weir_schedule_assign(weir_schedule_t *schedule)
{
    const int blocks =
        schedule->blocks[WEIR_IN] + schedule->blocks[WEIR_OUT] + schedule->blocks[WEIR_TMP];
    schedule->reuses_slots = schedule->slots != 0;
    if (!schedule->reuses_slots)
        schedule->slots = blocks;
    assignment_t assignment = {schedule, calloc((size_t)blocks, sizeof(block_t)),
                               .free_slots = calloc((size_t)schedule->slots, sizeof(int))};
    const weir_status_t status = assignment.blocks && assignment.free_slots
                                     ? assign_slots(&assignment)
                                     : weir_fail_memory("a collective");
    free(assignment.blocks);
    free(assignment.free_slots);
    return status == WEIR_OK ? number_messages(schedule) : status;
}
