/* A switch outranks WEIR_NET=ucx, also as the first call of Weir, which in the harness it never is.
 */
#include <stdio.h>
#include <string.h>
#include <weir/info.h>

int main(int argc, char **argv)
{
    weir_comm_t *comm = NULL;
    const char *transport = "";
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &(int){0});
    if (weir_info_switch_network("mpi", NULL) != WEIR_OK ||
        weir_comm_create(MPI_COMM_WORLD, NULL, &comm) != WEIR_OK ||
        weir_info_network(comm, WEIR_NOW, WEIR_NETWORK_TRANSPORT, &transport) != WEIR_OK)
        puts(weir_last_error());
    printf("the transport is '%s'\n", transport);
    const int is_wrong = strcmp(transport, "MPI") != 0;
    weir_comm_destroy(comm);
    MPI_Finalize();
    return is_wrong;
}
