#include "values.h"

#ifdef TEST_HAVE_CUDA
#include "harness/check_cuda.h"
#endif

#include <string.h>

static int handler_calls, handled_class;

static void note_error(MPI_Comm *comm, int *error, ...)
{
    (void)comm;
    handler_calls++;
    handled_class = class_of(*error);
}

static MPI_Comm comm_with_handler(void)
{
    MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
    MPI_Comm comm = comm_create(MATCHED_BY_WEIR);
    MPI_Comm_create_errhandler(note_error, &handler);
    MPI_Comm_set_errhandler(comm, handler);
    MPI_Errhandler_free(&handler);
    return comm;
}

#define CHECK_HANDLED(call, expected)                                                              \
    (handler_calls = 0, CHECK_CLASS(call, expected), CHECK_EQUAL(handler_calls, 1),                \
     CHECK_EQUAL(handled_class, expected))

TEST(errors, bad_arguments_have_their_classes, 1, 0)
{
    MPI_Comm comm = comm_with_handler();
    char *data = buffer_create(DEVICE, 64).at;
    MPI_Request request = MPI_REQUEST_NULL;
    CHECK_HANDLED(MPI_Send(data, -1, MPI_INT, 0, 0, comm), MPI_ERR_COUNT);
    CHECK_HANDLED(MPI_Send(data, 1, MPI_DATATYPE_NULL, 0, 0, comm), MPI_ERR_TYPE);
    CHECK_HANDLED(MPI_Send(data, 1, MPI_INT, ranks, 0, comm), MPI_ERR_RANK);
    CHECK_HANDLED(MPI_Send(data, 1, MPI_INT, MPI_ANY_SOURCE, 0, comm), MPI_ERR_RANK);
    CHECK_HANDLED(MPI_Isend(data, 1, MPI_INT, 0, MPI_ANY_TAG, comm, &request), MPI_ERR_TAG);
    CHECK_HANDLED(MPI_Irecv(NULL, 1, MPI_INT, 0, 0, comm, &request), MPI_ERR_BUFFER);
    CHECK_HANDLED(MPI_Bsend(data, 1, MPI_INT, 0, 0, comm), MPI_ERR_BUFFER);
    CHECK_HANDLED(MPI_Probe(-77, 0, comm, MPI_STATUS_IGNORE), MPI_ERR_RANK);
    if (PMPI_Bcast(NULL, 0, MPI_INT, ranks, comm) != MPI_SUCCESS) /* some builds check nothing */
        CHECK_HANDLED(MPI_Bcast(data, 1, MPI_INT, ranks, comm), MPI_ERR_ROOT);
    MPI_Datatype loose = MPI_DATATYPE_NULL;
    MPI_Type_vector(2, 1, 2, MPI_INT, &loose);
    CHECK_HANDLED(MPI_Send(data, 1, loose, 0, 0, comm), MPI_ERR_TYPE);
    MPI_Type_free(&loose);
    MPI_Comm_free(&comm);
}

TEST(errors, data_past_a_gpu_allocation_is_an_error, 1, NEEDS_GPU)
{
    MPI_Comm comm = comm_with_handler();
    char *data = buffer_create(DEVICE, 2 * MIB).at;
    MPI_Datatype wide = MPI_DATATYPE_NULL;
    MPI_Type_create_hvector(2, 1, (MPI_Aint)1 << 44, MPI_INT, &wide);
    MPI_Type_commit(&wide);
    CHECK_HANDLED(MPI_Send(data, 3 * MIB, MPI_BYTE, 0, 0, comm), MPI_ERR_BUFFER);
    CHECK_HANDLED(MPI_Send(data, 1, wide, 0, 0, comm), MPI_ERR_BUFFER);
    CHECK_HANDLED(MPI_Scan(MPI_IN_PLACE, data, MIB, MPI_INT, MPI_SUM, comm), MPI_ERR_BUFFER);
    MPI_Type_free(&wide);
    MPI_Comm_free(&comm);
}

TEST(errors, truncation_is_reported_and_writes_no_more, 1, 0)
{
    MPI_Comm comm = comm_with_handler();
    buffer_t out = buffer_filled(DEVICE, MIB, rank);
    buffer_t in = buffer_create(DEVICE, 32);
    MPI_Request requests[2];
    MPI_Status statuses[2];
    buffer_fill(slice(in, 16, 16), 99);
    CHECK_MPI(MPI_Irecv(in.at, 16, MPI_BYTE, LEFT, 0, comm, &requests[0]));
    CHECK_MPI(MPI_Isend(out.at, MIB, MPI_BYTE, RIGHT, 0, comm, &requests[1]));
    CHECK_HANDLED(MPI_Waitall(2, requests, statuses), MPI_ERR_IN_STATUS);
    CHECK_CLASS(statuses[0].MPI_ERROR, MPI_ERR_TRUNCATE);
    CHECK_MPI(statuses[1].MPI_ERROR);
    CHECK_MPI(MPI_Send(out.at, 17, MPI_BYTE, RIGHT, 1, comm));
    CHECK_HANDLED(MPI_Recv(in.at, 16, MPI_BYTE, LEFT, 1, comm, statuses), MPI_ERR_TRUNCATE);
    CHECK_STATUS(statuses[0], LEFT, 1, 16);
    CHECK_PATTERN(slice(in, 0, 16), LEFT);
    CHECK_PATTERN(slice(in, 16, 16), 99);
    MPI_Comm_free(&comm);
}

TEST(errors, a_freed_communicator_keeps_its_handler_and_the_text_has_the_cause, 1, 0)
{
    MPI_Comm comm = comm_with_handler();
    MPI_Request request = MPI_REQUEST_NULL;
    char text[MPI_MAX_ERROR_STRING];
    int length = 0;
    CHECK_MPI(MPI_Irecv(&length, 1, MPI_INT, LEFT, 0, comm, &request));
    CHECK_MPI(MPI_Send((int[2]){0}, 2, MPI_INT, RIGHT, 0, comm));
    CHECK_MPI(MPI_Comm_free(&comm));
    CHECK_HANDLED(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE);
    CHECK_MPI(MPI_Error_string(MPI_ERR_TRUNCATE, text, &length));
    CHECK(strstr(text, "8 bytes") && length == (int)strlen(text));
}

TEST(errors, an_attached_buffer_on_a_gpu_is_refused_by_name, 1, NEEDS_GPU)
{
    char text[MPI_MAX_ERROR_STRING];
    int length = 0;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    const int error = MPI_Buffer_attach(buffer_create(DEVICE, KIB).at, KIB);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
    CHECK(error != MPI_SUCCESS);
    MPI_Error_string(error, text, &length);
    CHECK(strstr(text, "MPI_Buffer_attach"));
}
