/* The layouts of MPI datatypes, each worked out once. */
#ifndef WEIR_MPI_DATA_DATATYPE_H
#define WEIR_MPI_DATA_DATATYPE_H

#include "data/layout.h"

void datatypes_start(void);
void datatypes_stop(void);

/* Common predefined types, which are contiguous, skip the MPI's table of attributes. Fixed once the
 * layer is on. */
typedef struct {
    MPI_Datatype type;
    layout_t *layout;
} common_type_t;

enum { COMMON_TYPE_BITS = 8 };
extern common_type_t common_types[1 << COMMON_TYPE_BITS];

/* The slot's layout is NULL unless the type is common. */
static inline common_type_t *datatype_slot(MPI_Datatype type)
{
    size_t slot = SLOT_OF(type, COMMON_TYPE_BITS);
    while (common_types[slot].type != type && common_types[slot].layout)
        slot = (slot + 1) % WEIR_COUNT_OF(common_types);
    return &common_types[slot];
}

int datatype_look_up(MPI_Datatype type, layout_t **layout);

/* The layout lives as long as the type, unless the caller holds it. */
static inline int datatype_layout(MPI_Datatype type, layout_t **layout)
{
    *layout = datatype_slot(type)->layout;
    return *layout ? MPI_SUCCESS : datatype_look_up(type, layout);
}

/* Asks the MPI how the type was made. */
int datatype_flatten(MPI_Datatype type, layout_t **layout);

#endif
