#include "job.h"

#include "complain.h"
#include "mpi_library.h"
#include "require_memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

bool all_agree(MPI_Comm mpi, bool holds)
{
    int mine = holds;
    int all = 0;
    MPI_Allreduce(&mine, &all, 1, MPI_INT, MPI_LAND, mpi);
    return all;
}

static const char *thread_level(void)
{
    int level = 0;
    MPI_Query_thread(&level);
    if (level == MPI_THREAD_SINGLE)
        return "single";
    if (level == MPI_THREAD_FUNNELED)
        return "funneled";
    return level == MPI_THREAD_SERIALIZED ? "serialized" : "multiple";
}

static void list_settings(char *list, size_t capacity)
{
    size_t used = 0;
    for (char **entry = environ; *entry && used < capacity; entry++)
        if (strncmp(*entry, "WEIR_", strlen("WEIR_")) == 0)
            used += (size_t)snprintf(list + used, capacity - used, "%s%s", used ? " " : "", *entry);
}

static bool all_have_gpu(const job_t *job, gpu_use_t gpu_use)
{
    const char *absence = gpu_use == GPU_NEEDED_BY_OTHERS ? NULL : gpu_absence();
    int own = absence ? job->rank : job->size;
    int first_without = 0;
    MPI_Allreduce(&own, &first_without, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
    if (gpu_use == GPU_NEEDED && first_without == job->rank)
        complain("GPU memory is needed, but rank %d has no GPU: %s", job->rank, absence);
    return first_without == job->size;
}

bool job_open(gpu_use_t gpu_use, job_t *job)
{
    *job = (job_t){.thread_level = thread_level(), .start_seconds = MPI_Wtime()};
    MPI_Comm_rank(MPI_COMM_WORLD, &job->rank);
    MPI_Comm_size(MPI_COMM_WORLD, &job->size);
    time_t now = time(NULL);
    strftime(job->started, sizeof job->started, "%FT%TZ", gmtime_r(&now, &(struct tm){0}));
    mpi_read_version(job->mpi_version);
    list_settings(job->settings, sizeof job->settings);

    bool has_gpus = gpu_use != GPU_UNUSED && all_have_gpu(job, gpu_use);
    if (gpu_use >= GPU_NEEDED && !has_gpus)
        return false;
    bool uses_gpu = has_gpus && gpu_use != GPU_NEEDED_BY_OTHERS;
    place_t place = place_take(uses_gpu);
    job->gpu = uses_gpu ? gpu_stream_create() : NULL;
    /* Streams take CUDA's few hardware queues in turn, so these two do not share one. */
    job->other_gpu_stream = uses_gpu ? gpu_stream_create() : NULL;
    job->pinned_word = uses_gpu ? gpu_alloc_pinned(sizeof *job->pinned_word) : NULL;
    job->places = require_memory(calloc(job->size, sizeof place));
    MPI_Allgather(&place, sizeof place, MPI_BYTE, job->places, sizeof place, MPI_BYTE,
                  MPI_COMM_WORLD);
    return true;
}

void job_close(job_t *job)
{
    if (job->gpu) {
        gpu_stream_destroy(job->gpu);
        gpu_stream_destroy(job->other_gpu_stream);
        gpu_free_pinned(job->pinned_word);
    }
    free(job->places);
}
