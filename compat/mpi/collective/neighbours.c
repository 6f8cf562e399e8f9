#include "collective/neighbours.h"

#include <stdlib.h>
#include <string.h>

/* Behind the ranks there is room for as many weights. */
static neighbours_t *allocate(MPI_Comm mpi, int sources, int targets)
{
    neighbours_t *all = calloc(1, sizeof *all + 2 * sizeof(int) * (sources + targets + 1));
    if (!all) { /* this rank would match in the MPI, and its peers in Weir */
        weir_log(WEIR_LOG_WARN, "out of memory for a topology");
        PMPI_Abort(mpi, MPI_ERR_NO_MEM);
        abort();
    }
    all->sources = sources;
    all->targets = targets;
    return all;
}

static neighbours_t *list_directed(MPI_Comm mpi)
{
    int sources = 0;
    int targets = 0;
    PMPI_Dist_graph_neighbors_count(mpi, &sources, &targets, &(int){0});
    neighbours_t *all = allocate(mpi, sources, targets);
    int *weights = all->ranks + sources + targets;
    PMPI_Dist_graph_neighbors(mpi, sources, all->ranks, weights, targets, all->ranks + sources,
                              weights + sources);
    return all;
}

static neighbours_t *list_undirected(const comm_t *comm, bool is_cartesian)
{
    int count = 0;
    if (is_cartesian)
        PMPI_Cartdim_get(comm->mpi, &count);
    else
        PMPI_Graph_neighbors_count(comm->mpi, comm->rank, &count);
    count *= is_cartesian ? 2 : 1;
    neighbours_t *all = allocate(comm->mpi, count, count);
    all->is_cartesian = is_cartesian;
    for (int i = 0; is_cartesian && i < count; i += 2)
        PMPI_Cart_shift(comm->mpi, i / 2, 1, &all->ranks[i], &all->ranks[i + 1]);
    if (!is_cartesian)
        PMPI_Graph_neighbors(comm->mpi, comm->rank, count, all->ranks);
    memcpy(all->ranks + count, all->ranks, count * sizeof(int));
    return all;
}

const neighbours_t *neighbours_of(comm_t *comm)
{
    int topology = MPI_UNDEFINED;
    if (!comm->neighbours)
        PMPI_Topo_test(comm->mpi, &topology);
    if (topology != MPI_UNDEFINED)
        comm->neighbours = topology == MPI_DIST_GRAPH ? list_directed(comm->mpi)
                                                      : list_undirected(comm, topology == MPI_CART);
    return comm->neighbours;
}
