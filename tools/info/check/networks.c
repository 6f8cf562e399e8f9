#include "networks.h"

#include "deadline.h"
#include "doorbell.h"
#include "network.h"
#include "table.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

typedef struct {
    const char *net, *gpudirect;
    bool has_doorbell;
} way_t;

typedef struct {
    const char *settings;
    const char *absence; /* why it could not be tried, or NULL */
    bool is_wrong;
    double microseconds, gb_per_s; /* of the worst pair */
} result_t;

static const way_t ways[] = {{"mpi", "0", false}, {"ucx", "0", false}, {"ucx", "1", false}};

/* The figures are those of messages, which it does not carry. So it takes no part in the race. */
static const way_t by_doorbell = {"ucx", "0", true};

/* The reason of the lowest rank that has one, on all ranks. */
static const char *share_reason(const job_t *job, const char *own)
{
    char text[512] = "";
    int lowest = own ? job->rank : job->size;
    MPI_Allreduce(MPI_IN_PLACE, &lowest, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
    if (lowest == job->size)
        return NULL;
    snprintf(text, sizeof text, "%s", own ?: "");
    MPI_Bcast(text, sizeof text, MPI_CHAR, lowest, MPI_COMM_WORLD);
    return text_format("%s", text);
}

/* Returns why the way does not exist, or NULL. The trials read the variables too. */
static const char *open_way(job_t *job, way_t way, const char *settings)
{
    begin_long_step(text_format("opening the network of %s", settings),
                    "Avoid those settings. --this-network leaves them out of the check.");
    if (job->comm)
        step_require(weir_comm_destroy(job->comm));
    step_require(weir_info_switch_network(way.net, way.gpudirect));
    step_require(weir_info_switch_doorbell(way.has_doorbell ? "1" : "0"));
    setenv("WEIR_DOORBELL", way.has_doorbell ? "1" : "0", true);
    setenv("WEIR_NET", way.net, true);
    setenv("WEIR_GPUDIRECT", way.gpudirect, true);
    if (weir_comm_create(MPI_COMM_WORLD, NULL, &job->comm) != WEIR_OK)
        return share_reason(job, weir_last_error());
    if (way.has_doorbell)
        return share_reason(job, doorbell_try(job));
    const bool lacks_gpudirect = *way.gpudirect == '1' && !network_has_gpudirect(job);
    return share_reason(job, lacks_gpudirect ? network_part(job, WEIR_NETWORK_REASON) : NULL);
}

static result_t try_way(check_t *check, way_t way, double seconds)
{
    job_t *job = &check->job;
    result_t result = {
        .settings = way.has_doorbell
                        ? text_format("WEIR_NET=%s WEIR_DOORBELL=1", way.net)
                        : text_format("WEIR_NET=%s WEIR_GPUDIRECT=%s", way.net, way.gpudirect)};
    const bool needs_gpu = *way.gpudirect == '1' || way.has_doorbell;
    result.absence =
        needs_gpu && !job->stream ? job->gpu_absence : open_way(job, way, result.settings);
    if (result.absence)
        return result;
    visit_t visit = {0};
    check->settings = result.settings;
    check->findings = (findings_t){.job = job, .trials = &check->trials, .visits = &visit};
    run_round(check, job->rounds.in_a_node, seconds);
    const float gb_per_s =
        job->stream ? MAX(visit.figures[GPU_BANDWIDTH], visit.figures[REGISTERED_BANDWIDTH])
                    : visit.figures[HOST_BANDWIDTH];
    result.is_wrong = await_all(visit.is_wrong != 0, seconds) > 0;
    result.microseconds = await_all(visit.figures[job->stream ? GPU_LATENCY : HOST_LATENCY], 0);
    result.gb_per_s = 1 / await_all(gb_per_s > 0 ? 1 / gb_per_s : 0, 0);
    check->findings = (findings_t){0};
    return result;
}

/* Half the latency counts as much as twice the bandwidth. */
static bool is_faster(const result_t *one, const result_t *other)
{
    return !other || one->microseconds / one->gb_per_s < other->microseconds / other->gb_per_s;
}

static const char *verdict(const result_t *result)
{
    return result->absence    ? text_format("not tried: %s", result->absence)
           : result->is_wrong ? "FAILED"
                              : "right";
}

static void print_results(const result_t *results, bool has_gpus)
{
    words_t cells = words_split(
        has_gpus ? "settings,GPU us,GPU GB/s,result" : "settings,host us,host GB/s,result", ",");
    int columns = cells.count;
    const result_t *fastest = NULL;
    for (const result_t *result = results; result < results + COUNT_OF(ways); result++) {
        const bool has_passed = !result->absence && !result->is_wrong;
        words_add(&cells, result->settings);
        words_add(&cells, has_passed ? text_format("%.2f", result->microseconds) : "-");
        words_add(&cells, has_passed ? text_format("%.3f", result->gb_per_s) : "-");
        words_add(&cells, verdict(result));
        if (has_passed && is_faster(result, fastest))
            fastest = result;
    }
    puts("\nWays between nodes");
    table_print(&cells, columns, "  ");
    if (fastest)
        printf("  The fastest that passed: %s\n", fastest->settings);
}

bool networks_compare(check_t *check, double seconds)
{
    result_t results[COUNT_OF(ways)];
    bool is_right = true;
    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        results[i] = try_way(check, ways[i], seconds);
        is_right &= !results[i].is_wrong;
    }
    const result_t rung = try_way(check, by_doorbell, seconds);
    if (check->job.rank == 0) {
        print_results(results, check->job.stream);
        printf("\nPuts that the GPU posts\n  %s  %s\n", rung.settings, verdict(&rung));
        fflush(stdout);
    }
    return is_right && !rung.is_wrong;
}
