#include "mem/ipc.h"

#include "base/log.h"
#include "base/settings.h"
#include "base/thread.h"

#include <string.h>
#include <unistd.h>

enum { CACHED_EXPORTS = 256, PID_BITS = 22 };

static pthread_mutex_t exports_mutex = PTHREAD_MUTEX_INITIALIZER;
static weir_rkey_t exports[CACHED_EXPORTS];
static uint64_t own_id;

bool weir_mem_export(weir_device_t *device, const weir_memory_t *memory, weir_rkey_t *rkey)
{
    weir_rkey_t *cached = &exports[memory->id % CACHED_EXPORTS];
    const bool may_export = memory->exportable && weir_settings.ipc;
    pthread_mutex_lock(&exports_mutex);
    if (!own_id) /* a later process may get the same pid */
        own_id = weir_now() << PID_BITS | (uint64_t)getpid();
    *rkey = *cached;
    pthread_mutex_unlock(&exports_mutex);
    if (!may_export || rkey->id != memory->id || rkey->base != memory->base) {
        *rkey = (weir_rkey_t){.owner = own_id, .base = memory->base, .size = memory->size};
        memcpy(rkey->uuid, device->uuid, sizeof rkey->uuid);
        if (!may_export || device->ops->ipc_export(device, memory->base, &rkey->handle) != WEIR_OK)
            return false;
        rkey->id = memory->id;
        pthread_mutex_lock(&exports_mutex);
        *cached = *rkey;
        pthread_mutex_unlock(&exports_mutex);
    }
    rkey->offset = memory->address - memory->base;
    return true;
}

bool weir_rkey_is_on(const weir_rkey_t *rkey, const weir_device_t *device)
{
    return memcmp(rkey->uuid, device->uuid, sizeof rkey->uuid) == 0;
}

bool weir_mem_import(weir_device_t *device, const weir_rkey_t *rkey, weir_import_t *import)
{
    uint64_t base = 0;
    *import = (weir_import_t){.device = device};
    if (!rkey->id || !weir_settings.ipc)
        return false;
    if (device->ops->ipc_open(device, &rkey->handle, &base) != WEIR_OK) {
        weir_log(WEIR_LOG_INFO, "staging data, as a peer's GPU memory cannot be mapped: %s",
                 weir_last_error());
        return false;
    }
    import->base = base;
    import->resets = device->resets;
    return true;
}

void weir_mem_close(weir_import_t *import)
{
    if (import->base && import->resets == import->device->resets)
        import->device->ops->ipc_close(import->device, import->base);
    import->base = 0;
}
