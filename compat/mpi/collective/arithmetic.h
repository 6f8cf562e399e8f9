/* The MPI's types and operations as Weir's. */
#ifndef WEIR_MPI_COLLECTIVE_ARITHMETIC_H
#define WEIR_MPI_COLLECTIVE_ARITHMETIC_H

#include "layer.h"

typedef struct {
    weir_type_t type;
    weir_op_t op;
    size_t type_bytes, element_bytes; /* of the MPI's type, and of Weir's */
} arithmetic_t;

/* Returns whether Weir has the operation on that type. */
bool arithmetic_find(MPI_Datatype type, MPI_Op op, arithmetic_t *found);

#endif
