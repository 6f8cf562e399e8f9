#include "overlap.h"

#include "csv.h"
#include "hidden.h"
#include "output.h"
#include "overlap_table.h"
#include "slowdown.h"

typedef struct {
    const options_t *options;
    const comparison_t *comparison;
    computer_t computer;
} bench_t;

void overlap_print_header(const comparison_t *comparison)
{
    const group_t *group = comparison->group;
    char absence[256] = "";
    if (group->rank == 0 && group->gpu)
        snprintf(absence, sizeof absence, "%s", blas_absence() ?: "");
    MPI_Bcast(absence, sizeof absence, MPI_CHAR, 0, group->mpi);
    if (group->reports && *absence)
        output_print(TO_TABLE, "# dgemm and hgemm are left out, as they need cuBLAS: %s\n",
                     absence);
    if (group->reports)
        overlap_table_print_header(comparison);
}

static void report(const bench_t *bench, const result_t *results, int count)
{
    if (!bench->comparison->group->reports)
        return;
    overlap_table_print_row(bench->comparison, results, count);
    csv_write_rows(bench->options, bench->comparison, results, count);
}

static bool run_slowdowns(const bench_t *bench, operation_t *operation, state_t state)
{
    result_t results[COMPUTE_COUNT];
    int count = 0;
    for (compute_t compute = 0; compute < COMPUTE_COUNT; compute++)
        if (bench->computer.seconds[compute] > 0 &&
            !slowdown_measure(bench->options, operation, state, &bench->computer, compute,
                              &results[count++]))
            return false;
    report(bench, results, count);
    return true;
}

static bool run_hidden_share(const bench_t *bench, operation_t *plan)
{
    result_t result;
    if (!hidden_measure(bench->options, plan, &result))
        return false;
    report(bench, &result, 1);
    return true;
}

static bool run_operation(const bench_t *bench, link_t *link, payload_t *payload,
                          operation_kind_t kind)
{
    const options_t *options = bench->options;
    /* Without a stream, only a plan's start and wait leave room for a computation. */
    bool has_stream = link->mode->only_enqueues;
    if (!has_stream && kind != OPERATION_PLAN)
        return true;
    operation_t operation = operation_open(kind, link, payload);
    bool is_right = operation_time_alone(&operation, options->batches, options->batch_seconds);
    for (state_t state = 0; is_right && has_stream && state < STATE_COUNT; state++)
        is_right = run_slowdowns(bench, &operation, state);
    if (is_right && kind == OPERATION_PLAN)
        is_right = run_hidden_share(bench, &operation);
    operation_close(&operation);
    return is_right;
}

bool overlap_run_size(const options_t *options, const comparison_t *comparison, size_t bytes)
{
    bench_t bench = {.options = options, .comparison = comparison};
    payload_t payloads[MOST_LINKS] = {0};
    bench.computer = computer_open(comparison->group);
    bool is_right = true;
    for (int i = 0; i < comparison->count; i++)
        for (operation_kind_t kind = 0; is_right && kind < OPERATION_COUNT; kind++)
            is_right = run_operation(&bench, comparison->links[i],
                                     comparison_payload(comparison, i, bytes, payloads), kind);
    computer_close(&bench.computer);
    for (int i = 0; i < comparison->count; i++)
        payload_destroy(&payloads[i]);
    return is_right;
}
