#include "pattern.h"

void pattern_write_on_cpu(pattern_t pattern)
{
    if (pattern.kind == PATTERN_ZEROS && !pattern.gap) {
        memset(pattern.start, 0, pattern.bytes);
        return;
    }
    for (size_t piece = 0; piece < pattern_pieces(&pattern); piece++)
        pattern_write(&pattern, piece);
}

void pattern_check_on_cpu(pattern_t pattern, size_t *wrong)
{
    for (size_t piece = 0; piece < pattern_pieces(&pattern); piece++)
        if (!pattern_check(&pattern, piece, wrong))
            return;
}
