/* Chooses the transport, and calls it under the network's lock. */
#include "base/log.h"
#include "base/settings.h"
#include "bootstrap/bootstrap.h"
#include "net/transport.h"

/* Ranks of different builds would misread each other. Raise it with any change to a message. */
enum { WIRE_VERSION = 9 };

/* In the order of WEIR_TRANSPORTS, in CMakeLists.txt. */
static const weir_transport_t *const transports[] = {&weir_transport_mpi, &weir_transport_ucx};

const weir_transport_t *weir_transport;
bool weir_net_has_one_caller;
atomic_bool weir_net_has_ban;

static _Thread_local bool is_in_call;

typedef struct {
    weir_device_t *device;
    void *context; /* the caller's, if there is a device */
} scope_t;

/* Any call of a CUDA-aware MPI may move GPU memory, for which it needs a context. The transport may
 * choose another. Either way the caller gets its own back. */
static inline scope_t enter(weir_net_t *net, void (*lock)(weir_lock_t *lock))
{
    lock(&net->lock);
    is_in_call = true;
    scope_t scope = {.device = net->mpis_device};
    if (scope.device) {
        scope.context = scope.device->ops->save_context();
        scope.device->ops->bind_thread(scope.device);
    }
    return scope;
}

static inline void leave(weir_net_t *net, scope_t scope)
{
    if (scope.device)
        scope.device->ops->restore_context(scope.context);
    is_in_call = false;
    weir_unlock(&net->lock);
}

bool weir_net_is_in_call(void)
{
    return is_in_call;
}

#define RETURN_LOCKED(type, net, call)                                                             \
    do {                                                                                           \
        const scope_t scope_ = enter(net, weir_lock);                                              \
        const type result_ = (net)->transport->call;                                               \
        leave(net, scope_);                                                                        \
        return result_;                                                                            \
    } while (0)

static weir_status_t check_agreement(MPI_Comm mpi)
{
    enum { VERSION_BITS = 24 };
    const uint32_t own = WIRE_VERSION | (uint32_t)weir_settings.net << VERSION_BITS;
    uint32_t seen[2] = {own, ~own};
    WEIR_TRY(weir_bootstrap_bitwise_or(mpi, seen, sizeof seen));
    if (seen[0] & seen[1] & ((1U << VERSION_BITS) - 1))
        return weir_fail(WEIR_ERR_UNSUPPORTED,
                         "the ranks have loaded different versions of Weir; this one has %s",
                         weir_version());
    if (seen[0] & seen[1])
        return weir_fail(WEIR_ERR_SETTING,
                         "the ranks have different values of WEIR_NET. Give all the same, "
                         "as weir-run does, or with mpiexec's option for variables");
    return WEIR_OK;
}

weir_status_t weir_net_open(MPI_Comm mpi, weir_net_t **net)
{
    weir_net_t *opened = NULL;
    const weir_transport_t *transport = weir_transport ?: transports[weir_settings.net];
    WEIR_TRY(check_agreement(mpi));
    const weir_status_t status = weir_bootstrap_agree(mpi, transport->open(mpi, &opened));
    if (status == WEIR_OK && opened) {
        weir_log(WEIR_LOG_INFO, "using the %s transport between nodes%s%s", weir_net_name(opened),
                 opened->adapter ? ", on " : "", opened->adapter ?: "");
        *net = opened;
    } else if (opened) {
        weir_net_close(opened);
    }
    return status;
}

bool weir_net_drain(weir_net_t *net)
{
    RETURN_LOCKED(bool, net, drain(net));
}

void weir_net_close(weir_net_t *net)
{
    weir_list_for_each (link, &net->remotes)
        weir_net_detach(net, weir_container_of(link, weir_net_remote_t, link));
    weir_list_for_each (link, &net->regions)
        weir_net_deregister(net, weir_container_of(link, weir_net_region_t, link), true);
    net->transport->close(net);
}

const char *weir_net_name(const weir_net_t *net)
{
    return net->name ?: net->transport->name;
}

const char *weir_net_adapter(const weir_net_t *net)
{
    return net->adapter;
}

weir_status_t weir_net_check_peer(weir_net_t *net, int rank)
{
    if (!net->transport->check_peer)
        return WEIR_OK;
    RETURN_LOCKED(weir_status_t, net, check_peer(net, rank));
}

bool weir_net_takes_gpu_memory(const weir_net_t *net)
{
    return net->takes_gpu_memory;
}

weir_status_t weir_net_check_gpudirect(const weir_net_t *net)
{
    if (net->has_gpudirect)
        return WEIR_OK;
    if (net->lacks_gpudirect)
        return weir_fail(WEIR_ERR_UNSUPPORTED, "%s", net->lacks_gpudirect);
    return weir_fail(WEIR_ERR_UNSUPPORTED, "the %s transport cannot do it; set WEIR_NET=ucx",
                     net->transport->name);
}

weir_status_t weir_net_find_doorbell(const weir_net_t *net, const weir_net_doorbell_ops_t **ops)
{
    if (net->transport->find_doorbell)
        return net->transport->find_doorbell(ops);
    return weir_fail(WEIR_ERR_UNSUPPORTED, "the %s transport cannot do it; set WEIR_NET=ucx",
                     net->transport->name);
}

weir_status_t weir_net_send(weir_net_t *net, int rank, const weir_am_t *am)
{
    RETURN_LOCKED(weir_status_t, net, send(net, rank, am));
}

weir_status_t weir_net_progress(weir_net_t *net, weir_net_received_t *received, bool *moved)
{
    received->data = NULL;
    const scope_t scope = enter(net, weir_lock_after_others);
    const weir_status_t status = net->transport->progress(net, received, moved);
    leave(net, scope);
    return status;
}

bool weir_net_arm(weir_net_t *net)
{
    RETURN_LOCKED(bool, net, arm(net));
}

weir_status_t weir_net_register(weir_net_t *net, weir_net_region_t *region)
{
    const scope_t scope = enter(net, weir_lock);
    const weir_status_t status = net->transport->register_region(net, region);
    if (status == WEIR_OK)
        weir_list_append(&net->regions, &region->link);
    if (status == WEIR_OK && region->device && net->takes_gpu_memory)
        net->mpis_device = region->device;
    leave(net, scope);
    return status;
}

bool weir_net_deregister(weir_net_t *net, weir_net_region_t *region, bool gives_up)
{
    if (!region->handle)
        return true;
    const scope_t scope = enter(net, weir_lock);
    if (net->transport->deregister_region(net, region, gives_up)) {
        region->handle = NULL;
        weir_list_remove(&region->link);
    }
    leave(net, scope);
    return !region->handle;
}

weir_status_t weir_net_attach(weir_net_t *net, weir_net_remote_t *remote)
{
    if (!net->transport->attach)
        return WEIR_OK;
    const scope_t scope = enter(net, weir_lock);
    const weir_status_t status = net->transport->attach(net, remote);
    if (remote->handle)
        weir_list_append(&net->remotes, &remote->link);
    leave(net, scope);
    return status;
}

void weir_net_detach(weir_net_t *net, weir_net_remote_t *remote)
{
    if (!remote->handle)
        return;
    const scope_t scope = enter(net, weir_lock);
    net->transport->detach(net, remote);
    weir_list_remove(&remote->link);
    leave(net, scope);
    remote->handle = NULL;
}

weir_status_t weir_net_put(weir_net_t *net, weir_net_op_t *op)
{
    RETURN_LOCKED(weir_status_t, net, put(net, op));
}

weir_status_t weir_net_get(weir_net_t *net, weir_net_op_t *op)
{
    RETURN_LOCKED(weir_status_t, net, get(net, op));
}

weir_status_t weir_net_flush(weir_net_t *net, weir_net_op_t *op)
{
    RETURN_LOCKED(weir_status_t, net, flush(net, op));
}

bool weir_net_abandon(weir_net_t *net, weir_net_op_t *op)
{
    if (op->is_complete)
        return true;
    const scope_t scope = enter(net, weir_lock);
    const bool has_let_go = op->is_complete || net->transport->abandon(net, op);
    leave(net, scope);
    return has_let_go || !op->bytes;
}

weir_status_t weir_net_expect(weir_net_t *net, const weir_net_expected_t *put)
{
    if (!net->transport->expect)
        return WEIR_OK;
    RETURN_LOCKED(weir_status_t, net, expect(net, put));
}
