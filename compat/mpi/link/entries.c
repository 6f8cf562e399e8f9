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

/* Where MPI_X goes, where PMPI_X does, and where the wrapper's PMPI_X does. Each is NULL until all
 * are known, and the last two stay so if a tool is beneath the wrapper. */
typedef _Atomic(function_t *) target_t;
static target_t firsts[CALLS], wrappers[CALLS], nexts[CALLS];

static function_t *beneath[CALLS], *tools_beneath[CALLS];
static const char *tool_beneath;
static _Thread_local int call_in_tool = CALLS; /* that this thread has passed to a tool beneath */

/* The count keeps the flag off the fast path. Static TLS would be as fast, but can fail a dlopen.
 */
static atomic_int loading_threads;
static _Thread_local bool is_loading;

static _Atomic(const entries_guard_t *) inward_guard, outward_guard;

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

static bool is_plug_in(const object_t *object)
{
    return object->path && strstr(object->path, "/mca_");
}

static void bypass_if_plug_in(const object_t *object, void *unused)
{
    (void)unused;
    if (is_plug_in(object))
        bypass_layer(object, next_of_either_name);
}

static bool is_about_messages(const char *name)
{
    return !strstr(name, "_Init") && !strstr(name, "_Finalize") && !strstr(name, "_File_");
}

static function_t *next_of_name(int call)
{
    return (function_t *)dlsym(RTLD_NEXT, calls[call].profiling_name + 1);
}

/* A tool that has dlsym may use PMPI_ names only for calls of its own, such as for its report. Then
 * it lacks that name of some call that it wraps. */
static bool goes_on_by_profiling_names(const object_t *tool)
{
    const bool has_dlsym = object_imports(tool, "dlsym");
    for (int call = 0; has_dlsym && call < CALLS; call++)
        if (object_has(tool, (void *)next_of_name(call)) &&
            !object_imports(tool, calls[call].profiling_name))
            return false;
    return object_imports_any(tool, next_of_profiling_name);
}

/* A tool that goes on by dlsym(RTLD_NEXT) would skip the layer, so the layer calls it last. If it
 * defines PMPI_X too, that has happened already. */
static function_t *place_tool(int call, const object_t *mpi)
{
    static uintptr_t judged; /* judging takes long, and one tool has most calls */
    static bool comes_back;
    function_t *tool = next_of_name(call);
    const object_t object = object_at((void *)tool);
    if (!tool || object_has(mpi, (void *)tool))
        return calls[call].wrapper;
    if (!object_has(&object, (void *)beneath[call])) {
        if (judged != object.start)
            comes_back = goes_on_by_profiling_names(&object);
        judged = object.start;
        if (comes_back)
            return tool;
        tools_beneath[call] = tool;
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
        nexts[call] = tools_beneath[call] ? NULL : beneath[call];
        wrappers[call] = tools_beneath[call] ? NULL : calls[call].wrapper;
        firsts[call] = found[call];
    }
}

/* A plug-in's call may come through a tool that is loaded ahead. Other calls are from the program's
 * callbacks, which need not even return. */
static bool is_of_the_mpi(const void *caller, int call)
{
    const object_t object = object_at(caller);
    return is_plug_in(&object) ||
           object_has(&object, dlsym(RTLD_DEFAULT, calls[call].profiling_name));
}

/* A constructor would bind too late, as another library's may call MPI_Init before that has run. */
__attribute__((noinline)) static int forward_slowly(WORDS, target_t *targets, int call,
                                                    const void *caller)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, bind_all);
    if (is_loading && is_of_the_mpi(caller, call))
        targets = nexts;
    if (targets[call])
        return targets[call](PASS_WORDS);
    if (targets == wrappers) /* that tool, or one behind it, may go on by PMPI_X after all */
        return (call_in_tool == call ? beneath[call] : calls[call].wrapper)(PASS_WORDS);
    const int outer = call_in_tool;
    call_in_tool = call;
    const int result = tools_beneath[call](PASS_WORDS);
    call_in_tool = outer;
    return result;
}

/* No tail call: that would rewrite stack words that are the caller's variables, not arguments. */
#define FORWARD(function, symbol, targets, call, its_guard)                                        \
    function_t function __asm__(symbol);                                                           \
    int function(WORDS)                                                                            \
    {                                                                                              \
        function_t *target = (targets)[call];                                                      \
        const entries_guard_t *guard = (its_guard);                                                \
        const bool is_guarded = guard && guard->enter();                                           \
        const int result =                                                                         \
            __builtin_expect(target && !loading_threads, true)                                     \
                ? target(PASS_WORDS)                                                               \
                : forward_slowly(PASS_WORDS, targets, call, __builtin_return_address(0));          \
        if (is_guarded)                                                                            \
            guard->leave();                                                                        \
        __asm__ volatile("");                                                                      \
        return result;                                                                             \
    }
#define WRAPPED(name)                                                                              \
    FORWARD(enter_##name, #name, firsts, CALL_##name, inward_guard)                                \
    FORWARD(enter_P##name, "P" #name, wrappers, CALL_##name, inward_guard)                         \
    FORWARD(leave_##name, "next_" #name, nexts, CALL_##name, outward_guard)
#define GUARDED(name)                                                                              \
    WRAPPED(name)                                                                                  \
    int layer_##name(WORDS)                                                                        \
    {                                                                                              \
        const int result = leave_##name(PASS_WORDS);                                               \
        __asm__ volatile("");                                                                      \
        return result;                                                                             \
    }
#include "link/wrapped.h"

/* No call will reach the layer then, so it can only say so here. */
__attribute__((constructor)) static void warn_if_behind_the_mpi(void)
{
    if (!dlsym(RTLD_NEXT, "PMPI_Get_version"))
        fputs("weir: warning: libweir-mpi is off, as the MPI is loaded ahead of it. Link it before "
              "the MPI's libraries, or preload it\n",
              stderr);
}

void entries_begin_loading(void)
{
    loading_threads += !is_loading;
    is_loading = true;
}

void entries_end_loading(void)
{
    loading_threads -= is_loading;
    is_loading = false;
    objects_for_each(bypass_if_plug_in, NULL);
}

void entries_guard(const entries_guard_t *inward, const entries_guard_t *outward)
{
    inward_guard = inward;
    outward_guard = outward;
}

const char *entries_tool_beneath(void)
{
    return tool_beneath;
}
