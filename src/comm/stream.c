#include "comm/stream.h"

#include "base/settings.h"
#include "comm/comm.h"
#include "gpu/occupancy.h"
#include "profile/nvtx.h"
#include "profile/profile.h"

#include <stdlib.h>

static bool poll_triggers(weir_progress_cb_t *cb)
{
    weir_stream_t *stream = weir_container_of(cb, weir_stream_t, trigger_cb);
    weir_list_for_each (link, &stream->triggers) {
        weir_trigger_t *trigger = weir_container_of(link, weir_trigger_t, link);
        if (weir_op_slot_is_triggered(weir_own_process(), trigger->handle))
            weir_stream_drop_trigger(trigger);
        else if (!stream->queue.is_per_thread)
            break;
    }
    if (weir_list_is_empty(&stream->triggers)) {
        weir_list_remove(&cb->link);
        weir_stream_release(stream);
    }
    return false;
}

void weir_stream_add_trigger(weir_stream_t *stream, weir_trigger_t *trigger)
{
    stream->holders += !weir_link_is_listed(&stream->trigger_cb.link);
    weir_list_append(&stream->triggers, &trigger->link);
    weir_progress_cb_add(&stream->trigger_cb);
}

void weir_stream_drop_trigger(weir_trigger_t *trigger)
{
    if (!weir_link_is_listed(&trigger->link))
        return;
    weir_list_remove(&trigger->link);
    trigger->on_triggered(trigger);
}

void weir_stream_release(weir_stream_t *stream)
{
    if (--stream->holders)
        return;
    if (stream->gpu) /* this late, as kernels may outlast weir_stream_destroy */
        weir_occupancy_leave(stream->gpu, &stream->queue);
    pthread_mutex_destroy(&stream->calls);
    free(stream);
}

static weir_status_t adopt_queue(weir_queue_t *queue, weir_stream_t **stream)
{
    static atomic_uint last_id;
    weir_gpu_t *gpu = NULL;
    weir_status_t status = queue->device ? weir_gpu_open(queue->device, &gpu) : WEIR_OK;
    *stream = status == WEIR_OK ? calloc(1, sizeof **stream) : NULL;
    if (!*stream) {
        queue->ops->destroy(queue);
        return status == WEIR_OK ? weir_fail_memory("a stream") : status;
    }
    **stream = (weir_stream_t){.queue = *queue,
                               .gpu = gpu,
                               .id = queue->is_per_thread ? 0 : ++last_id,
                               .wrapped_on = gpu,
                               .holders = 1,
                               .trigger_cb.poll = poll_triggers};
    (*stream)->queue.is_programs = true;
    if (gpu)
        gpu->has_streams = true;
    pthread_mutex_init(&(*stream)->calls, NULL);
    return WEIR_OK;
}

weir_status_t weir_stream_from_cuda(struct CUstream_st *cuda, weir_stream_t **stream)
{
    WEIR_REQUIRE_POINTER(stream);
    *stream = NULL;
    WEIR_TRY(weir_check_not_finalized(__func__));
    WEIR_TRY(weir_gpu_prepare());
    const weir_device_ops_t *ops = weir_accelerator() ? weir_accelerator() : weir_cuda_ops();
    if (!ops)
        return weir_fail(WEIR_ERR_UNSUPPORTED, "%s: %s", __func__, weir_last_error());
    weir_queue_t queue;
    WEIR_TRY(ops->wrap_queue(cuda, &queue));
    return adopt_queue(&queue, stream);
}

weir_status_t weir_stream_create_host(weir_stream_t **stream)
{
    WEIR_REQUIRE_POINTER(stream);
    *stream = NULL;
    WEIR_TRY(weir_check_not_finalized(__func__));
    WEIR_TRY(weir_gpu_prepare());
    weir_queue_t queue;
    WEIR_TRY(weir_host_queue_create(&queue));
    return adopt_queue(&queue, stream);
}

static weir_stream_t *find_current(weir_stream_t *stream)
{
    while (stream && !stream->queue.ops->is_current(&stream->queue))
        stream = stream->next;
    return stream;
}

static weir_status_t find_or_add_current(weir_stream_t *head, weir_stream_t **current)
{
    *current = find_current(head);
    if (*current)
        return WEIR_OK;
    WEIR_TRY(weir_stream_from_cuda(head->queue.handle, current));
    (*current)->wrapped_on = head->gpu;
    (*current)->next = head->next;
    head->next = *current;
    return WEIR_OK;
}

weir_status_t weir_stream_resolve(weir_stream_t *stream, weir_stream_t **actual)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    *actual = stream == WEIR_NOW ? NULL : stream;
    if (!*actual || !stream->queue.is_default)
        return WEIR_OK;
    *actual = find_current(stream);
    if (*actual)
        return WEIR_OK;
    pthread_mutex_lock(&mutex);
    const weir_status_t status = find_or_add_current(stream, actual);
    pthread_mutex_unlock(&mutex);
    return status;
}

weir_status_t weir_stream_check_capturable(const char *function, weir_stream_t *stream,
                                           weir_stream_t **actual)
{
    if (!stream)
        return weir_fail(
            WEIR_ERR_ARGUMENT,
            "%s: stream is NULL; pass WEIR_NOW to act at once, or wrap CUDA's stream 0 "
            "with weir_stream_from_cuda",
            function);
    if (stream != WEIR_NOW && stream->gpu && weir_settings.cuda_aware_mpi)
        return weir_fail(WEIR_ERR_UNSUPPORTED,
                         "%s: stream is a CUDA stream, but WEIR_CUDA_AWARE_MPI=1 is for WEIR_NOW "
                         "alone: the MPI's CUDA calls could block behind a waiting stream",
                         function);
    return weir_stream_resolve(stream, actual);
}

weir_status_t weir_stream_check_cuda(const char *function, weir_stream_t *stream,
                                     weir_stream_t **actual)
{
    WEIR_TRY(weir_stream_check_capturable(function, stream, actual));
    if (!*actual || !(*actual)->gpu)
        return weir_fail(WEIR_ERR_ARGUMENT, "%s: stream is not a CUDA stream", function);
    return WEIR_OK;
}

weir_status_t weir_stream_get_capture(weir_stream_t *stream, uint64_t *capture)
{
    *capture = 0;
    return stream && stream->gpu ? stream->queue.ops->get_capture(&stream->queue, capture)
                                 : WEIR_OK;
}

weir_status_t weir_stream_check(const char *function, weir_stream_t *stream, weir_stream_t **actual)
{
    WEIR_TRY(weir_stream_check_capturable(function, stream, actual));
    uint64_t capture = 0;
    WEIR_TRY(weir_stream_get_capture(*actual, &capture));
    if (capture)
        return weir_fail(WEIR_ERR_UNSUPPORTED,
                         "%s: stream is being captured, and a message is matched only once; "
                         "use a plan (weir_plan_create), or enqueue it outside the graph",
                         function);
    return WEIR_OK;
}

/* A program that wraps stream 0 once for each GPU means the stream of the buffer's GPU, and one
 * that thinks as CUDA does means that of the current GPU. A guess could race. */
static weir_status_t check_unambiguous(const char *function, const weir_stream_t *stream,
                                       const char *name, const weir_memory_t *memory)
{
    const int wrapped_on = stream->wrapped_on->device->ordinal;
    const int current = stream->gpu->device->ordinal;
    if (memory->ordinal != wrapped_on || wrapped_on == current)
        return WEIR_OK;
    return weir_fail(WEIR_ERR_ARGUMENT,
                     "%s: %s is on GPU %d, where stream was wrapped, but a default stream belongs "
                     "to the current GPU, %d; call cudaSetDevice(%d) first, or create a stream",
                     function, name, wrapped_on, current, wrapped_on);
}

weir_status_t weir_stream_check_buffer(const char *function, weir_stream_t *stream,
                                       const char *name, const void *buffer, size_t bytes,
                                       weir_memory_t *memory)
{
    WEIR_TRY(weir_buffer_check(function, name, buffer, bytes, memory));
    WEIR_TRY(weir_stream_resolve(stream, &stream));
    if (!bytes || !stream || !stream->gpu)
        return WEIR_OK;
    if (memory->kind == WEIR_MEMORY_DEVICE)
        return check_unambiguous(function, stream, name, memory);
    uint64_t capture = 0;
    if (memory->kind == WEIR_MEMORY_PAGEABLE)
        WEIR_TRY(weir_stream_get_capture(stream, &capture));
    return capture ? weir_buffer_check_captured(function, name, buffer, stream->gpu->device, memory)
                   : WEIR_OK;
}

weir_status_t weir_stream_call(weir_stream_t *stream, void (*fn)(void *), void *arg)
{
    WEIR_REQUIRE_POINTER(stream);
    WEIR_REQUIRE_POINTER(fn);
    WEIR_TRY(weir_check_not_finalized(__func__));
    WEIR_TRY(weir_stream_resolve(stream, &stream));
    if (stream)
        return stream->queue.ops->call(&stream->queue, fn, arg);
    fn(arg);
    return WEIR_OK;
}

/* A default stream is awaited on each device on which its handle has been used. */
weir_status_t weir_stream_sync(weir_stream_t *stream)
{
    WEIR_REQUIRE_POINTER(stream);
    WEIR_TRY(weir_check_not_finalized(__func__));
    if (stream == WEIR_NOW)
        return WEIR_OK;
    const uint64_t began = weir_profile_clock();
    WEIR_NVTX_RANGE("%s", __func__);
    weir_stream_t *current = NULL;
    WEIR_TRY(weir_stream_resolve(stream, &current));
    for (weir_stream_t *each = stream; each; each = each->next)
        WEIR_TRY(each->queue.ops->sync(&each->queue));
    weir_progress_lock();
    weir_progress_poll();
    weir_status_t status = WEIR_OK;
    for (weir_stream_t *each = stream; each && status == WEIR_OK; each = each->next)
        status = weir_error_take(&each->late_error);
    weir_progress_unlock();
    weir_profile_count_since(began, (weir_sample_t){.operation = __func__});
    return status;
}

static void destroy(weir_stream_t *stream)
{
    stream->queue.ops->destroy(&stream->queue);
    weir_progress_lock();
    weir_progress_poll();
    stream->is_destroyed = true;
    weir_stream_release(stream);
    weir_progress_unlock();
}

weir_status_t weir_stream_destroy(weir_stream_t *stream)
{
    WEIR_REQUIRE_POINTER(stream);
    for (weir_stream_t *next = NULL; stream && stream != WEIR_NOW; stream = next) {
        next = stream->next;
        destroy(stream);
    }
    return WEIR_OK;
}
