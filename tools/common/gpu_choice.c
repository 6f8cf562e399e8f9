#include "gpu_choice.h"

#include "fatal.h"

#include <stdlib.h>

int gpu_choose(int local_rank, int count)
{
    const char *chosen = getenv("WEIR_GPU");
    if (!chosen || !*chosen)
        return local_rank % count;
    char *rest = NULL;
    long gpu = strtol(chosen, &rest, 10);
    if (*rest || gpu < 0 || gpu >= count)
        die("WEIR_GPU is not the number of a visible GPU: %s", chosen);
    return (int)gpu;
}
