#include "summary.h"

#include "fatal.h"
#include "pairs.h"
#include "speeds.h"
#include "table.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* A matrix of findings has 0 where there is none. */
enum { LINKS = WEIR_INFO_SAME_GPU + 1, FAR = MOST_PATHS + 1 };

static uint64_t bit(int index)
{
    return (uint64_t)1 << index;
}

void findings_add(findings_t *findings, visit_t *visit, const trial_t *trial,
                  const outcome_t *outcome)
{
    int index = (int)(trial - findings->trials->items);
    findings->transfers[index] += outcome->transfers;
    findings->is_wrong |= outcome->is_wrong ? bit(index) : 0;
    if (!visit)
        return;
    visit->is_wrong |= outcome->is_wrong ? bit(index) : 0;
    visit->figures[trial->figure] = (float)outcome->figure;
    const char *meant = trial_path(trial, findings->job->links[visit->partner]);
    bool is_taken = !meant;
    for (int path = 0; meant && path < MOST_PATHS; path++)
        if (outcome->counts.of_path[path]) {
            findings->paths[index] |= (uint32_t)bit(path);
            is_taken |= path_is(path, meant);
        }
    if (!is_taken)
        visit->detours[index] = (unsigned char)(1 + counts_busiest(&outcome->counts));
}

static const char *name_paths(uint32_t paths)
{
    words_t names = {0};
    for (int path = 0; path < MOST_PATHS; path++)
        if (paths & bit(path))
            words_add(&names, weir_info_path(path, NULL));
    return paths ? words_join(&names, ", ") : "-";
}

static void print_trials(const findings_t *all)
{
    words_t cells = words_split("trial transfers result paths", " ");
    int columns = cells.count;
    for (int i = 0; i < all->trials->count; i++) {
        if (!all->transfers[i])
            continue;
        words_add(&cells, trial_name(&all->trials->items[i], NULL));
        words_add(&cells, text_format("%" PRIu64, all->transfers[i]));
        words_add(&cells, all->is_wrong & bit(i) ? "FAILED" : "right");
        words_add(&cells, name_paths(all->paths[i]));
    }
    puts("\nTrials");
    table_print(&cells, columns, "  ");
}

/* Labels each receiver and sender by what `label_of` says. Returns false if all labels are 0. */
static bool fill_matrix(const findings_t *all, int trial, unsigned char *matrix,
                        int (*label_of)(const visit_t *visit, int trial, int link))
{
    size_t size = all->job->size;
    bool has_label = false;
    for (size_t i = 0; i < size * all->rounds; i++) {
        const visit_t *visit = &all->visits[i];
        int rank = (int)(i / all->rounds);
        if (visit->partner == NO_PARTNER)
            continue;
        int label = label_of(visit, trial, job_link_between(all->job, rank, visit->partner));
        matrix[rank * size + visit->partner] = (unsigned char)label;
        has_label |= label;
    }
    return has_label;
}

static int label_detour(const visit_t *visit, int trial, int link)
{
    int detour = visit->detours[trial];
    return detour && link == WEIR_INFO_OTHER_NODE ? FAR + detour : detour;
}

static int label_failure(const visit_t *visit, int trial, int link)
{
    return visit->is_wrong & bit(trial) ? 1 + link : 0;
}

static void add_detours(const findings_t *all, int index, unsigned char *matrix, words_t *lines)
{
    const trial_t *trial = &all->trials->items[index];
    if (!fill_matrix(all, index, matrix, label_detour))
        return;
    for (int label = 1; label <= 2 * FAR; label++) {
        const char *pairs = pairs_describe(matrix, all->job->size, label);
        int link = label > FAR ? WEIR_INFO_OTHER_NODE : WEIR_INFO_NO_LINK;
        if (pairs)
            words_add(lines, text_format("Path \"%s\" for %s: ranks %s took \"%s\".",
                                         trial_path(trial, link), trial_name(trial, NULL), pairs,
                                         weir_info_path((label - 1) % FAR, NULL) ?: "another"));
    }
}

static void add_pairs_left_out(const findings_t *all, words_t *lines)
{
    const job_t *job = all->job;
    long pairs[2] = {0};
    long checked[2] = {0};
    for (int rank = 0; rank < job->size; rank++) {
        for (int peer = rank + 1; peer < job->size; peer++)
            pairs[job_link_between(job, rank, peer) == WEIR_INFO_OTHER_NODE]++;
        for (int round = 0; round < all->rounds; round++) {
            int peer = all->visits[(size_t)rank * all->rounds + round].partner;
            if (peer > rank)
                checked[job_link_between(job, rank, peer) == WEIR_INFO_OTHER_NODE]++;
        }
    }
    for (int is_far = 0; is_far < 2; is_far++)
        if (checked[is_far] < pairs[is_far])
            words_add(lines,
                      text_format("%ld of the %ld pairs %s, for lack of time: raise --seconds.",
                                  pairs[is_far] - checked[is_far], pairs[is_far],
                                  is_far ? "between nodes" : "within nodes"));
    if (all->nodes_unmet)
        words_add(lines, text_format("Each node with up to %d of the others, for the same reason.",
                                     all->nodes_unmet));
}

static void print_lines(const char *title, const words_t *lines)
{
    if (lines->count > 0)
        printf("\n%s\n  %s\n", title, words_join(lines, "\n  "));
}

static void print_gaps(const findings_t *all, unsigned char *matrix)
{
    words_t lines = {0};
    if (all->job->gpu_absence)
        words_add(&lines, text_format("GPU memory, as %s.", all->job->gpu_absence));
    else if (all->trials->refuses_cuda_streams)
        words_add(&lines, "CUDA streams, as WEIR_CUDA_AWARE_MPI=1 refuses them.");
    add_pairs_left_out(all, &lines);
    for (int i = 0; i < all->trials->of_pairs; i++)
        add_detours(all, i, matrix, &lines);
    print_lines("Not checked", &lines);
}

static void add_failure(words_t *lines, const trial_t *trial, const char *ranks, int link)
{
    const char *path = trial_path(trial, link);
    words_add(lines, text_format("Wrong data %s: %s%s. %s", ranks, trial_name(trial, NULL),
                                 path ? text_format(" (meant for: %s)", path) : "",
                                 trial_remedy(trial, link)));
}

static void print_failures(const findings_t *all, unsigned char *matrix, int nearest_link)
{
    words_t lines = {0};
    for (int i = 0; i < all->trials->count; i++) {
        const trial_t *trial = &all->trials->items[i];
        if (!(all->is_wrong & bit(i)))
            continue;
        if (!fill_matrix(all, i, matrix, label_failure))
            add_failure(&lines, trial, "among all ranks", nearest_link);
        for (int link = 0; link < LINKS; link++) {
            const char *pairs = pairs_describe(matrix, all->job->size, 1 + link);
            if (pairs)
                add_failure(&lines, trial,
                            text_format("on ranks %s (%s)", pairs, job_link_name(all->job, link)),
                            link);
        }
    }
    print_lines("Failures", &lines);
}

bool summary_print(const findings_t *findings, int nearest_link, bool lists_all_pairs)
{
    const job_t *job = findings->job;
    findings_t all = *findings;
    all.visits = job_gather(job, findings->visits, findings->rounds * sizeof(visit_t));
    MPI_Reduce(findings->transfers, all.transfers, MOST_TRIALS, MPI_UINT64_T, MPI_SUM, 0,
               MPI_COMM_WORLD);
    MPI_Reduce(findings->paths, all.paths, MOST_TRIALS, MPI_UINT32_T, MPI_BOR, 0, MPI_COMM_WORLD);
    MPI_Allreduce(&findings->is_wrong, &all.is_wrong, 1, MPI_UINT64_T, MPI_BOR, MPI_COMM_WORLD);
    if (job->rank == 0) {
        unsigned char *matrix = allocate_zeros(job->size, job->size);
        print_trials(&all);
        speeds_print(&all, lists_all_pairs);
        print_gaps(&all, matrix);
        print_failures(&all, matrix, nearest_link);
        fflush(stdout);
    }
    return !all.is_wrong;
}
