/* Pairs of ranks in few words. A matrix has a row for each rank, with a label for each peer. */
#ifndef INFO_PAIRS_H
#define INFO_PAIRS_H

#include "text.h"

/* Adds a row of three cells for each set of ranks that have the label for the same peers: those
 * ranks, those peers, and the name. No rank is its own peer, though both sets may hold it. */
void pairs_add_rows(words_t *cells, const unsigned char *matrix, int size, int label,
                    const char *name);

/* The first few of those sets, such as "0-3 from 4-7". NULL if there are none. */
const char *pairs_describe(const unsigned char *matrix, int size, int label);

#endif
