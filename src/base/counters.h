/* How many messages took each path. The progress lock guards the counters. */
#ifndef WEIR_BASE_COUNTERS_H
#define WEIR_BASE_COUNTERS_H

#include <stdint.h>

typedef enum {
    WEIR_PATH_EAGER,          /* with the envelope, or just behind it */
    WEIR_PATH_LL,             /* LL words: data and flag in one store */
    WEIR_PATH_HOST_RING,      /* two copies through shared memory */
    WEIR_PATH_DEVICE_RING,    /* two copies through the receiver's GPU memory */
    WEIR_PATH_ZCOPY,          /* zero-copy between two GPU buffers */
    WEIR_PATH_NETWORK,        /* MPI receives into the user's buffer */
    WEIR_PATH_NETWORK_RING,   /* MPI receives into pinned memory */
    WEIR_PATH_HOST_COPY,      /* zero-copy between two host buffers */
    WEIR_PATH_GPUDIRECT,      /* the adapter writes to the GPU buffer, or reads it */
    WEIR_PATH_GPUDIRECT_RING, /* the same with slots in GPU memory */
    WEIR_PATH_COUNT
} weir_path_t;

typedef struct {
    uint64_t received[WEIR_PATH_COUNT];
    uint64_t matched_by_sender, tiled, by_copy_engine;
    uint64_t posted_to_work_slot;                        /* copies that needed no launch */
    uint64_t collective_bytes_down, collective_bytes_up; /* between GPU and pinned memory */
    uint64_t collective_bytes_reduced;                   /* by an exec kernel */
} weir_counters_t;

extern weir_counters_t weir_counters;

const char *weir_path_name(weir_path_t path);

/* Logs a line for each path that was taken, at the info level. */
void weir_counters_log(void);

#endif
