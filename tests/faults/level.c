#include "faults/level.h"

#include "faults/sabotage.h"
#include "gpu/op_slot.h"
#include "harness/check.h"
#include "harness/gauges.h"
#include "progress/progress.h"

#include <sched.h>

const char *const gauge_names[GAUGES] = {"heap blocks",  "op slots",        "descriptors",
                                         "threads",      "shared mappings", "IPC mappings",
                                         "CUDA streams", "GPU bytes",       "pinned bytes"};

static void poll_weir(void)
{
    weir_progress_lock();
    while (weir_progress_poll())
        continue;
    weir_progress_unlock();
}

bool on_any_rank(bool is_true)
{
    int flag = is_true;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Iallreduce(MPI_IN_PLACE, &flag, 1, MPI_INT, MPI_LOR, MPI_COMM_WORLD, &request);
    for (int done = 0; MPI_Test(&request, &done, MPI_STATUS_IGNORE), poll_weir(), !done;)
        sched_yield();
    return flag;
}

level_t read_level(void)
{
    on_any_rank(false);
    on_any_rank(false);
    weir_progress_lock();
    const long op_slots =
        WEIR_OP_SLOTS - (long)(weir_op_slots_free(true) + weir_op_slots_free(false));
    weir_progress_unlock();
    return (level_t){{holdings.blocks, op_slots, open_descriptors(), running_threads(),
                      shared_mappings(), holdings.ipc_mappings, holdings.queues, holdings.gpu_bytes,
                      holdings.pinned_bytes}};
}

gauge_t first_above(const level_t *level, const level_t *limit)
{
    gauge_t gauge = 0;
    while (gauge < GAUGES && level->of[gauge] <= limit->of[gauge])
        gauge++;
    return gauge;
}
