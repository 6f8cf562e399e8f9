/* Counts all that this process's CPU gives the network, through the linker's --wrap. */
#include "kernels/proxy_calls.h"

#include "net/net.h"

static atomic_long calls;

long count_proxy_calls(void)
{
    return calls;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
__typeof__(weir_net_send) __real_weir_net_send, __wrap_weir_net_send;
__typeof__(weir_net_put) __real_weir_net_put, __wrap_weir_net_put;
__typeof__(weir_net_get) __real_weir_net_get, __wrap_weir_net_get;

weir_status_t __wrap_weir_net_send(weir_net_t *net, int rank, const weir_am_t *am)
{
    calls++;
    return __real_weir_net_send(net, rank, am);
}

weir_status_t __wrap_weir_net_put(weir_net_t *net, weir_net_op_t *op)
{
    calls++;
    return __real_weir_net_put(net, op);
}

weir_status_t __wrap_weir_net_get(weir_net_t *net, weir_net_op_t *op)
{
    calls++;
    return __real_weir_net_get(net, op);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
