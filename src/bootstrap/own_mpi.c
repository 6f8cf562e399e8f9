#include "bootstrap/own_mpi.h"

#include <dlfcn.h>
#include <link.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

typedef enum { ABI_OPEN_MPI, ABI_STANDARD, ABI_OTHER } abi_t;

#ifdef OPEN_MPI
static const abi_t own_abi = ABI_OPEN_MPI;
static const char own_name[] = "Open MPI";
#elif defined(MPICH_VERSION)
static const abi_t own_abi = ABI_OTHER;
static const char own_name[] = "MPICH";
#elif defined(MPI_ABI_VERSION)
static const abi_t own_abi = ABI_STANDARD;
static const char own_name[] = "the standard ABI of MPI 5";
#else
static const abi_t own_abi = ABI_OTHER;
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

/* The standard names the library of its ABI. An MPI's two libraries may export the same symbols. */
static abi_t abi_of(void *library, const void *init)
{
    Dl_info definer;
    if (dladdr(init, &definer) && strstr(definer.dli_fname, "/libmpi_abi."))
        return ABI_STANDARD;
    return dlsym(library, "ompi_mpi_comm_world") ? ABI_OPEN_MPI : ABI_OTHER;
}

/* Each library is asked by itself, as Python loads its MPI outside the global scope. */
static weir_status_t check_library(const char *path)
{
    void *library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    if (!library)
        return WEIR_OK;
    const void *init = dlsym(library, "PMPI_Init");
    const abi_t abi = init ? abi_of(library, init) : own_abi;
    dlclose(library);
    if (abi == own_abi)
        return WEIR_OK;
    return weir_fail(WEIR_ERR_UNSUPPORTED,
                     "this Weir was built for %s, but the program uses %s, %s: "
                     "build Weir and the program with the same mpicc",
                     own_name, abi == ABI_STANDARD ? "the standard ABI of MPI 5" : "another MPI",
                     path);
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
        if (status == WEIR_OK)
            status = check_library(libraries.paths[i]);
        free(libraries.paths[i]);
    }
    has_passed = status == WEIR_OK;
    return status;
}
