/*
 * It wraps the MPI transport. Active messages are held back at their target, in a queue for each
 * peer. Accesses are held back at their origin, in a queue for each remote region, and go in parts.
 * It has no `expect`, so nothing but its caller keeps a put from landing. With TEST_ADAPTER, the
 * accesses go to net/adapter.h instead of the MPI transport.
 */
#include "net/shuffle.h"

#include "base/sizes.h"
#include "bootstrap/bootstrap.h"
#include "gpu/kernel/block.h"
#include "harness/check.h"
#include "harness/pattern.h"
#include "net/adapter.h"
#include "net/doorbell_adapter.h"

#include <stdlib.h>
#include <weir/detail/protocol.h>

/* The inner transport's key begins with the region's id, and leaves its last two words unused. */
enum { KEY_ID = 0, KEY_OWNER = 6, KEY_BYTES = 7 };
enum { MOST_PARTS = 3 };

typedef enum { PUT, GET, FLUSH } access_kind_t;

typedef struct {
    weir_link_t link;
    uint64_t due;
    size_t bytes;
    _Alignas(8) char data[];
} held_am_t;

/* It may outlive its operation, so it has copies of the remotes. */
typedef struct {
    weir_link_t link;
    access_kind_t kind;
    uint64_t due;
    weir_net_op_t *op; /* NULL once that is complete or abandoned */
    weir_net_op_t whole, step;
    weir_net_remote_t remote, signal_remote;
    unsigned parts, first_part, steps, steps_begun; /* a signal is a step after the parts */
    char copy[]; /* of the source of a put that completes early */
} access_t;

typedef struct {
    weir_link_t link, accesses;
    int rank;
    uint64_t id;
} region_queue_t;

typedef struct {
    weir_net_t net;
    weir_net_t *inner;
    weir_net_t *rma; /* the same, or the adapter */
    int rank, size;
    uint64_t random;
    weir_link_t *held; /* for each peer */
    size_t held_count;
    held_am_t *delivered;
    weir_link_t queues;
    weir_link_t finished; /* accesses that wait to complete */
} shuffle_t;

bool shuffle_forgives;
static uint64_t shuffle_seed;
static const weir_transport_t table;

#define REQUIRE(condition, what)                                                                   \
    do {                                                                                           \
        if (!(condition) && !shuffle_forgives)                                                     \
            test_fail(__FILE__, __LINE__, "a breach of net/net.h: %s", what);                      \
        if (!(condition))                                                                          \
            return weir_fail(WEIR_ERR_ARGUMENT, "%s", what);                                       \
    } while (0)

static shuffle_t *as_shuffle(weir_net_t *net)
{
    return weir_container_of(net, shuffle_t, net);
}

static void *allocate(size_t bytes)
{
    void *memory = malloc(bytes);
    CHECK(memory);
    return memory;
}

static uint64_t draw(shuffle_t *self, uint64_t limit)
{
    return random_below(&self->random, limit);
}

/* Most things pass at once, which keeps tests short. A few wait for many round trips. */
static uint64_t draw_due(shuffle_t *self)
{
    const uint64_t lot = draw(self, 64);
    const uint64_t longest = lot == 0 ? 2 * WEIR_MILLISECOND : 100 * WEIR_MICROSECOND;
    return lot < 16 ? weir_now() + draw(self, longest) : 0;
}

static bool is_due(uint64_t due)
{
    return !due || due <= weir_now();
}

/* Active messages ------------------------------------------------------------------------------ */

static weir_status_t shuffle_send(weir_net_t *net, int peer, const weir_am_t *am)
{
    shuffle_t *self = as_shuffle(net);
    REQUIRE(peer >= 0 && peer < self->size, "there is no such rank");
    REQUIRE(am->head_bytes + am->body_bytes <= WEIR_NET_AM_MAX_BYTES, "the message is too long");
    return weir_net_send(self->inner, peer, am);
}

static void hold(shuffle_t *self, const weir_net_received_t *arrived)
{
    held_am_t *am = allocate(sizeof *am + arrived->bytes);
    *am = (held_am_t){.due = draw_due(self), .bytes = arrived->bytes};
    memcpy(am->data, arrived->data, arrived->bytes);
    weir_list_append(&self->held[arrived->rank], &am->link);
    self->held_count++;
}

static bool deliver(shuffle_t *self, weir_net_received_t *received)
{
    const int first = (int)draw(self, (uint64_t)self->size);
    for (int i = 0; i < self->size; i++) {
        const int peer = (first + i) % self->size;
        weir_link_t *link = weir_list_first(&self->held[peer]);
        if (!link || !is_due(weir_container_of(link, held_am_t, link)->due))
            continue;
        self->delivered = weir_container_of(weir_list_pop(&self->held[peer]), held_am_t, link);
        self->held_count--;
        *received = (weir_net_received_t){peer, self->delivered->data, self->delivered->bytes};
        return true;
    }
    return false;
}

/* Memory --------------------------------------------------------------------------------------- */

/* For GPU memory the adapter calls CUDA, which must not hold up the proxy. */
static void unlock_for(weir_net_t *net, bool is_gpu_memory)
{
    if (is_gpu_memory)
        weir_unlock(&net->lock);
}

static void relock_after(weir_net_t *net, bool is_gpu_memory)
{
    if (is_gpu_memory)
        weir_lock(&net->lock);
}

static weir_status_t shuffle_register(weir_net_t *net, weir_net_region_t *region)
{
    shuffle_t *self = as_shuffle(net);
    REQUIRE(!region->handle, "the region is registered already");
    REQUIRE(!region->device || net->has_gpudirect, "this network takes no GPU memory");
    weir_net_region_t *inner = allocate(sizeof *inner);
    *inner =
        (weir_net_region_t){.base = region->base, .bytes = region->bytes, .device = region->device};
    unlock_for(net, region->device);
    const weir_status_t status = weir_net_register(self->rma, inner);
    relock_after(net, region->device);
    if (status != WEIR_OK) {
        free(inner);
        return status;
    }
    region->handle = inner;
    region->key = inner->key;
    region->key.words[KEY_OWNER] = (uint64_t)self->rank + 1;
    region->key.words[KEY_BYTES] = region->bytes;
    return WEIR_OK;
}

static bool shuffle_deregister(weir_net_t *net, weir_net_region_t *region, bool gives_up)
{
    unlock_for(net, region->device);
    const bool is_done = weir_net_deregister(as_shuffle(net)->rma, region->handle, gives_up);
    relock_after(net, region->device);
    if (!is_done)
        return false;
    region->is_held = ((const weir_net_region_t *)region->handle)->is_held;
    free(region->handle);
    return true;
}

/* The handle is a block, so that a missing detach is a leak. */
static weir_status_t shuffle_attach(weir_net_t *net, weir_net_remote_t *remote)
{
    REQUIRE(remote->key.words[KEY_OWNER] == (uint64_t)remote->rank + 1,
            "the key is not from that rank");
    weir_net_remote_t *inner = allocate(sizeof *inner);
    *inner = (weir_net_remote_t){.rank = remote->rank, .key = remote->key};
    unlock_for(net, remote->key.words[ADAPTER_KEY_ON_GPU]);
    const weir_status_t status = weir_net_attach(as_shuffle(net)->rma, inner);
    relock_after(net, remote->key.words[ADAPTER_KEY_ON_GPU]);
    if (status == WEIR_OK)
        remote->handle = inner;
    else
        free(inner);
    return status;
}

static void shuffle_detach(weir_net_t *net, weir_net_remote_t *remote)
{
    unlock_for(net, remote->key.words[ADAPTER_KEY_ON_GPU]);
    weir_net_detach(as_shuffle(net)->rma, remote->handle);
    relock_after(net, remote->key.words[ADAPTER_KEY_ON_GPU]);
    free(remote->handle);
}

/* Accesses ------------------------------------------------------------------------------------- */

static access_t *access_at(weir_link_t *link)
{
    return weir_container_of(link, access_t, link);
}

static weir_status_t check_place(const weir_net_remote_t *remote, uint64_t offset, uint64_t bytes)
{
    REQUIRE(remote && remote->handle, "the remote is not attached");
    REQUIRE(weir_span_fits(offset, bytes, remote->key.words[KEY_BYTES]),
            "the bytes lie outside the remote region");
    return WEIR_OK;
}

static weir_status_t check_op(const weir_net_op_t *op, access_kind_t kind)
{
    const weir_net_region_t *region = op->region;
    REQUIRE(!op->is_complete && !op->handle, "the operation has been used");
    REQUIRE(op->bytes <= WEIR_NET_MAX_BYTES, "the access is too long");
    WEIR_TRY(check_place(op->remote, op->offset, op->bytes));
    REQUIRE(!region || region->handle, "the local region is not registered");
    REQUIRE(!region || !op->bytes ||
                weir_span_fits((uintptr_t)op->local - (uintptr_t)region->base, op->bytes,
                               region->bytes),
            "the bytes lie outside the local region");
    if (!op->signal.remote)
        return WEIR_OK;
    REQUIRE(kind == PUT && op->signal.remote->rank == op->remote->rank,
            "a signal follows a put to the same rank");
    REQUIRE((op->signal.bytes == 4 || op->signal.bytes == 8) &&
                op->signal.offset % op->signal.bytes == 0,
            "the signal is not an aligned word");
    return check_place(op->signal.remote, op->signal.offset, op->signal.bytes);
}

static void begin_step(shuffle_t *self, access_t *access)
{
    static weir_status_t (*const calls[])(weir_net_t *, weir_net_op_t *) = {
        [PUT] = weir_net_put, [GET] = weir_net_get, [FLUSH] = weir_net_flush};
    const weir_net_op_t *whole = &access->whole;
    weir_net_op_t *step = &access->step;
    *step = (weir_net_op_t){.remote = &access->remote};
    if (access->steps_begun == access->parts) {
        step->signal = whole->signal;
        step->signal.remote = &access->signal_remote;
    } else if (whole->bytes) {
        const unsigned part = (access->first_part + access->steps_begun) % access->parts;
        const size_t start = whole->bytes * part / access->parts;
        step->local = whole->local + start;
        step->region = whole->region;
        step->offset = whole->offset + start;
        step->bytes = whole->bytes * (part + 1) / access->parts - start;
    }
    access->steps_begun++;
    access->due = draw_due(self);
    CHECK_OK(calls[access->kind](self->rma, step));
}

/* Returns whether the access has taken effect, or has failed. */
static bool advance_access(shuffle_t *self, access_t *access, bool *moved)
{
    while (access->step.is_complete) {
        if (access->steps_begun == access->steps || access->step.status != WEIR_OK)
            return true;
        if (!is_due(access->due))
            break;
        begin_step(self, access);
        *moved = true;
    }
    return false;
}

static void advance_queue(shuffle_t *self, region_queue_t *queue, bool *moved)
{
    weir_list_for_each (link, &queue->accesses) {
        if (!advance_access(self, access_at(link), moved))
            return;
        weir_list_remove(link);
        weir_list_append(&self->finished, link);
        access_at(link)->due = draw_due(self);
        *moved = true;
    }
    weir_list_remove(&queue->link);
    free(queue);
}

static void end_access(access_t *access, weir_status_t status)
{
    if (access->op)
        weir_net_complete(access->op, status);
    weir_list_remove(&access->link);
    free(access);
}

static region_queue_t *queue_of(shuffle_t *self, const weir_net_remote_t *remote)
{
    weir_list_for_each (link, &self->queues) {
        region_queue_t *queue = weir_container_of(link, region_queue_t, link);
        if (queue->rank == remote->rank && queue->id == remote->key.words[KEY_ID])
            return queue;
    }
    region_queue_t *queue = allocate(sizeof *queue);
    *queue = (region_queue_t){.rank = remote->rank, .id = remote->key.words[KEY_ID]};
    weir_list_append(&self->queues, &queue->link);
    return queue;
}

/* Half of the puts from the host complete before they land. The others read their source only as it
 * leaves. */
static weir_status_t start(shuffle_t *self, weir_net_op_t *op, access_kind_t kind)
{
    WEIR_TRY(check_op(op, kind));
    const bool is_on_gpu = op->region && op->region->device;
    const bool completes_early = kind == PUT && !is_on_gpu && draw(self, 2);
    const unsigned parts = op->bytes < MOST_PARTS ? 1 : 1 + (unsigned)draw(self, MOST_PARTS);
    access_t *access = allocate(sizeof *access + (completes_early ? op->bytes : 0));
    *access = (access_t){.kind = kind,
                         .due = draw_due(self),
                         .op = completes_early ? NULL : op,
                         .whole = {.local = op->local,
                                   .region = is_on_gpu ? op->region->handle : NULL,
                                   .offset = op->offset,
                                   .bytes = op->bytes,
                                   .signal = op->signal},
                         .step.is_complete = true,
                         .remote = *op->remote,
                         .signal_remote = *(op->signal.remote ? op->signal.remote : op->remote),
                         .parts = parts,
                         .first_part = (unsigned)draw(self, parts),
                         .steps = parts + (op->signal.remote != NULL)};
    if (completes_early && op->bytes)
        access->whole.local = memcpy(access->copy, op->local, op->bytes);
    region_queue_t *queue = queue_of(self, op->remote);
    weir_list_append(&queue->accesses, &access->link);
    op->handle = access;
    if (completes_early)
        weir_net_complete(op, WEIR_OK);
    advance_queue(self, queue, &(bool){false});
    return WEIR_OK;
}

static weir_status_t shuffle_put(weir_net_t *net, weir_net_op_t *op)
{
    return start(as_shuffle(net), op, PUT);
}

static weir_status_t shuffle_get(weir_net_t *net, weir_net_op_t *op)
{
    return start(as_shuffle(net), op, GET);
}

static weir_status_t shuffle_flush(weir_net_t *net, weir_net_op_t *op)
{
    return start(as_shuffle(net), op, FLUSH);
}

static bool shuffle_abandon(weir_net_t *net, weir_net_op_t *op)
{
    access_t *access = op->handle;
    CHECK(access);
    const bool has_let_go = weir_net_abandon(as_shuffle(net)->rma, &access->step);
    access->op = NULL;
    end_access(access, WEIR_OK);
    return has_let_go;
}

/* Progress, opening and closing ---------------------------------------------------------------- */

static weir_status_t shuffle_progress(weir_net_t *net, weir_net_received_t *received, bool *moved)
{
    shuffle_t *self = as_shuffle(net);
    weir_net_received_t arrived;
    free(self->delivered);
    self->delivered = NULL;
    const weir_status_t status = weir_net_progress(self->inner, &arrived, moved);
    if (arrived.data)
        hold(self, &arrived);
    if (self->rma != self->inner)
        CHECK_OK(weir_net_progress(self->rma, &arrived, moved));
    weir_list_for_each (link, &self->queues)
        advance_queue(self, weir_container_of(link, region_queue_t, link), moved);
    weir_list_for_each (link, &self->finished) {
        if (is_due(access_at(link)->due)) {
            end_access(access_at(link), access_at(link)->step.status);
            *moved = true;
        }
    }
    *moved |= self->held_count && deliver(self, received);
    return status;
}

static bool has_accesses(const shuffle_t *self)
{
    return !weir_list_is_empty(&self->queues) || !weir_list_is_empty(&self->finished);
}

static bool shuffle_arm(weir_net_t *net)
{
    shuffle_t *self = as_shuffle(net);
    return !has_accesses(self) && !self->held_count && weir_net_arm(self->inner) &&
           (self->rma == self->inner || weir_net_arm(self->rma));
}

static bool shuffle_drain(weir_net_t *net)
{
    shuffle_t *self = as_shuffle(net);
    return !has_accesses(self) && weir_net_drain(self->inner) &&
           (self->rma == self->inner || weir_net_drain(self->rma));
}

static void fail_accesses(weir_link_t *accesses)
{
    weir_list_for_each (link, accesses)
        end_access(access_at(link), WEIR_ERR_STATE);
}

static void shuffle_close(weir_net_t *net)
{
    shuffle_t *self = as_shuffle(net);
    if (self->rma != self->inner)
        weir_net_close(self->rma);
    weir_net_close(self->inner);
    fail_accesses(&self->finished);
    weir_list_for_each (link, &self->queues) {
        fail_accesses(&weir_container_of(link, region_queue_t, link)->accesses);
        free(weir_container_of(link, region_queue_t, link));
    }
    for (int peer = 0; peer < self->size; peer++)
        weir_list_for_each (link, &self->held[peer])
            free(weir_container_of(link, held_am_t, link));
    free(self->delivered);
    free(self->held);
    free(self);
}

static weir_status_t shuffle_open(MPI_Comm mpi, weir_net_t **net)
{
    static atomic_uint opened;
    shuffle_t *self = allocate(sizeof *self);
    *self = (shuffle_t){.net.transport = &table,
                        .rank = weir_bootstrap_rank(mpi),
                        .size = weir_bootstrap_size(mpi),
                        .random = pattern_word(shuffle_seed, (uint64_t)rank << 32 | opened++)};
    self->held = calloc((size_t)self->size, sizeof *self->held);
    CHECK(self->held);
    CHECK_OK(weir_transport_mpi.open(mpi, &self->inner));
    self->rma = self->inner;
    if (getenv("TEST_ADAPTER"))
        CHECK_OK(adapter_transport.open(mpi, &self->rma));
    self->net.has_gpudirect = self->rma->has_gpudirect;
    *net = &self->net;
    return WEIR_OK;
}

static const weir_transport_t table = {
    .name = "shuffling",
    .open = shuffle_open,
    .drain = shuffle_drain,
    .close = shuffle_close,
    .send = shuffle_send,
    .progress = shuffle_progress,
    .arm = shuffle_arm,
    .register_region = shuffle_register,
    .deregister_region = shuffle_deregister,
    .put = shuffle_put,
    .get = shuffle_get,
    .flush = shuffle_flush,
    .abandon = shuffle_abandon,
    .attach = shuffle_attach,
    .detach = shuffle_detach,
    .find_doorbell = doorbell_adapter_find,
};

const weir_transport_t *shuffle_transport(uint64_t seed)
{
    shuffle_seed = seed;
    return &table;
}
