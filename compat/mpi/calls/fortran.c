/* The MPIs' Fortran bindings read a window's attributes without its C function, and would describe
 * the decoy. So the layer has this one call under its Fortran names too. */
#include "rma/gpu_window.h"

#include <dlfcn.h>
#include <stdlib.h>

typedef void get_attr_t(const MPI_Fint *win, const MPI_Fint *key, MPI_Aint *value, MPI_Fint *flag,
                        MPI_Fint *error);

/* Python loads Fortran libraries outside the global scope, where only their callers find them. */
static get_attr_t *find_binding(const char *name, const void *caller)
{
    Dl_info object;
    void *found = dlsym(RTLD_NEXT, name);
    void *library = !found && dladdr(caller, &object)
                        ? dlopen(object.dli_fname, RTLD_LAZY | RTLD_NOLOAD)
                        : NULL;
    if (library) {
        found = dlsym(library, name);
        dlclose(library);
    }
    if (found)
        return (get_attr_t *)found;
    weir_log(WEIR_LOG_WARN, "%s needs the MPI's Fortran library as a shared one", name);
    exit(EXIT_FAILURE);
}

static bool is_key(MPI_Fint given, int key)
{
#ifdef MPICH_VERSION
    return given == key + 1;
#else
    return given == key;
#endif
}

static void correct(MPI_Fint win, MPI_Fint key, MPI_Aint *value)
{
    const gpu_window_t *gpu = gpu_window_of(PMPI_Win_f2c(win));
    if (gpu && gpu->base && is_key(key, MPI_WIN_BASE))
        *value = (MPI_Aint)gpu->base;
    if (gpu && gpu->base && is_key(key, MPI_WIN_SIZE))
        *value = gpu->bytes;
}

#define DEFINE(name)                                                                               \
    get_attr_t name;                                                                               \
    void name(const MPI_Fint *win, const MPI_Fint *key, MPI_Aint *value, MPI_Fint *flag,           \
              MPI_Fint *error)                                                                     \
    {                                                                                              \
        static _Atomic(get_attr_t *) binding;                                                      \
        if (!binding)                                                                              \
            binding = find_binding(#name, __builtin_return_address(0));                            \
        binding(win, key, value, flag, error);                                                     \
        correct(*win, *key, value);                                                                \
    }

/* The names that compilers give it, for programs and for PMPI tools. */
DEFINE(mpi_win_get_attr)
DEFINE(mpi_win_get_attr_)
DEFINE(mpi_win_get_attr__)
DEFINE(MPI_WIN_GET_ATTR)
DEFINE(mpi_win_get_attr_f08_)
DEFINE(pmpi_win_get_attr)
DEFINE(pmpi_win_get_attr_)
DEFINE(pmpi_win_get_attr__)
DEFINE(PMPI_WIN_GET_ATTR)
DEFINE(pmpi_win_get_attr_f08_)
DEFINE(pmpir_win_get_attr_f08_)
