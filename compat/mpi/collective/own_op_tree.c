/*
 * The operands go as Weir's messages, up and down a binomial tree or by doubling.
 *
 * A thread that sits in MPICH cannot be made to apply the operation, and other ranks may be
 * waiting. Weir's thread then passes the operands on as they are. So each message is a list of
 * partial results in rank order.
 */
#include "collective/own_op.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_STEPS = 2 * 32, MESSAGES_A_ROUND = 3 };

/* Its count and first entry are one message, and any other entries a second. */
typedef struct {
    size_t count;
    _Alignas(OWN_OP_ALIGNMENT) char entries[];
} list_t;

typedef enum { REPLACES, FOLLOWS, PRECEDES } merge_t;

typedef struct {
    int target, source; /* either may be MPI_PROC_NULL */
    merge_t merge;      /* of what is received, with what this rank has */
} step_t;

typedef struct {
    own_op_t own;
    step_t steps[MOST_STEPS];
    int step_count;

    int step;
    list_t *held, *received;
    bool has_whole_list;
} tree_t;

static tree_t *tree_of(rounds_t *rounds)
{
    return weir_container_of(rounds, tree_t, own.rounds);
}

/* Lists ---------------------------------------------------------------------------------------- */

static char *entry(const tree_t *self, list_t *list, size_t index)
{
    return list->entries + index * self->own.stride;
}

static int resize(const tree_t *self, list_t **list, size_t count)
{
    list_t *resized = realloc(*list, sizeof *resized + count * self->own.stride);
    if (!resized)
        return fail_memory("a reduction");
    *list = memset(resized, 0, sizeof *resized);
    resized->count = count;
    return MPI_SUCCESS;
}

static int merge(tree_t *self, merge_t how)
{
    list_t *first = how == FOLLOWS ? self->held : self->received;
    list_t *second = how == FOLLOWS ? self->received : self->held;
    const size_t before = first->count;
    if (how != REPLACES) {
        TRY(resize(self, &first, before + second->count));
        memcpy(entry(self, first, before), second->entries, second->count * self->own.stride);
    }
    free(second);
    self->held = first;
    self->received = NULL;
    return MPI_SUCCESS;
}

/* Rounds --------------------------------------------------------------------------------------- */

static int post_head(tree_t *self, message_mode_t mode, int peer, list_t *list)
{
    const view_t head =
        pack_buf_view(&(pack_buf_t){(char *)list, NULL}, sizeof *list + self->own.stride);
    return rounds_post(&self->own.rounds, mode, peer, &head);
}

static int post_tail(tree_t *self, message_mode_t mode, int peer, list_t *list)
{
    const view_t tail = pack_buf_view(&(pack_buf_t){entry(self, list, 1), NULL},
                                      (list->count - 1) * self->own.stride);
    return rounds_post(&self->own.rounds, mode, peer, &tail);
}

static int begin_step(tree_t *self, const step_t *step)
{
    if (step->target != MPI_PROC_NULL) {
        TRY(post_head(self, MODE_STANDARD, step->target, self->held));
        TRY(post_tail(self, MODE_STANDARD, step->target, self->held));
    }
    if (step->source == MPI_PROC_NULL)
        return MPI_SUCCESS;
    self->has_whole_list = false;
    TRY(resize(self, &self->received, 1));
    return post_head(self, MODE_RECEIVE, step->source, self->received);
}

static int advance(rounds_t *rounds, bool is_programs_thread)
{
    tree_t *self = tree_of(rounds);
    const step_t *next = &self->steps[self->step];
    if (self->received && self->received->count > 1 && !self->has_whole_list) {
        self->has_whole_list = true;
        TRY(resize(self, &self->received, self->received->count));
        return post_tail(self, MODE_RECEIVE, next[-1].source, self->received);
    }
    if (self->received)
        TRY(merge(self, next[-1].merge));
    if (is_programs_thread) {
        TRY(own_op_fold(&self->own, self->held->entries, self->held->count));
        self->held->count = 1;
    }
    rounds->is_last = self->step == self->step_count;
    const bool has_waited = rounds->task.is_for_program;
    rounds->task.is_for_program =
        !has_waited && !rounds->is_last && next->target != MPI_PROC_NULL && self->held->count > 1;
    if (rounds->is_last || rounds->task.is_for_program)
        return MPI_SUCCESS;
    self->step++;
    return begin_step(self, next);
}

static int begin(rounds_t *rounds)
{
    tree_t *self = tree_of(rounds);
    self->step = 0;
    TRY(resize(self, &self->held, 1));
    return own_op_pack(&self->own, self->held->entries);
}

static int end(rounds_t *rounds, int error)
{
    tree_t *self = tree_of(rounds);
    if (error == MPI_SUCCESS)
        error = own_op_deliver(&self->own, self->held->entries, self->held->count);
    free(self->held);
    free(self->received);
    self->held = self->received = NULL;
    return error;
}

static void destroy(rounds_t *rounds)
{
    tree_t *self = tree_of(rounds);
    own_op_close(&self->own);
    free(self);
}

/* Steps ---------------------------------------------------------------------------------------- */

static void add_step(tree_t *self, int target, int source, merge_t how)
{
    if (target != MPI_PROC_NULL || source != MPI_PROC_NULL)
        self->steps[self->step_count++] = (step_t){target, source, how};
}

static int within(int64_t rank, int first, int size)
{
    return rank >= first && rank < size ? (int)rank : MPI_PROC_NULL;
}

/* An exclusive scan is a shift to the right, and a scan without the first rank. */
static void plan_scan(tree_t *self, int rank, int size, bool is_exclusive)
{
    if (is_exclusive)
        add_step(self, within(rank + 1, 0, size), within(rank - 1, 0, size), REPLACES);
    for (int64_t distance = 1; rank >= is_exclusive && distance < size; distance *= 2)
        add_step(self, within(rank + distance, 0, size),
                 within(rank - distance, is_exclusive, size), PRECEDES);
}

/* The tree's root is rank 0, as the operation need not commute. */
static void plan_reduction(tree_t *self, const collective_t *collective)
{
    const int rank = collective->comm->rank;
    const int size = collective->comm->size;
    const int root = collective->root;
    const int parent = rank ? rank & (rank - 1) : MPI_PROC_NULL;
    int64_t distance = 1;
    for (; distance < size && !(rank & distance); distance *= 2)
        add_step(self, MPI_PROC_NULL, within(rank + distance, 0, size), FOLLOWS);
    if (collective->kind == REDUCE) {
        add_step(self, rank ? parent : within(root, 1, size),
                 rank && rank == root ? 0 : MPI_PROC_NULL, REPLACES);
        return;
    }
    add_step(self, parent, MPI_PROC_NULL, REPLACES);
    add_step(self, MPI_PROC_NULL, parent, REPLACES);
    while (distance /= 2)
        add_step(self, within(rank + distance, 0, size), MPI_PROC_NULL, REPLACES);
}

int own_op_tree_create(const collective_t *collective, request_t *request)
{
    static const rounds_ops_t ops = {begin, advance, end, destroy};
    const collective_kind_t kind = collective->kind;
    const comm_t *comm = collective->comm;
    TRY(request_reserve(request, MESSAGES_A_ROUND));
    tree_t *self = calloc(1, sizeof *self);
    if (!self)
        return fail_memory("a collective");
    self->own.rounds.ops = &ops;
    request->rounds = &self->own.rounds;
    if (kind == SCAN || kind == EXSCAN)
        plan_scan(self, comm->rank, comm->size, kind == EXSCAN);
    else
        plan_reduction(self, collective);
    return own_op_open(collective, &self->own);
}
