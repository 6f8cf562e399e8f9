/* An access is one put, get, accumulate or atomic operation of the program's. */
#ifndef WEIR_MPI_RMA_ACCESS_H
#define WEIR_MPI_RMA_ACCESS_H

#include "rma/window.h"

typedef enum { ACCESS_PUT, ACCESS_GET, ACCESS_ACCUMULATE, ACCESS_SWAP } access_kind_t;

/* A get's buffer is a result. */
enum { ORIGIN, RESULT, COMPARE, BUFFERS };

typedef struct {
    /* The caller's. */
    const char *call;
    access_kind_t kind;
    side_t sides[BUFFERS];
    int rank;
    MPI_Aint displacement;
    MPI_Count count;
    MPI_Datatype type;
    MPI_Op op;
    MPI_Win win;
    MPI_Request *request; /* NULL if the call has none */

    bool is_done;
    uint64_t began;
    window_t *window;
    staged_access_t *staged[2];
} access_t;

/* Unless begin fails or sets is_done, the MPI's call follows, and then end. Both raise errors. */
int access_begin(access_t *access);
int access_end(access_t *access, int result);

#endif
