#include "pairs.h"

enum { ROW_CELLS = 3, MOST_SETS_DESCRIBED = 4 };

static void find_peers(const unsigned char *matrix, int size, int label, int rank,
                       hwloc_bitmap_t peers)
{
    hwloc_bitmap_zero(peers);
    for (int peer = 0; peer < size; peer++)
        if (peer != rank && matrix[(size_t)rank * size + peer] == label)
            hwloc_bitmap_set(peers, peer);
}

/* Whether two ranks have the same peers, but for each other. */
static bool are_alike(const unsigned char *matrix, int size, int label, int one, int other)
{
    const unsigned char *ones = matrix + (size_t)one * size;
    const unsigned char *others = matrix + (size_t)other * size;
    for (int peer = 0; peer < size; peer++)
        if (peer != one && peer != other && (ones[peer] == label) != (others[peer] == label))
            return false;
    return (ones[other] == label) == (others[one] == label);
}

void pairs_add_rows(words_t *cells, const unsigned char *matrix, int size, int label,
                    const char *name)
{
    hwloc_bitmap_t listed = hwloc_bitmap_alloc();
    hwloc_bitmap_t ranks = hwloc_bitmap_alloc();
    hwloc_bitmap_t peers = hwloc_bitmap_alloc();
    for (int first = 0; first < size; first++) {
        find_peers(matrix, size, label, first, peers);
        if (hwloc_bitmap_isset(listed, first) || hwloc_bitmap_iszero(peers))
            continue;
        hwloc_bitmap_only(ranks, first);
        for (int rank = first + 1; rank < size; rank++)
            if (are_alike(matrix, size, label, first, rank))
                hwloc_bitmap_set(ranks, rank);
        if (hwloc_bitmap_intersects(ranks, peers))
            hwloc_bitmap_set(peers, first);
        hwloc_bitmap_or(listed, listed, ranks);
        words_add(cells, text_of_set(ranks));
        words_add(cells, text_of_set(peers));
        words_add(cells, name);
    }
    hwloc_bitmap_free(listed);
    hwloc_bitmap_free(ranks);
    hwloc_bitmap_free(peers);
}

const char *pairs_describe(const unsigned char *matrix, int size, int label)
{
    words_t cells = {0};
    words_t sets = {0};
    pairs_add_rows(&cells, matrix, size, label, "");
    for (int i = 0; i < cells.count && sets.count < MOST_SETS_DESCRIBED; i += ROW_CELLS)
        words_add(&sets, text_format("%s from %s", cells.items[i], cells.items[i + 1]));
    if (cells.count > sets.count * ROW_CELLS)
        words_add(&sets, "and more");
    return sets.count ? words_join(&sets, "; ") : NULL;
}
