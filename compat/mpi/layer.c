/* The life of the layer, from MPI_Init to MPI_Finalize, and in MPI 4's sessions. */
#include "layer.h"

#include "comm.h"
#include "data/datatype.h"
#include "data/host.h"
#include "progress.h"
#include "request.h"
#include "rma/gpu_window.h"
#include "rma/posts.h"

#include <dlfcn.h>
#include <unistd.h>

layer_t layer = {.mutex = PTHREAD_MUTEX_INITIALIZER};

static bool is_passed_by; /* the MPI has started, and GPU pointers would go straight to it */

/* The layer is on while it has the world or any session. The mutex guards both counts. */
static pthread_mutex_t life_mutex = PTHREAD_MUTEX_INITIALIZER;
static bool has_world;
static int sessions;

static MPI_Comm world_self;

static void turn_on(void)
{
    datatypes_start();
    if (!layer.is_profiled) /* the profile tells pinned from pageable memory */
        host_map_init();
    comms_start();
    requests_start();
    layer.is_on = true;
}

static void turn_off(void)
{
    requests_stop();
    comms_stop();
    datatypes_stop();
    if (layer.wrapping_sum)
        PMPI_Op_free(&layer.wrapping_sum);
    layer.wrapping_sum = (MPI_Op)0;
    layer.is_on = false;
}

/* Sessions ------------------------------------------------------------------------------------- */

/* Weir needs all ranks to meet, which only MPI_Init makes them do. So without that all calls are
 * staged. The layer has a session of its own, as the program's may end in any order. */
static MPI_Comm session_errors;

#if HAS_MPI_4_CALLS
static MPI_Session own_session;

static MPI_Comm make_self(void)
{
    MPI_Group group = MPI_GROUP_NULL;
    MPI_Comm self = MPI_COMM_NULL;
    PMPI_Group_from_session_pset(own_session, "mpi://SELF", &group);
    PMPI_Comm_create_from_group(group, "libweir-mpi", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &self);
    PMPI_Group_free(&group);
    return self;
}

static void begin_sessions(MPI_Info info)
{
    PMPI_Session_init(info, MPI_ERRORS_ARE_FATAL, &own_session);
    session_errors = make_self();
    if (!has_world)
        layer.errors = session_errors;
    layer.is_threaded = true; /* each session has a level of its own */
    layer.takes_gpu_memory = true;
    layer.self = make_self();
    PMPI_Comm_set_errhandler(layer.self, MPI_ERRORS_RETURN);
    if (!has_world)
        turn_on();
}

/* Returns the layer's own session, for the caller to finalise: MPICH may only then end the world.
 */
static MPI_Session end_sessions(void)
{
    MPI_Comm self = layer.self;
    if (has_world)
        layer.self = world_self;
    else
        turn_off();
    PMPI_Comm_free(&self);
    PMPI_Comm_free(&session_errors);
    return own_session;
}
#endif

/* The world ------------------------------------------------------------------------------------ */

/* MPI_Finalize deletes the attributes of MPI_COMM_SELF, the newest first. So the program's own
 * callbacks may still communicate, and libweir ends after the layer. */
static int end_world(MPI_Comm self, int key, void *value, void *extra)
{
    (void)self;
    (void)key;
    (void)value;
    (void)extra;
    if (layer.uses_weir)
        requests_wind_up();
    gpu_windows_stop();
    posts_stop();
    comms_stop_world();
    progress_stop();
    pthread_mutex_lock(&life_mutex);
    has_world = layer.uses_weir = false;
    if (sessions)
        layer.errors = session_errors;
    else
        turn_off();
    pthread_mutex_unlock(&life_mutex);
    return PMPI_Comm_free(&world_self);
}

static void begin_world(void)
{
    int level = MPI_THREAD_SINGLE;
    int key = MPI_KEYVAL_INVALID;
    int *tag_limit = NULL;
    int found = 0;
    PMPI_Query_thread(&level);
    PMPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, &tag_limit, &found);
    PMPI_Comm_dup(MPI_COMM_SELF, &world_self);
    PMPI_Comm_set_errhandler(world_self, MPI_ERRORS_RETURN);
    pthread_mutex_lock(&life_mutex);
    has_world = true;
    layer.errors = MPI_COMM_WORLD;
    layer.tag_limit = *tag_limit;
    layer.is_threaded |= level == MPI_THREAD_MULTIPLE;
    layer.takes_gpu_memory |= layer.uses_weir;
    if (!sessions) {
        layer.self = world_self;
        turn_on();
    }
    pthread_mutex_unlock(&life_mutex);
    comms_start_world();
    posts_start();
    PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, end_world, &key, NULL);
    PMPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
    PMPI_Comm_free_keyval(&key);
}

#define SILENT_RANKS                                                                               \
    "some ranks have not answered for %d s. If they were started without libweir-mpi, preload or " \
    "link it on every rank"

/* A rank without the layer takes no part. So the vote is nonblocking, which has a deadline, and
 * cannot match that rank's messages or blocking collectives. */
static int vote(int *votes, uint64_t timeout)
{
    enum { WARN_AFTER = 10, LONGEST_WAIT = 300, POLL_MICROSECONDS = 100 };
    const int deadline =
        timeout ? (int)weir_clamp(timeout, WARN_AFTER, LONGEST_WAIT) : LONGEST_WAIT;
    MPI_Request request = MPI_REQUEST_NULL;
    TRY(PMPI_Iallreduce(MPI_IN_PLACE, votes, 1, MPI_INT, MPI_BOR, MPI_COMM_WORLD, &request));
    const uint64_t began = weir_now();
    for (int is_done = 0, has_warned = 0;; usleep(POLL_MICROSECONDS)) {
        TRY(PMPI_Test(&request, &is_done, MPI_STATUS_IGNORE));
        const int waited = (int)((weir_now() - began) / WEIR_SECOND);
        if (is_done)
            return MPI_SUCCESS;
        if (waited >= deadline)
            return fail(MPI_ERR_OTHER, SILENT_RANKS, waited);
        if (waited >= WARN_AFTER && !has_warned++)
            weir_log(WEIR_LOG_WARN, "MPI_Init: " SILENT_RANKS, waited);
    }
}

/* The ranks' settings and GPUs may differ, but they must all match messages in the same place. */
static int start(const char *call)
{
    enum { HAS_GPU = 1, ALWAYS = 2, NEVER = 4, HAS_FAILED = 8, HAS_TIMEOUT = 16 };
    static bool has_started; /* a tool beneath may turn MPI_Init into PMPI_Init_thread */
    if (has_started)
        return MPI_SUCCESS;
    has_started = true;
    const weir_settings_t *settings = NULL;
    weir_status_t status = weir_ext_settings(&settings);
    int votes = status != WEIR_OK                  ? HAS_FAILED
                : settings->mpi == WEIR_MPI_NEVER  ? NEVER
                : settings->mpi == WEIR_MPI_ALWAYS ? ALWAYS
                                                   : HAS_GPU * weir_ext_sees_gpu();
    if (status == WEIR_OK && settings->timeout)
        votes |= HAS_TIMEOUT;
    TRY(error_raise(call, MPI_COMM_WORLD, vote(&votes, status == WEIR_OK ? settings->timeout : 0)));
    if (votes & HAS_FAILED)
        return error_raise(call, MPI_COMM_WORLD,
                           status != WEIR_OK ? MPI_ERR_ARG
                                             : fail(MPI_ERR_ARG, "another rank has a bad setting"));
    weir_profile_start();
    weir_profile_covers_world();
    layer.is_profiled = weir_profile_clock() != 0;
    layer.takes_host_collectives = votes & ALWAYS;
    layer.uses_weir = (votes & (HAS_GPU | ALWAYS)) && !(votes & NEVER);
    layer.has_timeout = votes & HAS_TIMEOUT;
    is_passed_by = votes & NEVER;
    if (layer.uses_weir && entries_tool_beneath())
        weir_log(WEIR_LOG_WARN,
                 "%s does not see the messages that Weir moves. For that, load it ahead of "
                 "libweir-mpi",
                 entries_tool_beneath());
    if (layer.uses_weir || layer.is_profiled)
        begin_world();
    return MPI_SUCCESS;
}

static bool is_wanted_here(void)
{
    const weir_settings_t *settings = NULL;
    if (weir_ext_settings(&settings) != WEIR_OK)
        return false;
    return settings->mpi == WEIR_MPI_AUTO ? weir_ext_sees_gpu() : settings->mpi == WEIR_MPI_ALWAYS;
}

int MPI_Init(int *argc, char ***argv)
{
    weir_ext_require_own_mpi();
    const int level = progress_choose_level(MPI_THREAD_SINGLE, is_wanted_here());
    TRY(level == MPI_THREAD_SINGLE ? PMPI_Init(argc, argv)
                                   : PMPI_Init_thread(argc, argv, level, &(int){0}));
    return start(__func__);
}

int MPI_Init_thread(int *argc, char ***argv, int required, int *provided)
{
    weir_ext_require_own_mpi();
    TRY(PMPI_Init_thread(argc, argv, progress_choose_level(required, is_wanted_here()), provided));
    return start(__func__);
}

#if HAS_MPI_4_CALLS
static bool is_wanted_for_sessions(void)
{
    const weir_settings_t *settings = NULL;
    if (weir_ext_settings(&settings) == WEIR_OK && !layer.uses_weir &&
        (is_passed_by || !is_wanted_here()))
        return false;
    if (weir_ext_prepare_staging() == WEIR_OK)
        return true;
    weir_log(WEIR_LOG_WARN, "MPI_Session_init: libweir-mpi is off: %s", weir_last_error());
    is_passed_by = true;
    return false;
}

int MPI_Session_init(MPI_Info info, MPI_Errhandler handler, MPI_Session *session)
{
    weir_ext_require_own_mpi();
    TRY(PMPI_Session_init(info, handler, session));
    pthread_mutex_lock(&life_mutex);
    if (sessions) {
        sessions++;
    } else if (is_wanted_for_sessions()) {
        sessions = 1;
        begin_sessions(info);
    }
    pthread_mutex_unlock(&life_mutex);
    return MPI_SUCCESS;
}

int MPI_Session_finalize(MPI_Session *session)
{
    TRY(PMPI_Session_finalize(session));
    pthread_mutex_lock(&life_mutex);
    MPI_Session own = sessions && --sessions == 0 ? end_sessions() : MPI_SESSION_NULL;
    pthread_mutex_unlock(&life_mutex);
    return own == MPI_SESSION_NULL ? MPI_SUCCESS : PMPI_Session_finalize(&own);
}
#endif

/* MPICH stops locking before it runs the callbacks, which may still communicate. */
int MPI_Finalize(void)
{
    if (layer.uses_weir)
        weir_ext_rest_thread();
    return PMPI_Finalize();
}

int MPI_Abort(MPI_Comm comm, int errorcode)
{
    weir_profile_report_failure();
    return PMPI_Abort(comm, errorcode);
}

/* NOLINTNEXTLINE(readability-redundant-declaration): only some MPIs declare it */
int MPIX_Query_cuda_support(void);

/* With WEIR_CUDA_AWARE_MPI, libweir asks too, and means the MPI underneath. */
int MPIX_Query_cuda_support(void)
{
    const weir_settings_t *settings = NULL;
    if (weir_ext_settings(&settings) == WEIR_OK && settings->mpi != WEIR_MPI_NEVER &&
        !is_passed_by && !settings->cuda_aware_mpi && weir_ext_supports_gpus())
        return 1;
#ifdef MPIX_GPU_SUPPORT_CUDA
    return PMPIX_Query_cuda_support();
#else
    int (*query)(void) = NULL;
    *(void **)&query = dlsym(RTLD_NEXT, __func__);
    return query && query();
#endif
}

#ifdef MPIX_GPU_SUPPORT_CUDA
int MPIX_GPU_query_support(int gpu_type, int *is_supported)
{
    TRY(PMPIX_GPU_query_support(gpu_type, is_supported));
    if (gpu_type == MPIX_GPU_SUPPORT_CUDA)
        *is_supported = MPIX_Query_cuda_support();
    return MPI_SUCCESS;
}
#endif
