#include "bootstrap/own_mpi.h"

#include <dlfcn.h>
#include <link.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#ifdef OPEN_MPI
static const bool is_built_for_open_mpi = true;
static const char own_name[] = "Open MPI";
#elif defined(MPICH_VERSION)
static const bool is_built_for_open_mpi = false;
static const char own_name[] = "MPICH";
#else
static const bool is_built_for_open_mpi = false;
static const char own_name[] = "an MPI other than Open MPI";
#endif

enum { MOST_LIBRARIES = 32 };

typedef struct {
    char *paths[MOST_LIBRARIES];
    int count;
} libraries_t;

/* Only notes the path: dlopen here would take the loader's two locks in the wrong order. */
static int note_library(struct dl_phdr_info *library, size_t size, void *arg)
{
    (void)size;
    libraries_t *libraries = arg;
    char *path = strstr(library->dlpi_name, "/libmpi") ? strdup(library->dlpi_name) : NULL;
    if (path)
        libraries->paths[libraries->count++] = path;
    return libraries->count == MOST_LIBRARIES;
}

/* Each library is asked by itself, as Python loads its MPI outside the global scope. */
static bool is_other_mpi(const char *path)
{
    void *library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    if (!library)
        return false;
    bool is_other = dlsym(library, "PMPI_Init") &&
                    (dlsym(library, "ompi_mpi_comm_world") != NULL) != is_built_for_open_mpi;
    dlclose(library);
    return is_other;
}

weir_status_t weir_check_own_mpi(void)
{
    static atomic_bool has_passed;
    if (has_passed)
        return WEIR_OK;
    libraries_t libraries = {.count = 0};
    dl_iterate_phdr(note_library, &libraries);
    weir_status_t status = WEIR_OK;
    for (int i = 0; i < libraries.count; i++) {
        if (status == WEIR_OK && is_other_mpi(libraries.paths[i]))
            status = weir_fail(WEIR_ERR_UNSUPPORTED,
                               "this Weir was built for %s, but the program uses another MPI, %s: "
                               "build Weir and the program with the same mpicc",
                               own_name, libraries.paths[i]);
        free(libraries.paths[i]);
    }
    has_passed = status == WEIR_OK;
    return status;
}
