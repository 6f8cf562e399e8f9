/* The kernel that packs and unpacks by a typemap. Each thread finds its own units in the tree. */
#ifndef WEIR_EXT_PACK_KERNEL_H
#define WEIR_EXT_PACK_KERNEL_H

#include "ext/typemap.h"
#include "gpu/kernel/protocol.h"

enum { WEIR_TYPEMAP_TILE = 1024 }; /* units that a block takes at a time */

/* Where byte `position` of the packed form lies. *run_left is the rest of its run from there. */
WEIR_SHARED_CODE int64_t weir_typemap_offset(const weir_type_node_t *node,
                                             const weir_type_node_t *table, uint64_t position,
                                             uint64_t *run_left)
{
    for (int64_t offset = 0;;) {
        /* A GPU divides short numbers several times faster. */
        uint64_t element = (position | node->size) >> 32
                               ? position / node->size
                               : (uint32_t)position / (uint32_t)node->size;
        position -= element * node->size;
        offset += node->offset + (int64_t)element * node->stride;
        if (!node->children) {
            *run_left = node->size - position;
            return offset + (int64_t)position;
        }
        const weir_type_node_t *child = table + node->first_child;
        for (uint32_t left = node->children; left > 1; left -= left / 2)
            if (child[left / 2].start <= position)
                child += left / 2;
        position -= child->start;
        node = child;
    }
}

typedef struct WEIR_ALIGNED(16) {
    uint64_t words[2];
} weir_vector_t;

WEIR_SHARED_CODE void weir_typemap_copy_unit(void *to, const void *from, uint32_t unit)
{
    if (unit == 16)
        *(weir_vector_t *)to = *(const weir_vector_t *)from;
    else if (unit == 8)
        *(uint64_t *)to = *(const uint64_t *)from;
    else if (unit == 4)
        *(uint32_t *)to = *(const uint32_t *)from;
    else if (unit == 2)
        *(uint16_t *)to = *(const uint16_t *)from;
    else
        *(uint8_t *)to = *(const uint8_t *)from;
}

WEIR_SHARED_CODE void weir_typemap_move_nodes(const weir_typemap_launch_t *launch, unsigned block,
                                              unsigned blocks)
{
    const weir_type_node_t *table =
        launch->table ? (const weir_type_node_t *)WEIR_POINTER_AT(launch->table) : launch->nodes;
    const uint64_t tile = (uint64_t)WEIR_TYPEMAP_TILE * launch->unit;
    char *packed = (char *)WEIR_POINTER_AT(launch->packed);
    for (uint64_t first = block * tile; first < launch->bytes; first += blocks * tile)
        WEIR_FOR_THREADS (i, WEIR_TYPEMAP_TILE) {
            uint64_t position = first + (uint64_t)i * launch->unit;
            if (position >= launch->bytes)
                break;
            uint64_t run_left = 0;
            void *spread = WEIR_POINTER_AT(
                launch->base + weir_typemap_offset(&launch->root, table, position, &run_left));
            weir_typemap_copy_unit(launch->unpacks ? spread : packed + position,
                                   launch->unpacks ? packed + position : spread, launch->unit);
        }
}

WEIR_SHARED_CODE void weir_typemap_move_run(const weir_typemap_launch_t *launch, unsigned block,
                                            unsigned blocks)
{
    const uint64_t share = (launch->bytes / blocks / 16 + 1) * 16;
    const uint64_t first = block * share;
    if (first >= launch->bytes)
        return;
    void *packed = WEIR_POINTER_AT(launch->packed + first);
    void *run = WEIR_POINTER_AT(launch->base + launch->root.offset + first);
    weir_block_copy(launch->unpacks ? run : packed, launch->unpacks ? packed : run,
                    launch->bytes - first < share ? launch->bytes - first : share);
}

WEIR_SHARED_CODE void weir_execute_typemap(const weir_typemap_launch_t *launch, unsigned block,
                                           unsigned blocks)
{
    weir_await_earlier_kernels();
    if (launch->root.count == 1 && !launch->root.children)
        weir_typemap_move_run(launch, block, blocks);
    else
        weir_typemap_move_nodes(launch, block, blocks);
    weir_block_sync();
    if (!weir_is_leader())
        return;
    if (blocks > 1) {
        uint64_t *counter = (uint64_t *)WEIR_POINTER_AT(launch->counter);
        weir_fence(true);
        weir_fetch_max(counter, launch->generation << 32);
        if ((uint32_t)weir_fetch_add(counter, 1) + 1 < blocks)
            return;
    }
    weir_fence(false);
    weir_store((uint64_t *)WEIR_POINTER_AT(launch->done), launch->generation);
}

#endif
