/* What the program's MPI says of itself. */
#ifndef TOOLS_MPI_LIBRARY_H
#define TOOLS_MPI_LIBRARY_H

#include <dlfcn.h>
#include <mpi.h>
#include <stdbool.h>
#include <string.h>

/* NULL if there is none. It is looked up at run time, as a preloaded libweir-mpi may bring it. */
static inline void *mpi_cuda_query(void)
{
    return dlsym(RTLD_DEFAULT, "MPIX_Query_cuda_support");
}

static inline bool mpi_is_cuda_aware(void)
{
    int (*query)(void) = (int (*)(void))mpi_cuda_query();
    return query && query();
}

/* The name and the number, without the pages about the build that follow them. */
static inline void mpi_read_version(char version[MPI_MAX_LIBRARY_VERSION_STRING])
{
    int length = 0;
    MPI_Get_library_version(version, &length);
    version[strcspn(version, ",\n")] = '\0';
    for (char *tab = version; (tab = strchr(tab, '\t'));)
        *tab = ' ';
}

#endif
