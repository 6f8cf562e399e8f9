/* Says which thread level a plain MPI_Init gives. With CALLS_WEIR it uses Weir itself. */
#include <mpi.h>
#include <stdio.h>
#ifdef CALLS_WEIR
#include <weir/weir.h>
#endif

int main(void)
{
    int level = -1;
    MPI_Init(NULL, NULL);
    MPI_Query_thread(&level);
    printf("multiple: %d\n", level == MPI_THREAD_MULTIPLE);
#ifdef CALLS_WEIR
    weir_comm_t *comm = NULL;
    if (weir_comm_create(MPI_COMM_WORLD, NULL, &comm) || weir_comm_destroy(comm))
        return 1;
#endif
    return MPI_Finalize();
}
