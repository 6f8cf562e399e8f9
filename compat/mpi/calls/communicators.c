/* The blocking calls that make communicators of this job, and those that name or free any. */
#include "comm.h"

#define DEFINE(name, parameters, arguments, follow)                                                \
    int MPI_##name parameters                                                                      \
    {                                                                                              \
        TRY(PMPI_##name arguments);                                                                \
        follow(*made);                                                                             \
        return MPI_SUCCESS;                                                                        \
    }
#define CONSTRUCTOR(name, parameters, arguments) DEFINE(name, parameters, arguments, comm_adopt)

/* clang-format off */
CONSTRUCTOR(Comm_dup, (MPI_Comm comm, MPI_Comm *made), (comm, made))
CONSTRUCTOR(Comm_dup_with_info, (MPI_Comm comm, MPI_Info info, MPI_Comm *made), (comm, info, made))
CONSTRUCTOR(Comm_create, (MPI_Comm comm, MPI_Group group, MPI_Comm *made), (comm, group, made))
CONSTRUCTOR(Comm_create_group, (MPI_Comm comm, MPI_Group group, int tag, MPI_Comm *made),
            (comm, group, tag, made))
CONSTRUCTOR(Comm_split, (MPI_Comm comm, int color, int key, MPI_Comm *made),
            (comm, color, key, made))
CONSTRUCTOR(Comm_split_type, (MPI_Comm comm, int type, int key, MPI_Info info, MPI_Comm *made),
            (comm, type, key, info, made))
CONSTRUCTOR(Intercomm_merge, (MPI_Comm comm, int high, MPI_Comm *made), (comm, high, made))
CONSTRUCTOR(Cart_create,
            (MPI_Comm comm, int count, const int dims[], const int periods[], int reorder,
             MPI_Comm *made),
            (comm, count, dims, periods, reorder, made))
CONSTRUCTOR(Cart_sub, (MPI_Comm comm, const int remain[], MPI_Comm *made), (comm, remain, made))
CONSTRUCTOR(Graph_create,
            (MPI_Comm comm, int count, const int index[], const int edges[], int reorder,
             MPI_Comm *made),
            (comm, count, index, edges, reorder, made))
CONSTRUCTOR(Dist_graph_create,
            (MPI_Comm comm, int count, const int sources[], const int degrees[],
             const int targets[], const int weights[], MPI_Info info, int reorder, MPI_Comm *made),
            (comm, count, sources, degrees, targets, weights, info, reorder, made))
CONSTRUCTOR(Dist_graph_create_adjacent,
            (MPI_Comm comm, int in, const int sources[], const int in_weights[], int out,
             const int targets[], const int out_weights[], MPI_Info info, int reorder,
             MPI_Comm *made),
            (comm, in, sources, in_weights, out, targets, out_weights, info, reorder, made))
CONSTRUCTOR(Intercomm_create,
            (MPI_Comm local, int leader, MPI_Comm bridge, int peer, int tag, MPI_Comm *made),
            (local, leader, bridge, peer, tag, made))

/* A session's communicators may outlive Weir. */
#if HAS_MPI_4_CALLS
DEFINE(Comm_create_from_group,
       (MPI_Group group, const char *tag, MPI_Info info, MPI_Errhandler handler, MPI_Comm *made),
       (group, tag, info, handler, made), comm_mark)
DEFINE(Intercomm_create_from_groups,
       (MPI_Group local, int leader, MPI_Group remote, int peer, const char *tag, MPI_Info info,
        MPI_Errhandler handler, MPI_Comm *made),
       (local, leader, remote, peer, tag, info, handler, made), comm_mark)
#endif
/* clang-format on */

int MPI_Comm_set_name(MPI_Comm comm, const char *name)
{
    TRY(PMPI_Comm_set_name(comm, name));
    comm_rename(comm, name);
    return MPI_SUCCESS;
}

int MPI_Comm_free(MPI_Comm *comm)
{
    return comm_free(comm, PMPI_Comm_free);
}

int MPI_Comm_disconnect(MPI_Comm *comm)
{
    return comm_free(comm, PMPI_Comm_disconnect);
}
