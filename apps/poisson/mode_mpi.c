/* The baseline, without Weir. One pass packs all faces and one unpacks them, with one
 * synchronisation between. Receives are posted while the device still works. */
#include "mode.h"
#include "mpi_library.h"

static struct {
    int neighbours[FACES];
    bool has_neighbours, is_on_host;
    double *outgoing;
    /* Receives are posted in one while the other may still be unpacked. */
    double *incoming[2];
    unsigned exchanges;
} halo;

static const char *mpi_open(const grid_t *grid)
{
    for (int face = 0; face < FACES; face += 2)
        MPI_Cart_shift(grid->mpi, face / 2, 1, &halo.neighbours[face], &halo.neighbours[face + 1]);
    halo.has_neighbours = grid->ranks[0] > 1;
    halo.is_on_host = grid->device == &cpu_device || !mpi_is_cuda_aware();
    const size_t cells = (size_t)FACES * grid->levels[0].size * grid->levels[0].size;
    halo.outgoing = grid->device->allocate(3 * cells, halo.is_on_host);
    halo.incoming[0] = halo.outgoing + cells;
    halo.incoming[1] = halo.outgoing + 2 * cells;
    if (grid->device == &cpu_device)
        return "mpi";
    return halo.is_on_host ? "mpi through pinned memory" : "mpi on GPU pointers";
}

static void mpi_close(const grid_t *grid)
{
    grid->device->release(halo.outgoing, halo.is_on_host);
}

/* Without a shared stream, a device is done with a pass's description when `run` returns. */
static void copy_faces(const grid_t *grid, const level_t *level, pass_kind_t kind, double *buffer)
{
    grid->device->run(&(pass_t){.kind = kind, .level = *level, .buffer = buffer});
}

/* A message's tag is the face that it leaves by. */
static void exchange(const grid_t *grid, const level_t *level)
{
    const int cells = level->size * level->size;
    double *incoming = halo.incoming[halo.exchanges++ % 2];
    MPI_Request requests[2 * FACES];
    MPI_Status statuses[2 * FACES];
    int count = 0;
    copy_faces(grid, level, PASS_PACK, halo.outgoing);
    for (int face = 0; face < FACES; face++)
        if (halo.neighbours[face] != MPI_PROC_NULL)
            MPI_Irecv(incoming + (size_t)face * cells, cells, MPI_DOUBLE, halo.neighbours[face],
                      face ^ 1, grid->mpi, &requests[count++]);
    grid->device->finish();
    for (int face = 0; face < FACES; face++)
        if (halo.neighbours[face] != MPI_PROC_NULL)
            MPI_Isend(halo.outgoing + (size_t)face * cells, cells, MPI_DOUBLE,
                      halo.neighbours[face], face, grid->mpi, &requests[count++]);
    MPI_Waitall(count, requests, statuses);
    copy_faces(grid, level, PASS_UNPACK, incoming);
}

static void mpi_step(const grid_t *grid, const pass_t *pass)
{
    grid->device->run(pass);
    if (halo.has_neighbours)
        exchange(grid, &pass->level);
}

static double mpi_measure(const grid_t *grid, const pass_t *pass)
{
    grid->device->run(pass);
    double largest = grid->device->read(grid->measure);
    MPI_Allreduce(MPI_IN_PLACE, &largest, 1, MPI_DOUBLE, MPI_MAX, grid->mpi);
    return largest;
}

const comm_mode_t mpi_mode = {mpi_open, mpi_close, mpi_step, mpi_measure, NULL};
