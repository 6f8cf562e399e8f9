#include "coll/host_sync.h"

#include <sys/mman.h>

weir_status_t weir_host_sync_map(const weir_region_key_t *key, int size, weir_host_sync_t *sync)
{
    void *memory = NULL;
    WEIR_TRY(weir_region_map(key, NULL, &memory));
    sync->memory = memory;
    sync->key = *key;
    sync->size = size;
    weir_fetch_add(&sync->memory->mapped_by, 1);
    return WEIR_OK;
}

weir_status_t weir_host_sync_create(int size, weir_host_sync_t *sync)
{
    WEIR_TRY(weir_region_create(sizeof *sync->memory + (size_t)size * sizeof sync->memory->slots[0],
                                &sync->key));
    sync->has_fd = true;
    return weir_host_sync_map(&sync->key, size, sync);
}

bool weir_host_sync_seal(weir_host_sync_t *sync)
{
    if (sync->memory && weir_load(&sync->memory->mapped_by) != (uint64_t)sync->size)
        return false;
    if (sync->has_fd)
        weir_region_close(&sync->key);
    sync->has_fd = false;
    return true;
}

void weir_host_sync_close(weir_host_sync_t *sync)
{
    if (sync->has_fd)
        weir_region_close(&sync->key);
    if (sync->memory)
        munmap(sync->memory, sync->key.bytes);
}

void weir_host_sync_refuse(weir_host_sync_t *sync)
{
    weir_host_sync_close(sync);
    *sync = (weir_host_sync_t){.is_refused = true};
}

int weir_host_sync_missing_rank(const weir_host_sync_t *sync)
{
    for (int rank = 0; rank < sync->size; rank++)
        if (!weir_host_sync_has(sync, rank, sync->round))
            return rank;
    return -1;
}
