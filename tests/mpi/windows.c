#include "windows.h"

#include <string.h>

ints_t ints_create(flavour_t flavour, kind_t kind, size_t count)
{
    const size_t bytes = count * sizeof(int);
    buffer_t zeros = buffer_create(PAGEABLE, bytes);
    ints_t ints = {.flavour = flavour};
    /* MPICH 4.0 on UCX rounds the base of host memory down. */
    const size_t skew =
        (int)kind < rig->kinds && (kind == DEVICE || kind == POOL) ? rank % 2 * sizeof(int) : 0;
    ints.memory = slice(buffer_create(kind, bytes + skew), skew, bytes);
    copy_in(ints.memory, memset(zeros.at, 0, bytes));
    MPI_Comm comm = comm_create(count % 2 ? MATCHED_BY_MPI : MATCHED_BY_WEIR);
    if (flavour == CREATED) {
        CHECK_MPI(MPI_Win_create(ints.memory.at, (MPI_Aint)bytes, sizeof(int), MPI_INFO_NULL, comm,
                                 &ints.win));
    } else {
        CHECK_MPI(MPI_Win_create_dynamic(MPI_INFO_NULL, comm, &ints.win));
        CHECK_MPI(MPI_Win_attach(ints.win, ints.memory.at, (MPI_Aint)bytes));
    }
    MPI_Win_set_errhandler(ints.win, MPI_ERRORS_RETURN);
    CHECK(ranks <= MOST_RANKS);
    CHECK_MPI(MPI_Allgather(&ints.memory.at, 1, MPI_AINT, ints.bases, 1, MPI_AINT, comm));
    CHECK_MPI(MPI_Comm_free(&comm));
    return ints;
}

void ints_free(ints_t *ints)
{
    CHECK_MPI(MPI_Barrier(MPI_COMM_WORLD));
    if (ints->flavour == DYNAMIC)
        CHECK_MPI(MPI_Win_detach(ints->win, ints->memory.at));
    CHECK_MPI(MPI_Win_free(&ints->win));
    CHECK(ints->win == MPI_WIN_NULL);
}

buffer_t int_on(kind_t kind, int value)
{
    buffer_t buffer = buffer_create(kind, sizeof value);
    copy_in(buffer, &value);
    return buffer;
}

int int_in(buffer_t buffer, size_t index)
{
    int value = 0;
    copy_out(&value, slice(buffer, index * sizeof value, sizeof value));
    return value;
}

void set_int(buffer_t buffer, size_t index, int value)
{
    copy_in(slice(buffer, index * sizeof value, sizeof value), &value);
}

MPI_Group group_of(int member)
{
    MPI_Group all = MPI_GROUP_NULL;
    MPI_Group one = MPI_GROUP_NULL;
    MPI_Comm_group(MPI_COMM_WORLD, &all);
    MPI_Group_incl(all, 1, &member, &one);
    MPI_Group_free(&all);
    return one;
}
