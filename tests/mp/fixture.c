#include "mp/fixture.h"

#include <comm.h>
#include <unistd.h>

void start_mp(void)
{
    int peers[ranks];
    for (int peer = 0; peer < ranks; peer++)
        peers[peer] = peer;
    CHECK_MP(mp_init(MPI_COMM_WORLD, peers, ranks, MP_INIT_DEFAULT, 0));
}

region_t region_filled(kind_t kind, size_t bytes, uint64_t seed)
{
    region_t region = {buffer_filled(kind, bytes, seed), NULL};
    CHECK_MP(mp_register(region.buffer.at, bytes, &region.reg));
    return region;
}

void expect_timeout(const char *words)
{
    int is_ready = 0;
    while (comm_test_ready(rank, &is_ready) == MP_SUCCESS)
        usleep(1000);
    CHECK(is_ready);
    CHECK(strstr(weir_last_error(), "WEIR_TIMEOUT: on communicator libmp, rank 0 waited"));
    CHECK_REFUSED(comm_test_ready(rank, &is_ready), words);
    comm_finalize();
}

/* A pageable word's page stays pinned until mp_finalize, so those are never freed. */
uint32_t *word_create(kind_t kind)
{
    enum { WORDS = 1 << 14 };
    static _Alignas(WORDS * sizeof(uint32_t)) uint32_t pageable[WORDS];
    static size_t used;
    if (kind == PAGEABLE)
        return &pageable[used++];
    const uint32_t zero = 0;
    buffer_t word = buffer_create(kind, sizeof zero);
    buffer_write(word, &zero);
    return (uint32_t *)(void *)word.at;
}
