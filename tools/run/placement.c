#include "placement.h"

#include "complain.h"

#include <limits.h>
#include <string.h>

typedef struct {
    hwloc_obj_t near; /* its GPU, or the machine */
    hwloc_obj_t area; /* whose CPUs it divides with others; NULL once it has its own */
    hwloc_cpuset_t cpus;
    int local_rank;
} claim_t;

typedef struct {
    const machine_t *machine;
    const map_rule_t *map;
    const char *host;
    int ranks;
    claim_t *claims;
} node_t;

/* Programs that know nothing of Weir take the GPU of their local rank, so that is the one to be
 * near. */
static int choose_gpu(const node_t *node, int rank)
{
    int count = node->machine->gpus.count;
    const map_rule_t *rule = map_find(node->map, node->host, rank, MAP_GPU);
    if (!rule)
        return count ? rank % count : -1;
    int gpu = text_to_number(rule->values[MAP_GPU]);
    if (gpu >= count)
        fail(EXIT_USAGE, "%s: there is no GPU %d: %s has %d visible", rule->origin, gpu, node->host,
             count);
    return gpu;
}

static void take_mapped_cpus(const node_t *node, claim_t *claim)
{
    const map_rule_t *rule = map_find(node->map, node->host, claim->local_rank, MAP_CPUS);
    if (!rule)
        return;
    hwloc_const_cpuset_t allowed = hwloc_get_root_obj(node->machine->topology)->cpuset;
    claim->area = NULL;
    claim->cpus = hwloc_bitmap_alloc();
    hwloc_bitmap_list_sscanf(claim->cpus, rule->values[MAP_CPUS]);
    if (hwloc_bitmap_iszero(claim->cpus) || !hwloc_bitmap_isincluded(claim->cpus, allowed))
        fail(EXIT_USAGE, "%s: cpus=%s is not within %s, which the job may use on %s", rule->origin,
             rule->values[MAP_CPUS], text_of_set(allowed), node->host);
}

/* Ranks get whole cores if there are enough, or else hardware threads. Returns the depth of that
 * unit, or -1 if they outnumber both. */
static int unit_depth(hwloc_topology_t topology, int ranks)
{
    int cores = hwloc_get_type_or_below_depth(topology, HWLOC_OBJ_CORE);
    int threads = hwloc_get_type_depth(topology, HWLOC_OBJ_PU);
    if (ranks <= (int)hwloc_get_nbobjs_by_depth(topology, cores))
        return cores;
    return ranks <= (int)hwloc_get_nbobjs_by_depth(topology, threads) ? threads : -1;
}

static bool is_within(const claim_t *claim, hwloc_obj_t area)
{
    return claim->area && hwloc_bitmap_isincluded(claim->area->cpuset, area->cpuset);
}

/* An area takes in those inside it, and grows while it has fewer units than ranks. So in the end
 * any two are the same or apart. */
static void widen_area(const node_t *node, hwloc_topology_t topology, hwloc_obj_t area, int depth)
{
    for (;; area = area->parent) {
        unsigned inside = 0;
        for (int i = 0; i < node->ranks; i++)
            if (is_within(&node->claims[i], area)) {
                node->claims[i].area = area;
                inside++;
            }
        if (!area->parent ||
            inside <= hwloc_get_nbobjs_inside_cpuset_by_depth(topology, area->cpuset, depth))
            return;
    }
}

static int compare_claims(const void *one, const void *other)
{
    const claim_t *first = *(claim_t *const *)one;
    const claim_t *second = *(claim_t *const *)other;
    int order = hwloc_bitmap_compare_first(machine_home(first->near)->cpuset,
                                           machine_home(second->near)->cpuset);
    return order ? order : first->local_rank - second->local_rank;
}

static void divide_area(const node_t *node, hwloc_topology_t topology, hwloc_obj_t area, int depth)
{
    claim_t **sharers = allocate_zeros(node->ranks, sizeof(claim_t *));
    unsigned count = 0;
    for (int i = 0; i < node->ranks; i++)
        if (node->claims[i].area == area)
            sharers[count++] = &node->claims[i];
    qsort(sharers, count, sizeof(claim_t *), compare_claims);
    hwloc_cpuset_t *shares = allocate_zeros(count, sizeof(hwloc_cpuset_t));
    hwloc_distrib(topology, &area, 1, shares, count, depth, 0);
    for (unsigned i = 0; i < count; i++) {
        sharers[i]->cpus = shares[i];
        sharers[i]->area = NULL;
    }
}

/* A copy of the machine without the CPUs that the map gives away, unless it gives away all. */
static hwloc_topology_t unclaimed_part(const node_t *node)
{
    hwloc_topology_t topology = NULL;
    if (hwloc_topology_dup(&topology, node->machine->topology) != 0)
        fail(EXIT_FAILURE, "cannot copy the topology: %m");
    hwloc_cpuset_t unclaimed = hwloc_bitmap_dup(hwloc_get_root_obj(topology)->cpuset);
    for (int i = 0; i < node->ranks; i++)
        if (node->claims[i].cpus)
            hwloc_bitmap_andnot(unclaimed, unclaimed, node->claims[i].cpus);
    if (!hwloc_bitmap_iszero(unclaimed))
        hwloc_topology_restrict(topology, unclaimed, 0);
    hwloc_bitmap_free(unclaimed);
    return topology;
}

static hwloc_obj_t counterpart(hwloc_topology_t topology, hwloc_obj_t area)
{
    hwloc_cpuset_t cpus = hwloc_bitmap_alloc();
    for (; hwloc_bitmap_iszero(cpus); area = area->parent)
        hwloc_bitmap_and(cpus, area->cpuset, hwloc_get_root_obj(topology)->cpuset);
    hwloc_obj_t found = hwloc_get_obj_covering_cpuset(topology, cpus);
    hwloc_bitmap_free(cpus);
    return found;
}

static void choose_cpus(const node_t *node)
{
    claim_t *claims = node->claims;
    hwloc_topology_t topology = unclaimed_part(node);
    int waiting = 0;
    for (int i = 0; i < node->ranks; i++)
        if (claims[i].area) {
            claims[i].area = counterpart(topology, claims[i].area);
            waiting++;
        }
    int depth = unit_depth(topology, waiting);
    for (int i = 0; depth >= 0 && i < node->ranks; i++)
        if (claims[i].area)
            widen_area(node, topology, claims[i].area, depth);
    for (int i = 0; i < node->ranks; i++) {
        /* Too many ranks do better to share an area than to queue for one CPU each. */
        if (claims[i].area && depth < 0)
            claims[i].cpus = hwloc_bitmap_dup(claims[i].area->cpuset);
        else if (claims[i].area)
            divide_area(node, topology, claims[i].area, depth);
    }
    hwloc_topology_destroy(topology);
}

static int choose_numa_node(const node_t *node, const claim_t *claim)
{
    const map_rule_t *rule = map_find(node->map, node->host, claim->local_rank, MAP_NUMA);
    if (!rule)
        return machine_numa_node(node->machine, claim->cpus);
    int number = text_to_number(rule->values[MAP_NUMA]);
    if (!hwloc_get_numanode_obj_by_os_index(node->machine->topology, number))
        fail(EXIT_USAGE, "%s: the job may use no NUMA node %d on %s", rule->origin, number,
             node->host);
    return number;
}

static const char *mapped_adapter(const node_t *node, const map_rule_t *rule)
{
    const char *name = rule->values[MAP_ADAPTER];
    for (int i = 0; i < node->machine->adapter_count; i++)
        if (text_starts_with(node->machine->adapters[i].name, text_format("%s:", name)))
            return node->machine->adapters[i].name;
    return name;
}

/* The nearest, and among those the one with the fewest ranks so far. */
static const char *choose_adapter(const node_t *node, const claim_t *claim, int *users)
{
    const machine_t *machine = node->machine;
    const map_rule_t *rule = map_find(node->map, node->host, claim->local_rank, MAP_ADAPTER);
    if (rule)
        return mapped_adapter(node, rule);
    if (getenv("UCX_NET_DEVICES"))
        return getenv("UCX_NET_DEVICES");
    hwloc_obj_t from = claim->near->parent
                           ? claim->near
                           : hwloc_get_obj_covering_cpuset(machine->topology, claim->cpus);
    int best = -1;
    long least = LONG_MAX;
    for (int i = 0; i < machine->adapter_count; i++) {
        const adapter_t *adapter = &machine->adapters[i];
        long cost = (long)machine_hops(from, adapter->object) * node->ranks + users[i];
        if (adapter->is_usable && cost < least) {
            best = i;
            least = cost;
        }
    }
    if (best < 0)
        return NULL;
    users[best]++;
    return machine->adapters[best].name;
}

placement_t *placement_make(const machine_t *machine, const map_rule_t *map, const char *host,
                            int ranks)
{
    placement_t *placements = allocate_zeros(ranks, sizeof *placements);
    claim_t *claims = allocate_zeros(ranks, sizeof *claims);
    node_t node = {machine, map, host, ranks, claims};
    for (int rank = 0; rank < ranks; rank++) {
        int gpu = placements[rank].gpu = choose_gpu(&node, rank);
        hwloc_obj_t near =
            gpu < 0 ? hwloc_get_root_obj(machine->topology) : machine->gpus.items[gpu].object;
        claims[rank] = (claim_t){.near = near, .area = machine_home(near), .local_rank = rank};
        take_mapped_cpus(&node, &claims[rank]);
    }
    choose_cpus(&node);
    int *users = allocate_zeros(machine->adapter_count, sizeof *users);
    for (int rank = 0; rank < ranks; rank++) {
        placements[rank].cpus = text_of_set(claims[rank].cpus);
        placements[rank].numa_node = choose_numa_node(&node, &claims[rank]);
        placements[rank].adapter = choose_adapter(&node, &claims[rank], users);
        hwloc_bitmap_free(claims[rank].cpus);
    }
    return placements;
}

bool placement_shares_a_gpu(const placement_t *placements, int ranks)
{
    bool is_taken[GPUS_MAX] = {false};
    for (int rank = 0; rank < ranks && placements[rank].gpu >= 0; rank++) {
        if (is_taken[placements[rank].gpu])
            return true;
        is_taken[placements[rank].gpu] = true;
    }
    return false;
}
