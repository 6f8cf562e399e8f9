#include "complain.h"
#include "driver.h"
#include "fatal.h"
#include "gpu_memory.h"
#include "rank.h"
#include "sections.h"
#include "table.h"

#include <stdio.h>
#include <string.h>
#include <weir/info.h>

enum { MESSAGE_BYTES = 1 << 20, PATHS_MAX = 32, NO_PATH = PATHS_MAX };

typedef struct {
    char host[72];
    char cpus[128];
    char bus[32];
    int gpu;
} location_t;

typedef struct {
    int rank;
    int size;
    weir_comm_t *comm;
    unsigned char *host;
    uint64_t gpu; /* 0 while host memory is tried */
} trial_t;

static void require(const char *problem)
{
    if (problem)
        die("%s", problem);
}

static void require_weir(weir_status_t status)
{
    require(status == WEIR_OK ? NULL : weir_last_error());
}

static location_t find_location(const machine_t *machine)
{
    rank_t rank;
    rank_from_environment(&rank);
    const gpus_t *gpus = &machine->gpus;
    int chosen = text_to_number(getenv("WEIR_GPU"));
    location_t location = {.gpu = -1, .bus = "-"};
    if (gpus->count > 0) {
        location.gpu = (chosen < 0 ? rank.local : chosen) % gpus->count;
        snprintf(location.bus, sizeof location.bus, "%s", gpus->items[location.gpu].bus);
    }
    hwloc_cpuset_t cpus = hwloc_bitmap_alloc();
    hwloc_get_cpubind(machine->topology, cpus, HWLOC_CPUBIND_THREAD);
    hwloc_bitmap_list_snprintf(location.cpus, sizeof location.cpus, cpus);
    hwloc_bitmap_free(cpus);
    snprintf(location.host, sizeof location.host, "%s", machine_host_name());
    return location;
}

static void print_locations(const location_t *locations, int size)
{
    words_t cells = words_split("rank host cpus gpu bus", " ");
    int columns = cells.count;
    for (int rank = 0; rank < size; rank++) {
        words_add(&cells, table_number(rank));
        words_add(&cells, locations[rank].host);
        words_add(&cells, locations[rank].cpus);
        words_add(&cells, table_number(locations[rank].gpu));
        words_add(&cells, locations[rank].bus);
    }
    puts("\nRanks");
    table_print(&cells, columns, "  ");
}

static void read_counts(uint64_t *counts)
{
    for (size_t path = 0; path < PATHS_MAX; path++)
        weir_info_path(path, &counts[path]);
}

static unsigned char mark_of(int rank)
{
    return (unsigned char)(1 + rank % 255);
}

/* The first half of the buffer is sent, and the second receives. */
static void exchange(const trial_t *trial, int to, int from)
{
    unsigned char *received = trial->host + MESSAGE_BYTES;
    unsigned char *buffer = trial->gpu ? (unsigned char *)trial->gpu : trial->host;
    memset(trial->host, mark_of(trial->rank), MESSAGE_BYTES);
    memset(received, 0, MESSAGE_BYTES);
    if (trial->gpu)
        require(driver_error(driver.copy_in(trial->gpu, trial->host, 2 * (size_t)MESSAGE_BYTES)
                                 ?: driver.synchronize()));
    weir_request_t *requests[2];
    require_weir(weir_isend(buffer, MESSAGE_BYTES, to, 0, trial->comm, WEIR_NOW, &requests[0]));
    require_weir(weir_irecv(buffer + MESSAGE_BYTES, MESSAGE_BYTES, from, 0, trial->comm, WEIR_NOW,
                            &requests[1]));
    require_weir(weir_wait(2, requests, WEIR_NOW, NULL));
    if (trial->gpu)
        require(driver_error(driver.copy_out(received, trial->gpu + MESSAGE_BYTES, MESSAGE_BYTES)));
    if (received[0] != mark_of(from) || memcmp(received, received + 1, MESSAGE_BYTES - 1) != 0)
        die("rank %d got wrong bytes from rank %d", trial->rank, from);
}

/* In each round a rank receives one message, so the count that rises names its path. */
static unsigned char *find_paths(const trial_t *trial)
{
    unsigned char *paths = memset(allocate_zeros(trial->size, 1), NO_PATH, trial->size);
    for (int shift = 1; shift < trial->size; shift++) {
        int from = (trial->rank + trial->size - shift) % trial->size;
        uint64_t before[PATHS_MAX] = {0};
        uint64_t after[PATHS_MAX] = {0};
        read_counts(before);
        MPI_Barrier(MPI_COMM_WORLD);
        exchange(trial, (trial->rank + shift) % trial->size, from);
        read_counts(after);
        for (int path = 0; path < PATHS_MAX; path++)
            if (after[path] != before[path])
                paths[from] = (unsigned char)path;
    }
    return paths;
}

static void add_paths_to(words_t *cells, int rank, const unsigned char *paths, int size)
{
    hwloc_bitmap_t sources = hwloc_bitmap_alloc();
    for (int path = 0; path < PATHS_MAX; path++) {
        hwloc_bitmap_zero(sources);
        for (int from = 0; from < size; from++)
            if (paths[from] == path)
                hwloc_bitmap_set(sources, from);
        if (hwloc_bitmap_iszero(sources))
            continue;
        words_add(cells, table_number(rank));
        words_add(cells, text_of_set(sources));
        words_add(cells, weir_info_path(path, NULL));
    }
    hwloc_bitmap_free(sources);
}

/* Returns, on rank 0, a row of paths for each receiver. */
static const unsigned char *try_memory(const trial_t *trial, const char *kind)
{
    size_t size = trial->size;
    unsigned char *all = allocate_zeros(trial->rank == 0 ? size * size : 0, 1);
    MPI_Gather(find_paths(trial), trial->size, MPI_BYTE, all, trial->size, MPI_BYTE, 0,
               MPI_COMM_WORLD);
    if (trial->rank != 0)
        return NULL;
    words_t cells = words_split("to from path", " ");
    int columns = cells.count;
    for (int rank = 0; rank < trial->size; rank++)
        add_paths_to(&cells, rank, all + rank * size, trial->size);
    printf("\nPaths of 1 MiB of %s memory\n", kind);
    table_print(&cells, columns, "  ");
    return all;
}

static bool is_staged_in_a_node(const unsigned char *paths, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (paths[i] != NO_PATH && strcmp(weir_info_path(paths[i], NULL), "shared memory") == 0)
            return true;
    return false;
}

static void try_gpu_memory(trial_t *trial, const location_t *location, words_t *advice)
{
    int has_gpu = INFO_HAS_CUDA && location->gpu >= 0;
    const char *problem =
        has_gpu ? gpu_memory_allocate(location->gpu, 2 * (size_t)MESSAGE_BYTES, &trial->gpu) : NULL;
    if (problem)
        complain("rank %d cannot use GPU %d: %s", trial->rank, location->gpu, problem);
    int ready = has_gpu && !problem;
    MPI_Allreduce(MPI_IN_PLACE, &ready, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (ready > 0 && ready < trial->size)
        words_add(advice, "GPU memory was not tried, as some ranks have no GPU.");
    if (ready < trial->size)
        return;
    const unsigned char *paths = try_memory(trial, "GPU");
    if (paths && is_staged_in_a_node(paths, (size_t)trial->size * trial->size))
        words_add(advice, "GPU data goes through the host within a node: let each rank see all "
                          "the GPUs, and set WEIR_LOG=info for the cause.");
}

void paths_print(const machine_t *machine, words_t *advice)
{
    trial_t trial = {.host = allocate_zeros(2, MESSAGE_BYTES)};
    MPI_Comm_rank(MPI_COMM_WORLD, &trial.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &trial.size);
    location_t location = find_location(machine);
    location_t *locations = allocate_zeros(trial.size, sizeof location);
    MPI_Gather(&location, sizeof location, MPI_BYTE, locations, sizeof location, MPI_BYTE, 0,
               MPI_COMM_WORLD);
    if (trial.rank == 0)
        print_locations(locations, trial.size);
    require_weir(weir_comm_create(MPI_COMM_WORLD, NULL, &trial.comm));
    try_memory(&trial, "host");
    try_gpu_memory(&trial, &location, advice);
    require_weir(weir_comm_destroy(trial.comm));
}
