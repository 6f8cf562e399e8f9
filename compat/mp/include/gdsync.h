/*
 * The part of LibGDSync's interface that needs no network adapter, on Weir. docs/libmp.md is its
 * manual. Calls return 0 or an errno value, and log the cause.
 */
#ifndef WEIR_GDSYNC_H
#define WEIR_GDSYNC_H

#include <stddef.h>
#include <stdint.h>

/* Programs count on these being included. */
#include <errno.h>
#include <string.h>
#if __has_include(<cuda.h>)
#include <cuda.h>
#else
typedef struct CUstream_st *CUstream;
typedef unsigned long long CUdeviceptr;
#endif

#ifdef __cplusplus
extern "C" {
#endif

#define GDS_API_MAJOR_VERSION 2
#define GDS_API_MINOR_VERSION 2
#define GDS_API_VERSION (GDS_API_MAJOR_VERSION * 0x10000U + GDS_API_MINOR_VERSION)
#define GDS_API_VERSION_COMPATIBLE(version)                                                        \
    ((unsigned)(version) / 0x10000 == GDS_API_MAJOR_VERSION &&                                     \
     (unsigned)(version) % 0x10000 >= GDS_API_MINOR_VERSION)

typedef enum gds_param { GDS_PARAM_VERSION, GDS_NUM_PARAMS } gds_param_t;

int gds_query_param(gds_param_t param, int *value);

/* Weir finds out itself what memory a word is in, and always has the barriers. */
typedef enum gds_memory_type {
    GDS_MEMORY_GPU = 1,
    GDS_MEMORY_HOST = 2,
    GDS_MEMORY_IO = 4, /* refused */
    GDS_MEMORY_MASK = 7
} gds_memory_type_t;

typedef enum gds_wait_flags {
    GDS_WAIT_POST_FLUSH_REMOTE = 8,
    GDS_WAIT_POST_FLUSH = 8
} gds_wait_flags_t;

typedef enum gds_write_flags {
    GDS_WRITE_PRE_BARRIER_SYS = 16,
    GDS_WRITE_PRE_BARRIER = 16
} gds_write_flags_t;

typedef enum gds_write_memory_flags {
    GDS_WRITE_MEMORY_POST_BARRIER_SYS = 16,
    GDS_WRITE_MEMORY_PRE_BARRIER_SYS = 32
} gds_write_memory_flags_t;

typedef enum gds_wait_cond_flag {
    GDS_WAIT_COND_GEQ, /* word - value >= 0, as signed numbers */
    GDS_WAIT_COND_EQ,
    GDS_WAIT_COND_AND, /* word & value has a bit set */
    GDS_WAIT_COND_NOR  /* word | value has a bit clear */
} gds_wait_cond_flag_t;

typedef struct gds_wait_value32 {
    uint32_t *ptr;
    uint32_t value;
    gds_wait_cond_flag_t cond_flags;
    int flags;
} gds_wait_value32_t;

typedef struct gds_write_value32 {
    uint32_t *ptr;
    uint32_t value;
    int flags;
} gds_write_value32_t;

/* `src` is in host memory, and is read when the descriptor is posted. */
typedef struct gds_write_memory {
    uint8_t *dest;
    const uint8_t *src;
    size_t count;
    int flags;
} gds_write_memory_t;

int gds_prepare_wait_value32(gds_wait_value32_t *desc, uint32_t *ptr, uint32_t value,
                             gds_wait_cond_flag_t cond_flags, int flags);
int gds_prepare_write_value32(gds_write_value32_t *desc, uint32_t *ptr, uint32_t value, int flags);
int gds_prepare_write_memory(gds_write_memory_t *desc, uint8_t *dest, const uint8_t *src,
                             size_t count, int flags);

/* The first two are an adapter's, and are refused. */
typedef enum gds_tag {
    GDS_TAG_SEND,
    GDS_TAG_WAIT,
    GDS_TAG_WAIT_VALUE32,
    GDS_TAG_WRITE_VALUE32,
    GDS_TAG_WRITE_MEMORY
} gds_tag_t;

typedef struct gds_descriptor {
    gds_tag_t tag;
    union {
        gds_wait_value32_t wait32;
        gds_write_value32_t write32;
        gds_write_memory_t writemem;
    };
} gds_descriptor_t;

/* In order: on the stream, or at once by the CPU. `flags` is 0. */
int gds_stream_post_descriptors(CUstream stream, size_t n_descs, gds_descriptor_t *descs,
                                int flags);
int gds_post_descriptors(size_t n_descs, gds_descriptor_t *descs, int flags);

/* A word of 32 bits as kernels address it, and a value for it. */
typedef struct {
    uint32_t *ptr;
    uint32_t value;
    const uint64_t *wait_ctx; /* lets a wait report a stall and see an abort; may be NULL */
} gds_word32_t;

#ifdef __cplusplus
}
#endif

#endif
