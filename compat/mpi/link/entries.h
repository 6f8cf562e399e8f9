/* The symbols by which programs and other PMPI tools enter the layer. */
#ifndef WEIR_MPI_LINK_ENTRIES_H
#define WEIR_MPI_LINK_ENTRIES_H

#include <mpi.h>
#include <stdbool.h>

/* Open MPI 5 calls itself MPI 3.1, but of MPI 4's calls it lacks only the large counts. */
#if MPI_VERSION >= 4 || (defined(OPEN_MPI) && OMPI_MAJOR_VERSION >= 5)
#define HAS_MPI_4_CALLS 1
#else
#define HAS_MPI_4_CALLS 0
#endif
#if !HAS_MPI_4_CALLS && defined(OPEN_MPI)
#include <mpi-ext.h>
#endif

#define HAS_MPI_4_1 (MPI_VERSION * 10 + MPI_SUBVERSION >= 41)
#if defined(MPICH_NUMVERSION) && MPICH_NUMVERSION >= 40300000
#define HAS_MPIX_ASYNC 1
#else
#define HAS_MPIX_ASYNC 0
#endif

/* These surround a call in which the MPI may load plug-ins that call it by its public names. Such
 * calls are not the program's, and pass the layer by. */
void entries_begin_loading(void);
void entries_end_loading(void);

/* Surrounds a call. `leave` follows if `enter` returns true. */
typedef struct {
    bool (*enter)(void);
    void (*leave)(void);
} entries_guard_t;

/* For each call of the program's, and each that the layer passes to the MPI. Either may be NULL. */
void entries_guard(const entries_guard_t *inward, const entries_guard_t *outward);

/* The path of a tool that sees only the calls that the layer passes to the MPI, or NULL. */
const char *entries_tool_beneath(void);

#endif
