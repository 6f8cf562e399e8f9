/* The parameters of the plans' kernels. Compiled as C and as CUDA. */
#ifndef WEIR_PLAN_LAUNCH_H
#define WEIR_PLAN_LAUNCH_H

#include "gpu/wait_ctx.h"

/* In GPU memory, for gpu/kernel/handoff.h. A start and a wait may run at once on two streams, so
 * each has a count. A word for each chunk follows, which marks it if a block has left it. */
typedef struct {
    uint64_t counts[2];
} weir_plan_handoffs_t;

typedef struct {
    weir_wait_ctx_t wait_ctx;
    uint64_t chunks, handoffs;
    weir_plan_alert_t alert;
    uint64_t stream_wait;          /* if not 0, the stream wait's word, which the kernel clears */
    uint32_t firsts[2], counts[2]; /* of the chunks to send, and to receive */
    uint8_t is_large;              /* so the receivers want to know when a chunk is started */
    uint8_t is_followed, resumes;  /* the first and the second of two launches */
} weir_plan_launch_t;

typedef struct {
    weir_wait_ctx_t wait_ctx;
    uint64_t request; /* a pinned word: the kernel stores `call`, and the CPU then 0 */
    uint64_t call;
    uint64_t alert;
} weir_plan_proxy_launch_t;

typedef struct {
    weir_spin_words_t spin;
    uint64_t doorbells;
    uint64_t
        lost_pair; /* a pinned word, for one more than the index of a doorbell that has failed */
    uint32_t count;
} weir_plan_flush_launch_t;

/* Plans that vary ------------------------------------------------------------------------------ */

/* A binding moves each of a plan's buffers by some distance. Neighbours that move alike share an
 * entry, which is for the buffers from the previous entry's end to its own. */
typedef struct {
    uint64_t distance, end;
} weir_plan_shift_t;

enum { WEIR_FEW_SHIFTS = 8, WEIR_MOST_SHIFTS = 240 };

/* In the parameters, the shifts follow such a head. */
typedef struct {
    weir_plan_launch_t plan;
    uint64_t notes, shift_count;
} weir_plan_varying_launch_t;

#define WEIR_WITH_SHIFTS(Head, count)                                                              \
    struct {                                                                                       \
        Head head;                                                                                 \
        weir_plan_shift_t shifts[count];                                                           \
    }

typedef WEIR_WITH_SHIFTS(weir_plan_varying_launch_t, WEIR_FEW_SHIFTS) weir_plan_varying_few_t;
typedef WEIR_WITH_SHIFTS(weir_plan_varying_launch_t, WEIR_MOST_SHIFTS) weir_plan_varying_many_t;
typedef WEIR_WITH_SHIFTS(weir_plan_combining_launch_t, WEIR_FEW_SHIFTS) weir_plan_combining_few_t;
typedef WEIR_WITH_SHIFTS(weir_plan_combining_launch_t, WEIR_MOST_SHIFTS) weir_plan_combining_many_t;

#endif
