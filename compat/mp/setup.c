/* The start and the end, and what lasts between them: peers, registrations and windows. */
#include "library.h"

#include <stdlib.h>

struct mp_library mp_library;

static weir_status_t query(mp_param_t param, int *value)
{
    REQUIRE(value);
    if (param != MP_PARAM_VERSION)
        return refuse("param is %d, not MP_PARAM_VERSION", param);
    *value = MP_API_VERSION;
    return WEIR_OK;
}

int mp_query_param(mp_param_t param, int *value)
{
    return RESULT(query(param, value));
}

weir_status_t check_initialised(void)
{
    return mp_library.comm ? WEIR_OK : weir_fail(WEIR_ERR_STATE, "mp_init has not been called");
}

/* Peers ---------------------------------------------------------------------------------------- */

weir_status_t check_peer(int peer)
{
    if (peer < 0 || peer >= mp_library.size || !mp_library.is_connected[peer])
        return refuse("rank %d is not among the peers that were given to mp_init", peer);
    return WEIR_OK;
}

static weir_status_t connect_peers(const int *peers, int count)
{
    if (count < 0)
        return refuse("count is %d", count);
    if (count)
        REQUIRE(peers);
    mp_library.is_connected = calloc((size_t)mp_library.size, sizeof(bool));
    if (!mp_library.is_connected)
        return weir_fail_memory("the peers");
    for (int i = 0; i < count; i++) {
        if (peers[i] < 0 || peers[i] >= mp_library.size)
            return refuse("peers[%d] is %d, but the communicator has %d ranks", i, peers[i],
                          mp_library.size);
        mp_library.is_connected[peers[i]] = true;
    }
    return WEIR_OK;
}

/* Without a GPU, the CPU's calls still work. With one, no stream call pays for its first use. */
static weir_status_t open_queues(void)
{
    weir_stream_t *stream = NULL;
    if (weir_ext_sees_gpu() && stream_for(NULL, &stream) != WEIR_OK)
        weir_log(WEIR_LOG_INFO, "mp_init: no GPU can be used: %s", weir_last_error());
    return queues_open(mp_library.comm, stream);
}

static void end_window(void *window)
{
    log_failure("mp_finalize", weir_window_destroy(*(weir_window_t **)window));
}

static void end_request(void *request)
{
    free(((request_t *)request)->work.vector);
}

static weir_status_t finalize(void)
{
    WEIR_TRY(check_initialised());
    queues_close();
    handles_clear(&mp_library.requests, end_request);
    handles_clear(&mp_library.windows, end_window);
    handles_clear(&mp_library.registrations, NULL);
    free(mp_library.is_connected);
    weir_comm_t *comm = mp_library.comm;
    mp_library = (struct mp_library){0};
    return weir_comm_destroy(comm);
}

static weir_status_t agree(MPI_Comm comm, weir_status_t status)
{
    int rank = 0;
    PMPI_Comm_rank(comm, &rank);
    int first_failed = status == WEIR_OK ? mp_library.size : rank;
    PMPI_Allreduce(MPI_IN_PLACE, &first_failed, 1, MPI_INT, MPI_MIN, comm);
    if (status == WEIR_OK && first_failed < mp_library.size)
        return weir_fail(WEIR_ERR_ABORTED, "it failed on rank %d", first_failed);
    return status;
}

int mp_init(MPI_Comm comm, int *peers, int count, int flags, int gpu_id)
{
    (void)flags;
    (void)gpu_id;
    if (mp_library.comm)
        return RESULT(weir_fail(WEIR_ERR_STATE, "it has been called already"));
    const weir_options_t options = {.size = sizeof options, .name = "libmp"};
    if (log_failure(__func__, weir_comm_create(comm, &options, &mp_library.comm)))
        return MP_FAILURE;
    weir_comm_size(mp_library.comm, &mp_library.size);
    weir_status_t status = connect_peers(peers, count);
    if (status == WEIR_OK)
        status = open_queues();
    if (!log_failure(__func__, agree(comm, status)))
        return MP_SUCCESS;
    weir_comm_abort(mp_library.comm);
    finalize();
    return MP_FAILURE;
}

void mp_finalize(void)
{
    log_failure(__func__, finalize());
}

/* Registrations: Weir needs none, so they only serve to check buffers. ------------------------- */

/* Locating GPU memory also makes cudaMemset and cudaMemcpy block on it, as programs expect. */
static weir_status_t register_range(void *addr, size_t length, mp_reg_t *reg)
{
    WEIR_TRY(check_initialised());
    REQUIRE(reg);
    WEIR_TRY(weir_ext_locate("registering", addr, length, &(weir_memory_t){0}));
    void *handle = NULL;
    void *range = NULL;
    WEIR_TRY(handle_create(&mp_library.registrations, sizeof(struct iovec), &handle, &range));
    *(struct iovec *)range = (struct iovec){addr, length};
    *reg = handle;
    return WEIR_OK;
}

int mp_register(void *addr, size_t length, mp_reg_t *reg)
{
    return RESULT(register_range(addr, length, reg));
}

static weir_status_t find_range(const mp_reg_t *reg, const struct iovec **range)
{
    *range = reg ? handle_find(&mp_library.registrations, *reg) : NULL;
    return *range ? WEIR_OK : refuse("the buffer is not registered, or no longer");
}

int mp_deregister(mp_reg_t *reg)
{
    const weir_status_t status = find_range(reg, &(const struct iovec *){0});
    if (status == WEIR_OK)
        handle_destroy(&mp_library.registrations, *reg);
    return RESULT(status);
}

weir_status_t check_registered(const struct iovec *block, const mp_reg_t *reg)
{
    const struct iovec *range = NULL;
    WEIR_TRY(find_range(reg, &range));
    const uintptr_t offset = (uintptr_t)block->iov_base - (uintptr_t)range->iov_base;
    if (offset > range->iov_len || block->iov_len > range->iov_len - offset)
        return refuse("%zu bytes at %p lie outside the registration, of %zu bytes at %p",
                      block->iov_len, block->iov_base, range->iov_len, range->iov_base);
    return WEIR_OK;
}

/* Windows -------------------------------------------------------------------------------------- */

/* Weir checks the arguments, so that all ranks fail together. */
static weir_status_t create_window(void *addr, size_t size, mp_window_t *window)
{
    WEIR_TRY(check_initialised());
    void *handle = NULL;
    void *object = NULL;
    WEIR_TRY(handle_create(&mp_library.windows, sizeof(weir_window_t *), &handle, &object));
    weir_ext_locate("a window", addr, size, &(weir_memory_t){0}); /* as for a registration */
    const weir_status_t status =
        weir_window_create(addr, size, mp_library.comm, window ? object : NULL);
    if (status == WEIR_OK && window)
        *window = handle;
    else
        handle_destroy(&mp_library.windows, handle);
    return status;
}

int mp_window_create(void *addr, size_t size, mp_window_t *window)
{
    return RESULT(create_window(addr, size, window));
}

weir_status_t find_window(const mp_window_t *handle, weir_window_t **window)
{
    weir_window_t **found = handle ? handle_find(&mp_library.windows, *handle) : NULL;
    if (!found)
        return refuse("the window has not been created, or has been destroyed");
    *window = *found;
    return WEIR_OK;
}

int mp_window_destroy(mp_window_t *window)
{
    weir_window_t *found = NULL;
    weir_status_t status = find_window(window, &found);
    if (status == WEIR_OK) {
        handle_destroy(&mp_library.windows, *window);
        queues_await_window(found);
        status = weir_window_destroy(found);
    }
    return RESULT(status);
}
