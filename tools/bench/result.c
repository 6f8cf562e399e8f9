#include "result.h"

#include "statistics.h"

#include <math.h>

result_t result_of(const trial_t *trial, long rounds, int messages, double *seconds, int batches)
{
    result_t result = {.link = trial->link,
                       .bytes = trial->payload->bytes,
                       .offset = (size_t)(trial->payload->out.start - trial->payload->out.memory),
                       .batches = batches,
                       .messages = rounds * messages,
                       .p99_us = NAN,
                       .enqueue_us = NAN};
    result.median_us = sort_for_median(seconds, batches) * 1e6 / messages;
    result.min_us = seconds[0] * 1e6 / messages;
    result.max_us = seconds[batches - 1] * 1e6 / messages;
    result.gb_per_s = (double)result.bytes / result.median_us / 1e3;
    return result;
}
