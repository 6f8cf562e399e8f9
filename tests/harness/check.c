/* Usage: PROGRAM NAME... runs the suites and the single cases with these names. */
#include "harness/check.h"

#include "base/settings.h"
#include "harness/gauges.h"
#include "harness/rig.h"
#include "mpi_library.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

weir_comm_t *world;
int rank, ranks;

static test_case_t *tests, **last_test = &tests;
static const char *running = "set-up";
static _Thread_local char context[256];
static int standard_error = STDERR_FILENO; /* also while it is overheard */
static FILE *overheard;

void test_register(test_case_t *test)
{
    *last_test = test;
    last_test = &test->next;
}

void test_context(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(context, sizeof context, format, arguments);
    va_end(arguments);
}

void test_fail(const char *file, int line, const char *format, ...)
{
    char what[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(what, sizeof what, format, arguments);
    va_end(arguments);
    dprintf(standard_error, "FAILED %s on rank %d (%s)\n  %s:%d: %s\n", running, rank, context,
            file, line, what);
    _exit(EXIT_FAILURE);
}

void test_check_equal(const char *file, int line, const char *what, long long got,
                      long long expected)
{
    if (got != expected)
        test_fail(file, line, "%s is %lld, not %lld", what, got, expected);
}

void test_check_status(const char *file, int line, const char *what, weir_status_t got,
                       weir_status_t expected, const char *words)
{
    if (got != expected || (words && !strstr(weir_last_error(), words)))
        test_fail(file, line, "%s gave \"%s\" (%s), not \"%s\" (%s)", what, weir_status_string(got),
                  got == WEIR_OK ? "" : weir_last_error(), weir_status_string(expected),
                  words ? words : "");
}

/* Some MPIs spin without yielding, which starves the ranks that share a core. */
void barrier(void)
{
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Ibarrier(MPI_COMM_WORLD, &request);
    for (int done = 0; MPI_Test(&request, &done, MPI_STATUS_IGNORE), !done;)
        usleep(20);
}

void create_world(void)
{
    CHECK_OK(weir_comm_create(MPI_COMM_WORLD, &(weir_options_t){sizeof(weir_options_t), "world"},
                              &world));
}

void overhear_begin(void)
{
    overheard = tmpfile();
    CHECK(overheard && dup2(fileno(overheard), STDERR_FILENO) >= 0);
}

const char *overhear_end(void)
{
    static char text[8000];
    const ssize_t bytes = pread(fileno(overheard), text, sizeof text - 1, 0);
    CHECK(bytes >= 0 && dup2(standard_error, STDERR_FILENO) >= 0 && fclose(overheard) == 0);
    text[bytes] = '\0';
    return text;
}

long test_setting(const char *name, long fallback)
{
    const char *text = getenv(name);
    return text ? strtol(text, NULL, 10) : fallback;
}

/* Lingers, so that the other ranks say where they are before the launcher ends them. */
static void report_hang(int signal_number)
{
    (void)signal_number;
    /* NOLINTNEXTLINE(bugprone-signal-handler,cert-sig30-c): it locks no stream, and exit follows */
    dprintf(standard_error, "HUNG %s on rank %d (%s)\n", running, rank, context);
    sleep(1);
    _exit(EXIT_FAILURE);
}

static bool is_one_node(void)
{
    MPI_Comm node = MPI_COMM_NULL;
    int size = 0;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_size(node, &size);
    MPI_Comm_free(&node);
    CHECK_OK(weir_settings_load());
    return size == ranks &&
           (!weir_settings.ranks_per_node || weir_settings.ranks_per_node >= (uint64_t)ranks);
}

static bool is_large_machine(void)
{
    const bool has_room = available_memory() >= 12 * GIB;
    int is_large = has_room && (!rig->free_bytes || rig->free_bytes() >= 24 * GIB);
    PMPI_Allreduce(MPI_IN_PLACE, &is_large, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
    return is_large;
}

static bool run_case(const test_case_t *test, unsigned offered)
{
    static bool has_run;
    if (ranks < test->least_ranks || (test->needs & ~(offered | NEEDS_FIRST_USE))) {
        if (rank == 0)
            printf("skipped %s%s\n", test->name,
                   test->needs & ~offered & NEEDS_LARGE_MACHINE
                       ? ": it needs 12 GiB of free memory, and on a GPU 24 GiB"
                       : "");
        return false;
    }
    running = test->name;
    context[0] = '\0';
    alarm((unsigned)test_setting("TEST_CASE_DEADLINE", 200));
    double start = MPI_Wtime();
    CHECK(!has_run || !(test->needs & NEEDS_FIRST_USE));
    has_run = true;
    if (!(test->needs & NEEDS_FIRST_USE))
        create_world();
    test->run();
    if (world)
        CHECK_OK(weir_comm_destroy(world));
    barrier();
    rig_release_all();
    if (rank == 0)
        printf("passed  %s (%.2f s)\n", test->name, MPI_Wtime() - start);
    return true;
}

static int run_named(const char *name, unsigned offered)
{
    int known = 0;
    int passed = 0;
    for (const test_case_t *test = tests; test; test = test->next) {
        if (strcmp(name, test->suite) != 0 && strcmp(name, test->name) != 0)
            continue;
        known++;
        passed += run_case(test, offered);
    }
    if (!known)
        test_fail(__FILE__, __LINE__, "no suite or case is named %s", name);
    return passed;
}

int main(int argc, char **argv)
{
    int level = MPI_THREAD_SINGLE;
    int passed = 0;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    CHECK_EQUAL(ranks, test_setting("TEST_RANKS", ranks));
    setlinebuf(stdout);
    standard_error = dup(STDERR_FILENO);
    signal(SIGALRM, report_hang);
    if (rig_open()) {
        unsigned offered =
            rig->offers | (is_one_node() ? NEEDS_ONE_NODE : 0) |
            (is_large_machine() ? NEEDS_LARGE_MACHINE : 0) |
            (rig->offers & NEEDS_CUDA && mpi_is_cuda_aware() ? NEEDS_CUDA_AWARE_MPI : 0);
        for (int i = 1; i < argc; i++)
            passed += run_named(argv[i], offered);
    }
    running = "MPI_Finalize";
    MPI_Finalize();
    return passed ? EXIT_SUCCESS : EXIT_SKIPPED;
}
