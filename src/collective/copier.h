/* The CPU's end of engine/servant.h: it queues copies, and deals them to the kernel's blocks. */
#ifndef WEIR_COLLECTIVE_COPIER_H
#define WEIR_COLLECTIVE_COPIER_H

#include "base/status.h"
#include "engine/collective.h"

typedef struct {
    uint64_t to, from, bytes; /* no bytes: every block is to end */
    weir_origin_t origin;
} weir_copy_t;

enum { WEIR_COMMANDS_IN_FLIGHT = WEIR_MOST_SERVANTS * WEIR_COMMANDS };

typedef struct {
    weir_desk_t *desk;
    uint64_t written[WEIR_MOST_SERVANTS]; /* commands, as long as the desk lasts */

    /* The rest starts anew with each collective. Progress is counted in bytes. */
    unsigned servants;
    weir_copy_t *queue;
    size_t first, count, room;
    uint64_t queued_bytes, issued_bytes, copied_bytes;
    uint64_t issued, retired;
    struct {
        uint64_t number, end; /* in its line, and in bytes */
    } in_flight[WEIR_COMMANDS_IN_FLIGHT];
} weir_copier_t;

void weir_copier_begin(weir_copier_t *copier, unsigned servants);

/* The copy is done once `copied_bytes` has reached what `queued_bytes` is after this call. */
weir_status_t weir_copier_add(weir_copier_t *copier, weir_copy_t copy);

/* Returns whether anything happened. */
bool weir_copier_advance(weir_copier_t *copier);

static inline bool weir_copier_has_issued_all(const weir_copier_t *copier)
{
    return copier->first == copier->count;
}

#endif
