/*
 * The MPI transport's control messages: active messages, and the headers of puts and gets. Those
 * from one rank arrive in order, and wait for no other rank's. Call with the network's lock.
 */
#ifndef WEIR_NET_MPI_CONTROL_H
#define WEIR_NET_MPI_CONTROL_H

#include "net/net.h"

typedef struct weir_mpi_control weir_mpi_control_t;

typedef enum { WEIR_CONTROL_AM, WEIR_CONTROL_HEADER, WEIR_CONTROL_KINDS } weir_control_kind_t;

/* `mpi` is for these messages alone. On failure, close *control if it is set. */
weir_status_t weir_mpi_control_open(MPI_Comm mpi, weir_mpi_control_t **control);
void weir_mpi_control_close(weir_mpi_control_t *self);

/* After this, the next send of that many bytes does not fail for lack of memory. */
weir_status_t weir_mpi_control_reserve(weir_mpi_control_t *self, size_t bytes);
weir_status_t weir_mpi_control_send(weir_mpi_control_t *self, int rank, weir_control_kind_t kind,
                                    const weir_am_t *am);

/* As weir_net_progress. */
weir_status_t weir_mpi_control_progress(weir_mpi_control_t *self, weir_net_received_t *received,
                                        weir_control_kind_t *kind, bool *moved);

/* Whether some message has yet to leave. */
bool weir_mpi_control_is_sending(const weir_mpi_control_t *self);

/* Once, after the last send. From then on a message has left only when it has been matched. */
void weir_mpi_control_drain(weir_mpi_control_t *self);

#endif
