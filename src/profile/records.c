#include "profile/records.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define ORDER_OF(a, b) (((a) > (b)) - ((a) < (b)))

static int compare(const void *first, const void *second, void *by_rank)
{
    const weir_record_t *a = first;
    const weir_record_t *b = second;
    const int orders[] = {*(bool *)by_rank ? ORDER_OF(a->rank, b->rank) : 0,
                          ORDER_OF(a->kind, b->kind),
                          strcmp(a->operation, b->operation),
                          strcmp(a->memory, b->memory),
                          strcmp(a->path, b->path),
                          strcmp(a->name, b->name),
                          ORDER_OF(a->rank, b->rank),
                          ORDER_OF(a->peer, b->peer),
                          ORDER_OF(a->size, b->size)};
    for (size_t i = 0; i < sizeof orders / sizeof *orders; i++)
        if (orders[i])
            return orders[i];
    return 0;
}

void weir_records_sort(weir_records_t *records, bool by_rank)
{
    if (!records->count)
        return;
    qsort_r(records->at, records->count, sizeof *records->at, compare, &by_rank);
    weir_record_t *last = records->at;
    for (size_t i = 1; i < records->count; i++) {
        const weir_record_t *record = &records->at[i];
        if (compare(last, record, &by_rank) != 0) {
            *++last = *record;
            continue;
        }
        last->calls += record->calls;
        last->bytes += record->bytes;
        last->nanoseconds += record->nanoseconds;
    }
    records->count = (size_t)(last - records->at) + 1;
}

/* An apostrophe keeps a spreadsheet from taking a name for a formula, a number or a date. */
static void write_name(const char *name, FILE *out)
{
    fputs(strchr("=+-@.0123456789 \t\r\n'", *name) ? "\"'" : "\"", out);
    for (; *name; name++) {
        if (*name == '"')
            fputc('"', out);
        fputc(*name, out);
    }
    fputc('"', out);
}

/* Only the name is the user's text. */
static void write_row(const weir_record_t *record, int ranks, FILE *out)
{
    const bool is_wait = record->kind == WEIR_RECORD_WAITS;
    if (record->kind == WEIR_RECORD_TRAFFIC) {
        fprintf(out, "traffic,%d,%d,%d,,,,,%" PRIu64 ",%" PRIu64 ",,\n", ranks, record->rank,
                record->peer, record->calls, record->bytes);
        return;
    }
    fprintf(out, "%s,%d,%d,,%s,%s,%s,", is_wait ? "waits" : "calls", ranks, record->rank,
            record->operation, record->memory, record->path);
    if (record->path[0])
        fprintf(out, "%" PRIu64, record->size);
    fprintf(out, ",%" PRIu64 ",", record->calls);
    if (!is_wait)
        fprintf(out, "%" PRIu64, record->bytes);
    /* In whole numbers, as the program's locale may have a decimal comma. */
    fprintf(out, ",%" PRIu64 ".%09" PRIu64 ",", record->nanoseconds / 1000000000,
            record->nanoseconds % 1000000000);
    if (record->name[0])
        write_name(record->name, out);
    fputc('\n', out);
}

weir_status_t weir_records_write_csv(weir_records_t *records, const char *path)
{
    FILE *out = fopen(path, "we");
    if (!out)
        return weir_fail_system(path, errno);
    weir_records_sort(records, true);
    fputs("record,ranks,rank,peer,operation,memory,path,size,calls,bytes,seconds,name\n", out);
    for (size_t i = 0; i < records->count; i++)
        write_row(&records->at[i], records->ranks, out);
    bool has_failed = ferror(out);
    return fclose(out) != 0 || has_failed ? weir_fail_system(path, errno) : WEIR_OK;
}
