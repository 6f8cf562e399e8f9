/*
 * A thread stands for the adapter, and takes its jobs in order: this rank's accesses, and the
 * packets of any rank's. Packets are active messages of the MPI transport. On a real GPU the thread
 * copies through pinned memory on a stream of its own, so unlike an adapter it waits behind a
 * cudaFree.
 */
#include "net/adapter.h"

#include "base/settings.h"
#include "base/sizes.h"
#include "bootstrap/bootstrap.h"
#include "harness/check.h"
#include "mem/alloc.h"
#include "progress/progress.h"
#include "sim/memory.h"

#include <stdlib.h>

enum { KEY_ID = 0, PACKET_BYTES = 64 << 10 };

typedef enum { START, WRITE, READ, DATA, END } packet_kind_t;

typedef struct {
    uint64_t region, offset;
} place_t;

typedef struct {
    uint64_t kind, access, has_failed, is_last;
    place_t place; /* in DATA, the offset is from the start of the access */
    uint64_t bytes;
    place_t signal;
    uint64_t signal_value, signal_bytes;
} packet_t;

typedef struct {
    weir_link_t link;
    int rank;
    packet_t packet;
    char data[];
} job_t;

typedef struct {
    weir_link_t link;
    uint64_t id;
    char *base;
    weir_device_t *device;
    weir_link_t held; /* the jobs of writes that have yet to reach the GPU */
} region_t;

typedef struct {
    weir_link_t link;
    weir_net_op_t *op;
    int rank;
    packet_t request;
    uint64_t gpu_region; /* around op->local, or 0 */
    bool has_ended, has_failed;
} access_t;

typedef struct {
    weir_net_t net;
    weir_net_t *wire;
    int rank;
    pthread_t thread;
    /* The thread holds both during a job, but for the second during a CUDA call. So the proxy takes
     * only the second. */
    pthread_mutex_t gpu_mutex, mutex;
    pthread_cond_t has_job;
    weir_link_t jobs, regions, accesses;
    uint64_t last_id;
    bool is_working, is_closing;
    weir_queue_t queue; /* of a real GPU */
    weir_host_area_t pinned;
    char data[PACKET_BYTES];
} adapter_t;

adapter_faults_t adapter_faults;
adapter_counts_t adapter_counts;

bool adapter_is_ordered(void)
{
    const char *order = getenv("TEST_ADAPTER");
    if (!order || (strcmp(order, "ordered") != 0 && strcmp(order, "unordered") != 0))
        test_fail(__FILE__, __LINE__, "TEST_ADAPTER is neither ordered nor unordered");
    return strcmp(order, "ordered") == 0;
}

static adapter_t *as_adapter(weir_net_t *net)
{
    return weir_container_of(net, adapter_t, net);
}

static region_t *find_region(const adapter_t *self, uint64_t id)
{
    weir_list_for_each (link, &self->regions)
        if (weir_container_of(link, region_t, link)->id == id)
            return weir_container_of(link, region_t, link);
    return NULL;
}

static access_t *find_access(const adapter_t *self, uint64_t id)
{
    weir_list_for_each (link, &self->accesses)
        if (weir_container_of(link, access_t, link)->request.access == id)
            return weir_container_of(link, access_t, link);
    return NULL;
}

static job_t *make_job(int from, const packet_t *packet, const void *data, size_t bytes)
{
    job_t *job = malloc(sizeof *job + bytes);
    CHECK(job);
    *job = (job_t){.rank = from, .packet = *packet};
    if (bytes)
        memcpy(job->data, data, bytes);
    return job;
}

static void free_jobs(weir_link_t *jobs)
{
    for (weir_link_t *link; (link = weir_list_pop(jobs));)
        free(weir_container_of(link, job_t, link));
}

/* The thread ----------------------------------------------------------------------------------- */

static void copy_on_gpu(adapter_t *self, char *on_gpu, char *data, size_t bytes, bool to_gpu)
{
    weir_queue_t *queue = &self->queue;
    char *seen = queue->ops ? self->pinned.at : sim_translate((uintptr_t)on_gpu);
    if (to_gpu)
        memcpy(seen, data, bytes);
    if (queue->ops) {
        const uint64_t ends[] = {self->pinned.address, (uintptr_t)on_gpu};
        pthread_mutex_unlock(&self->mutex);
        CHECK_OK(queue->ops->copy(queue, ends[to_gpu], ends[!to_gpu], bytes));
        CHECK_OK(queue->ops->sync(queue));
        pthread_mutex_lock(&self->mutex);
    }
    if (!to_gpu)
        memcpy(data, seen, bytes);
}

/* These two return false if the region is gone. */
static bool load(adapter_t *self, place_t place, size_t bytes)
{
    const region_t *region = find_region(self, place.region);
    if (!region || !bytes)
        return region;
    if (region->device) {
        adapter_counts.bytes_read += (long)bytes;
        if ((uintptr_t)region->base == adapter_counts.watched)
            adapter_counts.watched_bytes_read += (long)bytes;
        copy_on_gpu(self, region->base + place.offset, self->data, bytes, false);
    } else {
        memcpy(self->data, region->base + place.offset, bytes);
    }
    return true;
}

static bool store(adapter_t *self, place_t place, char *data, size_t bytes, bool may_hold)
{
    region_t *region = find_region(self, place.region);
    if (!region || !bytes || (region->device && adapter_faults.loses_writes))
        return region;
    if (!region->device) {
        memcpy(region->base + place.offset, data, bytes);
    } else if (may_hold && !region->device->orders_rdma_writes) {
        const packet_t write = {.place = place, .bytes = bytes};
        weir_list_append(&region->held, &make_job(self->rank, &write, data, bytes)->link);
    } else {
        adapter_counts.bytes_written += (long)bytes;
        copy_on_gpu(self, region->base + place.offset, data, bytes, true);
    }
    return true;
}

static void send_packet(adapter_t *self, int to, const packet_t *packet, bool has_data)
{
    CHECK_OK(weir_net_send(
        self->wire, to,
        &(weir_am_t){packet, self->data, sizeof *packet, has_data ? packet->bytes : 0, true}));
}

/* The part of `whole` from `done` on that one packet carries. */
static packet_t part_of(packet_t whole, uint64_t done)
{
    whole.place.offset += done;
    whole.is_last = whole.bytes - done <= PACKET_BYTES;
    whole.bytes = weir_min(whole.bytes - done, PACKET_BYTES);
    return whole;
}

static place_t local_place(const access_t *access, uint64_t done)
{
    return (place_t){access->gpu_region,
                     (uintptr_t)access->op->local - (uintptr_t)access->op->region->base + done};
}

/* The access may be abandoned during a copy, so it is looked for again each time. */
static void start_access(adapter_t *self, uint64_t id)
{
    const access_t *access = NULL;
    for (uint64_t done = 0; (access = find_access(self, id)); done += PACKET_BYTES) {
        const int to = access->rank;
        if (access->request.kind == READ) {
            send_packet(self, to, &access->request, false);
            return;
        }
        const packet_t part = part_of(access->request, done);
        if (part.bytes && !access->gpu_region)
            memcpy(self->data, access->op->local + done, part.bytes);
        else if (part.bytes && !load(self, local_place(access, done), part.bytes))
            test_fail(__FILE__, __LINE__, "a put's GPU region is deregistered before its end");
        send_packet(self, to, &part, true);
        if (part.is_last)
            return;
    }
}

static void serve_write(adapter_t *self, job_t *job)
{
    const packet_t *write = &job->packet;
    const bool is_stored = store(self, write->place, job->data, write->bytes, true);
    const region_t *signal = find_region(self, write->signal.region);
    if (is_stored && write->is_last && signal) {
        void *word = signal->base + write->signal.offset;
        CHECK(!signal->device);
        if (write->signal_bytes == sizeof(uint32_t))
            __atomic_store_n((uint32_t *)word, (uint32_t)write->signal_value, __ATOMIC_RELEASE);
        else
            __atomic_store_n((uint64_t *)word, write->signal_value, __ATOMIC_RELEASE);
    }
    if (write->is_last)
        send_packet(self, job->rank, &(packet_t){END, write->access, .has_failed = !is_stored},
                    false);
}

static void serve_read(adapter_t *self, const job_t *job)
{
    region_t *region = find_region(self, job->packet.place.region);
    if (region && region->device && job->packet.bytes) {
        if (adapter_faults.never_answers)
            return;
        adapter_counts.flushes += job->rank == self->rank;
        for (weir_link_t *link; (link = weir_list_pop(&region->held));) {
            job_t *write = weir_container_of(link, job_t, link);
            store(self, write->packet.place, write->data, write->packet.bytes, false);
            free(write);
        }
    }
    bool is_loaded = region;
    for (uint64_t done = 0; is_loaded && done < job->packet.bytes; done += PACKET_BYTES) {
        packet_t part = part_of(job->packet, done);
        is_loaded = load(self, part.place, part.bytes);
        part.kind = DATA;
        part.place.offset = done;
        if (is_loaded)
            send_packet(self, job->rank, &part, true);
    }
    send_packet(self, job->rank, &(packet_t){END, job->packet.access, .has_failed = !is_loaded},
                false);
}

static void take_answer(adapter_t *self, job_t *job)
{
    const packet_t *answer = &job->packet;
    access_t *access = find_access(self, answer->access);
    if (!access)
        return;
    if (answer->kind == END) {
        access->has_ended = true;
        access->has_failed = answer->has_failed;
    } else if (access->gpu_region) {
        store(self, local_place(access, answer->place.offset), job->data, answer->bytes, true);
    } else {
        memcpy(access->op->local + answer->place.offset, job->data, answer->bytes);
    }
}

static job_t *await_job(adapter_t *self)
{
    pthread_mutex_lock(&self->mutex);
    self->is_working = false;
    while (weir_list_is_empty(&self->jobs) && !self->is_closing)
        pthread_cond_wait(&self->has_job, &self->mutex);
    self->is_working = !self->is_closing;
    job_t *job =
        self->is_working ? weir_container_of(weir_list_pop(&self->jobs), job_t, link) : NULL;
    pthread_mutex_unlock(&self->mutex);
    for (; adapter_faults.is_paused; weir_sleep(WEIR_MILLISECOND))
        adapter_faults.is_holding_a_job = true;
    adapter_faults.is_holding_a_job = false;
    return job;
}

static void *run_jobs(void *arg)
{
    adapter_t *self = arg;
    for (job_t *job; (job = await_job(self)); free(job)) {
        pthread_mutex_lock(&self->gpu_mutex);
        pthread_mutex_lock(&self->mutex);
        if (job->packet.kind == START)
            start_access(self, job->packet.access);
        else if (job->packet.kind == WRITE)
            serve_write(self, job);
        else if (job->packet.kind == READ)
            serve_read(self, job);
        else
            take_answer(self, job);
        pthread_mutex_unlock(&self->mutex);
        pthread_mutex_unlock(&self->gpu_mutex);
    }
    return NULL;
}

/* Memory --------------------------------------------------------------------------------------- */

/* As a real transport may. It hangs in a caller that holds the progress lock, and the simulated GPU
 * fails it in the progress thread. */
static void call_cuda(weir_net_t *net)
{
    weir_unlock(&net->lock);
    weir_progress_lock();
    weir_progress_unlock();
    weir_accelerator()->classify(net, &(weir_memory_t){0});
    weir_lock(&net->lock);
}

static void open_gpu(adapter_t *self, weir_device_t *device)
{
    pthread_mutex_lock(&self->gpu_mutex);
    if (device->orders_rdma_writes != adapter_is_ordered()) /* only at its first region */
        device->orders_rdma_writes = adapter_is_ordered();
    if (!self->queue.ops && !test_setting("TEST_SIM", 0)) {
        CHECK_OK(weir_host_area_create(PACKET_BYTES, device, &self->pinned));
        CHECK_OK(device->ops->create_queue(device, &self->queue));
    }
    pthread_mutex_unlock(&self->gpu_mutex);
}

static weir_status_t adapter_register(weir_net_t *net, weir_net_region_t *given)
{
    adapter_t *self = as_adapter(net);
    if (given->device) {
        call_cuda(net);
        if (adapter_faults.refuses_registering)
            return weir_fail(WEIR_ERR_UNSUPPORTED, "the adapter refuses GPU memory");
        adapter_counts.registered++;
        weir_unlock(&net->lock);
        open_gpu(self, given->device);
        weir_lock(&net->lock);
    }
    region_t *region = malloc(sizeof *region);
    CHECK(region);
    pthread_mutex_lock(&self->mutex);
    *region = (region_t){.id = ++self->last_id, .base = given->base, .device = given->device};
    weir_list_append(&self->regions, &region->link);
    pthread_mutex_unlock(&self->mutex);
    given->handle = region;
    given->key = (weir_net_key_t){{[KEY_ID] = region->id, [ADAPTER_KEY_ON_GPU] = !!given->device}};
    return WEIR_OK;
}

/* As with verbs, the key is void from then on, so nothing is ever held. */
static bool adapter_deregister(weir_net_t *net, weir_net_region_t *given, bool gives_up)
{
    adapter_t *self = as_adapter(net);
    region_t *region = given->handle;
    (void)gives_up;
    if (given->device) {
        call_cuda(net);
        adapter_counts.deregistered++;
        weir_unlock(&net->lock);
        pthread_mutex_lock(&self->gpu_mutex);
    }
    pthread_mutex_lock(&self->mutex);
    weir_list_remove(&region->link);
    pthread_mutex_unlock(&self->mutex);
    if (given->device) {
        pthread_mutex_unlock(&self->gpu_mutex);
        weir_lock(&net->lock);
    }
    free_jobs(&region->held);
    free(region);
    return true;
}

static weir_status_t adapter_attach(weir_net_t *net, weir_net_remote_t *remote)
{
    const bool is_of_peer = remote->rank != as_adapter(net)->rank;
    if (remote->key.words[ADAPTER_KEY_ON_GPU]) {
        CHECK(net->has_gpudirect);
        call_cuda(net);
        if (is_of_peer && adapter_faults.refuses_attaching)
            return weir_fail(WEIR_ERR_UNSUPPORTED, "the adapter refuses the key");
        adapter_counts.attached += is_of_peer;
    }
    remote->handle = net;
    return WEIR_OK;
}

static void adapter_detach(weir_net_t *net, weir_net_remote_t *remote)
{
    if (!remote->key.words[ADAPTER_KEY_ON_GPU])
        return;
    call_cuda(net);
    adapter_counts.detached += remote->rank != as_adapter(net)->rank;
}

/* Accesses ------------------------------------------------------------------------------------- */

static void add_job(adapter_t *self, job_t *job)
{
    weir_list_append(&self->jobs, &job->link);
    pthread_cond_signal(&self->has_job);
}

static weir_status_t start(adapter_t *self, weir_net_op_t *op, packet_kind_t kind)
{
    const region_t *local = op->region && op->region->device ? op->region->handle : NULL;
    access_t *access = malloc(sizeof *access);
    CHECK(access);
    pthread_mutex_lock(&self->mutex);
    *access = (access_t){
        .op = op,
        .rank = op->remote->rank,
        .request = {.kind = kind,
                    .access = ++self->last_id,
                    .place = {op->remote->key.words[KEY_ID], op->offset},
                    .bytes = op->bytes,
                    .signal = {op->signal.remote ? op->signal.remote->key.words[KEY_ID] : 0,
                               op->signal.offset},
                    .signal_value = op->signal.value,
                    .signal_bytes = op->signal.bytes},
        .gpu_region = local ? local->id : 0};
    op->handle = access;
    weir_list_append(&self->accesses, &access->link);
    add_job(self, make_job(self->rank, &(packet_t){START, .access = self->last_id}, NULL, 0));
    pthread_mutex_unlock(&self->mutex);
    return WEIR_OK;
}

static weir_status_t adapter_put(weir_net_t *net, weir_net_op_t *op)
{
    return start(as_adapter(net), op, WRITE);
}

static weir_status_t adapter_get(weir_net_t *net, weir_net_op_t *op)
{
    return start(as_adapter(net), op, READ);
}

static void end_access(access_t *access)
{
    weir_list_remove(&access->link);
    free(access);
}

/* The thread may be amid a copy of GPU memory, which deregistering waits for. */
static bool adapter_abandon(weir_net_t *net, weir_net_op_t *op)
{
    adapter_t *self = as_adapter(net);
    pthread_mutex_lock(&self->mutex);
    const bool has_let_go = !((const access_t *)op->handle)->gpu_region;
    end_access(op->handle);
    pthread_mutex_unlock(&self->mutex);
    return has_let_go;
}

/* Progress, opening and closing ---------------------------------------------------------------- */

static weir_status_t adapter_progress(weir_net_t *net, weir_net_received_t *received, bool *moved)
{
    adapter_t *self = as_adapter(net);
    weir_net_received_t arrived;
    (void)received;
    WEIR_TRY(weir_net_progress(self->wire, &arrived, moved));
    pthread_mutex_lock(&self->mutex);
    const packet_t *packet = arrived.data;
    if (packet)
        add_job(self, make_job(arrived.rank, packet, packet + 1, arrived.bytes - sizeof *packet));
    weir_list_for_each (link, &self->accesses) {
        access_t *access = weir_container_of(link, access_t, link);
        if (!access->has_ended)
            continue;
        weir_net_complete(access->op, access->has_failed ? WEIR_ERR_STATE : WEIR_OK);
        end_access(access);
        *moved = true;
    }
    pthread_mutex_unlock(&self->mutex);
    return WEIR_OK;
}

static bool is_idle(adapter_t *self)
{
    pthread_mutex_lock(&self->mutex);
    const bool is_idle = !self->is_working && weir_list_is_empty(&self->jobs);
    pthread_mutex_unlock(&self->mutex);
    return is_idle;
}

static bool adapter_arm(weir_net_t *net)
{
    return is_idle(as_adapter(net)) && weir_net_arm(as_adapter(net)->wire);
}

static bool adapter_drain(weir_net_t *net)
{
    return is_idle(as_adapter(net)) && weir_net_drain(as_adapter(net)->wire);
}

static void adapter_close(weir_net_t *net)
{
    adapter_t *self = as_adapter(net);
    pthread_mutex_lock(&self->mutex);
    self->is_closing = true;
    pthread_cond_signal(&self->has_job);
    pthread_mutex_unlock(&self->mutex);
    pthread_join(self->thread, NULL);
    weir_net_close(self->wire);
    free_jobs(&self->jobs);
    weir_list_for_each (link, &self->accesses) {
        weir_net_complete(weir_container_of(link, access_t, link)->op, WEIR_ERR_STATE);
        end_access(weir_container_of(link, access_t, link));
    }
    if (self->queue.ops)
        self->queue.ops->destroy(&self->queue);
    weir_host_area_close(&self->pinned);
    free(self);
}

static weir_status_t adapter_open(MPI_Comm mpi, weir_net_t **net)
{
    adapter_t *self = calloc(1, sizeof *self);
    CHECK(self);
    self->net =
        (weir_net_t){.transport = &adapter_transport, .has_gpudirect = weir_settings.gpudirect};
    self->rank = weir_bootstrap_rank(mpi);
    pthread_mutex_init(&self->gpu_mutex, NULL);
    pthread_mutex_init(&self->mutex, NULL);
    pthread_cond_init(&self->has_job, NULL);
    CHECK_OK(weir_transport_mpi.open(mpi, &self->wire));
    CHECK_OK(weir_thread_start("test-adapter", run_jobs, self, &self->thread));
    *net = &self->net;
    return WEIR_OK;
}

const weir_transport_t adapter_transport = {
    .name = "adapter",
    .open = adapter_open,
    .drain = adapter_drain,
    .close = adapter_close,
    .progress = adapter_progress,
    .arm = adapter_arm,
    .register_region = adapter_register,
    .deregister_region = adapter_deregister,
    .put = adapter_put,
    .get = adapter_get,
    .flush = adapter_get, /* of no bytes */
    .abandon = adapter_abandon,
    .attach = adapter_attach,
    .detach = adapter_detach,
};
