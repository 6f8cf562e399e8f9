/* weir_dot and weir_dots: the checks on their arguments, and where each step runs. */
#include "coll/team.h"
#include "comm/timer.h"
#include "gpu/module.h"

#include <stdlib.h>

_Static_assert(WEIR_DOT_BATCH * sizeof(weir_accumulator_t) < WEIR_COLL_EARLY_BYTES,
               "a batch goes to the CPU with its call");

enum { SUM, ROUND };
static weir_function_t functions[] = {
    [SUM] = {.name = "weir_run_dot_sum"}, [ROUND] = {.name = "weir_run_dot_round"}};
WEIR_MODULE(functions)

typedef struct {
    const char *function;
    size_t products;
    const void *const *vectors[2];
    size_t count;
    weir_type_t type;
    double *results;
    weir_comm_t *comm;
    weir_stream_t *stream;
} arguments_t;

/* A batch whose arguments have been checked, and its allreduce. */
typedef struct {
    weir_dot_batch_t batch;
    weir_coll_args_t args;
} dot_t;

/* Running -------------------------------------------------------------------------------------- */

static weir_kernel_t sum_kernel(const weir_gpu_t *gpu, const weir_sum_launch_t *launch)
{
    const uint64_t resident = (uint64_t)WEIR_SUM_BLOCKS_A_PROCESSOR * gpu->device->processors;
    const uint64_t wanted =
        weir_min(weir_divide_up(launch->count, (uint64_t)WEIR_SUM_THREADS * WEIR_DOT_DEPTH),
                 resident / launch->products);
    const uint64_t shares = weir_max(wanted, launch->count / WEIR_MOST_TERMS_A_CARRY + 1);
    return (weir_kernel_t){&functions[SUM],  (unsigned)shares * launch->products,
                           WEIR_SUM_THREADS, launch,
                           sizeof *launch,   WEIR_NEXT_ANY};
}

/* Runs the allreduce between the batch's kernels. `stream` is NULL to wait for them. */
static weir_status_t run_with_kernels(dot_t *dot, weir_stream_t *stream)
{
    weir_dot_batch_t *batch = &dot->batch;
    weir_coll_args_t args = dot->args;
    const weir_round_launch_t round = {weir_coll_res_dot_area(args.team->res),
                                       batch->results_address};
    const bool is_on_gpu[] = {batch->sums_on_gpu, batch->results_address != 0};
    const uint64_t on_gpu[] = {round.area + offsetof(weir_dot_area_t, sums),
                               round.area + offsetof(weir_dot_area_t, totals)};
    for (int side = WEIR_IN; side <= WEIR_OUT; side++) {
        args.call.is_on_gpu[side] = is_on_gpu[side];
        args.call.buffers[side] = is_on_gpu[side] ? on_gpu[side] : args.call.buffers[side];
        args.kernels_reach &= is_on_gpu[side];
    }
    batch->input.sums = on_gpu[WEIR_IN];
    const weir_kernel_t kernels[] = {sum_kernel(args.gpu, &batch->input),
                                     {&functions[ROUND], batch->input.products, WEIR_ROUND_THREADS,
                                      &round, sizeof round, WEIR_NEXT_ANY}};
    args.before = batch->sums_on_gpu ? &kernels[SUM] : NULL;
    args.after = &kernels[ROUND];
    if (!stream)
        return weir_collective_perform(&args);
    if (!args.kernels_reach)
        WEIR_TRY(weir_collective_keep(&args, batch, sizeof *batch, &args.call));
    return weir_collective_enqueue(&args, stream);
}

/* Pageable results come by way of the page, as the kernels can then finish with no CPU. */
static weir_status_t perform(dot_t *dot)
{
    weir_dot_batch_t *batch = &dot->batch;
    const weir_team_t *team = dot->args.team;
    for (uint64_t done = 0;
         !batch->sums_on_gpu && !weir_dot_sum_piece(batch, team->dot_area, &done);)
        continue;
    if (!dot->args.gpu) {
        WEIR_TRY(weir_collective_perform(&dot->args));
        weir_dot_round(batch, team->dot_area);
        return WEIR_OK;
    }
    if (batch->results_address)
        return run_with_kernels(dot, NULL);
    batch->results_address = team->res->pinned.address + offsetof(weir_coll_page_t, dot_results);
    WEIR_TRY(run_with_kernels(dot, NULL));
    memcpy(batch->results, weir_coll_res_page(team->res)->dot_results,
           batch->input.products * sizeof(double));
    return WEIR_OK;
}

static void call_back(void *arg)
{
    dot_t *dot = arg;
    weir_child_end_callback(&dot->args.team->child, perform(dot));
    free(dot);
}

static weir_status_t defer(const dot_t *dot, weir_queue_t *queue)
{
    dot_t *deferred = malloc(sizeof *deferred);
    if (!deferred)
        return weir_fail_memory("a dot product");
    *deferred = *dot;
    const weir_status_t status =
        weir_child_defer(&dot->args.team->child, queue, call_back, deferred);
    if (status != WEIR_OK)
        free(deferred);
    return status;
}

static weir_status_t enqueue(dot_t *dot, weir_stream_t *stream)
{
    weir_coll_args_t *args = &dot->args;
    weir_team_t *team = args->team;
    if (!dot->batch.input.products)
        return weir_collective_enqueue(args, stream);
    if (!team->dot_area && !(team->dot_area = malloc(sizeof *team->dot_area)))
        return weir_fail_memory("a dot product");
    args->call.buffers[WEIR_IN] = (uintptr_t)team->dot_area->sums;
    args->call.buffers[WEIR_OUT] = (uintptr_t)team->dot_area->totals;
    if (args->gpu)
        WEIR_TRY(weir_collective_take_resources(team, args->gpu));
    if (stream)
        return stream->gpu ? run_with_kernels(dot, stream) : defer(dot, &stream->queue);
    weir_progress_note_programs_thread();
    return perform(dot);
}

/* Checking ------------------------------------------------------------------------------------- */

static weir_status_t read_buffer(const arguments_t *given, const char *name, const void *buffer,
                                 size_t count, size_t element, weir_gpu_t **gpu,
                                 weir_memory_t *memory)
{
    WEIR_TRY(weir_stream_check_buffer(given->function, given->stream, name, buffer, count * element,
                                      memory));
    if ((uintptr_t)buffer % element)
        return weir_fail(WEIR_ERR_ARGUMENT, "%s: %s is not aligned to its type", given->function,
                         name);
    if (weir_cpu_reaches(memory))
        return WEIR_OK;
    if (!*gpu)
        WEIR_TRY(weir_gpu_of_memory(memory, gpu));
    if (!weir_device_reaches((*gpu)->device, memory))
        return weir_fail(WEIR_ERR_UNSUPPORTED, "%s: %s is on GPU %d, but the call runs on GPU %d",
                         given->function, name, memory->ordinal, (*gpu)->device->ordinal);
    return WEIR_OK;
}

static const void *vector_of(const arguments_t *given, size_t product, unsigned which)
{
    return given->count && given->vectors[which] ? given->vectors[which][product] : NULL;
}

/* Of the products from `first` on. */
static weir_status_t read_vectors(const arguments_t *given, size_t first, dot_t *dot)
{
    weir_sum_launch_t *input = &dot->batch.input;
    bool cpu_reaches = true;
    bool kernels_reach = true;
    for (unsigned i = 0; i < 2 * input->products; i++) {
        const void *vector = vector_of(given, first + i / 2, i % 2);
        weir_memory_t memory;
        if (!given->count || (i % 2 && !vector))
            continue;
        WEIR_TRY(read_buffer(given, i % 2 ? "y" : "x", vector, given->count,
                             weir_type_bytes(given->type), &dot->args.gpu, &memory));
        input->vectors[i / 2][i % 2] = memory.address;
        cpu_reaches &= weir_cpu_reaches(&memory);
        kernels_reach &= memory.kind != WEIR_MEMORY_PAGEABLE;
    }
    if (!cpu_reaches && !kernels_reach)
        return weir_fail(WEIR_ERR_UNSUPPORTED,
                         "%s: one vector is in pageable memory and another in GPU memory, so "
                         "neither the CPU nor the GPU can read both",
                         given->function);
    dot->batch.sums_on_gpu = dot->args.gpu && kernels_reach;
    for (unsigned i = 0; !dot->batch.sums_on_gpu && i < 2 * input->products; i++)
        input->vectors[i / 2][i % 2] = (uintptr_t)vector_of(given, first + i / 2, i % 2);
    return WEIR_OK;
}

static weir_signature_t allreduce_of(size_t bytes, const weir_comm_t *comm)
{
    weir_signature_t signature =
        weir_signature_for(WEIR_DOT, weir_algorithm_forced(WEIR_ALLREDUCE));
    signature.bytes = bytes;
    signature.type = WEIR_I64;
    signature.op = WEIR_SUM;
    weir_signature_digest(&signature, NULL, comm->size);
    return signature;
}

static weir_status_t run_batch(const arguments_t *given, weir_stream_t *stream, size_t first)
{
    const uint32_t products = (uint32_t)weir_min(given->products - first, WEIR_DOT_BATCH);
    const size_t bytes = products * sizeof(weir_accumulator_t);
    dot_t dot = {.batch.input = {.count = given->count,
                                 .products = products,
                                 .is_double = given->type == WEIR_F64},
                 .args = {.call.signature = allreduce_of(bytes, given->comm),
                          .gpu = stream ? stream->gpu : NULL,
                          .kernels_reach = true,
                          .extents = {bytes, bytes}}};
    if (products) {
        weir_memory_t memory;
        dot.batch.results = given->results ? given->results + first : NULL;
        WEIR_TRY(read_buffer(given, "result", dot.batch.results, products, sizeof(double),
                             &dot.args.gpu, &memory));
        dot.batch.results_address = memory.kind == WEIR_MEMORY_PAGEABLE ? 0 : memory.address;
    }
    WEIR_TRY(read_vectors(given, first, &dot));
    WEIR_TRY(weir_collective_join(given->function, given->comm, stream, &dot.args));
    return enqueue(&dot, stream);
}

/* The last batch is always short, even empty, so ranks that differ in their number of products
 * differ in some batch. */
static weir_status_t run_batches(const arguments_t *given, weir_stream_t *stream)
{
    for (size_t first = 0; first <= given->products; first += WEIR_DOT_BATCH)
        WEIR_TRY(run_batch(given, stream, first));
    return WEIR_OK;
}

/* Of each product's x together. */
static size_t bytes_of(const arguments_t *given)
{
    return given->products * given->count * weir_type_bytes(given->type);
}

static weir_status_t run_timed(const arguments_t *given, weir_stream_t *stream, uint64_t began)
{
    const size_t bytes = bytes_of(given);
    weir_memory_t memory;
    weir_buffer_check(given->function, "x", bytes ? vector_of(given, 0, 0) : NULL, bytes > 0,
                      &memory);
    weir_timed_call_t call = weir_timed_call(began, given->comm, given->comm->name, stream);
    weir_timed_call_begin(&call, (weir_sample_t){given->function, "Weir", memory.kind, bytes, 0});
    return weir_timed_call_end(&call, run_batches(given, stream));
}

static weir_status_t check_and_enqueue(const arguments_t *given, uint64_t began)
{
    weir_stream_t *stream = NULL;
    WEIR_TRY(weir_stream_check_capturable(given->function, given->stream, &stream));
    if (given->type != WEIR_F32 && given->type != WEIR_F64)
        return weir_fail(WEIR_ERR_ARGUMENT, "%s: type is %d, not WEIR_F32 or WEIR_F64",
                         given->function, given->type);
    if (given->count > PTRDIFF_MAX / sizeof(double))
        return weir_fail(WEIR_ERR_ARGUMENT, "%s: count is %zu, more than any memory holds",
                         given->function, given->count);
    if (given->products > PTRDIFF_MAX / sizeof(double))
        return weir_fail(WEIR_ERR_ARGUMENT, "%s: products is %zu, more than any memory holds",
                         given->function, given->products);
    return began ? run_timed(given, stream, began) : run_batches(given, stream);
}

/* Any failure aborts the communicator, since the other ranks would wait for ever. */
static weir_status_t run(const arguments_t *given)
{
    if (!given->comm)
        return weir_fail(WEIR_ERR_ARGUMENT, "%s: comm is NULL", given->function);
    const uint64_t began = weir_profile_clock();
    WEIR_NVTX_RANGE("%s bytes=%zu comm=%s", given->function, bytes_of(given), given->comm->name);
    const weir_status_t status = check_and_enqueue(given, began);
    return status == WEIR_OK ? status : weir_comm_give_up(given->comm, status);
}

weir_status_t weir_dot(const void *x, const void *y, size_t count, weir_type_t type, double *result,
                       weir_comm_t *comm, weir_stream_t *stream)
{
    return run(&(arguments_t){"weir_dot", 1, {&x, &y}, count, type, result, comm, stream});
}

weir_status_t weir_dots(size_t products, const void *const *x, const void *const *y, size_t count,
                        weir_type_t type, double *results, weir_comm_t *comm, weir_stream_t *stream)
{
    return run(&(arguments_t){"weir_dots", products, {x, y}, count, type, results, comm, stream});
}
