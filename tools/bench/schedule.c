#include "schedule.h"

#include "complain.h"
#include "output.h"

/* Whether overlap's first rank can have the GPU to itself, as no other has work for one. */
static bool has_one_gpu_rank(const options_t *options)
{
    const bool *memories = options->memories;
    return options_has(options, "overlap") && !options_has(options, "copy") && memories[GPU_HOST] &&
           !memories[HOST_GPU] && !memories[GPU_GPU];
}

gpu_use_t schedule_gpu_use(const options_t *options, int rank)
{
    if (has_one_gpu_rank(options))
        return rank == options->pair[0] ? GPU_NEEDED : GPU_NEEDED_BY_OTHERS;
    if (options_name_gpu(options) || options->has_chosen_gpu_memories)
        return GPU_NEEDED;
    if (options->has_chosen_memories)
        return GPU_UNUSED;
    for (int i = 0; i < BENCHMARK_COUNT; i++)
        if (options->choices[i] == NAMED && !benchmark_takes_memory(&benchmarks[i], HOST_HOST))
            return GPU_NEEDED;
    return GPU_WELCOME;
}

static bool sizes_fit(const options_t *options, const benchmark_t *benchmark, int rank, int ranks)
{
    sizes_t sizes = options_sizes(options, benchmark, GPU_GPU);
    for (int i = 0; i < sizes.count; i++) {
        const char *obstacle =
            benchmark_size_obstacle(benchmark, sizes.bytes[i], ranks, options->rows);
        if (obstacle && rank == 0)
            complain("--sizes: %s cannot use %zu: %s", benchmark->name, sizes.bytes[i], obstacle);
        if (obstacle)
            return false;
    }
    return true;
}

bool schedule_fits(const options_t *options, int rank, int ranks)
{
    for (int i = 0; i < BENCHMARK_COUNT; i++) {
        if (options->choices[i] && ranks < 2 && benchmark_scope(&benchmarks[i]) != SCOPE_PROCESS) {
            complain("%s needs two ranks: start it with weir-run, or with the 'mpiexec -n 2' of "
                     "the MPI it was built with",
                     benchmarks[i].name);
            return false;
        }
        if (options->choices[i] == NAMED && !sizes_fit(options, &benchmarks[i], rank, ranks))
            return false;
    }
    if (!options->has_chosen_pair || (options->pair[0] < ranks && options->pair[1] < ranks))
        return true;
    if (rank == 0)
        complain("--pair %d,%d: the job has ranks 0 to %d", options->pair[0], options->pair[1],
                 ranks - 1);
    return false;
}

static bool is_wanted(const options_t *options, const job_t *job, const benchmark_t *benchmark,
                      memory_t memory)
{
    if (!options->choices[benchmark - benchmarks] || !benchmark_takes_memory(benchmark, memory))
        return false;
    if (options->has_chosen_memories)
        return options->memories[memory];
    if (!job->gpu)
        return memory == HOST_HOST;
    return memory == GPU_GPU || options->is_all || benchmark_scope(benchmark) == SCOPE_PROCESS;
}

static bool find_pair(const job_t *job, memory_t memory, placement_t placement, int pair[2])
{
    for (pair[0] = 0; pair[0] < job->size; pair[0]++)
        for (pair[1] = pair[0] + 1; pair[1] < job->size; pair[1]++)
            if (placement_of(&job->places[pair[0]], &job->places[pair[1]], memory == GPU_GPU) ==
                placement)
                return true;
    return false;
}

static bool seeks_pairs(const options_t *options)
{
    return options->is_all && !options->has_chosen_pair;
}

static void add_lineups(const options_t *options, const job_t *job, lineup_t lineup,
                        schedule_t *schedule)
{
    if (lineup.scope == SCOPE_PAIR && seeks_pairs(options)) {
        for (placement_t placement = 0; placement < PLACEMENT_COUNT; placement++)
            if (find_pair(job, lineup.memory, placement, lineup.job_ranks))
                schedule->lineups[schedule->count++] = lineup;
        return;
    }
    lineup.job_ranks[0] = lineup.scope == SCOPE_PAIR ? options->pair[0] : 0;
    lineup.job_ranks[1] = lineup.scope == SCOPE_PAIR ? options->pair[1] : lineup.scope == SCOPE_JOB;
    schedule->lineups[schedule->count++] = lineup;
}

schedule_t schedule_make(const options_t *options, const job_t *job)
{
    schedule_t schedule = {0};
    for (scope_t scope = 0; scope < SCOPE_COUNT; scope++)
        for (memory_t memory = 0; memory < MEMORY_COUNT; memory++) {
            lineup_t lineup = {.scope = scope, .memory = memory};
            for (int i = 0; i < BENCHMARK_COUNT; i++)
                lineup.runs[i] = benchmark_scope(&benchmarks[i]) == scope &&
                                 is_wanted(options, job, &benchmarks[i], memory);
            if (lineup_count_sizes(options, &lineup) > 0)
                add_lineups(options, job, lineup, &schedule);
        }
    return schedule;
}

static void print_missing_placements(const job_t *job, memory_t memory)
{
    int pair[2];
    for (placement_t placement = memory == GPU_GPU ? SAME_GPU : SAME_SOCKET;
         placement < PLACEMENT_COUNT; placement++)
        if (placement != SAME_NODE && placement != SPLIT_NODE &&
            !find_pair(job, memory, placement, pair))
            output_print(TO_TABLE, "# not measured: %s memory, %s: the job has no such pair\n",
                         memory_name(memory), placement_name(placement));
    if (memory == HOST_HOST && find_pair(job, memory, SAME_NODE, pair))
        output_print(TO_TABLE, "# same-node: some ranks are not bound to a socket; weir-run binds "
                               "them\n");
}

void schedule_print_gaps(const options_t *options, const job_t *job)
{
    if (!options->is_all)
        return;
    output_print(TO_TABLE, "#\n");
    for (memory_t memory = 0; seeks_pairs(options) && memory < MEMORY_COUNT; memory++)
        if (is_wanted(options, job, benchmark_named("bandwidth"), memory))
            print_missing_placements(job, memory);
    if (!job->gpu && !options->has_chosen_memories)
        output_print(TO_TABLE, "# not measured: GPU memory: not every rank has a GPU\n");
}
