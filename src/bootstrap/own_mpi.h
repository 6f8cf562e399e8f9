/* Open MPI's handles are pointers and MPICH's are integers, so Weir would crash in the other. */
#ifndef WEIR_BOOTSTRAP_OWN_MPI_H
#define WEIR_BOOTSTRAP_OWN_MPI_H

#include "base/status.h"

/* Fails if the process has loaded an MPI of the other family. Calls nothing of any MPI. */
weir_status_t weir_check_own_mpi(void);

#endif
