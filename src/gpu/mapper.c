/* The mapper's side of the registry. */
#include "base/settings.h"
#include "base/thread.h"
#include "device/worker.h"
#include "gpu/registry.h"
#include "gpu/trial.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* A peer's registered memory, as one of our GPUs maps it. */
typedef struct {
    weir_link_t link;
    weir_gpu_t *gpu;
    weir_registration_t *registration;
    uint64_t id, bytes;
    int mapper;
    weir_import_t import;
} mapping_t;

/* The progress thread never takes it. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static weir_link_t mappings;
static atomic_uint_fast64_t moment, mapped_bytes;

/* Unmapping waits for the GPU, so it has a thread of its own. The progress lock guards these. */
static weir_worker_t *unmapper;
static bool is_unmapping_due, is_finalized;

uint64_t weir_registry_moment(void)
{
    return moment;
}

uint64_t weir_registry_mapped_bytes(void)
{
    return mapped_bytes;
}

/* Mapping -------------------------------------------------------------------------------------- */

static int become_mapper(const weir_gpu_t *gpu, const weir_process_t *owner)
{
    const uint64_t name = weir_mapper_name(weir_own_process(), gpu->index);
    for (int i = 0; i < WEIR_MOST_MAPPERS; i++) {
        uint64_t found = 0;
        if (atomic_compare_exchange_strong(&weir_header_of(owner)->mappers[i], &found, name) ||
            found == name)
            return i;
    }
    return -1;
}

static void note_address(weir_registration_t *registration, int mapper, uint64_t address)
{
    __atomic_store_n(&registration->mappings[mapper].moment, ++moment, __ATOMIC_SEQ_CST);
    __atomic_store_n(&registration->mappings[mapper].address, address, __ATOMIC_RELEASE);
}

static void note_unmapped(weir_registration_t *registration, int mapper)
{
    __atomic_store_n(&registration->mappings[mapper].address, 0, __ATOMIC_RELAXED);
    __atomic_store_n(&registration->mappings[mapper].moment, 0, __ATOMIC_SEQ_CST);
}

/* Returns whether each of the process's GPUs has its outcome. */
static bool try_links(weir_gpu_t *gpu, weir_process_t *process, int mapper)
{
    const weir_reach_t *reach = &process->reach[gpu->index];
    while (reach->links_tried < weir_header_of(process)->gpu_count) {
        weir_trial_t trial = {.process = process, .index = reach->links_tried, .mapper = mapper};
        if (!weir_trial_run(gpu, &trial))
            return false;
        weir_reach_t *tried = &trial.process->reach[gpu->index];
        const uint64_t id = weir_header_of(trial.process)->gpus[trial.index].dev_segment_id;
        if (trial.address)
            note_address(weir_registration_of(trial.process, id), trial.mapper, trial.address);
        tried->links[trial.index] = (unsigned char)trial.link;
        tried->links_tried++;
    }
    return true;
}

static weir_gpu_link_t tried_link(const weir_gpu_t *gpu, const weir_process_t *process,
                                  const unsigned char *uuid)
{
    const weir_reach_t *reach = &process->reach[gpu->index];
    for (unsigned i = 0; i < reach->links_tried; i++)
        if (memcmp(weir_header_of(process)->gpus[i].uuid, uuid, WEIR_UUID_BYTES) == 0)
            return reach->links[i];
    return WEIR_GPU_LINK_NONE;
}

/* The owner leaves an entry alone while it has our moment. */
static bool import_entry(const weir_process_t *owner, mapping_t *mapping)
{
    weir_registration_t *registration = mapping->registration;
    weir_rkey_t rkey;
    __atomic_store_n(&registration->mappings[mapping->mapper].moment, WEIR_MOMENT_LATER,
                     __ATOMIC_SEQ_CST);
    if (__atomic_load_n(&registration->id, __ATOMIC_SEQ_CST) != mapping->id)
        return false;
    memcpy(&rkey, registration->rkey, sizeof rkey);
    mapping->bytes = rkey.size;
    return tried_link(mapping->gpu, owner, rkey.uuid) >= WEIR_GPU_LINK_NVLINK &&
           weir_mem_import(mapping->gpu->device, &rkey, &mapping->import);
}

static void map_entry(weir_gpu_t *gpu, const weir_process_t *owner, unsigned index, int mapper)
{
    weir_registration_t *registration = weir_registration_of(owner, index);
    const uint64_t id = __atomic_load_n(&registration->id, __ATOMIC_ACQUIRE);
    if (!id || __atomic_load_n(&registration->mappings[mapper].moment, __ATOMIC_ACQUIRE))
        return;
    mapping_t *mapping = malloc(sizeof *mapping);
    if (!mapping)
        return;
    *mapping = (mapping_t){.gpu = gpu, .registration = registration, .id = id, .mapper = mapper};
    if (!import_entry(owner, mapping)) {
        note_unmapped(registration, mapper);
        free(mapping);
        return;
    }
    weir_list_append(&mappings, &mapping->link);
    mapped_bytes += mapping->bytes;
    note_address(registration, mapper, mapping->import.base);
}

bool weir_registry_is_current(const weir_gpu_t *gpu, const weir_process_t *process)
{
    return process->reach[gpu->index].registry_version ==
               weir_header_of(process)->registry_version ||
           process == weir_own_process() || !weir_settings.ipc;
}

void weir_registry_map(weir_gpu_t *gpu, weir_process_t *process)
{
    const weir_segment_header_t *header = weir_header_of(process);
    weir_reach_t *reach = &process->reach[gpu->index];
    const uint64_t version = header->registry_version;
    if (weir_registry_is_current(gpu, process))
        return;
    pthread_mutex_lock(&mutex);
    const int mapper = become_mapper(gpu, process);
    if (try_links(gpu, process, mapper)) {
        for (unsigned index = WEIR_MOST_GPUS; mapper >= 0 && index < header->registry_end; index++)
            map_entry(gpu, process, index, mapper);
        reach->registry_version = version;
    }
    pthread_mutex_unlock(&mutex);
}

weir_gpu_link_t weir_gpu_link(weir_gpu_t *gpu, weir_process_t *process, const unsigned char *uuid)
{
    if (process == weir_own_process())
        return memcmp(gpu->device->uuid, uuid, WEIR_UUID_BYTES) ? WEIR_GPU_LINK_NONE
                                                                : WEIR_GPU_LINK_SAME;
    weir_registry_map(gpu, process);
    return tried_link(gpu, process, uuid);
}

bool weir_gpu_import(weir_gpu_t *gpu, weir_process_t *process, const weir_rkey_t *rkey,
                     weir_import_t *import)
{
    *import = (weir_import_t){.device = gpu->device};
    return rkey->id && weir_gpu_link(gpu, process, rkey->uuid) != WEIR_GPU_LINK_NONE &&
           weir_mem_import(gpu->device, rkey, import);
}

/* Unmapping ------------------------------------------------------------------------------------ */

/* Closing waits for the kernels that are enqueued, and holds up the program's CUDA calls meanwhile.
 * So the waits for messages that are enqueued now end first. After an abort a kernel may still read
 * the memory, so this also hears of that abort, and waits for any launch that is being made. */
static void await_messages(const weir_gpu_t *gpu)
{
    weir_progress_lock();
    weir_progress_poll();
    const uint64_t begun = gpu->waits_begun;
    while (gpu->waits_ended < begun || gpu->launching) {
        weir_progress_unlock();
        weir_sleep(WEIR_UNMAP_POLL_PERIOD);
        weir_progress_lock();
        weir_progress_poll();
    }
    weir_progress_unlock();
}

static void drop(mapping_t *mapping)
{
    mapped_bytes -= mapping->bytes;
    note_unmapped(mapping->registration, mapping->mapper);
    free(mapping);
}

static void unmap(mapping_t *mapping)
{
    await_messages(mapping->gpu);
    weir_mem_close(&mapping->import);
    drop(mapping);
}

static void unmap_those(bool are_all_due)
{
    weir_link_t due = {0};
    if (mapped_bytes)
        weir_gpus_count_resets();
    pthread_mutex_lock(&mutex);
    weir_list_for_each (link, &mappings) {
        const mapping_t *mapping = weir_container_of(link, mapping_t, link);
        if (are_all_due ||
            __atomic_load_n(&mapping->registration->id, __ATOMIC_ACQUIRE) != mapping->id) {
            weir_list_remove(link);
            weir_list_append(&due, link);
        }
    }
    pthread_mutex_unlock(&mutex);
    for (weir_link_t *link; (link = weir_list_pop(&due));)
        unmap(weir_container_of(link, mapping_t, link));
}

static void forget_links(const weir_gpu_t *gpu, weir_process_t *process)
{
    weir_reach_t *reach = &process->reach[gpu->index];
    const int mapper = weir_registry_mapper(process, weir_own_process(), gpu->index);
    for (unsigned index = 0; mapper >= 0 && index < WEIR_MOST_GPUS; index++)
        note_unmapped(weir_registration_of(process, index), mapper);
    memset(reach->links, WEIR_GPU_LINK_NONE, sizeof reach->links);
    reach->links_tried = WEIR_MOST_GPUS;
}

void weir_registry_forget_mappings(const weir_gpu_t *gpu)
{
    pthread_mutex_lock(&mutex);
    weir_list_for_each (link, &mappings) {
        mapping_t *mapping = weir_container_of(link, mapping_t, link);
        if (mapping->gpu != gpu)
            continue;
        weir_list_remove(link);
        drop(mapping);
    }
    for (weir_process_t *process = weir_process_first(); process; process = process->next)
        forget_links(gpu, process);
    pthread_mutex_unlock(&mutex);
}

static void unmap_retired(void *unused)
{
    (void)unused;
    weir_progress_lock();
    is_unmapping_due = false;
    weir_progress_unlock();
    unmap_those(false);
}

void weir_registry_deliver(weir_peer_t *peer, const void *message, size_t bytes)
{
    (void)peer;
    (void)message;
    (void)bytes;
    if (is_unmapping_due || is_finalized)
        return;
    if (!unmapper)
        weir_progress_check(weir_worker_create("weir-unmap", &unmapper));
    is_unmapping_due = unmapper != NULL;
    if (unmapper)
        weir_worker_push(unmapper, unmap_retired, NULL);
}

void weir_registry_unmap_all(void)
{
    weir_progress_lock();
    is_finalized = true;
    weir_progress_unlock();
    if (unmapper)
        weir_worker_destroy(unmapper);
    unmap_those(true);
}
