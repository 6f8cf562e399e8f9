#include "base/table.h"

#include <stdlib.h>

enum { BITS_A_STEP = 2 };

/* If memory has run out, the chains just get longer. */
static void grow(weir_table_t *table, weir_hash_of_t hash_of)
{
    const size_t size = weir_table_size(table);
    weir_link_t *old = table->grown ?: table->first;
    weir_link_t *grown = calloc(size << BITS_A_STEP, sizeof *grown);
    if (!grown)
        return;
    table->grown = grown;
    table->more_bits += BITS_A_STEP;
    for (weir_link_t *chain = old; chain < old + size; chain++)
        for (weir_link_t *link; (link = weir_list_pop(chain));)
            weir_list_append(weir_table_chain(table, hash_of(link)), link);
    if (old != table->first)
        free(old);
}

void weir_table_resize(weir_table_t *table, weir_hash_of_t hash_of)
{
    if (table->count) {
        grow(table, hash_of);
        return;
    }
    free(table->grown);
    table->grown = NULL;
    table->more_bits = 0;
}
