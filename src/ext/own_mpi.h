#ifndef WEIR_EXT_OWN_MPI_H
#define WEIR_EXT_OWN_MPI_H

/* For wrappers of MPI_Init: ends the process with the cause if its MPI is not the one that Weir was
 * built for. The MPI's own error handler cannot be named then, and few programs test the result. */
void weir_ext_require_own_mpi(void);

#endif
