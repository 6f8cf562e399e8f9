/* NCCL's communicator for a link, which keeps it in its `state`. */
#ifndef BENCH_NCCL_START_H
#define BENCH_NCCL_START_H

#include "mode.h"

/* Collective. Gives NULL, or else the same reason on all ranks. */
const char *nccl_start(link_t *link);

#endif
