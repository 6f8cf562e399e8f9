/*
 * One reserved range has two halves. Device addresses lie in the lower, which is never mapped; the
 * bytes lie at the same offset in the upper.
 */
#include "sim/memory.h"

#include "base/log.h"
#include "base/sizes.h"
#include "mem/region.h"
#include "sim/fault.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#define HALF_BYTES (64 * WEIR_GIB)
#define GRANULE (2 * WEIR_MIB)
enum { GRANULES = HALF_BYTES / GRANULE, MOST_PINNED_RANGES = 1024 };

typedef struct {
    weir_region_key_t key;
    unsigned char uuid[WEIR_UUID_BYTES];
} handle_t;

_Static_assert(sizeof(handle_t) <= sizeof(weir_ipc_handle_t), "a handle holds a key and a UUID");

typedef struct {
    weir_memory_t memory;
    weir_region_key_t key;
    bool is_imported, is_remote, lacks_atomics;
} block_t;

typedef struct {
    atomic_uint_fast64_t start, bytes; /* no bytes while it is free */
    atomic_uint_fast64_t shared_start; /* see sim_place_t */
    atomic_bool is_region;
} range_t;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static atomic_uint_fast64_t reserved;
static block_t *owners[GRANULES];
static uint64_t last_id;
static range_t pinned[MOST_PINNED_RANGES]; /* kernels read it unlocked */
static atomic_size_t pinned_count;
static bool identifies_pinned, has_bar;

static void *reserve(void *where, size_t bytes)
{
    return mmap(where, bytes, PROT_NONE,
                MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (where ? MAP_FIXED : 0), -1, 0);
}

/* With a granule to spare, so that an overrun faults. */
static size_t granules_for(uint64_t bytes)
{
    return weir_divide_up(bytes, GRANULE) + 1;
}

static size_t granule_of(uint64_t address)
{
    return (address - reserved) % HALF_BYTES / GRANULE;
}

static void set_owner(size_t first, uint64_t bytes, block_t *block)
{
    for (size_t i = 0; i < granules_for(bytes); i++)
        owners[first + i] = block;
}

static weir_status_t find_room(uint64_t bytes, size_t *first)
{
    if (!reserved) {
        void *range = reserve(NULL, 2 * HALF_BYTES);
        if (range == MAP_FAILED)
            return weir_fail_system("cannot reserve the simulated GPU's addresses", errno);
        reserved = (uintptr_t)range;
    }
    size_t run = 0;
    for (size_t i = 0; i < GRANULES; i++) {
        run = owners[i] ? 0 : run + 1;
        if (run == granules_for(bytes)) {
            *first = i + 1 - run;
            return WEIR_OK;
        }
    }
    return weir_fail_memory("the simulated GPU");
}

/* An importer's mapping holds a shared lock on the file, which ends with it or with its process. */
static weir_status_t map_import(const weir_region_key_t *key, void *where)
{
    char path[64];
    void *bytes = NULL;
    WEIR_TRY(weir_region_map(key, where, &bytes)); /* fails if the owner has freed it */
    snprintf(path, sizeof path, "/proc/%d/fd/%d", key->pid, key->descriptor);
    const int file = open(path, O_RDWR | O_CLOEXEC);
    if (file < 0)
        return weir_fail_system(path, errno);
    const bool is_mapped =
        flock(file, LOCK_SH) == 0 && mmap(where, key->bytes, PROT_READ | PROT_WRITE,
                                          MAP_SHARED | MAP_FIXED, file, 0) != MAP_FAILED;
    const int error = errno;
    close(file);
    return is_mapped ? WEIR_OK : weir_fail_system(path, error);
}

static weir_status_t place_locked(const block_t *model, uint64_t *address)
{
    size_t first = 0;
    void *bytes = NULL;
    WEIR_TRY(find_room(model->key.bytes, &first));
    uint64_t upper = reserved + HALF_BYTES + first * GRANULE;
    WEIR_TRY(model->is_imported ? map_import(&model->key, (void *)upper)
                                : weir_region_map(&model->key, (void *)upper, &bytes));
    block_t *block = malloc(sizeof *block);
    if (!block)
        return weir_fail_memory("the simulated GPU");
    *block = *model;
    *address = model->memory.kind == WEIR_MEMORY_DEVICE && !has_bar ? upper - HALF_BYTES : upper;
    block->memory.base = *address;
    block->memory.size = model->key.bytes;
    block->memory.id = ++last_id;
    set_owner(first, model->key.bytes, block);
    return WEIR_OK; /* NOLINT(clang-analyzer-unix.Malloc): at least one granule holds the block */
}

static weir_status_t place(const block_t *model, uint64_t *address)
{
    pthread_mutex_lock(&mutex);
    weir_status_t status = place_locked(model, address);
    pthread_mutex_unlock(&mutex);
    return status;
}

void sim_open_bar(void)
{
    has_bar = true;
}

weir_status_t sim_allocate(int ordinal, size_t bytes, weir_memory_kind_t kind, bool exportable,
                           uint64_t *address)
{
    block_t model = {.memory = {.kind = kind,
                                .ordinal = ordinal,
                                .exportable = exportable,
                                .is_pooled = kind == WEIR_MEMORY_DEVICE && !exportable}};
    WEIR_TRY(weir_region_create(bytes, &model.key));
    weir_status_t status = place(&model, address);
    if (status != WEIR_OK)
        weir_region_close(&model.key);
    return status;
}

void sim_free(uint64_t address)
{
    pthread_mutex_lock(&mutex);
    size_t first = granule_of(address);
    block_t *block = owners[first];
    if (!block) {
        sim_fault("%#" PRIx64 " is freed twice, or after a reset", address);
        abort();
    }
    reserve((void *)(reserved + HALF_BYTES + first * GRANULE), block->key.bytes);
    set_owner(first, block->key.bytes, NULL);
    pthread_mutex_unlock(&mutex);
    if (!block->is_imported)
        weir_region_close(&block->key);
    free(block);
}

void sim_free_context(void)
{
    for (size_t i = 0; i < GRANULES; i++) {
        const block_t *block = owners[i];
        if (block && (block->memory.kind != WEIR_MEMORY_DEVICE || block->memory.exportable ||
                      block->is_imported))
            sim_free(block->memory.base);
    }
    for (size_t i = 0; i < pinned_count; i++)
        pinned[i].bytes = 0;
}

weir_region_key_t sim_file_of(uint64_t address)
{
    pthread_mutex_lock(&mutex);
    const weir_region_key_t key = owners[granule_of(address)]->key;
    pthread_mutex_unlock(&mutex);
    return key;
}

void sim_check_unmapped(uint64_t address)
{
    const weir_region_key_t key = sim_file_of(address);
    if (flock(key.descriptor, LOCK_EX | LOCK_NB) == 0)
        flock(key.descriptor, LOCK_UN);
    else
        sim_fault("%" PRIu64 " bytes of GPU memory are freed while a peer maps them", key.bytes);
}

size_t sim_allocated_bytes(void)
{
    size_t bytes = 0;
    pthread_mutex_lock(&mutex);
    for (size_t i = 0; i < GRANULES; i += owners[i] ? granules_for(owners[i]->key.bytes) : 1)
        if (owners[i] && !owners[i]->is_imported && owners[i]->memory.kind != WEIR_MEMORY_PINNED)
            bytes += weir_divide_up(owners[i]->key.bytes, GRANULE) * GRANULE;
    pthread_mutex_unlock(&mutex);
    return bytes;
}

static const range_t *pinned_range_of(uint64_t address)
{
    for (size_t i = 0, count = pinned_count; i < count; i++)
        if (address - pinned[i].start < pinned[i].bytes)
            return &pinned[i];
    return NULL;
}

static bool is_simulated(uint64_t address)
{
    return reserved && address - reserved < 2 * HALF_BYTES;
}

void sim_classify(const void *pointer, weir_memory_t *memory)
{
    uint64_t address = (uintptr_t)pointer;
    if (!is_simulated(address)) {
        const range_t *range = pinned_range_of(address);
        if (range)
            *memory = (weir_memory_t){.kind = WEIR_MEMORY_PINNED,
                                      .address = address,
                                      .base = range->start,
                                      .size = range->bytes};
        return;
    }
    pthread_mutex_lock(&mutex);
    const block_t *block = owners[granule_of(address)];
    if (block) {
        *memory = block->memory;
        memory->address = address;
    }
    pthread_mutex_unlock(&mutex);
}

/* Spreads files, and the private memory of processes, over one range of addresses. */
static uint64_t shared_address(uint64_t file, uint64_t offset)
{
    return (file * 0x9e3779b97f4a7c15 >> 1) + offset;
}

static void identify(range_t *range, uint64_t address)
{
    range->shared_start = shared_address(-(uint64_t)getpid(), address);
    range->is_region = false;
    FILE *maps = fopen("/proc/self/maps", "re");
    char line[512];
    while (maps && fgets(line, sizeof line, maps)) {
        char *field = NULL;
        const uint64_t start = strtoull(line, &field, 16);
        if (!strstr(line, "/memfd:weir") || address < start ||
            address >= strtoull(field + 1, &field, 16))
            continue;
        const uint64_t offset = strtoull(strchr(field + 1, ' '), &field, 16);
        const uint64_t inode = strtoull(strchr(field + 1, ' '), NULL, 10);
        range->shared_start = shared_address(inode, offset + address - start);
        range->is_region = true;
    }
    if (!maps || fclose(maps) != 0)
        sim_fault("cannot read /proc/self/maps");
}

void sim_identify_pinned_memory(void)
{
    identifies_pinned = true;
}

/* A pin may be repeated, and then keeps its slot. */
static size_t slot_for_pin(const void *host)
{
    size_t vacant = pinned_count;
    for (size_t i = pinned_count; i-- > 0;) {
        if (!pinned[i].bytes)
            vacant = i;
        else if (pinned[i].start == (uintptr_t)host)
            return i;
    }
    return vacant;
}

weir_status_t sim_pin(void *host, size_t bytes)
{
    pthread_mutex_lock(&mutex);
    const size_t slot = slot_for_pin(host);
    bool has_room = slot < MOST_PINNED_RANGES;
    if (has_room && identifies_pinned)
        identify(&pinned[slot], (uintptr_t)host);
    if (has_room) {
        pinned[slot].start = (uintptr_t)host;
        pinned[slot].bytes = bytes;
        pinned_count += slot == pinned_count;
    }
    pthread_mutex_unlock(&mutex);
    return has_room ? WEIR_OK : weir_fail_memory("the simulated GPU's pinned ranges");
}

void sim_unpin(const void *host)
{
    pthread_mutex_lock(&mutex);
    for (size_t i = 0; i < pinned_count; i++)
        if (pinned[i].start == (uintptr_t)host)
            pinned[i].bytes = 0;
    pthread_mutex_unlock(&mutex);
}

weir_status_t sim_export(weir_device_t *owner, uint64_t base, weir_ipc_handle_t *handle)
{
    handle_t made = {.key = sim_file_of(base)};
    memcpy(made.uuid, owner->uuid, sizeof made.uuid);
    *handle = (weir_ipc_handle_t){{0}};
    memcpy(handle, &made, sizeof made);
    return WEIR_OK;
}

weir_status_t sim_open(weir_device_t *user, const weir_ipc_handle_t *handle, uint64_t *address)
{
    handle_t given;
    memcpy(&given, handle, sizeof given);
    if (given.key.pid == getpid())
        return weir_fail(WEIR_ERR_CUDA, "a process cannot open its own IPC handle");
    const block_t model = {.memory = {.kind = WEIR_MEMORY_DEVICE, .ordinal = user->ordinal},
                           .key = given.key,
                           .is_imported = true,
                           .is_remote = memcmp(given.uuid, user->uuid, sizeof given.uuid) != 0,
                           .lacks_atomics = !user->ops->has_atomics_to(user, given.uuid)};
    return place(&model, address);
}

void *sim_translate(uint64_t address)
{
    if (is_simulated(address))
        return (void *)(address - reserved < HALF_BYTES ? address + HALF_BYTES : address);
    if (pinned_range_of(address))
        return (void *)address;
    weir_log(WEIR_LOG_WARN, "a simulated kernel touched pageable memory at %#" PRIx64, address);
    return NULL;
}

static sim_where_t where_is(const block_t *block, const weir_device_t *device)
{
    if (block->memory.kind == WEIR_MEMORY_PINNED)
        return SIM_ON_HOST;
    /* Nothing gives a GPU access to the others of its process, or to what they have mapped. */
    if (block->memory.kind == WEIR_MEMORY_DEVICE && block->memory.ordinal != device->ordinal)
        return SIM_UNMAPPED;
    return block->is_remote ? SIM_ON_PEER_GPU : SIM_ON_OWN_GPU;
}

bool sim_has_atomics_to(const void *pointer)
{
    const uint64_t address = (uintptr_t)pointer;
    const block_t *block = is_simulated(address) ? owners[granule_of(address)] : NULL;
    return block && block->memory.kind != WEIR_MEMORY_PINNED && !block->lacks_atomics;
}

sim_place_t sim_locate(const weir_device_t *device, const void *pointer)
{
    const uint64_t address = (uintptr_t)pointer;
    if (!is_simulated(address)) {
        const range_t *range = pinned_range_of(address);
        return range ? (sim_place_t){range->is_region ? SIM_IN_REGION : SIM_ON_HOST,
                                     range->shared_start + address - range->start}
                     : (sim_place_t){SIM_IN_BLOCK, 0};
    }
    const block_t *block = owners[granule_of(address)];
    const uint64_t offset = block ? (address - block->memory.base) % HALF_BYTES : 0;
    if (!block || offset >= block->key.bytes)
        return (sim_place_t){SIM_UNMAPPED, 0};
    return (sim_place_t){where_is(block, device), shared_address(block->key.inode, offset)};
}
