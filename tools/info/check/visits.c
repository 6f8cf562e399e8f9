#include "visits.h"

#include "deadline.h"

#include <sys/param.h>
#include <unistd.h>

/* Setting up takes long on a large machine. And a rank that waits for others must outlast them, so
 * that the report comes from those that hang. */
enum { PATIENCE = 4 };

void begin_long_step(const char *what, const char *remedy)
{
    step_begin((step_t){.what = what, .remedy = remedy, .patience = PATIENCE});
}

double await_all(double value, double seconds)
{
    enum { NAP_MICROSECONDS = 200 };
    MPI_Request request = MPI_REQUEST_NULL;
    step_begin(
        (step_t){.what = "waiting for the other ranks", .seconds = seconds, .patience = PATIENCE});
    MPI_Iallreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD, &request);
    for (int is_over = 0; MPI_Test(&request, &is_over, MPI_STATUS_IGNORE), !is_over;)
        usleep(NAP_MICROSECONDS);
    return value;
}

void run_trials(check_t *check, team_t *team, int first, int end, double seconds, visit_t *visit)
{
    double stop = MPI_Wtime() + seconds;
    for (int i = first; i < end; i++) {
        const trial_t *trial = &check->trials.items[i];
        double share = (stop - MPI_Wtime()) / (end - i);
        MPI_Bcast(&share, 1, MPI_DOUBLE, 0, team->mpi);
        if (!trial_suits(trial, team->link))
            continue;
        outcome_t outcome = run_trial(team, trial, share);
        findings_add(&check->findings, visit, trial, &outcome);
    }
}

/* A pair has its own communicator, so its plans and windows do not involve the other ranks. */
static void visit_partner(check_t *check, MPI_Comm mpi, double seconds, visit_t *visit)
{
    const job_t *job = &check->job;
    team_t team = {
        .job = job, .memory = &check->memory, .mpi = mpi, .size = 2, .partner = visit->partner};
    int own_link = job->links[team.partner];
    MPI_Comm_rank(mpi, &team.rank);
    MPI_Allreduce(&own_link, &team.link, 1, MPI_INT, MPI_MIN, mpi);
    team.name = text_format("with rank %d (%s)", team.partner,
                            check->settings ?: job_link_name(job, team.link));
    step_begin((step_t){.what = text_format("%s, making a communicator", team.name)});
    step_require(weir_comm_create(mpi, NULL, &team.comm));
    run_trials(check, &team, 0, check->trials.of_pairs, seconds, visit);
    step_begin((step_t){.what = text_format("%s, destroying a communicator", team.name)});
    step_require(weir_comm_destroy(team.comm));
}

void run_round(check_t *check, int round, double seconds)
{
    visit_t *visit = &check->findings.visits[check->findings.rounds++];
    MPI_Comm mpi = MPI_COMM_NULL;
    visit->partner = rounds_partner(&check->job.rounds, round);
    int color = visit->partner == NO_PARTNER ? MPI_UNDEFINED : MIN(visit->partner, check->job.rank);
    MPI_Comm_split(MPI_COMM_WORLD, color, 0, &mpi);
    if (mpi == MPI_COMM_NULL)
        return;
    visit_partner(check, mpi, seconds, visit);
    MPI_Comm_free(&mpi);
}
