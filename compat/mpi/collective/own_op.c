/*
 * Nonblocking reductions with the program's own operation, where Weir's threads call the MPI. The
 * MPI would run the operation in any thread that calls it. So these go as Weir's messages, up and
 * down a binomial tree or by doubling, and only the program's threads apply the operation.
 *
 * A thread that sits in MPICH cannot be made to, and other ranks may be waiting. Weir's thread then
 * passes the operands on as they are. So each message is a list of partial results in rank order.
 */
#include "collective/collective.h"

#include <stdlib.h>
#include <string.h>

enum { ALIGNMENT = 16, MOST_STEPS = 2 * 32, MESSAGES_A_ROUND = 3 };

/* Its count and first entry are one message, and any other entries a second. */
typedef struct {
    size_t count;
    _Alignas(ALIGNMENT) char entries[];
} list_t;

typedef enum { REPLACES, FOLLOWS, PRECEDES } merge_t;

typedef struct {
    int target, source; /* either may be MPI_PROC_NULL */
    merge_t merge;      /* of what is received, with what this rank has */
} step_t;

typedef struct {
    rounds_t rounds;
    weir_link_t link;
    MPI_Op op;
    MPI_Datatype type;
    bool frees_op, frees_type; /* the program has done so */
    MPI_Count count;
    view_t operand, result;
    size_t result_start, result_bytes; /* within the packed reduction */
    size_t stride;
    step_t steps[MOST_STEPS];
    int step_count;

    int step;
    list_t *held, *received;
    bool has_whole_list;
} own_op_t;

static weir_link_t all;

static own_op_t *own_op_of(rounds_t *rounds)
{
    return weir_container_of(rounds, own_op_t, rounds);
}

/* Lists ---------------------------------------------------------------------------------------- */

static char *entry(const own_op_t *self, list_t *list, size_t index)
{
    return list->entries + index * self->stride;
}

static int resize(const own_op_t *self, list_t **list, size_t count)
{
    list_t *resized = realloc(*list, sizeof *resized + count * self->stride);
    if (!resized)
        return fail_memory("a reduction");
    *list = memset(resized, 0, sizeof *resized);
    resized->count = count;
    return MPI_SUCCESS;
}

static int merge(own_op_t *self, merge_t how)
{
    list_t *first = how == FOLLOWS ? self->held : self->received;
    list_t *second = how == FOLLOWS ? self->received : self->held;
    const size_t before = first->count;
    if (how != REPLACES) {
        TRY(resize(self, &first, before + second->count));
        memcpy(entry(self, first, before), second->entries, second->count * self->stride);
    }
    free(second);
    self->held = first;
    self->received = NULL;
    return MPI_SUCCESS;
}

static int apply_in_place(const own_op_t *self, const void *in, void *inout)
{
#if MPI_VERSION >= 4
    const int result = PMPI_Reduce_local_c(in, inout, self->count, self->type, self->op);
#else
    const int result = PMPI_Reduce_local(in, inout, (int)self->count, self->type, self->op);
#endif
    return result == MPI_SUCCESS ? result : fail(MPI_ERR_OP, "the MPI refused the operation");
}

/* The operation takes data as the datatype lays them out. */
static int apply(const own_op_t *self, char *in, char *inout)
{
    const view_t *view = &self->operand;
    if (view_is_run(view) && !view->part.low)
        return apply_in_place(self, in, inout);
    const size_t width = weir_round_up(view->part.high - view->part.low + ALIGNMENT, ALIGNMENT);
    char *room = calloc(2, width);
    if (!room)
        return fail_memory("a copy on the host as wide as the datatype");
    const uintptr_t base =
        (uintptr_t)room + (uintptr_t)view_lowest_byte(view) % ALIGNMENT - view->part.low;
    layout_copy(view->layout, &view->part.node, base, view->bytes, in, true);
    layout_copy(view->layout, &view->part.node, base + width, view->bytes, inout, true);
    const int error = apply_in_place(self, (void *)base, (void *)(base + width));
    layout_copy(view->layout, &view->part.node, base + width, view->bytes, inout, false);
    free(room);
    return error;
}

static int fold(own_op_t *self)
{
    list_t *list = self->held;
    for (size_t i = 1; i < list->count; i++)
        TRY(apply(self, entry(self, list, i - 1), entry(self, list, i)));
    if (list->count > 1)
        memcpy(list->entries, entry(self, list, list->count - 1), self->stride);
    list->count = 1;
    return MPI_SUCCESS;
}

/* Rounds --------------------------------------------------------------------------------------- */

static int post_head(own_op_t *self, message_mode_t mode, int peer, list_t *list)
{
    const view_t head =
        pack_buf_view(&(pack_buf_t){(char *)list, NULL}, sizeof *list + self->stride);
    return rounds_post(&self->rounds, mode, peer, &head);
}

static int post_tail(own_op_t *self, message_mode_t mode, int peer, list_t *list)
{
    const view_t tail =
        pack_buf_view(&(pack_buf_t){entry(self, list, 1), NULL}, (list->count - 1) * self->stride);
    return rounds_post(&self->rounds, mode, peer, &tail);
}

static int begin_step(own_op_t *self, const step_t *step)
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
    own_op_t *self = own_op_of(rounds);
    const step_t *next = &self->steps[self->step];
    if (self->received && self->received->count > 1 && !self->has_whole_list) {
        self->has_whole_list = true;
        TRY(resize(self, &self->received, self->received->count));
        return post_tail(self, MODE_RECEIVE, next[-1].source, self->received);
    }
    if (self->received)
        TRY(merge(self, next[-1].merge));
    if (is_programs_thread)
        TRY(fold(self));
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
    own_op_t *self = own_op_of(rounds);
    self->step = 0;
    TRY(resize(self, &self->held, 1));
    memset(self->held->entries + self->operand.bytes, 0, self->stride - self->operand.bytes);
    return view_pack(&self->operand, &(pack_buf_t){self->held->entries, NULL});
}

static int end(rounds_t *rounds, int error)
{
    own_op_t *self = own_op_of(rounds);
    if (error == MPI_SUCCESS && self->result_bytes)
        error = fold(self);
    if (error == MPI_SUCCESS && self->result_bytes)
        error = view_unpack(&self->result,
                            &(pack_buf_t){self->held->entries + self->result_start, NULL},
                            self->result_bytes);
    free(self->held);
    free(self->received);
    self->held = self->received = NULL;
    return error;
}

/* Steps ---------------------------------------------------------------------------------------- */

static void add_step(own_op_t *self, int target, int source, merge_t how)
{
    if (target != MPI_PROC_NULL || source != MPI_PROC_NULL)
        self->steps[self->step_count++] = (step_t){target, source, how};
}

static int within(int64_t rank, int first, int size)
{
    return rank >= first && rank < size ? (int)rank : MPI_PROC_NULL;
}

/* An exclusive scan is a shift to the right, and a scan without the first rank. */
static void plan_scan(own_op_t *self, int rank, int size, bool is_exclusive)
{
    if (is_exclusive)
        add_step(self, within(rank + 1, 0, size), within(rank - 1, 0, size), REPLACES);
    for (int64_t distance = 1; rank >= is_exclusive && distance < size; distance *= 2)
        add_step(self, within(rank + distance, 0, size),
                 within(rank - distance, is_exclusive, size), PRECEDES);
}

/* The tree's root is rank 0, as the operation need not commute. */
static void plan_reduction(own_op_t *self, const collective_t *collective)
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

static void find_share(own_op_t *self, const collective_t *collective)
{
    const size_t element = self->operand.bytes / self->count;
    for (int rank = 0; rank <= collective->comm->rank; rank++) {
        self->result_start += rank ? self->result_bytes : 0;
        self->result_bytes =
            element * (collective->shares.at ? number_at(collective->shares, rank)
                                             : self->count / collective->comm->size);
    }
}

/* Making and freeing --------------------------------------------------------------------------- */

/* The program may free both while a reduction has them. That one then frees them in its turn. */
static bool hand_over(const MPI_Op *op, const MPI_Datatype *type)
{
    own_op_t *user = NULL;
    layer_lock();
    for (weir_link_t *link = weir_list_last(&all); link && !user;
         link = weir_list_previous(&all, link)) {
        own_op_t *each = weir_container_of(link, own_op_t, link);
        if (op ? each->op == *op : type && each->type == *type)
            user = each;
    }
    if (user && op)
        user->frees_op = true;
    else if (user)
        user->frees_type = true;
    layer_unlock();
    return user;
}

int MPI_Op_free(MPI_Op *op)
{
    if (!hand_over(op, NULL))
        return PMPI_Op_free(op);
    *op = MPI_OP_NULL;
    return MPI_SUCCESS;
}

int MPI_Type_free(MPI_Datatype *type)
{
    if (!hand_over(NULL, type))
        return PMPI_Type_free(type);
    *type = MPI_DATATYPE_NULL;
    return MPI_SUCCESS;
}

static void destroy(rounds_t *rounds)
{
    own_op_t *self = own_op_of(rounds);
    layer_lock();
    weir_list_remove(&self->link);
    layer_unlock();
    view_close(&self->operand);
    view_close(&self->result);
    if (self->frees_op)
        MPI_Op_free(&self->op);
    if (self->frees_type)
        MPI_Type_free(&self->type);
    free(self);
}

bool own_op_suits(const collective_t *collective)
{
    return progress_must_confine(*collective->op) && *collective->op != MPI_OP_NULL &&
           *collective->op != MPI_REPLACE && *collective->op != MPI_NO_OP &&
           side_mean_bytes(collective_input(collective));
}

int own_op_create(const collective_t *collective, request_t *request)
{
    static const rounds_ops_t ops = {begin, advance, end, destroy};
    const collective_kind_t kind = collective->kind;
    const comm_t *comm = collective->comm;
    const side_t *input = collective_input(collective);
    TRY(request_reserve(request, MESSAGES_A_ROUND));
    own_op_t *self = malloc(sizeof *self);
    if (!self)
        return fail_memory("a collective");
    *self = (own_op_t){
        .rounds.ops = &ops, .op = *collective->op, .type = input->type, .count = input->count};
    request->rounds = &self->rounds;
    TRY(side_view(collective->call, input, &self->operand));
    if (collective->sides[IN].use && (kind != EXSCAN || comm->rank))
        TRY(side_view(collective->call, &collective->sides[IN], &self->result));
    self->stride = weir_round_up(self->operand.bytes, ALIGNMENT);
    self->result_bytes = self->result.bytes;
    if (kind == REDUCE_SCATTER)
        find_share(self, collective);
    if (kind == SCAN || kind == EXSCAN)
        plan_scan(self, comm->rank, comm->size, kind == EXSCAN);
    else
        plan_reduction(self, collective);
    layer_lock();
    weir_list_append(&all, &self->link);
    layer_unlock();
    return MPI_SUCCESS;
}
