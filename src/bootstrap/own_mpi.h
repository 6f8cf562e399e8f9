/* Open MPI, MPICH and the standard ABI differ in their handles, so Weir would crash in another. */
#ifndef WEIR_BOOTSTRAP_OWN_MPI_H
#define WEIR_BOOTSTRAP_OWN_MPI_H

#include "base/status.h"

/* Fails if the process has loaded an MPI of another family. Calls nothing of any MPI. */
weir_status_t weir_check_own_mpi(void);

#endif
