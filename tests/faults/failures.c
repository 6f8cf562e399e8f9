/* Each request that Weir makes of the system or the GPU fails in turn, on one rank. */
#include "base/log.h"
#include "comm/comm.h"
#include "faults/level.h"
#include "faults/sabotage.h"
#include "faults/traffic.h"
#include "library/collective_case.h"
#include "progress/progress.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Pools and caches fill now and then. A leak would raise the level each time that it is run. */
enum { MOST_RISES_A_STEP = 4, PATIENCE_MILLISECONDS = 20 };

typedef struct {
    traffic_t traffic;
    stream_mode_t mode;
    sort_t sort;
    unsigned calls;
    int victim;
    bool lasts;
} trial_t;

static level_t highest;
static long failures_made, failures_reported;

/* A whole program, from its communicator on. `traffic` has a stream only for its CUDA one. */
static weir_status_t run_program(trial_t *trial)
{
    static uint64_t programs;
    traffic_t *traffic = &trial->traffic;
    traffic->seed = ++programs << 32; /* not every rank may have run the last */
    WEIR_TRY(weir_comm_create(MPI_COMM_WORLD, NULL, &traffic->comm));
    weir_stream_t **stream = &traffic->stream.weir;
    *stream = WEIR_NOW;
    weir_status_t status = trial->mode == DEVICE_STREAM && rig->offers & NEEDS_GPU
                               ? weir_stream_from_cuda(traffic->stream.cuda, stream)
                           : trial->mode != NOW ? weir_stream_create_host(stream)
                                                : WEIR_OK;
    if (status == WEIR_OK)
        status = traffic_run(traffic, trial->sort);
    weir_error_t first = {0};
    weir_error_keep(&first, status);
    if (!*stream)
        CHECK_OK(weir_comm_abort(traffic->comm));
    else
        CHECK_OK(weir_stream_destroy(*stream));
    CHECK_OK(weir_comm_destroy(traffic->comm));
    return weir_error_raise(&first);
}

static void check_explained(weir_status_t status)
{
    static const char *const causes[] = {"out of memory", "Cannot allocate memory", "sabotaged",
                                         "aborted communicator"};
    bool is_explained = status == WEIR_OK;
    for (size_t i = 0; i < COUNT_OF(causes); i++)
        is_explained |= strstr(weir_last_error(), causes[i]) != NULL;
    if (!is_explained)
        CHECK_OK(status);
}

/* Returns whether a gauge has passed its highest reading, on any rank. `rises` counts for each. */
static bool has_risen(int *rises)
{
    level_t level = read_level();
    for (int i = 0;
         i < PATIENCE_MILLISECONDS && on_any_rank(first_above(&level, &highest) < GAUGES); i++) {
        usleep(1000);
        level = read_level();
    }

    const bool is_higher = first_above(&level, &highest) < GAUGES;
    for (gauge_t gauge = 0; gauge < GAUGES; gauge++) {
        if (level.of[gauge] <= highest.of[gauge])
            continue;
        highest.of[gauge] = level.of[gauge];
        if (++rises[gauge] > MOST_RISES_A_STEP)
            test_fail(__FILE__, __LINE__, "%s leak: now %ld", gauge_names[gauge], level.of[gauge]);
    }
    return on_any_rank(is_higher);
}

/* Returns whether the program made so many calls. */
static bool fail_after(trial_t *trial, long spared)
{
    test_context("%s, %s, %zu bytes of %s memory, %s after %ld calls on rank %d",
                 sort_names[trial->sort], mode_names[trial->mode], trial->traffic.bytes,
                 kind_names[trial->traffic.in.kind], trial->lasts ? "all fail" : "one fails",
                 spared, trial->victim);
    sabotage_begin(rank == trial->victim ? trial->calls : 0, spared, trial->lasts);
    const weir_status_t status = run_program(trial);
    check_explained(status);
    const bool has_struck = on_any_rank(sabotage_end());
    CHECK(has_struck || status == WEIR_OK);
    failures_made += has_struck;
    failures_reported += on_any_rank(status != WEIR_OK);
    return has_struck;
}

/* A rise repeats the step. So the calls of a first use, which later runs lack, hide no others. */
static void fail_each_call(trial_t *trial)
{
    bool has_struck = true;
    for (long spared = 0; has_struck; spared++) {
        int rises[GAUGES] = {0};
        do
            has_struck = fail_after(trial, spared);
        while (has_risen(rises));
    }
}

static trial_t trial_create(kind_t kind, size_t bytes, stream_mode_t mode)
{
    /* The CUDA runtime is linked in too, and its allocations would fail with Weir's. */
    trial_t trial = {traffic_create(kind, bytes, (stream_t){0}), mode,
                     .calls =
                         rig->offers & NEEDS_CUDA ? DEVICE_CALLS : DEVICE_CALLS | SYSTEM_CALLS};
    if (mode == DEVICE_STREAM && rig->offers & NEEDS_CUDA)
        trial.traffic.stream = stream_create(mode);
    return trial;
}

/* Run alone. */
TEST(first_use, a_first_use_that_fails_can_be_tried_again, 1, NEEDS_FIRST_USE)
{
    trial_t trial = trial_create(DEVICE, 100 * KIB, NOW);
    trial.sort = COLLECTIVES;
    weir_log_set_level(WEIR_LOG_NONE); /* it would warn of falling back to the MPI */
    fail_each_call(&trial);
    CHECK(failures_reported > 0);
}

/* TEST_THOROUGH=1 takes every mode, size and rank for each sort. Otherwise they take turns. */
static void fail_each_call_of_each_sort(bool lasts)
{
    static const size_t sizes[] = {100 * KIB, 1000};
    const bool is_thorough = test_setting("TEST_THOROUGH", 0);
    const int variants = rig->modes * (int)COUNT_OF(sizes) * ranks;
    CHECK_OK(weir_comm_destroy(world));
    world = NULL;
    failures_made = failures_reported = 0;
    for (int i = 0; i < SORTS * (is_thorough ? variants : 1); i++) {
        const int variant = i / SORTS + (is_thorough ? 0 : i + lasts);
        trial_t trial = trial_create(DEVICE, sizes[variant / rig->modes % COUNT_OF(sizes)],
                                     (stream_mode_t)(variant % rig->modes));
        trial.sort = (sort_t)(i % SORTS);
        trial.victim = variant / rig->modes / (int)COUNT_OF(sizes) % ranks;
        trial.lasts = lasts;
        fail_each_call(&trial);
    }
    CHECK(failures_reported > failures_made / 2);
    if (rank == 0)
        printf("%ld failures, of which %ld ended in an error\n", failures_made, failures_reported);
}

TEST(failures, one_failure_gives_an_error_and_leaks_nothing, 1, 0)
{
    fail_each_call_of_each_sort(false);
}

TEST(lasting, so_do_failures_that_last, 1, 0)
{
    fail_each_call_of_each_sort(true);
}

enum { POSTED = 24, SHORT_BYTES = 8192 };

static size_t length_of(int message)
{
    return SHORT_BYTES + (message % 4 == 0); /* a byte more, and it is not eager */
}

/* Rank 1 keeps Weir from looking at them, so that they overflow the mailbox and come at once. */
static void pass_messages(buffer_t buffer, weir_comm_t *comm, long spared, int victim)
{
    weir_request_t *requests[POSTED] = {0};
    weir_envelope_t envelopes[POSTED];
    const size_t room = buffer.bytes / POSTED;
    for (int i = 0; rank == 1 && i < POSTED; i++)
        CHECK_OK(weir_irecv(buffer.at + i * room, room, 0, 0, comm, WEIR_NOW, &requests[i]));
    if (rank == 1)
        weir_progress_lock();
    barrier();
    sabotage_begin(rank == victim ? SYSTEM_CALLS : 0, spared, false);
    for (int i = 0; rank == 0 && i < POSTED; i++)
        if (weir_isend(buffer.at + i * room, length_of(i), 1, 0, comm, WEIR_NOW, &requests[i]))
            CHECK_OK(weir_comm_abort(comm));
    barrier();
    if (rank == 1)
        weir_progress_unlock();
    weir_wait(POSTED, requests, WEIR_NOW, envelopes);
    for (int i = 0; rank == 1 && i < POSTED; i++) {
        if (envelopes[i].status != WEIR_OK)
            continue;
        CHECK_ENVELOPE(envelopes[i], 0, 0, length_of(i));
        CHECK_PATTERN(slice(buffer, i * room, length_of(i)), i);
    }
}

TEST(failures, no_message_takes_the_place_of_one_that_was_lost, 2, 0)
{
    buffer_t buffer = buffer_create(PAGEABLE, (size_t)POSTED * 2 * SHORT_BYTES);
    for (int victim = 0; victim < 2; victim++) {
        for (long spared = 0, has_struck = true; has_struck; spared++) {
            test_context("one fails after %ld calls on rank %d", spared, victim);
            for (int i = 0; i < POSTED; i++)
                buffer_fill(slice(buffer, (size_t)i * 2 * SHORT_BYTES, length_of(i)),
                            rank ? 999 : i);
            renew_world();
            pass_messages(buffer, world, spared, victim);
            has_struck = on_any_rank(sabotage_end());
        }
    }
}

TEST(failures, an_abort_arrives_though_the_mailbox_was_full_and_memory_out, 2, NEEDS_ONE_NODE)
{
    static char message[SHORT_BYTES];
    weir_request_t *request = NULL;
    if (rank == 1)
        weir_progress_lock();
    barrier();
    while (rank == 0 && !weir_peer_group_is_sending(world->members[1].peer->group))
        CHECK_OK(weir_isend(message, sizeof message, 1, 0, world, WEIR_NOW, &request));
    if (rank == 0) {
        sabotage_begin(SYSTEM_CALLS, 0, true);
        CHECK_OK(weir_comm_abort(world));
        CHECK(sabotage_end());
    }
    barrier();
    if (rank == 1)
        weir_progress_unlock();
    CHECK_FAILS(weir_recv(NULL, 0, 0, 1, world, WEIR_NOW, NULL), WEIR_ERR_ABORTED,
                "rank 0 aborted");
}

/* Rank 1 calls second, so it makes the copy, in three kernels. */
TEST(failures, each_launch_of_a_tiled_copy_may_fail, 2, NEEDS_GPU | NEEDS_ONE_NODE)
{
    buffer_t buffer = buffer_create(DEVICE, 16 * MIB);
    stream_t stream = stream_create(DEVICE_STREAM);
    for (long spared = 0, has_struck = true; has_struck; spared++) {
        weir_status_t status = WEIR_OK;
        test_context("one fails after %ld calls", spared);
        buffer_fill(buffer, 2 * spared + rank);
        renew_world();
        if (rank == 0)
            CHECK_OK(weir_send(buffer.at, buffer.bytes, 1, 0, world, stream.weir));
        barrier();
        sabotage_begin(rank == 1 ? DEVICE_CALLS : 0, spared, false);
        if (rank == 1)
            status = weir_recv(buffer.at, buffer.bytes, 0, 0, world, stream.weir, NULL);
        has_struck = sabotage_end();
        check_explained(status);
        if (status != WEIR_OK)
            CHECK_OK(weir_comm_abort(world));
        if (weir_stream_sync(stream.weir) == WEIR_OK && status == WEIR_OK)
            CHECK_PATTERN(buffer, 2 * spared);
        has_struck = on_any_rank(has_struck);
        CHECK(has_struck || weir_comm_error(world) == WEIR_OK);
    }
}
