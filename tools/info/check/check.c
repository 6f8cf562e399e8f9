#include "check.h"

#include "complain.h"
#include "deadline.h"
#include "doorbell.h"
#include "network.h"
#include "networks.h"
#include "rank.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

/* Where even the shortest rounds need more than their time, they get this much beyond it. */
enum { OVERTIME_SECONDS = 20 };

static const double SHARE_OF_PAIRS = 0.8, SHARE_OF_A_NETWORK = 0.1;

/* Shares out `seconds` among the rounds, and stops before one that would end after `limit`. Returns
 * the number that have run. */
static int run_rounds(check_t *check, int first, int count, double seconds, double limit)
{
    double start = MPI_Wtime();
    double elapsed = 0;
    int done = 0;
    for (double last = 0; done < count && (done == 0 || elapsed + last < limit); done++) {
        double share = MAX(seconds - elapsed, 0) / (count - done);
        run_round(check, first + done, share);
        await_all(0, share);
        last = await_all(MPI_Wtime() - start, 0) - elapsed;
        elapsed += last;
    }
    return done;
}

/* The rounds within nodes get at least half the time, as they have the more paths. */
static void check_pairs(check_t *check, double seconds)
{
    const rounds_t *rounds = &check->job.rounds;
    int count = rounds->in_a_node + rounds->between_nodes;
    double share = rounds->in_a_node ? MAX(0.5, (double)rounds->in_a_node / count) : 0;
    double limit = seconds + OVERTIME_SECONDS;
    check->findings.visits = allocate_zeros(count, sizeof(visit_t));
    double start = MPI_Wtime();
    run_rounds(check, 0, rounds->in_a_node, share * seconds, share * limit);
    double elapsed = await_all(MPI_Wtime() - start, 0);
    int done = run_rounds(check, rounds->in_a_node, rounds->between_nodes, seconds - elapsed,
                          limit - elapsed);
    check->findings.nodes_unmet = rounds_nodes_unmet(rounds, done);
}

/* Returns the link of the job's nearest two ranks. */
static int check_collectives(check_t *check, double seconds)
{
    const job_t *job = &check->job;
    team_t team = {.job = job,
                   .memory = &check->memory,
                   .mpi = MPI_COMM_WORLD,
                   .comm = job->comm,
                   .rank = job->rank,
                   .size = job->size,
                   .name = "with all ranks"};
    for (int peer = 0; peer < job->size; peer++)
        if (peer != job->rank)
            team.link = MAX(team.link, job->links[peer]);
    MPI_Allreduce(MPI_IN_PLACE, &team.link, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    run_trials(check, &team, check->trials.of_pairs, check->trials.count, seconds, NULL);
    return team.link;
}

static void set_up(check_t *check, const check_options_t *options, const machine_t *machine)
{
    begin_long_step("making a communicator and opening the GPU", NULL);
    if (!options->keeps_network)
        step_require(weir_info_switch_network(NULL, NULL)); /* so that a later switch is whole */
    check->job = job_open(machine);
    begin_long_step("trying the links between GPUs", "To avoid it, try WEIR_IPC=0.");
    job_find_links(&check->job);
    begin_long_step("trying GPUDirect RDMA", "To avoid it, try WEIR_GPUDIRECT=0.");
    network_print(&check->job);
    begin_long_step("connecting the doorbells", "To avoid it, try WEIR_DOORBELL=0.");
    doorbell_print(&check->job);
    begin_long_step("allocating buffers", NULL);
    check->trials = trials_list(&check->job);
    check->memory = memory_open(check->trials.largest, check->job.cuda);
    check->findings = (findings_t){.job = &check->job, .trials = &check->trials};
}

static int check_job(const check_options_t *options, const machine_t *machine)
{
    check_t check = {0};
    set_up(&check, options, machine);
    check_pairs(&check, SHARE_OF_PAIRS * options->seconds);
    int nearest_link = check_collectives(&check, (1 - SHARE_OF_PAIRS) * options->seconds);
    begin_long_step("summing up", NULL);
    bool has_passed = summary_print(&check.findings, nearest_link, options->lists_all_pairs) &&
                      !check.job.has_unusable_gpu;
    if (!options->keeps_network && check.job.rounds.nodes > 1)
        has_passed &= networks_compare(&check, SHARE_OF_A_NETWORK * options->seconds);
    begin_long_step("destroying the communicator", NULL);
    memory_close(&check.memory);
    job_close(&check.job);
    if (check.job.rank == 0)
        printf("\nThe check %s%s.\n", has_passed ? "passed" : "FAILED",
               has_passed && check.job.gpu_absence ? ", on host memory alone" : "");
    int status = finish_output();
    MPI_Barrier(MPI_COMM_WORLD); /* a rank that exits with a failure may end the others */
    return has_passed ? status : EXIT_FAILURE;
}

int check_run(const check_options_t *options)
{
    rank_t launched;
    int level = 0;
    int size = 0;
    int status = EXIT_USAGE;
    rank_from_environment(&launched);
    /* Weir then says what a wait is for, before the deadline ends it. */
    setenv("WEIR_STALL_SECONDS", text_format("%d", howmany(2 * options->deadline, 3)), false);
    if (weir_info_check_settings() != WEIR_OK)
        fail(EXIT_FAILURE, "%s", weir_last_error());
    deadline_start(launched.world, options->deadline);
    begin_long_step("asking the CUDA driver for the GPUs", "Check nvidia-smi.");
    const machine_t *machine = machine_load(NULL, 0);
    begin_long_step("starting the MPI", NULL);
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (size > 1)
        status = check_job(options, machine);
    else if (launched.world_size > 1)
        complain("%s", job_describe_wrong_launcher(launched.world_size));
    else
        complain(
            "--check needs two ranks or more: start it as in 'weir-run -n 8 weir-info --check'");
    step_begin((step_t){.what = "in MPI_Finalize"});
    MPI_Finalize();
    deadline_stop();
    return status;
}
