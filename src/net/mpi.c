/*
 * The transport on the MPI's two-sided calls.
 *
 * Active messages are control messages (net/mpi_control.h). An expected put is one MPI message,
 * which its target has posted a receive for. For any other access the origin sends a header, and
 * the target's progress makes the matching call. A small put travels with its header.
 */
#include "base/grow.h"
#include "base/list.h"
#include "base/settings.h"
#include "base/sizes.h"
#include "bootstrap/bootstrap.h"
#include "bootstrap/thread_level.h"
#include "net/mpi_control.h"
#include "net/transport.h"

#include <stdlib.h>

/* Tags of the `data` communicator are a serial number and one of these. */
enum { TAG_EXPECTED, TAG_PUT, TAG_GET, TAG_KINDS };

/* Up to INLINE_BYTES, two copies cost less than a second message, or than the MPI's round trip. */
enum { INLINE_BYTES = 64 << 10, MOST_ACCESSES_AT_ONCE = 16, REGION_BUCKETS = 1024 };

typedef struct {
    weir_link_t link;
    uint64_t id;
    char *base;
    size_t bytes;
    weir_device_t *device;
    bool is_revoked;
    weir_link_t transfers; /* that the target has under way on it, oldest first */
} region_t;

typedef struct {
    uint64_t region, offset, bytes;
    uint64_t signal_region, signal_offset, signal_value;
    int32_t tag; /* of the data, unless they follow the header */
    uint8_t signal_bytes;
    bool is_get, may_overtake;
    uint8_t unused; /* so that no byte that travels is undefined */
} header_t;

_Static_assert(sizeof(header_t) + INLINE_BYTES <= WEIR_NET_AM_MAX_BYTES,
               "a small put is one message");

typedef struct mpi_net mpi_net_t;

/* One message on `data`, at either end. */
typedef struct transfer {
    void (*finish)(mpi_net_t *self, struct transfer *transfer);
    struct transfer *next; /* among those that one poll has found finished */
    weir_status_t status;
    size_t index; /* among the active ones */
    bool is_active, has_begun, receives, is_on_gpu;
    size_t bytes;
    weir_net_op_t *op;     /* at the origin */
    weir_link_t link;      /* at the target: in its region */
    weir_link_t peer_link; /* and behind the origin's earlier headers */
    region_t *region;
    int rank;
    uint64_t *signal; /* of an expected put */
    header_t header;
    char *sink; /* for a put to a region that is gone */
    char data[];
} transfer_t;

typedef struct {
    weir_link_t headers; /* they end in order */
} endpoint_t;

struct mpi_net {
    weir_net_t net;
    MPI_Comm control_comm, data;
    weir_mpi_control_t *control;
    int size;
    uint64_t tags, last_serial; /* `tags` is how many there are of each kind */
    endpoint_t *endpoints;
    bool is_draining;
    weir_error_t failure;

    /* The active transfers, in the form that MPI_Testsome wants. */
    size_t count, capacity, expected_count, gpu_count;
    transfer_t **transfers;
    MPI_Request *requests;
    MPI_Status *statuses;
    int *finished;
    weir_device_t *device; /* that a CUDA-aware MPI needs to be current */

    weir_link_t regions[REGION_BUCKETS];
};

static mpi_net_t *as_mpi(weir_net_t *net)
{
    return weir_container_of(net, mpi_net_t, net);
}

static int tag_of(const mpi_net_t *self, uint64_t serial, int kind)
{
    return (int)(serial % self->tags) * TAG_KINDS + kind;
}

/* Transfers on `data` -------------------------------------------------------------------------- */

static weir_status_t reserve_transfer(mpi_net_t *self)
{
    const size_t capacity = weir_max(2 * self->capacity, 64);
    if (self->count < self->capacity)
        return WEIR_OK;
    if (!weir_grow(&self->transfers, capacity, sizeof(transfer_t *)) ||
        !weir_grow(&self->requests, capacity, sizeof(MPI_Request)) ||
        !weir_grow(&self->statuses, capacity, sizeof *self->statuses) ||
        !weir_grow(&self->finished, capacity, sizeof *self->finished))
        return weir_fail_memory("a transfer");
    self->capacity = capacity;
    return WEIR_OK;
}

static weir_status_t start(mpi_net_t *self, transfer_t *transfer, void *data, int tag,
                           weir_device_t *device)
{
    WEIR_TRY(reserve_transfer(self));
    if (device)
        WEIR_TRY(device->ops->bind_thread(device));
    MPI_Request *request = &self->requests[self->count];
    const int bytes = (int)transfer->bytes;
    const int rank = transfer->rank;
    WEIR_TRY(transfer->receives
                 ? weir_check_mpi("MPI_Irecv",
                                  PMPI_Irecv(data, bytes, MPI_BYTE, rank, tag, self->data, request))
                 : weir_check_mpi("MPI_Isend", PMPI_Isend(data, bytes, MPI_BYTE, rank, tag,
                                                          self->data, request)));
    transfer->is_active = transfer->has_begun = true;
    transfer->is_on_gpu = device;
    transfer->index = self->count++;
    self->transfers[transfer->index] = transfer;
    self->expected_count += transfer->signal != NULL;
    self->gpu_count += transfer->is_on_gpu;
    self->device = device ? device : self->device;
    return WEIR_OK;
}

static void deactivate(mpi_net_t *self, transfer_t *transfer)
{
    const size_t index = transfer->index;
    self->count--;
    self->requests[index] = self->requests[self->count];
    self->transfers[index] = self->transfers[self->count];
    self->transfers[index]->index = index;
    self->expected_count -= transfer->signal != NULL;
    self->gpu_count -= transfer->is_on_gpu;
    transfer->is_active = false;
}

/* Returns whether the MPI has let go of the memory. With `gives_up`, it is deactivated anyway. */
static bool cancel(mpi_net_t *self, transfer_t *transfer, bool gives_up)
{
    MPI_Request *request = &self->requests[transfer->index];
    int done = 0;
    if (transfer->receives && (gives_up || transfer->signal))
        PMPI_Cancel(request);
    PMPI_Test(request, &done, MPI_STATUS_IGNORE);
    if (!done && gives_up)
        PMPI_Request_free(request);
    if (done || gives_up)
        deactivate(self, transfer);
    return done;
}

static weir_status_t outcome_of(const transfer_t *transfer, MPI_Status *status)
{
    int bytes = 0;
    WEIR_TRY(weir_check_mpi("a transfer between nodes", status->MPI_ERROR));
    if (transfer->receives && PMPI_Get_count(status, MPI_BYTE, &bytes) == MPI_SUCCESS &&
        (size_t)bytes != transfer->bytes)
        return weir_fail(WEIR_ERR_STATE, "the memory of a peer is no longer registered");
    return WEIR_OK;
}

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

static weir_status_t mpi_register(weir_net_t *net, weir_net_region_t *given)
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
static void finish_op(mpi_net_t *self, transfer_t *transfer);
static bool abandon_transfer(mpi_net_t *self, transfer_t *transfer);

/* Returns whether the MPI has let go of the memory. */
static bool abandon_expected(mpi_net_t *self, transfer_t *put)
{
    const bool is_empty = !put->bytes;
    weir_list_remove(&put->link);
    put->finish = finish_op;
    return abandon_transfer(self, put) || is_empty;
}

/* A region that is given up stays in the table, so that a late put finds no other with its tag. */
static bool mpi_deregister(weir_net_t *net, weir_net_region_t *given, bool gives_up)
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
        const bool has_let_go = !transfer->is_active || cancel(self, transfer, gives_up);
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

static weir_status_t mpi_expect(weir_net_t *net, const weir_net_expected_t *put)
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
        start(self, transfer, put->bytes ? region->base + put->offset : NULL, transfer->header.tag,
              region->device);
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
    WEIR_TRY(start(self, access,
                   region && access->bytes ? region->base + header->offset : access->sink,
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

static weir_status_t receive_header(mpi_net_t *self, int rank, const header_t *header)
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

/* The origin ----------------------------------------------------------------------------------- */

static void finish_op(mpi_net_t *self, transfer_t *transfer)
{
    (void)self;
    if (transfer->op)
        weir_net_complete(transfer->op, transfer->status);
    free(transfer->sink);
    free(transfer);
}

static weir_status_t start_op(mpi_net_t *self, weir_net_op_t *op, bool receives, int tag)
{
    transfer_t *transfer = malloc(sizeof *transfer);
    if (!transfer)
        return weir_fail_memory("a transfer");
    *transfer = (transfer_t){.finish = finish_op,
                             .receives = receives,
                             .bytes = op->bytes,
                             .op = op,
                             .rank = op->remote->rank,
                             .header.tag = tag};
    const weir_status_t status =
        start(self, transfer, op->local, tag, op->region ? op->region->device : NULL);
    if (status == WEIR_OK)
        op->handle = transfer;
    else
        free(transfer);
    return status;
}

/* Returns whether the MPI has let go of the memory. */
static bool drop(mpi_net_t *self, transfer_t *transfer)
{
    const bool has_let_go = !transfer->is_active || cancel(self, transfer, true);
    free(transfer->sink);
    free(transfer);
    return has_let_go;
}

/* A peer that was only slow will yet answer a get, or make an expected put. Its MPI holds the
 * buffer until a receive has taken that message. */
static bool divert_to_sink(mpi_net_t *self, transfer_t *receive)
{
    MPI_Status status;
    int done = 0;
    int is_cancelled = 0;
    PMPI_Cancel(&self->requests[receive->index]);
    PMPI_Test(&self->requests[receive->index], &done, &status);
    if (!done)
        return false;
    PMPI_Test_cancelled(&status, &is_cancelled);
    deactivate(self, receive);
    receive->op = NULL;
    return is_cancelled && (receive->sink = malloc(weir_max(receive->bytes, 1))) &&
           start(self, receive, receive->sink, receive->header.tag, NULL) == WEIR_OK;
}

static bool abandon_transfer(mpi_net_t *self, transfer_t *transfer)
{
    return (transfer->is_active && transfer->receives && divert_to_sink(self, transfer)) ||
           drop(self, transfer);
}

static bool mpi_abandon(weir_net_t *net, weir_net_op_t *op)
{
    return abandon_transfer(as_mpi(net), op->handle);
}

static header_t header_of(const weir_net_op_t *op)
{
    return (header_t){.region = op->remote->key.words[0],
                      .offset = op->offset,
                      .bytes = op->bytes,
                      .signal_region = op->signal.remote ? op->signal.remote->key.words[0] : 0,
                      .signal_offset = op->signal.offset,
                      .signal_value = op->signal.value,
                      .signal_bytes = (uint8_t)(op->signal.remote ? op->signal.bytes : 0),
                      .may_overtake = op->may_overtake};
}

/* The data's message cannot be taken back, so the header's buffer is made sure of first. */
static weir_status_t start_with_header(mpi_net_t *self, weir_net_op_t *op, bool is_get)
{
    header_t header = header_of(op);
    header.is_get = is_get;
    header.tag = tag_of(self, ++self->last_serial, is_get ? TAG_GET : TAG_PUT);
    WEIR_TRY(weir_mpi_control_reserve(self->control, sizeof header));
    WEIR_TRY(start_op(self, op, is_get, header.tag));
    const weir_status_t status =
        weir_mpi_control_send(self->control, op->remote->rank, WEIR_CONTROL_HEADER,
                              &(weir_am_t){.head = &header, .head_bytes = sizeof header});
    if (status != WEIR_OK)
        drop(self, op->handle);
    return status;
}

static weir_status_t mpi_put(weir_net_t *net, weir_net_op_t *op)
{
    mpi_net_t *self = as_mpi(net);
    if (op->is_expected)
        return start_op(self, op, false, tag_of(self, op->remote->key.words[0], TAG_EXPECTED));
    const bool touches_gpu = (op->region && op->region->device) || op->remote->key.words[1];
    if (op->bytes > INLINE_BYTES || touches_gpu)
        return start_with_header(self, op, false);
    const header_t header = header_of(op);
    WEIR_TRY(
        weir_mpi_control_send(self->control, op->remote->rank, WEIR_CONTROL_HEADER,
                              &(weir_am_t){&header, op->local, sizeof header, op->bytes, false}));
    weir_net_complete(op, WEIR_OK);
    return WEIR_OK;
}

static weir_status_t mpi_get(weir_net_t *net, weir_net_op_t *op)
{
    return start_with_header(as_mpi(net), op, true);
}

/* The target serves headers in order, so an empty get is a flush. */
static weir_status_t mpi_flush(weir_net_t *net, weir_net_op_t *op)
{
    op->offset = op->bytes = 0;
    return mpi_get(net, op);
}

/* Active messages and progress ----------------------------------------------------------------- */

static weir_status_t mpi_send(weir_net_t *net, int rank, const weir_am_t *am)
{
    return weir_mpi_control_send(as_mpi(net)->control, rank, WEIR_CONTROL_AM, am);
}

/* Finishing one moves others in the arrays, so they are listed first. */
static void finish_transfers(mpi_net_t *self, int count)
{
    transfer_t *first = NULL;
    for (int i = count; i-- > 0;) {
        transfer_t *transfer = self->transfers[self->finished[i]];
        transfer->status = outcome_of(transfer, &self->statuses[i]);
        transfer->next = first;
        first = transfer;
    }
    for (transfer_t *transfer = first, *next; transfer; transfer = next) {
        next = transfer->next;
        deactivate(self, transfer);
        transfer->finish(self, transfer);
    }
}

static weir_status_t test_transfers(mpi_net_t *self, bool *moved)
{
    int count = 0;
    const int result =
        PMPI_Testsome((int)self->count, self->requests, &count, self->finished, self->statuses);
    if (count <= 0)
        return weir_check_mpi("MPI_Testsome", result);
    for (int i = 0; result != MPI_ERR_IN_STATUS && i < count; i++)
        self->statuses[i].MPI_ERROR = result;
    finish_transfers(self, count);
    *moved = true;
    return WEIR_OK;
}

/* MPI_Testsome may not look again after its round of the MPI's progress, so it comes second. */
static weir_status_t mpi_progress(weir_net_t *net, weir_net_received_t *received, bool *moved)
{
    mpi_net_t *self = as_mpi(net);
    weir_control_kind_t kind = WEIR_CONTROL_AM;
    if (self->gpu_count)
        WEIR_TRY(self->device->ops->bind_thread(self->device));
    weir_error_keep(&self->failure,
                    weir_mpi_control_progress(self->control, received, &kind, moved));
    if (kind == WEIR_CONTROL_HEADER) {
        weir_error_keep(&self->failure, receive_header(self, received->rank, received->data));
        received->data = NULL;
    }
    if (self->count)
        weir_error_keep(&self->failure, test_transfers(self, moved));
    return weir_error_take(&self->failure);
}

static bool mpi_arm(weir_net_t *net)
{
    const mpi_net_t *self = as_mpi(net);
    return !weir_mpi_control_is_sending(self->control) && self->count == self->expected_count;
}

/* Opening and closing -------------------------------------------------------------------------- */

static bool mpi_drain(weir_net_t *net)
{
    mpi_net_t *self = as_mpi(net);
    if (!self->is_draining)
        weir_mpi_control_drain(self->control);
    self->is_draining = true;
    return mpi_arm(net);
}

static void mpi_close(weir_net_t *net)
{
    mpi_net_t *self = as_mpi(net);
    if (self->control)
        weir_mpi_control_close(self->control);
    while (self->count) {
        transfer_t *transfer = self->transfers[0];
        cancel(self, transfer, true);
        transfer->status = WEIR_ERR_STATE;
        if (transfer->finish == finish_op)
            finish_op(self, transfer);
    }
    for (int rank = 0; self->endpoints && rank < self->size; rank++)
        weir_list_for_each (link, &self->endpoints[rank].headers)
            free_access(weir_container_of(link, transfer_t, peer_link));
    for (int i = 0; i < REGION_BUCKETS; i++)
        weir_list_for_each (link, &self->regions[i])
            free(weir_container_of(link, region_t, link));
    weir_bootstrap_free(&self->control_comm);
    weir_bootstrap_free(&self->data);
    free(self->transfers);
    free(self->requests);
    free(self->statuses);
    free(self->finished);
    free(self->endpoints);
    free(self);
}

static weir_status_t set_up(mpi_net_t *self)
{
    const int *highest_tag = NULL;
    if (!weir_net_has_one_caller)
        WEIR_TRY(weir_thread_level_check());
    PMPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, &highest_tag, &(int){0});
    self->tags = (uint64_t)*highest_tag / TAG_KINDS;
    self->endpoints = calloc((size_t)self->size, sizeof *self->endpoints);
    if (!self->endpoints)
        return weir_fail_memory("the network");
    WEIR_TRY(reserve_transfer(self));
    return weir_mpi_control_open(self->control_comm, &self->control);
}

/* On one communicator, each receive of data would search the active messages that wait. */
static weir_status_t mpi_open(MPI_Comm mpi, weir_net_t **net)
{
    mpi_net_t *self = calloc(1, sizeof *self);
    if (self) {
        self->net = (weir_net_t){.transport = &weir_transport_mpi,
                                 .takes_gpu_memory = weir_settings.cuda_aware_mpi};
        self->control_comm = self->data = MPI_COMM_NULL;
        self->size = weir_bootstrap_size(mpi);
        *net = &self->net;
    }
    const weir_status_t status =
        weir_bootstrap_agree(mpi, self ? WEIR_OK : weir_fail_memory("the network"));
    if (!self || status != WEIR_OK)
        return status;
    WEIR_TRY(weir_bootstrap_dup(mpi, &self->control_comm));
    WEIR_TRY(weir_bootstrap_dup(mpi, &self->data));
    return set_up(self);
}

const weir_transport_t weir_transport_mpi = {
    .name = "MPI",
    .open = mpi_open,
    .drain = mpi_drain,
    .close = mpi_close,
    .send = mpi_send,
    .progress = mpi_progress,
    .arm = mpi_arm,
    .register_region = mpi_register,
    .deregister_region = mpi_deregister,
    .put = mpi_put,
    .get = mpi_get,
    .flush = mpi_flush,
    .abandon = mpi_abandon,
    .expect = mpi_expect,
};
