/* How Weir does each kind of work. The calls are the same at once, on a stream and in a graph. */
#ifndef BENCH_WEIR_METHODS_H
#define BENCH_WEIR_METHODS_H

#include "mode.h"

extern const messenger_t messenger_of_weir;
extern const method_t copy_by_message;
extern const method_t exchange_by_plan, exchange_by_packed_plan, steps_in_kernel;
extern const method_t exchange_by_rebound_plan, exchange_by_reverse_plan;
extern const method_t collective_by_weir, cg_by_weir;
extern const method_t pingpong_by_puts, get_by_weir, pingpong_in_kernel, handover_in_kernel;

/* Its tag is the slot. */
weir_transfer_t transfer_of_slot(weir_direction_t direction, int peer, const buffer_t *buffer,
                                 int slot);

/* Collective. The window lies over `in` and its signals, which are zeroed. */
void trial_create_window(trial_t *trial);

#endif
