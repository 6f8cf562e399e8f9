#ifndef TESTS_KERNELS_PROXY_CALLS_H
#define TESTS_KERNELS_PROXY_CALLS_H

#ifdef __cplusplus
extern "C" {
#endif

/* The active messages, puts and gets that this process has given the network so far. */
long count_proxy_calls(void);

#ifdef __cplusplus
}
#endif

#endif
