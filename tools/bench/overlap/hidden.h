/* The share of a plan's exchange that a computation between its start and its wait hides. */
#ifndef BENCH_HIDDEN_H
#define BENCH_HIDDEN_H

#include "operation.h"
#include "options.h"

/* Collective. Gives false on all ranks if a payload was wrong. */
bool hidden_measure(const options_t *options, operation_t *plan, result_t *result);

#endif
