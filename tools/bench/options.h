#ifndef BENCH_OPTIONS_H
#define BENCH_OPTIONS_H

#include "modes/mode.h"

enum { SIZES_MAX = 64, BATCHES_MIN = 5, BATCHES_MAX = 1000 };
enum { OFFSET_MAX = 255, MOST_OFFSETS = MOST_VIEWS - 3 };
enum { SECONDS_DEFAULT = 60, SECONDS_MAX = 100000, ITEMS_MAX = 10000000 };
enum { ROWS_MIN = 1000, ROWS_DEFAULT = 100000, ROWS_MAX = 100000000 };

typedef struct {
    size_t bytes[SIZES_MAX];
    int count;
} sizes_t;

/* A benchmark that came with a group such as `all` is left out where it cannot run. One that was
 * named is an error there. */
typedef enum { UNWANTED, INCLUDED, NAMED } choice_t;

typedef enum { SHOW_MEDIAN, SHOW_MIN, SHOW_P99, SHOW_ENQUEUE, SHOW_COUNT } show_t;

typedef struct {
    choice_t choices[BENCHMARK_COUNT];
    const char *group; /* the last that was named */
    bool is_all;
    bool is_sweep;
    bool offsets[OFFSET_MAX + 1];
    int offset_count; /* of those that were given */
    int seconds;
    bool rewrites;
    bool memories[MEMORY_COUNT];
    bool has_chosen_memories;
    bool gpu_memories[GPU_MEMORY_COUNT];
    bool has_chosen_gpu_memories;
    sizes_t sizes; /* empty for the defaults */
    int rows;
    int items; /* 0 for the defaults */
    const bench_mode_t *modes[MODE_COUNT];
    int mode_count;
    bool has_chosen_modes;
    int pair[2];
    bool has_chosen_pair;
    int batches;
    double batch_seconds;
    bool is_quick;
    bool wants_kernel;
    show_t show;
    int thread_level;
    const char *csv;
    const char *label;
} options_t;

/* Exits after --help, --version or a bad command line. */
options_t options_parse(int argc, char **argv);

/* Whether --memory names one with a GPU. */
bool options_name_gpu(const options_t *options);

bool options_has(const options_t *options, const char *benchmark);
sizes_t options_sizes(const options_t *options, const benchmark_t *benchmark, memory_t memory);

#endif
