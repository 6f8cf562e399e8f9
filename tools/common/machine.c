#include "machine.h"

#include "complain.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

enum { PORTS_MAX = 8 };

static void read_file(hwloc_topology_t topology, const char *file, unsigned flags)
{
    if (access(file, R_OK) != 0)
        fail(EXIT_USAGE, "--topology: cannot read '%s': %m", file);
    if (flags & MACHINE_BINDS)
        hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_IS_THISSYSTEM);
    if (hwloc_topology_set_xml(topology, file) != 0 || hwloc_topology_load(topology) != 0)
        fail(EXIT_USAGE,
             "--topology: '%s' is not XML that hwloc %s can read: write it with 'lstopo FILE.xml', "
             "to which hwloc 3 needs '--export-xml-flags v2' added",
             file, HWLOC_VERSION);
}

static void read_this_machine(hwloc_topology_t topology)
{
    /* These plug-ins would start the GPU's driver or look for X servers, and tell nothing new. */
    static const char *const unwanted[] = {"gl", "opencl", "cuda", "nvml", "rsmi", "levelzero"};
    for (size_t i = 0; i < COUNT_OF(unwanted); i++)
        hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST,
                                      unwanted[i]);
    if (hwloc_topology_load(topology) != 0)
        fail(EXIT_FAILURE, "hwloc cannot read this machine: %m");
}

static void keep_affinity(hwloc_topology_t topology)
{
    hwloc_cpuset_t cpus = hwloc_bitmap_alloc();
    if (hwloc_get_cpubind(topology, cpus, HWLOC_CPUBIND_THREAD) == 0)
        hwloc_topology_restrict(topology, cpus, HWLOC_RESTRICT_FLAG_ADAPT_IO);
    hwloc_bitmap_free(cpus);
}

static const char *port_info(hwloc_obj_t device, int port, const char *field)
{
    return hwloc_obj_get_info_by_name(device, text_format("Port%d%s", port, field));
}

static void add_ports(machine_t *machine, hwloc_obj_t device)
{
    for (int port = 1; port <= PORTS_MAX && port_info(device, port, "State"); port++) {
        bool is_active = strcmp(port_info(device, port, "State"), "4") == 0;
        const char *lid = port_info(device, port, "LID");
        const char *fabric = lid && strcmp(lid, "0x0") != 0 ? "InfiniBand" : "RoCE";
        machine->adapters[machine->adapter_count++] =
            (adapter_t){text_format("%s:%d", device->name, port), is_active ? fabric : "RDMA",
                        is_active, device};
    }
}

/* Ranks on different fabrics could not reach each other, and RoCE beside InfiniBand is usually for
 * storage. */
static void prefer_infiniband(machine_t *machine)
{
    bool has_infiniband = false;
    for (int i = 0; i < machine->adapter_count; i++)
        has_infiniband |= strcmp(machine->adapters[i].fabric, "InfiniBand") == 0;
    for (int i = 0; has_infiniband && i < machine->adapter_count; i++)
        machine->adapters[i].is_usable = strcmp(machine->adapters[i].fabric, "InfiniBand") == 0;
}

static bool is_beside_rdma(hwloc_obj_t device)
{
    for (hwloc_obj_t other = device->parent->io_first_child; other; other = other->next_sibling)
        if (other->type == HWLOC_OBJ_OS_DEVICE &&
            other->attr->osdev.type == HWLOC_OBJ_OSDEV_OPENFABRICS)
            return true;
    return false;
}

static void find_adapters(machine_t *machine)
{
    size_t devices = hwloc_get_nbobjs_by_type(machine->topology, HWLOC_OBJ_OS_DEVICE);
    machine->adapters = allocate_zeros(devices * PORTS_MAX, sizeof(adapter_t));
    for (hwloc_obj_t device = NULL; (device = hwloc_get_next_osdev(machine->topology, device));) {
        if (device->attr->osdev.type == HWLOC_OBJ_OSDEV_OPENFABRICS)
            add_ports(machine, device);
        else if (device->attr->osdev.type == HWLOC_OBJ_OSDEV_NETWORK && !is_beside_rdma(device))
            machine->adapters[machine->adapter_count++] =
                (adapter_t){device->name, "Ethernet", false, device};
    }
    prefer_infiniband(machine);
}

const machine_t *machine_load(const char *file, unsigned flags)
{
    static machine_t machine;
    if (hwloc_topology_init(&machine.topology) != 0)
        fail(EXIT_FAILURE, "cannot start hwloc: %m");
    hwloc_topology_set_io_types_filter(machine.topology, HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
    if (file)
        read_file(machine.topology, file, flags);
    else
        read_this_machine(machine.topology);
    if (flags & MACHINE_KEEPS_AFFINITY)
        keep_affinity(machine.topology);
    machine.gpus = file ? gpus_in_topology(machine.topology) : gpus_from_driver(machine.topology);
    find_adapters(&machine);
    return &machine;
}

hwloc_obj_t machine_home(hwloc_obj_t object)
{
    while (!object->cpuset || hwloc_bitmap_iszero(object->cpuset))
        object = object->parent;
    return object;
}

/* The first is the ordinary memory: hwloc lists faster or further kinds after it. */
int machine_numa_node(const machine_t *machine, hwloc_const_cpuset_t cpus)
{
    hwloc_obj_t node = hwloc_get_next_obj_covering_cpuset_by_type(machine->topology, cpus,
                                                                  HWLOC_OBJ_NUMANODE, NULL);
    return node && hwloc_bitmap_isincluded(cpus, node->cpuset) ? (int)node->os_index : -1;
}

static bool holds(hwloc_obj_t ancestor, hwloc_obj_t object)
{
    while (object && object != ancestor)
        object = object->parent;
    return object != NULL;
}

int machine_hops(hwloc_obj_t one, hwloc_obj_t other)
{
    int hops = 0;
    for (; !holds(one, other); one = one->parent)
        hops++;
    return hops;
}

distance_t machine_distance(const machine_t *machine, hwloc_obj_t one, hwloc_obj_t other)
{
    hwloc_obj_t shared = one;
    while (!holds(shared, other))
        shared = shared->parent;
    if (shared->type == HWLOC_OBJ_BRIDGE &&
        shared->attr->bridge.upstream_type == HWLOC_OBJ_BRIDGE_HOST)
        return DISTANCE_BRIDGE;
    if (hwloc_obj_type_is_io(shared->type))
        return DISTANCE_SWITCH;
    hwloc_obj_t cover = hwloc_get_obj_covering_cpuset(machine->topology, shared->cpuset);
    if (!cover)
        cover = shared;
    bool is_in_socket = cover->type == HWLOC_OBJ_PACKAGE ||
                        hwloc_get_ancestor_obj_by_type(machine->topology, HWLOC_OBJ_PACKAGE, cover);
    if (!is_in_socket)
        return DISTANCE_FAR;
    return machine_numa_node(machine, shared->cpuset) >= 0 ? DISTANCE_NUMA : DISTANCE_SOCKET;
}

const char *machine_host_name(void)
{
    static char name[HOST_NAME_MAX + 1];
    gethostname(name, HOST_NAME_MAX);
    return name;
}
