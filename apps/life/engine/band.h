/* A rank's band of rows, in two buffers on its device, with ghost rows above and below. */
#ifndef LIFE_BAND_H
#define LIFE_BAND_H

#include "device/device.h"

enum { GHOST_ROWS_MAX = GHOST_COLUMNS };

typedef enum {
    EXCHANGE_WEIR, /* on the stream, while the interior computes */
    EXCHANGE_MPI,  /* synchronise, then MPI on host memory */
} exchange_t;

typedef struct {
    device_kind_t device;
    const char *simd; /* NULL for the best */
    exchange_t exchange;
    int ghost_rows; /* 0 to let the size decide */
} method_t;

typedef struct {
    const team_t *team;
    device_t device;
    exchange_t exchange;
    int ghost_rows;
    int64_t generation;
    char *memory;
    weir_region_t *region; /* on a GPU, so that ghost rows take a single copy */
    char *current, *spare; /* row 0 of each buffer */
    char *host_ghosts;     /* for EXCHANGE_MPI on a GPU: four times the ghost rows */
    char *host_rows;       /* a few rows on their way to or from the device */
    int64_t host_row_count;
} band_t;

/* An empty world. Collective; an error is printed. */
bool band_open(band_t *band, const team_t *team, const world_t *world, const method_t *method);
void band_close(band_t *band);

/* The first row of a rank's band; for the rank after the last, the world's height. */
int64_t band_first_row(const band_t *band, int rank);

/* Of the whole world. Collective. */
int64_t band_population(band_t *band);

static inline const world_t *band_world(const band_t *band)
{
    return &band->device.layout.world;
}

#endif
