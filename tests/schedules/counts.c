/* The model's messages and bytes are those of real runs. Run split into nodes. */
#include "coll/inspect.h"
#include "comm/child.h"
#include "schedules/model.h"

#include <stdlib.h>

#define WRAP(type, name, ...)                                                                      \
    type real_##name(__VA_ARGS__) __asm__("__real_" #name);                                        \
    type fake_##name(__VA_ARGS__) __asm__("__wrap_" #name);                                        \
    type fake_##name(__VA_ARGS__)

/* The progress lock guards the first two. */
static traffic_t sent[2]; /* to other nodes, and in this one */
static bool counts_active_messages;
static weir_algorithm_t forced;
static uint64_t collectives, gathered;
static int key = MPI_KEYVAL_INVALID;

static void count(const weir_comm_t *comm, int to, size_t bytes)
{
    traffic_t *traffic = &sent[weir_peer_is_local(weir_comm_peer(comm, to))];
    traffic->messages++;
    traffic->bytes += bytes;
}

WRAP(weir_status_t, weir_internal_msg_post, weir_comm_t *comm, const weir_internal_msg_t *msg,
     weir_request_t **request)
{
    if (msg->sends)
        count(comm, msg->peer, msg->bytes);
    return real_weir_internal_msg_post(comm, msg, request);
}

WRAP(void, weir_child_send, const weir_comm_child_t *child, int to, const void *text, size_t bytes)
{
    if (counts_active_messages)
        count(child->comm, to, bytes);
    real_weir_child_send(child, to, text, bytes);
}

/* The settings cannot force every collective. */
WRAP(weir_algorithm_t, weir_algorithm_forced, weir_collective_kind_t kind)
{
    return forced ? forced : real_weir_algorithm_forced(kind);
}

static void begin_counting(bool active_messages)
{
    weir_progress_lock();
    sent[0] = sent[1] = (traffic_t){0};
    counts_active_messages = active_messages;
    weir_progress_unlock();
}

static void check_sent(traffic_t local, traffic_t network)
{
    weir_progress_lock();
    const traffic_t in_node = sent[true];
    const traffic_t to_others = sent[false];
    weir_progress_unlock();
    CHECK_EQUAL(in_node.messages, local.messages);
    CHECK_EQUAL(in_node.bytes, local.bytes);
    CHECK_EQUAL(to_others.messages, network.messages);
    CHECK_EQUAL(to_others.bytes, network.bytes);
}

/* Collectives ---------------------------------------------------------------------------------- */

static void count_case(const workshop_t *shop, case_t test, stream_t stream)
{
    const weir_topo_t *topo = &world_team()->topo;
    weir_signature_t signature = weir_signature_for(test.kind, forced);
    signature.bytes = test.bytes;
    weir_schedule_t schedule = {topo, test.kind, weir_algorithm_select(&signature, topo),
                                rank, test.root, .rails = weir_rails_select(&signature, topo)};
    traffic_t local;
    traffic_t network;
    CHECK_OK(weir_schedule_build(&schedule));
    model_count(&schedule, &signature, &local, &network);
    free(schedule.steps);
    begin_counting(false);
    run_case(shop, test, stream);
    /* The model has no uneven blocks, and counts a write to a local GPU as a message's bytes. */
    if (!weir_is_uneven(signature.kind) && shop->buffers[0].kind == PAGEABLE)
        check_sent(local, network);
}

static void run_every_algorithm(kind_t memory, stream_t stream)
{
    const size_t large = 200 * KIB + 4;
    workshop_t shop = workshop_create(memory, memory, large);
    for (int kind = 0; kind < CASE_KINDS; kind++) {
        const int root = weir_has_root(kind) ? ranks / 2 : 0;
        for (const weir_algorithm_t *algorithm = model_algorithms(kind); (forced = *algorithm);
             algorithm++)
            for (int i = 0; i < 2; i++) {
                const size_t bytes = kind == WEIR_BARRIER ? 0 : i ? large : 20;
                count_case(
                    &shop,
                    (case_t){kind, bytes, root, WEIR_I32, WEIR_SUM, (forced + i) % 2, forced},
                    stream);
            }
    }
    workshop_destroy(&shop);
}

TEST(counts, every_algorithm_sends_what_the_model_says, 2, 0)
{
    run_every_algorithm(PAGEABLE, stream_create(NOW));
}

TEST(counts, padding_is_not_read_from_the_input, 2, 0)
{
    size_t *bytes = calloc(2 * (size_t)ranks, sizeof *bytes);
    const size_t *offsets = bytes + ranks;
    const buffer_t in = buffer_filled(PAGEABLE, 8, 1);
    const buffer_t out = buffer_create(PAGEABLE, 8);
    bytes[1] = 8;
    CHECK_OK(weir_allgatherv(rank == 1 ? in.at : NULL, out.at, bytes, offsets, world, WEIR_NOW));
    CHECK_PATTERN(out, 1);
    CHECK(world_team()->schedules[WEIR_ALLGATHERV].algorithm != WEIR_RING);
    free(bytes);
}

TEST(on_gpus, every_algorithm_is_right_on_gpu_memory, 2, NEEDS_GPU)
{
    run_every_algorithm(DEVICE, stream_create(DEVICE_STREAM));
}

/* Set-up --------------------------------------------------------------------------------------- */

static const machine_t machine = {.adapter = 1};

/* Copies of MPI_COMM_WORLD inherit the key, and the communicators of a node do not. */
static bool count_collective(MPI_Comm mpi)
{
    void *value = NULL;
    int is_whole_job = 0;
    if (key != MPI_KEYVAL_INVALID)
        MPI_Comm_get_attr(mpi, key, &value, &is_whole_job);
    collectives += is_whole_job != 0;
    return is_whole_job;
}

WRAP(int, PMPI_Allreduce, const void *own, void *all, int count, MPI_Datatype type, MPI_Op op,
     MPI_Comm mpi)
{
    count_collective(mpi);
    return real_PMPI_Allreduce(own, all, count, type, op, mpi);
}

WRAP(int, PMPI_Allgather, const void *own, int bytes, MPI_Datatype type, void *all, int each,
     MPI_Datatype all_type, MPI_Comm mpi)
{
    gathered += count_collective(mpi) ? (uint64_t)bytes * ranks : 0;
    return real_PMPI_Allgather(own, bytes, type, all, each, all_type, mpi);
}

WRAP(int, PMPI_Bcast, void *data, int count, MPI_Datatype type, int root, MPI_Comm mpi)
{
    count_collective(mpi);
    return real_PMPI_Bcast(data, count, type, root, mpi);
}

WRAP(int, PMPI_Comm_dup, MPI_Comm mpi, MPI_Comm *copy)
{
    count_collective(mpi);
    return real_PMPI_Comm_dup(mpi, copy);
}

WRAP(int, PMPI_Comm_split_type, MPI_Comm mpi, int type, int order, MPI_Info info, MPI_Comm *part)
{
    count_collective(mpi);
    return real_PMPI_Comm_split_type(mpi, type, order, info, part);
}

TEST(setup, a_communicator_takes_the_collectives_that_the_model_says, 2, NEEDS_FIRST_USE)
{
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_WORLD, key, NULL);
    for (int made = 0; made < 2; made++) {
        const setup_t expected = model_communicator(&machine, ranks, !made);
        weir_comm_t *comm = NULL;
        collectives = gathered = 0;
        CHECK_OK(weir_comm_create(MPI_COMM_WORLD, NULL, &comm));
        CHECK_EQUAL(collectives, expected.collectives);
        CHECK_EQUAL(gathered, expected.network.bytes);
        CHECK_OK(weir_comm_destroy(comm));
    }
}

/* The neighbours are three ranks away, so nodes may have up to three. */
TEST(setup, a_plan_sends_what_the_model_says, 7, 0)
{
    const int neighbours[] = {(rank + 3) % ranks, (rank + ranks - 3) % ranks};
    weir_transfer_t transfers[4];
    for (int i = 0; i < 4; i++)
        transfers[i] = transfer_of(i < 2 ? WEIR_SEND : WEIR_RECV, buffer_create(PAGEABLE, 8),
                                   neighbours[i % 2], 0);
    weir_plan_t *plan = NULL;
    begin_counting(true);
    CHECK_OK(weir_plan_create(COUNT_OF(transfers), transfers, world, &plan));
    const traffic_t expected = model_plan(&machine, ranks, 2).network;
    weir_progress_lock();
    const traffic_t all = {sent[0].messages + sent[1].messages, sent[0].bytes + sent[1].bytes};
    weir_progress_unlock();
    CHECK_EQUAL(all.messages, expected.messages);
    CHECK_EQUAL(all.bytes, expected.bytes);
    CHECK_OK(weir_plan_destroy(plan));
}
