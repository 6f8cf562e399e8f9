/* The life of branches. CUDA says when a graph and its copies are gone, in a thread of its own. */
#include "p2p/graph/branch.h"

#include "gpu/kernel/block.h"

#include <stdlib.h>

static weir_graphs_t all_graphs[WEIR_MOST_GPUS];

/* Calls that no capture has awaited. The program may still pass their handles. */
static weir_link_t orphans;

static weir_branch_t *branch_at(weir_link_t *link)
{
    return weir_container_of(link, weir_branch_t, link);
}

static weir_captured_call_t *call_at(weir_link_t *link)
{
    return weir_container_of(link, weir_captured_call_t, link);
}

#define FOR_EACH_GPU(graphs)                                                                       \
    for (weir_graphs_t * (graphs) = all_graphs; (graphs) < all_graphs + WEIR_MOST_GPUS; (graphs)++)

/* Ending --------------------------------------------------------------------------------------- */

static void stop_serving(weir_branch_t *branch)
{
    weir_store(&weir_branch_page(branch)->is_closed, 1);
    weir_store(&weir_branch_page(branch)->answer, WEIR_NO_WORKS);
    weir_branch_drop_cmds(branch);
    weir_list_remove(&branch->link);
    weir_list_remove(&branch->cb.link);
    weir_progress_set_busy_poll(&branch->wants_busy_poll, false);
    weir_op_slots_unreserve(branch->op_slots);
    branch->op_slots = 0;
    weir_list_for_each (link, &branch->calls) { /* a replay may have been cut short by a fault */
        weir_request_t *request = call_at(link)->request;
        call_at(link)->request = NULL;
        if (request && request->is_unawaited)
            weir_request_mark_awaited(request, NULL);
        if (request)
            weir_request_release(request);
    }
}

static void destroy(weir_branch_t *branch)
{
    stop_serving(branch);
    for (weir_link_t *link; (link = weir_list_pop(&branch->cmds));)
        free(weir_container_of(link, weir_graph_cmd_t, link));
    for (weir_link_t *link; (link = weir_list_pop(&branch->calls));) {
        call_at(link)->branch = NULL;
        if (call_at(link)->model.is_unawaited)
            weir_list_append(&orphans, link);
        else
            free(call_at(link));
    }
    weir_occupancy_forget(&branch->waits);
    weir_stream_release(branch->stream);
    branch->graphs->is_taken[branch->index] = false;
    free(branch);
}

static void note_gone(void *arg)
{
    weir_branch_t *branch = arg;
    weir_graphs_t *graphs = branch->graphs;
    branch->is_gone = true;
    graphs->has_gone_branch = true;
}

static void take_gone(weir_link_t *branches, weir_link_t *gone)
{
    weir_list_for_each (link, branches) {
        if (!branch_at(link)->is_gone || branch_at(link)->is_in_call)
            continue;
        weir_list_remove(link);
        weir_list_append(gone, link);
    }
}

/* A gone branch may have left commands in the FIFO, so those are served first. */
static void destroy_gone(weir_graphs_t *graphs)
{
    weir_link_t gone = {0};
    if (!graphs->has_gone_branch || !atomic_exchange(&graphs->has_gone_branch, false))
        return;
    take_gone(&graphs->open, &gone);
    take_gone(&graphs->closed, &gone);
    weir_graphs_serve(graphs);
    for (weir_link_t *link; (link = weir_list_pop(&gone));)
        destroy(branch_at(link));
    if (weir_list_is_empty(&graphs->open) && weir_list_is_empty(&graphs->closed))
        weir_list_remove(&graphs->cb.link);
}

static void report_launch_of_closed(const weir_branch_t *branch)
{
    uint64_t *word = &weir_branch_page(branch)->was_launched_closed;
    if (weir_load(word) && __atomic_exchange_n(word, 0, __ATOMIC_RELAXED))
        weir_error_keep(&branch->stream->late_error,
                        weir_fail(WEIR_ERR_STATE, "a graph was launched after the communicator of "
                                                  "its messages was destroyed"));
}

static bool poll_graphs(weir_progress_cb_t *cb)
{
    weir_graphs_t *graphs = weir_container_of(cb, weir_graphs_t, cb);
    const bool moved = weir_graphs_serve(graphs);
    weir_list_for_each (link, &graphs->closed)
        report_launch_of_closed(branch_at(link));
    destroy_gone(graphs);
    return moved;
}

static bool is_of(const weir_captured_call_t *call, const weir_comm_t *comm)
{
    return !comm || call->model.comm == comm->paired;
}

static bool has_calls_of(const weir_branch_t *branch, const weir_comm_t *comm)
{
    weir_list_for_each (link, &branch->calls)
        if (is_of(call_at(link), comm))
            return true;
    return !comm;
}

static void close_branch(weir_branch_t *branch)
{
    stop_serving(branch);
    weir_list_append(&branch->graphs->closed, &branch->link);
}

/* The handles of a communicator's requests end with it. */
static void forget_handles(const weir_comm_t *comm)
{
    FOR_EACH_GPU (graphs)
        weir_list_for_each (branch, &graphs->closed)
            weir_list_for_each (link, &branch_at(branch)->calls)
                call_at(link)->model.is_unawaited &= !is_of(call_at(link), comm);
    weir_list_for_each (link, &orphans) {
        if (!is_of(call_at(link), comm))
            continue;
        weir_list_remove(link);
        free(call_at(link));
    }
}

void weir_graphs_close(const weir_comm_t *comm)
{
    weir_gpu_set_t gpus = 0;
    FOR_EACH_GPU (graphs)
        weir_list_for_each (link, &graphs->open)
            if (!branch_at(link)->is_gone && has_calls_of(branch_at(link), comm))
                gpus |= weir_gpu_set_of(graphs->gpu);
    if (gpus) {
        weir_progress_unlock();
        weir_gpus_sync(gpus);
        weir_progress_lock();
    }
    FOR_EACH_GPU (graphs) {
        if (!weir_list_is_empty(&graphs->open))
            weir_graphs_serve(graphs);
        weir_list_remove(&graphs->mapping.link);
        weir_list_for_each (link, &graphs->open)
            if (has_calls_of(branch_at(link), comm))
                close_branch(branch_at(link));
    }
    forget_handles(comm);
}

bool weir_graphs_have_call(const weir_comm_t *comm, bool sends, int peer, int tag)
{
    FOR_EACH_GPU (graphs)
        weir_list_for_each (branch, &graphs->open)
            weir_list_for_each (link, &branch_at(branch)->calls) {
                const weir_request_t *model = &call_at(link)->model;
                if (model->comm == comm && model->sends == sends && model->peer == peer &&
                    model->tag == tag)
                    return true;
            }
    return false;
}

/* Beginning ------------------------------------------------------------------------------------ */

/* Without the progress lock. */
static weir_status_t open_page(weir_graphs_t *graphs, const weir_gpu_t *gpu)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    weir_status_t status = WEIR_OK;
    pthread_mutex_lock(&mutex);
    if (!graphs->page.at) {
        status = weir_host_area_create(sizeof(weir_graph_page_t), gpu->device, &graphs->page);
        weir_host_area_seal(&graphs->page);
    }
    pthread_mutex_unlock(&mutex);
    return status;
}

/* A reset has ended the GPU's graphs, and its kernels number their commands from 0 again. */
static void follow_reset(weir_graphs_t *graphs, const weir_gpu_t *gpu)
{
    if (graphs->resets == gpu->device->resets)
        return;
    graphs->resets = gpu->device->resets;
    weir_list_for_each (link, &graphs->open)
        close_branch(branch_at(link));
    memset(weir_graphs_page(graphs), 0, offsetof(weir_graph_page_t, branches));
}

/* Weir cannot see a launch coming, so the progress thread polls while the branch is open. */
static weir_status_t add_branch(const char *function, weir_stream_t *stream, uint64_t capture,
                                weir_branch_t **made)
{
    weir_graphs_t *graphs = &all_graphs[stream->gpu->index];
    const bool *vacant = memchr(graphs->is_taken, false, sizeof graphs->is_taken);
    if (!vacant)
        return weir_fail(WEIR_ERR_LIMIT, "%s: too many graphs have messages; destroy some",
                         function);
    weir_branch_t *branch = *made = malloc(sizeof *branch);
    if (!branch)
        return weir_fail_memory("a graph");
    *branch = (weir_branch_t){.graphs = graphs,
                              .index = (unsigned)(vacant - graphs->is_taken),
                              .stream = stream,
                              .capture = capture,
                              .thread = pthread_self(),
                              .is_in_call = true};
    weir_branch_page_t *page = weir_branch_page(branch);
    page->is_closed = page->was_launched_closed = 0;
    branch->answer = (weir_stream_wait_t){.gpu = stream->gpu,
                                          .word = &page->answer,
                                          .address = weir_graphs_address(graphs, &page->answer)};
    stream->holders++;
    graphs->gpu = stream->gpu;
    graphs->is_taken[branch->index] = true;
    graphs->cb.poll = poll_graphs;
    if (!weir_link_is_listed(&graphs->cb.link))
        weir_progress_cb_add_passive(&graphs->cb);
    weir_list_append(&graphs->open, &branch->link);
    weir_progress_set_busy_poll(&branch->wants_busy_poll, true);
    return WEIR_OK;
}

/* Without the progress lock. After a failure the branch counts as gone. */
static weir_status_t tie_to_graph(const char *function, weir_branch_t *branch)
{
    weir_queue_t *queue = &branch->stream->queue;
    const weir_status_t status = weir_occupancy_capture(function, branch->stream->gpu, queue,
                                                        branch->capture, false, &branch->waits);
    if (status == WEIR_OK)
        return queue->ops->call_after_graph(queue, note_gone, branch);
    note_gone(branch);
    return status;
}

static weir_status_t make_branch(const char *function, weir_stream_t *stream, uint64_t capture,
                                 weir_branch_t **branch)
{
    weir_graphs_t *graphs = &all_graphs[stream->gpu->index];
    weir_progress_unlock();
    weir_status_t status = open_page(graphs, stream->gpu);
    weir_progress_lock();
    WEIR_TRY(status);
    follow_reset(graphs, stream->gpu);
    destroy_gone(graphs);
    WEIR_TRY(add_branch(function, stream, capture, branch));
    weir_progress_unlock();
    status = tie_to_graph(function, *branch);
    weir_progress_lock();
    if (status != WEIR_OK)
        weir_branch_leave(*branch);
    return status;
}

weir_status_t weir_branch_enter(const char *function, weir_stream_t *stream, uint64_t capture,
                                weir_branch_t **branch)
{
    weir_list_for_each (link, &all_graphs[stream->gpu->index].open) {
        *branch = branch_at(link);
        if ((*branch)->stream != stream || (*branch)->capture != capture || (*branch)->is_gone ||
            (stream->queue.is_per_thread && !pthread_equal((*branch)->thread, pthread_self())))
            continue;
        (*branch)->is_in_call = true;
        return WEIR_OK;
    }
    return make_branch(function, stream, capture, branch);
}

void weir_branch_leave(weir_branch_t *branch)
{
    branch->is_in_call = false;
    if (branch->is_gone)
        branch->graphs->has_gone_branch = true;
}
