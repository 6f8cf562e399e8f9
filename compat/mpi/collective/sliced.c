/*
 * Large nonblocking reductions and scans. Each rank reduces one slice: it gets that slice of every
 * operand, reduces them where its own operand lies, and sends the result to all who need it.
 */
#include "collective/arithmetic.h"
#include "collective/collective.h"

#include <stdlib.h>

typedef enum { EXCHANGING, REDUCING, RETURNING } phase_t;

typedef struct {
    rounds_t rounds;
    collective_kind_t kind;
    int root;
    arithmetic_t arithmetic;
    bool is_in_place;
    view_t operand, result;

    phase_t phase;
    pack_buf_t scratch;
    view_t slots; /* all the scratch memory: one for each rank's part of this rank's slice */
    weir_operands_t operands;
    size_t starts[]; /* of each slice, and the end of the last */
} sliced_t;

static sliced_t *sliced_of(rounds_t *rounds)
{
    return weir_container_of(rounds, sliced_t, rounds);
}

static bool is_scan(const sliced_t *self)
{
    return self->kind == SCAN || self->kind == EXSCAN;
}

static view_t slice_of(const sliced_t *self, const view_t *whole, int rank)
{
    return view_cut(whole, self->starts[rank], self->starts[rank + 1] - self->starts[rank]);
}

static view_t slot(const sliced_t *self, int rank)
{
    return view_cut(&self->slots, rank * self->operands.stride, self->operands.bytes);
}

static bool gets_result(const sliced_t *self, int rank)
{
    return self->kind == REDUCE ? rank == self->root : self->kind != EXSCAN || rank > 0;
}

/* The last operand that counts for a rank. */
static int last_for(const sliced_t *self, int rank)
{
    return is_scan(self) ? rank - (self->kind == EXSCAN) : self->rounds.comm->size - 1;
}

static view_t own_result(const sliced_t *self)
{
    return self->kind == REDUCE_SCATTER ? view_cut(&self->result, 0, self->operands.bytes)
                                        : slice_of(self, &self->result, self->rounds.comm->rank);
}

/* The run's address if whoever reduces can use it in place, or 0. Then a message copies it. */
static uint64_t reach(const sliced_t *self, view_t run)
{
    const weir_memory_t *slots = &self->slots.memory;
    if (!view_is_on_gpu(&self->slots))
        return !view_is_on_gpu(&run) && run.base % self->arithmetic.element_bytes == 0 ? run.base
                                                                                       : 0;
    const bool is_beside = view_is_on_gpu(&run) && run.memory.ordinal == slots->ordinal &&
                           (!run.memory.context || run.memory.context == slots->context);
    return is_beside && (run.base | run.bytes) % WEIR_OPERAND_ALIGNMENT == 0 ? run.base : 0;
}

static int begin(rounds_t *rounds)
{
    sliced_t *self = sliced_of(rounds);
    const comm_t *comm = rounds->comm;
    const view_t own = slice_of(self, &self->operand, comm->rank);
    const size_t stride = weir_round_up(own.bytes, 128);
    self->phase = EXCHANGING;
    self->slots = view_cut(&self->operand, 0, comm->size * stride);
    TRY(pack_buf_take(&self->slots, true, &self->scratch));
    self->slots = pack_buf_view(&self->scratch, self->slots.bytes);
    self->operands = (weir_operands_t){.slots = self->slots.base,
                                       .stride = stride,
                                       .bytes = own.bytes,
                                       .apart = reach(self, own),
                                       .count = (uint32_t)comm->size,
                                       .apart_index = (uint32_t)comm->rank,
                                       .last = (uint32_t)last_for(self, comm->rank),
                                       .type = (uint8_t)self->arithmetic.type,
                                       .op = (uint8_t)self->arithmetic.op,
                                       .keeps_prefixes = is_scan(self)};
    /* In place, a share moves within its buffer. */
    if (gets_result(self, comm->rank) && !(self->kind == REDUCE_SCATTER && self->is_in_place))
        self->operands.result = reach(self, own_result(self));
    if (!self->operands.result && !is_scan(self))
        self->operands.result = slot(self, comm->rank).base;
    if (!gets_result(self, comm->rank) && is_scan(self))
        self->operands.last = 0;
    return MPI_SUCCESS;
}

static int exchange(sliced_t *self)
{
    const comm_t *comm = self->rounds.comm;
    for (int distance = self->operands.apart != 0; distance < comm->size; distance++) {
        const int source = (comm->rank + comm->size - distance) % comm->size;
        const int target = (comm->rank + distance) % comm->size;
        const view_t out = slice_of(self, &self->operand, target);
        const view_t in = slot(self, source);
        TRY(rounds_post(&self->rounds, MODE_STANDARD, target, &out));
        TRY(rounds_post(&self->rounds, MODE_RECEIVE, source, &in));
    }
    return MPI_SUCCESS;
}

static view_t result_for(const sliced_t *self, int rank)
{
    const view_t own_slot = slot(self, self->rounds.comm->rank);
    if (is_scan(self))
        return slot(self, last_for(self, rank));
    return self->operands.result == own_slot.base ? own_slot : own_result(self);
}

static int return_results(sliced_t *self)
{
    const comm_t *comm = self->rounds.comm;
    const bool has_own =
        gets_result(self, comm->rank) && self->operands.result == own_result(self).base;
    const int peers = self->kind == REDUCE_SCATTER ? 1 : comm->size;
    for (int distance = has_own; distance < peers; distance++) {
        const int source = (comm->rank + comm->size - distance) % comm->size;
        const int target = (comm->rank + distance) % comm->size;
        if (gets_result(self, target)) {
            const view_t out = result_for(self, target);
            TRY(rounds_post(&self->rounds, MODE_STANDARD, target, &out));
        }
        if (gets_result(self, comm->rank)) {
            const view_t in = distance ? slice_of(self, &self->result, source) : own_result(self);
            TRY(rounds_post(&self->rounds, MODE_RECEIVE, source, &in));
        }
    }
    return MPI_SUCCESS;
}

static int advance(rounds_t *rounds, bool is_programs_thread)
{
    (void)is_programs_thread;
    sliced_t *self = sliced_of(rounds);
    const phase_t phase = self->phase++;
    if (phase == EXCHANGING)
        return exchange(self);
    if (phase == REDUCING && self->operands.bytes && view_is_on_gpu(&self->slots))
        return error_class_of(
            weir_ext_launch_reduction(&self->operands, &self->slots.memory, &rounds->launch));
    if (phase == REDUCING)
        weir_ext_reduce_on_cpu(&self->operands);
    rounds->is_last = true;
    return return_results(self);
}

static int end(rounds_t *rounds, int error)
{
    pack_buf_release(&sliced_of(rounds)->scratch);
    return error;
}

static void destroy(rounds_t *rounds)
{
    sliced_t *self = sliced_of(rounds);
    view_close(&self->operand);
    view_close(&self->result);
    free(self);
}

static void cut_slices(const collective_t *collective, sliced_t *self)
{
    const int size = collective->comm->size;
    const size_t bytes = self->operand.bytes;
    const size_t even = self->kind == REDUCE_SCATTER
                            ? bytes / size
                            : weir_round_up(weir_divide_up(bytes, size), WEIR_OPERAND_ALIGNMENT);
    for (int rank = 0; rank < size; rank++) {
        const size_t share = collective->shares.at
                                 ? number_at(collective->shares, rank) * self->arithmetic.type_bytes
                                 : even;
        self->starts[rank + 1] = weir_min(self->starts[rank] + share, bytes);
    }
}

/* A rank has two messages for each other rank, so each must be large. In a node it must not be
 * eager, as that would pass through the host like staging. */
bool sliced_suits(const collective_t *collective)
{
    const comm_t *comm = collective->comm;
    const side_t *input = collective_input(collective);
    const size_t least =
        comm->size * (is_small_and_local(comm) ? EAGER_BYTES + WEIR_KIB : LARGE_BYTES);
    return comm->size <= MOST_PAIRWISE_RANKS &&
           side_mean_bytes(input) >= weir_max(least, large_bytes(comm)) &&
           arithmetic_find(input->type, *collective->op, &(arithmetic_t){0});
}

int sliced_create(const collective_t *collective, request_t *request)
{
    static const rounds_ops_t ops = {begin, advance, end, destroy};
    const size_t size = (size_t)collective->comm->size;
    TRY(request_reserve(request, 2 * size));
    sliced_t *self = calloc(1, sizeof *self + (size + 1) * sizeof *self->starts);
    if (!self)
        return fail_memory("a collective");
    request->rounds = &self->rounds;
    self->rounds.ops = &ops;
    self->kind = collective->kind;
    self->root = collective->root;
    self->is_in_place = collective->is_in_place;
    arithmetic_find(collective_input(collective)->type, *collective->op, &self->arithmetic);
    TRY(side_view(collective->call, collective_input(collective), &self->operand));
    if (collective->sides[IN].use)
        TRY(side_view(collective->call, &collective->sides[IN], &self->result));
    cut_slices(collective, self);
    return MPI_SUCCESS;
}
