/* Checks on the blocks of a call with uneven sizes. They take O(P log P) time on P ranks. */
#ifndef WEIR_COLL_SPANS_H
#define WEIR_COLL_SPANS_H

#include "base/status.h"
#include "coll/layout.h"

/* That no two blocks of recv overlap. */
weir_status_t weir_spans_check_apart(const char *function, const weir_span_t *received, int size);

/* Then, for buffers that overlap: blocks may lie in each other's gaps, or start exactly where their
 * counterpart does. `spans` are those of send, and then those of recv. */
weir_status_t weir_spans_check_overlap(const char *function, const weir_collective_t *call,
                                       const weir_span_t *spans, int rank, int size);

#endif
