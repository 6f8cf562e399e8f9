/* A hash table of intrusive links, whose chains keep their order. A zeroed table is empty. */
#ifndef WEIR_BASE_TABLE_H
#define WEIR_BASE_TABLE_H

#include "base/list.h"

#include <stdint.h>

enum { WEIR_TABLE_FIRST_BITS = 12 };

typedef struct {
    weir_link_t *grown; /* or NULL while `first` serves */
    unsigned more_bits;
    size_t count;
    weir_link_t first[1 << WEIR_TABLE_FIRST_BITS];
} weir_table_t;

typedef uint64_t (*weir_hash_of_t)(weir_link_t *link);

static inline size_t weir_table_size(const weir_table_t *table)
{
    return (size_t)1 << (WEIR_TABLE_FIRST_BITS + table->more_bits);
}

static inline weir_link_t *weir_table_chain(weir_table_t *table, uint64_t hash)
{
    return (table->grown ?: table->first) +
           (hash >> (64 - WEIR_TABLE_FIRST_BITS - table->more_bits));
}

/* Grows a full table, and shrinks an empty one. That ends any walk along a chain. */
void weir_table_resize(weir_table_t *table, weir_hash_of_t hash_of);

/* With no `hash_of`, the table keeps its size. That suits one with few keys. */
static inline void weir_table_add(weir_table_t *table, weir_link_t *link, uint64_t hash,
                                  weir_hash_of_t hash_of)
{
    if (hash_of && (table->count == weir_table_size(table) || (table->grown && !table->count)))
        weir_table_resize(table, hash_of);
    weir_list_append(weir_table_chain(table, hash), link);
    table->count++;
}

static inline void weir_table_remove(weir_table_t *table, weir_link_t *link)
{
    weir_list_remove(link);
    table->count--;
}

#endif
