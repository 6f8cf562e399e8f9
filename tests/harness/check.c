/* Usage: PROGRAM NAME... runs the suites and the single cases with these names.
 *
 * A job has a shape that its command declares: a device, a number of ranks, and one node or more.
 * Cases for another shape are left out, but a name that then runs nothing fails the job. If the
 * machine cannot run a case of this shape, the others run and the job counts as skipped. */
#include "harness/check.h"

#include "base/settings.h"
#include "harness/gauges.h"
#include "harness/rig.h"
#include "harness/tcp.h"
#include "mpi_library.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

weir_comm_t *world;
__attribute__((weak)) bool cases_get_world = true;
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

void barrier_calling(void (*fn)(void))
{
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Ibarrier(MPI_COMM_WORLD, &request);
    for (int done = 0; MPI_Test(&request, &done, MPI_STATUS_IGNORE), !done;)
        fn();
}

static void nap(void)
{
    usleep(20);
}

/* Some MPIs spin without yielding, which starves the ranks that share a core. */
void barrier(void)
{
    barrier_calling(nap);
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

static bool is_one_host(void)
{
    MPI_Comm node = MPI_COMM_NULL;
    int size = 0;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_size(node, &size);
    MPI_Comm_free(&node);
    return size == ranks;
}

static bool is_split(void)
{
    CHECK_OK(weir_settings_load());
    return weir_settings.ranks_per_node && weir_settings.ranks_per_node < (uint64_t)ranks;
}

static bool is_large_machine(void)
{
    const bool has_room = available_memory() >= 12 * GIB;
    int is_large = has_room && (!rig->free_bytes || rig->free_bytes() >= 24 * GIB);
    PMPI_Allreduce(MPI_IN_PLACE, &is_large, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
    return is_large;
}

/* The needs that this job's shape cannot meet, on any machine. */
static unsigned lacks_of_shape(void)
{
    const bool has_nodes = is_split() || test_setting("TEST_HOSTS", 1) > 1;
    return (~rig->offers & (NEEDS_GPU | NEEDS_CUDA)) | (has_nodes ? NEEDS_ONE_NODE : 0);
}

static unsigned lacks_of_machine(void)
{
    unsigned lacks = ~rig->offers & NEEDS_NO_MPS;
    lacks |= is_one_host() ? 0 : NEEDS_ONE_NODE;
    lacks |= is_large_machine() ? 0 : NEEDS_LARGE_MACHINE;
    lacks |= mpi_is_cuda_aware() ? 0 : NEEDS_CUDA_AWARE_MPI;
    return lacks;
}

static const char *describe(unsigned needs)
{
    if (needs & NEEDS_CUDA)
        return "a real GPU";
    if (needs & NEEDS_GPU)
        return "a GPU, real or simulated";
    if (needs & NEEDS_ONE_NODE)
        return "all ranks in one node";
    if (needs & NEEDS_LARGE_MACHINE)
        return "12 GiB of free memory, and on a GPU 24 GiB";
    return needs & NEEDS_NO_MPS ? "a GPU without MPS" : "a CUDA-aware MPI";
}

static void run_case(const test_case_t *test)
{
    static bool has_run;
    running = test->name;
    context[0] = '\0';
    alarm((unsigned)test_setting("TEST_CASE_DEADLINE", 200));
    double start = MPI_Wtime();
    CHECK(!has_run || !(test->needs & NEEDS_FIRST_USE));
    has_run = true;
    if (cases_get_world && !(test->needs & NEEDS_FIRST_USE))
        create_world();
    test->run();
    if (world)
        CHECK_OK(weir_comm_destroy(world));
    barrier();
    rig_release_all();
    if (rank == 0)
        printf("passed  %s (%.2f s)\n", test->name, MPI_Wtime() - start);
}

static bool has_name(const test_case_t *test, const char *name)
{
    return strcmp(name, test->suite) == 0 || strcmp(name, test->name) == 0;
}

static bool fits(const test_case_t *test, unsigned shape_lacks)
{
    return ranks >= test->least_ranks && !(test->needs & shape_lacks);
}

static void check_name(const char *name, unsigned shape_lacks)
{
    bool is_known = false;
    for (const test_case_t *test = tests; test; test = test->next) {
        if (has_name(test, name) && fits(test, shape_lacks))
            return;
        is_known |= has_name(test, name);
    }
    if (!is_known)
        test_fail(__FILE__, __LINE__, "no suite or case is named %s", name);
    test_fail(__FILE__, __LINE__, "no case of %s fits this job's device, ranks and nodes", name);
}

/* Returns how many cases the machine could not run. */
static int run_named(const char *name, unsigned shape_lacks, unsigned machine_lacks)
{
    int skipped = 0;
    for (const test_case_t *test = tests; test; test = test->next) {
        if (!has_name(test, name))
            continue;
        if (!fits(test, shape_lacks)) {
            if (rank == 0 && ranks < test->least_ranks)
                printf("left out %s: it is for %d ranks or more\n", test->name, test->least_ranks);
            else if (rank == 0)
                printf("left out %s: it is for %s\n", test->name,
                       describe(test->needs & shape_lacks));
        } else if (test->needs & machine_lacks) {
            skipped++;
            if (rank == 0)
                printf("skipped %s: it needs %s\n", test->name,
                       describe(test->needs & machine_lacks));
        } else {
            run_case(test);
        }
    }
    return skipped;
}

/* tests/launch arranges this. */
static bool should_use_tcp(void)
{
#ifdef OPEN_MPI
    return is_split() && !test_setting("TEST_KEEP_TRANSPORT", 0) && is_one_host();
#else
    return false;
#endif
}

static int run_all(int count, char **names)
{
    const unsigned shape_lacks = lacks_of_shape();
    const unsigned machine_lacks = lacks_of_machine();
    int skipped = 0;
    if (count == 0)
        test_fail(__FILE__, __LINE__, "name a suite or a case");
    for (int i = 0; i < count; i++)
        check_name(names[i], shape_lacks);
    if (should_use_tcp())
        check_mpi_uses_tcp();
    for (int i = 0; i < count; i++)
        skipped += run_named(names[i], shape_lacks, machine_lacks);
    return skipped ? EXIT_SKIPPED : EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    int level = MPI_THREAD_SINGLE;
    const int required = test_setting("TEST_ONE_MPI_THREAD", 0)   ? MPI_THREAD_FUNNELED
                         : test_setting("TEST_SERIALIZED_MPI", 0) ? MPI_THREAD_SERIALIZED
                                                                  : MPI_THREAD_MULTIPLE;
    MPI_Init_thread(&argc, &argv, required, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    CHECK_EQUAL(ranks, test_setting("TEST_RANKS", ranks));
    setlinebuf(stdout);
    standard_error = dup(STDERR_FILENO);
    signal(SIGALRM, report_hang);
    const int status = rig_open() ? run_all(argc - 1, argv + 1) : EXIT_SKIPPED;
    running = "MPI_Finalize";
    MPI_Finalize();
    return status;
}
