#include "values.h"

#if MPI_VERSION >= 4
enum { SENT_PARTS = 6, RECEIVED_PARTS = 3, PART_BYTES = 3000, BYTES = SENT_PARTS * PART_BYTES };

/* With gaps, each partition of the send is followed by as many bytes that are not sent. */
static MPI_Datatype part_type(bool has_gaps)
{
    MPI_Datatype run = MPI_DATATYPE_NULL;
    MPI_Datatype type = MPI_DATATYPE_NULL;
    MPI_Type_contiguous(PART_BYTES, MPI_BYTE, &run);
    MPI_Type_create_resized(run, 0, (MPI_Aint)PART_BYTES * (1 + has_gaps), &type);
    MPI_Type_free(&run);
    MPI_Type_commit(&type);
    return type;
}

static buffer_t part_of(buffer_t buffer, int part)
{
    return slice(buffer, part * (buffer.bytes / SENT_PARTS), PART_BYTES);
}

/* A partition is written only after the start. */
static void send_parts(buffer_t out, int round, MPI_Request send)
{
    buffer_fill(part_of(out, 4), round + rank + 4);
    CHECK_MPI(MPI_Pready(4, send));
    for (int part = 0; part < 3; part++)
        buffer_fill(part_of(out, part), round + rank + part);
    CHECK_MPI(MPI_Pready_range(0, 2, send));
    for (int part = 3; part < SENT_PARTS; part += 2)
        buffer_fill(part_of(out, part), round + rank + part);
    CHECK_MPI(MPI_Pready_list(2, (int[]){5, 3}, send));
}

static void exchange(kind_t out_kind, kind_t in_kind, bool has_gaps)
{
    const buffer_t out = buffer_filled(out_kind, BYTES * (1UL + has_gaps), 98);
    const buffer_t in = buffer_create(in_kind, out.bytes);
    const buffer_t gap = slice(in, PART_BYTES, has_gaps ? PART_BYTES : 0);
    MPI_Datatype type = part_type(has_gaps);
    MPI_Request requests[2];
    buffer_fill(gap, 99);
    CHECK_MPI(MPI_Precv_init(in.at, RECEIVED_PARTS, 2, type, LEFT, 1, MPI_COMM_WORLD, MPI_INFO_NULL,
                             &requests[0]));
    CHECK_MPI(MPI_Psend_init(out.at, SENT_PARTS, 1, type, RIGHT, 1, MPI_COMM_WORLD, MPI_INFO_NULL,
                             &requests[1]));
    MPI_Type_free(&type);
    for (int round = 0; round < 30; round += 10) {
        MPI_Status statuses[2];
        CHECK_MPI(MPI_Startall(2, requests));
        send_parts(out, round, requests[1]);
        for (int has_arrived = 0; round && !has_arrived;)
            CHECK_MPI(MPI_Parrived(requests[0], 1, &has_arrived));
        if (round) { /* what has arrived is the program's */
            CHECK_PATTERN(part_of(in, 2), round + LEFT + 2);
            CHECK_PATTERN(part_of(in, 3), round + LEFT + 3);
        }
        if (round && in_kind == DEVICE)
            buffer_fill(part_of(in, 3), 97);
        CHECK_MPI(MPI_Waitall(2, requests, statuses));
        CHECK_STATUS(statuses[0], LEFT, 1, BYTES);
        for (int part = 0; part < SENT_PARTS; part++)
            CHECK_PATTERN(part_of(in, part),
                          part == 3 && round && in_kind == DEVICE ? 97 : round + LEFT + part);
        CHECK_PATTERN(gap, 99);
    }
    CHECK_MPI(MPI_Request_free(&requests[0]));
    CHECK_MPI(MPI_Request_free(&requests[1]));
}

TEST(partitioned, each_partition_moves_when_it_is_ready_or_has_arrived, 2, NEEDS_GPU)
{
    const kind_t kinds[][2] = {{DEVICE, DEVICE}, {PAGEABLE, DEVICE}, {POOL, PAGEABLE}};
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        for (int has_gaps = false; has_gaps <= true; has_gaps++) {
            test_context("kinds %zu, gaps %d", i, has_gaps);
            exchange(kinds[i][0], kinds[i][1], has_gaps);
        }
}
#endif
