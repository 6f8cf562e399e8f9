#include "place.h"

#include "require_memory.h"

#include <hwloc.h>
#include <stdlib.h>
#include <string.h>

static int socket_of(hwloc_topology_t topology, hwloc_const_cpuset_t cpus)
{
    hwloc_obj_t socket = NULL;
    while ((socket = hwloc_get_next_obj_by_type(topology, HWLOC_OBJ_PACKAGE, socket)))
        if (hwloc_bitmap_isincluded(cpus, socket->cpuset))
            return (int)socket->logical_index;
    return -1;
}

static int own_socket(hwloc_topology_t topology)
{
    hwloc_cpuset_t cpus = require_memory(hwloc_bitmap_alloc());
    bool is_known = hwloc_get_cpubind(topology, cpus, HWLOC_CPUBIND_THREAD) == 0;
    int socket = is_known ? socket_of(topology, cpus) : -1;
    hwloc_bitmap_free(cpus);
    return socket;
}

static int gpu_socket(hwloc_topology_t topology, const char *bus)
{
    hwloc_obj_t gpu = hwloc_get_pcidev_by_busidstring(topology, bus);
    hwloc_obj_t home =
        gpu ? hwloc_get_non_io_ancestor_obj(topology, gpu) : hwloc_get_root_obj(topology);
    return socket_of(topology, home->cpuset);
}

static void find_sockets(bool uses_gpu, place_t *place)
{
    hwloc_topology_t topology = NULL;
    if (hwloc_topology_init(&topology) != 0)
        return;
    /* Ranks in different cgroups must number the sockets alike. */
    hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
    if (uses_gpu)
        hwloc_topology_set_type_filter(topology, HWLOC_OBJ_PCI_DEVICE,
                                       HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
    if (hwloc_topology_load(topology) == 0) {
        place->socket = own_socket(topology);
        if (uses_gpu)
            place->gpu_socket = gpu_socket(topology, place->gpu.bus);
    }
    hwloc_topology_destroy(topology);
}

place_t place_take(bool uses_gpu)
{
    place_t place = {.socket = -1, .gpu_socket = -1};
    int length = 0;
    MPI_Get_processor_name(place.host, &length);

    MPI_Comm node = MPI_COMM_NULL;
    int local_rank = 0;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_rank(node, &local_rank);
    MPI_Comm_rank(MPI_COMM_WORLD, &place.node);
    const long ranks_per_part = strtol(getenv("WEIR_RANKS_PER_NODE") ?: "", NULL, 10);
    place.part = ranks_per_part > 0 ? (int)(place.node / ranks_per_part) : 0;
    MPI_Bcast(&place.node, 1, MPI_INT, 0, node);
    MPI_Comm_free(&node);

    if (uses_gpu)
        gpu_open(local_rank, &place.gpu);
    find_sockets(uses_gpu, &place);
    return place;
}

bool places_share_gpu(const place_t *one, const place_t *other)
{
    return one->node == other->node && strcmp(one->gpu.bus, other->gpu.bus) == 0;
}

placement_t placement_of(const place_t *one, const place_t *other, bool of_gpus)
{
    if (one->node != other->node)
        return OTHER_NODE;
    if (one->part != other->part)
        return SPLIT_NODE;
    if (of_gpus && places_share_gpu(one, other))
        return SAME_GPU;
    int socket = of_gpus ? one->gpu_socket : one->socket;
    int other_socket = of_gpus ? other->gpu_socket : other->socket;
    if (socket < 0 || other_socket < 0)
        return SAME_NODE;
    return socket == other_socket ? SAME_SOCKET : OTHER_SOCKET;
}

const char *placement_name(placement_t placement)
{
    static const char *const names[] = {"same-gpu",     "same-socket", "same-node",
                                        "other-socket", "split-node",  "other-node"};
    return names[placement];
}
