/* libmpcomm, on libmp's public calls. A notice of readiness is a count put into a window. */
#include "common.h"

#include <comm.h>
#include <limits.h>
#include <string.h>

/* More than the launches that a stream holds, so the CPU cannot run a whole lap ahead. */
enum { DESC_SETS = 2048 };

/* libmp has logged the cause. */
#define TRY_MP(call)                                                                               \
    do {                                                                                           \
        if ((call) != MP_SUCCESS)                                                                  \
            return MP_FAILURE;                                                                     \
    } while (0)

#define TRY(status) TRY_MP(log_failure(__func__, status))

typedef struct {
    uint32_t sent, taken;
} notices_t;

/* Kernels and peers reach this. */
typedef struct {
    struct comm_dev_descs sets[DESC_SETS];
    uint32_t notices_from[];
} pinned_t;

static struct library {
    int rank, size;
    notices_t *notices;
    pinned_t *pinned; /* NULL outside comm_init and comm_finalize */
    mp_window_t window;
    unsigned current_set;
    mp_request_t *open; /* what the CPU has not awaited is among these */
    size_t open_count, open_room;
} library;

static weir_status_t check_initialised(void)
{
    return library.pinned ? WEIR_OK : weir_fail(WEIR_ERR_STATE, "comm_init has not been called");
}

static weir_status_t check_rank(int rank)
{
    WEIR_TRY(check_initialised());
    if (rank < 0 || rank >= library.size)
        return refuse("rank is %d, but the communicator has %d", rank, library.size);
    return WEIR_OK;
}

/* Set-up --------------------------------------------------------------------------------------- */

static int connect_all(MPI_Comm comm, int size, int gpu_id)
{
    int *peers = calloc((size_t)size, sizeof *peers);
    for (int rank = 0; peers && rank < size; rank++)
        peers[rank] = rank;
    const int result = mp_init(comm, peers, size, MP_INIT_DEFAULT, gpu_id);
    free(peers);
    return result;
}

static weir_status_t allocate_tables(void)
{
    weir_stream_t *stream = NULL;
    if (!weir_ext_sees_gpu() || stream_for(NULL, &stream) != WEIR_OK)
        stream = WEIR_NOW;
    library.notices = calloc((size_t)library.size, sizeof *library.notices);
    if (!library.notices)
        return weir_fail_memory("the notices");
    void *memory = NULL;
    WEIR_TRY(weir_shared_allocate(sizeof(pinned_t) + (size_t)library.size * sizeof(uint32_t),
                                  stream, &memory));
    library.pinned = memory;
    mp_private_name_notices(library.pinned->notices_from);
    return WEIR_OK;
}

int comm_init(MPI_Comm comm, int gpu_id)
{
    int size = 1;
    if (comm != MPI_COMM_NULL)
        PMPI_Comm_size(comm, &size);
    TRY_MP(connect_all(comm, size, gpu_id));
    library.size = size;
    PMPI_Comm_rank(comm, &library.rank);
    log_failure(__func__, allocate_tables());
    /* Without a table, this fails on all ranks. */
    if (mp_window_create(library.pinned ? library.pinned->notices_from : NULL,
                         (size_t)size * sizeof(uint32_t), &library.window) == MP_SUCCESS)
        return MP_SUCCESS;
    comm_finalize();
    return MP_FAILURE;
}

void comm_finalize(void)
{
    mp_finalize();
    weir_shared_free(library.pinned);
    free(library.notices);
    free(library.open);
    library = (struct library){0};
}

int comm_register(void *buf, size_t size, comm_reg_t *creg)
{
    return creg && *creg ? MP_SUCCESS : mp_register(buf, size, (mp_reg_t *)creg);
}

int comm_deregister(comm_reg_t *creg)
{
    if (creg && !*creg)
        return MP_SUCCESS;
    const int result = mp_deregister((mp_reg_t *)creg);
    if (creg)
        *creg = NULL;
    return result;
}

/* Open requests -------------------------------------------------------------------------------- */

static void forget_released(void)
{
    size_t kept = 0;
    for (size_t i = 0; i < library.open_count; i++)
        if (mp_private_is_request(library.open[i]))
            library.open[kept++] = library.open[i];
    library.open_count = kept;
}

static weir_status_t keep(const comm_request_t *creq)
{
    REQUIRE(creq);
    if (library.open_count == library.open_room)
        forget_released();
    WEIR_TRY(
        make_room(&library.open, &library.open_room, library.open_count, sizeof(mp_request_t)));
    library.open[library.open_count++] = (mp_request_t)*creq;
    return WEIR_OK;
}

static weir_status_t check_list(int count, const comm_request_t *creqs)
{
    if (count < 0)
        return refuse("count is %d", count);
    if (count)
        REQUIRE(creqs);
    return WEIR_OK;
}

int comm_wait_all(int count, comm_request_t *creqs)
{
    TRY(check_list(count, creqs));
    TRY_MP(mp_wait_all((uint32_t)count, (mp_request_t *)creqs));
    for (int i = 0; i < count; i++)
        creqs[i] = NULL;
    return MP_SUCCESS;
}

int comm_wait(comm_request_t *creq)
{
    return comm_wait_all(1, creq);
}

int comm_wait_all_on_stream(int count, comm_request_t *creqs, comm_stream_t stream)
{
    TRY(check_list(count, creqs));
    TRY_MP(mp_wait_all_on_stream((uint32_t)count, (mp_request_t *)creqs, stream));
    for (int i = 0; i < count; i++)
        creqs[i] = NULL;
    return MP_SUCCESS;
}

/* Programs call it whether or not they use the library. */
int comm_flush(void)
{
    forget_released();
    return library.open_count ? mp_wait_all((uint32_t)library.open_count, library.open)
                              : MP_SUCCESS;
}

int comm_progress(void)
{
    forget_released();
    return library.pinned ? mp_progress_all((uint32_t)library.open_count, library.open) : 0;
}

/* Notices -------------------------------------------------------------------------------------- */

int comm_send_ready(int rank, comm_request_t *creq)
{
    TRY(check_rank(rank));
    uint32_t count = library.notices[rank].sent + 1;
    TRY_MP(mp_iput(&count, sizeof count, NULL, rank, library.rank * sizeof count, &library.window,
                   (mp_request_t *)creq, MP_PUT_INLINE | MP_PUT_NOWAIT));
    library.notices[rank].sent = count;
    return MP_SUCCESS;
}

int comm_send_ready_on_stream(int rank, comm_request_t *creq, comm_stream_t stream)
{
    TRY(check_rank(rank));
    uint32_t count = library.notices[rank].sent + 1;
    TRY_MP(mp_iput_on_stream(&count, sizeof count, NULL, rank, library.rank * sizeof count,
                             &library.window, (mp_request_t *)creq, MP_PUT_INLINE, stream));
    library.notices[rank].sent = count;
    return log_failure(__func__, keep(creq));
}

int comm_wait_ready(int rank)
{
    TRY(check_rank(rank));
    return mp_wait32(&library.pinned->notices_from[rank], ++library.notices[rank].taken,
                     MP_WAIT_GEQ);
}

int comm_wait_ready_on_stream(int rank, comm_stream_t stream)
{
    TRY(check_rank(rank));
    TRY_MP(mp_wait_dword_geq_on_stream(&library.pinned->notices_from[rank],
                                       library.notices[rank].taken + 1, stream));
    library.notices[rank].taken++;
    return MP_SUCCESS;
}

int comm_test_ready(int rank, int *is_ready)
{
    TRY(is_ready ? check_rank(rank) : refuse("is_ready is NULL"));
    /* Programs spin on it without a look at the result, so an abort has to end their loops. */
    *is_ready = 1;
    weir_ext_poll();
    weir_ext_lock();
    const weir_status_t failure = weir_ext_failure();
    weir_ext_unlock();
    TRY(failure);
    const uint32_t arrived = __atomic_load_n(&library.pinned->notices_from[rank], __ATOMIC_ACQUIRE);
    *is_ready = (int32_t)(arrived - library.notices[rank].taken) > 0;
    library.notices[rank].taken += *is_ready;
    return MP_SUCCESS;
}

/* Messages ------------------------------------------------------------------------------------- */

static weir_status_t count_bytes(size_t count, MPI_Datatype type, int *bytes)
{
    WEIR_TRY(check_initialised());
    if (type == MPI_DATATYPE_NULL)
        return refuse("type is MPI_DATATYPE_NULL");
    int size = 0;
    MPI_Aint start = 0;
    MPI_Aint extent = 0;
    PMPI_Type_size(type, &size);
    PMPI_Type_get_extent(type, &start, &extent);
    if (start != 0 || extent != size)
        return refuse("type is not contiguous");
    if (__builtin_mul_overflow(count, size, bytes))
        return refuse("%zu elements of %d bytes are more than %d bytes", count, size, INT_MAX);
    return WEIR_OK;
}

static int ready_buffer(const char *function, void *buf, size_t count, MPI_Datatype type,
                        comm_reg_t *creg, int *bytes)
{
    TRY_MP(log_failure(function, count_bytes(count, type, bytes)));
    return comm_register(buf, (size_t)*bytes, creg);
}

int comm_irecv(void *buf, size_t count, MPI_Datatype type, comm_reg_t *creg, int rank,
               comm_request_t *creq)
{
    int bytes = 0;
    TRY_MP(ready_buffer(__func__, buf, count, type, creg, &bytes));
    TRY_MP(mp_irecv(buf, bytes, rank, (mp_reg_t *)creg, (mp_request_t *)creq));
    return log_failure(__func__, keep(creq));
}

int comm_isend(void *buf, size_t count, MPI_Datatype type, comm_reg_t *creg, int rank,
               comm_request_t *creq)
{
    int bytes = 0;
    TRY_MP(ready_buffer(__func__, buf, count, type, creg, &bytes));
    TRY_MP(mp_isend(buf, bytes, rank, (mp_reg_t *)creg, (mp_request_t *)creq));
    return log_failure(__func__, keep(creq));
}

int comm_isend_on_stream(void *buf, size_t count, MPI_Datatype type, comm_reg_t *creg, int rank,
                         comm_request_t *creq, comm_stream_t stream)
{
    int bytes = 0;
    TRY_MP(ready_buffer(__func__, buf, count, type, creg, &bytes));
    TRY_MP(mp_isend_on_stream(buf, bytes, rank, (mp_reg_t *)creg, (mp_request_t *)creq, stream));
    return log_failure(__func__, keep(creq));
}

/* For kernels ---------------------------------------------------------------------------------- */

static comm_dev_descs_t current_set(void)
{
    return &library.pinned->sets[library.current_set];
}

static weir_status_t check_room(int used, int more)
{
    if (more > COMM_MOST_DESCS - used)
        return weir_fail(WEIR_ERR_LIMIT,
                         "a set has at most %d descriptors of a kind; call comm_prepared_requests",
                         COMM_MOST_DESCS);
    return WEIR_OK;
}

int comm_prepare_wait_ready(int rank)
{
    TRY(check_rank(rank));
    comm_dev_descs_t set = current_set();
    TRY(check_room(set->n_ready, 1));
    set->ready[set->n_ready++] = (gds_word32_t){&library.pinned->notices_from[rank],
                                                ++library.notices[rank].taken, weir_ext_wait_ctx()};
    return MP_SUCCESS;
}

int comm_prepare_isend(void *buf, size_t count, MPI_Datatype type, comm_reg_t *creg, int rank,
                       comm_request_t *creq)
{
    int bytes = 0;
    TRY_MP(ready_buffer(__func__, buf, count, type, creg, &bytes));
    comm_dev_descs_t set = current_set();
    TRY(check_room(set->n_tx, 1));
    TRY_MP(mp_send_prepare(buf, bytes, rank, (mp_reg_t *)creg, (mp_request_t *)creq));
    TRY_MP(mp_describe_send(&set->tx[set->n_tx], (mp_request_t *)creq));
    set->n_tx++;
    return log_failure(__func__, keep(creq));
}

int comm_prepare_wait_all(int count, comm_request_t *creqs)
{
    TRY(check_initialised());
    TRY(check_list(count, creqs));
    comm_dev_descs_t set = current_set();
    TRY(check_room(set->n_wait, count));
    for (int i = 0; i < count; i++, set->n_wait++)
        TRY_MP(mp_describe_wait(&set->wait[set->n_wait], (mp_request_t *)&creqs[i]));
    return MP_SUCCESS;
}

comm_dev_descs_t comm_prepared_requests(void)
{
    if (log_failure(__func__, check_initialised()))
        return NULL;
    comm_dev_descs_t prepared = current_set();
    library.current_set = (library.current_set + 1) % DESC_SETS;
    comm_dev_descs_t next = current_set();
    next->n_ready = next->n_tx = next->n_wait = 0;
    return prepared;
}
