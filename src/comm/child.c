#include "comm/child.h"

#include "base/hash.h"
#include "base/table.h"
#include "comm/timer.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    weir_link_t link;
    uint32_t am_id;
    int source;
    size_t bytes;
    uint64_t text[];
} early_am_t;

typedef struct {
    weir_link_t link;
    weir_stream_t *stream;
} use_t;

/* Each collective call and each child's AM looks a child up, among any number of idle ones. */
static weir_table_t children;

static uint64_t hash_of(const weir_comm_t *internal, uint32_t am_id)
{
    return weir_hash_word(weir_hash_word(0, internal->context), am_id);
}

static uint64_t hash_of_child(weir_link_t *link)
{
    const weir_comm_child_t *child = weir_container_of(link, weir_comm_child_t, table_link);
    return hash_of(child->comm, child->am_id);
}

static weir_comm_child_t *child_at(weir_link_t *link)
{
    return weir_container_of(link, weir_comm_child_t, link);
}

void weir_child_attach(weir_comm_child_t *child, weir_comm_t *internal, uint32_t am_id,
                       const weir_child_ops_t *ops)
{
    *child = (weir_comm_child_t){.ops = ops, .comm = internal, .am_id = am_id};
    weir_list_append(&internal->children, &child->link);
    weir_table_add(&children, &child->table_link, hash_of(internal, am_id), hash_of_child);
    weir_list_for_each (link, &internal->early_ams) {
        early_am_t *am = weir_container_of(link, early_am_t, link);
        if (am->am_id != am_id)
            continue;
        ops->receive_am(child, am->source, am->text, am->bytes);
        weir_list_remove(link);
        free(am);
    }
    if (!weir_comm_is_open(internal) && ops->abort)
        ops->abort(child);
}

static use_t *use_at(weir_link_t *link)
{
    return weir_container_of(link, use_t, link);
}

static void end_use(weir_link_t *link)
{
    weir_list_remove(link);
    weir_stream_release(use_at(link)->stream);
    free(use_at(link));
}

void weir_child_detach(weir_comm_child_t *child)
{
    weir_list_remove(&child->link);
    if (weir_link_is_listed(&child->table_link))
        weir_table_remove(&children, &child->table_link);
    weir_timers_release(&child->timers);
    weir_occupancy_forget(&child->captured);
    weir_list_for_each (link, &child->streams)
        end_use(link);
}

weir_status_t weir_child_use_stream(weir_comm_child_t *child, weir_stream_t *stream)
{
    if (!stream)
        return WEIR_OK;
    weir_list_for_each (link, &child->streams)
        if (use_at(link)->stream == stream)
            return WEIR_OK;
    use_t *use = malloc(sizeof *use);
    if (!use)
        return weir_fail_memory("a stream");
    use->stream = stream;
    stream->holders++;
    weir_list_append(&child->streams, &use->link);
    weir_list_for_each (link, &child->streams)
        if (use_at(link)->stream->is_destroyed)
            end_use(link);
    return WEIR_OK;
}

weir_status_t weir_child_check(const weir_comm_child_t *child, weir_status_t status)
{
    return status == WEIR_OK ? status : weir_comm_give_up(child->comm, status);
}

weir_status_t weir_child_failure(const weir_comm_child_t *child)
{
    weir_progress_lock();
    weir_status_t status = weir_error_raise(&child->comm->failure);
    weir_progress_unlock();
    return status;
}

weir_status_t weir_child_defer(weir_comm_child_t *child, weir_queue_t *queue, void (*fn)(void *),
                               void *arg)
{
    weir_progress_lock();
    child->callbacks++;
    weir_progress_unlock();
    weir_status_t status = queue->ops->call(queue, fn, arg);
    if (status != WEIR_OK)
        weir_child_end_callback(child, status);
    return status;
}

void weir_child_end_callback(weir_comm_child_t *child, weir_status_t outcome)
{
    weir_child_check(child, outcome);
    weir_progress_lock();
    child->callbacks--;
    weir_progress_unlock();
}

static bool has_no_callbacks(void *child)
{
    return ((const weir_comm_child_t *)child)->callbacks == 0;
}

void weir_child_await_callbacks(weir_comm_child_t *child)
{
    weir_progress_wait(has_no_callbacks, child);
}

weir_comm_child_t *weir_child_of(const weir_comm_t *internal, uint32_t am_id)
{
    weir_list_for_each (link, weir_table_chain(&children, hash_of(internal, am_id))) {
        weir_comm_child_t *child = weir_container_of(link, weir_comm_child_t, table_link);
        if (child->comm == internal && child->am_id == am_id)
            return child;
    }
    return NULL;
}

void weir_child_send(const weir_comm_child_t *child, int to, const void *text, size_t bytes)
{
    weir_wire_t head = weir_wire_head(child->comm, to, WEIR_WIRE_CHILD, (int)child->am_id);
    weir_comm_tell(child->comm, to, &head, sizeof head, text, bytes);
}

void weir_child_deliver(weir_comm_t *comm, const weir_wire_t *head, size_t bytes)
{
    weir_comm_child_t *child = weir_child_of(comm, (uint32_t)head->tag);
    if (child) {
        child->ops->receive_am(child, head->source, head + 1, bytes);
        return;
    }
    early_am_t *am = malloc(sizeof *am + bytes);
    if (!am) {
        weir_comm_fail(comm, weir_fail_memory("an incoming message"));
        return;
    }
    *am = (early_am_t){.am_id = (uint32_t)head->tag, .source = head->source, .bytes = bytes};
    memcpy(am->text, head + 1, bytes);
    weir_list_append(&comm->early_ams, &am->link);
}

void weir_children_abort(weir_comm_t *comm)
{
    weir_list_for_each (link, &comm->children) {
        weir_comm_child_t *child = child_at(link);
        weir_list_for_each (use, &child->streams)
            weir_error_keep(&use_at(use)->stream->late_error, weir_error_raise(&comm->failure));
        if (child->ops->abort)
            child->ops->abort(child);
    }
}

bool weir_children_are_sending(const weir_comm_t *comm)
{
    weir_list_for_each (link, &comm->children)
        if (child_at(link)->ops->is_sending && child_at(link)->ops->is_sending(child_at(link)))
            return true;
    return false;
}

void weir_children_drain(weir_comm_t *comm)
{
    weir_list_for_each (link, &comm->children)
        if (child_at(link)->ops->drain)
            child_at(link)->ops->drain(child_at(link));
}

void weir_children_retire(weir_comm_t *comm)
{
    weir_list_for_each (link, &comm->children) {
        weir_child_detach(child_at(link));
        if (child_at(link)->ops->retire)
            child_at(link)->ops->retire(child_at(link));
    }
    for (weir_link_t *link; (link = weir_list_pop(&comm->early_ams));)
        free(weir_container_of(link, early_am_t, link));
}
