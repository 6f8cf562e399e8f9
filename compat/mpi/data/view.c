#include "data/view.h"

#include "data/datatype.h"
#include "data/host.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

static int locate(const char *call, uintptr_t address, size_t bytes, weir_memory_t *memory)
{
    if (!host_surely_has(address))
        return error_class_of(weir_ext_locate(call, (const void *)address, bytes, memory));
    *memory = (weir_memory_t){.kind = WEIR_MEMORY_PAGEABLE};
    return MPI_SUCCESS;
}

static bool lies_in(const weir_memory_t *memory, uintptr_t low, uintptr_t high)
{
    return low >= memory->base && high <= memory->base + memory->size;
}

/* Scattered data ------------------------------------------------------------------------------- */

typedef struct {
    const char *call;
    view_t *view;
} scan_t;

typedef struct {
    weir_scratch_t packed; /* advances with each run */
    bool unpacks;
} pack_cursor_t;

/* A vector may be separate allocations at equal distances. Sets *count to the runs that lie with
 * the first: all of them, or one. */
static int locate_runs(const char *call, uintptr_t first, uint64_t size, int64_t stride,
                       uint64_t *count, view_t *runs)
{
    *runs =
        (view_t){.base = first, .part = part_repeat(NULL, part_run(size), (int64_t)*count, stride)};
    TRY(locate(call, first, size, &runs->memory));
    if (!view_is_on_gpu(runs) ||
        !lies_in(&runs->memory, first + runs->part.low, first + runs->part.high)) {
        runs->part = part_run(size);
        *count = 1;
    }
    return MPI_SUCCESS;
}

static int scan_runs(void *arg, uintptr_t first, uint64_t size, uint64_t count, int64_t stride)
{
    scan_t *scan = arg;
    for (uint64_t taken = count; count; count -= taken, first += taken * stride, taken = count) {
        view_t runs;
        TRY(locate_runs(scan->call, first, size, stride, &taken, &runs));
        if (view_is_on_gpu(&runs)) {
            scan->view->memory = runs.memory;
            scan->view->is_scattered = true;
        }
    }
    return MPI_SUCCESS;
}

static int run_kernel(const view_t *view, const weir_scratch_t *packed, size_t bytes, bool unpacks)
{
    weir_typemap_t typemap = {.memory = view->memory,
                              .base = (const void *)view->base,
                              .root = view->part.node,
                              .alignment = node_alignment(&view->part.node),
                              .is_followed = view->is_followed && !unpacks};
    if (typemap.root.children) {
        typemap.nodes = view->layout->nodes;
        typemap.node_count = view->layout->node_count;
        typemap.alignment |= view->layout->alignment;
        typemap.table = &view->layout->table;
    }
    return error_class_of(weir_ext_pack(&typemap, packed, bytes, unpacks));
}

static int pack_runs(void *arg, uintptr_t first, uint64_t size, uint64_t count, int64_t stride)
{
    pack_cursor_t *cursor = arg;
    for (uint64_t taken = count; count; count -= taken, first += taken * stride, taken = count) {
        view_t runs;
        TRY(locate_runs("a datatype", first, size, stride, &taken, &runs));
        if (view_is_on_gpu(&runs))
            TRY(run_kernel(&runs, &cursor->packed, taken * size, cursor->unpacks));
        else
            layout_copy(NULL, &runs.part.node, first, size, cursor->packed.at, cursor->unpacks);
        cursor->packed.at += taken * size;
        cursor->packed.memory.address += taken * size;
    }
    return MPI_SUCCESS;
}

/* Views ---------------------------------------------------------------------------------------- */

static int find_memory(const char *call, view_t *view)
{
    const uintptr_t low = view->base + view->part.low;
    if (view_is_run(view))
        return locate(call, low, view->bytes, &view->memory);
    TRY(locate(call, low, 1, &view->memory));
    bool is_together = view_is_on_gpu(view)
                           ? lies_in(&view->memory, low, view->base + view->part.high)
                           : view->base != (uintptr_t)MPI_BOTTOM;
    if (is_together)
        return MPI_SUCCESS;
    if (view->base != (uintptr_t)MPI_BOTTOM && view->memory.exportable) {
        weir_memory_t last;
        TRY(locate(call, view->base + view->part.high - 1, 1, &last));
        if (last.kind == WEIR_MEMORY_PAGEABLE ||
            view->base + view->part.high > last.base + last.size)
            return fail(MPI_ERR_BUFFER, "the datatype reaches past the end of its GPU allocation");
    }
    return layout_walk(view->layout, &view->part.node, view->base, view->bytes, scan_runs,
                       &(scan_t){call, view});
}

/* Field by field, as zeroing the view, or copying a part from the stack, would take as long again.
 */
static void describe_run(const void *buffer, size_t bytes, view_t *view)
{
    view->base = (uintptr_t)buffer;
    view->layout = NULL;
    view->part.node.offset = view->part.node.stride = view->part.low = 0;
    view->part.node.start = view->part.node.first_child = view->part.node.children = 0;
    view->part.node.count = 1;
    view->part.node.size = bytes;
    view->part.high = (int64_t)bytes;
    view->bytes = bytes;
    view->is_scattered = view->is_followed = false;
}

void view_open_on_host(const void *buffer, size_t bytes, view_t *view)
{
    describe_run(buffer, bytes, view);
    view->memory = (weir_memory_t){.kind = WEIR_MEMORY_PAGEABLE};
}

int view_open_layout(const char *call, const void *buffer, MPI_Count count, layout_t *layout,
                     view_t *view)
{
    if (layout->is_permanent && count > 0 && count <= INT_MAX) {
        describe_run(buffer, count * layout->extent, view);
        return locate(call, view->base, view->bytes, &view->memory);
    }
    *view = (view_t){.base = (uintptr_t)buffer};
    TRY(layout_repeat(layout, count, &view->part));
    layout_hold(layout);
    view->layout = layout;
    view->bytes = part_bytes(&view->part);
    return view->bytes ? find_memory(call, view) : MPI_SUCCESS;
}

int view_open(const char *call, const void *buffer, MPI_Count count, MPI_Datatype type,
              view_t *view)
{
    layout_t *layout = NULL;
    int error = datatype_layout(count ? type : MPI_BYTE, &layout);
    if (error == MPI_SUCCESS)
        return view_open_layout(call, buffer, count, layout, view);
    *view = (view_t){0};
    return error;
}

view_t view_cut(const view_t *run, size_t offset, size_t bytes)
{
    view_t part = {.base = (uintptr_t)view_lowest_byte(run) + offset,
                   .part = part_run(bytes),
                   .bytes = bytes,
                   .memory = run->memory};
    part.memory.address += part.memory.address ? offset : 0;
    return part;
}

bool view_is_out_of_reach(const void *buffer, MPI_Count count, MPI_Datatype type)
{
    view_t view;
    view_open("a call", buffer, count, type, &view);
    view_close(&view);
    return view.memory.kind == WEIR_MEMORY_DEVICE || view.is_scattered;
}

/* Packing -------------------------------------------------------------------------------------- */

int pack_buf_take_pageable(size_t bytes, pack_buf_t *pack_buf)
{
    *pack_buf = (pack_buf_t){malloc(bytes + 1), NULL};
    return pack_buf->at ? MPI_SUCCESS : fail_memory("a copy of the data");
}

int pack_buf_take(const view_t *view, bool stays_on_gpu, pack_buf_t *pack_buf)
{
    if (!view_is_on_gpu(view))
        return pack_buf_take_pageable(view->bytes, pack_buf);
    TRY(error_class_of(weir_ext_scratch_take(&view->memory, stays_on_gpu && !view->is_scattered,
                                             view->bytes, &pack_buf->scratch)));
    pack_buf->at = pack_buf->scratch->at;
    return MPI_SUCCESS;
}

void pack_buf_release(pack_buf_t *pack_buf)
{
    if (pack_buf->scratch)
        weir_ext_scratch_release(pack_buf->scratch);
    else
        free(pack_buf->at);
    *pack_buf = (pack_buf_t){0};
}

view_t pack_buf_view(const pack_buf_t *pack_buf, size_t bytes)
{
    return (view_t){.base = (uintptr_t)pack_buf->at,
                    .part = part_run(bytes),
                    .bytes = bytes,
                    .memory = pack_buf->scratch ? pack_buf->scratch->memory
                                                : (weir_memory_t){.kind = WEIR_MEMORY_PAGEABLE}};
}

static int move_by_gpu(const view_t *view, const weir_scratch_t *packed, size_t bytes, bool unpacks)
{
    return view->is_scattered ? layout_walk(view->layout, &view->part.node, view->base, bytes,
                                            pack_runs, &(pack_cursor_t){*packed, unpacks})
                              : run_kernel(view, packed, bytes, unpacks);
}

static int move_through_pinned(const view_t *view, char *pageable, size_t bytes, bool unpacks)
{
    pack_buf_t pinned;
    TRY(pack_buf_take(view, false, &pinned));
    if (unpacks)
        memcpy(pinned.at, pageable, bytes);
    const int error = move_by_gpu(view, pinned.scratch, bytes, unpacks);
    if (!unpacks)
        memcpy(pageable, pinned.at, bytes);
    pack_buf_release(&pinned);
    return error;
}

static int move(const view_t *view, const pack_buf_t *pack_buf, size_t bytes, bool unpacks)
{
    if (view_is_on_gpu(view))
        return pack_buf->scratch ? move_by_gpu(view, pack_buf->scratch, bytes, unpacks)
                                 : move_through_pinned(view, pack_buf->at, bytes, unpacks);
    layout_copy(view->layout, &view->part.node, view->base, bytes, pack_buf->at, unpacks);
    return MPI_SUCCESS;
}

int view_pack(const view_t *view, const pack_buf_t *pack_buf)
{
    return move(view, pack_buf, view->bytes, false);
}

int view_unpack(const view_t *view, const pack_buf_t *pack_buf, size_t bytes)
{
    return move(view, pack_buf, bytes, true);
}
