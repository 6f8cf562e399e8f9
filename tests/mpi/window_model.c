/*
 * Random epochs against a serial model. All ranks draw the same numbers, and so know all accesses.
 * A window is slots. In an epoch all ranks add to slot 0, and each other slot has one origin.
 */
#include "windows.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SLOTS = 4, SLOT_INTS = 20000, INTS = SLOTS * SLOT_INTS, EPOCHS = 4, MOST_IN_A_ROW = 3 };
enum { MOST_SCATTERED = 200, MOST_ACCESSES = MOST_RANKS * SLOTS * MOST_IN_A_ROW };

typedef enum { PUT, GET, ACCUMULATE, GET_ACCUMULATE, FETCH_AND_OP, SWAP, CALLS } call_t;
typedef enum { FENCE, POST_START, LOCK, LOCK_ALL, SYNCS } sync_t;
typedef enum { RUN, VECTOR, BACKWARDS, SPARSE, FORMS } form_t;

/* Where `count` ints lie in a slot or a buffer. */
typedef struct {
    form_t form;
    int count;
} shape_t;

typedef struct {
    buffer_t buffer, expected;
    char access[100];
} result_t;

static unsigned seed;
static int model[MOST_RANKS][INTS];

static struct {
    ints_t ints;
    kind_t kinds[MOST_RANKS];
    bool is_passive, has_only_runs;
    int buffer_count, request_count;
    result_t buffers[3 * MOST_ACCESSES];
    MPI_Request requests[MOST_ACCESSES];
    MPI_Status statuses[MOST_ACCESSES];
} epoch;

static int draw(int choices)
{
    return rand_r(&seed) % choices;
}

static int place_of(shape_t shape, int i)
{
    const int places[] = {i, i / 2 * 3 + i % 2, 2 * (shape.count - 1 - i),
                          i * (SLOT_INTS / shape.count)};
    return places[shape.form];
}

static shape_t draw_shape(int count)
{
    return (shape_t){count > MOST_SCATTERED || epoch.has_only_runs ? RUN : draw(FORMS), count};
}

/* Unless the shape is a run, one element of it has all the ints. */
static MPI_Datatype type_of(shape_t shape)
{
    MPI_Datatype type = MPI_INT;
    int places[MOST_SCATTERED];
    if (shape.form == RUN)
        return type;
    for (int i = 0; i < shape.count; i++)
        places[i] = place_of(shape, i);
    MPI_Type_create_indexed_block(shape.count, 1, places, MPI_INT, &type);
    MPI_Type_commit(&type);
    return type;
}

#define DATA(shape, type) ((shape).form == RUN ? (shape).count : 1), type

/* An argument of an access. Only its origin has `at`, and checks all of that after the epoch. */
typedef struct {
    shape_t shape;
    int *values;
    char *at;
} argument_t;

static argument_t draw_argument(int count, bool is_own, const int *value)
{
    argument_t argument = {.shape = draw_shape(count)};
    const kind_t kind = draw(2) ? DEVICE : draw(KINDS);
    const size_t ints = argument.shape.form == RUN ? count + 1 : SLOT_INTS;
    const buffer_t expected = buffer_create(PAGEABLE, ints * sizeof(int));
    argument.values = (int *)(void *)expected.at;
    for (int i = 0, first = draw(1000); i < (int)ints; i++)
        argument.values[i] = value ? *value : (first + 7 * i) % 1000;
    const buffer_t buffer = is_own ? copy_as(kind, expected) : (buffer_t){0};
    argument.at = buffer.at;
    epoch.buffers[epoch.buffer_count++] = (result_t){buffer, expected, ""};
    return argument;
}

typedef struct {
    call_t call;
    int target, first;
    shape_t shape;
    MPI_Op op;
    bool has_request;
    argument_t origin, result, compare;
} access_t;

#define OUT DATA(it->origin.shape, types[0])
#define IN DATA(it->result.shape, types[1])
#define THERE to, at, DATA(it->shape, types[2])

static void make(const access_t *it)
{
    MPI_Win win = epoch.ints.win;
    const int to = it->target;
    const MPI_Aint at = ints_at(&epoch.ints, to, it->first);
    MPI_Datatype types[] = {type_of(it->origin.shape), type_of(it->result.shape),
                            type_of(it->shape)};
    char *origin = it->origin.at;
    char *result = it->result.at;
    MPI_Request *request = it->has_request ? &epoch.requests[epoch.request_count++] : NULL;
    if (it->call == PUT)
        CHECK_MPI(request ? MPI_Rput(origin, OUT, THERE, win, request)
                          : MPI_Put(origin, OUT, THERE, win));
    else if (it->call == GET)
        CHECK_MPI(request ? MPI_Rget(result, IN, THERE, win, request)
                          : MPI_Get(result, IN, THERE, win));
    else if (it->call == ACCUMULATE)
        CHECK_MPI(request ? MPI_Raccumulate(origin, OUT, THERE, it->op, win, request)
                          : MPI_Accumulate(origin, OUT, THERE, it->op, win));
    else if (it->call == GET_ACCUMULATE)
        CHECK_MPI(request
                      ? MPI_Rget_accumulate(origin, OUT, result, IN, THERE, it->op, win, request)
                      : MPI_Get_accumulate(origin, OUT, result, IN, THERE, it->op, win));
    else if (it->call == FETCH_AND_OP)
        CHECK_MPI(MPI_Fetch_and_op(origin, result, MPI_INT, to, at, it->op, win));
    else
        CHECK_MPI(MPI_Compare_and_swap(origin, it->compare.at, result, MPI_INT, to, at, win));
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (types[i] != MPI_INT)
            MPI_Type_free(&types[i]);
}

static int combine(const access_t *it, int old, int operand)
{
    if (it->call == SWAP)
        return old == it->compare.values[0] ? operand : old;
    if (it->call == PUT || it->call == GET)
        return it->call == PUT ? operand : old;
    if (it->op == MPI_SUM)
        return old + operand;
    if (it->op == MPI_BXOR)
        return old ^ operand;
    return it->op == MPI_REPLACE || (it->op == MPI_MAX && operand > old) ? operand : old;
}

static void play(int origin, int target, int slot, call_t call, MPI_Op op)
{
    const int counts[] = {1, 1 + draw(8), 1 + draw(MOST_SCATTERED), 1 + draw(SLOT_INTS), SLOT_INTS};
    const int count = call >= FETCH_AND_OP ? 1 : counts[draw(COUNT_OF(counts))];
    const kind_t kind = epoch.kinds[target];
    /* On host memory, Open MPI 4.1 fetches wrong data with any derived type. */
    epoch.has_only_runs = call == GET_ACCUMULATE && (kind < DEVICE || kind == MANAGED);
    access_t it = {call,
                   target,
                   slot * SLOT_INTS,
                   draw_shape(count),
                   op,
                   .has_request = draw(2) && epoch.is_passive && call < FETCH_AND_OP};
    int *there = &model[target][it.first];
    it.origin = draw_argument(count, origin == rank, NULL);
    it.result = draw_argument(count, origin == rank, NULL);
    it.compare = draw_argument(1, origin == rank, draw(2) ? there : NULL);
    char *text = epoch.buffers[epoch.buffer_count - 2].access;
    snprintf(text, sizeof epoch.buffers->access,
             "call %d of %d ints in forms %d, %d and %d, to %s memory", call, count,
             it.origin.shape.form, it.result.shape.form, it.shape.form, kind_names[kind]);
    test_context("%s", text);
    if (origin == rank)
        make(&it);
    for (int i = 0; i < count; i++) {
        int *value = &there[place_of(it.shape, i)];
        if (call != PUT && call != ACCUMULATE)
            it.result.values[place_of(it.result.shape, i)] = *value;
        *value = combine(&it, *value, it.origin.values[place_of(it.origin.shape, i)]);
    }
}

/* One origin's accumulates take effect in their order. */
static void play_slot(int target, int slot)
{
    const MPI_Op ops[] = {MPI_SUM, MPI_MAX, MPI_BXOR, MPI_REPLACE, MPI_NO_OP};
    const int origin = draw(ranks);
    if (draw(2)) {
        play(origin, target, slot, draw(2) ? PUT : GET, MPI_OP_NULL);
        return;
    }
    MPI_Op op = ops[draw(COUNT_OF(ops) - 1)];
    for (int left = 1 + draw(MOST_IN_A_ROW); left; left--) {
        const call_t call = ACCUMULATE + draw(op == MPI_REPLACE ? 4 : 3);
        play(origin, target, slot, call, call != ACCUMULATE && !draw(4) ? MPI_NO_OP : op);
    }
}

static void open_epoch(sync_t sync, MPI_Group all, MPI_Win win)
{
    if (sync == FENCE)
        CHECK_MPI(MPI_Win_fence(MPI_MODE_NOPRECEDE, win));
    if (sync == POST_START) {
        CHECK_MPI(MPI_Win_post(all, 0, win));
        CHECK_MPI(MPI_Win_start(all, 0, win));
    }
    for (int target = 0; sync == LOCK && target < ranks; target++)
        CHECK_MPI(MPI_Win_lock(MPI_LOCK_SHARED, target, 0, win));
    if (sync == LOCK_ALL)
        CHECK_MPI(MPI_Win_lock_all(0, win));
}

static void close_epoch(sync_t sync, MPI_Win win)
{
    if (sync == FENCE)
        CHECK_MPI(MPI_Win_fence(MPI_MODE_NOSUCCEED, win));
    if (sync == POST_START) {
        CHECK_MPI(MPI_Win_complete(win));
        CHECK_MPI(MPI_Win_wait(win));
    }
    for (int target = 0; sync == LOCK && target < ranks; target++)
        CHECK_MPI(MPI_Win_unlock(target, win));
    if (sync == LOCK_ALL)
        CHECK_MPI(MPI_Win_unlock_all(win));
    if (epoch.is_passive)
        CHECK_MPI(MPI_Barrier(MPI_COMM_WORLD));
}

static void check_buffers(void)
{
    for (int i = 0; i < epoch.buffer_count; i++) {
        test_context("%s", epoch.buffers[i].access);
        if (epoch.buffers[i].buffer.at)
            CHECK_SAME(epoch.buffers[i].buffer, epoch.buffers[i].expected);
    }
}

static void run_epoch(sync_t sync, MPI_Group all)
{
    MPI_Win win = epoch.ints.win;
    epoch.is_passive = sync >= LOCK;
    epoch.buffer_count = epoch.request_count = 0;
    open_epoch(sync, all, win);
    for (int target = 0; target < ranks; target++) {
        play(draw(ranks), target, 0, ACCUMULATE, MPI_SUM);
        play(draw(ranks), target, 0, ACCUMULATE, MPI_SUM);
        for (int slot = 1; slot < SLOTS; slot++)
            play_slot(target, slot);
    }
    if (draw(2) && epoch.is_passive) {
        CHECK_MPI(MPI_Win_flush_local_all(win));
        check_buffers();
    }
    CHECK_MPI(MPI_Waitall(epoch.request_count, epoch.requests, epoch.statuses));
    test_context("the end of an epoch of kind %d, in flavour %d", sync, epoch.ints.flavour);
    close_epoch(sync, win);
    CHECK_SAME(epoch.ints.memory, ((buffer_t){(char *)model[rank], sizeof *model, PAGEABLE}));
    check_buffers();
    for (int i = 0; i < epoch.buffer_count; i++) {
        if (epoch.buffers[i].buffer.at)
            buffer_destroy(epoch.buffers[i].buffer);
        buffer_destroy(epoch.buffers[i].expected);
    }
    CHECK_MPI(MPI_Barrier(MPI_COMM_WORLD)); /* a lock would not wait for these checks */
}

/* The first windows have only GPU memory, and the next only host memory. */
static kind_t draw_kind(int round)
{
    if (round < 2 * FLAVOURS)
        return round < FLAVOURS ? DEVICE : PAGEABLE;
    return draw(2) ? DEVICE : draw(rig->kinds);
}

TEST(one_sided, random_epochs_agree_with_a_serial_model, 2, NEEDS_GPU)
{
    MPI_Group all = MPI_GROUP_NULL;
    MPI_Comm_group(MPI_COMM_WORLD, &all);
    seed = (unsigned)test_setting("TEST_SIM", 1);
    for (int round = 0; round < test_setting("TEST_WINDOWS", 8); round++) {
        memset(model, 0, sizeof model);
        for (int i = 0; i < ranks; i++)
            epoch.kinds[i] = draw_kind(round);
        epoch.ints = ints_create(round % FLAVOURS, epoch.kinds[rank], INTS);
        for (int i = 0, first = draw(SYNCS); i < EPOCHS; i++)
            run_epoch((first + i) % SYNCS, all);
        ints_free(&epoch.ints);
    }
    MPI_Group_free(&all);
}
