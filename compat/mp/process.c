/* What LibMP's programs never had to ask for: threads in the MPI, and kernels loaded early. */
#include "ext/ext.h"

#include <dlfcn.h>
#include <mpi.h>
#include <stdlib.h>

/* Loading a kernel at its first launch waits for the GPU, where a stream may wait for this CPU. */
__attribute__((constructor)) static void load_kernels_early(void)
{
    setenv("CUDA_MODULE_LOADING", "EAGER", 0);
}

/* The next definition may be that of another tool, or of libweir-mpi. */
static int init_with_threads(int *argc, char ***argv, int required, int *provided)
{
    const weir_settings_t *settings = NULL;
    weir_ext_require_own_mpi();
    int (*next)(int *, char ***, int, int *) =
        (int (*)(int *, char ***, int, int *))dlsym(RTLD_NEXT, "MPI_Init_thread");
    if (weir_ext_settings(&settings) != WEIR_OK || settings->net == WEIR_NET_MPI)
        required = MPI_THREAD_MULTIPLE;
    return (next ? next : PMPI_Init_thread)(argc, argv, required, provided);
}

int MPI_Init(int *argc, char ***argv)
{
    return init_with_threads(argc, argv, MPI_THREAD_SINGLE, &(int){0});
}

int MPI_Init_thread(int *argc, char ***argv, int required, int *provided)
{
    return init_with_threads(argc, argv, required, provided);
}
