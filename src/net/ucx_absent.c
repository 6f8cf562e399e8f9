/* In place of the UCX transport, in a build without UCX's headers. */
#include "net/transport.h"

static weir_status_t refuse(MPI_Comm mpi, weir_net_t **net)
{
    (void)mpi;
    (void)net;
    return weir_fail(WEIR_ERR_UNSUPPORTED,
                     "WEIR_NET=ucx, but this Weir was built without UCX. Build it again with the "
                     "headers of UCX 1.13 or later (libucx-dev), or set WEIR_NET=mpi");
}

const weir_transport_t weir_transport_ucx = {.name = "UCX", .open = refuse};
