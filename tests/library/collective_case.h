/* Runs one collective and checks its result, and that nothing around it has changed. */
#ifndef TESTS_LIBRARY_COLLECTIVE_CASE_H
#define TESTS_LIBRARY_COLLECTIVE_CASE_H

#include "coll/layout.h"
#include "harness/rig.h"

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

/* Replaces the world communicator with a new one. */
void renew_world(void);

#endif
