/* The command line. */
#ifndef LIFE_OPTIONS_H
#define LIFE_OPTIONS_H

#include "engine/band.h"

typedef struct {
    const char *input;
    bool is_random, has_seed;
    double density;
    uint64_t seed;
    bool is_course;
    int pattern;

    world_t world; /* the width is 0 if no size was given */
    bool has_rule, has_edges;
    int64_t generations, until; /* one is -1 */
    method_t method;

    const char *output, *png, *checkpoint, *stats;
    int64_t every, stats_every; /* 0 if not given */
    bool progress;
} options_t;

/* Exits after --help or a mistake. */
options_t options_parse(int argc, char **argv);

#endif
