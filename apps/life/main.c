/* weir-life: Life-like cellular automata on any number of ranks. docs/life.md is its manual. */
#include "complain.h"
#include "results.h"
#include "start/start.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { GO_ON = -1 };

static bool is_parsing;

static void dismiss_other_ranks(int status, void *unused)
{
    (void)unused;
    if (!is_parsing)
        return;
    fflush(stdout);
    MPI_Bcast(&status, 1, MPI_INT, 0, MPI_COMM_WORLD);
    MPI_Finalize();
}

/* Rank 0 goes first, so that help and mistakes are printed once. Returns GO_ON or a status. */
static int parse_on_all_ranks(int argc, char **argv, options_t *options)
{
    int rank = 0;
    int verdict = GO_ON;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0) {
        is_parsing = true;
        on_exit(dismiss_other_ranks, NULL);
        *options = options_parse(argc, argv);
        is_parsing = false;
    }
    MPI_Bcast(&verdict, 1, MPI_INT, 0, MPI_COMM_WORLD);
    if (rank != 0 && verdict == GO_ON)
        *options = options_parse(argc, argv);
    return verdict;
}

static int run_to_the_end(band_t *band, const options_t *options)
{
    outcome_t outcome;
    if (!results_begin(band, options) || !run(band, options, &outcome))
        return EXIT_FAILURE;
    if (!outcome.signal)
        return results_write(band, options, &outcome) ? EXIT_SUCCESS : EXIT_FAILURE;
    if (band->team->rank == 0)
        complain("stopped at generation %" PRId64 "; resume with --input %s", band->generation,
                 options->checkpoint);
    return EXIT_SIGNALLED + outcome.signal;
}

static int simulate(const options_t *options)
{
    team_t team;
    band_t band;
    int status = EXIT_FAILURE;
    team_open(&team, MPI_COMM_WORLD);
    if (results_check(&team, options) && start_band(&band, &team, options)) {
        status = run_to_the_end(&band, options);
        band_close(&band);
    }
    team_close(&team);
    return status;
}

int main(int argc, char **argv)
{
    int provided = 0;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    options_t options = {0};
    int status = parse_on_all_ranks(argc, argv, &options);
    if (status == GO_ON)
        status = simulate(&options);
    MPI_Finalize();
    return status;
}
