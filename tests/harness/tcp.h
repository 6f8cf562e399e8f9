#ifndef TESTS_HARNESS_TCP_H
#define TESTS_HARNESS_TCP_H

/* Fails unless the MPI talks over TCP between each two ranks, which are on one host. */
void check_mpi_uses_tcp(void);

#endif
