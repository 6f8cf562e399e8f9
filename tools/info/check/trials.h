/* What the check tries: each trial is one kind of call, on one kind of memory, in one mode. */
#ifndef INFO_TRIALS_H
#define INFO_TRIALS_H

#include "job.h"

enum { MOST_TRIALS = 64 };

typedef enum { HOST, GPU, REGISTERED, GPU_TO_HOST, HOST_TO_GPU } memory_kind_t;

/* What a trial times, if anything. */
typedef enum {
    UNTIMED,
    HOST_LATENCY,
    HOST_BANDWIDTH,
    GPU_LATENCY,
    GPU_BANDWIDTH,
    REGISTERED_BANDWIDTH,
    FIGURE_COUNT
} figure_t;

typedef struct {
    const struct operation *operation;
    memory_kind_t memory;
    size_t bytes; /* the most of a transfer, or of a collective's block */
    /* The path that its messages are meant to take in a node, with WEIR_NOW and on a stream. */
    const char *paths[2];
    figure_t figure;
    bool is_on_stream;
} trial_t;

typedef struct {
    trial_t items[MOST_TRIALS];
    int count;
    int of_pairs; /* these come first, and the collectives follow */
    size_t largest;
    bool refuses_cuda_streams;
} trials_t;

/* Those that the job can run. */
trials_t trials_list(const job_t *job);

bool trial_suits(const trial_t *trial, int link);

/* The path that it is meant to take, or NULL if Weir counts none for such calls. */
const char *trial_path(const trial_t *trial, int link);

/* Such as "GPU memory, messages of 8 KiB on a stream". */
const char *trial_name(const trial_t *trial, const char *calls);

/* A sentence with the settings that keep Weir off the trial's path over such a link. */
const char *trial_remedy(const trial_t *trial, int link);

#endif
