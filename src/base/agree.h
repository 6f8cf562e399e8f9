/* Agreement: all ranks of a collective call learn whether it has failed on any. */
#ifndef WEIR_BASE_AGREE_H
#define WEIR_BASE_AGREE_H

#include "base/status.h"

typedef struct {
    int rank; /* INT_MAX if there is no error */
    weir_error_t error;
} weir_rank_error_t;

/* Collective over `ranks`: replaces each rank's *error by that of the lowest rank. */
typedef weir_status_t (*weir_share_error_t)(void *ranks, weir_rank_error_t *error);

/* Collective. A rank that has failed keeps its own error, and the others get the lowest rank's.
 * `share` uses the MPI while a communicator is being made, and internal messages after that. */
weir_status_t weir_agree(int rank, weir_status_t status, weir_share_error_t share, void *ranks);

#endif
