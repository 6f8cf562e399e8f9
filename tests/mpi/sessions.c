/* Usage: mpi-sessions alone|before-world|after-world
 *
 * Passes GPU memory in MPI 4's sessions, which begin before or after MPI_Init, or without it. The
 * harness's main would call that, so this one takes its place. */
#include "base/thread.h"
#include "values.h"

#include <stdlib.h>
#include <string.h>

#if HAS_MPI_4_CALLS
enum { COUNT = 20000 };

typedef struct {
    MPI_Session session;
    MPI_Comm comm;
} library_t;

static library_t open_library(const char *name)
{
    library_t library;
    MPI_Group group = MPI_GROUP_NULL;
    MPI_Info info = MPI_INFO_NULL;
    MPI_Info_create(&info);
    MPI_Info_set(info, "thread_level", "MPI_THREAD_MULTIPLE");
    CHECK_MPI(MPI_Session_init(info, MPI_ERRORS_ARE_FATAL, &library.session));
    MPI_Info_free(&info);
    CHECK_MPI(MPI_Group_from_session_pset(library.session, "mpi://WORLD", &group));
    CHECK_MPI(MPI_Comm_create_from_group(group, name, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL,
                                         &library.comm));
    MPI_Group_free(&group);
    return library;
}

static void close_library(library_t library)
{
    CHECK_MPI(MPI_Comm_free(&library.comm));
    CHECK_MPI(MPI_Session_finalize(&library.session));
}

static void use(MPI_Comm comm)
{
    MPI_Request requests[2];
    MPI_Datatype whole = MPI_DATATYPE_NULL;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &ranks);
    CHECK_EQUAL(ranks, test_setting("TEST_RANKS", ranks));
    MPI_Type_contiguous(COUNT, MPI_INT, &whole);
    MPI_Type_commit(&whole);
    buffer_t out = buffer_filled(DEVICE, COUNT * sizeof(int), rank);
    buffer_t in = buffer_create(DEVICE, out.bytes);
    buffer_t expected = on_host(out);
    CHECK_MPI(MPI_Irecv(in.at, 1, whole, LEFT, 0, comm, &requests[0]));
    CHECK_MPI(MPI_Isend(out.at, COUNT, MPI_INT, RIGHT, 0, comm, &requests[1]));
    CHECK_MPI(MPI_Waitall(2, requests, (MPI_Status[2]){0}));
    CHECK_PATTERN(in, LEFT);
    CHECK_MPI(MPI_Allreduce(MPI_IN_PLACE, out.at, COUNT, MPI_INT, MPI_BXOR, comm));
    CHECK_MPI(PMPI_Allreduce(MPI_IN_PLACE, expected.at, COUNT, MPI_INT, MPI_BXOR, comm));
    CHECK_SAME(out, expected);
    MPI_Type_free(&whole);
    rig_release_all();
}

static void use_world(void)
{
    const uint64_t before = delivered_by_weir();
    use(MPI_COMM_WORLD);
    CHECK(delivered_by_weir() > before);
}

static _Thread_local bool is_programs_thread;

/* NOLINTNEXTLINE(readability-non-const-parameter): the MPI's type */
static void add(void *in, void *inout, int *count, MPI_Datatype *type)
{
    (void)type;
    CHECK(is_programs_thread && *count == 1);
    *(int *)inout += *(const int *)in;
}

/* The first rank begins a reduction before MPI_Init, and the others well after it. An open receive
 * keeps Weir's thread polling meanwhile. */
static void reduce_across_init(MPI_Comm comm)
{
    int sum = 1;
    MPI_Op op = MPI_OP_NULL;
    MPI_Request requests[2];
    is_programs_thread = true;
    CHECK_MPI(MPI_Op_create(add, true, &op));
    if (rank == 0)
        CHECK_MPI(MPI_Iallreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, op, comm, &requests[0]));
    CHECK_MPI(MPI_Init(NULL, NULL));
    CHECK_MPI(MPI_Irecv(NULL, 0, MPI_BYTE, LEFT, 0, MPI_COMM_WORLD, &requests[1]));
    weir_sleep((rank == 0 ? 100 : 30) * WEIR_MILLISECOND);
    if (rank != 0)
        CHECK_MPI(MPI_Iallreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, op, comm, &requests[0]));
    CHECK_MPI(MPI_Wait(&requests[0], MPI_STATUS_IGNORE));
    CHECK_MPI(MPI_Send(NULL, 0, MPI_BYTE, RIGHT, 0, MPI_COMM_WORLD));
    CHECK_MPI(MPI_Wait(&requests[1], MPI_STATUS_IGNORE));
    CHECK_EQUAL(sum, ranks);
    MPI_Op_free(&op);
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's name */
int __wrap_main(int argc, char **argv);

int __wrap_main(int argc, char **argv)
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
{
    CHECK_EQUAL(argc, 2);
    const bool has_world = strcmp(argv[1], "alone") != 0;
    const bool is_world_first = strcmp(argv[1], "after-world") == 0;
    if (!rig_open())
        return EXIT_SKIPPED;
    if (is_world_first)
        CHECK_MPI(MPI_Init(NULL, NULL));
    const library_t first = open_library("first");
    use(first.comm);
    if (has_world && !is_world_first)
        reduce_across_init(first.comm);
    const library_t second = open_library("second");
    close_library(first);
    use(second.comm);
    if (is_world_first)
        close_library(second);
    if (has_world) {
        use_world();
        CHECK_MPI(MPI_Finalize());
    }
    if (!is_world_first) {
        use(second.comm);
        close_library(second);
    }
    return EXIT_SUCCESS;
}
#endif
