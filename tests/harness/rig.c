#include "harness/rig.h"

#include "base/sizes.h"
#include "harness/pattern.h"
#include "harness/virtual_gpus.h"
#include "net/shuffle.h"
#include "progress/progress.h"
#include "sim/access.h"
#include "sim/fault.h"
#include "sim/order.h"
#include "sim/sim.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_TAKEN = 1024 };

struct hold {
    atomic_bool is_released;
};

const char *const kind_names[KINDS] = {"pageable", "pinned", "device", "pool", "managed", "VMM"};
const char *const mode_names[MODES] = {"now", "device stream", "host stream"};
const rig_t *rig;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static buffer_t buffers[MOST_TAKEN];
static stream_t streams[MOST_TAKEN];
static size_t buffer_count, stream_count;

static void fail_for_sim(const char *what)
{
    test_fail(__FILE__, __LINE__, "on the simulated GPU, %s", what);
}

static void install_sim(long seed)
{
    weir_device_install(virtual_gpus_over(sim_ops((uint64_t)seed)));
    sim_handle_faults(fail_for_sim);
    if (getenv("TEST_LINKS"))
        sim_be_strict();
    if (test_setting("TEST_BAR", 0))
        sim_open_bar();
    if (links_are("broken"))
        sim_break_links();
}

/* libweir-mpi looks for a GPU in MPI_Init, so this comes before main. */
__attribute__((constructor)) static void install_device(void)
{
    const long seed = test_setting("TEST_SIM", 0);
    if (seed)
        install_sim(seed);
    else if (test_setting("TEST_GPU", 0) && getenv("TEST_LINKS"))
        weir_device_install(virtual_gpus_over_cuda());
}

__attribute__((constructor)) static void install_transport(void)
{
    const long seed = test_setting("TEST_NET", 0);
    if (seed)
        weir_transport = shuffle_transport((uint64_t)seed);
}

static void share_order(void)
{
    MPI_Comm host = MPI_COMM_NULL;
    int local_rank = 0;
    weir_region_key_t key;
    PMPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    PMPI_Comm_rank(host, &local_rank);
    if (local_rank == 0)
        CHECK_OK(sim_order_create(&key));
    PMPI_Bcast(&key, sizeof key, MPI_BYTE, 0, host);
    CHECK_OK(sim_order_attach(&key, links_are("same")));
    PMPI_Barrier(host);
    if (local_rank == 0)
        weir_region_close(&key);
    PMPI_Comm_free(&host);
}

bool rig_open(void)
{
    rig = test_setting("TEST_GPU", 0)   ? cuda_rig()
          : test_setting("TEST_SIM", 0) ? &sim_rig
                                        : &host_rig;
    if (rig == &sim_rig && getenv("TEST_LINKS"))
        share_order();
    if (!rig && rank == 0)
        puts("skipped: there is no GPU");
    return rig != NULL;
}

void rig_release_all(void)
{
    while (stream_count) {
        stream_t stream = streams[--stream_count];
        CHECK_OK(weir_stream_destroy(stream.weir));
        if (stream.cuda)
            rig->destroy_stream(stream);
    }
    while (buffer_count)
        buffer_destroy(buffers[buffer_count - 1]);
    if (rig->use_gpu)
        rig->use_gpu(0);
}

/* Buffers -------------------------------------------------------------------------------------- */

buffer_t buffer_create(kind_t kind, size_t bytes)
{
    buffer_t buffer = {.bytes = bytes, .kind = (int)kind < rig->kinds ? kind : PAGEABLE};
    buffer.at = buffer.kind == PAGEABLE ? malloc(bytes) : rig->allocate(kind, bytes);
    pthread_mutex_lock(&mutex);
    CHECK(buffer.at && buffer_count < MOST_TAKEN);
    buffers[buffer_count++] = buffer;
    pthread_mutex_unlock(&mutex);
    return buffer;
}

void buffer_destroy(buffer_t buffer)
{
    pthread_mutex_lock(&mutex);
    for (size_t i = 0; i < buffer_count; i++)
        if (buffers[i].at == buffer.at)
            buffers[i] = buffers[--buffer_count];
    pthread_mutex_unlock(&mutex);
    if (buffer.kind == PAGEABLE)
        free(buffer.at);
    else
        rig->release(buffer);
}

void cpu_fill(buffer_t buffer, uint64_t seed)
{
    uint64_t page[PATTERN_PAGE_WORDS];
    for (size_t offset = 0; offset < buffer.bytes; offset += sizeof page) {
        const size_t bytes = weir_min(sizeof page, buffer.bytes - offset);
        pattern_page(page, seed, offset, bytes, 0);
        memcpy(buffer.at + offset, page, bytes);
    }
}

size_t cpu_first_wrong(buffer_t buffer, uint64_t seed, uint8_t added)
{
    uint64_t page[PATTERN_PAGE_WORDS];
    for (size_t offset = 0; offset < buffer.bytes; offset += sizeof page) {
        const size_t bytes = weir_min(sizeof page, buffer.bytes - offset);
        pattern_page(page, seed, offset, bytes, added);
        if (memcmp(buffer.at + offset, page, bytes) == 0)
            continue;
        size_t right = 0;
        while (right < bytes - 1 && buffer.at[offset + right] == ((char *)page)[right])
            right++;
        return offset + right;
    }
    return buffer.bytes;
}

void buffer_fill(buffer_t buffer, uint64_t seed)
{
    if (buffer.bytes)
        (buffer.kind == PAGEABLE ? cpu_fill : rig->fill)(buffer, seed);
}

buffer_t buffer_filled(kind_t kind, size_t bytes, uint64_t seed)
{
    buffer_t buffer = buffer_create(kind, bytes);
    buffer_fill(buffer, seed);
    return buffer;
}

void buffer_write(buffer_t buffer, const void *data)
{
    if (buffer.bytes && buffer.kind <= PINNED)
        memcpy(buffer.at, data, buffer.bytes);
    else if (buffer.bytes)
        rig->copy(buffer.at, data, buffer.bytes, true);
}

void buffer_compare(const char *file, int line, buffer_t buffer, const void *expected)
{
    if (!buffer.bytes)
        return;
    char *copy = buffer.kind <= PINNED ? NULL : malloc(buffer.bytes);
    if (copy)
        rig->copy(copy, buffer.at, buffer.bytes, false);
    else if (buffer.kind == PINNED && rig == &sim_rig)
        sim_program_reads(buffer.at, buffer.bytes);
    const char *got = copy ? copy : buffer.at;
    const char *wanted = expected;
    size_t wrong = memcmp(got, wanted, buffer.bytes) == 0 ? buffer.bytes : 0;
    while (wrong < buffer.bytes && got[wrong] == wanted[wrong])
        wrong++;
    if (wrong != buffer.bytes)
        test_fail(file, line, "byte %zu of %zu in %s memory is %d, not %d", wrong, buffer.bytes,
                  kind_names[buffer.kind], got[wrong], wanted[wrong]);
    free(copy);
}

void buffer_check(const char *file, int line, buffer_t buffer, uint64_t seed, uint8_t added)
{
    if (!buffer.bytes)
        return;
    size_t wrong =
        (buffer.kind == PAGEABLE ? cpu_first_wrong : rig->first_wrong)(buffer, seed, added);
    if (wrong != buffer.bytes)
        test_fail(file, line, "byte %zu of %zu in %s memory is wrong", wrong, buffer.bytes,
                  kind_names[buffer.kind]);
}

/* Streams -------------------------------------------------------------------------------------- */

stream_t stream_create(stream_mode_t mode)
{
    if (mode == NOW)
        return (stream_t){.weir = WEIR_NOW};
    stream_t stream = (mode == DEVICE_STREAM ? rig : &host_rig)->create_stream();
    pthread_mutex_lock(&mutex);
    CHECK(stream_count < MOST_TAKEN);
    streams[stream_count++] = stream;
    pthread_mutex_unlock(&mutex);
    return stream;
}

static void await_release(void *arg)
{
    hold_t *hold = arg;
    while (!hold->is_released)
        usleep(100);
    free(hold);
}

hold_t *stream_hold(stream_t stream)
{
    hold_t *hold = calloc(1, sizeof *hold);
    CHECK(hold);
    CHECK_OK(weir_stream_call(stream.weir, await_release, hold));
    return hold;
}

void hold_release(hold_t *hold)
{
    hold->is_released = true;
}

/* Messages ------------------------------------------------------------------------------------- */

void shift_right(buffer_t out, buffer_t in, int tag, weir_comm_t *comm, stream_t stream)
{
    weir_request_t *requests[2];
    CHECK_OK(weir_irecv(in.at, in.bytes, LEFT, tag, comm, stream.weir, &requests[0]));
    CHECK_OK(weir_isend(out.at, out.bytes, RIGHT, tag, comm, stream.weir, &requests[1]));
    CHECK_OK(weir_wait(2, requests, stream.weir, NULL));
}

weir_transfer_t transfer_of(weir_direction_t direction, buffer_t buffer, int peer, int tag)
{
    return (weir_transfer_t){.size = sizeof(weir_transfer_t),
                             .direction = direction,
                             .peer = peer,
                             .tag = tag,
                             .buf = buffer.at,
                             .element_bytes = buffer.bytes};
}

weir_plan_t *plan_shift(buffer_t out, buffer_t in)
{
    const weir_transfer_t transfers[] = {transfer_of(WEIR_SEND, out, RIGHT, 0),
                                         transfer_of(WEIR_RECV, in, LEFT, 0)};
    weir_plan_t *plan = NULL;
    CHECK_OK(weir_plan_create(2, transfers, world, &plan));
    return plan;
}

void strand_messages(buffer_t buffer, int sender, weir_comm_t *comm)
{
    weir_request_t *request = NULL;
    for (size_t at = 0; rank == sender && at < buffer.bytes; at += MIB)
        CHECK_OK(weir_isend(buffer.at + at, MIB, 0, 0, comm, WEIR_NOW, &request));
    if (rank == sender) {
        CHECK_OK(weir_send(NULL, 0, 0, 1, comm, WEIR_NOW));
        weir_progress_lock();
        MPI_Send(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
    }
    if (rank != 0)
        return;
    MPI_Recv(NULL, 0, MPI_BYTE, sender, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK_OK(weir_recv(NULL, 0, sender, 1, comm, WEIR_NOW, NULL));
    for (size_t at = 0; at < buffer.bytes; at += MIB)
        CHECK_OK(weir_irecv(buffer.at + at, MIB, sender, 0, comm, WEIR_NOW, &request));
}

void check_envelope(const char *file, int line, const weir_envelope_t *envelope, int source,
                    int tag, size_t length)
{
    test_check_equal(file, line, "the envelope's status", envelope->status, WEIR_OK);
    test_check_equal(file, line, "the envelope's source", envelope->source, source);
    test_check_equal(file, line, "the envelope's tag", envelope->tag, tag);
    test_check_equal(file, line, "the envelope's length", (long long)envelope->length,
                     (long long)length);
}
