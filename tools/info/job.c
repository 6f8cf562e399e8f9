#include "job.h"

#include "complain.h"
#include "driver.h"
#include "fatal.h"
#include "gpu.h"
#include "gpu_choice.h"
#include "pairs.h"
#include "table.h"

#include <stdio.h>
#include <sys/param.h>

typedef struct {
    char host[72];
    char cpus[128];
    char bus[32];
    int gpu;
} location_t;

const char *job_describe_wrong_launcher(int processes)
{
    return text_format(
        "The launcher started %d jobs of one rank, as it does not suit this MPI: use weir-run.",
        processes);
}

void *job_gather(const job_t *job, const void *own, size_t bytes)
{
    void *all = job->rank == 0 ? allocate_zeros(job->size, bytes) : NULL;
    MPI_Gather(own, (int)bytes, MPI_BYTE, all, (int)bytes, MPI_BYTE, 0, MPI_COMM_WORLD);
    return all;
}

static location_t find_location(const machine_t *machine)
{
    MPI_Comm node = MPI_COMM_NULL;
    int local_rank = 0;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_rank(node, &local_rank);
    MPI_Comm_free(&node);
    const gpus_t *gpus = &machine->gpus;
    location_t location = {.gpu = -1, .bus = "-"};
    if (gpus->count > 0) {
        location.gpu = gpu_choose(local_rank, gpus->count);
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
    fflush(stdout);
}

static int count_ranks(bool holds)
{
    int count = holds;
    MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    return count;
}

static void open_gpu(job_t *job, int gpu)
{
    const char *problem = INFO_HAS_CUDA && gpu >= 0 ? gpu_open(gpu) : NULL;
    if (problem)
        complain("rank %d cannot use GPU %d: %s", job->rank, gpu, problem);
    int with_gpu = count_ranks(gpu >= 0);
    job->has_unusable_gpu = count_ranks(problem) > 0;
    if (with_gpu < job->size)
        job->gpu_absence = with_gpu ? "some ranks have no GPU" : "no rank has a GPU";
    else if (!INFO_HAS_CUDA)
        job->gpu_absence = "Weir was built without CUDA";
    else if (job->has_unusable_gpu)
        job->gpu_absence = "some ranks cannot use their GPU";
    if (job->gpu_absence)
        return;
    gpu_require(driver.create_stream(&job->cuda, DRIVER_STREAM_NON_BLOCKING));
    must_weir(weir_stream_from_cuda(job->cuda, &job->stream));
}

job_t job_open(const machine_t *machine)
{
    job_t job = {0};
    MPI_Comm_rank(MPI_COMM_WORLD, &job.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &job.size);
    location_t location = find_location(machine);
    const location_t *locations = job_gather(&job, &location, sizeof location);
    if (locations)
        print_locations(locations, job.size);
    must_weir(weir_comm_create(MPI_COMM_WORLD, NULL, &job.comm));
    open_gpu(&job, location.gpu);
    return job;
}

const char *job_ranks_alike(const job_t *job, const void *all, size_t bytes, int first)
{
    const char *model = (const char *)all + first * bytes;
    for (int rank = 0; rank < first; rank++)
        if (memcmp(model, (const char *)all + rank * bytes, bytes) == 0)
            return NULL;
    hwloc_bitmap_t ranks = hwloc_bitmap_alloc();
    for (int rank = first; rank < job->size; rank++)
        if (memcmp(model, (const char *)all + rank * bytes, bytes) == 0)
            hwloc_bitmap_set(ranks, rank);
    const char *text = text_of_set(ranks);
    hwloc_bitmap_free(ranks);
    return text;
}

int job_link_between(const job_t *job, int one, int other)
{
    size_t size = job->size;
    return MIN(job->all_links[one * size + other], job->all_links[other * size + one]);
}

const char *job_link_name(const job_t *job, int link)
{
    static const char *const names[] = {[WEIR_INFO_OTHER_NODE] = "other node",
                                        [WEIR_INFO_NO_LINK] = "none",
                                        [WEIR_INFO_PCIE] = "PCIe",
                                        [WEIR_INFO_NVLINK] = "NVLink",
                                        [WEIR_INFO_SAME_GPU] = "same GPU"};
    return link == WEIR_INFO_NO_LINK && !job->stream ? "same node" : names[link];
}

static void print_links(const job_t *job)
{
    words_t cells = words_split("from to link", " ");
    int columns = cells.count;
    for (int link = WEIR_INFO_SAME_GPU; link >= WEIR_INFO_OTHER_NODE; link--)
        pairs_add_rows(&cells, job->all_links, job->size, link, job_link_name(job, link));
    puts("\nLinks");
    table_print(&cells, columns, "  ");
    fflush(stdout);
}

static rounds_t make_rounds(const job_t *job)
{
    int *leaders = allocate_zeros(job->size, sizeof *leaders);
    int leader = 0;
    while (job->links[leader] == WEIR_INFO_OTHER_NODE)
        leader++;
    MPI_Allgather(&leader, 1, MPI_INT, leaders, 1, MPI_INT, MPI_COMM_WORLD);
    return rounds_make(leaders, job->size, job->rank);
}

void job_find_links(job_t *job)
{
    job->links = allocate_zeros(job->size, 1);
    MPI_Barrier(MPI_COMM_WORLD); /* every rank has given Weir its GPU */
    for (int peer = 0; peer < job->size; peer++) {
        weir_info_link_t link = WEIR_INFO_OTHER_NODE;
        must_weir(weir_info_link(peer, job->comm, job->stream ?: WEIR_NOW, &link));
        job->links[peer] = (unsigned char)link;
    }
    job->rounds = make_rounds(job);
    job->all_links = job_gather(job, job->links, job->size);
    if (job->all_links)
        print_links(job);
}

void job_close(job_t *job)
{
    if (job->stream)
        must_weir(weir_stream_destroy(job->stream));
    if (job->comm)
        must_weir(weir_comm_destroy(job->comm));
}
