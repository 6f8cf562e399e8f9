/*
 * Control messages go to a few wildcard receives that are always posted.
 *
 * A message above the MPI's eager limit holds its receive until its sender has done its part, and a
 * stopped sender never does. So receives may complete in any order, sequence numbers restore each
 * peer's, and a receive that is held is replaced.
 */
#include "net/mpi_control.h"

#include "base/grow.h"
#include "base/polling.h"
#include "base/sizes.h"
#include "base/thread.h"
#include "bootstrap/bootstrap.h"
#include "net/mpi_requests.h"

#include <stdio.h>
#include <stdlib.h>

/* The other tags are the kinds. */
enum { TAG_DRAIN = WEIR_CONTROL_KINDS };

/* The start of each MPI message. */
typedef struct {
    uint32_t sequence;
    uint32_t bytes; /* of this fragment and the next, if there is one */
} prefix_t;

enum {
    POSTED_RECEIVES = 8,
    KEPT_RECEIVE_BUFS = POSTED_RECEIVES + 2,
    /* Open MPI sends 64 KiB eagerly over TCP, with its own header. A longer message would cost a
     * round trip, so its end is a second fragment. */
    FRAGMENT_BYTES = (64 << 10) - 256,
    LARGEST_BUFFER = 2 * sizeof(prefix_t) + WEIR_NET_AM_MAX_BYTES,
    SMALLEST_BUFFER = 512,
    SIZE_CLASSES = 9,
};

_Static_assert((int)WEIR_NET_AM_MAX_BYTES <= 2 * FRAGMENT_BYTES, "two fragments are enough");
_Static_assert(SMALLEST_BUFFER << (SIZE_CLASSES - 1) >= LARGEST_BUFFER, "each size has a class");

typedef struct {
    weir_link_t link;
    MPI_Request requests[2];
    int size_class;
    _Alignas(8) char data[];
} send_buf_t;

typedef struct {
    weir_link_t link;
    int rank, tag;
    size_t bytes; /* that have come, without the prefix */
    prefix_t prefix;
    char data[WEIR_NET_AM_MAX_BYTES];
} receive_buf_t;

typedef struct {
    weir_link_t link;      /* among those with sends in flight */
    weir_link_t in_flight; /* oldest first */
    weir_link_t early;     /* fragments that wait for another, by sequence number */
    uint32_t sent, received;
    bool has_sent;
} endpoint_t;

struct weir_mpi_control {
    MPI_Comm mpi;
    int size;

    send_buf_t *spares[SIZE_CLASSES];
    weir_link_t sending;

    /* The posted receives, oldest first. The first `held` are known to have a message. */
    int count, held, capacity;
    receive_buf_t **posted;
    MPI_Request *requests;
    MPI_Status *statuses;
    int *finished;
    uint64_t tested_at, probed_at;

    weir_link_t ready, unused;
    int receive_bufs;         /* in all */
    receive_buf_t *delivered; /* its caller may still read it */

    endpoint_t endpoints[];
};

/* Sending -------------------------------------------------------------------------------------- */

static send_buf_t *send_buf_at(weir_link_t *link)
{
    return weir_container_of(link, send_buf_t, link);
}

static int size_class_of(size_t bytes)
{
    int size_class = 0;
    while ((size_t)SMALLEST_BUFFER << size_class < bytes + 2 * sizeof(prefix_t))
        size_class++;
    return size_class;
}

static weir_status_t reserve(weir_mpi_control_t *self, int size_class)
{
    send_buf_t **spare = &self->spares[size_class];
    if (*spare)
        return WEIR_OK;
    *spare = malloc(sizeof **spare + weir_min(SMALLEST_BUFFER << size_class, LARGEST_BUFFER));
    if (!*spare)
        return weir_fail_memory("a message");
    **spare =
        (send_buf_t){.requests = {MPI_REQUEST_NULL, MPI_REQUEST_NULL}, .size_class = size_class};
    return WEIR_OK;
}

weir_status_t weir_mpi_control_reserve(weir_mpi_control_t *self, size_t bytes)
{
    return reserve(self, size_class_of(bytes));
}

/* An MPI that notices a lost connection says so in this way. */
static weir_status_t check_send(const weir_mpi_control_t *self, int rank, int result)
{
    if (result == MPI_SUCCESS)
        return WEIR_OK;
    char what[64];
    MPI_Group groups[2];
    int world_rank = MPI_UNDEFINED;
    PMPI_Comm_group(self->mpi, &groups[0]);
    PMPI_Comm_group(MPI_COMM_WORLD, &groups[1]);
    PMPI_Group_translate_ranks(groups[0], 1, &rank, groups[1], &world_rank);
    PMPI_Group_free(&groups[0]);
    PMPI_Group_free(&groups[1]);
    if (world_rank == MPI_UNDEFINED)
        return weir_check_mpi("cannot send to a rank outside MPI_COMM_WORLD", result);
    snprintf(what, sizeof what, "cannot send to rank %d of MPI_COMM_WORLD", world_rank);
    return weir_check_mpi(what, result);
}

static weir_status_t test_send(const weir_mpi_control_t *self, int rank, send_buf_t *buf, int *done)
{
    *done = 1;
    for (size_t i = 0; i < WEIR_COUNT_OF(buf->requests) && *done; i++)
        if (buf->requests[i] != MPI_REQUEST_NULL)
            WEIR_TRY(
                check_send(self, rank, weir_mpi_test(&buf->requests[i], done, MPI_STATUS_IGNORE)));
    return WEIR_OK;
}

/* One peer a call, in turn, so that a poll does not grow with the peers that are slow. */
static weir_status_t retire_sends(weir_mpi_control_t *self, bool *moved)
{
    endpoint_t *endpoint = weir_container_of(weir_list_pop(&self->sending), endpoint_t, link);
    weir_status_t status = WEIR_OK;
    weir_list_for_each (link, &endpoint->in_flight) {
        send_buf_t *buf = send_buf_at(link);
        int done = 0;
        status = test_send(self, (int)(endpoint - self->endpoints), buf, &done);
        if (status != WEIR_OK || !done)
            break;
        weir_list_remove(link);
        free(self->spares[buf->size_class]);
        self->spares[buf->size_class] = buf;
        *moved = true;
    }
    if (!weir_list_is_empty(&endpoint->in_flight))
        weir_list_append(&self->sending, &endpoint->link);
    return status;
}

static send_buf_t *find_spare(const weir_mpi_control_t *self, size_t bytes)
{
    for (int size_class = size_class_of(bytes); size_class < SIZE_CLASSES; size_class++)
        if (self->spares[size_class])
            return self->spares[size_class];
    return NULL;
}

/* A buffer of the largest size is always spare or in flight. */
static weir_status_t get_spare(weir_mpi_control_t *self, size_t bytes, bool must_arrive,
                               send_buf_t **buf)
{
    const weir_status_t status = weir_mpi_control_reserve(self, bytes);
    if (status != WEIR_OK && !must_arrive)
        return status;
    while (!(*buf = find_spare(self, bytes)) && weir_mpi_control_is_sending(self))
        WEIR_TRY(retire_sends(self, &(bool){false}));
    return *buf ? WEIR_OK : weir_fail_memory("a message");
}

static void keep_in_flight(weir_mpi_control_t *self, endpoint_t *endpoint, send_buf_t *buf)
{
    self->spares[buf->size_class] = NULL;
    weir_list_append(&endpoint->in_flight, &buf->link);
    if (!weir_link_is_listed(&endpoint->link))
        weir_list_append(&self->sending, &endpoint->link);
}

/* `fragment` has room for the prefix, and `bytes` counts to the end of the message. */
static weir_status_t send_fragment(weir_mpi_control_t *self, int rank, int tag, char *fragment,
                                   size_t bytes, MPI_Request *request)
{
    endpoint_t *endpoint = &self->endpoints[rank];
    const prefix_t prefix = {endpoint->sent, (uint32_t)bytes};
    memcpy(fragment, &prefix, sizeof prefix);
    const int result = PMPI_Isend(fragment, (int)(sizeof prefix + weir_min(bytes, FRAGMENT_BYTES)),
                                  MPI_BYTE, rank, tag, self->mpi, request);
    if (result != MPI_SUCCESS)
        *request = MPI_REQUEST_NULL;
    endpoint->sent += result == MPI_SUCCESS;
    endpoint->has_sent = true;
    return check_send(self, rank, result);
}

weir_status_t weir_mpi_control_send(weir_mpi_control_t *self, int rank, weir_control_kind_t kind,
                                    const weir_am_t *am)
{
    const size_t bytes = am->head_bytes + am->body_bytes;
    send_buf_t *buf = NULL;
    int done = 0;
    WEIR_TRY(get_spare(self, bytes, am->must_arrive, &buf));
    weir_am_copy(buf->data + sizeof(prefix_t), am);
    WEIR_TRY(send_fragment(self, rank, (int)kind, buf->data, bytes, &buf->requests[0]));
    weir_status_t status = WEIR_OK;
    if (bytes > FRAGMENT_BYTES) {
        char *rest = buf->data + sizeof(prefix_t) + FRAGMENT_BYTES;
        memmove(rest + sizeof(prefix_t), rest, bytes - FRAGMENT_BYTES);
        status =
            send_fragment(self, rank, (int)kind, rest, bytes - FRAGMENT_BYTES, &buf->requests[1]);
    }
    if (status == WEIR_OK)
        status = test_send(self, rank, buf, &done);
    if (status != WEIR_OK || !done)
        keep_in_flight(self, &self->endpoints[rank], buf);
    return status;
}

bool weir_mpi_control_is_sending(const weir_mpi_control_t *self)
{
    return !weir_list_is_empty(&self->sending);
}

/* An empty synchronous send completes only after everything before it has been matched. */
void weir_mpi_control_drain(weir_mpi_control_t *self)
{
    for (int rank = 0; rank < self->size; rank++) {
        send_buf_t *buf = NULL;
        if (self->endpoints[rank].has_sent && get_spare(self, 0, false, &buf) == WEIR_OK && buf &&
            PMPI_Issend(NULL, 0, MPI_BYTE, rank, TAG_DRAIN, self->mpi, &buf->requests[0]) ==
                MPI_SUCCESS)
            keep_in_flight(self, &self->endpoints[rank], buf);
    }
}

/* Restoring each peer's order ------------------------------------------------------------------ */

static receive_buf_t *receive_buf_at(weir_link_t *link)
{
    return link ? weir_container_of(link, receive_buf_t, link) : NULL;
}

static void recycle(weir_mpi_control_t *self, receive_buf_t *buf)
{
    if (self->receive_bufs <= KEPT_RECEIVE_BUFS) {
        weir_list_append(&self->unused, &buf->link);
        return;
    }
    self->receive_bufs--;
    free(buf);
}

static bool comes_before(const receive_buf_t *a, const receive_buf_t *b)
{
    return (int32_t)(b->prefix.sequence - a->prefix.sequence) > 0;
}

/* Only a receive that was held belongs anywhere but at the end. */
static void insert_in_order(endpoint_t *endpoint, receive_buf_t *buf)
{
    weir_link_t *successor = &endpoint->early;
    while (!weir_list_is_empty(&endpoint->early) && successor->prev != &endpoint->early &&
           comes_before(buf, weir_container_of(successor->prev, receive_buf_t, link)))
        successor = successor->prev;
    weir_list_append(successor, &buf->link);
}

static void release_in_order(weir_mpi_control_t *self, endpoint_t *endpoint)
{
    for (receive_buf_t *buf; (buf = receive_buf_at(weir_list_first(&endpoint->early))) &&
                             buf->prefix.sequence == endpoint->received;
         endpoint->received++) {
        const bool is_whole = buf->bytes == buf->prefix.bytes;
        receive_buf_t *rest = receive_buf_at(weir_list_next(&endpoint->early, &buf->link));
        if (!is_whole && (!rest || rest->prefix.sequence != endpoint->received + 1))
            return;
        weir_list_append(&self->ready, weir_list_pop(&endpoint->early));
        if (is_whole)
            continue;
        memcpy(buf->data + buf->bytes, rest->data, buf->prefix.bytes - buf->bytes);
        weir_list_pop(&endpoint->early);
        recycle(self, rest);
        endpoint->received++;
    }
}

static weir_status_t arrive(weir_mpi_control_t *self, receive_buf_t *buf, MPI_Status *status)
{
    int bytes = 0;
    if (status->MPI_ERROR != MPI_SUCCESS || status->MPI_TAG == TAG_DRAIN) {
        recycle(self, buf);
        return weir_check_mpi("a message from another node", status->MPI_ERROR);
    }
    PMPI_Get_count(status, MPI_BYTE, &bytes);
    buf->rank = status->MPI_SOURCE;
    buf->tag = status->MPI_TAG;
    buf->bytes = (size_t)bytes - sizeof buf->prefix;
    insert_in_order(&self->endpoints[buf->rank], buf);
    release_in_order(self, &self->endpoints[buf->rank]);
    return WEIR_OK;
}

/* Receiving ------------------------------------------------------------------------------------ */

static bool make_room(weir_mpi_control_t *self)
{
    const size_t capacity = 2 * ((size_t)self->count + POSTED_RECEIVES);
    if (self->count < self->capacity)
        return true;
    if (!weir_grow(&self->posted, capacity, sizeof(receive_buf_t *)) ||
        !weir_grow(&self->requests, capacity, sizeof(MPI_Request)) ||
        !weir_grow(&self->statuses, capacity, sizeof *self->statuses) ||
        !weir_grow(&self->finished, capacity, sizeof *self->finished))
        return false;
    self->capacity = (int)capacity;
    return true;
}

static bool add_receive_buf(weir_mpi_control_t *self)
{
    receive_buf_t *buf = malloc(sizeof *buf);
    if (!buf)
        return false;
    self->receive_bufs++;
    weir_list_append(&self->unused, &buf->link);
    return true;
}

/* If memory is short, fewer will do. */
static weir_status_t post_receives(weir_mpi_control_t *self)
{
    while (self->count - self->held < POSTED_RECEIVES) {
        if (!make_room(self) || (weir_list_is_empty(&self->unused) && !add_receive_buf(self)))
            return self->count ? WEIR_OK : weir_fail_memory("a message");
        receive_buf_t *buf = weir_container_of(weir_list_pop(&self->unused), receive_buf_t, link);
        const int result =
            PMPI_Irecv(&buf->prefix, sizeof buf->prefix + FRAGMENT_BYTES, MPI_BYTE, MPI_ANY_SOURCE,
                       MPI_ANY_TAG, self->mpi, &self->requests[self->count]);
        if (result != MPI_SUCCESS) {
            recycle(self, buf);
            return weir_check_mpi("MPI_Irecv", result);
        }
        self->posted[self->count++] = buf;
    }
    return WEIR_OK;
}

/* The MPI matches receives in the order of posting, so those before a finished one are held. */
static void forget_finished(weir_mpi_control_t *self)
{
    const int held = self->held;
    int kept = 0;
    self->held = 0;
    for (int i = 0; i < self->count; i++) {
        const bool is_finished = !self->posted[i];
        if (!is_finished) {
            self->posted[kept] = self->posted[i];
            self->requests[kept++] = self->requests[i];
        }
        if (is_finished || i < held)
            self->held = kept;
    }
    self->count = kept;
}

/* A message that waits in the MPI shows that all the receives are held. Such a probe may search
 * every peer's queue, so it is rare. */
static weir_status_t look_for_held(weir_mpi_control_t *self, uint64_t now, bool *moved)
{
    int is_waiting = 0;
    if (now - self->probed_at < WEIR_HELD_PROBE_PERIOD || !weir_mpi_may_advance())
        return WEIR_OK;
    WEIR_TRY(weir_check_mpi("MPI_Iprobe", PMPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, self->mpi,
                                                      &is_waiting, MPI_STATUS_IGNORE)));
    if (is_waiting)
        self->held = self->count;
    else
        self->probed_at = now;
    *moved |= is_waiting;
    return WEIR_OK;
}

/* Unlike MPI_Testsome, MPI_Test looks again after its round of the MPI's progress. So it serves
 * while the oldest receive is likely to be the next. */
static weir_status_t test_receives(weir_mpi_control_t *self, bool *moved)
{
    const uint64_t now = weir_now();
    int count = 0;
    int result = MPI_SUCCESS;
    self->finished[0] = 0;
    if (!self->held)
        result = weir_mpi_test(self->requests, &count, self->statuses);
    if (!count && result == MPI_SUCCESS &&
        (self->held || now - self->tested_at >= WEIR_HELD_TEST_PERIOD)) {
        self->tested_at = now;
        result =
            weir_mpi_test_some(self->count, self->requests, &count, self->finished, self->statuses);
    }
    if (count <= 0)
        return result == MPI_SUCCESS ? look_for_held(self, now, moved)
                                     : weir_check_mpi("MPI_Test", result);
    weir_status_t status = WEIR_OK;
    for (int i = 0; i < count; i++) {
        if (result != MPI_ERR_IN_STATUS)
            self->statuses[i].MPI_ERROR = result;
        const weir_status_t own = arrive(self, self->posted[self->finished[i]], &self->statuses[i]);
        self->posted[self->finished[i]] = NULL;
        status = own == WEIR_OK ? status : own;
    }
    forget_finished(self);
    self->probed_at = now;
    *moved = true;
    return status;
}

weir_status_t weir_mpi_control_progress(weir_mpi_control_t *self, weir_net_received_t *received,
                                        weir_control_kind_t *kind, bool *moved)
{
    if (self->delivered)
        recycle(self, self->delivered);
    self->delivered = NULL;
    if (weir_mpi_control_is_sending(self))
        WEIR_TRY(retire_sends(self, moved));
    if (weir_list_is_empty(&self->ready)) {
        WEIR_TRY(post_receives(self));
        WEIR_TRY(test_receives(self, moved));
    }
    const receive_buf_t *buf = self->delivered = receive_buf_at(weir_list_pop(&self->ready));
    if (!buf)
        return WEIR_OK;
    *received = (weir_net_received_t){buf->rank, buf->data, buf->prefix.bytes};
    *kind = (weir_control_kind_t)buf->tag;
    *moved = true;
    return WEIR_OK;
}

/* Opening and closing -------------------------------------------------------------------------- */

weir_status_t weir_mpi_control_open(MPI_Comm mpi, weir_mpi_control_t **control)
{
    const int size = weir_bootstrap_size(mpi);
    weir_mpi_control_t *self = calloc(1, sizeof *self + (size_t)size * sizeof *self->endpoints);
    if (!self)
        return weir_fail_memory("the network");
    self->mpi = mpi;
    self->size = size;
    *control = self;
    for (int size_class = 0; size_class < SIZE_CLASSES; size_class++)
        WEIR_TRY(reserve(self, size_class));
    while (self->receive_bufs < KEPT_RECEIVE_BUFS)
        if (!add_receive_buf(self))
            return weir_fail_memory("the network");
    return post_receives(self);
}

static void free_receive_bufs(weir_link_t *list)
{
    weir_list_for_each (link, list)
        free(receive_buf_at(link));
}

/* Sends and receives are still under way only if a rank has died. The MPI may yet touch their
 * buffers. */
void weir_mpi_control_close(weir_mpi_control_t *self)
{
    for (int i = 0; i < self->count; i++) {
        int done = 0;
        PMPI_Cancel(&self->requests[i]);
        for (const uint64_t began = weir_now();
             PMPI_Test(&self->requests[i], &done, MPI_STATUS_IGNORE) == MPI_SUCCESS && !done &&
             weir_now() - began < WEIR_CANCEL_PERIOD;)
            continue;
        if (done)
            free(self->posted[i]);
        else
            PMPI_Request_free(&self->requests[i]);
    }
    for (int rank = 0; rank < self->size; rank++) {
        free_receive_bufs(&self->endpoints[rank].early);
        weir_list_for_each (link, &self->endpoints[rank].in_flight)
            for (size_t i = 0; i < WEIR_COUNT_OF(send_buf_at(link)->requests); i++)
                if (send_buf_at(link)->requests[i] != MPI_REQUEST_NULL)
                    PMPI_Request_free(&send_buf_at(link)->requests[i]);
    }
    for (int size_class = 0; size_class < SIZE_CLASSES; size_class++)
        free(self->spares[size_class]);
    free_receive_bufs(&self->ready);
    free_receive_bufs(&self->unused);
    free(self->delivered);
    free(self->posted);
    free(self->requests);
    free(self->statuses);
    free(self->finished);
    free(self);
}
