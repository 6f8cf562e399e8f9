#include "csv.h"

#include "output.h"

#include <math.h>
#include <string.h>

const char csv_header[] =
    "benchmark,memory,peer_memory,mode,bytes,median_us,min_us,max_us,gb_per_s,enqueue_us,batches,"
    "messages,ranks,label,started,host,peer_host,gpu,peer_gpu,gpu_bus,peer_gpu_bus,mps,cuda_driver,"
    "thread_level,mpi_version,weir_version,settings,placement,rank,peer_rank,p99_us,"
    "messages_in_launch,wait_ms,operation,state,compute,compute_us,together_us,slowdown,"
    "hidden_share,outcome,gpu_memory,nccl_version,rows,offset,case,items,threads,rewrite\n";

/* An apostrophe keeps a spreadsheet from taking a label for a formula, a number or a date. One that
 * the label begins with gets another, so that a reader can always drop the first. */
static bool needs_apostrophe(const char *label)
{
    return *label && strchr("=+-@.0123456789 \t\r\n'", *label);
}

static void write_text(FILE *file, const char *text, bool has_apostrophe)
{
    fputs(has_apostrophe ? ",\"'" : ",\"", file);
    for (; *text; text++) {
        if (*text == '"')
            fputc('"', file);
        fputc(*text, file);
    }
    fputc('"', file);
}

static void write_figure(FILE *file, double figure)
{
    fputc(',', file);
    if (!isnan(figure))
        fprintf(file, "%.4f", figure);
}

static void write_count(FILE *file, bool applies, long count)
{
    fputc(',', file);
    if (applies)
        fprintf(file, "%ld", count);
}

static void write_machine(FILE *file, const group_t *group)
{
    static const gpu_info_t unused;
    const job_t *job = group->job;
    const place_t *own = group_place(group, 0);
    const place_t *peer = group_place(group, 1);
    const gpu_info_t *gpu = group->memory == HOST_HOST ? &unused : &own->gpu;
    const gpu_info_t *peer_gpu = group->memory == HOST_HOST ? &unused : &peer->gpu;
    const char *texts[] = {job->started,   own->host,         peer->host,       gpu->name,
                           peer_gpu->name, gpu->bus,          peer_gpu->bus,    gpu->mps,
                           gpu->driver,    job->thread_level, job->mpi_version, weir_version(),
                           job->settings};
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++)
        write_text(file, texts[i], false);
}

static void write_overlap(FILE *file, const overlap_t *overlap)
{
    static const char *const outcomes[] = {"ok", "deadline", "deadlock"};
    if (!overlap->operation) {
        fputs(",,,,,,,,", file);
        return;
    }
    fprintf(file, ",%s,%s,%s", overlap->operation, overlap->state, overlap->compute);
    write_figure(file, overlap->compute_us);
    write_figure(file, overlap->together_us);
    write_figure(file, overlap->slowdown);
    write_figure(file, overlap->hidden_share);
    fprintf(file, ",%s", outcomes[overlap->outcome]);
}

static void write_row(FILE *file, const options_t *options, const comparison_t *comparison,
                      const result_t *result)
{
    const group_t *group = comparison->group;
    fprintf(file, "%s,%s,%s,%s,%zu,%.4f,%.4f,%.4f,%.6f", comparison->benchmark->name,
            memory_is_gpu(group->memory, 0) ? "gpu" : "host",
            memory_is_gpu(group->memory, 1) ? "gpu" : "host", result->link->mode->name,
            result->bytes, result->median_us, result->min_us, result->max_us, result->gb_per_s);
    write_figure(file, result->enqueue_us);
    fprintf(file, ",%d,%ld,%d", result->batches, result->messages, group->job->size);
    write_text(file, options->label, needs_apostrophe(options->label));
    write_machine(file, group);
    fprintf(file, ",%s,%d,%d", group->size > 1 ? placement_name(group_placement(group)) : "",
            group->job_ranks[0], group->job_ranks[1]);
    write_figure(file, result->p99_us);
    write_count(file, result->messages_in_launch, result->messages_in_launch);
    write_count(file, comparison->benchmark->work == WORK_IDLE, result->wait_ms);
    write_overlap(file, &result->overlap);
    fprintf(file, ",%s,%s",
            group->memory == HOST_HOST ? "" : gpu_memory_name(result->link->gpu_memory),
            result->link->nccl_version ?: "");
    write_count(file, comparison->benchmark->work == WORK_CG, comparison->rows);
    write_count(file, options->is_sweep, (long)result->offset);
    fprintf(file, ",%s", result->growth_case ?: "");
    write_count(file, result->items, result->items);
    write_count(file, result->threads, result->threads);
    fprintf(file, ",%s\n", options->rewrites ? "yes" : "");
}

void csv_write_rows(const options_t *options, const comparison_t *comparison,
                    const result_t *results, int count)
{
    FILE *file = output_begin();
    for (int i = 0; i < count; i++)
        write_row(file, options, comparison, &results[i]);
    output_end(TO_CSV);
}
