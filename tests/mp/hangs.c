/* Run with WEIR_TIMEOUT=1. Rank 0 waits in vain, until the watchdog says for what and ends that. */
#include "mp/fixture.h"

#include <comm.h>
#include <errno.h>
#include <unistd.h>
#include <weir/detail/layout.h>

static const char *name_of(const uint32_t *word)
{
    static char text[48];
    snprintf(text, sizeof text, "the word whose address ends in %08x", (unsigned)(uintptr_t)word);
    return text;
}

static stream_t start(void)
{
    CHECK_MP(comm_init(MPI_COMM_WORLD, 0));
    return stream_create(DEVICE_STREAM);
}

TEST(hangs, the_cpu_names_a_receive, 2, 0)
{
    start();
    region_t in = region_filled(PAGEABLE, 100, 0);
    mp_request_t request = NULL;
    CHECK_MP(mp_irecv(WHOLE(in, RIGHT), &request));
    CHECK(rank != 0 || mp_wait(&request) == MP_FAILURE);
    expect_timeout("a receive of 100 bytes from rank 1 (mp_irecv)");
}

TEST(hangs, the_cpu_names_a_send_that_no_kernel_triggers, 2, 0)
{
    start();
    region_t out = region_filled(PAGEABLE, 8, 0);
    mp_request_t request = NULL;
    CHECK_MP(mp_send_prepare(WHOLE(out, RIGHT), &request));
    CHECK_MP(mp_describe_send(&(mp_send_desc_t){0}, &request));
    CHECK(rank != 0 || mp_wait(&request) == MP_FAILURE);
    expect_timeout(
        "8 bytes to rank 1 (mp::device::mlx5::send), which its stream or kernel has not");
}

TEST(hangs, the_cpu_names_a_missing_signal, 2, 0)
{
    start();
    region_t out = region_filled(PAGEABLE, 8, 0);
    mp_request_t request = NULL;
    CHECK_MP(mp_isend(WHOLE(out, RIGHT), &request));
    CHECK_MP(mp_describe_wait(&(mp_wait_desc_t){0}, &request));
    CHECK(rank != 0 || mp_wait(&request) == MP_FAILURE);
    expect_timeout("a kernel to call signal");
}

TEST(hangs, the_cpu_names_a_notice, 2, 0)
{
    start();
    CHECK(rank != 0 || comm_wait_ready(1) == MP_FAILURE);
    expect_timeout("a notice that rank 1 is ready");
}

TEST(hangs, the_cpu_names_a_word_of_gdsync, 2, 0)
{
    start();
    uint32_t *word = word_create(PAGEABLE);
    gds_descriptor_t wait = {GDS_TAG_WAIT_VALUE32, {{word, 1, GDS_WAIT_COND_EQ, GDS_MEMORY_HOST}}};
    CHECK(rank != 0 || gds_post_descriptors(1, &wait, 0) == EIO);
    expect_timeout(rank ? "the word whose address" : name_of(word));
}

/* A receive that nobody awaits is no wait, and neither is what lies behind other work. */
TEST(hangs, what_is_only_pending_does_not_time_out, 1, 0)
{
    stream_t stream = start();
    region_t out = region_filled(PINNED, 64 * KIB, rank);
    region_t in[] = {region_filled(PINNED, 64 * KIB, 99), region_filled(DEVICE, 64 * KIB, 99)};
    mp_request_t requests[4];
    hold_t *hold = stream_hold(stream);
    for (int i = 0; i < 2; i++)
        CHECK_MP(mp_irecv(WHOLE(in[i], LEFT), &requests[i]));
    if (rig->offers & NEEDS_GPU) {
        CHECK_MP(mp_wait_on_stream(&requests[0], stream.cuda));
        CHECK_MP(mp_wait32_on_stream(word_create(PINNED), 0, MP_WAIT_EQ, stream.cuda));
    }
    usleep(1700 * 1000);
    barrier();
    for (int i = 2; i < 4; i++)
        CHECK_MP(mp_isend(WHOLE(out, RIGHT), &requests[i]));
    hold_release(hold);
    CHECK_MP(mp_wait_all(4, requests));
    CHECK_PATTERN(in[0].buffer, LEFT);
    CHECK_PATTERN(in[1].buffer, LEFT);
    comm_finalize();
}

/* Streams -------------------------------------------------------------------------------------- */

static void await_receive_on_stream(kind_t kind)
{
    stream_t stream = start();
    region_t in = region_filled(kind, 100, 0);
    mp_request_t request = NULL;
    CHECK_MP(mp_irecv(WHOLE(in, RIGHT), &request));
    if (rank == 0)
        CHECK_MP(mp_wait_on_stream(&request, stream.cuda));
    rig->drain(stream);
    expect_timeout("a receive of 100 bytes from rank 1 (mp_irecv)");
}

TEST(stream_hangs, a_stream_names_a_receive, 2, NEEDS_GPU)
{
    await_receive_on_stream(PINNED);
    await_receive_on_stream(DEVICE);
}

TEST(stream_hangs, a_stream_names_a_send, 2, NEEDS_GPU)
{
    stream_t stream = start();
    region_t out = region_filled(DEVICE, MIB, 0);
    if (rank == 0)
        CHECK_MP(mp_send_on_stream(WHOLE(out, 1), &(mp_request_t){0}, stream.cuda));
    rig->drain(stream);
    expect_timeout("a send of 1048576 bytes to rank 1");
}

TEST(stream_hangs, a_stream_names_a_notice, 2, NEEDS_GPU)
{
    stream_t stream = start();
    if (rank == 0)
        CHECK_MP(comm_wait_ready_on_stream(1, stream.cuda));
    rig->drain(stream);
    expect_timeout("a notice that rank 1 is ready");
}

TEST(stream_hangs, a_stream_names_a_word_of_gdsync, 2, NEEDS_GPU)
{
    stream_t stream = start();
    uint32_t *word = word_create(DEVICE);
    gds_descriptor_t wait = {GDS_TAG_WAIT_VALUE32, {{word, 1, GDS_WAIT_COND_EQ, GDS_MEMORY_GPU}}};
    if (rank == 0)
        CHECK_MP(gds_stream_post_descriptors(stream.cuda, 1, &wait, 0));
    rig->drain(stream);
    expect_timeout(rank ? "the word whose address" : name_of(word));
}

/* Reads the abort word as a kernel's wait does. */
static bool would_stop(gds_word32_t desc)
{
    const weir_spin_words_t *spin = (const void *)(desc.wait_ctx + 2);
    return __atomic_load_n((uint64_t *)(uintptr_t)spin->stop, __ATOMIC_ACQUIRE) >= spin->stop_at;
}

TEST(stream_hangs, a_descriptor_follows_the_current_communicator, 2, NEEDS_GPU)
{
    gds_word32_t desc;
    CHECK_MP(comm_init(MPI_COMM_WORLD, 0));
    CHECK_MP(mp_describe_word(&desc, word_create(PINNED), 1));
    comm_finalize();
    CHECK_MP(comm_init(MPI_COMM_WORLD, 0));
    CHECK(!would_stop(desc));
    barrier();
    CHECK(rank != 0 || comm_wait_ready(1) == MP_FAILURE);
    CHECK(rank != 0 || would_stop(desc));
    expect_timeout("a notice that rank 1 is ready");
    CHECK(!would_stop(desc));
}
