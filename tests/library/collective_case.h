/* Runs one collective and checks its result, and that nothing around it has changed. */
#ifndef TESTS_LIBRARY_COLLECTIVE_CASE_H
#define TESTS_LIBRARY_COLLECTIVE_CASE_H

#include "coll/layout.h"
#include "harness/rig.h"

/* A case is of any call but a dot product. The first so many can run with no schedule. */
enum { CASE_KINDS = WEIR_DOT, FUSED_CASE_KINDS = WEIR_SCAN };

typedef struct {
    int kind;
    size_t bytes; /* of a block; uneven ones have up to this many */
    int root;
    weir_type_t type;
    weir_op_t op;
    bool is_in_place;
    uint64_t seed;
} case_t;

/* Buffers for any case up to a size, and their images on the host. */
typedef struct {
    buffer_t buffers[2];
    char *images[2];
} workshop_t;

workshop_t workshop_create(kind_t in, kind_t out, size_t largest);
void workshop_destroy(const workshop_t *shop);
void run_case(const workshop_t *shop, case_t test, stream_t stream);

/* The three steps of run_case, for a test that has several calls under way, or expects a failure.
 * A case has its workshop until it has been checked. */
enum { MOST_CASE_RANKS = 32 };

typedef struct {
    size_t bytes[MOST_CASE_RANKS], offsets[MOST_CASE_RANKS];
    size_t start, extent; /* in its buffer */
    int blocks, buffer;
} case_side_t;

typedef struct {
    const workshop_t *shop;
    case_t test;
    case_side_t sides[2];
    buffer_t used[2];
} prepared_case_t;

prepared_case_t prepare_case(const workshop_t *shop, case_t test);
weir_status_t call_case(const prepared_case_t *prepared, stream_t stream);
void check_case(const prepared_case_t *prepared);

/* Replaces the world communicator with a new one. */
void renew_world(void);

#endif
