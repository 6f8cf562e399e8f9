#include "ext/own_mpi.h"

#include "bootstrap/own_mpi.h"

#include <stdio.h>
#include <stdlib.h>

void weir_ext_require_own_mpi(void)
{
    if (weir_check_own_mpi() == WEIR_OK)
        return;
    fprintf(stderr, "weir: MPI_Init: %s\n", weir_last_error());
    exit(EXIT_FAILURE);
}
