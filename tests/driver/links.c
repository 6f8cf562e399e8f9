/* The link between two GPUs, and CUDA IPC over it. */
#include "comm/comm.h"
#include "driver/fixture.h"
#include "gpu/registry.h"

#include <stdio.h>
#include <stdlib.h>

static weir_gpu_link_t link_to(int ordinal, gpu_id_t peer)
{
    unsigned char uuid[WEIR_UUID_BYTES];
    weir_device_t *device = device_at(ordinal);
    const unsigned contexts = stand_in.contexts;
    stand_in_uuid(peer, uuid);
    weir_describe_failure("no cause");
    const weir_gpu_link_t link = device->ops->link_to(device, uuid);
    CHECK_EQUAL(stand_in.contexts, contexts);
    CHECK_EQUAL(device->ops->has_atomics_to(device, uuid), link >= WEIR_GPU_LINK_NVLINK);
    return link;
}

TEST(links, visible_gpus_have_their_links, 1, 0)
{
    CHECK_EQUAL(link_to(HOPPER_B, HOPPER_B), WEIR_GPU_LINK_SAME);
    CHECK_EQUAL(link_to(HOPPER_A, HOPPER_B), WEIR_GPU_LINK_NVLINK);
    CHECK_EQUAL(link_to(HOPPER_B, AMPERE), WEIR_GPU_LINK_PCIE);
    CHECK_EQUAL(link_to(HOPPER_B, TURING), WEIR_GPU_LINK_NONE);
    CHECK_ERROR_HAS("GPU-01112233-4455-6677-8899-aabbccddeeff cannot reach GPU-03112233");
    CHECK_ERROR_HAS("no peer access");
}

TEST(links, hidden_gpus_have_their_links, 1, 0)
{
    CHECK_EQUAL(link_to(HOPPER_A, HOPPER_C), WEIR_GPU_LINK_NVLINK);
    CHECK_EQUAL(link_to(HOPPER_A, AMPERE_B), WEIR_GPU_LINK_PCIE);
    CHECK_EQUAL(link_to(HOPPER_A, TURING_B), WEIR_GPU_LINK_NONE);
    CHECK_ERROR_HAS("no peer access");
    CHECK_EQUAL(link_to(HOPPER_A, IN_OTHER_CGROUP), WEIR_GPU_LINK_NONE);
    CHECK_ERROR_HAS("cgroup");
    CHECK_EQUAL(link_to(HOPPER_A, MIG_A), WEIR_GPU_LINK_NONE);
    CHECK_ERROR_HAS("MIG");
}

TEST(mig, only_one_gpu_instance_is_linked, 1, NEEDS_FIRST_USE)
{
    _Static_assert(MIG_A == 9, "the visible one");
    setenv("CUDA_VISIBLE_DEVICES", "9", 1);
    CHECK_EQUAL(link_to(0, MIG_A), WEIR_GPU_LINK_SAME);
    CHECK_EQUAL(link_to(0, MIG_A_SIBLING), WEIR_GPU_LINK_PCIE);
    CHECK_EQUAL(link_to(0, MIG_B), WEIR_GPU_LINK_NONE);
    CHECK_ERROR_HAS("MIG-09112233-4455-6677-8899-aabbccddeeff cannot reach MIG-0b112233");
    CHECK_EQUAL(link_to(0, HOPPER_A), WEIR_GPU_LINK_NONE);
}

TEST(no_nvml, what_cuda_does_not_deny_is_pcie, 1, NEEDS_FIRST_USE)
{
    stand_in.lacks_nvml = true;
    CHECK_EQUAL(link_to(HOPPER_A, HOPPER_A), WEIR_GPU_LINK_SAME);
    CHECK_EQUAL(link_to(HOPPER_A, HOPPER_B), WEIR_GPU_LINK_PCIE);
    CHECK_EQUAL(link_to(HOPPER_A, TURING_B), WEIR_GPU_LINK_PCIE);
    CHECK_EQUAL(link_to(HOPPER_A, TURING), WEIR_GPU_LINK_NONE);
    CHECK_ERROR_HAS("no peer access");
}

/* Returns the left neighbour's handle for memory with its pattern. */
static weir_ipc_handle_t swap_handles(int ordinal)
{
    weir_device_t *device = device_at(ordinal);
    void *memory = stand_in_allocate(BY_MALLOC, MIB);
    weir_ipc_handle_t handle = {0};
    cpu_fill(contents_of(memory, MIB), rank);
    stand_in_set_device(PASCAL);
    CHECK_OK(device->ops->ipc_export(device, (uintptr_t)memory, &handle));
    MPI_Sendrecv_replace(&handle, sizeof handle, MPI_BYTE, RIGHT, 0, LEFT, 0, MPI_COMM_WORLD,
                         MPI_STATUS_IGNORE);
    return handle;
}

TEST(ipc, a_peers_memory_is_mapped_in_the_right_context, 2, 0)
{
    weir_device_t *device = device_at(rank % 2);
    const weir_ipc_handle_t handle = swap_handles(rank % 2);
    const unsigned imports = stand_in.imports;
    CUcontext other = stand_in_set_device(TURING);
    uint64_t address = 0;
    CHECK_OK(device->ops->ipc_open(device, &handle, &address));
    CHECK_PATTERN(contents_of((void *)(uintptr_t)address, MIB), LEFT);
    device->ops->ipc_close(device, address);
    CHECK_EQUAL(stand_in.imports, imports);
    CHECK(stand_in_current_context() == other);
}

TEST(ipc, a_failed_open_names_its_cause, 2, 0)
{
    weir_device_t *near = device_at(AMPERE);
    weir_device_t *far = device_at(TURING);
    const weir_ipc_handle_t handle = swap_handles(HOPPER_A);
    CUcontext other = stand_in_set_device(HOPPER_B);
    uint64_t address = 0;
    CHECK_FAILS(far->ops->ipc_open(far, &handle, &address), WEIR_ERR_CUDA, "CUDA error 217");
    stand_in.ipc_open_result = CUDA_ERROR_OUT_OF_MEMORY;
    CHECK_FAILS(near->ops->ipc_open(near, &handle, &address), WEIR_ERR_NO_MEMORY,
                "cuIpcOpenMemHandle");
    stand_in.ipc_open_result = CUDA_SUCCESS;
    CHECK(stand_in_current_context() == other);
}

static const gpu_id_t gpu_of_rank[] = {HOPPER_B, HOPPER_A, AMPERE, TURING};

static weir_gpu_link_t tried_link(weir_gpu_t *gpu, int peer)
{
    unsigned char uuid[WEIR_UUID_BYTES];
    stand_in_uuid(gpu_of_rank[peer], uuid);
    return weir_gpu_link(gpu, weir_comm_peer(world, peer)->process, uuid);
}

/* Each rank sees its own GPU alone, as device 0. */
TEST(node, ranks_that_hide_their_gpus_find_their_links, 4, NEEDS_FIRST_USE | NEEDS_ONE_NODE)
{
    static const weir_gpu_link_t to_rank_0[] = {WEIR_GPU_LINK_SAME, WEIR_GPU_LINK_NVLINK,
                                                WEIR_GPU_LINK_PCIE, WEIR_GPU_LINK_NONE};
    char visible[8];
    snprintf(visible, sizeof visible, "%d", gpu_of_rank[rank]);
    setenv("CUDA_VISIBLE_DEVICES", visible, 1);
    create_world();
    const buffer_t out = {allocate_on(0, BY_MALLOC, MIB), MIB, DEVICE};
    const buffer_t in = {allocate_on(0, BY_POOL, MIB), MIB, DEVICE};
    weir_memory_t memory;
    weir_gpu_t *gpu = NULL;
    overhear_begin();
    CHECK_OK(weir_buffer_check("f", "buf", out.at, MIB, &memory));
    CHECK_OK(weir_gpu_of_memory_at_once(&memory, &gpu));
    barrier();
    CHECK_EQUAL(tried_link(gpu, 0), to_rank_0[rank]);
    cpu_fill(contents_of(out.at, MIB), rank);
    shift_right(out, in, 0, world, (stream_t){WEIR_NOW, NULL});
    const char *log = overhear_end();
    test_context("%s", log);
    CHECK_PATTERN(contents_of(in.at, MIB), LEFT);
    CHECK(rank != 1 || !*log);
    CHECK(rank != 3 || strstr(log, "the driver allows no peer access"));
}
