/* Part of <mp/device.cuh>: what the host fills in for a kernel, as C sees it. */
#ifndef WEIR_MP_DESCRIPTORS_H
#define WEIR_MP_DESCRIPTORS_H

#include <gdsync.h>
#include <mp.h>

#ifdef __cplusplus
extern "C" {
#endif

/* In pinned memory. It only ever grows. */
typedef struct {
    uint64_t *ptr;
    uint64_t value;
} mp_word64_t;

typedef struct {
    mp_word64_t go;
} mp_send_desc_t;

typedef struct {
    mp_word64_t done, seen;
    const uint64_t *wait_ctx;
} mp_wait_desc_t;

int mp_describe_word(gds_word32_t *desc, uint32_t *ptr, uint32_t value);
int mp_describe_send(mp_send_desc_t *desc, mp_request_t *req);
int mp_describe_wait(mp_wait_desc_t *desc, mp_request_t *req);

#ifdef __cplusplus
}
#endif

#endif
