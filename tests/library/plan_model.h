/* Plans that are bound, reversed or counted, against a serial model. */
#ifndef TESTS_LIBRARY_PLAN_MODEL_H
#define TESTS_LIBRARY_PLAN_MODEL_H

#include "harness/rig.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Binds and runs the model's plans in place of the host's calls. */
typedef struct {
    void (*adopt)(weir_plan_t *plan, bool is_reverse);
    void (*run)(bool is_reverse, size_t count, void *const *buffers, stream_t stream);
} plan_runner_t;

/* `runner` may be NULL. */
void check_plan_models(bool has_integers, const plan_runner_t *runner);

#ifdef __cplusplus
}
#endif

#endif
