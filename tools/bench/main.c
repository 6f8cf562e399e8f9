/* weir-bench measures Weir beside MPI, NVSHMEM and NCCL. See docs/bench.md. */
#include "complain.h"
#include "csv.h"
#include "output.h"
#include "schedule.h"
#include "table.h"

#include <stdlib.h>

static bool run_schedule(const options_t *options, const job_t *job)
{
    schedule_t schedule = schedule_make(options, job);
    tally_t tally = {0};
    for (int i = 0; i < schedule.count; i++)
        tally.total += lineup_count_sizes(options, &schedule.lineups[i]);
    if (job->rank == 0)
        table_print_job(job);
    for (int i = 0; i < schedule.count; i++) {
        if (!lineup_run(options, job, &schedule.lineups[i], tally))
            return false;
        tally.done += lineup_count_sizes(options, &schedule.lineups[i]);
    }
    if (job->rank == 0)
        schedule_print_gaps(options, job);
    return true;
}

static int run_job(const options_t *options)
{
    int rank = 0;
    int ranks = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (!schedule_fits(options, rank, ranks))
        return EXIT_USAGE;
    job_t job;
    if (!job_open(schedule_gpu_use(options, rank), &job))
        return EXIT_FAILURE;
    bool is_done = all_agree(MPI_COMM_WORLD, output_open(options->csv, csv_header)) &&
                   run_schedule(options, &job);
    job_close(&job);
    return output_close() && is_done ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    options_t options = options_parse(argc, argv);
    /* Streams that shared a hardware queue could wait for each other. */
    if (options_has(&options, "threads"))
        setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0);
    int provided = 0;
    MPI_Init_thread(NULL, NULL, options.thread_level, &provided);
    int status = run_job(&options);
    MPI_Finalize();
    return status;
}
