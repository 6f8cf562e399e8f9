/* LibGDSync's descriptors, without mp_init. */
#include "mem/classify.h"
#include "mp/fixture.h"

#include <errno.h>
#include <gdsync/tools.h>
#include <unistd.h>

#define CHECK_INVALID(call, words) CHECK_FAILS((weir_status_t)(call), (weir_status_t)EINVAL, words)

enum { BYTES = 109 };

static gds_descriptor_t wait_for(uint32_t *word, uint32_t value, gds_wait_cond_flag_t condition)
{
    gds_descriptor_t desc = {.tag = GDS_TAG_WAIT_VALUE32};
    CHECK_MP(gds_prepare_wait_value32(&desc.wait32, word, value, condition,
                                      GDS_MEMORY_HOST | GDS_WAIT_POST_FLUSH));
    return desc;
}

static gds_descriptor_t write_to(uint32_t *word, uint32_t value)
{
    gds_descriptor_t desc = {.tag = GDS_TAG_WRITE_VALUE32};
    CHECK_MP(gds_prepare_write_value32(&desc.write32, word, value, GDS_MEMORY_HOST));
    return desc;
}

static gds_descriptor_t copy_to(buffer_t to, buffer_t from)
{
    gds_descriptor_t desc = {.tag = GDS_TAG_WRITE_MEMORY};
    CHECK_MP(gds_prepare_write_memory(&desc.writemem, (uint8_t *)to.at, (uint8_t *)from.at,
                                      from.bytes, GDS_MEMORY_GPU));
    return desc;
}

TEST(gdsync, the_cpu_posts_descriptors, 1, 0)
{
    int version = 0;
    CHECK_MP(gds_query_param(GDS_PARAM_VERSION, &version));
    CHECK(GDS_API_VERSION_COMPATIBLE(version));
    uint32_t *word = word_create(PAGEABLE);
    buffer_t to = slice(buffer_create(PAGEABLE, 3 + BYTES), 3, BYTES);
    gds_descriptor_t descs[] = {write_to(word, 6), wait_for(word, 6, GDS_WAIT_COND_EQ),
                                copy_to(to, buffer_filled(PAGEABLE, BYTES, 5))};
    CHECK_MP(gds_post_descriptors(COUNT_OF(descs), descs, 0));
    CHECK_EQUAL(*word, 6);
    CHECK_PATTERN(to, 5);

    descs[0] = write_to(word, 7);
    descs[1].tag = GDS_TAG_SEND;
    CHECK_INVALID(gds_post_descriptors(2, descs, 0), "descs[1].tag is 0");
    CHECK_EQUAL(*word, 6);
    CHECK_INVALID(gds_prepare_write_value32(&descs[0].write32, word, 1, GDS_MEMORY_IO),
                  "either GDS_MEMORY_GPU or GDS_MEMORY_HOST");
    CHECK_INVALID(gds_prepare_wait_value32(&descs[0].wait32, NULL, 1, 0, GDS_MEMORY_HOST),
                  "ptr is NULL");
}

/* The page of the word is pinned during the call. */
TEST(gdsync, descriptors_enqueue_behind_a_held_stream, 1, NEEDS_GPU)
{
    static _Alignas(64 * KIB) uint32_t fresh[64 * KIB / sizeof(uint32_t)];
    stream_t stream = stream_create(DEVICE_STREAM);
    buffer_t to = buffer_filled(DEVICE, BYTES, 99);
    gds_descriptor_t descs[] = {write_to(fresh, 3), wait_for(fresh, 3, GDS_WAIT_COND_EQ),
                                copy_to(to, buffer_filled(PAGEABLE, BYTES, 5))};
    hold_t *hold = stream_hold(stream);
    CHECK_MP(gds_stream_post_descriptors(stream.cuda, COUNT_OF(descs), descs, 0));
    CHECK_PATTERN(to, 99);
    CHECK_EQUAL(__atomic_load_n(fresh, __ATOMIC_ACQUIRE), 0);
    hold_release(hold);
    rig->drain(stream);
    CHECK_PATTERN(to, 5);
    CHECK_EQUAL(fresh[0], 3);
}

static weir_memory_kind_t kind_of(const void *word)
{
    weir_memory_t memory;
    CHECK_OK(weir_buffer_check(__func__, "word", word, 1, &memory));
    return memory.kind;
}

TEST(gdsync, finalizing_libmp_unpins_the_page_of_a_word, 1, NEEDS_GPU)
{
    static _Alignas(64 * KIB) uint32_t fresh[64 * KIB / sizeof(uint32_t)];
    stream_t stream = stream_create(DEVICE_STREAM);
    for (uint32_t round = 1; round <= 2; round++) {
        gds_descriptor_t desc = write_to(fresh + 1, round);
        start_mp();
        CHECK_MP(gds_stream_post_descriptors(stream.cuda, 1, &desc, 0));
        CHECK_EQUAL(kind_of(fresh + 1), WEIR_MEMORY_PINNED);
        mp_finalize();
        CHECK_EQUAL(kind_of(fresh + 1), WEIR_MEMORY_PAGEABLE);
        CHECK_EQUAL(fresh[1], round);
    }
}

TEST(gdsync, a_stream_and_the_cpu_take_turns_in_mapped_memory, 1, NEEDS_GPU)
{
    stream_t stream = stream_create(DEVICE_STREAM);
    gds_mem_desc_t mapped;
    CHECK_MP(gds_alloc_mapped_memory(&mapped, 2 * sizeof(uint32_t), GDS_MEMORY_GPU));
    uint32_t *for_gpu = (uint32_t *)(uintptr_t)mapped.d_ptr;
    uint32_t *for_cpu = mapped.h_ptr;
    uint32_t *on_gpu = word_create(DEVICE);
    buffer_t from = buffer_filled(PAGEABLE, BYTES, 5);
    buffer_t whole = buffer_filled(DEVICE, 3 + BYTES, 99);
    for_cpu[0] = 0xf0;
    gds_descriptor_t by_stream[] = {
        write_to(on_gpu, 4),      wait_for(on_gpu, 4, GDS_WAIT_COND_GEQ),
        write_to(for_gpu + 1, 1), wait_for(for_gpu, ~0xf0U, GDS_WAIT_COND_NOR),
        write_to(for_gpu + 1, 2), copy_to(slice(whole, 3, BYTES), from)};
    CHECK_MP(gds_stream_post_descriptors(stream.cuda, COUNT_OF(by_stream), by_stream, 0));
    buffer_fill(from, 6);
    gds_descriptor_t by_cpu[] = {wait_for(for_cpu + 1, 1, GDS_WAIT_COND_AND),
                                 write_to(for_cpu, 0x70),
                                 wait_for(for_cpu + 1, 2, GDS_WAIT_COND_EQ)};
    CHECK_MP(gds_post_descriptors(1, by_cpu, 0));
    usleep(5000);
    CHECK_EQUAL(__atomic_load_n(for_cpu + 1, __ATOMIC_ACQUIRE), 1);
    CHECK_MP(gds_post_descriptors(2, by_cpu + 1, 0));
    rig->drain(stream);
    CHECK_PATTERN(slice(whole, 0, 3), 99);
    CHECK_PATTERN(slice(whole, 3, BYTES), 5);
    CHECK_INVALID(gds_post_descriptors(1, by_stream, 0), "which only a stream reaches");
    CHECK_MP(gds_free_mapped_memory(&mapped));
    CHECK_INVALID(gds_free_mapped_memory(&mapped), "has been freed");
}
