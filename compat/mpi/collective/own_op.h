/*
 * Nonblocking reductions with the program's own operation, where Weir's threads call the MPI. The
 * MPI would run the operation in any thread that calls it. So it never gets one: the layer moves
 * packed operands, and only the program's threads apply the operation.
 */
#ifndef WEIR_MPI_COLLECTIVE_OWN_OP_H
#define WEIR_MPI_COLLECTIVE_OWN_OP_H

#include "collective/collective.h"

enum { OWN_OP_ALIGNMENT = 16 };

typedef struct {
    rounds_t rounds;
    weir_link_t link;
    MPI_Op op;
    MPI_Datatype type;
    bool frees_op, frees_type; /* the program has done so */
    MPI_Count count;
    view_t operand; /* at the root of an intercommunicator, it only has an operand's layout */
    view_t result;
    size_t result_start, result_bytes; /* within the packed reduction */
    size_t stride;                     /* of packed operands */
} own_op_t;

/* `self` has been zeroed but for its `rounds.ops`. Close it even if opening fails. */
int own_op_open(const collective_t *collective, own_op_t *self);
void own_op_close(own_op_t *self);

int own_op_pack(const own_op_t *self, char *packed);

/* Reduces `count` packed operands in their order, into the first. */
int own_op_fold(const own_op_t *self, char *packed, size_t count);

/* Folds them, and stores this rank's part of that, if it gets any. */
int own_op_deliver(const own_op_t *self, char *packed, size_t count);

/* The two ways to move operands: with a Weir communicator, and without. */
int own_op_tree_create(const collective_t *collective, request_t *request);
int own_op_gather_create(const collective_t *collective, request_t *request);

#endif
