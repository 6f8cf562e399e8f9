#include "progress.h"

#include "comm.h"
#include "link/object.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

typedef int hook_t(void);
typedef int registrar_t(hook_t *hook);

static bool is_started, program_calls_weir;
static int threads_call_mpi; /* on any rank */
static int thread_level;
static pthread_t main_thread;
/* A copy of the world: MPICH makes no progress for a probe of one rank. */
static MPI_Comm poke_comm = MPI_COMM_NULL;
static _Thread_local bool is_poking;
static _Thread_local unsigned open_calls; /* counted only at MPI_THREAD_SERIALIZED */

/* Open MPI runs such a hook in every eighth round of its progress. */
static registrar_t *find_registrar(void)
{
    return (registrar_t *)dlsym(RTLD_DEFAULT, "opal_progress_register_lp");
}

/* The thread level ----------------------------------------------------------------------------- */

static void note_caller_of_weir(const object_t *object, void *unused)
{
    (void)unused;
    program_calls_weir |= object_imports(object, "weir_comm_create");
}

/* By what the launcher says, since the MPI cannot be asked yet. */
static bool runs_on_one_host(void)
{
    static const char *const pairs[][2] = {{"OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE"},
                                           {"PMI_SIZE", "MPI_LOCALNRANKS"},
                                           {"PMI_SIZE", "PALS_LOCAL_SIZE"},
                                           {"JSM_NAMESPACE_SIZE", "JSM_NAMESPACE_LOCAL_SIZE"}};
    for (size_t i = 0; i < WEIR_COUNT_OF(pairs); i++) {
        const char *all = getenv(pairs[i][0]);
        const char *local = getenv(pairs[i][1]);
        if (all && local)
            return strcmp(all, local) == 0;
    }
    const char *nodes = getenv("FLUX_JOB_NNODES") ?: getenv("SLURM_STEP_NUM_NODES");
    return nodes && strcmp(nodes, "1") == 0;
}

static bool may_use_mpi_transport(void)
{
    const weir_settings_t *settings = NULL;
    return weir_ext_settings(&settings) == WEIR_OK && settings->net == WEIR_NET_MPI &&
           (settings->ranks_per_node || !runs_on_one_host());
}

/* MPI_THREAD_MULTIPLE slows an MPI, and Open MPI 4 makes no windows over TCP with it. A program
 * that calls Weir itself has streams, which need the progress thread. */
int progress_choose_level(int required, bool is_layer_wanted)
{
    objects_for_each(note_caller_of_weir, NULL);
    if (!program_calls_weir)
        weir_ext_withdraw_thread_level();
    const bool needs_threads = (program_calls_weir || !find_registrar()) && may_use_mpi_transport();
    return is_layer_wanted && needs_threads ? MPI_THREAD_MULTIPLE : required;
}

/* Advancing each other ------------------------------------------------------------------------- */

/* With a communicator of the program's, any thread may wait in Weir. At
 * MPI_THREAD_SERIALIZED another may be in the MPI meanwhile, unless this one is. */
static bool may_call_mpi(void)
{
    if (weir_ext_is_own_thread())
        return false;
    if (thread_level == MPI_THREAD_SERIALIZED)
        return open_calls;
    return thread_level == MPI_THREAD_MULTIPLE || pthread_equal(pthread_self(), main_thread) ||
           !weir_ext_has_programs_comm();
}

static bool begin_call(void)
{
    open_calls++;
    return true;
}

static void end_call(void)
{
    open_calls--;
}

void progress_poke_mpi(void)
{
    if (!is_started || is_poking || !may_call_mpi())
        return;
    is_poking = true;
    PMPI_Iprobe(MPI_ANY_SOURCE, 0, poke_comm, &(int){0}, MPI_STATUS_IGNORE);
    is_poking = false;
}

/* Some of Weir's waits leave all CUDA work to its thread, which may not run every task. */
static void help_while_waiting(void)
{
    weir_ext_run_tasks();
    progress_poke_mpi();
}

static int poll_weir(void)
{
    return !is_poking && weir_ext_poll_from_mpi();
}

static bool enter_mpi(void)
{
    return !is_poking && weir_ext_enter_mpi();
}

weir_status_t progress_start(weir_comm_t **world)
{
    static const entries_guard_t inward = {begin_call, end_call};
    static const entries_guard_t outward = {enter_mpi, weir_ext_leave_mpi};
    registrar_t *registrar = find_registrar();
    PMPI_Query_thread(&thread_level);
    main_thread = pthread_self();
    entries_guard(thread_level == MPI_THREAD_SERIALIZED ? &inward : NULL, NULL);
    PMPI_Comm_dup(MPI_COMM_WORLD, &poke_comm);
    weir_ext_call_while_waiting(help_while_waiting);
    is_started = true;
    WEIR_TRY(weir_ext_comm_create_world(registrar && thread_level != MPI_THREAD_MULTIPLE, world));
    threads_call_mpi = thread_level == MPI_THREAD_MULTIPLE && weir_ext_is_mpi_transport();
    PMPI_Allreduce(MPI_IN_PLACE, &threads_call_mpi, 1, MPI_INT, MPI_LOR, poke_comm);
    if (registrar)
        registrar(poll_weir);
    else
        entries_guard(thread_level == MPI_THREAD_SERIALIZED ? &inward : NULL, &outward);
    return WEIR_OK;
}

void progress_stop(void)
{
    registrar_t *unregister = (registrar_t *)dlsym(RTLD_DEFAULT, "opal_progress_unregister");
    if (!is_started)
        return;
    if (unregister)
        unregister(poll_weir);
    entries_guard(NULL, NULL);
    is_started = false;
    PMPI_Comm_free(&poke_comm);
}

/* Keeping Weir's threads out ------------------------------------------------------------------- */

bool progress_has_threads_in_mpi(void)
{
    return threads_call_mpi;
}

/* An operation may depend on the thread that runs it. A session's reduction may last until MPI_Init
 * has started Weir's threads. */
bool progress_must_confine(MPI_Op op)
{
    return (threads_call_mpi || !comm_world) && !op_is_predefined(op);
}

/* Each test polls Weir, so its thread need not. */
int progress_wait_under_ban(MPI_Request *request, MPI_Status *status)
{
    int is_done = 0;
    for (weir_backoff_t backoff = {0}; !is_done; weir_backoff(&backoff))
        TRY(PMPI_Test(request, &is_done, status));
    return MPI_SUCCESS;
}
