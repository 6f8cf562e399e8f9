/* The rows of a profile, and the forms in which they are written. */
#ifndef WEIR_PROFILE_RECORDS_H
#define WEIR_PROFILE_RECORDS_H

#include "base/arguments.h"

#include <stdbool.h>
#include <stdio.h>

typedef enum { WEIR_RECORD_CALLS, WEIR_RECORD_WAITS, WEIR_RECORD_TRAFFIC } weir_record_kind_t;

/* A set of like calls, the time for which those of one object held their streams, or the traffic to
 * a peer. */
typedef struct {
    weir_record_kind_t kind;
    char operation[40], memory[12], path[28], name[WEIR_NAME_BYTES];
    int rank, peer;
    uint64_t size; /* 0, or the power of two at or below each call's bytes */
    uint64_t calls, bytes, nanoseconds;
} weir_record_t;

typedef struct {
    weir_record_t *at;
    size_t count;
    int ranks; /* of the job */
} weir_records_t;

void weir_tally_begin(int world_rank, int world_size);

/* A copy of this rank's counts, for the caller to free. */
weir_records_t weir_tally_copy(void);

void weir_records_print_summary(weir_records_t *records, FILE *out);
void weir_records_print_ranks(weir_records_t *records, FILE *out);
weir_status_t weir_records_write_csv(weir_records_t *records, const char *path);

/* Sorts by kind, operation, memory, path, name, rank, peer and size, or by rank first. Merges the
 * records that are alike in all of those. */
void weir_records_sort(weir_records_t *records, bool by_rank);

#endif
