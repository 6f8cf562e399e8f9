/* Gathers the ranks' counts when the job ends. */
#include "base/log.h"
#include "base/settings.h"
#include "bootstrap/bootstrap.h"
#include "profile/profile.h"
#include "profile/records.h"
#include "profile/signals.h"

#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

static int own_rank, ranks;
static pid_t own_process;
static atomic_bool covers_world, has_reported;

static bool is_wanted(void)
{
    return weir_settings.profile != WEIR_PROFILE_OFF || weir_settings.profile_file;
}

/* In one write, so that the blocks of several ranks do not mix. */
static void print(weir_records_t *records, bool is_whole_job)
{
    char *text = NULL;
    size_t bytes = 0;
    FILE *out = open_memstream(&text, &bytes);
    if (!out)
        return;
    if (is_whole_job)
        weir_records_print_summary(records, out);
    if (!is_whole_job || weir_settings.profile == WEIR_PROFILE_ALL)
        weir_records_print_ranks(records, out);
    if (fclose(out) == 0)
        fputs(text, stderr);
    free(text);
}

static void publish(weir_records_t records, bool is_whole_job)
{
    const char *path = weir_settings.profile_file;
    char own_path[PATH_MAX + 16];
    if (!records.at) {
        weir_log(WEIR_LOG_WARN, "no memory for the profile");
        return;
    }
    if (path && !is_whole_job) {
        snprintf(own_path, sizeof own_path, "%s.%d", path, own_rank);
        path = own_path;
    }
    if (path && weir_records_write_csv(&records, path) != WEIR_OK)
        weir_log(WEIR_LOG_WARN, "cannot write WEIR_PROFILE_FILE: %s", weir_last_error());
    /* After the file, as a launcher that is ending may no longer read standard error. */
    if (weir_settings.profile != WEIR_PROFILE_OFF)
        print(&records, is_whole_job);
    free(records.at);
}

static void report_alone(void)
{
    if (!has_reported)
        publish(weir_tally_copy(), false);
}

void weir_profile_report_failure(void)
{
    /* A second caller is about to end the process, so it waits for the first. */
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (own_process == getpid() && is_wanted())
        pthread_once(&once, report_alone);
}

/* Tells all ranks whether the root's allocation has succeeded. */
static bool root_has_memory(int root, bool has_memory)
{
    weir_bootstrap_broadcast(MPI_COMM_WORLD, &has_memory, sizeof has_memory, root);
    return has_memory;
}

static weir_records_t gather(const weir_records_t *own, int root)
{
    const bool is_root = own_rank == root;
    weir_records_t all = {.ranks = ranks};
    int count = (int)own->count;
    int *counts = is_root ? calloc((size_t)ranks, 2 * sizeof *counts) : NULL;
    if (!root_has_memory(root, counts != NULL)) {
        free(counts);
        return all;
    }
    PMPI_Gather(&count, 1, MPI_INT, counts, 1, MPI_INT, root, MPI_COMM_WORLD);
    int *offsets = counts ? counts + ranks : NULL;
    for (int i = 0; counts && i < ranks; i++) {
        offsets[i] = (int)all.count;
        all.count += (size_t)counts[i];
    }
    if (is_root && all.count < INT_MAX)
        all.at = calloc(all.count + 1, sizeof *all.at);
    if (root_has_memory(root, all.at != NULL)) {
        MPI_Datatype record = MPI_DATATYPE_NULL;
        PMPI_Type_contiguous(sizeof(weir_record_t), MPI_BYTE, &record);
        PMPI_Type_commit(&record);
        PMPI_Gatherv(own->at, count, record, all.at, counts, offsets, record, root, MPI_COMM_WORLD);
        PMPI_Type_free(&record);
    }
    free(counts);
    return all;
}

/* Every rank takes part, as some may lack the settings that the others have. */
static void report_at_finalize(void)
{
    if (!covers_world) {
        weir_profile_report_failure();
        return;
    }
    int root = is_wanted() ? own_rank : ranks;
    PMPI_Allreduce(MPI_IN_PLACE, &root, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
    if (root == ranks)
        return;
    weir_records_t own = weir_tally_copy();
    weir_records_t all = gather(&own, root);
    free(own.at);
    if (own_rank == root)
        publish(all, true);
    else
        free(all.at);
    /* Until the root has written, a signal may find this rank here, waiting for one that hangs. */
    PMPI_Barrier(MPI_COMM_WORLD);
    has_reported = true;
}

static void start(void)
{
    static void (*const hook)(void) = report_at_finalize;
    own_rank = weir_bootstrap_rank(MPI_COMM_WORLD);
    ranks = weir_bootstrap_size(MPI_COMM_WORLD);
    own_process = getpid();
    weir_bootstrap_at_finalize(&hook);
    if (!is_wanted())
        return;
    weir_tally_begin(own_rank, ranks);
    if (atexit(weir_profile_report_failure) != 0 || weir_profile_catch_signals(ranks) != WEIR_OK)
        weir_log(WEIR_LOG_WARN, "there may be no profile without MPI_Finalize");
}

void weir_profile_start(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
}

void weir_profile_covers_world(void)
{
    covers_world = true;
}

void weir_profile_lacks_a_rank(void)
{
    covers_world = false;
}
