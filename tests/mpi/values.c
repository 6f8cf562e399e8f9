#include "values.h"

#include "sim/memory.h"

#include <string.h>
#include <weir/info.h>

#ifdef TEST_HAVE_CUDA
#include <cuda_runtime_api.h>
#endif

/* A communicator of the program's own would change how the layer makes progress. */
bool cases_get_world = false;

int class_of(int error)
{
    int error_class = MPI_SUCCESS;
    MPI_Error_class(error, &error_class);
    return error_class;
}

int bytes_of(const MPI_Status *status)
{
    int bytes = 0;
    MPI_Get_count(status, MPI_BYTE, &bytes);
    return bytes;
}

static void copy(void *to, const void *from, size_t bytes, kind_t kind, bool is_inward)
{
#ifdef TEST_HAVE_CUDA
    if (rig->offers & NEEDS_CUDA) {
        CHECK_EQUAL(cudaMemcpy(to, from, bytes, cudaMemcpyDefault), cudaSuccess);
        CHECK_EQUAL(cudaStreamSynchronize(NULL), cudaSuccess);
        return;
    }
#endif
    if (kind != PAGEABLE && is_inward)
        to = sim_translate((uintptr_t)to);
    else if (kind != PAGEABLE)
        from = sim_translate((uintptr_t)from);
    memcpy(to, from, bytes);
}

void copy_in(buffer_t buffer, const void *from)
{
    copy(buffer.at, from, buffer.bytes, buffer.kind, true);
}

void copy_out(void *to, buffer_t buffer)
{
    copy(to, buffer.at, buffer.bytes, buffer.kind, false);
}

buffer_t on_host(buffer_t buffer)
{
    buffer_t host = buffer_create(PAGEABLE, buffer.bytes);
    copy_out(host.at, buffer);
    return host;
}

buffer_t copy_as(kind_t kind, buffer_t host)
{
    buffer_t buffer = buffer_create(kind, host.bytes);
    copy_in(buffer, host.at);
    return buffer;
}

void check_same(const char *file, int line, buffer_t buffer, buffer_t host)
{
    buffer_t got = on_host(buffer);
    for (size_t i = 0; i < host.bytes; i++)
        if (got.at[i] != host.at[i])
            test_fail(file, line, "byte %zu of %zu in %s memory is wrong", i, host.bytes,
                      kind_names[buffer.kind]);
    buffer_destroy(got);
}

MPI_Comm comm_create(matcher_t matcher)
{
    MPI_Comm comm = MPI_COMM_NULL;
    CHECK_MPI((matcher == MATCHED_BY_WEIR ? MPI_Comm_dup : PMPI_Comm_dup)(MPI_COMM_WORLD, &comm));
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    return comm;
}

uint64_t delivered_by_weir(void)
{
    uint64_t total = 0;
    for (uint64_t path = 0, messages = 0; weir_info_path(path, &messages); path++)
        total += messages;
    return total;
}
