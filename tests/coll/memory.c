/* Destroyed communicators give back the memory of their collectives. */
#include "coll/inspect.h"
#include "harness/gauges.h"

#include <unistd.h>

enum { COMMS = 8 };

static void create_and_use(weir_comm_t **comm, buffer_t buffer)
{
    CHECK_OK(weir_comm_create(MPI_COMM_WORLD, NULL, comm));
    for (int i = 0; i < 2; i++) /* the second call maps the peers' sync areas */
        CHECK_OK(weir_broadcast(buffer.at, buffer.bytes, 0, *comm, WEIR_NOW));
}

/* A host sync area goes once this rank has heard that all have destroyed its communicator. */
static long count_mappings(void)
{
    barrier();
    CHECK_OK(weir_comm_error(world));
    return shared_mappings();
}

/* Rank 0 is ahead, and so comes to each sync area while its peers still map it. */
TEST(giving_back, only_the_last_communicators_memory_is_kept, 2, NEEDS_GPU | NEEDS_ONE_NODE)
{
    weir_comm_t *comms[COMMS];
    const buffer_t buffer = buffer_filled(DEVICE, 8, 0);
    create_and_use(&comms[0], buffer);
    CHECK_OK(weir_comm_destroy(comms[0]));
    const long mappings = count_mappings();
    for (int i = 0; i < COMMS; i++)
        create_and_use(&comms[i], buffer);
    CHECK(count_mappings() >= mappings + COMMS - 1);
    if (rank > 0)
        usleep(20 * 1000);
    for (int i = 0; i < COMMS; i++)
        CHECK_OK(weir_comm_destroy(comms[i]));
    CHECK_EQUAL(count_mappings(), mappings);
}
