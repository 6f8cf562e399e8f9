#include "windows.h"

#include <pthread.h>
#include <string.h>
#include <unistd.h>

#define FOR_EACH_FLAVOUR(flavour)                                                                  \
    for (flavour_t flavour = CREATED; (flavour) < FLAVOURS; (flavour)++)

enum { LATE_MICROSECONDS = 30000, ROUNDS = 12, COUNTS = 6 };

/* Synchronisation ------------------------------------------------------------------------------ */

enum { BY_CREATE, BY_ATTACH, BY_ALLOCATE, BY_ALLOCATE_SHARED, MAKERS };

static MPI_Win make_host_window(int maker, int **word)
{
    static _Alignas(64) int own;
    MPI_Win win = MPI_WIN_NULL;
    *word = &own;
    if (maker == BY_CREATE) {
        CHECK_MPI(MPI_Win_create(&own, sizeof own, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win));
    } else if (maker == BY_ATTACH) {
        CHECK_MPI(MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win));
        CHECK_MPI(MPI_Win_attach(win, &own, sizeof own));
    } else {
        CHECK_MPI((maker == BY_ALLOCATE ? MPI_Win_allocate : MPI_Win_allocate_shared)(
            64, 1, MPI_INFO_NULL, MPI_COMM_WORLD, word, &win));
    }
    return win;
}

static void put_in_an_epoch(int target, MPI_Aint at, MPI_Win win)
{
    MPI_Group group = group_of(target);
    CHECK_MPI(MPI_Win_start(group, 0, win));
    CHECK_MPI(MPI_Put(&target, 1, MPI_INT, target, at, 1, MPI_INT, win));
    CHECK_MPI(MPI_Win_complete(win));
    MPI_Group_free(&group);
}

/* An open receive keeps Weir's thread polling while all the posts reach the first rank. */
TEST(early_posts, posts_for_later_epochs_may_arrive_before_the_first_start, 3, 0)
{
    MPI_Group first = group_of(0);
    for (int maker = 0; maker < MAKERS; maker++) {
        int *word = NULL;
        MPI_Aint bases[MOST_RANKS];
        MPI_Request receive = MPI_REQUEST_NULL;
        MPI_Win win = make_host_window(maker, &word);
        *word = -1;
        CHECK_MPI(MPI_Allgather(&word, 1, MPI_AINT, bases, 1, MPI_AINT, MPI_COMM_WORLD));
        CHECK_MPI(MPI_Irecv(NULL, 0, MPI_BYTE, LEFT, 0, MPI_COMM_WORLD, &receive));
        if (rank == 0) {
            usleep(LATE_MICROSECONDS);
            for (int target = 1; target < ranks; target++)
                put_in_an_epoch(target, maker == BY_ATTACH ? bases[target] : 0, win);
        } else {
            CHECK_MPI(MPI_Win_post(first, 0, win));
            CHECK_MPI(MPI_Win_wait(win));
            CHECK_EQUAL(*word, rank);
        }
        CHECK_MPI(MPI_Send(NULL, 0, MPI_BYTE, RIGHT, 0, MPI_COMM_WORLD));
        CHECK_MPI(MPI_Wait(&receive, MPI_STATUS_IGNORE));
        CHECK_MPI(MPI_Win_free(&win));
    }
    MPI_Group_free(&first);
}

/* The second rank is late to post one window, and has long posted another. */
TEST(early_posts, a_start_waits_for_the_post_of_its_own_window, 2, 0)
{
    MPI_Group first = group_of(0);
    int *words[2];
    MPI_Win wins[2];
    for (int i = 0; i < 2; i++)
        wins[i] = make_host_window(BY_ALLOCATE, &words[i]);
    for (int i = 0; rank == 0 && i < 2; i++)
        put_in_an_epoch(1, 0, wins[i]);
    for (int i = 1; rank == 1 && i >= 0; i--) {
        usleep(LATE_MICROSECONDS);
        *words[i] = -1;
        CHECK_MPI(MPI_Win_post(first, 0, wins[i]));
    }
    for (int i = 0; rank == 1 && i < 2; i++) {
        CHECK_MPI(MPI_Win_wait(wins[i]));
        CHECK_EQUAL(*words[i], 1);
    }
    for (int i = 0; i < 2; i++)
        CHECK_MPI(MPI_Win_free(&wins[i]));
    MPI_Group_free(&first);
}

static void open_late(ints_t *ints, bool is_fence, MPI_Group left, MPI_Group right)
{
    if (rank == 0)
        usleep(LATE_MICROSECONDS);
    set_int(ints->memory, 0, 100 * is_fence + rank + 1);
    set_int(ints->memory, 1, -1);
    CHECK_MPI(is_fence ? MPI_Win_fence(MPI_MODE_NOPRECEDE, ints->win)
                       : MPI_Win_post(left, 0, ints->win));
    if (!is_fence)
        CHECK_MPI(MPI_Win_start(right, 0, ints->win));
}

TEST(one_sided, no_access_comes_before_the_target_opens_its_epoch, 2, NEEDS_GPU)
{
    MPI_Group left = group_of(LEFT);
    MPI_Group right = group_of(RIGHT);
    FOR_EACH_FLAVOUR(flavour)
    {
        ints_t ints = ints_create(flavour, DEVICE, 2);
        for (int round = 0; round < 3; round++) {
            const bool is_fence = round == 2;
            int old = 0;
            open_late(&ints, is_fence, left, right);
            CHECK_MPI(MPI_Fetch_and_op(NULL, &old, MPI_INT, RIGHT, ints_at(&ints, RIGHT, 0),
                                       MPI_NO_OP, ints.win));
            CHECK_MPI(MPI_Put(int_on(DEVICE, rank).at, 1, MPI_INT, RIGHT, ints_at(&ints, RIGHT, 1),
                              1, MPI_INT, ints.win));
            CHECK_MPI(is_fence ? MPI_Win_fence(MPI_MODE_NOSUCCEED, ints.win)
                               : MPI_Win_complete(ints.win));
            if (!is_fence)
                CHECK_MPI(MPI_Win_wait(ints.win));
            CHECK_EQUAL(old, 100 * is_fence + RIGHT + 1);
            CHECK_EQUAL(int_in(ints.memory, 1), LEFT);
        }
        ints_free(&ints);
    }
    MPI_Group_free(&left);
    MPI_Group_free(&right);
}

TEST(one_sided, an_exclusive_lock_excludes_origins_and_the_owner, 2, NEEDS_GPU)
{
    const buffer_t value = int_on(DEVICE, 0);
    FOR_EACH_FLAVOUR(flavour)
    {
        ints_t ints = ints_create(flavour, DEVICE, 1);
        const MPI_Aint at = ints_at(&ints, 0, 0);
        for (int round = 0; round < ROUNDS; round++) {
            CHECK_MPI(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, ints.win));
            if (rank == 0) {
                const int old = int_in(ints.memory, 0);
                usleep(1000);
                set_int(ints.memory, 0, old + 1);
            } else {
                MPI_Request request = MPI_REQUEST_NULL;
                CHECK_MPI(MPI_Rget(value.at, 1, MPI_INT, 0, at, 1, MPI_INT, ints.win, &request));
                CHECK_MPI(MPI_Wait(&request, MPI_STATUS_IGNORE));
                set_int(value, 0, int_in(value, 0) + 1);
                usleep(1000);
                CHECK_MPI(MPI_Put(value.at, 1, MPI_INT, 0, at, 1, MPI_INT, ints.win));
            }
            CHECK_MPI(MPI_Win_unlock(0, ints.win));
        }
        ints_free(&ints);
        CHECK_EQUAL(int_in(ints.memory, 0), rank ? 0 : ROUNDS * ranks);
    }
}

/* Rank 0 has host memory, so the MPI makes the first get. */
TEST(one_sided, a_fence_shows_peers_what_a_get_has_stored_in_the_window, 2, NEEDS_GPU)
{
    FOR_EACH_FLAVOUR(flavour)
    {
        ints_t ints = ints_create(flavour, rank ? DEVICE : PAGEABLE, 2);
        for (int round = 1; round <= 2; round++) {
            int seen = 0;
            set_int(ints.memory, 0, round);
            CHECK_MPI(MPI_Win_fence(0, ints.win));
            for (int i = 0; rank == 1 && i < 50; i++) /* these are stored first, which takes time */
                CHECK_MPI(MPI_Get(int_on(DEVICE, 0).at, 1, MPI_INT, 0, ints_at(&ints, 0, 0), 1,
                                  MPI_INT, ints.win));
            if (rank == 1)
                CHECK_MPI(MPI_Get(ints.memory.at + sizeof(int), 1, MPI_INT, 0, ints_at(&ints, 0, 0),
                                  1, MPI_INT, ints.win));
            CHECK_MPI(MPI_Win_fence(0, ints.win));
            CHECK_MPI(MPI_Get(&seen, 1, MPI_INT, 1, ints_at(&ints, 1, 1), 1, MPI_INT, ints.win));
            CHECK_MPI(MPI_Win_fence(0, ints.win));
            CHECK_EQUAL(seen, round);
        }
        ints_free(&ints);
    }
}

TEST(one_sided, a_result_is_stored_once_by_whatever_completes_it, 2, NEEDS_GPU)
{
    const kind_t kinds[] = {PAGEABLE, DEVICE};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        ints_t ints = ints_create(CREATED, kinds[i], 2);
        const buffer_t result = buffer_filled(DEVICE, 2 * sizeof(int), 5);
        const int beyond = int_in(result, 1);
        MPI_Request request = MPI_REQUEST_NULL;
        CHECK_MPI(MPI_Win_lock_all(0, ints.win));
        CHECK_MPI(MPI_Get(result.at, 1, MPI_INT, MPI_PROC_NULL, 0, 1, MPI_INT, ints.win));
        CHECK_MPI(MPI_Win_flush_all(ints.win));
        CHECK_PATTERN(result, 5);
        CHECK_MPI(MPI_Rget(result.at, 1, MPI_INT, RIGHT, 0, 1, MPI_INT, ints.win, &request));
        CHECK_MPI(MPI_Win_flush_local(RIGHT, ints.win));
        CHECK_EQUAL(int_in(result, 0), 0);
        set_int(result, 0, 7);
        CHECK_MPI(MPI_Wait(&request, MPI_STATUS_IGNORE));
        CHECK_EQUAL(int_in(result, 0), 7);
        CHECK_MPI(MPI_Rget(result.at, 1, MPI_INT, RIGHT, 0, 1, MPI_INT, ints.win, &request));
        for (int is_done = 0; !is_done;)
            CHECK_MPI(MPI_Test(&request, &is_done, MPI_STATUS_IGNORE));
        CHECK_EQUAL(int_in(result, 0), 0);
        set_int(result, 0, 8);
        CHECK_MPI(MPI_Win_unlock_all(ints.win));
        CHECK_EQUAL(int_in(result, 0), 8);
        CHECK_EQUAL(int_in(result, 1), beyond);
        ints_free(&ints);
    }
}

/* Pool memory cannot be mapped, so the put needs its target, which only reads its own window. */
TEST(one_sided, a_rank_that_polls_its_window_sees_a_flushed_put, 2, NEEDS_GPU)
{
    ints_t ints = ints_create(CREATED, POOL, 2);
    CHECK_MPI(MPI_Win_lock_all(0, ints.win));
    for (int round = 1; round <= 2; round++) {
        const buffer_t value = int_on(DEVICE, round);
        if (rank == 0)
            CHECK_MPI(MPI_Put(value.at, 1, MPI_INT, ranks - 1, round - 1, 1, MPI_INT, ints.win));
        CHECK_MPI(MPI_Win_flush(ranks - 1, ints.win));
        for (int seen = 0; rank == ranks - 1 && seen != round;) {
            if (round == 1)
                seen = int_in(ints.memory, 0);
            else
                CHECK_MPI(MPI_Fetch_and_op(NULL, &seen, MPI_INT, rank, 1, MPI_NO_OP, ints.win));
            CHECK_MPI(round == 1 ? MPI_Win_sync(ints.win) : MPI_Win_flush(rank, ints.win));
        }
    }
    CHECK_MPI(MPI_Win_unlock_all(ints.win));
    ints_free(&ints);
}

/* Atomicity ------------------------------------------------------------------------------------ */

static ints_t counters;

/* Returns the sum of the tickets that it drew. */
static void *count_up(void *sum)
{
    const buffer_t one = int_on(DEVICE, 1);
    const buffer_t old = int_on(DEVICE, 0);
    for (int round = 0; round < COUNTS; round++) {
        CHECK_MPI(MPI_Fetch_and_op(one.at, old.at, MPI_INT, 0, ints_at(&counters, 0, 0), MPI_SUM,
                                   counters.win));
        CHECK_MPI(MPI_Win_flush(0, counters.win));
        *(int *)sum += int_in(old, 0);
        for (int guess = -1, seen = 0; seen != guess;) {
            guess = seen;
            const int next = guess + 1;
            CHECK_MPI(MPI_Compare_and_swap(&next, &guess, &seen, MPI_INT, 0,
                                           ints_at(&counters, 0, 1), counters.win));
            CHECK_MPI(MPI_Win_flush_local(0, counters.win));
        }
    }
    return NULL;
}

static void count_in_threads(flavour_t flavour, kind_t kind, int threads)
{
    pthread_t other;
    int sums[2] = {0};
    counters = ints_create(flavour, kind, 2);
    CHECK_MPI(MPI_Win_lock_all(0, counters.win));
    if (threads > 1)
        CHECK_EQUAL(pthread_create(&other, NULL, count_up, &sums[1]), 0);
    count_up(&sums[0]);
    if (threads > 1)
        pthread_join(other, NULL);
    CHECK_MPI(MPI_Win_unlock_all(counters.win));
    ints_free(&counters);
    const int total = COUNTS * ranks * threads;
    CHECK_MPI(MPI_Allreduce(MPI_IN_PLACE, sums, 2, MPI_INT, MPI_SUM, MPI_COMM_WORLD));
    CHECK_EQUAL(sums[0] + sums[1], total * (total - 1) / 2);
    CHECK_EQUAL(int_in(counters.memory, 0), rank ? 0 : total);
    CHECK_EQUAL(int_in(counters.memory, 1), rank ? 0 : total);
}

TEST(one_sided, atomic_operations_lose_no_update, 2, NEEDS_GPU)
{
    FOR_EACH_FLAVOUR(flavour)
    count_in_threads(flavour, DEVICE, 1);
}

TEST(window_threads, threads_share_a_window, 2, NEEDS_GPU)
{
    count_in_threads(CREATED, PAGEABLE, 2);
    FOR_EACH_FLAVOUR(flavour)
    count_in_threads(flavour, DEVICE, 2);
}

TEST(one_sided, accumulates_take_padded_pairs_and_wrap_short_sums, 2, NEEDS_GPU)
{
    enum { PAIRS = 3, BYTES = 200 };
    struct {
        struct {
            double value;
            int index;
        } pairs[PAIRS];
        uint8_t bytes[BYTES];
    } own = {0}, got;
    const buffer_t memory = buffer_create(DEVICE, sizeof own);
    MPI_Win win = MPI_WIN_NULL;
    copy_in(memory, &own);
    for (int i = 0; i < PAIRS; i++) {
        own.pairs[i].value = rank == i % ranks ? 9.5 : 1;
        own.pairs[i].index = rank + 10;
    }
    memset(own.bytes, 200, BYTES);
    CHECK_MPI(MPI_Win_create(memory.at, sizeof own, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win));
    CHECK_MPI(MPI_Win_fence(0, win));
    for (int target = 0; target < ranks; target++) {
        CHECK_MPI(MPI_Accumulate(own.pairs, PAIRS, MPI_DOUBLE_INT, target, 0, PAIRS, MPI_DOUBLE_INT,
                                 MPI_MAXLOC, win));
        CHECK_MPI(MPI_Accumulate(own.bytes, BYTES, MPI_UINT8_T, target, sizeof own.pairs, BYTES,
                                 MPI_UINT8_T, MPI_SUM, win));
    }
    CHECK_MPI(MPI_Win_fence(0, win));
    CHECK_MPI(MPI_Win_free(&win));
    copy_out(&got, memory);
    for (int i = 0; i < PAIRS; i++)
        CHECK(got.pairs[i].value == 9.5 && got.pairs[i].index == i % ranks + 10);
    for (int i = 0; i < BYTES; i++)
        CHECK_EQUAL(got.bytes[i], 200 * ranks % 256);
}

/* Paths ---------------------------------------------------------------------------------------- */

TEST(one_sided, in_a_node_puts_and_gets_need_no_message, 2, NEEDS_GPU | NEEDS_ONE_NODE)
{
    enum { PART = MIB / 4 }; /* each has a kernel of its own */
    ints_t ints = ints_create(CREATED, DEVICE, MIB / sizeof(int));
    const buffer_t out = buffer_filled(DEVICE, MIB, rank);
    const buffer_t in = buffer_create(DEVICE, MIB);
    const uint64_t delivered = delivered_by_weir();
    CHECK_MPI(MPI_Win_lock(MPI_LOCK_SHARED, RIGHT, 0, ints.win));
    for (size_t at = 0; at < MIB; at += PART)
        CHECK_MPI(MPI_Put(out.at + at, PART, MPI_BYTE, RIGHT,
                          ints_at(&ints, RIGHT, at / sizeof(int)), PART, MPI_BYTE, ints.win));
    CHECK_MPI(MPI_Win_flush(RIGHT, ints.win));
    for (size_t at = 0; at < MIB; at += PART)
        CHECK_MPI(MPI_Get(in.at + at, PART, MPI_BYTE, RIGHT,
                          ints_at(&ints, RIGHT, at / sizeof(int)), PART, MPI_BYTE, ints.win));
    CHECK_MPI(MPI_Win_unlock(RIGHT, ints.win));
    PMPI_Barrier(MPI_COMM_WORLD);
    const uint64_t delivered_since = delivered_by_weir() - delivered;
    PMPI_Barrier(MPI_COMM_WORLD);
    CHECK_EQUAL(delivered_since, 0);
    CHECK_PATTERN(in, rank);
    CHECK_PATTERN(ints.memory, LEFT);
    ints_free(&ints);
}

TEST(one_sided, gpu_buffers_work_on_the_mpis_own_memory, 2, NEEDS_GPU)
{
    enum { MANY = 300 };
    const buffer_t out = buffer_filled(DEVICE, MANY, rank);
    char *exposed = NULL;
    MPI_Win win = MPI_WIN_NULL;
    CHECK_MPI(MPI_Win_allocate(KIB, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &exposed, &win));
    CHECK_MPI(MPI_Win_fence(0, win));
    for (int i = 0; i < MANY; i++)
        CHECK_MPI(MPI_Put(out.at + i, 1, MPI_BYTE, RIGHT, i, 1, MPI_BYTE, win));
    CHECK_MPI(MPI_Win_fence(0, win));
    CHECK_PATTERN(((buffer_t){exposed, MANY, PAGEABLE}), LEFT);
    CHECK_MPI(MPI_Win_free(&win));
}

/* Dynamic windows ------------------------------------------------------------------------------ */

static MPI_Aint address_on_right(buffer_t buffer)
{
    MPI_Aint address = (MPI_Aint)buffer.at;
    CHECK_MPI(MPI_Sendrecv_replace(&address, 1, MPI_AINT, LEFT, 0, RIGHT, 0, MPI_COMM_WORLD,
                                   MPI_STATUS_IGNORE));
    return address;
}

TEST(one_sided, memory_of_any_kind_comes_and_goes_within_an_epoch, 2, NEEDS_GPU)
{
    ints_t ints = ints_create(DYNAMIC, PAGEABLE, 1);
    CHECK_MPI(MPI_Win_lock_all(0, ints.win));
    for (int round = 0; round < 2 * KINDS; round++) {
        const buffer_t memory = buffer_create((round / 2 + rank) % KINDS, 64 * KIB);
        const buffer_t out = buffer_filled(DEVICE, memory.bytes, round + rank);
        const int bytes = (int)memory.bytes;
        CHECK_MPI(MPI_Win_attach(ints.win, memory.at, bytes));
        CHECK_MPI(MPI_Put(out.at, bytes, MPI_BYTE, RIGHT, address_on_right(memory), bytes, MPI_BYTE,
                          ints.win));
        CHECK_MPI(MPI_Win_flush(RIGHT, ints.win));
        CHECK_MPI(MPI_Barrier(MPI_COMM_WORLD));
        CHECK_MPI(MPI_Win_detach(ints.win, memory.at));
        CHECK_PATTERN(memory, round + LEFT);
        buffer_destroy(memory);
    }
    CHECK_MPI(MPI_Win_unlock_all(ints.win));
    ints_free(&ints);
}

TEST(one_sided, a_type_may_span_attached_allocations, 2, NEEDS_GPU)
{
    ints_t ints = ints_create(DYNAMIC, DEVICE, 1);
    const buffer_t other = int_on(DEVICE, 0);
    int got[2] = {0};
    MPI_Datatype both = MPI_DATATYPE_NULL;
    CHECK_MPI(MPI_Win_attach(ints.win, other.at, sizeof(int)));
    MPI_Type_create_hindexed_block(2, 1, (MPI_Aint[]){address_on_right(other), ints.bases[RIGHT]},
                                   MPI_INT, &both);
    MPI_Type_commit(&both);
    const int out[2] = {rank + 1, rank + 2};
    CHECK_MPI(MPI_Win_fence(0, ints.win));
    CHECK_MPI(MPI_Put(out, 2, MPI_INT, RIGHT, 0, 1, both, ints.win));
    CHECK_MPI(MPI_Win_fence(0, ints.win));
    CHECK_MPI(MPI_Get(got, 2, MPI_INT, RIGHT, 0, 1, both, ints.win));
    CHECK_MPI(MPI_Win_fence(0, ints.win));
    CHECK(int_in(other, 0) == LEFT + 1 && int_in(ints.memory, 0) == LEFT + 2);
    CHECK(got[0] == out[0] && got[1] == out[1]);
    CHECK_CLASS(MPI_Win_attach(ints.win, other.at, sizeof(int)), MPI_ERR_RMA_ATTACH);
    MPI_Type_free(&both);
    ints_free(&ints);
}

TEST(one_sided, a_run_may_cross_attached_ranges_but_no_gap, 2, NEEDS_GPU)
{
    ints_t ints = ints_create(DYNAMIC, PAGEABLE, 1);
    const buffer_t memory = buffer_filled(DEVICE, 4 * KIB, rank);
    const buffer_t in = buffer_create(DEVICE, 4 * KIB);
    const size_t attached[] = {1, 3, 0};
    for (size_t i = 0; i < COUNT_OF(attached); i++)
        CHECK_MPI(MPI_Win_attach(ints.win, memory.at + attached[i] * KIB, KIB));
    const MPI_Aint at = address_on_right(memory);
    CHECK_MPI(MPI_Win_lock(MPI_LOCK_SHARED, RIGHT, 0, ints.win));
    CHECK_CLASS(MPI_Get(in.at, 4 * KIB, MPI_BYTE, RIGHT, at, 4 * KIB, MPI_BYTE, ints.win),
                MPI_ERR_RMA_RANGE);
    CHECK_MPI(MPI_Get(in.at, 2 * KIB, MPI_BYTE, RIGHT, at, 2 * KIB, MPI_BYTE, ints.win));
    CHECK_MPI(MPI_Win_unlock(RIGHT, ints.win));
    CHECK_PATTERN(slice(in, 0, 2 * KIB), RIGHT);
    ints_free(&ints);
}

static _Atomic int dynamic_windows_made;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
weir_status_t __real_weir_ext_window_create_dynamic(weir_comm_t *comm, weir_window_t **window);
weir_status_t __wrap_weir_ext_window_create_dynamic(weir_comm_t *comm, weir_window_t **window);

weir_status_t __wrap_weir_ext_window_create_dynamic(weir_comm_t *comm, weir_window_t **window)
{
    dynamic_windows_made++;
    return __real_weir_ext_window_create_dynamic(comm, window);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* Only the last rank has GPU memory, in the third window. */
TEST(one_sided, a_dynamic_window_reuses_what_one_without_gpu_memory_has_left, 2, NEEDS_GPU)
{
    MPI_Group sides[] = {group_of(LEFT), group_of(RIGHT)};
    for (int round = 0; round < 4; round++) {
        const int before = dynamic_windows_made;
        ints_t ints = ints_create(DYNAMIC, round == 2 && rank == ranks - 1 ? DEVICE : PAGEABLE, 2);
        CHECK(round == 0 || dynamic_windows_made - before == (round == 3));
        CHECK_MPI(MPI_Win_post(sides[0], 0, ints.win));
        CHECK_MPI(MPI_Win_start(sides[1], 0, ints.win));
        CHECK_MPI(
            MPI_Put(&rank, 1, MPI_INT, RIGHT, ints_at(&ints, RIGHT, 0), 1, MPI_INT, ints.win));
        CHECK_MPI(MPI_Win_complete(ints.win));
        CHECK_MPI(MPI_Win_wait(ints.win));
        CHECK_MPI(MPI_Win_fence(0, ints.win));
        CHECK_MPI(
            MPI_Put(&round, 1, MPI_INT, RIGHT, ints_at(&ints, RIGHT, 1), 1, MPI_INT, ints.win));
        CHECK_MPI(MPI_Win_fence(0, ints.win));
        CHECK(int_in(ints.memory, 0) == LEFT && int_in(ints.memory, 1) == round);
        ints_free(&ints);
    }
    MPI_Group_free(&sides[0]);
    MPI_Group_free(&sides[1]);
}

/* MPI_Finalize is the check: MPICH on UCX aborts if a window that has memory is left. */
TEST(left_window, a_dynamic_window_need_not_be_freed, 2, 0)
{
    MPI_Win win = MPI_WIN_NULL;
    CHECK_MPI(MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win));
}

/* Attributes and errors ------------------------------------------------------------------------ */

static void *attribute_of(MPI_Win win, int key)
{
    void *value = NULL;
    int is_found = 0;
    CHECK_MPI(MPI_Win_get_attr(win, key, &value, &is_found));
    CHECK(is_found);
    return value;
}

static int free_memory(MPI_Win win, int key, void *memory, void *is_freed)
{
    (void)key;
    CHECK(attribute_of(win, MPI_WIN_BASE) == ((buffer_t *)memory)->at);
    buffer_destroy(*(buffer_t *)memory);
    *(bool *)is_freed = true;
    return MPI_SUCCESS;
}

TEST(one_sided, attributes_describe_the_gpu_memory_and_may_free_it, 2, NEEDS_GPU)
{
    buffer_t memory = buffer_create(DEVICE, MIB);
    MPI_Win win = MPI_WIN_NULL;
    int key = MPI_KEYVAL_INVALID;
    bool is_freed = false;
    CHECK_MPI(MPI_Win_create(memory.at, MIB - rank, 8, MPI_INFO_NULL, MPI_COMM_WORLD, &win));
    CHECK(attribute_of(win, MPI_WIN_BASE) == memory.at);
    CHECK_EQUAL(*(MPI_Aint *)attribute_of(win, MPI_WIN_SIZE), MIB - rank);
    CHECK_EQUAL(*(int *)attribute_of(win, MPI_WIN_DISP_UNIT), 8);
    CHECK_EQUAL(*(int *)attribute_of(win, MPI_WIN_CREATE_FLAVOR), MPI_WIN_FLAVOR_CREATE);
    MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, free_memory, &key, &is_freed);
    MPI_Win_set_attr(win, key, &memory);
    CHECK_MPI(MPI_Win_fence(0, win));
    CHECK_MPI(MPI_Put(&rank, 1, MPI_INT, RIGHT, 0, 1, MPI_INT, win));
    CHECK_MPI(MPI_Win_fence(0, win));
    CHECK_MPI(MPI_Win_free(&win));
    CHECK(is_freed);
    MPI_Win_free_keyval(&key);
}

static int handler_calls;

static void count_error(MPI_Win *win, int *error, ...)
{
    (void)win;
    (void)error;
    handler_calls++;
}

#define CHECK_HANDLED(call, expected)                                                              \
    (handler_calls = 0, CHECK_CLASS(call, expected), CHECK_EQUAL(handler_calls, 1))

TEST(one_sided, errors_reach_the_windows_handler_and_change_nothing, 2, NEEDS_GPU)
{
    ints_t ints = ints_create(CREATED, DEVICE, 4);
    MPI_Win win = ints.win;
    char *data = buffer_filled(DEVICE, 64, 1).at;
    MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
    MPI_Win_create_errhandler(count_error, &handler);
    MPI_Win_set_errhandler(win, handler);
    MPI_Errhandler_free(&handler);
    CHECK_HANDLED(MPI_Put(data, 1, MPI_INT, RIGHT, 0, 1, MPI_INT, win), MPI_ERR_RMA_SYNC);
    CHECK_MPI(MPI_Win_lock_all(0, win));
    CHECK_HANDLED(MPI_Put(data, 2, MPI_INT, RIGHT, 3, 2, MPI_INT, win), MPI_ERR_RMA_RANGE);
    CHECK_HANDLED(MPI_Get(data, 1, MPI_INT, RIGHT, INT64_MAX, 1, MPI_INT, win), MPI_ERR_RMA_RANGE);
    CHECK_HANDLED(MPI_Get(data, 1, MPI_INT, RIGHT, -1, 1, MPI_INT, win), MPI_ERR_DISP);
    CHECK_HANDLED(MPI_Put(data, 2, MPI_INT, RIGHT, 0, 1, MPI_INT, win), MPI_ERR_TRUNCATE);
    CHECK_HANDLED(MPI_Get(data, 1, MPI_INT, RIGHT, 0, 2, MPI_INT, win), MPI_ERR_TRUNCATE);
    CHECK_HANDLED(MPI_Put(data, 1, MPI_INT, RIGHT, 0, -1, MPI_INT, win), MPI_ERR_COUNT);
    CHECK_HANDLED(MPI_Put(data, 1, MPI_INT, RIGHT, 0, 1, MPI_DATATYPE_NULL, win), MPI_ERR_TYPE);
    CHECK_HANDLED(MPI_Accumulate(data, 1, MPI_INT, RIGHT, 0, 1, MPI_INT, MPI_NO_OP, win),
                  MPI_ERR_OP);
    CHECK_HANDLED(MPI_Accumulate(data, 1, MPI_FLOAT, RIGHT, 0, 1, MPI_FLOAT, MPI_BAND, win),
                  MPI_ERR_OP);
    CHECK_HANDLED(MPI_Win_free(&win), MPI_ERR_RMA_SYNC);
    CHECK_MPI(MPI_Win_unlock_all(win));
    ints_free(&ints);
    for (size_t i = 0; i < 4; i++)
        CHECK_EQUAL(int_in(ints.memory, i), 0);
}

TEST(one_sided, a_window_past_one_ranks_allocation_fails_on_all, 2, NEEDS_GPU)
{
    MPI_Comm comm = comm_create(MATCHED_BY_WEIR);
    MPI_Win win = MPI_WIN_NULL;
    const buffer_t memory = buffer_create(DEVICE, 2 * MIB);
    CHECK(MPI_Win_create(memory.at, rank ? MIB : 3 * MIB, 1, MPI_INFO_NULL, comm, &win) !=
          MPI_SUCCESS);
    CHECK(win == MPI_WIN_NULL);
    MPI_Comm_free(&comm);
}
