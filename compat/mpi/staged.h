/*
 * A staged call is one that the MPI makes. Each GPU buffer gets a shadow: a host copy with the same
 * layout. So the call keeps its datatypes and displacements, and other ranks need not know.
 */
#ifndef WEIR_MPI_STAGED_H
#define WEIR_MPI_STAGED_H

#include "comm.h"
#include "data/side.h"

enum { SIDES = 2 };

typedef struct {
    view_t view;
    unsigned use;
    pack_buf_t pack_buf; /* empty for host memory; the shadow, if the data are one run */
    char *unpacked;      /* the shadow otherwise */
} shadow_t;

typedef struct partitions partitions_t;

typedef struct {
    /* The caller's. */
    const char *call;
    comm_t *comm;        /* may be NULL */
    MPI_File file;       /* gets the errors, if it is not 0 */
    bool sends;          /* to `peer` */
    bool receives;       /* so its status says how much was written */
    bool blocks;         /* until its result is there */
    bool needs_ban;      /* while it runs: see progress.h */
    bool is_one_of_many; /* that may be open at once, so a small shadow pins no page */
    int peer;

    bool has_ban;
    shadow_t shadows[SIDES];
    partitions_t *partitions; /* of the first shadow, or NULL */
    uint64_t began, returned;
} staged_t;

/* Redirects the sides' pointers. Arguments that are not valid are left for the MPI to report. */
int staged_open(staged_t *staged, const side_t sides[SIDES]);
void staged_close(staged_t *staged);

/* Before and after each run of the call. */
int staged_load(staged_t *staged);
int staged_store(staged_t *staged, int result, const MPI_Status *status);

/* Loading begins the ban, and storing or closing ends it. */
void staged_set_ban(staged_t *staged, bool has_ban);

/* From now on a run loads nothing, and stores only the partitions that have not been moved. */
int staged_partition(staged_t *staged, int partitions, MPI_Count count, MPI_Datatype type);

/* Loads or stores those from `first` to `last`, as far as they exist and have yet to move. */
int staged_move_partitions(const staged_t *staged, int first, int last);

/* Whether the call will write to a shadow. */
bool staged_has_result(const staged_t *staged);

/* Whether there is anything to do when the call completes. */
bool staged_needs_watching(const staged_t *staged);

/* Hands an error of the layer's own to the handler. */
int staged_raise(const staged_t *staged, int error);

/* The two halves of a call. Both raise their errors, and on failure close `staged`. */
int staged_begin(staged_t *staged, const side_t sides[SIDES]);
int staged_end(staged_t *staged, int result, const MPI_Status *status);

#endif
