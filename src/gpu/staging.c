#include "gpu/staging.h"

#include "base/sizes.h"

#include <string.h>

enum { MOST_POOL_PAGES = 1024, FIRST_UNBACKED_PAGE = WEIR_HOST_PAGES + WEIR_DEVICE_PAGES };

struct weir_pool {
    unsigned first, pages;
    unsigned live; /* staging buffers that will be returned */
    weir_link_t waiting;
    bool used[MOST_POOL_PAGES];
};

typedef struct {
    unsigned slots;
    uint64_t chunk_bytes;
    weir_pool_t ahead, on_demand;
} area_t;

static area_t areas[WEIR_AREAS] = {
    [WEIR_AREA_CPU] = {8, 32 * WEIR_KIB, {.first = 0, .pages = 0}, {.first = 0, .pages = 128}},
    [WEIR_AREA_INBOUND] = {WEIR_MOST_NETWORK_SLOTS,
                           256 * WEIR_KIB,
                           {.first = 128, .pages = 448},
                           {.first = 576, .pages = 512}},
    [WEIR_AREA_OUTBOUND] = {WEIR_MOST_NETWORK_SLOTS,
                            256 * WEIR_KIB,
                            {.first = 1088, .pages = 448},
                            {.first = 1536, .pages = 512}},
    [WEIR_AREA_DEVICE] = {64,
                          128 * WEIR_KIB,
                          {.first = WEIR_HOST_PAGES, .pages = 1024},
                          {.first = WEIR_HOST_PAGES + 1024, .pages = 1024}},
    [WEIR_AREA_IN_PLACE] = {0,
                            0,
                            {.first = FIRST_UNBACKED_PAGE, .pages = 1024},
                            {.first = FIRST_UNBACKED_PAGE + 1024, .pages = 128}},
};

static uint64_t next_stamp = 1;

/* Descriptors ---------------------------------------------------------------------------------- */

unsigned weir_slots_for(uint64_t bytes)
{
    if (bytes <= WEIR_LONE_BLOCK_BYTES)
        return 1;
    return (unsigned)weir_min(weir_divide_up(bytes, WEIR_PAGE_BYTES), WEIR_MOST_SLOTS);
}

weir_xfer_desc_t weir_desc_ll(uint64_t bytes, weir_op_handle_t owner, bool on_device)
{
    return (weir_xfer_desc_t){.proto = WEIR_PROTO_LL,
                              .bytes = bytes,
                              .stamp = owner.generation,
                              .owner = (uint16_t)owner.index,
                              .slots = 1,
                              .chunk_kib = 1,
                              .data_on_device = on_device,
                              .flags_on_device = on_device};
}

weir_xfer_desc_t weir_desc_chunks(uint64_t bytes, uint64_t chunk_bytes, unsigned most_slots)
{
    return (weir_xfer_desc_t){
        .proto = WEIR_PROTO_RING,
        .bytes = bytes,
        .chunk_kib = (uint32_t)(chunk_bytes / WEIR_KIB),
        .slots = (uint8_t)weir_clamp(weir_divide_up(bytes, chunk_bytes), 1, most_slots)};
}

static uint64_t pages_a_slot(uint64_t bytes, unsigned slots)
{
    return weir_max(weir_divide_up(bytes, weir_max(slots, 1) * WEIR_PAGE_BYTES), 1);
}

weir_xfer_desc_t weir_desc_copy(uint64_t bytes, uint64_t other_buffer, weir_op_handle_t owner)
{
    weir_xfer_desc_t desc = weir_desc_chunks(
        bytes, pages_a_slot(bytes, weir_slots_for(bytes)) * WEIR_PAGE_BYTES, WEIR_MOST_SLOTS);
    desc.proto = WEIR_PROTO_ZCOPY;
    desc.data = other_buffer;
    desc.stamp = owner.generation;
    desc.owner = (uint16_t)owner.index;
    return desc;
}

weir_xfer_desc_t weir_desc_expose(const weir_xfer_desc_t *copy)
{
    weir_xfer_desc_t desc = *copy;
    desc.proto = WEIR_PROTO_EXPOSE;
    desc.slots = 1;
    return desc;
}

weir_xfer_desc_t weir_desc_ring(uint64_t bytes, weir_area_t area)
{
    const area_t *shape = &areas[area];
    uint64_t slots =
        area == WEIR_AREA_CPU ? shape->slots : weir_min(shape->slots, weir_slots_for(bytes));
    uint64_t chunk_bytes = pages_a_slot(bytes, (unsigned)slots) * WEIR_PAGE_BYTES;
    return weir_desc_chunks(bytes, weir_min(chunk_bytes, shape->chunk_bytes), shape->slots);
}

weir_xfer_desc_t weir_desc_network(uint64_t bytes, bool is_staged)
{
    enum { PIPELINE_DEPTH = 4 };
    uint64_t staged_chunk = weir_clamp(pages_a_slot(bytes, PIPELINE_DEPTH) * WEIR_PAGE_BYTES,
                                       64 * WEIR_KIB, areas[WEIR_AREA_INBOUND].chunk_bytes);
    return weir_desc_chunks(bytes, is_staged ? staged_chunk : WEIR_NET_MAX_BYTES,
                            WEIR_MOST_NETWORK_SLOTS);
}

static uint64_t ring_bytes(const weir_xfer_desc_t *desc)
{
    return (uint64_t)desc->slots * desc->chunk_kib * WEIR_KIB;
}

uint64_t weir_desc_count_chunks(const weir_xfer_desc_t *desc)
{
    return weir_max(weir_divide_up(desc->bytes, desc->chunk_kib * WEIR_KIB), 1);
}

bool weir_desc_has_one_round(const weir_xfer_desc_t *desc)
{
    return desc->bytes <= ring_bytes(desc);
}

/* Pools ---------------------------------------------------------------------------------------- */

static unsigned pages_for(weir_area_t area, const weir_xfer_desc_t *desc)
{
    uint64_t bytes = area == WEIR_AREA_IN_PLACE ? 0 : weir_min(desc->bytes, ring_bytes(desc));
    return (unsigned)weir_max(weir_divide_up(bytes, WEIR_PAGE_BYTES), 1);
}

static bool take_pages(weir_pool_t *pool, unsigned pages, unsigned *first)
{
    const bool *end = pool->used + pool->pages;
    for (bool *start = pool->used; start + pages <= end;) {
        const bool *taken = memrchr(start, true, pages);
        if (!taken) {
            memset(start, true, pages);
            *first = (unsigned)(start - pool->used);
            return true;
        }
        start = memchr(taken, false, (size_t)(end - taken));
        if (!start)
            break;
    }
    return false;
}

static void wake_first_waiter(weir_pool_t *pool)
{
    weir_link_t *next = weir_list_first(&pool->waiting);
    if (next)
        weir_progress_cb_add(weir_container_of(next, weir_staging_buf_t, link)->cb);
}

static void leave_queue(weir_staging_buf_t *staging)
{
    if (!weir_link_is_listed(&staging->link))
        return;
    weir_list_remove(&staging->link);
    wake_first_waiter(staging->pool);
}

/* If the pool has no live buffer, only abandoned ones are in the way. Waiting would not help, so
 * the ring shrinks. */
static bool take_ring(weir_staging_buf_t *staging, weir_area_t area, bool may_shrink,
                      weir_xfer_desc_t *desc)
{
    weir_xfer_desc_t tried = *desc;
    while (!take_pages(staging->pool, pages_for(area, &tried), &staging->first)) {
        if (!may_shrink || staging->pool->live || tried.slots == 1)
            return false;
        tried.slots /= 2;
    }
    *desc = tried;
    staging->pages = pages_for(area, desc);
    staging->pool->live++;
    return true;
}

static void place(weir_xfer_desc_t *desc, weir_area_t area, unsigned page)
{
    desc->owner = (uint16_t)page;
    desc->data_on_device = area == WEIR_AREA_DEVICE;
    desc->data = desc->data_on_device
                     ? offsetof(weir_dev_segment_t, staging) +
                           (uint64_t)(page - WEIR_HOST_PAGES) * WEIR_PAGE_BYTES
                     : offsetof(weir_segment_t, staging) + (uint64_t)page * WEIR_PAGE_BYTES;
    desc->stamp = next_stamp;
    next_stamp += desc->bytes / ring_bytes(desc) + 2;
}

bool weir_staging_take(weir_staging_buf_t *staging, weir_area_t area, bool both_triggered,
                       weir_progress_cb_t *cb, weir_xfer_desc_t *desc)
{
    weir_pool_t *pool = both_triggered ? &areas[area].on_demand : &areas[area].ahead;
    if (staging->pool != pool)
        leave_queue(staging);
    staging->pool = pool;
    staging->cb = cb;
    const weir_link_t *first = weir_list_first(&pool->waiting);
    if ((!first || first == &staging->link) && take_ring(staging, area, both_triggered, desc)) {
        leave_queue(staging);
        place(desc, area, pool->first + staging->first);
        return true;
    }
    if (cb && !weir_link_is_listed(&staging->link))
        weir_list_append(&pool->waiting, &staging->link);
    return false;
}

void weir_staging_abandon(weir_staging_buf_t *staging)
{
    leave_queue(staging);
    if (!staging->pages || staging->is_abandoned)
        return;
    staging->is_abandoned = true;
    staging->pool->live--;
    wake_first_waiter(staging->pool);
}

void weir_staging_release(weir_staging_buf_t *staging)
{
    if (!staging->pool)
        return;
    weir_staging_abandon(staging);
    memset(staging->pool->used + staging->first, false, staging->pages);
    wake_first_waiter(staging->pool);
    *staging = (weir_staging_buf_t){0};
}
