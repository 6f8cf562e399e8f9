#include "counts.h"
#include "doorbell.h"
#include "fatal.h"
#include "gpu.h"
#include "network.h"
#include "pairs.h"
#include "sections.h"
#include "table.h"

#include <stdio.h>

enum { MESSAGE_BYTES = 1 << 20, BUFFER_BYTES = 2 * MESSAGE_BYTES };

/* The first half of a buffer is sent, and the second receives. */
typedef struct {
    char *host;
    char *gpu; /* NULL while host memory is tried */
} buffers_t;

static char mark_of(int rank)
{
    return (char)(1 + rank % 127);
}

/* In turn, as a rank that sends while it receives may choose another path. */
static void exchange(const job_t *job, buffers_t buffers, int peer)
{
    char *received = buffers.host + MESSAGE_BYTES;
    char *buffer = buffers.gpu ?: buffers.host;
    memset(buffers.host, mark_of(job->rank), MESSAGE_BYTES);
    memset(received, 0, MESSAGE_BYTES);
    if (buffers.gpu)
        gpu_write(buffers.gpu, buffers.host, BUFFER_BYTES);
    if (job->rank < peer)
        must_weir(weir_send(buffer, MESSAGE_BYTES, peer, 0, job->comm, WEIR_NOW));
    must_weir(weir_recv(buffer + MESSAGE_BYTES, MESSAGE_BYTES, peer, 0, job->comm, WEIR_NOW, NULL));
    if (job->rank > peer)
        must_weir(weir_send(buffer, MESSAGE_BYTES, peer, 0, job->comm, WEIR_NOW));
    if (buffers.gpu)
        gpu_read(received, buffers.gpu + MESSAGE_BYTES, MESSAGE_BYTES);
    if (received[0] != mark_of(peer) || memcmp(received, received + 1, MESSAGE_BYTES - 1) != 0)
        die("rank %d got wrong bytes from rank %d", job->rank, peer);
}

/* In each round a rank receives one message, so the count that rises names its path. */
static unsigned char *find_paths(const job_t *job, buffers_t buffers)
{
    unsigned char *paths = memset(allocate_zeros(job->size, 1), NO_PATH, job->size);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int round = 0; round < job->rounds.in_a_node + job->rounds.between_nodes; round++) {
        int peer = rounds_partner(&job->rounds, round);
        if (peer == NO_PARTNER)
            continue;
        counts_t before = counts_since(NULL);
        exchange(job, buffers, peer);
        counts_t counts = counts_since(&before);
        paths[peer] = (unsigned char)counts_busiest(&counts);
    }
    return paths;
}

/* Returns, on rank 0, whether a message went through shared memory. */
static bool try_memory(const job_t *job, buffers_t buffers, const char *kind)
{
    const unsigned char *all = job_gather(job, find_paths(job, buffers), job->size);
    if (!all)
        return false;
    words_t cells = words_split("to from path", " ");
    int columns = cells.count;
    bool is_staged = false;
    for (int path = 0; weir_info_path(path, NULL); path++) {
        int count = cells.count;
        pairs_add_rows(&cells, all, job->size, path, weir_info_path(path, NULL));
        is_staged |= cells.count > count && path_is(path, "shared memory");
    }
    printf("\nPaths of 1 MiB of %s memory\n", kind);
    table_print(&cells, columns, "  ");
    return is_staged;
}

static void try_gpu_memory(const job_t *job, buffers_t buffers, words_t *advice)
{
    buffers.gpu = gpu_allocate(BUFFER_BYTES);
    if (try_memory(job, buffers, "GPU"))
        words_add(advice, "GPU data goes through the host within a node: let each rank see all "
                          "the GPUs, and set WEIR_LOG=info for the cause.");
    weir_region_t *region = NULL;
    must_weir(weir_register(buffers.gpu, BUFFER_BYTES, job->comm, &region));
    try_memory(job, buffers, "registered GPU");
    MPI_Barrier(MPI_COMM_WORLD);
    must_weir(weir_deregister(region));
}

void paths_print(const machine_t *machine, words_t *advice)
{
    job_t job = job_open(machine);
    job_find_links(&job);
    network_print(&job);
    doorbell_print(&job);
    buffers_t buffers = {.host = allocate_zeros(1, BUFFER_BYTES)};
    try_memory(&job, buffers, "host");
    if (job.stream)
        try_gpu_memory(&job, buffers, advice);
    else if (machine->gpus.count > 0)
        words_add(advice, text_format("GPU memory was not tried, as %s.", job.gpu_absence));
    job_close(&job);
}
