#include "growth.h"

#include "cases.h"
#include "csv.h"
#include "fatal.h"
#include "output.h"

#include <stdlib.h>
#include <string.h>

enum { FEW, MANY, COUNTS, TIMES_AS_MANY = 10 };

/* A case takes no more batches after this. One that grows badly needs no median to show that. */
static const double CASE_SECONDS = 1.5;

void growth_print_header(const comparison_t *comparison)
{
    if (comparison->group->reports)
        output_print(TO_TABLE, "%-23s%-23s%9s%9s%12s%12s%9s%9s\n", "case", "mode", "bytes", "items",
                     "us", "us_at_10x", "growth", "batches");
}

static growth_t open_case(const growth_case_t *what, const link_t *link, payload_t *payload,
                          int items)
{
    growth_t growth = {.series = {.trial = {.link = link, .payload = payload},
                                  .method = &what->method,
                                  .rounds = 1},
                       .what = what,
                       .items = items,
                       .handles = must_allocate(items * sizeof(weir_transfer_t))};
    trial_register(&growth.series.trial);
    return growth;
}

static bool take_turns(const options_t *options, growth_t *both, result_t *results)
{
    double times[COUNTS][BATCHES_MAX];
    int batches = 0;
    if (!series_run_batch(&both[FEW].series))
        return false;
    for (double spent = 0; batches < options->batches && spent < CASE_SECONDS; batches++)
        for (int i = 0; i < COUNTS; i++) {
            if (!series_run_batch(&both[i].series))
                return false;
            spent += times[i][batches] = both[i].series.round_seconds;
        }
    for (int i = 0; i < COUNTS; i++) {
        results[i] = result_of(&both[i].series.trial, 1, both[i].items, times[i], batches);
        results[i].growth_case = both[i].what->name;
        results[i].items = both[i].items;
    }
    return true;
}

static void report(const options_t *options, const comparison_t *comparison,
                   const result_t *results)
{
    const result_t *few = &results[FEW];
    double many_us = results[MANY].median_us;
    output_print(TO_TABLE, "%-23s%-23s%9zu%9d%12.3f%12.3f%9.2f%9d\n", few->growth_case,
                 few->link->name, few->bytes, few->items, few->median_us, many_us,
                 many_us / few->median_us, few->batches);
    csv_write_rows(options, comparison, results, COUNTS);
}

static bool run_case(const options_t *options, const comparison_t *comparison,
                     const growth_case_t *what, const link_t *link, size_t bytes)
{
    const group_t *group = comparison->group;
    payload_t payloads[COUNTS];
    growth_t both[COUNTS];
    result_t results[COUNTS];
    int items = options->items ?: what->items[group->memory == GPU_GPU];
    for (int i = 0; i < COUNTS; i++, items *= TIMES_AS_MANY) {
        payloads[i] = payload_create(comparison->benchmark, group, bytes, items,
                                     gpu_memory_heap(link->gpu_memory));
        both[i] = open_case(what, link, &payloads[i], items);
    }
    bool is_right = take_turns(options, both, results);
    for (int i = 0; i < COUNTS; i++) {
        series_close(&both[i].series);
        payload_destroy(&payloads[i]);
        free(both[i].handles);
    }
    if (is_right && group->reports)
        report(options, comparison, results);
    return is_right;
}

bool growth_run_size(const options_t *options, const comparison_t *comparison, size_t bytes)
{
    const char *name = comparison->benchmark->name;
    const growth_case_t *what = strcmp(name, "setup") == 0 ? cases_of_setup : cases_of_messages;
    for (; what->name; what++)
        for (int i = 0; strcmp(what->benchmark, name) == 0 && i < comparison->count; i++)
            if (!run_case(options, comparison, what, comparison->links[i], bytes))
                return false;
    return true;
}
