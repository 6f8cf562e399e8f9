/* A side is one buffer argument of an MPI call, with the arguments that describe it. */
#ifndef WEIR_MPI_DATA_SIDE_H
#define WEIR_MPI_DATA_SIDE_H

#include "data/view.h"

/* An array of int, MPI_Count or MPI_Aint. */
typedef struct {
    const void *at;
    size_t width;
} numbers_t;

#define NUMBERS(array) ((numbers_t){array, sizeof *(array)})

static inline int64_t number_at(numbers_t numbers, int index)
{
    return numbers.width == sizeof(int) ? ((const int *)numbers.at)[index]
                                        : ((const int64_t *)numbers.at)[index];
}

enum { READS = 1, WRITES = 2, UPDATES = READS | WRITES };

typedef struct {
    void *argument; /* where the call keeps the pointer to the buffer */
    unsigned use;   /* 0 if the call ignores it on this rank */
    int blocks;
    MPI_Count count; /* of each block, unless there are `counts` */
    MPI_Datatype type;
    numbers_t counts, displacements;
    const MPI_Datatype *types; /* if not NULL, the displacements are bytes */
    size_t host_block_bytes;   /* if not 0, all blocks are runs of this size in host memory */
} side_t;

#define SIDE(buffer, elements, datatype, how)                                                      \
    ((side_t){.argument = &(buffer),                                                               \
              .use = (how),                                                                        \
              .blocks = 1,                                                                         \
              .count = (elements),                                                                 \
              .type = (datatype)})

void *side_buffer(const side_t *side);
void side_redirect(const side_t *side, void *buffer);

static inline MPI_Count side_count(const side_t *side, int block)
{
    return side->counts.width ? number_at(side->counts, block) : side->count;
}

/* A block's mean size, if all have one type. 0 if the type is not valid. */
size_t side_mean_bytes(const side_t *side);

/* Sets `host_block_bytes` if it can, so that the driver is not asked about each block. */
void side_locate_blocks(side_t *side);

int side_view_block(const char *call, const side_t *side, int block, view_t *view);

/* Views all blocks. If they lie on the host, only `bytes` and `memory` are set. */
int side_view(const char *call, const side_t *side, view_t *view);

#endif
