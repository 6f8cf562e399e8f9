/* A view is the data that a buffer, a count and a datatype name, in memory of any kind. */
#ifndef WEIR_MPI_DATA_VIEW_H
#define WEIR_MPI_DATA_VIEW_H

#include "data/layout.h"

typedef struct {
    uintptr_t base;
    layout_t *layout; /* held; may be NULL if the data are one run */
    part_t part;
    size_t bytes;
    weir_memory_t memory; /* of its lowest byte; if it is scattered, of one on a GPU */
    bool is_scattered;    /* over several allocations, some of them on a GPU */
    bool is_followed;     /* after packing, the same call unpacks a result */
} view_t;

/* `call` is for errors. Closing is safe after a failure, and on a zeroed view. */
int view_open(const char *call, const void *buffer, MPI_Count count, MPI_Datatype type,
              view_t *view);
int view_open_layout(const char *call, const void *buffer, MPI_Count count, layout_t *layout,
                     view_t *view);

void view_open_on_host(const void *buffer, size_t bytes, view_t *view);

static inline void view_close(view_t *view)
{
    if (view->layout)
        layout_release(view->layout);
    view->layout = NULL;
}

static inline bool view_is_on_gpu(const view_t *view)
{
    return view->memory.kind == WEIR_MEMORY_DEVICE || view->memory.kind == WEIR_MEMORY_MANAGED;
}

static inline bool view_is_run(const view_t *view)
{
    return part_is_run(&view->part);
}

static inline void *view_lowest_byte(const view_t *view)
{
    return (void *)(view->base + view->part.low);
}

/* A part of a view that is one run. It needs no closing. */
view_t view_cut(const view_t *run, size_t offset, size_t bytes);

/* Whether the MPI would fault on this data. */
bool view_is_out_of_reach(const void *buffer, MPI_Count count, MPI_Datatype type);

/* A buffer for a view's packed data. */
typedef struct {
    char *at;
    weir_scratch_t *scratch; /* NULL for pageable memory */
} pack_buf_t;

/* The buffer is on the GPU only if the view is and `stays_on_gpu`. A zeroed one may be released. */
int pack_buf_take(const view_t *view, bool stays_on_gpu, pack_buf_t *pack_buf);
int pack_buf_take_pageable(size_t bytes, pack_buf_t *pack_buf);
void pack_buf_release(pack_buf_t *pack_buf);

/* The start of the buffer itself. It needs no closing. */
view_t pack_buf_view(const pack_buf_t *pack_buf, size_t bytes);

int view_pack(const view_t *view, const pack_buf_t *pack_buf);
int view_unpack(const view_t *view, const pack_buf_t *pack_buf, size_t bytes);

#endif
