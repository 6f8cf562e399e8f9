/* Starting and awaiting a plan, for each mover and each kind of stream. */
#include "base/sizes.h"
#include "gpu/kernel/protocol.h"
#include "gpu/module.h"
#include "gpu/occupancy.h"
#include "plan/launch.h"
#include "plan/plan.h"
#include "profile/nvtx.h"

#include <inttypes.h>
#include <stdlib.h>

/* Up to here, one block finishes a late round in less time than the round has already waited. */
#define MOST_BYTES_FOR_ONE_BLOCK (128 * WEIR_KIB)

enum { MOVER, BY_PROXY };
static weir_function_t functions[] = {
    [MOVER] = {.name = "weir_run_plan"}, [BY_PROXY] = {.name = "weir_run_plan_by_proxy"}};
WEIR_MODULE(functions)

/* By kernels ----------------------------------------------------------------------------------- */

/* Whether the phases may have to wait, with more to move than one block should. */
static bool needs_two_launches(const weir_plan_t *plan, unsigned phases, bool waits_in_stream)
{
    const bool may_wait_to_send = (phases & WEIR_PLAN_START) && !plan->is_symmetric;
    const bool may_wait_to_receive = (phases & WEIR_PLAN_WAIT) && !waits_in_stream;
    return (may_wait_to_send && plan->payloads[0] > MOST_BYTES_FOR_ONE_BLOCK) ||
           (may_wait_to_receive && plan->payloads[1] > MOST_BYTES_FOR_ONE_BLOCK);
}

static weir_status_t launch_mover(const weir_plan_call_t *call, weir_queue_t *queue,
                                  const weir_kernel_t *kernel)
{
    return weir_plan_call_varies(call) || call->plan->has_doorbell
               ? weir_plan_launch_varying(call, queue, *kernel)
               : weir_occupancy_launch(call->plan->gpu, queue, kernel);
}

static weir_status_t launch(const weir_plan_call_t *call, unsigned phases, bool waits_in_stream,
                            weir_queue_t *queue)
{
    const weir_plan_t *plan = call->plan;
    const bool starts = phases & WEIR_PLAN_START;
    const unsigned zcopy_conns =
        phases == WEIR_PLAN_RUN && !weir_plan_call_varies(call) ? plan->zcopy_conns : 0;
    weir_plan_launch_t parameters = {
        .wait_ctx = weir_gpu_wait_ctx(plan->gpu, plan->spin),
        .chunks = zcopy_conns ? plan->zcopy_chunks : plan->device.address,
        .handoffs = plan->handoffs,
        .alert = weir_plan_alert(plan),
        .stream_wait = starts && waits_in_stream ? plan->stream_wait.address : 0,
        .firsts = {0, plan->sends},
        .counts = {starts ? plan->sends : 0,
                   phases & WEIR_PLAN_WAIT ? plan->receives + zcopy_conns : 0},
        .is_large = plan->payloads[0] > MOST_BYTES_FOR_ONE_BLOCK};
    const uint64_t chunks = weir_max(parameters.counts[0], parameters.counts[1]);
    if (!chunks && !parameters.stream_wait)
        return WEIR_OK;
    const unsigned blocks = (unsigned)weir_clamp(chunks, 1, plan->most_blocks);
    const weir_kernel_t kernel = {
        &functions[MOVER],  blocks,
        WEIR_BLOCK_THREADS, &parameters,
        sizeof parameters,  blocks == 1 ? WEIR_NEXT_ONE_BLOCK : WEIR_NEXT_ANY};
    parameters.is_followed = blocks > 1 && needs_two_launches(plan, phases, waits_in_stream);
    WEIR_TRY(launch_mover(call, queue, &kernel));
    if (!parameters.is_followed)
        return WEIR_OK;
    parameters.is_followed = false;
    parameters.resumes = true;
    parameters.stream_wait = 0;
    return launch_mover(call, queue, &kernel);
}

static weir_status_t enqueue_movers(const weir_plan_call_t *call, bool waits_in_stream,
                                    weir_queue_t *queue)
{
    const weir_plan_t *plan = call->plan;
    const bool may_overlap = call->binding.count ? call->binding.may_overlap : plan->may_overlap;
    if (call->phases == WEIR_PLAN_START || (!waits_in_stream && !may_overlap))
        return launch(call, call->phases, waits_in_stream, queue);
    if (call->phases & WEIR_PLAN_START)
        WEIR_TRY(launch(call, WEIR_PLAN_START, waits_in_stream, queue));
    if (waits_in_stream)
        WEIR_TRY(weir_stream_wait_enqueue(&plan->stream_wait, queue));
    return launch(call, WEIR_PLAN_WAIT, waits_in_stream, queue);
}

static weir_status_t enqueue_kernels(const weir_plan_call_t *call, bool waits_in_stream,
                                     weir_queue_t *queue)
{
    WEIR_TRY(enqueue_movers(call, waits_in_stream, queue));
    return (call->phases & WEIR_PLAN_WAIT) && call->plan->combining.units
               ? weir_plan_launch_combining(call, queue)
               : WEIR_OK;
}

static weir_status_t launch_request(const weir_plan_call_t *call, weir_stream_t *stream)
{
    weir_plan_t *plan = call->plan;
    weir_gpu_t *gpu = stream->gpu;
    weir_plan_proxy_launch_t parameters = {
        .wait_ctx =
            weir_gpu_wait_ctx(gpu, weir_gpu_spin_words(gpu, plan->child.comm->abort_word, 0)),
        .call = (uintptr_t)call};
    WEIR_TRY(weir_plan_open_requests(plan, gpu, &parameters.request));
    parameters.alert = weir_gpu_address(gpu, plan->alert.word);
    return weir_occupancy_launch(gpu, &stream->queue,
                                 &(weir_kernel_t){&functions[BY_PROXY], 1, WEIR_WARP_THREADS,
                                                  &parameters, sizeof parameters,
                                                  WEIR_NEXT_ONE_BLOCK});
}

/* The calls ------------------------------------------------------------------------------------ */

static void release(weir_plan_call_t *call)
{
    if (call->is_used_once)
        free(call);
}

static weir_status_t perform(const weir_plan_call_t *call)
{
    weir_plan_t *plan = call->plan;
    weir_status_t status = WEIR_OK;
    if (plan->gpu)
        status = enqueue_kernels(call, plan->waits_in_stream, &plan->queue);
    else
        weir_plan_perform_on_cpu(call);
    if (plan->gpu && status == WEIR_OK)
        status = plan->queue.ops->sync(&plan->queue);
    if (plan->has_integers) {
        weir_progress_lock();
        weir_plan_check_for_fault(plan);
        weir_progress_unlock();
    }
    return status;
}

static const char *const phase_names[] = {[WEIR_PLAN_START] = "weir_plan_start",
                                          [WEIR_PLAN_WAIT] = "weir_plan_wait",
                                          [WEIR_PLAN_RUN] = "weir_plan_run"};

static void call_back_on_host_stream(void *arg)
{
    weir_plan_call_t *call = arg;
    weir_plan_t *plan = call->plan;
    WEIR_NVTX_RANGE("proxy %s plan=%s", phase_names[call->phases], plan->name);
    const weir_status_t status = perform(call);
    release(call);
    weir_child_end_callback(&plan->child, status);
}

/* A graph may replay this callback, so it is not counted among the child's pending ones. */
static void call_back_on_cuda_stream(void *arg)
{
    weir_plan_call_t *call = arg;
    weir_plan_t *plan = call->plan;
    WEIR_NVTX_RANGE("proxy %s plan=%s", phase_names[call->phases], plan->name);
    weir_child_check(&plan->child, perform(call));
    release(call);
    plan->host_functions--;
}

/* The call is performed later, by a CPU. */
static weir_status_t defer(const weir_plan_call_t *call, weir_stream_t *stream, bool is_capturing,
                           bool takes_only_kernels)
{
    weir_queue_t *queue = &stream->queue;
    weir_plan_call_t *kept = NULL;
    WEIR_TRY(weir_plan_keep_call(call, queue, is_capturing, &kept));
    if (takes_only_kernels)
        return launch_request(kept, stream);
    call->plan->host_functions += stream->gpu != NULL;
    const weir_status_t status =
        stream->gpu ? queue->ops->call(queue, call_back_on_cuda_stream, kept)
                    : weir_child_defer(&call->plan->child, queue, call_back_on_host_stream, kept);
    if (status != WEIR_OK)
        release(kept);
    return status;
}

static weir_status_t admit(const char *function, weir_plan_t *plan, unsigned phases,
                           weir_stream_t *stream, bool is_capturing)
{
    WEIR_TRY(weir_plan_check_ordinary(function, plan));
    WEIR_TRY(weir_error_raise(&plan->child.comm->failure));
    const bool starts = phases & WEIR_PLAN_START;
    if (starts == plan->is_started && !plan->is_exported)
        return weir_fail(WEIR_ERR_STATE, "%s: the plan has %s", function,
                         starts ? "been started, and not awaited" : "not been started");
    WEIR_TRY(weir_child_use_stream(&plan->child, stream));
    plan->is_started = phases == WEIR_PLAN_START && !plan->is_exported;
    plan->stream_gpus |= weir_gpu_set_of(stream ? stream->gpu : NULL);
    if (starts && !is_capturing)
        weir_plan_expect_round(plan);
    if (is_capturing && plan->gpu && (plan->spans_nodes || plan->waits_in_stream))
        weir_plan_add_alert(plan);
    return WEIR_OK;
}

static weir_status_t enqueue(weir_plan_t *plan, unsigned phases, weir_stream_t *stream,
                             bool is_capturing)
{
    if (!plan->sends && !plan->receives)
        return WEIR_OK;
    weir_plan_call_t call = {.plan = plan, .phases = phases, .binding = plan->binding};
    if (!stream)
        return perform(&call);
    if (!stream->gpu)
        return defer(&call, stream, false, false);
    const bool takes_only_kernels = is_capturing && (plan->waits_in_stream || !plan->gpu) &&
                                    stream->queue.ops->captures_body(&stream->queue);
    const bool waits_in_stream = plan->waits_in_stream && !takes_only_kernels;
    if (is_capturing &&
        (plan->spans_nodes || waits_in_stream || (takes_only_kernels && !plan->gpu)))
        WEIR_TRY(weir_progress_stay_up_for_capture(&stream->queue));
    return plan->gpu ? enqueue_kernels(&call, waits_in_stream, &stream->queue)
                     : defer(&call, stream, is_capturing, takes_only_kernels);
}

weir_sample_t weir_plan_sample(const char *function, const weir_plan_t *plan, bool starts,
                               weir_timed_call_t *call)
{
    weir_sample_t sample = {.operation = function};
    for (size_t i = 0; starts && i < plan->conn_count && plan->conns[i].sends; i++) {
        const weir_plan_conn_t *conn = &plan->conns[i];
        sample = (weir_sample_t){function, "Weir", plan->conns[0].memory_kind,
                                 sample.bytes + conn->payload, 0};
        weir_timed_call_add_traffic(
            call, (weir_traffic_t){conn->shape_count, conn->payload,
                                   plan->child.comm->members[conn->peer].world_rank});
    }
    return sample;
}

static weir_status_t enqueue_timed(const char *function, weir_plan_t *plan, unsigned phases,
                                   weir_stream_t *stream, uint64_t began)
{
    weir_timed_call_t call = weir_timed_call(began, plan, plan->name, stream);
    weir_timed_call_begin(&call, weir_plan_sample(function, plan, phases & WEIR_PLAN_START, &call));
    return weir_timed_call_end(&call, enqueue(plan, phases, stream, call.is_captured));
}

static weir_status_t run(const char *function, weir_plan_t *plan, unsigned phases,
                         weir_stream_t *stream)
{
    const uint64_t began = weir_profile_clock();
    if (!plan)
        return weir_fail(WEIR_ERR_ARGUMENT, "%s: plan is NULL", function);
    WEIR_NVTX_RANGE("%s bytes=%" PRIu64 " plan=%s", function, plan->payloads[0], plan->name);
    WEIR_TRY(weir_check_not_finalized(function));
    WEIR_TRY(weir_stream_check_capturable(function, stream, &stream));
    if (stream && stream->gpu && plan->gpu && stream->gpu != plan->gpu)
        return weir_fail(WEIR_ERR_ARGUMENT,
                         "%s: stream belongs to another CUDA context than the plan's buffers",
                         function);
    uint64_t capture = 0;
    WEIR_TRY(weir_stream_get_capture(stream, &capture));
    const bool is_capturing = stream && capture;
    if (is_capturing && plan->sends + plan->receives)
        WEIR_TRY(weir_occupancy_capture(function, stream->gpu, &stream->queue, capture, true,
                                        &plan->child.captured));
    weir_progress_lock();
    weir_status_t status = admit(function, plan, phases, stream, is_capturing);
    weir_progress_unlock();
    WEIR_TRY(status);
    status = began ? enqueue_timed(function, plan, phases, stream, began)
                   : enqueue(plan, phases, stream, is_capturing);
    WEIR_TRY(weir_child_check(&plan->child, status));
    return !stream && weir_comm_is_aborted(plan->child.comm) ? weir_child_failure(&plan->child)
                                                             : WEIR_OK;
}

weir_status_t weir_plan_start(weir_plan_t *plan, weir_stream_t *stream)
{
    return run(__func__, plan, WEIR_PLAN_START, stream);
}

weir_status_t weir_plan_wait(weir_plan_t *plan, weir_stream_t *stream)
{
    return run(__func__, plan, WEIR_PLAN_WAIT, stream);
}

weir_status_t weir_plan_run(weir_plan_t *plan, weir_stream_t *stream)
{
    return run(__func__, plan, WEIR_PLAN_RUN, stream);
}
