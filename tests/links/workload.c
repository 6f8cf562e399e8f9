#include "links/workload.h"

#include "ext/ext.h"

#include <unistd.h>

enum { FIRST_ROUNDS = 2, LATE_MICROSECONDS = 1000, SIGNAL_BYTES = 64 };

static uint64_t seed_of(const traffic_t *traffic, int sender)
{
    return (uint64_t)traffic->round * ranks + sender;
}

static void relay(const traffic_t *traffic)
{
    const buffer_t out = traffic->out;
    const buffer_t in = traffic->in;
    const bool is_first = rank == traffic->round % ranks;
    if (is_first)
        CHECK_OK(weir_send(out.at, out.bytes, RIGHT, 0, world, traffic->stream.weir));
    CHECK_OK(weir_recv(in.at, in.bytes, LEFT, 0, world, traffic->stream.weir, NULL));
    if (!is_first)
        CHECK_OK(weir_send(out.at, out.bytes, RIGHT, 0, world, traffic->stream.weir));
}

static void put(const traffic_t *traffic)
{
    const size_t size = sizeof(weir_access_t);
    const size_t bytes = traffic->out.bytes;
    const uint64_t value = (uint64_t)traffic->round + 1;
    const weir_access_t accesses[] = {
        {size, WEIR_PUT, RIGHT, SIGNAL_BYTES, bytes, .buf = traffic->out.at},
        {size, WEIR_SIGNAL, RIGHT, 0, sizeof value, .value = value},
        {size, WEIR_WAIT, rank, 0, sizeof value, .value = value, .compare = WEIR_EQ},
        {size, WEIR_GET, rank, SIGNAL_BYTES, bytes, .buf = traffic->in.at}};
    CHECK_OK(
        weir_window_batch(COUNT_OF(accesses), accesses, traffic->window, traffic->stream.weir));
}

static void pack(const traffic_t *traffic)
{
    const buffer_t out = traffic->out;
    const kind_t kind = traffic->workload.odd;
    weir_typemap_t typemap = {.base = out.at,
                              .root = {.stride = 64, .count = out.bytes / 64, .size = 64},
                              .alignment = 64};
    weir_scratch_t *packed = NULL;
    CHECK_OK(weir_ext_classify(__func__, "out", out.at, out.bytes, &typemap.memory));
    CHECK_OK(weir_ext_scratch_take(&typemap.memory, kind == DEVICE, out.bytes, &packed));
    CHECK_OK(weir_ext_pack(&typemap, packed, out.bytes, false));
    CHECK_PATTERN(((buffer_t){packed->at, out.bytes, kind}), seed_of(traffic, rank));
    weir_ext_scratch_release(packed);
}

static void exchange(const traffic_t *traffic)
{
    const buffer_t out = traffic->out;
    const buffer_t in = traffic->in;
    weir_stream_t *stream = traffic->stream.weir;
    weir_request_t *requests[2];
    CHECK_OK(weir_irecv(in.at, in.bytes, LEFT, 0, world, stream, &requests[0]));
    CHECK_OK(weir_isend(out.at, out.bytes, RIGHT, 0, world, stream, &requests[1]));
    CHECK_OK(weir_wait(2, requests, traffic->workload.is_for_cpu ? WEIR_NOW : stream, NULL));
}

static void enqueue(const traffic_t *traffic)
{
    const pattern_t pattern = traffic->workload.pattern;
    if (pattern == RELAY)
        relay(traffic);
    else if (pattern == EXCHANGE)
        exchange(traffic);
    else if (pattern == PLAN)
        CHECK_OK(weir_plan_run(traffic->plan, traffic->stream.weir));
    else
        put(traffic);
}

void traffic_round(traffic_t *traffic)
{
    const workload_t *workload = &traffic->workload;
    test_context("pattern %d, %zu bytes of %s and %s memory, %s", workload->pattern,
                 workload->bytes, kind_names[workload->even], kind_names[workload->odd],
                 mode_names[workload->mode]);
    buffer_fill(traffic->out, seed_of(traffic, rank));
    barrier();
    if (rank == traffic->round % ranks)
        usleep(LATE_MICROSECONDS);
    if (workload->pattern == COLLECTIVE) {
        run_case(&traffic->shop,
                 (case_t){.kind = workload->collective,
                          .bytes = workload->bytes,
                          .root = traffic->round / ranks % ranks,
                          .type = WEIR_U64,
                          .op = WEIR_SUM,
                          .seed = seed_of(traffic, 0)},
                 traffic->stream);
    } else if (workload->pattern == PACK) {
        pack(traffic);
    } else {
        enqueue(traffic);
        if (workload->pattern != EXCHANGE || !workload->is_for_cpu)
            CHECK_OK(weir_stream_sync(traffic->stream.weir));
        CHECK_PATTERN(traffic->in, seed_of(traffic, LEFT));
    }
    traffic->round++;
}

static void create_window(traffic_t *traffic, kind_t kind)
{
    static const uint64_t zero;
    traffic->exposed = buffer_create(kind, SIGNAL_BYTES + traffic->workload.bytes);
    buffer_write(slice(traffic->exposed, 0, sizeof zero), &zero);
    CHECK_OK(
        weir_window_create(traffic->exposed.at, traffic->exposed.bytes, world, &traffic->window));
}

traffic_t traffic_begin(workload_t workload)
{
    const kind_t kind = rank % 2 && workload.pattern != PACK ? workload.odd : workload.even;
    const kind_t result_kind = workload.is_for_cpu ? PINNED : kind;
    traffic_t traffic = {workload, .stream = stream_create(workload.mode)};
    if (workload.pattern == COLLECTIVE) {
        traffic.shop = workshop_create(kind, result_kind, workload.bytes);
    } else {
        traffic.out = buffer_create(kind, workload.bytes);
        traffic.in = buffer_create(result_kind, workload.bytes);
    }
    const buffer_t *used = workload.pattern == COLLECTIVE
                               ? traffic.shop.buffers
                               : (const buffer_t[]){traffic.out, traffic.in};
    for (int i = 0; workload.is_registered && i < 2; i++)
        CHECK_OK(weir_register(used[i].at, used[i].bytes, world, &traffic.regions[i]));
    if (workload.pattern == PLAN)
        traffic.plan = plan_shift(traffic.out, traffic.in);
    if (workload.pattern == PUT)
        create_window(&traffic, kind);
    while (traffic.round < FIRST_ROUNDS)
        traffic_round(&traffic);
    return traffic;
}

void traffic_end(const traffic_t *traffic)
{
    barrier();
    if (traffic->plan)
        CHECK_OK(weir_plan_destroy(traffic->plan));
    if (traffic->window)
        CHECK_OK(weir_window_destroy(traffic->window));
    for (int i = 0; i < 2 && traffic->regions[i]; i++)
        CHECK_OK(weir_deregister(traffic->regions[i]));
    if (traffic->workload.pattern == COLLECTIVE)
        workshop_destroy(&traffic->shop);
    rig_release_all();
}
