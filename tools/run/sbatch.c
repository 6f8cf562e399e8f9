#include "sbatch.h"

#include "command.h"
#include "complain.h"
#include "quote.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

/* sbatch reads its directives by rules of its own, so the name keeps only harmless characters. */
static const char *job_name(const char *program)
{
    char *name = text_format("%s", basename(program));
    for (char *byte = name; *byte; byte++)
        if (!isalnum((unsigned char)*byte) && !strchr("-._", *byte))
            *byte = '_';
    return name;
}

static void print_directives(const options_t *options)
{
    const batch_options_t *batch = &options->batch;
    long ranks = options->ranks ? options->ranks : (long)batch->nodes * batch->gpus_per_node;
    if (ranks == 0)
        fail(EXIT_USAGE, "--sbatch needs -n or --gpus-per-node");
    if (ranks < batch->nodes)
        fail(EXIT_USAGE, "%ld ranks cannot use %d nodes", ranks, batch->nodes);
    /* The module command is defined by the login scripts. */
    printf("#!/bin/bash%s\n", batch->modules.count ? " -l" : "");
    printf("#SBATCH --job-name=%s\n", job_name(options->program.items[0]));
    printf("#SBATCH --nodes=%d\n", batch->nodes);
    printf("#SBATCH --ntasks=%ld\n", ranks);
    if (ranks % batch->nodes == 0)
        printf("#SBATCH --ntasks-per-node=%ld\n", ranks / batch->nodes);
    printf("#SBATCH --cpus-per-task=%d\n", batch->cpus_per_rank);
    if (batch->gpus_per_node)
        printf("#SBATCH --gres=gpu:%d\n", batch->gpus_per_node);
    if (batch->time)
        printf("#SBATCH --time=%s\n", batch->time);
}

void sbatch_print(const options_t *options)
{
    print_directives(options);
    putchar('\n');
    if (options->batch.modules.count)
        printf("module load %s || exit\n", quote_for_shell(&options->batch.modules));
    words_t command = {0};
    words_add(&command, command_own_path());
    words_extend(&command, &options->launch_words);
    words_extend(&command, &options->rank_words);
    words_add(&command, "--");
    words_extend(&command, &options->program);
    printf("exec %s\n", quote_for_shell(&command));
}
