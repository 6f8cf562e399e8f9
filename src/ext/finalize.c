#include "ext/ext.h"

#include <dlfcn.h>

#if defined(MPICH_VERSION) || defined(MPI_ABI_VERSION)
/* MPICH stops locking before it runs Weir's callback. A thread that is in the MPI just then never
 * unlocks, and MPICH aborts. Weak, as libweir-mpi has a wrapper that does the same. */
#define WRAP(name)                                                                                 \
    __attribute__((weak)) int name(void)                                                           \
    {                                                                                              \
        weir_ext_rest_thread();                                                                    \
        return ((int (*)(void))dlsym(RTLD_NEXT, #name))();                                         \
    }
WRAP(MPI_Finalize)
WRAP(PMPI_Finalize) /* which mpi_f08 calls */
#endif
