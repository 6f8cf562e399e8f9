/* Rank 0 accesses a window in the host memory of rank 1, on another node. A window's first 64 bytes
 * are words, and data follows. */
#include "gpu/kernel/block.h"
#include "rma/window.h"

/* After those, whose parameters would shadow `rank`. */
#include "harness/rig.h"

#include <pthread.h>
#include <unistd.h>
#include <weir/detail/protocol.h>

enum { WORDS_BYTES = 64, ORIGIN = 0, TARGET = 1 };

static weir_window_t *window;

/* Returns its data. */
static buffer_t create_window(size_t bytes, weir_comm_t *comm)
{
    const buffer_t memory = buffer_create(PAGEABLE, WORDS_BYTES + bytes);
    memset(memory.at, 0, memory.bytes);
    CHECK_OK(weir_window_create(memory.at, memory.bytes, comm, &window));
    return slice(memory, WORDS_BYTES, bytes);
}

static weir_status_t put(buffer_t local, size_t offset)
{
    return weir_put(local.at, local.bytes, TARGET, WORDS_BYTES + offset, window, WEIR_NOW);
}

/* The first puts go by the network's put, and the last by an active message, which could overtake
 * them. A window keeps to that second way, so each round has a new one. */
static void overwrite(kind_t kind, void (*put_and_signal)(buffer_t local))
{
    enum { ROUNDS = 10, EARLY_PUTS = 64, BYTES = 200 };
    const buffer_t early = buffer_filled(PAGEABLE, BYTES, 1);
    const buffer_t late = buffer_filled(kind, BYTES, 2);
    for (int round = 0; round < ROUNDS; round++) {
        const buffer_t data = create_window(2 * early.bytes, world);
        for (int i = 0; rank == ORIGIN && i < EARLY_PUTS; i++)
            CHECK_OK(put(early, 0));
        if (rank == ORIGIN) {
            CHECK_OK(put(early, BYTES));
            put_and_signal(late);
        } else if (rank == TARGET) {
            CHECK_OK(weir_wait_value(0, WEIR_EQ, 1, window, WEIR_NOW));
            CHECK_PATTERN(slice(data, BYTES, BYTES), 1);
        }
        CHECK_OK(weir_window_destroy(window));
        if (rank == TARGET)
            CHECK_PATTERN(slice(data, 0, BYTES), 2);
    }
}

static stream_t stream;

static void put_on_stream(buffer_t local)
{
    CHECK_OK(
        weir_put_signal(local.at, local.bytes, TARGET, WORDS_BYTES, 0, 1, window, stream.weir));
    CHECK_OK(weir_stream_sync(stream.weir));
}

TEST(far_windows, a_put_on_a_stream_follows_those_made_at_once, 2, 0)
{
    stream = stream_create(DEVICE_STREAM);
    overwrite(PAGEABLE, put_on_stream);
}

TEST(far_windows, so_does_a_put_from_gpu_memory, 2, NEEDS_GPU)
{
    stream = stream_create(NOW);
    overwrite(DEVICE, put_on_stream);
}

/* The simulated GPU runs no user's kernel, so this fills the FIFO as weir_device_put_signal does.
 */
static void put_as_a_kernel(buffer_t local)
{
    weir_device_window_t device;
    CHECK_OK(weir_window_export(window, stream.weir, WEIR_DEVICE_LAYOUT, &device));
    const weir_fifo_t fifo = weir_window_fifo((weir_window_page_t *)(void *)window->page.at);
    memcpy(weir_cmd_data(fifo.cmds), local.at, local.bytes);
    weir_fifo_write_put(fifo, 0,
                        (weir_put_cmd_t){WORDS_BYTES, local.bytes, 0, 1, 0, 8, .peer = TARGET});
    weir_fifo_publish(fifo, 0);
    weir_alert_raise((uintptr_t)window->alert.word);
}

TEST(far_windows, and_a_kernels_put, 2, NEEDS_GPU)
{
    stream = stream_create(DEVICE_STREAM);
    overwrite(PAGEABLE, put_as_a_kernel);
}

enum { FLOOD_PUTS = 5000, FLOOD_BYTES = 8, MOST_AHEAD = 2500 };

static atomic_long puts_made;

static void *flood(void *source)
{
    for (; puts_made < FLOOD_PUTS; puts_made++) {
        const size_t offset = (size_t)puts_made * FLOOD_BYTES;
        CHECK_OK(put(slice(*(buffer_t *)source, offset, FLOOD_BYTES), offset));
    }
    return NULL;
}

/* While the target holds its progress lock, it takes nothing from the network. */
TEST(far_windows, a_flood_of_puts_waits_for_its_target, 2, 0)
{
    buffer_t source = buffer_filled(PAGEABLE, (size_t)FLOOD_PUTS * FLOOD_BYTES, 1);
    const buffer_t data = create_window(source.bytes, world);
    pthread_t thread = {0};
    barrier();
    if (rank == TARGET)
        weir_progress_lock();
    barrier();
    if (rank == ORIGIN) {
        CHECK_EQUAL(pthread_create(&thread, NULL, flood, &source), 0);
        for (long seen = 0; !seen || seen != puts_made; usleep(50 * 1000))
            seen = puts_made;
        CHECK(puts_made < MOST_AHEAD);
    }
    barrier();
    if (rank == TARGET)
        weir_progress_unlock();
    if (rank == ORIGIN)
        pthread_join(thread, NULL);
    CHECK_OK(weir_window_destroy(window));
    if (rank == TARGET)
        CHECK_PATTERN(data, 1);
}

static void *abort_when_told(void *comm)
{
    MPI_Recv(NULL, 0, MPI_BYTE, ORIGIN, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK_OK(weir_comm_abort(comm));
    return NULL;
}

/* Each rank aborts in turn, while the origin makes one large put after another. */
TEST(far_windows, an_abort_ends_a_large_put_and_frees_the_windows_memory, 2, 0)
{
    const buffer_t source = buffer_filled(PAGEABLE, 8 * MIB, 1);
    for (int aborter = 0; aborter < ranks; aborter++) {
        weir_comm_t *comm = NULL;
        CHECK_OK(weir_comm_create(MPI_COMM_WORLD, NULL, &comm));
        const buffer_t data = create_window(source.bytes, comm);
        pthread_t thread = {0};
        barrier(); /* or the abort could fail a third rank's weir_window_create */
        if (rank == aborter)
            CHECK_EQUAL(pthread_create(&thread, NULL, abort_when_told, comm), 0);
        if (rank == ORIGIN) {
            weir_status_t status = put(source, 0);
            MPI_Send(NULL, 0, MPI_BYTE, aborter, 0, MPI_COMM_WORLD);
            while (status == WEIR_OK)
                status = put(source, 0);
            CHECK_EQUAL(status, WEIR_ERR_ABORTED);
        }
        if (rank == aborter)
            pthread_join(thread, NULL);
        while (weir_comm_error(comm) == WEIR_OK)
            usleep(100);
        CHECK_OK(weir_window_destroy(window));
        buffer_fill(data, 2);
        CHECK_OK(weir_comm_destroy(comm));
        const buffer_t later = create_window(KIB, world);
        if (rank == ORIGIN)
            CHECK_OK(put(slice(source, 0, KIB), 0));
        CHECK_OK(weir_window_destroy(window));
        if (rank == TARGET)
            CHECK_PATTERN(later, 1);
        CHECK_PATTERN(data, 2);
    }
}
