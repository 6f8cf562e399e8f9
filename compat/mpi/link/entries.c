/*
 * Every call of the program's must reach the layer, or its messages and requests would not match.
 * Fortran bindings and other PMPI tools call PMPI_X, so the layer defines that name too:
 *
 *     MPI_X -> a tool that is loaded behind the layer, if any -> PMPI_X -> the wrapper -> the MPI
 *
 * A tool that is loaded ahead has MPI_X itself. libweir and the MPI call PMPI_X for their own ends,
 * so their imports are bound straight to the MPI.
 */
#include "link/entries.h"

#include "link/object.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <weir/weir.h>

/* Each argument of an MPI call takes one register or stack word, and no call has more than 13. So
 * one type forwards them all. */
#define WORDS                                                                                      \
    long a, long b, long c, long d, long e, long f, long g, long h, long i, long j, long k,        \
        long l, long m
#define PASS_WORDS a, b, c, d, e, f, g, h, i, j, k, l, m
typedef int function_t(WORDS);

#define WRAPPED(name) function_t layer_##name;
#include "link/wrapped.h"

enum {
#define WRAPPED(name) CALL_##name,
#include "link/wrapped.h"
    CALLS
};

static const struct {
    const char *profiling_name;
    function_t *wrapper;
} calls[] = {
#define WRAPPED(name) {"P" #name, layer_##name},
#include "link/wrapped.h"
};

/* Where MPI_X goes, and where the wrapper's PMPI_X does. Each is NULL until all are known. */
typedef _Atomic(function_t *) target_t;
static target_t firsts[CALLS], nexts[CALLS];

static function_t *beneath[CALLS];
static const char *tool_beneath;
#define THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))
static THREAD_LOCAL bool is_loading;
static THREAD_LOCAL target_t *unbound;

static void *next_of_profiling_name(const char *name)
{
    for (int call = 0; strncmp(name, "PMPI", 4) == 0 && call < CALLS; call++)
        if (strcmp(name, calls[call].profiling_name) == 0)
            return (void *)beneath[call];
    return NULL;
}

static void *next_of_either_name(const char *name)
{
    for (int call = 0; strncmp(name, "MPI", 3) == 0 && call < CALLS; call++)
        if (strcmp(name, calls[call].profiling_name + 1) == 0)
            return (void *)beneath[call];
    return next_of_profiling_name(name);
}

static void bypass_layer(const object_t *object, void *(*look_up)(const char *name))
{
    if (object_rebind(object, look_up))
        return;
    fprintf(stderr, "weir: libweir-mpi cannot bind %s to the MPI: mprotect: %s\n", object->path,
            strerror(errno));
    exit(EXIT_FAILURE);
}

static void bypass_if_plug_in(const object_t *object, void *unused)
{
    (void)unused;
    if (strstr(object->path, "/mca_"))
        bypass_layer(object, next_of_either_name);
}

static bool is_about_messages(const char *name)
{
    return !strstr(name, "_Init") && !strstr(name, "_Finalize") && !strstr(name, "_File_");
}

/* A tool that goes on by dlsym(RTLD_NEXT) would skip the layer, so the layer calls it last. If it
 * defines PMPI_X too, that has happened already. */
static function_t *place_tool(int call, const object_t *mpi)
{
    void *tool = dlsym(RTLD_NEXT, calls[call].profiling_name + 1);
    const object_t object = object_at(tool);
    if (!tool || object_has(mpi, tool))
        return calls[call].wrapper;
    if (!object_has(&object, (void *)beneath[call])) {
        if (object_imports_any(&object, next_of_profiling_name))
            return (function_t *)tool;
        beneath[call] = (function_t *)tool;
    }
    if (is_about_messages(calls[call].profiling_name))
        tool_beneath = object.path;
    return calls[call].wrapper;
}

static void bind_all(void)
{
    static function_t *found[CALLS];
    for (int call = 0; call < CALLS; call++)
        beneath[call] = (function_t *)dlsym(RTLD_NEXT, calls[call].profiling_name);
    const object_t mpi = object_at(dlsym(RTLD_NEXT, "PMPI_Get_version"));
    const object_t libweir = object_at(weir_version());
    bypass_layer(&mpi, next_of_either_name);
    bypass_layer(&libweir, next_of_profiling_name);
    for (int call = 0; call < CALLS; call++)
        found[call] = place_tool(call, &mpi);
    for (int call = 0; call < CALLS; call++) {
        nexts[call] = beneath[call];
        firsts[call] = found[call];
    }
}

/* Not in a constructor, as another library's may call MPI_Init before that has run. */
static int bind_and_forward(WORDS)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    target_t *target = unbound;
    pthread_once(&once, bind_all);
    return (*target)(PASS_WORDS);
}

/* It makes no call, so that its callers need not save their arguments. */
static inline function_t *resolve(target_t *target)
{
    function_t *function = *target;
    if (__builtin_expect(function != NULL, true))
        return function;
    unbound = target;
    return bind_and_forward;
}

/* No tail call: that would rewrite stack words that are the caller's variables, not arguments. */
#define FORWARD(function, symbol, target)                                                          \
    function_t function __asm__(symbol);                                                           \
    int function(WORDS)                                                                            \
    {                                                                                              \
        const int result = (target)(PASS_WORDS);                                                   \
        __asm__ volatile("");                                                                      \
        return result;                                                                             \
    }
#define WRAPPED(name)                                                                              \
    FORWARD(enter_##name, #name, resolve(&(is_loading ? nexts : firsts)[CALL_##name]))             \
    FORWARD(enter_P##name, "P" #name, is_loading ? resolve(&nexts[CALL_##name]) : layer_##name)    \
    FORWARD(leave_##name, "next_" #name, resolve(&nexts[CALL_##name]))
#include "link/wrapped.h"

void entries_begin_loading(void)
{
    is_loading = true;
}

void entries_end_loading(void)
{
    is_loading = false;
    objects_for_each(bypass_if_plug_in, NULL);
}

const char *entries_tool_beneath(void)
{
    return tool_beneath;
}
