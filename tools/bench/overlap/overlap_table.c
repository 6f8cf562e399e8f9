#include "overlap_table.h"

#include "compute.h"
#include "output.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

enum { WIDTH = 13, FIGURE_WIDTH = 10 };

static int width_of_modes(const comparison_t *comparison)
{
    int width = WIDTH;
    for (int i = 0; i < comparison->count; i++)
        width = MAX(width, (int)strlen(comparison->links[i]->name) + 2);
    return width;
}

void overlap_table_print_header(const comparison_t *comparison)
{
    FILE *file = output_begin();
    fputs("# alone_us: the operation with no computation\n"
          "# hidden: the share of an exchange that a computation of its length hides\n"
          "# !: the computation missed its deadline, and the operation was let go\n",
          file);
    fprintf(file, "%*s%*s%*s%*s%*s", WIDTH, "bytes", width_of_modes(comparison), "mode", WIDTH,
            "operation", WIDTH, "state", WIDTH, "alone_us");
    for (compute_t compute = 0; compute < COMPUTE_COUNT; compute++)
        if (compute_suits(compute, comparison->group->memory))
            fprintf(file, "%*s", FIGURE_WIDTH, compute_name(compute));
    fprintf(file, "%*s\n", FIGURE_WIDTH, "hidden");
    output_end(TO_TABLE);
}

static void print_cell(FILE *file, const overlap_t *overlap)
{
    if (!overlap)
        fprintf(file, "%*s", FIGURE_WIDTH, "-");
    else if (overlap->outcome == OUTCOME_DEADLOCK)
        fprintf(file, "%*s", FIGURE_WIDTH, "deadlock");
    else if (overlap->outcome == OUTCOME_DEADLINE)
        fprintf(file, " %*.2f!", FIGURE_WIDTH - 2, overlap->slowdown);
    else if (isnan(overlap->slowdown))
        fprintf(file, " %*.0f%%", FIGURE_WIDTH - 2, 100 * overlap->hidden_share);
    else
        fprintf(file, " %*.2f", FIGURE_WIDTH - 1, overlap->slowdown);
}

static const overlap_t *find(compute_t compute, const result_t *results, int count)
{
    for (int i = 0; i < count; i++)
        if (strcmp(results[i].overlap.compute, compute_name(compute)) == 0)
            return &results[i].overlap;
    return NULL;
}

void overlap_table_print_row(const comparison_t *comparison, const result_t *results, int count)
{
    const overlap_t *first = &results->overlap;
    bool is_share = strcmp(first->state, STATE_OVERLAPPED) == 0;
    FILE *file = output_begin();
    fprintf(file, "%*zu%*s%*s%*s%*.3f", WIDTH, results->bytes, width_of_modes(comparison),
            results->link->name, WIDTH, first->operation, WIDTH, first->state, WIDTH,
            results->median_us);
    for (compute_t compute = 0; compute < COMPUTE_COUNT; compute++)
        if (compute_suits(compute, comparison->group->memory))
            print_cell(file, is_share ? NULL : find(compute, results, count));
    print_cell(file, is_share ? first : NULL);
    fputc('\n', file);
    output_end(TO_TABLE);
}
