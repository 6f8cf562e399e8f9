/* The profile as text. */
#include "base/sizes.h"
#include "profile/records.h"

#include <inttypes.h>
#include <string.h>

enum { CALLS, BYTES, NANOSECONDS, MEASURES };
enum { SIZE_CLASSES = 65, BAR_WIDTH = 40 };

#define LABELS "%-28s %-9s %-26s"
#define WAIT_LABELS "%-28s %-36s"

static bool are_alike(const weir_record_t *a, const weir_record_t *b)
{
    return a->kind == b->kind && strcmp(a->operation, b->operation) == 0 &&
           strcmp(a->memory, b->memory) == 0 && strcmp(a->path, b->path) == 0 &&
           strcmp(a->name, b->name) == 0;
}

/* Adds up one rank's sizes from `first` on. Returns the record after them. */
static const weir_record_t *sum_sizes(const weir_record_t *first, const weir_record_t *end,
                                      uint64_t sums[MEASURES])
{
    const weir_record_t *record = first;
    memset(sums, 0, MEASURES * sizeof *sums);
    for (; record < end && record->rank == first->rank && are_alike(record, first); record++) {
        sums[CALLS] += record->calls;
        sums[BYTES] += record->bytes;
        sums[NANOSECONDS] += record->nanoseconds;
    }
    return record;
}

typedef struct {
    uint64_t least, total, most;
} spread_t;

/* A rank that made no such call counts as 0. */
static const weir_record_t *print_spread(const weir_record_t *first, const weir_record_t *end,
                                         int ranks, FILE *out)
{
    spread_t spreads[MEASURES] = {{0}};
    const weir_record_t *record = first;
    int callers = 0;
    for (uint64_t sums[MEASURES]; record < end && are_alike(record, first); callers++) {
        record = sum_sizes(record, end, sums);
        for (int i = 0; i < MEASURES; i++)
            spreads[i] = (spread_t){callers ? weir_min(spreads[i].least, sums[i]) : sums[i],
                                    spreads[i].total + sums[i], weir_max(spreads[i].most, sums[i])};
    }
    double values[MEASURES][3];
    for (int i = 0; i < MEASURES; i++) {
        values[i][0] = callers == ranks ? (double)spreads[i].least : 0;
        values[i][1] = (double)spreads[i].total / ranks;
        values[i][2] = (double)spreads[i].most;
    }
    fprintf(out, LABELS " %9.0f %11.1f %9.0f %13.0f %13.0f %13.0f %11.6f %11.6f %11.6f\n",
            first->operation, first->memory, first->path, values[CALLS][0], values[CALLS][1],
            values[CALLS][2], values[BYTES][0], values[BYTES][1], values[BYTES][2],
            values[NANOSECONDS][0] / 1e9, values[NANOSECONDS][1] / 1e9,
            values[NANOSECONDS][2] / 1e9);
    return record;
}

/* Ranks that take no part in a plan or a communicator are left out. */
static const weir_record_t *print_wait(const weir_record_t *first, const weir_record_t *end,
                                       FILE *out)
{
    const weir_record_t *least = first;
    const weir_record_t *record = first;
    uint64_t calls = 0;
    uint64_t total = 0;
    uint64_t most = 0;
    for (; record < end && are_alike(record, first); record++) {
        least = record->nanoseconds < least->nanoseconds ? record : least;
        calls = weir_max(calls, record->calls);
        total += record->nanoseconds;
        most = weir_max(most, record->nanoseconds);
    }
    fprintf(out, WAIT_LABELS " %9" PRIu64 " %11.6f %11.6f %11.6f %13d\n", first->operation,
            first->name, calls, (double)least->nanoseconds / 1e9,
            (double)total / (double)(record - first) / 1e9, (double)most / 1e9, least->rank);
    return record;
}

static void print_waits(const weir_record_t *record, const weir_record_t *end, FILE *out)
{
    if (record < end && record->kind == WEIR_RECORD_WAITS)
        fprintf(out, "\n" WAIT_LABELS " %9s %35s %13s\n", "waits in", "name", "calls",
                "seconds: min mean max", "least at rank");
    while (record < end && record->kind == WEIR_RECORD_WAITS)
        record = print_wait(record, end, out);
}

static void print_histogram(const weir_record_t *first, const weir_record_t *end, FILE *out)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    static const char bar[BAR_WIDTH + 1] = "########################################";
    uint64_t calls[SIZE_CLASSES] = {0};
    uint64_t most = 0;
    for (const weir_record_t *record = first; record < end; record++) {
        uint64_t *count = &calls[record->size ? 1 + __builtin_ctzll(record->size) : 0];
        *count += record->path[0] ? record->calls : 0;
        most = weir_max(most, *count);
    }
    if (!most)
        return;
    fprintf(out, "\n%9s %12s\n", "size from", "calls");
    for (int i = 0; i < SIZE_CLASSES; i++) {
        int power = i ? i - 1 : 0;
        if (calls[i])
            fprintf(out, "%5d %-3s %12" PRIu64 " %.*s\n", i ? 1 << power % 10 : 0,
                    units[power / 10], calls[i], (int)weir_divide_up(calls[i] * BAR_WIDTH, most),
                    bar);
    }
}

void weir_records_print_summary(weir_records_t *records, FILE *out)
{
    const char *const spread = "min mean max";
    weir_records_sort(records, false);
    const weir_record_t *end = records->at + records->count;
    fprintf(out, "Weir profile of %d ranks\n\n", records->ranks);
    fprintf(out, LABELS " %18s %s %28s %s %22s %s\n", "operation", "memory", "path",
            "calls:", spread, "bytes:", spread, "seconds:", spread);
    const weir_record_t *record = records->at;
    while (record < end && record->kind == WEIR_RECORD_CALLS)
        record = print_spread(record, end, records->ranks, out);
    print_waits(record, end, out);
    print_histogram(records->at, end, out);
}

static const weir_record_t *print_rank(const weir_record_t *first, const weir_record_t *end,
                                       FILE *out)
{
    const weir_record_t *record = first;
    const weir_record_t *next_rank = first;
    while (next_rank < end && next_rank->rank == first->rank)
        next_rank++;
    fprintf(out, "\nWeir profile of rank %d\n\n" LABELS " %9s %13s %11s\n", first->rank,
            "operation", "memory", "path", "calls", "bytes", "seconds");
    while (record < next_rank && record->kind == WEIR_RECORD_CALLS) {
        const weir_record_t *row = record;
        uint64_t sums[MEASURES];
        record = sum_sizes(row, end, sums);
        fprintf(out, LABELS " %9" PRIu64 " %13" PRIu64 " %11.6f\n", row->operation, row->memory,
                row->path, sums[CALLS], sums[BYTES], (double)sums[NANOSECONDS] / 1e9);
    }
    if (record < next_rank && record->kind == WEIR_RECORD_WAITS)
        fprintf(out, "\n" WAIT_LABELS " %9s %11s\n", "waits in", "name", "calls", "seconds");
    for (; record < next_rank && record->kind == WEIR_RECORD_WAITS; record++)
        fprintf(out, WAIT_LABELS " %9" PRIu64 " %11.6f\n", record->operation, record->name,
                record->calls, (double)record->nanoseconds / 1e9);
    print_histogram(first, next_rank, out);
    return next_rank;
}

void weir_records_print_ranks(weir_records_t *records, FILE *out)
{
    weir_records_sort(records, true);
    const weir_record_t *end = records->at + records->count;
    for (const weir_record_t *record = records->at; record < end;)
        record = print_rank(record, end, out);
}
