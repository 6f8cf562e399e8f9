#include "gpu/staging.h"

#include "base/sizes.h"

#include <string.h>

enum {
    MOST_POOL_PAGES = 1024,
    FIRST_LL_PAGE = WEIR_HOST_PAGES + WEIR_RING_PAGES,
    FIRST_UNBACKED_PAGE = WEIR_HOST_PAGES + WEIR_DEVICE_PAGES,
    LL_PAGES = 2 * WEIR_LONG_LL_BYTES / WEIR_PAGE_BYTES, /* of each message */
};

struct weir_pool {
    unsigned first, pages;
    unsigned live;                 /* staging buffers that will be returned */
    unsigned shared, shared_pages; /* those of them that count against a share */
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
    [WEIR_AREA_DEVICE] = {WEIR_MOST_SLOTS,
                          WEIR_DEVICE_CHUNK_BYTES,
                          {.first = WEIR_HOST_PAGES, .pages = 1024},
                          {.first = WEIR_HOST_PAGES + 1024, .pages = WEIR_RING_PAGES - 1024}},
    [WEIR_AREA_LL] = {.ahead = {.first = FIRST_LL_PAGE,
                                .pages = FIRST_UNBACKED_PAGE - FIRST_LL_PAGE}},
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
                              .data = offsetof(weir_dev_segment_t, dev_states) +
                                      owner.index * sizeof(weir_op_dev_state_t) +
                                      offsetof(weir_op_dev_state_t, ll_words),
                              .stamp = owner.generation,
                              .owner = (uint16_t)owner.index,
                              .slots = 1,
                              .chunk_kib = 1,
                              .data_on_device = on_device,
                              .flags_on_device = on_device,
                              .is_hidden = on_device};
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
    desc.owner = (uint16_t)owner.index;
    return desc;
}

static weir_xfer_desc_t shape_ring(uint64_t bytes, weir_area_t area, unsigned most_slots)
{
    const uint64_t slots =
        area == WEIR_AREA_CPU ? most_slots : weir_min(most_slots, weir_slots_for(bytes));
    const uint64_t chunk_bytes = pages_a_slot(bytes, (unsigned)slots) * WEIR_PAGE_BYTES;
    return weir_desc_chunks(bytes, weir_min(chunk_bytes, areas[area].chunk_bytes), most_slots);
}

weir_xfer_desc_t weir_desc_ring(uint64_t bytes, weir_area_t area)
{
    return shape_ring(bytes, area, areas[area].slots);
}

weir_xfer_desc_t weir_desc_device_ring(uint64_t bytes, unsigned blocks)
{
    /* A sender that fills a ring only once need not wait for its receiver. */
    const bool fits = bytes <= (uint64_t)WEIR_MOST_SLOTS * WEIR_DEVICE_CHUNK_BYTES;
    return shape_ring(
        bytes, WEIR_AREA_DEVICE,
        fits ? (unsigned)weir_max(blocks, weir_divide_up(bytes, WEIR_DEVICE_CHUNK_BYTES)) : blocks);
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

static void wake_first(const weir_link_t *queue)
{
    weir_link_t *first = weir_list_first(queue);
    if (first)
        weir_progress_cb_add(weir_container_of(first, weir_staging_buf_t, link)->cb);
}

static void wake_first_waiter(weir_pool_t *pool)
{
    area_t *device = &areas[WEIR_AREA_DEVICE];
    /* Those who wait for the device's second pool may take from its first. */
    if (pool == &device->ahead)
        wake_first(&device->on_demand.waiting);
    wake_first(&pool->waiting);
}

static void leave_queue(weir_staging_buf_t *staging)
{
    if (!weir_link_is_listed(&staging->link))
        return;
    weir_list_remove(&staging->link);
    if (staging->queue == &staging->pool->waiting)
        wake_first_waiter(staging->pool);
    else
        wake_first(staging->queue);
}

static void join_queue(weir_staging_buf_t *staging, weir_link_t *queue)
{
    if (weir_link_is_listed(&staging->link) && staging->queue == queue)
        return;
    leave_queue(staging);
    staging->queue = queue;
    weir_list_append(queue, &staging->link);
}

static void count_live(const weir_staging_buf_t *staging, int change)
{
    weir_pool_t *pool = staging->pool;
    pool->live += (unsigned)change;
    if (!staging->share)
        return;
    pool->shared += (unsigned)change;
    pool->shared_pages += (unsigned)change * staging->pages;
    staging->share->pages += (unsigned)change * staging->pages;
    if (change < 0)
        wake_first(&staging->share->waiting);
}

/* Otherwise all that is in the way may be abandoned, or held by one stopped peer. */
static bool is_worth_waiting_for(const weir_pool_t *pool)
{
    return pool->live > pool->shared || pool->shared_pages > pool->pages / 2;
}

/* If waiting may not help, the ring shrinks. */
static bool take_ring(weir_staging_buf_t *staging, weir_area_t area, bool may_shrink,
                      weir_xfer_desc_t *desc)
{
    weir_xfer_desc_t tried = *desc;
    while (!take_pages(staging->pool, pages_for(area, &tried), &staging->first)) {
        if (!may_shrink || is_worth_waiting_for(staging->pool) || tried.slots == 1)
            return false;
        tried.slots /= 2;
    }
    *desc = tried;
    staging->pages = pages_for(area, desc);
    count_live(staging, 1);
    return true;
}

static uint64_t offset_on_device(unsigned page)
{
    return offsetof(weir_dev_segment_t, staging) +
           (uint64_t)(page - WEIR_HOST_PAGES) * WEIR_PAGE_BYTES;
}

static void place(weir_xfer_desc_t *desc, weir_area_t area, unsigned page)
{
    desc->owner = (uint16_t)page;
    desc->data_on_device = area == WEIR_AREA_DEVICE;
    desc->data = desc->data_on_device
                     ? offset_on_device(page)
                     : offsetof(weir_segment_t, staging) + (uint64_t)page * WEIR_PAGE_BYTES;
    desc->stamp = next_stamp;
    next_stamp += desc->bytes / ring_bytes(desc) + 2;
}

/* The device's second pool holds just one large ring. So a triggered message may take from the
 * first as well, and several are under way at once. */
static bool take_spare_ring(weir_staging_buf_t *staging, weir_area_t area, weir_xfer_desc_t *desc)
{
    weir_pool_t *own = staging->pool;
    if (own != &areas[WEIR_AREA_DEVICE].on_demand)
        return false;
    staging->pool = &areas[area].ahead;
    if (take_ring(staging, area, false, desc))
        return true;
    staging->pool = own;
    return false;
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
    if ((!first || first == &staging->link) &&
        (take_spare_ring(staging, area, desc) || take_ring(staging, area, both_triggered, desc))) {
        leave_queue(staging);
        place(desc, area, staging->pool->first + staging->first);
        return true;
    }
    if (cb)
        join_queue(staging, &pool->waiting);
    return false;
}

bool weir_staging_take_for_peer(weir_staging_buf_t *staging, weir_staging_share_t *share,
                                weir_area_t area, bool both_triggered, weir_progress_cb_t *cb,
                                weir_xfer_desc_t *desc)
{
    if (!both_triggered)
        return weir_staging_take(staging, area, false, cb, desc);
    weir_pool_t *pool = &areas[area].on_demand;
    const weir_link_t *first = weir_list_first(&share->waiting);
    const bool has_turn = !first || first == &staging->link || staging->queue == &pool->waiting;
    staging->share = share;
    if (has_turn && (!share->pages || share->pages + pages_for(area, desc) <= pool->pages / 2))
        return weir_staging_take(staging, area, true, cb, desc);
    join_queue(staging, &share->waiting);
    staging->pool = pool;
    staging->cb = cb;
    return false;
}

/* An LL word has 32 bits of its stamp. So each buffer counts its own uses, and is left taken when
 * the count runs out. */
bool weir_staging_take_ll(weir_staging_buf_t *staging, uint64_t bytes, weir_xfer_desc_t *desc)
{
    static uint32_t uses[(FIRST_UNBACKED_PAGE - FIRST_LL_PAGE) / LL_PAGES];
    weir_pool_t *pool = &areas[WEIR_AREA_LL].ahead;
    unsigned first = 0;
    do {
        if (!take_pages(pool, LL_PAGES, &first))
            return false;
    } while (uses[first / LL_PAGES] == UINT32_MAX);
    leave_queue(staging);
    *staging = (weir_staging_buf_t){.pool = pool, .first = first, .pages = LL_PAGES};
    pool->live++;
    *desc = weir_desc_ll(bytes, (weir_op_handle_t){.generation = ++uses[first / LL_PAGES]}, true);
    desc->data = offset_on_device(pool->first + first);
    return true;
}

void weir_staging_abandon(weir_staging_buf_t *staging)
{
    leave_queue(staging);
    if (!staging->pages || staging->is_abandoned)
        return;
    staging->is_abandoned = true;
    count_live(staging, -1);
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
