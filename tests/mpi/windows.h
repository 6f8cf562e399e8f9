/* Windows of ints for the tests of one-sided calls. */
#ifndef TESTS_MPI_WINDOWS_H
#define TESTS_MPI_WINDOWS_H

#include "values.h"

enum { MOST_RANKS = 8 };

typedef enum { CREATED, DYNAMIC, FLAVOURS } flavour_t;

typedef struct {
    MPI_Win win; /* returns its errors */
    flavour_t flavour;
    buffer_t memory;
    MPI_Aint bases[MOST_RANKS];
} ints_t;

/* Collective. The ints start as 0, and on odd ranks a GPU's base is no multiple of 8. */
ints_t ints_create(flavour_t flavour, kind_t kind, size_t count);
void ints_free(ints_t *ints);

static inline MPI_Aint ints_at(const ints_t *ints, int target, size_t index)
{
    return ints->flavour == CREATED ? (MPI_Aint)index
                                    : ints->bases[target] + (MPI_Aint)(index * sizeof(int));
}

buffer_t int_on(kind_t kind, int value);
int int_in(buffer_t buffer, size_t index);
void set_int(buffer_t buffer, size_t index, int value);

MPI_Group group_of(int member);

#endif
