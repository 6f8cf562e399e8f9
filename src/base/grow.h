#ifndef WEIR_BASE_GROW_H
#define WEIR_BASE_GROW_H

#include <stdbool.h>
#include <stdlib.h>

/* Takes the address of an array's pointer, which stays as it is if memory has run out. */
static inline bool weir_grow(void *array, size_t count, size_t bytes)
{
    void *grown = reallocarray(*(void **)array, count, bytes);
    if (grown)
        *(void **)array = grown;
    return grown;
}

#endif
