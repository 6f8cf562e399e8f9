#include "net/ucx_library.h"

#include "base/sizes.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>

#define CURE "Put UCX 1.%d or later on LD_LIBRARY_PATH, or set WEIR_NET=mpi"

weir_ucp_t weir_ucp;

static void *library;
static weir_error_t outcome;

/* As it loads, UCX takes these signals for its backtraces. They stay the program's, unless the user
 * has asked for those. */
static void open_library(void)
{
    static const int signals[] = {SIGHUP, SIGILL, SIGBUS, SIGFPE, SIGSEGV};
    struct sigaction actions[WEIR_COUNT_OF(signals)];
    for (size_t i = 0; i < WEIR_COUNT_OF(signals); i++)
        sigaction(signals[i], NULL, &actions[i]);
    library = dlopen("libucp.so.0", RTLD_NOW | RTLD_LOCAL);
    for (size_t i = 0; i < WEIR_COUNT_OF(signals) && !getenv("UCX_HANDLE_ERRORS"); i++)
        sigaction(signals[i], &actions[i], NULL);
}

weir_status_t weir_ucp_find(const char *name, void **function)
{
    *function = dlsym(library, name);
    if (*function)
        return WEIR_OK;
    return weir_fail(WEIR_ERR_UNSUPPORTED, "WEIR_NET=ucx, but libucp.so.0 lacks %s. " CURE, name,
                     WEIR_UCX_OLDEST);
}

static weir_status_t check_version(void)
{
    __typeof__(ucp_get_version) *get_version = NULL;
    unsigned major = 0;
    unsigned patch = 0;
    WEIR_TRY(weir_ucp_find("ucp_get_version", (void **)&get_version));
    get_version(&major, &weir_ucp.minor, &patch);
    snprintf(weir_ucp.name, sizeof weir_ucp.name, "UCX %u.%u.%u", major, weir_ucp.minor, patch);
    weir_ucp.can_forbid_emulation = weir_ucp.minor >= WEIR_UCX_OLDEST_FOR_GPUDIRECT;
    if (weir_ucp.minor >= WEIR_UCX_OLDEST)
        return WEIR_OK;
    return weir_fail(WEIR_ERR_UNSUPPORTED, "WEIR_NET=ucx, but %s is too old. " CURE, weir_ucp.name,
                     WEIR_UCX_OLDEST);
}

static weir_status_t find_functions(void)
{
    open_library();
    if (!library)
        return weir_fail(WEIR_ERR_UNSUPPORTED, "WEIR_NET=ucx, but UCX cannot be loaded: %s. " CURE,
                         dlerror(), WEIR_UCX_OLDEST);
    WEIR_TRY(check_version());
#define FIND(name) WEIR_TRY(weir_ucp_find("ucp_" #name, (void **)&weir_ucp.name));
    WEIR_UCP_FUNCTIONS(FIND)
#undef FIND
    return weir_ucp_find("ucs_status_string", (void **)&weir_ucp.status_string);
}

static void load(void)
{
    weir_error_keep(&outcome, find_functions());
}

weir_status_t weir_ucp_load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return weir_error_raise(&outcome);
}

weir_status_t weir_check_ucx(const char *what, ucs_status_t result)
{
    if (result == UCS_OK)
        return WEIR_OK;
    return weir_fail(result == UCS_ERR_NO_MEMORY ? WEIR_ERR_NO_MEMORY : WEIR_ERR_SYSTEM, "%s: %s",
                     what, weir_ucp.status_string(result));
}
