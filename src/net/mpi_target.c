/* The MPI transport's regions, and the accesses that peers make to them. */
#include "net/mpi_net.h"

#include <stdlib.h>
#include <string.h>

/* Regions -------------------------------------------------------------------------------------- */

static transfer_t *transfer_at(weir_link_t *link)
{
    return weir_container_of(link, transfer_t, link);
}

static weir_link_t *bucket_of(mpi_net_t *self, uint64_t id)
{
    return &self->regions[id % self->tags % REGION_BUCKETS];
}

/* The region that has the same tag as one with this id. */
static region_t *region_with_tag(mpi_net_t *self, uint64_t id)
{
    weir_list_for_each (link, bucket_of(self, id))
        if (weir_container_of(link, region_t, link)->id % self->tags == id % self->tags)
            return weir_container_of(link, region_t, link);
    return NULL;
}

/* NULL unless the bytes lie in a region that is registered. */
static region_t *find_region(mpi_net_t *self, uint64_t id, uint64_t offset, uint64_t bytes)
{
    region_t *region = region_with_tag(self, id);
    return region && region->id == id && !region->is_revoked && offset <= region->bytes &&
                   bytes <= region->bytes - offset
               ? region
               : NULL;
}

weir_status_t weir_mpi_target_register(weir_net_t *net, weir_net_region_t *given)
{
    mpi_net_t *self = as_mpi(net);
    for (uint64_t tried = 0; region_with_tag(self, ++self->last_serial);)
        if (++tried == self->tags)
            return weir_fail(WEIR_ERR_LIMIT,
                             "the MPI's tags allow at most %zu buffers that other nodes write to",
                             (size_t)self->tags);
    region_t *region = malloc(sizeof *region);
    if (!region)
        return weir_fail_memory("a transfer");
    *region = (region_t){.id = self->last_serial,
                         .base = given->base,
                         .bytes = given->bytes,
                         .device = given->device};
    weir_list_append(bucket_of(self, region->id), &region->link);
    given->key = (weir_net_key_t){{region->id, given->device != NULL}};
    given->handle = region;
    return WEIR_OK;
}

static void serve(mpi_net_t *self, endpoint_t *endpoint);

/* Returns whether the MPI has let go of the memory. */
static bool abandon_expected(mpi_net_t *self, transfer_t *put)
{
    const bool is_empty = !put->bytes;
    weir_list_remove(&put->link);
    put->finish = weir_mpi_transfer_finish_op;
    return weir_mpi_transfer_abandon(self, put) || is_empty;
}

/* A region that is given up stays in the table, so that a late put finds no other with its tag. */
bool weir_mpi_target_deregister(weir_net_t *net, weir_net_region_t *given, bool gives_up)
{
    mpi_net_t *self = as_mpi(net);
    region_t *region = given->handle;
    region->is_revoked = true;
    weir_link_t ended = {0};
    weir_list_for_each (link, &region->transfers) {
        transfer_t *transfer = transfer_at(link);
        if (gives_up && transfer->signal && !self->is_draining) {
            given->is_held |= !abandon_expected(self, transfer);
            continue;
        }
        const bool has_let_go =
            !transfer->is_active || weir_mpi_transfer_cancel(self, transfer, gives_up);
        if (!has_let_go && !gives_up)
            continue;
        given->is_held |= !has_let_go && transfer->bytes;
        weir_list_remove(link);
        transfer->region = NULL;
        if (transfer->signal)
            free(transfer);
        else
            weir_list_append(&ended, link);
    }
    /* Serving one origin may free several of them. */
    for (weir_link_t *link; (link = weir_list_pop(&ended));)
        serve(self, &self->endpoints[transfer_at(link)->rank]);
    if (gives_up || !weir_list_is_empty(&region->transfers))
        return gives_up;
    weir_list_remove(&region->link);
    free(region);
    return true;
}

/* The target of an expected put ---------------------------------------------------------------- */

/* Messages may finish in any order, but their signals may not. */
static void finish_expected(mpi_net_t *self, transfer_t *put)
{
    region_t *region = put->region;
    if (region->is_revoked)
        return;
    weir_error_keep(&self->failure, put->status);
    weir_list_for_each (link, &region->transfers) {
        transfer_t *oldest = transfer_at(link);
        if (oldest->is_active || oldest->status != WEIR_OK)
            return;
        __atomic_store_n(oldest->signal, oldest->header.signal_value, __ATOMIC_RELEASE);
        weir_list_remove(link);
        free(oldest);
    }
}

weir_status_t weir_mpi_target_expect(weir_net_t *net, const weir_net_expected_t *put)
{
    mpi_net_t *self = as_mpi(net);
    region_t *region = put->region->handle;
    transfer_t *transfer = malloc(sizeof *transfer);
    if (!transfer)
        return weir_fail_memory("a transfer");
    *transfer = (transfer_t){
        .finish = finish_expected,
        .receives = true,
        .bytes = put->bytes,
        .region = region,
        .rank = put->rank,
        .signal = put->signal,
        .header = {.signal_value = put->value, .tag = tag_of(self, region->id, TAG_EXPECTED)}};
    const weir_status_t status =
        weir_mpi_transfer_start(self, transfer, put->bytes ? region->base + put->offset : NULL,
                                transfer->header.tag, region->device);
    if (status == WEIR_OK)
        weir_list_append(&region->transfers, &transfer->link);
    else
        free(transfer);
    return status;
}

/* The target of any other access --------------------------------------------------------------- */

static bool is_inline(const header_t *header)
{
    return header->tag == TAG_EXPECTED;
}

/* After a failure an earlier put may be missing. */
static void store_signal(mpi_net_t *self, const header_t *header)
{
    const region_t *region =
        find_region(self, header->signal_region, header->signal_offset, header->signal_bytes);
    void *word =
        region && self->failure.status == WEIR_OK ? region->base + header->signal_offset : NULL;
    if (word && header->signal_bytes == sizeof(uint32_t))
        __atomic_store_n((uint32_t *)word, (uint32_t)header->signal_value, __ATOMIC_RELEASE);
    else if (word && header->signal_bytes)
        __atomic_store_n((uint64_t *)word, header->signal_value, __ATOMIC_RELEASE);
}

static void put_inline(mpi_net_t *self, const header_t *header, const void *data)
{
    const region_t *region = find_region(self, header->region, header->offset, header->bytes);
    if (region && header->bytes)
        memcpy(region->base + header->offset, data, header->bytes);
    if (region)
        store_signal(self, header);
}

/* The origin's message must end even if the region is gone. Then a get fails, being short. */
static weir_status_t start_access(mpi_net_t *self, transfer_t *access)
{
    const header_t *header = &access->header;
    region_t *region = find_region(self, header->region, header->offset, header->bytes);
    access->receives = !header->is_get;
    access->bytes = region || access->receives ? header->bytes : 0;
    if (!region && access->bytes && !(access->sink = malloc(access->bytes)))
        return weir_fail_memory("a transfer");
    WEIR_TRY(weir_mpi_transfer_start(
        self, access, region && access->bytes ? region->base + header->offset : access->sink,
        header->tag, region ? region->device : NULL));
    access->region = region;
    if (region)
        weir_list_append(&region->transfers, &access->link);
    return WEIR_OK;
}

static void free_access(transfer_t *access)
{
    weir_list_remove(&access->link);
    weir_list_remove(&access->peer_link);
    free(access->sink);
    free(access);
}

static void end_access(mpi_net_t *self, transfer_t *access)
{
    if (is_inline(&access->header))
        put_inline(self, &access->header, access->data);
    else if (access->status == WEIR_OK && access->region && !access->region->is_revoked)
        store_signal(self, &access->header);
    free_access(access);
}

static void serve(mpi_net_t *self, endpoint_t *endpoint)
{
    int ahead = 0;
    weir_list_for_each (link, &endpoint->headers) {
        transfer_t *access = weir_container_of(link, transfer_t, peer_link);
        if (ahead && (!access->header.may_overtake || ahead == MOST_ACCESSES_AT_ONCE))
            return;
        if (!access->has_begun && !is_inline(&access->header))
            weir_error_keep(&self->failure, start_access(self, access));
        if (ahead || access->is_active)
            ahead++;
        else
            end_access(self, access);
    }
}

static void finish_access(mpi_net_t *self, transfer_t *access)
{
    weir_error_keep(&self->failure, access->status);
    serve(self, &self->endpoints[access->rank]);
}

weir_status_t weir_mpi_target_receive(mpi_net_t *self, int rank, const header_t *header)
{
    endpoint_t *endpoint = &self->endpoints[rank];
    const bool is_first = weir_list_is_empty(&endpoint->headers);
    const size_t bytes = is_inline(header) ? header->bytes : 0;
    if (is_first && is_inline(header)) {
        put_inline(self, header, header + 1);
        return WEIR_OK;
    }
    transfer_t *access = malloc(sizeof *access + bytes);
    if (!access)
        return weir_fail_memory("a transfer");
    *access = (transfer_t){.finish = finish_access, .rank = rank, .header = *header};
    memcpy(access->data, header + 1, bytes);
    weir_list_append(&endpoint->headers, &access->peer_link);
    serve(self, endpoint);
    return WEIR_OK;
}

void weir_mpi_target_close(mpi_net_t *self)
{
    for (int rank = 0; self->endpoints && rank < self->size; rank++)
        weir_list_for_each (link, &self->endpoints[rank].headers)
            free_access(weir_container_of(link, transfer_t, peer_link));
    for (int i = 0; i < REGION_BUCKETS; i++)
        weir_list_for_each (link, &self->regions[i])
            free(weir_container_of(link, region_t, link));
}
