/*
 * From one seed every rank makes
 * the same exchange among all ranks, and plays it on copies of all their arrays.
 */
#include "library/plan_model.h"

#include "harness/pattern.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_RANKS = 8, MOST_MESSAGES = 14, ROUNDS = 4, COPIES = 3 };
enum { CONTIGUOUS, STRIDED, LISTED, DEVICE_LISTED, FORMS };

/* Its elements go from a rank's owned cells to ghosts, which no other message names. */
typedef struct {
    int from, to, tag;
    int forms[2]; /* of the send and of the receive */
    bool is_counted;
    size_t capacity, count;
    size_t *places[2];
    size_t stride, first_ghost;
    buffer_t lists[2], counts[2];
} message_t;

typedef struct {
    uint64_t state;
    size_t width, owned, cells; /* doubles in a cell; and cells in an array */
    int count;
    message_t messages[MOST_MESSAGES];
    double *arrays[MOST_RANKS];
    kind_t kind;
    unsigned integer_bytes;
    const plan_runner_t *runner;
} model_t;

static size_t below(model_t *model, size_t limit)
{
    return (size_t)random_below(&model->state, limit);
}

static int end_of(const message_t *message, int side)
{
    return side ? message->to : message->from;
}

/* Owned cells may repeat, and ghosts may not. */
static void choose_places(model_t *model, message_t *message, int side)
{
    size_t *places = message->places[side];
    const size_t step = message->forms[side] == STRIDED ? 2 : 1;
    const size_t spread = below(model, 2) ? model->owned : 5;
    const size_t first = side ? message->first_ghost : below(model, model->owned / 3);
    for (size_t i = 0; i < message->capacity; i++)
        places[i] =
            message->forms[side] >= LISTED && !side ? below(model, spread) : first + i * step;
    for (size_t i = message->capacity; side && message->forms[side] >= LISTED && i > 1; i--) {
        const size_t other = below(model, i);
        const size_t held = places[other];
        places[other] = places[i - 1];
        places[i - 1] = held;
    }
}

static void make_model(model_t *model, int seed, bool has_integers, const plan_runner_t *runner)
{
    *model = (model_t){.state = (uint64_t)seed + 1,
                       .kind = seed % 4 || runner ? DEVICE : PAGEABLE,
                       .runner = runner};
    const size_t longest = seed % 5 ? 40 : runner ? 600 : 4000;
    CHECK(ranks <= MOST_RANKS);
    model->width = 1 + below(model, 3);
    model->cells = model->owned = 3 * longest;
    model->integer_bytes = below(model, 2) ? 4 : 8;
    model->count = 1 + (int)below(model, MOST_MESSAGES);
    for (message_t *message = model->messages; message < model->messages + model->count;
         message++) {
        message->from = (int)below(model, (size_t)ranks);
        message->to = (int)below(model, (size_t)ranks);
        message->tag = (int)below(model, 3);
        message->is_counted = has_integers && below(model, 3);
        message->count = message->capacity = below(model, 8) ? below(model, longest) : 0;
        message->first_ghost = model->cells;
        model->cells += 2 * message->capacity;
        for (int side = 0; side < 2; side++) {
            message->forms[side] = (int)below(model, has_integers ? FORMS : DEVICE_LISTED);
            message->places[side] = calloc(message->capacity + 1, sizeof(size_t));
            choose_places(model, message, side);
            if (end_of(message, side) != rank)
                continue;
            message->lists[side] = buffer_create(model->kind, 8 * message->capacity + 8);
            message->counts[side] = buffer_create(model->kind, model->integer_bytes);
        }
    }
    for (int i = 0; i < ranks; i++)
        model->arrays[i] = calloc(model->cells * model->width, sizeof(double));
}

static void free_model(model_t *model)
{
    for (int i = 0; i < 2 * model->count; i++)
        free(model->messages[i / 2].places[i % 2]);
    for (int i = 0; i < ranks; i++)
        free(model->arrays[i]);
}

static size_t array_bytes(const model_t *model)
{
    return model->cells * model->width * sizeof(double);
}

/* Their sums depend on the order. */
static void new_values(model_t *model)
{
    for (int i = 0; i < ranks; i++)
        for (size_t j = 0; j < model->cells * model->width; j++)
            model->arrays[i][j] = ((double)below(model, 1 << 30) / 3 - 1e8) *
                                  (double)((uint64_t)1 << below(model, 40));
}

static void write_integers(const model_t *model, buffer_t buffer, const size_t *values,
                           size_t count)
{
    char *bytes = calloc(count + 1, model->integer_bytes);
    for (size_t i = 0; i < count; i++)
        memcpy(bytes + i * model->integer_bytes, &values[i], model->integer_bytes);
    if (count)
        buffer_write(slice(buffer, 0, count * model->integer_bytes), bytes);
    free(bytes);
}

static void new_integers(model_t *model)
{
    for (message_t *message = model->messages; message < model->messages + model->count;
         message++) {
        if (message->is_counted)
            message->count = below(model, 4) ? below(model, message->capacity + 1)
                                             : below(model, 2) * message->capacity;
        for (int side = 0; side < 2; side++) {
            if (message->forms[side] == DEVICE_LISTED)
                choose_places(model, message, side);
            if (end_of(message, side) != rank)
                continue;
            write_integers(model, message->lists[side], message->places[side], message->capacity);
            write_integers(model, message->counts[side], &(size_t){side ? 77777 : message->count},
                           1);
        }
    }
}

static weir_transfer_t transfer_for(const model_t *model, const message_t *message, int side,
                                    char *array)
{
    const size_t cell = model->width * sizeof(double);
    const int form = message->forms[side];
    weir_transfer_t transfer = {.size = sizeof transfer,
                                .direction = side ? WEIR_RECV : WEIR_SEND,
                                .peer = end_of(message, !side),
                                .tag = message->tag,
                                .dimensions = form < LISTED ? 1 : WEIR_LIST,
                                .buf =
                                    form < LISTED ? array + message->places[side][0] * cell : array,
                                .element_bytes = cell,
                                .counts = {form < LISTED ? message->capacity : model->cells},
                                .strides = {(ptrdiff_t)(form == STRIDED ? 2 * cell : cell)},
                                .indices = form == LISTED ? message->places[side] : NULL,
                                .index_count = form < LISTED ? 0 : message->capacity,
                                .index_bytes = (int)model->integer_bytes,
                                .count_bytes = (int)model->integer_bytes};
    transfer.device_indices = form == DEVICE_LISTED ? message->lists[side].at : NULL;
    transfer.device_count = message->is_counted ? message->counts[side].at : NULL;
    return transfer;
}

static size_t list_transfers(const model_t *model, char *array, weir_transfer_t *transfers)
{
    size_t count = 0;
    for (int i = 0; i < 2 * model->count; i++)
        if (end_of(&model->messages[i / 2], i % 2) == rank)
            transfers[count++] = transfer_for(model, &model->messages[i / 2], i % 2, array);
    return count;
}

static size_t list_buffers(const model_t *model, char *array, void **buffers)
{
    weir_transfer_t transfers[2 * MOST_MESSAGES];
    const size_t count = list_transfers(model, array, transfers);
    for (size_t i = 0; i < count; i++)
        buffers[i] = transfers[i].buf;
    return count;
}

static void bind(const model_t *model, weir_plan_t *plan, char *array)
{
    void *buffers[2 * MOST_MESSAGES];
    CHECK_OK(weir_plan_bind(plan, list_buffers(model, array, buffers), buffers));
}

static void play_message(const model_t *model, const message_t *message, bool is_reverse)
{
    for (size_t i = 0; i < message->count * model->width; i++) {
        const size_t part = i % model->width;
        double *owned = &model->arrays[message->from]
                                      [message->places[0][i / model->width] * model->width + part];
        double *ghost =
            &model->arrays[message->to][message->places[1][i / model->width] * model->width + part];
        if (is_reverse)
            *owned += *ghost;
        else
            *ghost = *owned;
    }
}

/* In the order that the manual gives: by rank, by tag, and then by position. */
static void play(const model_t *model, bool is_reverse)
{
    for (int key = 0; key < ranks * 3; key++)
        for (int i = 0; i < model->count; i++)
            if (model->messages[i].to * 3 + model->messages[i].tag == key)
                play_message(model, &model->messages[i], is_reverse);
}

static void check_round(model_t *model, weir_plan_t *plan, bool is_reverse, buffer_t array,
                        stream_t stream)
{
    new_values(model);
    buffer_write(array, model->arrays[rank]);
    bind(model, plan, array.at);
    const size_t way = below(model, model->runner ? 8 : 2);
    if (way >= 2) {
        void *buffers[2 * MOST_MESSAGES];
        model->runner->run(is_reverse, list_buffers(model, array.at, buffers), buffers, stream);
    } else if (way) {
        CHECK_OK(weir_plan_run(plan, stream.weir));
    } else {
        CHECK_OK(weir_plan_start(plan, stream.weir));
        CHECK_OK(weir_plan_wait(plan, stream.weir));
    }
    CHECK_OK(weir_stream_sync(stream.weir));
    play(model, is_reverse);
    CHECK_BYTES(array, model->arrays[rank]);
    for (const message_t *message = model->messages; message < model->messages + model->count;
         message++)
        if (message->is_counted && end_of(message, !is_reverse) == rank)
            CHECK_BYTES(message->counts[!is_reverse], &message->count);
}

/* The forward plan also meets arrays of each alignment. */
static void check_model(int seed, bool has_integers, const plan_runner_t *runner, stream_t stream)
{
    static const size_t offsets[ROUNDS] = {0, 8, 4, 3};
    model_t model;
    weir_transfer_t transfers[2 * MOST_MESSAGES];
    weir_plan_t *plans[2];
    buffer_t arrays[COPIES];
    make_model(&model, seed, has_integers, runner);
    const size_t bytes = array_bytes(&model);
    for (int i = 0; i < COPIES; i++)
        arrays[i] = buffer_create(model.kind, bytes + 8);
    CHECK_OK(weir_plan_create(list_transfers(&model, arrays[0].at, transfers), transfers, world,
                              &plans[0]));
    if (runner)
        runner->adopt(plans[0], false);
    bind(&model, plans[0], arrays[seed % 2].at);
    CHECK_OK(
        weir_plan_reverse(plans[0], model.width == 2 ? WEIR_C128 : WEIR_F64, WEIR_SUM, &plans[1]));
    if (runner)
        runner->adopt(plans[1], true);
    for (int round = 0; round < ROUNDS; round++) {
        test_context("seed %d, round %d", seed, round);
        const buffer_t array = arrays[round % COPIES];
        new_integers(&model);
        check_round(&model, plans[0], false, slice(array, offsets[round], bytes), stream);
        check_round(&model, plans[1], true, slice(array, offsets[round % 2], bytes), stream);
    }
    for (int i = 0; i < 2; i++)
        CHECK_OK(weir_plan_destroy(plans[i]));
    for (int i = 0; i < COPIES; i++)
        buffer_destroy(arrays[i]);
    free_model(&model);
}

void check_plan_models(bool has_integers, const plan_runner_t *runner)
{
    stream_t streams[MODES];
    FOR_EACH_MODE (mode)
        streams[mode] = stream_create(mode);
    for (int seed = 0; seed < test_setting("TEST_PLAN_MODELS", 15); seed++)
        check_model(seed, has_integers, runner,
                    streams[runner ? DEVICE_STREAM : seed % rig->modes]);
}

TEST(plan_model, bound_and_reverse_plans_agree_with_the_model, 1, 0)
{
    check_plan_models(false, NULL);
}

TEST(plan_model, so_do_those_with_device_lists_and_counts, 1, 0)
{
    check_plan_models(true, NULL);
}
