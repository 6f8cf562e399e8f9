/*
 * The CPU's side of a GPU's landing queue, through which peers' puts and signals reach that GPU's
 * memory, in order. A waiting kernel of Weir's lands them (gpu/kernel/landing.h). If none
 * does, a kernel on the internal stream does. All of a GPU's windows share the queue.
 *
 * Call with the progress lock, unless a function says otherwise.
 */
#ifndef WEIR_RMA_LANDING_H
#define WEIR_RMA_LANDING_H

#include "gpu/gpu.h"
#include "gpu/kernel/block.h"
#include "gpu/landing_queue.h"

#include <weir/detail/protocol.h>

/* Without the lock. Makes the queue at the first call. It lives as long as the process. */
weir_status_t weir_landing_open(weir_gpu_t *gpu, weir_landing_ref_t *ref);

/* Copies the data. The put's offsets are from `base`, an address for the GPU. Returns its serial
 * number, or 0 if the put must wait for room. Those who wait get it in turn, so that a flood
 * starves nobody. `waiter` is then listed: try again at each poll, or remove it. */
uint64_t weir_landing_post(weir_gpu_t *gpu, weir_link_t *waiter, uint64_t base,
                           const weir_put_cmd_t *put, const void *data);

/* Launches a kernel for the puts so far, without the usual delay. */
void weir_landing_hurry(const weir_gpu_t *gpu);

/* Whether the puts up to that number have landed. If not, it hurries them. 0 needs no GPU. */
bool weir_landing_has_passed(const weir_gpu_t *gpu, uint64_t serial);

#endif
