#ifndef INFO_SPEEDS_H
#define INFO_SPEEDS_H

#include "summary.h"

/* Prints each pair's link, latency and bandwidth, from all ranks' visits. */
void speeds_print(const findings_t *all, bool lists_all_pairs);

#endif
