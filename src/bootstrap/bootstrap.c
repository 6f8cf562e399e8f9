#include "bootstrap/bootstrap.h"

#include "base/agree.h"
#include "base/settings.h"
#include "base/thread.h"
#include "bootstrap/own_mpi.h"

#include <dlfcn.h>
#include <limits.h>
#include <sched.h>
#include <string.h>

weir_status_t weir_check_mpi(const char *what, int mpi_result)
{
    if (mpi_result == MPI_SUCCESS)
        return WEIR_OK;
    char text[MPI_MAX_ERROR_STRING] = "";
    int length = 0;
    PMPI_Error_string(mpi_result, text, &length);
    return weir_fail(WEIR_ERR_MPI, "%s: %s", what, text);
}

weir_status_t weir_bootstrap_check(const char *function, MPI_Comm mpi)
{
    int initialised = 0;
    int finalised = 0;
    int is_inter = 0;
    WEIR_TRY(weir_check_own_mpi());
    PMPI_Initialized(&initialised);
    PMPI_Finalized(&finalised);
    if (!initialised || finalised)
        return weir_fail(WEIR_ERR_STATE, "%s: called %s", function,
                         finalised ? "after MPI_Finalize" : "before MPI_Init");
    if (mpi == MPI_COMM_NULL)
        return weir_fail(WEIR_ERR_ARGUMENT, "%s: mpi is MPI_COMM_NULL", function);
    PMPI_Comm_test_inter(mpi, &is_inter);
    if (is_inter)
        return weir_fail(WEIR_ERR_ARGUMENT, "%s: mpi is an intercommunicator", function);
    return WEIR_OK;
}

weir_status_t weir_bootstrap_check_cuda_awareness(void)
{
    int (*query)(void) = NULL;
    if (weir_settings.cuda_aware_mpi)
        *(void **)&query = dlsym(RTLD_DEFAULT, "MPIX_Query_cuda_support");
    if (query && !query())
        return weir_fail(WEIR_ERR_SETTING,
                         "WEIR_CUDA_AWARE_MPI=1, but this MPI says that it is not CUDA-aware");
    return WEIR_OK;
}

/* Ranks ---------------------------------------------------------------------------------------- */

int weir_bootstrap_rank(MPI_Comm mpi)
{
    int rank = 0;
    PMPI_Comm_rank(mpi, &rank);
    return rank;
}

int weir_bootstrap_size(MPI_Comm mpi)
{
    int size = 0;
    PMPI_Comm_size(mpi, &size);
    return size;
}

/* An MPI may search the whole group for each rank that it translates, or compares. So only single
 * ranks are translated. */
static bool is_in_own_world(MPI_Comm mpi, int rank)
{
    MPI_Group group = MPI_GROUP_NULL;
    MPI_Group world = MPI_GROUP_NULL;
    int world_rank = MPI_UNDEFINED;
    PMPI_Comm_group(mpi, &group);
    PMPI_Comm_group(MPI_COMM_WORLD, &world);
    PMPI_Group_translate_ranks(group, 1, &rank, world, &world_rank);
    PMPI_Group_free(&group);
    PMPI_Group_free(&world);
    return world_rank != MPI_UNDEFINED;
}

/* In each round, one rank of a job that has no number yet gives it its own. */
weir_status_t weir_bootstrap_number_jobs(MPI_Comm mpi, int *job)
{
    *job = -1;
    for (int64_t next = 0; next >= 0;) {
        if (*job < 0 && is_in_own_world(mpi, (int)next))
            *job = (int)next;
        next = *job < 0 ? weir_bootstrap_rank(mpi) : -1;
        WEIR_TRY(weir_bootstrap_maximum(mpi, &next, 1));
    }
    return WEIR_OK;
}

weir_status_t weir_bootstrap_dup(MPI_Comm mpi, MPI_Comm *copy)
{
    WEIR_TRY(weir_check_mpi("MPI_Comm_dup", PMPI_Comm_dup(mpi, copy)));
    PMPI_Comm_set_errhandler(*copy, MPI_ERRORS_RETURN);
    return WEIR_OK;
}

/* A job often gets only some of a machine's cores, so count those that its ranks may use. */
static bool has_fewer_cores_than_ranks(MPI_Comm host)
{
    cpu_set_t cores;
    if (sched_getaffinity(0, sizeof cores, &cores) != 0) /* more than the set holds */
        memset(&cores, 0xff, sizeof cores);
    weir_bootstrap_bitwise_or(host, &cores, sizeof cores);
    return CPU_COUNT(&cores) < weir_bootstrap_size(host);
}

weir_status_t weir_bootstrap_split_node(MPI_Comm mpi, MPI_Comm *node)
{
    MPI_Comm host = MPI_COMM_NULL;
    WEIR_TRY(weir_check_mpi("MPI_Comm_split_type", PMPI_Comm_split_type(mpi, MPI_COMM_TYPE_SHARED,
                                                                        0, MPI_INFO_NULL, &host)));
    if (has_fewer_cores_than_ranks(host))
        weir_backoff_stop_spinning();

    const uint64_t per_node = weir_settings.ranks_per_node;
    const uint64_t world_rank = (uint64_t)weir_bootstrap_rank(MPI_COMM_WORLD);
    const int colour = per_node ? (int)(world_rank / per_node) : 0;
    weir_status_t status = weir_check_mpi("MPI_Comm_split", PMPI_Comm_split(host, colour, 0, node));
    PMPI_Comm_free(&host);
    return status;
}

void weir_bootstrap_free(MPI_Comm *mpi)
{
    if (*mpi != MPI_COMM_NULL)
        PMPI_Comm_free(mpi);
}

/* Collectives ---------------------------------------------------------------------------------- */

weir_status_t weir_bootstrap_allgather(MPI_Comm mpi, const void *own, void *all, size_t bytes)
{
    return weir_check_mpi(
        "MPI_Allgather", PMPI_Allgather(own, (int)bytes, MPI_BYTE, all, (int)bytes, MPI_BYTE, mpi));
}

weir_status_t weir_bootstrap_broadcast(MPI_Comm mpi, void *data, size_t bytes, int root)
{
    return weir_check_mpi("MPI_Bcast", PMPI_Bcast(data, (int)bytes, MPI_BYTE, root, mpi));
}

weir_status_t weir_bootstrap_bitwise_or(MPI_Comm mpi, void *data, size_t bytes)
{
    return weir_check_mpi("MPI_Allreduce",
                          PMPI_Allreduce(MPI_IN_PLACE, data, (int)bytes, MPI_BYTE, MPI_BOR, mpi));
}

weir_status_t weir_bootstrap_maximum(MPI_Comm mpi, int64_t *values, int count)
{
    return weir_check_mpi("MPI_Allreduce",
                          PMPI_Allreduce(MPI_IN_PLACE, values, count, MPI_INT64_T, MPI_MAX, mpi));
}

static weir_status_t share_error(void *ranks, weir_rank_error_t *error)
{
    MPI_Comm mpi = *(MPI_Comm *)ranks;
    WEIR_TRY(weir_check_mpi("MPI_Allreduce",
                            PMPI_Allreduce(MPI_IN_PLACE, &error->rank, 1, MPI_INT, MPI_MIN, mpi)));
    if (error->rank == INT_MAX)
        return WEIR_OK;
    return weir_bootstrap_broadcast(mpi, &error->error, sizeof error->error, error->rank);
}

weir_status_t weir_bootstrap_agree(MPI_Comm mpi, weir_status_t status)
{
    return weir_agree(weir_bootstrap_rank(mpi), status, share_error, &mpi);
}

bool weir_bootstrap_test_barrier(MPI_Comm mpi, weir_bootstrap_barrier_t *barrier)
{
    if (!barrier->has_begun && PMPI_Ibarrier(mpi, &barrier->request) != MPI_SUCCESS)
        barrier->request = MPI_REQUEST_NULL;
    barrier->has_begun = true;
    int passed = 0;
    return PMPI_Test(&barrier->request, &passed, MPI_STATUS_IGNORE) != MPI_SUCCESS || passed;
}

/* Finalising ----------------------------------------------------------------------------------- */

static int run_hook(MPI_Comm self, int key, void *hook, void *extra)
{
    (void)self;
    (void)key;
    (void)extra;
    (*(void (*const *)(void))hook)();
    return MPI_SUCCESS;
}

/* MPI_Finalize deletes the attributes of MPI_COMM_SELF first. */
weir_status_t weir_bootstrap_at_finalize(void (*const *hook)(void))
{
    int key = MPI_KEYVAL_INVALID;
    WEIR_TRY(weir_check_mpi("MPI_Comm_create_keyval",
                            PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, run_hook, &key, NULL)));
    PMPI_Comm_set_attr(MPI_COMM_SELF, key, (void *)hook);
    PMPI_Comm_free_keyval(&key);
    return WEIR_OK;
}
