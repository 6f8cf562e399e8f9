/* Buffered sends. */
#ifndef WEIR_MPI_BUFFERED_H
#define WEIR_MPI_BUFFERED_H

#include "message.h"

/* The process's buffer. The sessions' count as one, as a communicator does not name its session. */
extern attached_t attached_to_process, attached_to_sessions;

/* Sends a copy, which outlives the message and stands for it in the profile. */
int buffered_send(message_t *message);

#endif
