/*
 * A doorbell for the simulated GPU, which the test transport offers. Like an adapter, it reads a
 * put's source late, makes no post before the doorbell has rung for it, and refuses memory that has
 * been closed. This header takes the place of <weir/detail/ucx_device.cuh>, so include it first.
 */
#ifndef TESTS_NET_DOORBELL_ADAPTER_H
#define TESTS_NET_DOORBELL_ADAPTER_H
#define WEIR_DETAIL_UCX_DEVICE_CUH

#include <weir/detail/layout.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { WEIR_POST_VERSION = 0 };

typedef struct {
    struct doorbell_queue *queue;
    uint64_t number;
} weir_post_t;

void doorbell_post_put(const weir_doorbell_t *doorbell, weir_post_put_t put, weir_post_t *post);
void weir_post_add(const weir_doorbell_t *doorbell, uint64_t offset, uint64_t amount,
                   weir_post_t *post);
weir_post_state_t weir_post_test(weir_post_t *post);

#define weir_post_put(crew, doorbell, put, post)                                                   \
    ((crew).index == 0 && (put).bytes ? doorbell_post_put(doorbell, put, post) : (void)0)
#define weir_post_signal(doorbell, put, value, post) doorbell_post_put(doorbell, put, post)

struct weir_net_doorbell_ops;
weir_status_t doorbell_adapter_find(const struct weir_net_doorbell_ops **ops);

/* What a test may have this process's doorbells do from now on. */
typedef enum {
    DOORBELL_WORKS,
    DOORBELL_CANNOT_OPEN,
    DOORBELL_CANNOT_CONNECT,
    DOORBELL_FAILS_POSTS
} doorbell_fault_t;

void doorbell_set_fault(doorbell_fault_t chosen);

#ifdef __cplusplus
}
#endif

#endif
