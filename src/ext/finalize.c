#include "ext/ext.h"

#include <dlfcn.h>

#ifdef MPICH_VERSION
/* MPICH stops locking before it runs Weir's callback. A thread that is in the MPI just then never
 * unlocks, and MPICH aborts. Weak, as libweir-mpi has a wrapper that does the same. */
__attribute__((weak)) int MPI_Finalize(void)
{
    weir_ext_rest_thread();
    int (*next)(void) = (int (*)(void))dlsym(RTLD_NEXT, __func__);
    return next();
}
#endif
