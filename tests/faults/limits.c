/* Past each limit of docs/api.md a call fails at once, and names it. errors.c has the GPU's
 * requests, and plans.c the size of a transfer. No test has the ranks for the collectives'. */
#include "comm/stream.h"
#include "faults/traffic.h"

#include <sys/resource.h>

TEST(limits, communicators_are_limited, 1, 0)
{
    enum { LIMIT = 16384 };
    static weir_comm_t *comms[LIMIT];
    for (int i = 1; i < LIMIT; i++) /* `world` is one */
        CHECK_OK(weir_comm_create(MPI_COMM_SELF, NULL, &comms[i]));
    CHECK_FAILS(weir_comm_create(MPI_COMM_SELF, NULL, &comms[0]), WEIR_ERR_LIMIT,
                "at most 16384 communicators");
    for (int i = 1; i < LIMIT; i++)
        CHECK_OK(weir_comm_destroy(comms[i]));
    CHECK_OK(weir_comm_create(MPI_COMM_SELF, NULL, &comms[0]));
    CHECK_OK(weir_comm_destroy(comms[0]));
}

TEST(host_limits, requests_on_host_streams_are_limited, 1, 0)
{
    enum { LIMIT = 253760 };
    weir_stream_t *stream = stream_create(HOST_STREAM).weir;
    weir_request_t *request = NULL;
    for (int i = 0; i < LIMIT; i++)
        CHECK_OK(weir_irecv(NULL, 0, rank, i, world, stream, &request));
    CHECK_FAILS(weir_irecv(NULL, 0, rank, 0, world, stream, &request), WEIR_ERR_LIMIT,
                "at most 253760 open requests on host streams");
    barrier();
    CHECK_OK(weir_comm_abort(world));
}

/* Run last, on the simulated GPU: copies of its device stand for further contexts, for good. */
TEST(context_limits, cuda_contexts_are_limited, 1, NEEDS_GPU)
{
    enum { LIMIT = 16 };
    static weir_device_t contexts[LIMIT];
    weir_gpu_t *gpu = stream_create(DEVICE_STREAM).weir->gpu;
    for (int i = 0; i < LIMIT; i++)
        contexts[i] = *gpu->device;
    for (int i = 1; i < LIMIT; i++)
        CHECK_OK(weir_gpu_open(&contexts[i], &gpu));
    CHECK_FAILS(weir_gpu_open(&contexts[0], &gpu), WEIR_ERR_LIMIT, "at most 16 CUDA contexts");
}

TEST(limits, the_systems_limit_on_descriptors_is_named, 1, 0)
{
    traffic_t traffic = traffic_create(PAGEABLE, KIB, stream_create(NOW));
    struct rlimit before;
    CHECK(getrlimit(RLIMIT_NOFILE, &before) == 0);
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, before.rlim_max}) == 0);
    const weir_status_t status = traffic_run(&traffic, PLAN);
    CHECK(setrlimit(RLIMIT_NOFILE, &before) == 0);
    CHECK_FAILS(status, WEIR_ERR_SYSTEM, "cannot create shared memory: Too many open files");
    CHECK_OK(traffic_run(&traffic, PLAN));
}
