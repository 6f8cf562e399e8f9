#include "data/side.h"

#include "data/datatype.h"
#include "data/host.h"

#include <limits.h>
#include <string.h>

void *side_buffer(const side_t *side)
{
    void *buffer = NULL;
    memcpy(&buffer, side->argument, sizeof buffer);
    return buffer;
}

void side_redirect(const side_t *side, void *buffer)
{
    memcpy(side->argument, &buffer, sizeof buffer);
}

size_t side_mean_bytes(const side_t *side)
{
    layout_t *layout = NULL;
    MPI_Count count = side->counts.width ? 0 : side->count;
    for (int i = 0; side->counts.width && i < side->blocks; i++)
        count += side_count(side, i);
    if (count <= 0 || datatype_layout(side->type, &layout) != MPI_SUCCESS)
        return 0;
    return count * part_bytes(&layout->whole) / (side->counts.width ? side->blocks : 1);
}

static inline int find_block(const side_t *side, int block, layout_t **layout, int64_t *offset)
{
    if (side_count(side, block) < 0)
        return fail(MPI_ERR_COUNT, "the count of block %d is negative", block);
    MPI_Datatype type = side->types ? side->types[block] : side->type;
    TRY(datatype_layout(side_count(side, block) ? type : MPI_BYTE, layout));
    *offset = side->counts.width ? number_at(side->displacements, block) : block * side->count;
    *offset *= side->types ? 1 : (*layout)->extent;
    return MPI_SUCCESS;
}

void side_locate_blocks(side_t *side)
{
    size_t bytes = 0;
    if (side->use && side->blocks > 1 && !side->counts.width && !layer.is_profiled &&
        host_has_plainly(side_buffer(side), side->count, side->type, INT_MAX, &bytes))
        side->host_block_bytes = bytes;
}

int side_view_block(const char *call, const side_t *side, int block, view_t *view)
{
    const size_t bytes = side->host_block_bytes;
    if (bytes) {
        view_open_on_host((char *)side_buffer(side) + block * bytes, bytes, view);
        return MPI_SUCCESS;
    }
    layout_t *layout = NULL;
    int64_t offset = 0;
    view->layout = NULL;
    TRY(find_block(side, block, &layout, &offset));
    return view_open_layout(call, (void *)((uintptr_t)side_buffer(side) + offset),
                            side_count(side, block), layout, view);
}

/* Blocks of one type lie in one array, so the first stands for all. */
static int scan_blocks(const char *call, const side_t *side, view_t *view)
{
    for (int i = 0; i < side->blocks; i++) {
        layout_t *layout = NULL;
        int64_t offset = 0;
        TRY(find_block(side, i, &layout, &offset));
        size_t bytes = side_count(side, i) * part_bytes(&layout->whole);
        if (bytes && (side->types || !view->bytes) && !view_is_on_gpu(view)) {
            view_t block = {0};
            int error = side_view_block(call, side, i, &block);
            view->memory = block.memory;
            view_close(&block);
            TRY(error);
        }
        view->bytes += bytes;
    }
    return MPI_SUCCESS;
}

/* One layout for all, so that one kernel moves them. */
static int join_blocks(const side_t *side, layout_t **joined)
{
    layout_t *all = layout_create();
    if (!all)
        return fail_memory("a datatype");
    sequence_t blocks = {0};
    const layout_t *imported = NULL;
    part_t element = part_run(0);
    for (int i = 0; i < side->blocks; i++) {
        layout_t *type = NULL;
        int64_t offset = 0;
        if (!side_count(side, i) || find_block(side, i, &type, &offset) != MPI_SUCCESS || !type)
            continue;
        if (type != imported)
            element = part_import(all, type);
        imported = type;
        part_t block = part_repeat(all, element, side_count(side, i), type->extent);
        sequence_add(all, &blocks, part_shift(block, offset));
    }
    *joined = all;
    return layout_finish(all, sequence_close(all, &blocks), 0);
}

int side_view(const char *call, const side_t *side, view_t *view)
{
    if (!side->counts.width)
        return view_open(call, side_buffer(side), side->count * side->blocks, side->type, view);
    *view = (view_t){0};
    if (side->blocks && (!side->counts.at || !side->displacements.at))
        return fail(MPI_ERR_ARG, "the counts or the displacements are NULL");
    TRY(scan_blocks(call, side, view));
    if (!view_is_on_gpu(view))
        return MPI_SUCCESS;
    layout_t *joined = NULL;
    TRY(join_blocks(side, &joined));
    int error = view_open_layout(call, side_buffer(side), 1, joined, view);
    layout_release(joined);
    return error;
}
