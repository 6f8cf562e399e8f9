/* Test cases and their checks. A failed check ends the whole job. */
#ifndef TESTS_HARNESS_CHECK_H
#define TESTS_HARNESS_CHECK_H

#include <stdbool.h>
#include <weir/weir.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { EXIT_SKIPPED = 77 };

enum {
    NEEDS_GPU = 1,  /* real or simulated */
    NEEDS_CUDA = 2, /* real */
    NEEDS_ONE_NODE = 4,
    NEEDS_LARGE_MACHINE = 8, /* 12 GiB of free memory, and on a real GPU 24 GiB */
    NEEDS_NO_MPS = 16,       /* killing a client of MPS may spoil the GPU for the others */
    NEEDS_FIRST_USE = 32,    /* of Weir in the process, so it gets no `world` */
    NEEDS_CUDA_AWARE_MPI = 64,
};

typedef struct test_case {
    const char *suite, *name;
    int least_ranks;
    unsigned needs;
    void (*run)(void);
    struct test_case *next;
} test_case_t;

void test_register(test_case_t *test);

/* All ranks run the body. check.c says what a job does that lacks the ranks or the `needs`. */
#define TEST(suite, name, least_ranks, needs)                                                      \
    static void name(void);                                                                        \
    __attribute__((constructor)) static void register_##name(void)                                 \
    {                                                                                              \
        static test_case_t test = {#suite, #name, least_ranks, needs, name, NULL};                 \
        test_register(&test);                                                                      \
    }                                                                                              \
    static void name(void)

/* Each case gets a new communicator over MPI_COMM_WORLD. It may destroy it and store NULL. */
extern weir_comm_t *world;
extern int rank, ranks;
extern bool cases_get_world; /* a program may define it as false */

void create_world(void);

/* Says what the case is doing, for the report of a failure or a hang. */
void test_context(const char *format, ...) __attribute__((format(printf, 1, 2)));

__attribute__((noreturn, format(printf, 3, 4))) void test_fail(const char *file, int line,
                                                               const char *format, ...);
void test_check_equal(const char *file, int line, const char *what, long long got,
                      long long expected);
void test_check_status(const char *file, int line, const char *what, weir_status_t got,
                       weir_status_t expected, const char *words);

#define CHECK(condition) ((condition) ? (void)0 : test_fail(__FILE__, __LINE__, "%s", #condition))
#define CHECK_EQUAL(got, expected)                                                                 \
    test_check_equal(__FILE__, __LINE__, #got, (long long)(got), (long long)(expected))
#define CHECK_OK(call) test_check_status(__FILE__, __LINE__, #call, call, WEIR_OK, NULL)

/* The call returns `status`, and weir_last_error() contains `words`. */
#define CHECK_FAILS(call, status, words)                                                           \
    test_check_status(__FILE__, __LINE__, #call, call, status, words)

void barrier(void);

/* The same barrier, which calls `fn` while it waits. */
void barrier_calling(void (*fn)(void));

/* Keeps what is written to standard error, until the second returns it. */
void overhear_begin(void);
const char *overhear_end(void);

/* A whole number from the environment. */
long test_setting(const char *name, long fallback);

#ifdef __cplusplus
}
#endif

#endif
