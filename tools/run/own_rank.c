#include "own_rank.h"

#include "command.h"
#include "complain.h"

#include <fnmatch.h>
#include <string.h>

#define CURE "set RANK, WORLD_SIZE, LOCAL_RANK and LOCAL_WORLD_SIZE for each rank"

/* A launcher that speaks the PMI sets one of these variables. */
static const struct {
    const char *pmi, *signs;
} pmis[] = {
    /* Open MPI 4 also loads the PMI library of Flux. */
    {"pmix*", RUN_FOR_OPENMPI_4 ? "PMIX_RANK FLUX_PMI_LIBRARY_PATH" : "PMIX_RANK"},
    {"pmi2", "PMI_RANK"},
    {"cray_shasta", "PALS_RANKID"},
};

static bool is_any_set(const char *variables)
{
    words_t names = words_split(variables, " ");
    for (int i = 0; i < names.count; i++)
        if (getenv(names.items[i]))
            return true;
    return false;
}

static void check_pmi(const char *pmi, const rank_t *rank)
{
    for (size_t i = 0; i < COUNT_OF(pmis) && rank->world_size > 1; i++)
        if (fnmatch(pmis[i].pmi, pmi, 0) == 0 && !is_any_set(pmis[i].signs))
            fail(EXIT_FAILURE,
                 "the launcher does not speak %s, so the MPI would start %d jobs of one rank: use "
                 "its own mpiexec or 'srun --mpi=%s', or give weir-run another --pmi",
                 pmi, rank->world_size, pmi);
}

/* Flux tells this only when it is asked. Its answer has a line "TASK: NODE" for each task. */
static int count_flux_tasks_here(const rank_t *rank)
{
    words_t command = words_split("flux job taskmap --to=multiline", " ");
    words_add(&command, getenv("FLUX_JOB_ID") ?: "");
    const char *output = NULL;
    const bool has_answered = command_run(&command, "", &output);
    const words_t lines = words_split(output, "\n");
    const char *own_task = text_format("%d: ", rank->world);
    const char *on_own_node = "";
    for (int i = 0; i < lines.count; i++)
        if (text_starts_with(lines.items[i], own_task))
            on_own_node = lines.items[i] + strlen(own_task) - strlen(": ");
    int count = 0;
    for (int i = 0; i < lines.count; i++)
        count += strcmp(strchr(lines.items[i], ':') ?: ":", on_own_node) == 0;
    if (!has_answered || count <= rank->local)
        fail(EXIT_FAILURE, "'%s' does not tell how many ranks this node has (%.200s): " CURE,
             words_join(&command, " "), output);
    return count;
}

rank_t own_rank_find(const options_t *options)
{
    rank_t rank;
    if (!rank_from_environment(&rank) && options->was_encoded)
        fail(EXIT_FAILURE, "the launcher tells no rank, so all would take one GPU: " CURE);
    if (rank.local < 0)
        fail(
            EXIT_FAILURE,
            "the launcher sets %s, but tells no rank in the node, so all would take one GPU: " CURE,
            rank.source);
    check_pmi(options->pmi, &rank);
    if (rank.local_size < 0)
        rank.local_size = count_flux_tasks_here(&rank);
    return rank;
}
