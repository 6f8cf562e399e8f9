/* A case of growth: a round of work on a number of items, each of which carries one message from
 * the first rank to the second. */
#ifndef BENCH_GROWTH_CASES_H
#define BENCH_GROWTH_CASES_H

#include "series.h"

typedef enum { IN_ORDER, REVERSED, SHUFFLED } order_t;
typedef enum { NO_WILDCARD, ANY_SOURCE, ANY_TAG } wildcard_t;

typedef struct {
    const char *benchmark;
    const char *name; /* NULL ends a list */
    method_t method;
    int items[2]; /* the smaller number, with host and with GPU memory */
    /* These are for messages. */
    bool is_unexpected; /* the sends come first */
    order_t order;      /* of the tags of the rank that comes second */
    wildcard_t wildcard;
    bool waits_singly;
    order_t wait_order;
} growth_case_t;

typedef struct {
    series_t series;
    const growth_case_t *what;
    int items;
    void *handles; /* room for a pointer or a transfer for each item */
} growth_t;

extern const growth_case_t cases_of_messages[], cases_of_setup[];

static inline growth_t *growth_of(trial_t *trial)
{
    return (growth_t *)((char *)trial - offsetof(growth_t, series.trial));
}

#endif
