#include "harness/virtual_gpus.h"

#include "base/list.h"
#include "base/sizes.h"
#include "mem/ipc.h"

#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { RANK_AT = WEIR_UUID_BYTES - sizeof(int) }; /* in a UUID */

static const weir_device_ops_t *real;
static weir_device_ops_t device_ops;
static bool is_one_card;

bool links_are(const char *name)
{
    const char *links = getenv("TEST_LINKS");
    return links && strcmp(links, name) == 0;
}

static bool are_virtual(void)
{
    return getenv("TEST_LINKS") && !links_are("same");
}

static int count_ranks(void)
{
    int size = 0;
    PMPI_Comm_size(MPI_COMM_WORLD, &size);
    return size;
}

weir_gpu_link_t virtual_link(int from, int to)
{
    if (!are_virtual())
        return WEIR_GPU_LINK_SAME;
    if (links_are("nvlink") || (links_are("bridges") && from / 2 == to / 2) ||
        (links_are("islands") && 2 * from / count_ranks() == 2 * to / count_ranks()) ||
        (links_are("one-way") && from <= to))
        return WEIR_GPU_LINK_NVLINK;
    if (links_are("pcie") || links_are("bridges") || links_are("broken"))
        return WEIR_GPU_LINK_PCIE;
    return WEIR_GPU_LINK_NONE;
}

static int rank_of(const unsigned char *uuid)
{
    int rank = 0;
    memcpy(&rank, uuid + RANK_AT, sizeof rank);
    return rank;
}

static weir_gpu_link_t link_to(weir_device_t *device, const unsigned char *uuid)
{
    if (memcmp(device->uuid, uuid, WEIR_UUID_BYTES) == 0)
        return WEIR_GPU_LINK_SAME;
    const weir_gpu_link_t link = virtual_link(rank_of(device->uuid), rank_of(uuid));
    if (link == WEIR_GPU_LINK_NONE)
        weir_describe_failure("the driver allows no peer access between the virtual GPUs");
    return link;
}

static bool has_atomics_to(weir_device_t *device, const unsigned char *uuid)
{
    return link_to(device, uuid) >= WEIR_GPU_LINK_NVLINK;
}

/* A real card keeps its MPS and its sharers, or the ranks' grids would fill it. */
static weir_status_t adopt(weir_device_t *device)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&mutex);
    if (device->ops != &device_ops) {
        int rank = 0;
        PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
        memcpy(device->uuid + RANK_AT, &rank, sizeof rank);
        device->ops = &device_ops;
        device->runs_processes_together &= is_one_card;
        device->least_sharers = is_one_card ? (unsigned)count_ranks() : 0;
    }
    pthread_mutex_unlock(&mutex);
    return WEIR_OK;
}

static weir_status_t find(const weir_memory_t *memory, weir_device_t **device)
{
    WEIR_TRY(real->find(memory, device));
    return adopt(*device);
}

static weir_status_t wrap_queue(void *handle, weir_queue_t *queue)
{
    WEIR_TRY(real->wrap_queue(handle, queue));
    return adopt(queue->device);
}

/* A handle is opaque, but Weir keeps each in an rkey, which names the GPU. */
static weir_status_t ipc_open(weir_device_t *device, const weir_ipc_handle_t *handle,
                              uint64_t *address)
{
    const weir_rkey_t *rkey = weir_container_of(handle, weir_rkey_t, handle);
    if (link_to(device, rkey->uuid) == WEIR_GPU_LINK_NONE)
        return weir_fail(WEIR_ERR_CUDA,
                         "cuIpcOpenMemHandle: peer access is not supported between these two "
                         "devices (CUDA error 217)");
    return real->ipc_open(device, handle, address);
}

static void check_setting(void)
{
    static const char *const names[] = {"nvlink", "pcie", "bridges", "islands", "one-way", "none"};
    bool is_known = links_are("broken") && !is_one_card;
    for (size_t i = 0; i < WEIR_COUNT_OF(names); i++)
        is_known |= links_are(names[i]);
    if (is_known)
        return;
    fprintf(stderr,
            "TEST_LINKS is %s, not same, nvlink, pcie, bridges, islands, one-way, none or, on the "
            "simulated GPU, broken\n",
            getenv("TEST_LINKS"));
    _exit(EXIT_FAILURE);
}

const weir_device_ops_t *virtual_gpus_over(const weir_device_ops_t *ops)
{
    if (!ops || !are_virtual())
        return ops;
    check_setting();
    real = ops;
    device_ops = *real;
    device_ops.find = find;
    device_ops.wrap_queue = wrap_queue;
    device_ops.link_to = link_to;
    device_ops.has_atomics_to = has_atomics_to;
    device_ops.ipc_open = ipc_open;
    return &device_ops;
}

const weir_device_ops_t *virtual_gpus_over_cuda(void)
{
    is_one_card = true;
    return virtual_gpus_over(weir_cuda_ops());
}
