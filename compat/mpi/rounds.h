/*
 * A nonblocking collective in several rounds, each of which is a set of messages or a kernel. When
 * one is complete, a task (ext/ext.h) begins the next: in a thread that polls, or in Weir's own.
 */
#ifndef WEIR_MPI_ROUNDS_H
#define WEIR_MPI_ROUNDS_H

#include "message.h"

typedef struct rounds rounds_t;

/* All but `advance` run in a call of the program's. `end` follows each `begin`, with the error. */
typedef struct {
    int (*begin)(rounds_t *rounds);
    /* Begins the next round, or sets `is_last`. It may not touch the layer's lists. NULL if the
     * only round is the request's call of the MPI. */
    int (*advance)(rounds_t *rounds, bool is_programs_thread);
    int (*end)(rounds_t *rounds, int error);
    void (*destroy)(rounds_t *rounds);
} rounds_ops_t;

struct rounds {
    /* Its maker's. */
    const rounds_ops_t *ops;
    const char *call;
    comm_t *comm;
    int tag;
    message_t *messages; /* with room for any round */

    /* Only the task has these, until `is_over`. */
    weir_ext_task_t task;
    int count, complete;
    weir_ext_launch_t launch;
    bool is_last, is_watched, is_cancelled;
    int error;
    weir_error_t cause;

    atomic_bool is_over, wants_watching, wants_cancelling;
};

/* Adds a message to the round that is being begun. It is left out if it is empty. */
int rounds_post(rounds_t *rounds, message_mode_t mode, int peer, const view_t *run);

/* Each start that succeeds is followed by a finish, which waits. */
int rounds_start(rounds_t *rounds);
int rounds_finish(rounds_t *rounds);

#endif
