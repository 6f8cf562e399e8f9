/* Each mistake returns MP_FAILURE with its cause, and later calls work. */
#include "mp/fixture.h"

#include <mp/descriptors.h>

TEST(misuse, of_the_set_up, 2, 0)
{
    mp_reg_t reg = NULL;
    int peer = rank == 1 ? ranks : 0;
    CHECK_REFUSED(mp_query_param(MP_NUM_PARAMS, &peer), "not MP_PARAM_VERSION");
    CHECK_REFUSED(mp_register(&peer, sizeof peer, &reg), "mp_init has not been called");
    CHECK_EQUAL(mp_init(MPI_COMM_WORLD, &peer, 1, MP_INIT_DEFAULT, 0), MP_FAILURE);
    peer = RIGHT;
    CHECK_MP(mp_init(MPI_COMM_WORLD, &peer, 1, MP_INIT_DEFAULT, 0));
    CHECK_REFUSED(mp_init(MPI_COMM_WORLD, &peer, 1, MP_INIT_DEFAULT, 0), "called already");
    region_t region = region_filled(PAGEABLE, 8, 0);
    CHECK_REFUSED(mp_isend(WHOLE(region, rank), &(mp_request_t){0}), "not among the peers");
    CHECK_REFUSED(mp_irecv(WHOLE(region, -1), &(mp_request_t){0}), "rank -1 is not among");
    mp_finalize();
}

TEST(misuse, of_buffers_and_windows, 1, 0)
{
    start_mp();
    region_t region = region_filled(PAGEABLE, 64, 0);
    char *at = region.buffer.at;
    mp_request_t request = NULL;
    mp_window_t window = NULL;
    CHECK_REFUSED(mp_isend(at, 8, RIGHT, &(mp_reg_t){0}, &request), "is not registered");
    CHECK_REFUSED(mp_isend(at + 60, 8, RIGHT, &region.reg, &request), "outside the registration");
    CHECK_REFUSED(mp_irecv(at, -4, LEFT, &region.reg, &request), "the size is -4");
    CHECK_REFUSED(mp_irecv(at, 4, LEFT, &region.reg, NULL), "req is NULL");
    CHECK_REFUSED(mp_isendv(NULL, 0, RIGHT, &region.reg, &request), "the vector is NULL");
    CHECK_REFUSED(mp_iget(at, 8, &region.reg, RIGHT, 0, &window, &request), "not been created");
    CHECK_MP(mp_window_create(at, 64, &window));
    CHECK_REFUSED(mp_iput(at, 8, &region.reg, RIGHT, 60, &window, &request, 0),
                  "8 bytes at offset 60 lie outside the window");
    CHECK_REFUSED(mp_iput(at, 8, &region.reg, RIGHT, 0, &window, &request, 4), "flags is 4");
    CHECK_MP(mp_put_prepare(at, 8, &region.reg, RIGHT, 0, &window, &request, 0));
    CHECK_MP(mp_window_destroy(&window));
    CHECK_REFUSED(mp_iput_post_on_stream(&request, NULL), "has been destroyed");
    CHECK_REFUSED(mp_window_destroy(&window), "has been destroyed");
    CHECK_REFUSED(mp_wait32(word_create(PAGEABLE), 0, 9), "the condition is 9");
    CHECK_MP(mp_deregister(&region.reg));
    CHECK_REFUSED(mp_isend(WHOLE(region, RIGHT), &request), "is not registered, or no longer");
    CHECK_REFUSED(mp_deregister(&region.reg), "is not registered");
    mp_finalize();
}

TEST(misuse, of_the_limit_on_open_operations, 1, 0)
{
    enum { LIMIT = 32768 };
    start_mp();
    region_t region = region_filled(PAGEABLE, 8, 0);
    mp_request_t request = NULL;
    int open = 0;
    do
        CHECK_MP(mp_send_prepare(WHOLE(region, RIGHT), &request));
    while (mp_describe_send(&(mp_send_desc_t){0}, &request) == MP_SUCCESS && open++ < LIMIT);
    CHECK_EQUAL(open, LIMIT);
    CHECK_REFUSED(mp_describe_send(&(mp_send_desc_t){0}, &request), "32768 operations open");
    barrier();
    mp_finalize();
}

TEST(misuse, of_requests, 1, 0)
{
    start_mp();
    region_t out = region_filled(PAGEABLE, 64, rank);
    region_t in = region_filled(PAGEABLE, 64, 99);
    mp_request_t send = NULL;
    mp_request_t receive = NULL;
    mp_desc_queue_t queue = NULL;
    CHECK_MP(mp_send_prepare(WHOLE(out, RIGHT), &send));
    CHECK_REFUSED(mp_wait(&send), "prepared, but not posted");
    CHECK_MP(mp_isend(WHOLE(out, RIGHT), &send));
    CHECK_MP(mp_irecv(in.buffer.at, 16, LEFT, &in.reg, &receive));
    CHECK_REFUSED(mp_isend_post_on_stream(&send, NULL), "posted already");
    CHECK_REFUSED(mp_wait_all(2, (mp_request_t[]){send, send}), "awaited twice");
    CHECK_REFUSED(mp_wait_all_on_stream(2, (mp_request_t[]){send, send}, NULL), "awaited twice");
    CHECK_MP(mp_desc_queue_alloc(&queue));
    CHECK_REFUSED(mp_desc_queue_add_wait_recv(&queue, &send), "is not a receive");
    CHECK_REFUSED(mp_desc_queue_add_send(&queue, &receive), "is a receive");
    CHECK_MP(mp_desc_queue_free(&queue));
    CHECK_REFUSED(mp_desc_queue_free(&queue), "has been freed");
    CHECK_MP(mp_wait(&send));
    CHECK_REFUSED(mp_wait(&receive), "sent 64 bytes");
    CHECK_PATTERN(slice(in.buffer, 0, 16), LEFT);

    mp_request_t later[2];
    CHECK_MP(mp_isend(WHOLE(out, RIGHT), &later[0]));
    CHECK_MP(mp_irecv(WHOLE(in, LEFT), &later[1]));
    CHECK_REFUSED(mp_wait(&send), "has awaited it already");
    CHECK_EQUAL(mp_progress_all(1, &receive), -MP_FAILURE);
    CHECK_MP(mp_wait_all(2, later));
    CHECK_PATTERN(in.buffer, LEFT);
    mp_finalize();
}

TEST(misuse, finalize_gives_up_a_send_that_no_kernel_set_off, 1, 0)
{
    start_mp();
    region_t out = region_filled(PAGEABLE, 64 * KIB, rank);
    region_t in = region_filled(PAGEABLE, 64 * KIB, 99);
    mp_request_t request = NULL;
    CHECK_MP(mp_irecv(WHOLE(in, LEFT), &request));
    CHECK_MP(mp_send_prepare(WHOLE(out, RIGHT), &request));
    CHECK_MP(mp_describe_send(&(mp_send_desc_t){0}, &request));
    barrier();
    mp_finalize();
    CHECK_PATTERN(in.buffer, 99);
}
