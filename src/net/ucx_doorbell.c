/*
 * The doorbell, on UCX's device API. It has a UCP context of its own, which carries no data of the
 * CPU's. Its progress calls CUDA, so the proxy never polls it: a thread does, while peers connect.
 *
 * A refused put breaks its connection, so each connection serves one owner at a time. It stays open
 * until the network closes, as closing one would unmap all that cuda_ipc has mapped of that peer.
 */
#include "net/ucx.h"

#include "base/sizes.h"
#include "base/thread.h"

#include <stdlib.h>
#include <ucp/api/device/ucp_host.h>

#define POLLING_PERIOD (WEIR_SECOND / 10000)

#define DEVICE_FUNCTIONS(X)                                                                        \
    X(device_local_mem_list_create)                                                                \
    X(device_mem_list_release)                                                                     \
    X(device_remote_mem_list_create)                                                               \
    X(rkey_ptr)

static struct {
#define DECLARE(name) __typeof__(ucp_##name) *(name);
    DEVICE_FUNCTIONS(DECLARE)
} ucp;

typedef struct {
    uint64_t base, address_bytes;
    char data[sizeof(weir_net_doorbell_key_t) - 2 * sizeof(uint64_t)]; /* address, and rkey */
} packed_key_t;

typedef struct connection {
    struct connection *next;
    ucp_ep_h ep;
    const void *owner;
    unsigned users;
    ucs_status_t loss; /* also if it may have broken unseen */
} connection_t;

struct weir_ucx_doorbells {
    weir_ucx_worker_t worker;
    weir_error_t failure; /* to open that */
    weir_device_t *device;
    unsigned resets;
    connection_t **connections; /* a list for each rank */
    weir_link_t states;
};

typedef struct {
    connection_t *connection;
    ucp_rkey_h rkey;
} target_t;

typedef struct {
    weir_link_t link;
    weir_net_doorbell_t *doorbell;
    weir_ucx_doorbells_t *shared; /* NULL once the network has closed */
    ucp_mem_h memhs[WEIR_SOURCES];
    target_t *targets;
    size_t target_count;
    pthread_t poller;
    atomic_bool is_polling;
} state_t;

/* Guards all calls of UCX here. Unlike the network's lock, it is held over CUDA calls. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

/* UCX allocates in the current context. Returns the caller's. */
static void *enter(weir_device_t *device)
{
    pthread_mutex_lock(&mutex);
    void *context = device->ops->save_context();
    device->ops->bind_thread(device);
    return context;
}

static void leave(const weir_device_t *device, void *context)
{
    device->ops->restore_context(context);
    pthread_mutex_unlock(&mutex);
}

/* The context ---------------------------------------------------------------------------------- */

static weir_status_t open_worker(weir_ucx_doorbells_t *shared)
{
#define FIND(name) WEIR_TRY(weir_ucp_find("ucp_" #name, (void **)&ucp.name));
    DEVICE_FUNCTIONS(FIND)
    shared->worker.gpu_ordinal = shared->device->ordinal;
    WEIR_TRY(weir_ucx_worker_open(&shared->worker, WEIR_UCX_FOR_DOORBELL));
    return weir_ucx_worker_check_cuda(&shared->worker);
}

static weir_status_t find_shared(weir_ucx_t *ucx, weir_device_t *device)
{
    weir_ucx_doorbells_t *shared = ucx->doorbells;
    if (!shared) {
        shared = calloc(1, sizeof *shared + (size_t)ucx->size * sizeof(connection_t *));
        if (!shared)
            return weir_fail_memory("the network");
        *shared = (weir_ucx_doorbells_t){
            .device = device, .resets = device->resets, .connections = (void *)(shared + 1)};
        weir_error_keep(&shared->failure, open_worker(shared));
        ucx->doorbells = shared;
    }
    if (shared->device != device || shared->resets != device->resets)
        return weir_fail(WEIR_ERR_UNSUPPORTED,
                         "it serves only the first CUDA context in which a process uses it");
    return weir_error_raise(&shared->failure);
}

static void *poll_until_sealed(void *arg)
{
    const state_t *state = arg;
    while (state->is_polling) {
        void *context = enter(state->shared->device);
        while (weir_ucx_worker_progress(&state->shared->worker))
            continue;
        leave(state->shared->device, context);
        weir_sleep(POLLING_PERIOD);
    }
    return NULL;
}

/* Opening -------------------------------------------------------------------------------------- */

static ucp_device_mem_list_params_t list_params(const state_t *state, size_t count,
                                                const ucp_device_mem_list_elem_t *elements)
{
    return (ucp_device_mem_list_params_t){.field_mask =
                                              UCP_DEVICE_MEM_LIST_PARAMS_FIELD_ELEMENTS |
                                              UCP_DEVICE_MEM_LIST_PARAMS_FIELD_ELEMENT_SIZE |
                                              UCP_DEVICE_MEM_LIST_PARAMS_FIELD_NUM_ELEMENTS |
                                              UCP_DEVICE_MEM_LIST_PARAMS_FIELD_WORKER,
                                          .element_size = sizeof *elements,
                                          .num_elements = count,
                                          .worker = state->shared->worker.origin,
                                          .elements = elements};
}

static weir_status_t list_sources(weir_net_doorbell_t *doorbell)
{
    state_t *state = doorbell->handle;
    ucp_device_mem_list_elem_t elements[WEIR_SOURCES];
    size_t count = 0;
    for (; count < WEIR_SOURCES && doorbell->memory[count].bytes; count++) {
        void *base = (void *)(uintptr_t)doorbell->memory[count].address;
        WEIR_TRY(weir_ucx_worker_map(&state->shared->worker, base, doorbell->memory[count].bytes,
                                     &state->memhs[count]));
        elements[count] =
            (ucp_device_mem_list_elem_t){.field_mask = UCP_DEVICE_MEM_LIST_ELEM_FIELD_MEMH |
                                                       UCP_DEVICE_MEM_LIST_ELEM_FIELD_LOCAL_ADDR,
                                         .memh = state->memhs[count],
                                         .local_addr = base};
    }
    const ucp_device_mem_list_params_t params = list_params(state, count, elements);
    ucp_device_local_mem_list_h list = NULL;
    const ucs_status_t result = ucp.device_local_mem_list_create(&params, &list);
    if (result != UCS_OK)
        return weir_fail(WEIR_ERR_SYSTEM,
                         "UCX cannot list the memory for kernels: %s. If the GPU has room, UCX may "
                         "have missed the allocation; set UCX_MEMTYPE_CACHE=n",
                         weir_ucp.status_string(result));
    doorbell->sources = (uintptr_t)list;
    return WEIR_OK;
}

static weir_status_t pack_key(const weir_net_doorbell_t *doorbell, packed_key_t *key)
{
    const state_t *state = doorbell->handle;
    const weir_ucx_worker_t *worker = &state->shared->worker;
    const size_t used = weir_min(worker->own_address_bytes, sizeof key->data);
    key->base = doorbell->memory[WEIR_SOURCE_EXPOSED].address;
    key->address_bytes = used;
    memcpy(key->data, worker->own_address, used);
    return weir_ucx_worker_pack_key(worker, state->memhs[WEIR_SOURCE_EXPOSED], key->data + used,
                                    sizeof key->data - used);
}

static weir_status_t open_locked(weir_ucx_t *ucx, weir_net_doorbell_t *doorbell,
                                 weir_net_doorbell_key_t *key)
{
    packed_key_t packed = {0};
    WEIR_TRY(find_shared(ucx, doorbell->device));
    state_t *state = doorbell->handle = calloc(1, sizeof *state);
    if (!state)
        return weir_fail_memory("the network");
    state->doorbell = doorbell;
    state->shared = ucx->doorbells;
    weir_list_append(&state->shared->states, &state->link);
    WEIR_TRY(list_sources(doorbell));
    WEIR_TRY(pack_key(doorbell, &packed));
    memcpy(key, &packed, sizeof *key);
    state->is_polling = true;
    const weir_status_t status =
        weir_thread_start("weir-doorbell", poll_until_sealed, state, &state->poller);
    state->is_polling = status == WEIR_OK;
    return status;
}

static weir_status_t open_doorbell(weir_net_t *net, weir_net_doorbell_t *doorbell,
                                   weir_net_doorbell_key_t *key)
{
    void *context = enter(doorbell->device);
    const weir_status_t status = open_locked(weir_as_ucx(net), doorbell, key);
    leave(doorbell->device, context);
    return status;
}

/* Connecting ----------------------------------------------------------------------------------- */

static void note_loss(void *arg, ucp_ep_h ep, ucs_status_t result)
{
    (void)ep;
    ((connection_t *)arg)->loss = result;
}

/* The owner's own, or else an idle one. */
static connection_t *find_connection(connection_t *list, const void *owner)
{
    connection_t *idle = NULL;
    for (connection_t *at = list; at; at = at->next) {
        if (at->loss == UCS_OK && at->users && at->owner == owner)
            return at;
        if (at->loss == UCS_OK && !at->users)
            idle = at;
    }
    return idle;
}

static weir_status_t take_connection(const weir_net_doorbell_t *doorbell, int rank,
                                     const packed_key_t *key, connection_t **taken)
{
    const weir_ucx_doorbells_t *shared = ((state_t *)doorbell->handle)->shared;
    connection_t *connection = find_connection(shared->connections[rank], doorbell->owner);
    if (!connection) {
        connection = calloc(1, sizeof *connection);
        if (!connection)
            return weir_fail_memory("the network");
        const weir_status_t status =
            weir_ucx_connect_to(&shared->worker, key->data, rank,
                                (ucp_err_handler_t){note_loss, connection}, &connection->ep);
        if (status != WEIR_OK) {
            free(connection);
            return status;
        }
        connection->next = shared->connections[rank];
        shared->connections[rank] = connection;
    }
    connection->owner = doorbell->owner;
    connection->users++;
    *taken = connection;
    return WEIR_OK;
}

/* UCX prefers rc_gda. It would take cuda_ipc even for memory that this GPU cannot map. */
static weir_status_t check_lane(weir_net_doorbell_t *doorbell, const target_t *target, int rank,
                                uint64_t base)
{
    void *mapping = NULL;
    const bool has_adapter = weir_ucx_has_lane(target->connection->ep, "rc_gda");
    const bool is_mapped = !has_adapter && weir_ucx_has_lane(target->connection->ep, "cuda_ipc") &&
                           ucp.rkey_ptr(target->rkey, base, &mapping) == UCS_OK;
    if (!has_adapter && !is_mapped)
        return weir_fail(
            WEIR_ERR_UNSUPPORTED,
            "UCX has no lane on which a GPU can reach rank %d. `ucx_info -d` must list "
            "rc_gda, which needs an mlx5 adapter, nvidia-peermem or DMA-BUF, and the "
            "driver's option PeerMappingOverride=1",
            rank);
    if (has_adapter && !doorbell->device->orders_rdma_writes)
        return weir_fail(WEIR_ERR_UNSUPPORTED,
                         "its kernels may see a signal before the adapter's earlier writes. That "
                         "needs a GPU of the H100's class or later");
    doorbell->is_mapped |= is_mapped;
    doorbell->lane = doorbell->is_mapped ? "cuda_ipc" : "rc_gda";
    return WEIR_OK;
}

static weir_status_t add_target(weir_net_doorbell_t *doorbell, weir_net_doorbell_target_t given,
                                ucp_device_mem_list_elem_t *element)
{
    state_t *state = doorbell->handle;
    target_t *target = &state->targets[state->target_count];
    packed_key_t key;
    memcpy(&key, given.key, sizeof key);
    WEIR_TRY(take_connection(doorbell, given.rank, &key, &target->connection));
    state->target_count++;
    ucp_ep_h ep = target->connection->ep;
    WEIR_TRY(
        weir_check_ucx("ucp_ep_rkey_unpack",
                       weir_ucp.ep_rkey_unpack(ep, key.data + key.address_bytes, &target->rkey)));
    *element = (ucp_device_mem_list_elem_t){
        .field_mask = UCP_DEVICE_MEM_LIST_ELEM_FIELD_EP | UCP_DEVICE_MEM_LIST_ELEM_FIELD_RKEY |
                      UCP_DEVICE_MEM_LIST_ELEM_FIELD_REMOTE_ADDR,
        .remote_addr = key.base,
        .rkey = target->rkey,
        .ep = ep};
    return check_lane(doorbell, target, given.rank, key.base);
}

/* Gives UCS_ERR_NOT_CONNECTED until every peer has answered. */
static ucs_status_t try_to_list_targets(weir_net_doorbell_t *doorbell,
                                        const ucp_device_mem_list_elem_t *elements)
{
    const state_t *state = doorbell->handle;
    const ucp_device_mem_list_params_t params = list_params(state, state->target_count, elements);
    ucp_device_remote_mem_list_h list = NULL;
    ucs_status_t result = UCS_OK;
    void *context = enter(doorbell->device);
    for (size_t i = 0; i < state->target_count && result == UCS_OK; i++)
        result = state->targets[i].connection->loss;
    if (result == UCS_OK)
        result = ucp.device_remote_mem_list_create(&params, &list);
    leave(doorbell->device, context);
    doorbell->targets = (uintptr_t)list;
    return result;
}

static weir_status_t list_targets(weir_net_doorbell_t *doorbell,
                                  const ucp_device_mem_list_elem_t *elements)
{
    const uint64_t deadline = weir_now() + WEIR_UCX_CONNECTING_PERIOD;
    ucs_status_t result = UCS_OK;
    while ((result = try_to_list_targets(doorbell, elements)) == UCS_ERR_NOT_CONNECTED &&
           weir_now() < deadline)
        weir_sleep(POLLING_PERIOD);
    if (result == UCS_OK)
        return WEIR_OK;
    return weir_fail(
        WEIR_ERR_SYSTEM,
        "UCX cannot connect the GPU to its peers: %s. Give all ranks the same UCX_TLS, "
        "and UCX_NET_DEVICES on one network",
        weir_ucp.status_string(result));
}

static weir_status_t connect_doorbell(weir_net_doorbell_t *doorbell, size_t count,
                                      const weir_net_doorbell_target_t *targets)
{
    state_t *state = doorbell->handle;
    ucp_device_mem_list_elem_t *elements = calloc(count, sizeof *elements);
    state->targets = calloc(count, sizeof *state->targets);
    weir_status_t status = elements && state->targets ? WEIR_OK : weir_fail_memory("the network");
    void *context = enter(doorbell->device);
    for (size_t i = 0; i < count && status == WEIR_OK; i++)
        status = add_target(doorbell, targets[i], &elements[i]);
    leave(doorbell->device, context);
    if (status == WEIR_OK)
        status = list_targets(doorbell, elements);
    free(elements);
    return status;
}

/* Ending --------------------------------------------------------------------------------------- */

static void seal_doorbell(weir_net_doorbell_t *doorbell)
{
    state_t *state = doorbell->handle;
    if (atomic_exchange(&state->is_polling, false))
        pthread_join(state->poller, NULL);
}

static void release(const weir_net_doorbell_t *doorbell, bool is_after_abort)
{
    const state_t *state = doorbell->handle;
    if (doorbell->targets)
        ucp.device_mem_list_release((void *)(uintptr_t)doorbell->targets);
    if (doorbell->sources)
        ucp.device_mem_list_release((void *)(uintptr_t)doorbell->sources);
    for (target_t *target = state->targets; target < state->targets + state->target_count;
         target++) {
        if (target->rkey)
            weir_ucp.rkey_destroy(target->rkey);
        target->connection->users--;
        if (is_after_abort)
            target->connection->loss = UCS_ERR_CANCELED;
    }
    for (int i = 0; i < WEIR_SOURCES && state->memhs[i]; i++)
        weir_ucp.mem_unmap(state->shared->worker.context, state->memhs[i]);
}

/* After a reset of the GPU, UCX would free what is gone. */
static bool is_intact(const weir_ucx_doorbells_t *shared)
{
    return shared->resets == shared->device->resets;
}

static void detach(state_t *state, bool is_after_abort)
{
    if (state->shared && is_intact(state->shared))
        release(state->doorbell, is_after_abort);
    weir_list_remove(&state->link);
    state->shared = NULL;
}

static void close_doorbell(weir_net_doorbell_t *doorbell, bool is_after_abort)
{
    state_t *state = doorbell->handle;
    void *context = enter(doorbell->device);
    detach(state, is_after_abort);
    leave(doorbell->device, context);
    free(state->targets);
    free(state);
}

/* Plans and windows may outlive the network. By now the kernels of all ranks have ended. */
void weir_ucx_close_doorbells(weir_ucx_t *ucx)
{
    weir_ucx_doorbells_t *shared = ucx->doorbells;
    if (!shared)
        return;
    void *context = enter(shared->device);
    weir_list_for_each (link, &shared->states) {
        state_t *state = weir_container_of(link, state_t, link);
        state->doorbell->is_mapped = false;
        detach(state, false);
    }
    if (is_intact(shared))
        weir_ucx_worker_close(&shared->worker);
    leave(shared->device, context);
    for (int rank = 0; rank < ucx->size; rank++)
        for (connection_t *next = NULL, *at = shared->connections[rank]; at; at = next) {
            next = at->next;
            free(at);
        }
    free(shared);
}

weir_status_t weir_ucx_find_doorbell(const weir_net_doorbell_ops_t **ops)
{
    static const weir_net_doorbell_ops_t table = {UCP_API_MINOR, open_doorbell, connect_doorbell,
                                                  seal_doorbell, close_doorbell};
    if (weir_ucp.minor != UCP_API_MINOR)
        return weir_fail(WEIR_ERR_UNSUPPORTED,
                         "Weir's kernels were compiled for UCX 1.%d, but %s is loaded. Put the "
                         "former on LD_LIBRARY_PATH",
                         UCP_API_MINOR, weir_ucp.name);
    *ops = &table;
    return WEIR_OK;
}
