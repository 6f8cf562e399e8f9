/* Fused collectives whose grids shrink for a late rank, and resume in a second launch. */
#include "coll/inspect.h"

#include <unistd.h>

/* Each channel takes several rounds. */
enum { BYTES = 500 * KIB + 24 };

static void run_with_late_ranks(bool is_registered)
{
    workshop_t shop = workshop_create(DEVICE, DEVICE, BYTES);
    const stream_t streams[] = {stream_create(DEVICE_STREAM), stream_create(NOW)};
    weir_region_t *regions[2];
    map_sync_areas(streams[0]);
    allow_two_launches();
    for (int i = 0; is_registered && i < 2; i++)
        regions[i] = register_buffer(shop.buffers[i]);
    map_registered();
    for (int kind = WEIR_BROADCAST; kind < WEIR_COLLECTIVES; kind++) {
        if (rank == kind % ranks)
            usleep(10 * 1000);
        run_case(&shop,
                 (case_t){kind, BYTES, kind / 2 % ranks, WEIR_F32, WEIR_SUM, kind % 3 == 0, kind},
                 streams[(kind + rank) % 2]);
    }
    for (int i = 0; is_registered && i < 2; i++)
        deregister(regions[i]);
    workshop_destroy(&shop);
}

TEST(late, staged_collectives_resume, 2, NEEDS_GPU | NEEDS_ONE_NODE)
{
    run_with_late_ranks(false);
}

TEST(late, single_copies_resume, 2, NEEDS_GPU | NEEDS_ONE_NODE)
{
    run_with_late_ranks(true);
}
