#include "speeds.h"

#include "fatal.h"
#include "table.h"

#include <stdio.h>
#include <stdlib.h>

enum { MOST_PAIRS_LISTED = 120 }; /* those of 16 ranks */

typedef struct {
    int rank, link;
    const visit_t *visit;
} pair_t;

static bool is_latency(figure_t figure)
{
    return figure == HOST_LATENCY || figure == GPU_LATENCY;
}

static int by_ranks(const void *one, const void *other)
{
    const pair_t *first = one;
    const pair_t *second = other;
    return first->rank - second->rank ?: first->visit->partner - second->visit->partner;
}

static int by_figure(const void *one, const void *other, void *which)
{
    figure_t figure = *(const figure_t *)which;
    float first = ((const pair_t *)one)->visit->figures[figure];
    float second = ((const pair_t *)other)->visit->figures[figure];
    int order = (first > second) - (first < second);
    return is_latency(figure) ? order : -order;
}

/* Of one link, or with a negative one, of all. Returns their number. */
static size_t find_pairs(const findings_t *all, int link, pair_t *pairs)
{
    size_t size = all->job->size;
    size_t count = 0;
    for (size_t i = 0; i < size * all->rounds; i++) {
        pair_t pair = {.rank = (int)(i / all->rounds), .visit = &all->visits[i]};
        if (pair.visit->partner < pair.rank)
            continue;
        pair.link = job_link_between(all->job, pair.rank, pair.visit->partner);
        if (link < 0 || pair.link == link)
            pairs[count++] = pair;
    }
    return count;
}

static figure_t last_figure(const job_t *job)
{
    return job->stream ? REGISTERED_BANDWIDTH : HOST_BANDWIDTH;
}

static void add_pair(words_t *cells, const job_t *job, const pair_t *pair, const char *remark)
{
    words_add(cells, text_format("%d and %d%s", pair->rank, pair->visit->partner, remark));
    words_add(cells, job_link_name(job, pair->link));
    for (figure_t figure = HOST_LATENCY; figure <= last_figure(job); figure++) {
        float value = pair->visit->figures[figure];
        words_add(cells, value > 0 ? text_format("%.*f", value < 1 ? 3 : 2, value) : "-");
    }
}

static void add_extremes(words_t *cells, const job_t *job, pair_t *pairs, size_t count)
{
    figure_t figure = job->stream ? GPU_BANDWIDTH : HOST_BANDWIDTH;
    qsort_r(pairs, count, sizeof *pairs, by_figure, &figure);
    add_pair(cells, job, &pairs[0], ", most bandwidth");
    add_pair(cells, job, &pairs[count / 2], ", median bandwidth");
    add_pair(cells, job, &pairs[count - 1], ", least bandwidth");
    figure = job->stream ? GPU_LATENCY : HOST_LATENCY;
    qsort_r(pairs, count, sizeof *pairs, by_figure, &figure);
    add_pair(cells, job, &pairs[count - 1], ", most latency");
}

void speeds_print(const findings_t *all, bool lists_all_pairs)
{
    const job_t *job = all->job;
    words_t cells =
        words_split("ranks,link,host us,host GB/s,GPU us,GPU GB/s,registered GB/s", ",");
    int columns = cells.count = 2 + (int)last_figure(job);
    pair_t *pairs = must_allocate(sizeof *pairs * job->size * all->rounds);
    size_t count = find_pairs(all, -1, pairs);
    bool lists_all = lists_all_pairs || count <= MOST_PAIRS_LISTED;
    qsort(pairs, count, sizeof *pairs, by_ranks);
    for (size_t i = 0; lists_all && i < count; i++)
        add_pair(&cells, job, &pairs[i], "");
    for (int link = WEIR_INFO_SAME_GPU; !lists_all && link >= WEIR_INFO_OTHER_NODE; link--) {
        size_t of_link = find_pairs(all, link, pairs);
        if (of_link > 0)
            add_extremes(&cells, job, pairs, of_link);
    }
    puts("\nLatency and bandwidth, one way");
    table_print(&cells, columns, "  ");
    if (!lists_all)
        printf("  --all-pairs lists all %zu pairs.\n", count);
    free(pairs);
}
