/* How much longer a computation takes beside an operation than alone. */
#ifndef BENCH_SLOWDOWN_H
#define BENCH_SLOWDOWN_H

#include "compute.h"
#include "operation.h"
#include "options.h"

/* The operation waits for a peer that has not called, or both ranks repeat it back to back. */
typedef enum { STATE_WAITING, STATE_RUNNING, STATE_COUNT } state_t;

/* Collective. Gives false on all ranks if a payload was wrong. */
bool slowdown_measure(const options_t *options, operation_t *operation, state_t state,
                      const computer_t *computer, compute_t compute, result_t *result);

#endif
