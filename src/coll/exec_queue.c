#include "coll/exec_queue.h"

#include "base/sizes.h"

#include <stdlib.h>

#define COMMAND_BYTES (64 * WEIR_KIB)

void weir_exec_queue_begin(weir_exec_queue_t *exec_queue, unsigned exec_blocks)
{
    exec_queue->exec_blocks = exec_blocks;
    exec_queue->first = exec_queue->count = 0;
    exec_queue->queued_bytes = exec_queue->issued_bytes = exec_queue->copied_bytes = 0;
    exec_queue->issued = exec_queue->retired = 0;
}

static bool follows(const weir_command_t *later, const weir_command_t *earlier)
{
    return !later->other && !earlier->other && later->to == earlier->to + earlier->bytes &&
           later->from == earlier->from + earlier->bytes;
}

/* Each command costs the kernel a read of host memory, so small adjacent copies are merged. */
static bool merge(weir_command_t *last, const weir_command_t *command)
{
    if (!last->bytes || !command->bytes || last->bytes + command->bytes > COMMAND_BYTES)
        return false;
    if (follows(last, command))
        *last = (weir_command_t){command->to, command->from, 0, last->bytes};
    else if (!follows(command, last))
        return false;
    last->bytes += command->bytes;
    return true;
}

weir_status_t weir_exec_queue_add(weir_exec_queue_t *exec_queue, weir_command_t command)
{
    exec_queue->queued_bytes += command.bytes;
    if (weir_exec_queue_has_issued_all(exec_queue))
        exec_queue->first = exec_queue->count = 0;
    else if (merge(&exec_queue->queue[exec_queue->count - 1], &command))
        return WEIR_OK;
    if (exec_queue->count == exec_queue->capacity) {
        size_t capacity = weir_max(2 * exec_queue->capacity, 64);
        weir_command_t *queue = reallocarray(exec_queue->queue, capacity, sizeof *queue);
        if (!queue)
            return weir_fail_memory("a collective");
        exec_queue->queue = queue;
        exec_queue->capacity = capacity;
    }
    exec_queue->queue[exec_queue->count++] = command;
    return WEIR_OK;
}

/* Commands go to the blocks' rings in turn, so one count covers all rings. */
static uint64_t free_commands(const weir_exec_queue_t *exec_queue)
{
    return (uint64_t)exec_queue->exec_blocks * WEIR_COMMANDS -
           (exec_queue->issued - exec_queue->retired);
}

static void issue(weir_exec_queue_t *exec_queue, weir_command_t command)
{
    const unsigned block = (unsigned)(exec_queue->issued % exec_queue->exec_blocks);
    const uint64_t number = ++exec_queue->written[block];
    weir_ll_write(exec_queue->page->queues[block].commands[(number - 1) % WEIR_COMMANDS], &command,
                  sizeof command, number);
    exec_queue->issued_bytes += command.bytes;
    exec_queue->in_flight[exec_queue->issued % WEIR_COMMANDS_IN_FLIGHT].number = number;
    exec_queue->in_flight[exec_queue->issued++ % WEIR_COMMANDS_IN_FLIGHT].end =
        exec_queue->issued_bytes;
}

static bool issue_next(weir_exec_queue_t *exec_queue)
{
    if (weir_exec_queue_has_issued_all(exec_queue))
        return false;
    weir_command_t *command = &exec_queue->queue[exec_queue->first];
    const unsigned commands = command->bytes ? 1 : exec_queue->exec_blocks;
    if (free_commands(exec_queue) < commands)
        return false;
    const uint64_t bytes = weir_min(command->bytes, COMMAND_BYTES);
    for (unsigned i = 0; i < commands; i++)
        issue(exec_queue, (weir_command_t){command->to, command->from, command->other, bytes});
    command->to += bytes;
    command->from += bytes;
    command->other += command->other ? bytes : 0;
    command->bytes -= bytes;
    exec_queue->first += command->bytes == 0;
    return true;
}

static bool retire_next(weir_exec_queue_t *exec_queue)
{
    const size_t oldest = exec_queue->retired % WEIR_COMMANDS_IN_FLIGHT;
    if (exec_queue->retired == exec_queue->issued ||
        weir_load_acquire(
            &exec_queue->page->queues[exec_queue->retired % exec_queue->exec_blocks].completed) <
            exec_queue->in_flight[oldest].number)
        return false;
    exec_queue->copied_bytes = exec_queue->in_flight[oldest].end;
    exec_queue->retired++;
    return true;
}

bool weir_exec_queue_advance(weir_exec_queue_t *exec_queue)
{
    bool moved = false;
    while (issue_next(exec_queue) || retire_next(exec_queue))
        moved = true;
    return moved;
}
