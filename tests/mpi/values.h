/* Memory of each kind for the tests of libweir-mpi, with values that a CPU sets and reads. */
#ifndef TESTS_MPI_VALUES_H
#define TESTS_MPI_VALUES_H

#include "harness/rig.h"
#include "link/entries.h"

#if HAS_MPI_4_CALLS
#define INIT(name) MPI_##name##_init
#else
#define INIT(name) MPIX_##name##_init
#endif

#define CHECK_MPI(call) CHECK_EQUAL(call, MPI_SUCCESS)
#define CHECK_CLASS(call, expected) CHECK_EQUAL(class_of(call), expected)
#define CHECK_STATUS(status, source, tag, bytes)                                                   \
    (CHECK_EQUAL((status).MPI_SOURCE, source), CHECK_EQUAL((status).MPI_TAG, tag),                 \
     CHECK_EQUAL(bytes_of(&(status)), bytes))

int class_of(int error);
int bytes_of(const MPI_Status *status);

/* These do not go through Weir. */
void copy_in(buffer_t buffer, const void *from);
void copy_out(void *to, buffer_t buffer);

/* A pageable copy. */
buffer_t on_host(buffer_t buffer);

/* The same values in memory of another kind. */
buffer_t copy_as(kind_t kind, buffer_t host);

void check_same(const char *file, int line, buffer_t buffer, buffer_t host);
#define CHECK_SAME(buffer, host) check_same(__FILE__, __LINE__, buffer, host)

/* Communicators over all ranks that return their errors. Weir matches the messages of the first,
 * and the MPI those of the second. */
typedef enum { MATCHED_BY_WEIR, MATCHED_BY_MPI, MATCHERS } matcher_t;
MPI_Comm comm_create(matcher_t matcher);

/* Messages that Weir has delivered to this rank. */
uint64_t delivered_by_weir(void);

#endif
