/* Where the bytes of a message lie in memory, as a tree. Compiled as C and as CUDA. */
#ifndef WEIR_EXT_TYPEMAP_H
#define WEIR_EXT_TYPEMAP_H

#include <stdint.h>

/* `count` elements, `stride` apart. An element is a run of `size` bytes, or a list of child nodes.
 */
typedef struct {
    int64_t offset, stride;
    uint64_t count;
    uint64_t size;  /* of an element, packed */
    uint64_t start; /* of this node in its parent's element, packed */
    uint32_t first_child, children;
} weir_type_node_t;

enum { WEIR_NODES_IN_LAUNCH = 6 };

typedef struct {
    uint64_t base, packed, bytes;
    uint64_t table; /* of child nodes; 0 if they are all in `nodes` */
    uint64_t counter, done, generation;
    uint32_t unit; /* up to 16; divides every address, offset, stride and run */
    uint32_t unpacks;
    weir_type_node_t root, nodes[WEIR_NODES_IN_LAUNCH];
} weir_typemap_launch_t;

#endif
