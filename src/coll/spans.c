#include "coll/spans.h"

#include <stdlib.h>

typedef struct {
    uint64_t start, end;
    int rank;
} block_t;

typedef struct {
    block_t *at;
    size_t count;
} blocks_t;

static int compare_starts(const void *first, const void *second)
{
    const block_t *a = first;
    const block_t *b = second;
    return (a->start > b->start) - (a->start < b->start);
}

/* Those that are not empty, by address. The caller frees them. */
static weir_status_t sort(uint64_t base, const weir_span_t *spans, int size, blocks_t *blocks)
{
    *blocks = (blocks_t){calloc((size_t)size, sizeof(block_t)), 0};
    if (!blocks->at)
        return weir_fail_memory("a collective");
    for (int rank = 0; rank < size; rank++) {
        const uint64_t start = base + spans[rank].offset;
        if (spans[rank].bytes)
            blocks->at[blocks->count++] = (block_t){start, start + spans[rank].bytes, rank};
    }
    qsort(blocks->at, blocks->count, sizeof(block_t), compare_starts);
    return WEIR_OK;
}

static bool follow_each_other(const weir_span_t *spans, int size)
{
    uint64_t end = 0;
    for (const weir_span_t *span = spans; span < spans + size; span++) {
        if (span->bytes && span->offset < end)
            return false;
        end = span->bytes ? span->offset + span->bytes : end;
    }
    return true;
}

weir_status_t weir_spans_check_apart(const char *function, const weir_span_t *received, int size)
{
    if (follow_each_other(received, size))
        return WEIR_OK;
    blocks_t blocks;
    WEIR_TRY(sort(0, received, size, &blocks));
    weir_status_t status = WEIR_OK;
    for (size_t i = 1; i < blocks.count && status == WEIR_OK; i++)
        if (blocks.at[i].start < blocks.at[i - 1].end)
            status = weir_fail(WEIR_ERR_ARGUMENT, "%s: two blocks of recv overlap at offset %zu",
                               function, (size_t)blocks.at[i].start);
    free(blocks.at);
    return status;
}

/* The rank of a received block that overlaps `sent` without taking its place, or -1. */
static int find_clash(blocks_t received, block_t sent)
{
    size_t first = 0;
    for (size_t end = received.count; first < end;) {
        const size_t middle = (first + end) / 2;
        if (received.at[middle].end <= sent.start)
            first = middle + 1;
        else
            end = middle;
    }
    for (; first < received.count && received.at[first].start < sent.end; first++)
        if (received.at[first].start != sent.start || received.at[first].rank != sent.rank)
            return received.at[first].rank;
    return -1;
}

weir_status_t weir_spans_check_overlap(const char *function, const weir_collective_t *call,
                                       const weir_span_t *spans, int rank, int size)
{
    const bool is_wide = weir_is_wide(call->signature.kind, WEIR_IN);
    blocks_t received;
    WEIR_TRY(sort(call->buffers[WEIR_OUT], spans + size, size, &received));
    int from = -1;
    for (int to = 0; to < (is_wide ? size : 1) && from < 0; to++) {
        const uint64_t start = call->buffers[WEIR_IN] + spans[to].offset;
        if (spans[to].bytes)
            from = find_clash(received,
                              (block_t){start, start + spans[to].bytes, is_wide ? to : rank});
    }
    free(received.at);
    if (from < 0)
        return WEIR_OK;
    return weir_fail(WEIR_ERR_ARGUMENT,
                     "%s: the block from rank %d overlaps one that is sent, and does not take its "
                     "place",
                     function, from);
}
