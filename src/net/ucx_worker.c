#include "net/ucx_worker.h"

#include "base/sizes.h"
#include "base/thread.h"
#include "bootstrap/bootstrap.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Settings ------------------------------------------------------------------------------------- */

/* UCX's transports that stay within a node, where Weir has its own, or that call CUDA. */
#define LOCAL_TRANSPORTS                                                                           \
    "self,sm,shm,mm,posix,sysv,xpmem,knem,cma,cuda,cuda_ipc,gdr_copy,rc_gda,rocm,ze"

static bool is_listed(const char *name, const char *list)
{
    const size_t length = strlen(name);
    for (const char *at = list; (at = strstr(at, name)); at++)
        if ((at == list || at[-1] == ',') && (!at[length] || at[length] == ','))
            return true;
    return false;
}

static weir_status_t set(ucp_config_t *config, const char *name, const char *value)
{
    return weir_check_ucx(name, weir_ucp.config_modify(config, name, value));
}

/* The user's UCX_TLS, less what this worker must not use. GPU memory needs cuda_copy, which is what
 * recognises it, and which is then forbidden to copy. */
static weir_status_t choose_transports(ucp_config_t *config, weir_ucx_purpose_t purpose)
{
    const bool is_for_gpu = purpose == WEIR_UCX_FOR_GPU;
    const bool is_for_doorbell = purpose == WEIR_UCX_FOR_DOORBELL;
    const char *barred = is_for_gpu        ? "tcp,self,sm,cuda_ipc,gdr_copy,rc_gda,rocm,ze"
                         : is_for_doorbell ? "self,sm,gdr_copy,rocm,ze"
                                           : "self,sm,cuda,rc_gda,rocm,ze";
    const char *added = is_for_gpu        ? ",cuda_copy"
                        : is_for_doorbell ? ",cuda_copy,cuda_ipc,rc_gda"
                                          : "";
    const char *users = getenv("UCX_TLS") ?: "";
    char list[512] = "";
    char names[256];
    if (strlen(users) >= sizeof names)
        return weir_fail(WEIR_ERR_SETTING, "UCX_TLS is longer than %zu bytes", sizeof names - 1);
    if (!*users || *users == '^' || is_listed("all", users)) {
        /* A list of what to leave out draws warnings of all that the machine lacks anyway. */
        WEIR_TRY(set(config, "WARN_INVALID_CONFIG", "n"));
        snprintf(list, sizeof list, "%s%s%s", *users == '^' ? users : "^", *users == '^' ? "," : "",
                 barred);
        return set(config, "TLS", list);
    }
    size_t used = 0;
    snprintf(names, sizeof names, "%s", users);
    for (char *rest = names, *name; (name = strsep(&rest, ","));)
        if (!is_listed(name, LOCAL_TRANSPORTS ",cuda_copy") && !is_listed(name, barred))
            used += snprintf(list + used, sizeof list - used, ",%s", name);
    if (!used)
        return weir_fail(WEIR_ERR_UNSUPPORTED, "UCX_TLS names no transport for that");
    snprintf(list + used, sizeof list - used, "%s", added);
    return set(config, "TLS", list + 1);
}

static bool is_set_by_user(const char *pattern)
{
    for (char **entry = environ; *entry; entry++)
        if (fnmatch(pattern, *entry, 0) == 0)
            return true;
    return false;
}

static weir_status_t tune_for_tcp(ucp_config_t *config)
{
    static const struct {
        const char *name, *value, *users;
    } settings[] = {
        /* The two must fit each other, and hold a fragment with its header. */
        {"TCP_TX_SEG_SIZE", "257k", "UCX_*[TR]X_SEG_SIZE=*"},
        {"TCP_RX_SEG_SIZE", "257k", "UCX_*[TR]X_SEG_SIZE=*"},
        {"TCP_TX_BUFS_GROW", "1", "UCX_*TX_BUFS_GROW=*"},
        {"TCP_RX_BUFS_GROW", "1", "UCX_*RX_BUFS_GROW=*"},
        /* A host that is down must not block progress. */
        {"TCP_CONN_NB", "y", "UCX_*CONN_NB=*"},
        /* On an endpoint that reports failures it saves no copy, and only adds a round trip. */
        {"RNDV_THRESH", "inf", "UCX_RNDV_THRESH=*"},
    };
    enum { FIRST_WITH_PREFIXES = 17 };
    for (size_t i = 0; i < WEIR_COUNT_OF(settings); i++) {
        const char *name = settings[i].name;
        if (weir_ucp.minor < FIRST_WITH_PREFIXES && strncmp(name, "TCP_", strlen("TCP_")) == 0)
            name += strlen("TCP_");
        if (!is_set_by_user(settings[i].users))
            WEIR_TRY(set(config, name, settings[i].value));
    }
    return WEIR_OK;
}

/* These keep the contract, so they do not yield to the user's. */
static weir_status_t restrict_to_rdma(ucp_config_t *config)
{
    /* A CUDA copy in progress would block behind the program's cudaFree. */
    WEIR_TRY(set(config, "MEMTYPE_COPY_ENABLE", "n"));
    /* A cache would leave a key valid after its region is deregistered. */
    WEIR_TRY(set(config, "RCACHE_ENABLE", "n"));
    /* It sends no messages, and a rendezvous would demand keys that can be invalidated. */
    WEIR_TRY(set(config, "RNDV_THRESH", "inf"));
    /* The CPU would have to copy a short get's data out of its completion. */
    return set(config, "RC_TX_INLINE_RESP", "0");
}

/* To UCX, an adapter as a GPU drives it is another device, such as cuda0-mlx5_0:1. */
static weir_status_t add_gpus_adapters(ucp_config_t *config, int ordinal)
{
    const char *users = getenv("UCX_NET_DEVICES") ?: "";
    char *list = NULL;
    size_t bytes = 0;
    if (!*users || is_listed("all", users))
        return WEIR_OK;
    FILE *stream = open_memstream(&list, &bytes);
    if (!stream)
        return weir_fail_memory("the network");
    (void)fputs(users, stream);
    for (const char *name = users + (*users == '^'); *name; name += *name == ',') {
        const int length = (int)strcspn(name, ",");
        (void)fprintf(stream, ",cuda%d-%.*s", ordinal, length, name);
        name += length;
    }
    const weir_status_t status =
        fclose(stream) ? weir_fail_memory("the network") : set(config, "NET_DEVICES", list);
    free(list);
    return status;
}

static weir_status_t prepare_for_kernels(ucp_config_t *config, int ordinal)
{
    /* The machine may lack any of the lanes and devices that are named for it. */
    WEIR_TRY(set(config, "WARN_INVALID_CONFIG", "n"));
    WEIR_TRY(set(config, "RCACHE_ENABLE", "n"));
    /* A signal must not overtake its data on PCIe. Only a UCX without verbs refuses this. */
    (void)weir_ucp.config_modify(config, "IB_PCI_RELAXED_ORDERING", "no");
    /* No message is ever sent, and a kernel may use only an endpoint whose peer has answered. */
    WEIR_TRY(set(config, "RESOLVE_REMOTE_EP_ID", "on"));
    /* The peer polls only while it connects. */
    WEIR_TRY(set(config, "KEEPALIVE_INTERVAL", "inf"));
    return add_gpus_adapters(config, ordinal);
}

static weir_status_t configure(ucp_config_t *config, weir_ucx_purpose_t purpose, int gpu_ordinal)
{
    WEIR_TRY(choose_transports(config, purpose));
    if (purpose == WEIR_UCX_FOR_DOORBELL)
        return prepare_for_kernels(config, gpu_ordinal);
    if (weir_ucp.can_forbid_emulation)
        WEIR_TRY(set(config, "PROTO_EMULATION_ENABLE", "n"));
    if (purpose == WEIR_UCX_FOR_GPU)
        return restrict_to_rdma(config);
    return purpose == WEIR_UCX_FOR_TCP ? tune_for_tcp(config) : WEIR_OK;
}

/* Endpoints ------------------------------------------------------------------------------------ */

static ucs_status_t create_endpoint(const weir_ucx_worker_t *worker, const void *address,
                                    ucp_err_handler_t on_error, ucp_ep_h *ep)
{
    const ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS |
                                                  UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                                                  UCP_EP_PARAM_FIELD_ERR_HANDLER,
                                    .address = address,
                                    .err_mode = UCP_ERR_HANDLING_MODE_PEER,
                                    .err_handler = on_error};
    return weir_ucp.ep_create(worker->origin, &params, ep);
}

weir_status_t weir_ucx_connect_to(const weir_ucx_worker_t *from, const void *address, int rank,
                                  ucp_err_handler_t on_error, ucp_ep_h *ep)
{
    const ucs_status_t result =
        address ? create_endpoint(from, address, on_error, ep) : UCS_ERR_NO_ELEM;
    if (result == UCS_OK)
        return WEIR_OK;
    return weir_fail(WEIR_ERR_SYSTEM,
                     "UCX cannot reach rank %d from %s: %s. Give all ranks the same UCX_TLS, and "
                     "UCX_NET_DEVICES on one network",
                     rank, from->adapter, weir_ucp.status_string(result));
}

weir_status_t weir_ucx_connect(const weir_ucx_worker_t *from, const weir_ucx_worker_t *to, int rank,
                               ucp_err_handler_t on_error, ucp_ep_h *ep)
{
    const uint64_t *entry = (const void *)(to->addresses + to->stride * rank);
    return weir_ucx_connect_to(from, to->addresses && *entry ? entry + 1 : NULL, rank, on_error,
                               ep);
}

/* Only its printout has an endpoint's lanes in all releases. They come first there. */
enum { PRINTOUT_BYTES = 4096 };

static void print_endpoint(ucp_ep_h ep, char text[PRINTOUT_BYTES])
{
    memset(text, 0, PRINTOUT_BYTES);
    FILE *stream = fmemopen(text, PRINTOUT_BYTES - 1, "w");
    if (stream) {
        weir_ucp.ep_print_info(ep, stream);
        (void)fclose(stream);
    }
}

bool weir_ucx_has_lane(ucp_ep_h ep, const char *transport)
{
    char text[PRINTOUT_BYTES];
    char lane[32];
    print_endpoint(ep, text);
    snprintf(lane, sizeof lane, ":%s/", transport);
    return strstr(text, lane);
}

void weir_ucx_disconnect(ucp_ep_h *ep)
{
    const ucp_request_param_t params = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                        .flags = UCP_EP_CLOSE_FLAG_FORCE};
    void *request = *ep ? weir_ucp.ep_close_nbx(*ep, &params) : NULL;
    if (UCS_PTR_IS_PTR(request))
        weir_ucp.request_free(request);
    *ep = NULL;
}

bool weir_ucx_worker_progress(const weir_ucx_worker_t *worker)
{
    unsigned events = worker->handle ? weir_ucp.worker_progress(worker->handle) : 0;
    if (worker->origin != worker->handle)
        events += weir_ucp.worker_progress(worker->origin);
    return events;
}

/* Opening and closing -------------------------------------------------------------------------- */

/* An endpoint's first lane is UCX's choice for messages. */
static void name_adapter(weir_ucx_worker_t *worker, ucp_ep_h ep)
{
    char text[PRINTOUT_BYTES];
    print_endpoint(ep, text);
    const char *lane = strstr(text, "lane[0]:");
    if (!lane || sscanf(lane, "lane[0]: %*[0-9]:%127s", worker->adapter) != 1)
        snprintf(worker->adapter, sizeof worker->adapter, "unknown");
    char *path = strrchr(worker->adapter, '.');
    if (path)
        *path = '\0';
}

static ucs_status_t await(const weir_ucx_worker_t *worker, ucs_status_ptr_t request)
{
    if (!UCS_PTR_IS_PTR(request))
        return UCS_PTR_STATUS(request);
    const uint64_t deadline = weir_now() + WEIR_UCX_CONNECTING_PERIOD;
    ucs_status_t result = UCS_INPROGRESS;
    for (weir_backoff_t backoff = {0}; result == UCS_INPROGRESS; weir_backoff(&backoff)) {
        weir_ucx_worker_progress(worker);
        result = weir_now() < deadline ? weir_ucp.request_check_status(request) : UCS_ERR_TIMED_OUT;
    }
    weir_ucp.request_free(request);
    return result;
}

static void ignore_error(void *arg, ucp_ep_h ep, ucs_status_t result)
{
    (void)arg;
    (void)ep;
    (void)result;
}

/* A connection to itself shows that the adapter works, before any peer depends on it. */
static weir_status_t try_adapter(weir_ucx_worker_t *worker)
{
    ucp_ep_h ep = NULL;
    ucs_status_t result =
        create_endpoint(worker, worker->own_address, (ucp_err_handler_t){ignore_error, NULL}, &ep);
    if (result == UCS_OK) {
        name_adapter(worker, ep);
        result = await(worker, weir_ucp.ep_flush_nbx(ep, &(ucp_request_param_t){0}));
        weir_ucx_disconnect(&ep);
    }
    return weir_check_ucx("connecting to itself", result);
}

/* UCP_FEATURE_DEVICE, which older headers lack. */
#if UCP_API_MINOR >= 20
#define FEATURE_DEVICE UCP_FEATURE_DEVICE
#else
#define FEATURE_DEVICE 0
#endif

/* Without atomics, memory would not be registered for a kernel's adds. */
static uint64_t features_for(weir_ucx_purpose_t purpose)
{
    return UCP_FEATURE_RMA | (purpose == WEIR_UCX_FOR_GPU ? 0 : UCP_FEATURE_AM) |
           (purpose == WEIR_UCX_FOR_DOORBELL ? UCP_FEATURE_AMO64 | FEATURE_DEVICE : 0);
}

static weir_status_t create_context(weir_ucx_worker_t *worker, weir_ucx_purpose_t purpose)
{
    const bool is_for_gpu = purpose == WEIR_UCX_FOR_GPU;
    /* GPU memory is registered without the network's lock. */
    const ucp_params_t params = {.field_mask =
                                     UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_MT_WORKERS_SHARED,
                                 .features = features_for(purpose),
                                 .mt_workers_shared = is_for_gpu};
    ucp_config_t *config = NULL;
    WEIR_TRY(
        weir_check_ucx("reading the UCX_ variables", weir_ucp.config_read(NULL, NULL, &config)));
    weir_status_t status = configure(config, purpose, worker->gpu_ordinal);
    if (status == WEIR_OK)
        status = weir_check_ucx("ucp_init", weir_ucp.init_version(1, WEIR_UCX_OLDEST, &params,
                                                                  config, &worker->context));
    weir_ucp.config_release(config);
    return status;
}

static weir_status_t create_worker(weir_ucx_worker_t *worker, weir_ucx_purpose_t purpose)
{
    const ucp_worker_params_t params = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                        .thread_mode = UCS_THREAD_MODE_SERIALIZED};
    const bool is_for_doorbell = purpose == WEIR_UCX_FOR_DOORBELL;
    ucp_worker_attr_t attributes = {
        .field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS | UCP_WORKER_ATTR_FIELD_ADDRESS_FLAGS,
        .address_flags = is_for_doorbell ? 0 : UCP_WORKER_ADDRESS_FLAG_NET_ONLY};
    WEIR_TRY(create_context(worker, purpose));
    WEIR_TRY(weir_check_ucx("ucp_worker_create",
                            weir_ucp.worker_create(worker->context, &params, &worker->handle)));
    if (purpose == WEIR_UCX_FOR_GPU || is_for_doorbell)
        WEIR_TRY(weir_check_ucx("ucp_worker_create",
                                weir_ucp.worker_create(worker->context, &params, &worker->origin)));
    else
        worker->origin = worker->handle;
    WEIR_TRY(
        weir_check_ucx("ucp_worker_query", weir_ucp.worker_query(worker->handle, &attributes)));
    worker->own_address = attributes.address;
    worker->own_address_bytes = attributes.address_length;
    if (!is_for_doorbell)
        return try_adapter(worker);
    /* Closing an endpoint on cuda_ipc may unmap memory, so there is no trial. */
    snprintf(worker->adapter, sizeof worker->adapter, "the GPU's adapter");
    return WEIR_OK;
}

typedef struct {
    weir_ucx_worker_t *worker;
    weir_ucx_purpose_t purpose;
    weir_error_t outcome;
} opening_t;

static void *run_opening(void *arg)
{
    opening_t *opening = arg;
    weir_error_keep(&opening->outcome, create_worker(opening->worker, opening->purpose));
    return NULL;
}

/* ucp_init sets CU_CTX_SYNC_MEMOPS on the current context, whatever its transports. A new thread
 * has none. */
weir_status_t weir_ucx_worker_open(weir_ucx_worker_t *worker, weir_ucx_purpose_t purpose)
{
    opening_t opening = {.worker = worker, .purpose = purpose};
    pthread_t thread;
    WEIR_TRY(weir_thread_start("weir-ucx", run_opening, &opening, &thread));
    pthread_join(thread, NULL);
    if (opening.outcome.status == WEIR_OK)
        return WEIR_OK;
    weir_ucx_worker_close(worker);
    return weir_fail(
        opening.outcome.status == WEIR_ERR_SYSTEM ? WEIR_ERR_UNSUPPORTED : opening.outcome.status,
        "UCX cannot open %s with UCX_TLS=%s and UCX_NET_DEVICES=%s: %s. Name one that "
        "`ucx_info -d` lists",
        purpose == WEIR_UCX_FOR_GPU ? "an RDMA adapter" : "a network adapter",
        getenv("UCX_TLS") ?: "all", getenv("UCX_NET_DEVICES") ?: "all", opening.outcome.text);
}

void weir_ucx_worker_close(weir_ucx_worker_t *worker)
{
    if (worker->own_address)
        weir_ucp.worker_release_address(worker->handle, worker->own_address);
    if (worker->origin && worker->origin != worker->handle)
        weir_ucp.worker_destroy(worker->origin);
    if (worker->handle)
        weir_ucp.worker_destroy(worker->handle);
    if (worker->context)
        weir_ucp.cleanup(worker->context);
    free(worker->addresses);
    *worker = (weir_ucx_worker_t){0};
}

weir_status_t weir_ucx_worker_swap_addresses(weir_ucx_worker_t *worker, MPI_Comm mpi)
{
    int64_t longest = (int64_t)worker->own_address_bytes;
    WEIR_TRY(weir_bootstrap_maximum(mpi, &longest, 1));
    if (!longest)
        return WEIR_OK;
    const size_t ranks = (size_t)weir_bootstrap_size(mpi);
    worker->stride = (1 + weir_divide_up((uint64_t)longest, sizeof(uint64_t))) * sizeof(uint64_t);
    worker->addresses = calloc(ranks + 1, worker->stride);
    const weir_status_t status =
        weir_bootstrap_agree(mpi, worker->addresses ? WEIR_OK : weir_fail_memory("the network"));
    if (!worker->addresses || status != WEIR_OK)
        return status;
    uint64_t *own = (void *)(worker->addresses + ranks * worker->stride);
    *own = worker->own_address_bytes;
    if (*own)
        memcpy(own + 1, worker->own_address, *own);
    return weir_bootstrap_allgather(mpi, own, worker->addresses, worker->stride);
}

/* GPU memory ----------------------------------------------------------------------------------- */

weir_status_t weir_ucx_worker_check_cuda(weir_ucx_worker_t *worker)
{
    ucp_context_attr_t attributes = {.field_mask = UCP_ATTR_FIELD_MEMORY_TYPES};
    if (weir_ucp.context_query(worker->context, &attributes) == UCS_OK &&
        attributes.memory_types & UCS_BIT(UCS_MEMORY_TYPE_CUDA))
        return WEIR_OK;
    weir_ucx_worker_close(worker);
    return weir_fail(WEIR_ERR_UNSUPPORTED,
                     "%s knows no GPU memory. Use one that was built with CUDA", weir_ucp.name);
}

weir_status_t weir_ucx_worker_map(const weir_ucx_worker_t *worker, void *base, size_t bytes,
                                  ucp_mem_h *memh)
{
    const ucp_mem_map_params_t params = {.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                                                       UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                                                       UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE,
                                         .address = base,
                                         .length = bytes,
                                         .memory_type = UCS_MEMORY_TYPE_CUDA};
    ucp_mem_h mapped = NULL;
    const ucs_status_t result = weir_ucp.mem_map(worker->context, &params, &mapped);
    if (result != UCS_OK)
        return weir_fail(WEIR_ERR_SYSTEM,
                         "UCX cannot register %zu bytes of GPU memory with %s: %s. That needs the "
                         "module nvidia-peermem or a driver with DMA-BUF, room in the GPU's BAR, "
                         "and `ulimit -l unlimited`",
                         bytes, worker->adapter, weir_ucp.status_string(result));
    *memh = mapped;
    return WEIR_OK;
}

weir_status_t weir_ucx_worker_pack_key(const weir_ucx_worker_t *worker, ucp_mem_h memh, void *key,
                                       size_t capacity)
{
    void *packed = NULL;
    size_t bytes = 0;
    WEIR_TRY(weir_check_ucx("ucp_rkey_pack",
                            weir_ucp.rkey_pack(worker->context, memh, &packed, &bytes)));
    if (bytes <= capacity)
        memcpy(key, packed, bytes);
    weir_ucp.rkey_buffer_release(packed);
    if (bytes <= capacity)
        return WEIR_OK;
    return weir_fail(WEIR_ERR_LIMIT,
                     "UCX uses more adapters than a remote key can name. Start the job with "
                     "weir-run, or give each rank its nearest in UCX_NET_DEVICES");
}
