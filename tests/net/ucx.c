/* What is particular to the UCX transport. Cases watch or spoil its calls through Weir's table. */
#include "base/settings.h"
#include "net/net.h"
#include "net/ucx_library.h"

/* After those, whose parameters would shadow `rank`. */
#include "harness/rig.h"

#include <signal.h>
#include <stdlib.h>

static weir_ucp_t real;

static void load(void)
{
    CHECK_OK(weir_ucp_load());
    real = weir_ucp;
}

static weir_net_t *open_net(void)
{
    weir_net_t *net = NULL;
    CHECK_OK(weir_net_open(MPI_COMM_WORLD, &net));
    return net;
}

/* Opening -------------------------------------------------------------------------------------- */

static void on_hangup(int signal)
{
    (void)signal;
}

TEST(ucx, loading_it_leaves_the_programs_signals_alone, 2, NEEDS_FIRST_USE)
{
    CHECK(signal(SIGHUP, on_hangup) != SIG_ERR);
    create_world();
    CHECK(signal(SIGHUP, SIG_DFL) == on_hangup);
}

static char settings[2048];

static ucs_status_t note_setting(ucp_config_t *config, const char *name, const char *value)
{
    const size_t used = strlen(settings);
    snprintf(settings + used, sizeof settings - used, "%s=%s ", name, value);
    return real.config_modify(config, name, value);
}

static void open_with(const char *variable, const char *value)
{
    test_context("%s=%s", variable, value);
    *settings = '\0';
    setenv(variable, value, true);
    weir_net_t *net = open_net();
    unsetenv(variable);
    CHECK(strstr(weir_net_name(net), "UCX 1.") && strcmp(weir_net_adapter(net), "tcp/lo") == 0);
    weir_net_close(net);
}

TEST(ucx, the_tuning_yields_to_the_users_settings, 2, 0)
{
    load();
    weir_ucp.config_modify = note_setting;
    open_with("UCX_TCP_RX_SEG_SIZE", "32k");
    CHECK(!strstr(settings, "SEG_SIZE") && strstr(settings, "RNDV_THRESH"));
    open_with("UCX_RNDV_THRESH", "32k");
    CHECK(strstr(settings, "TX_SEG_SIZE") && !strstr(settings, "RNDV_THRESH"));
    open_with("UCX_TLS", "cuda,tcp,sm,cuda_ipc,self");
    CHECK(strstr(settings, "TLS=tcp "));
    open_with("UCX_TLS", "^ib");
    CHECK(strstr(settings, "TLS=^ib,self,sm,cuda,"));
    weir_ucp = real;
}

static void check_all_ranks_fail(weir_status_t status, const char *words)
{
    weir_net_t *net = NULL;
    CHECK_FAILS(weir_net_open(MPI_COMM_WORLD, &net), status, words);
}

TEST(ucx, ranks_fail_together_and_say_why, 2, 0)
{
    const uint64_t ucx = weir_settings.net;
    weir_settings.net = rank == 1 ? WEIR_NET_MPI : ucx;
    check_all_ranks_fail(WEIR_ERR_SETTING, "different values of WEIR_NET");
    weir_settings.net = ucx;

    setenv("UCX_NET_DEVICES", rank == 1 ? "absent0:1" : "lo", true);
    check_all_ranks_fail(WEIR_ERR_UNSUPPORTED, "UCX_NET_DEVICES=absent0:1: ");
    setenv("UCX_NET_DEVICES", "lo", true);

    setenv("UCX_TLS", rank == 1 ? "sm,self" : "tcp", true);
    check_all_ranks_fail(WEIR_ERR_UNSUPPORTED, "UCX_TLS=sm,self and");
    unsetenv("UCX_TLS");

    weir_settings.cuda_aware_mpi = rank == 1;
    check_all_ranks_fail(WEIR_ERR_SETTING, "set WEIR_GPUDIRECT=1 in its place");
    weir_settings.cuda_aware_mpi = false;
}

TEST(ucx, tcp_is_no_path_for_gpu_memory, 2, 0)
{
    load();
    weir_settings.gpudirect = true;
    for (int is_new = 0; is_new <= real.can_forbid_emulation; is_new++) {
        weir_ucp.can_forbid_emulation = is_new;
        weir_net_t *net = open_net();
        CHECK_FAILS(weir_net_check_gpudirect(net), WEIR_ERR_UNSUPPORTED,
                    is_new ? "cannot open an RDMA adapter" : "is too old");
        weir_net_close(net);
    }
    weir_settings.gpudirect = false;
    weir_ucp = real;
}

/* As when UCX cannot register the memory that a long put is for. */
static ucs_status_ptr_t refuse_to_fetch(ucp_worker_h worker, void *rendezvous, void *buffer,
                                        size_t bytes, const ucp_request_param_t *params)
{
    (void)buffer, (void)bytes, (void)params;
    real.am_data_release(worker, rendezvous);
    return UCS_STATUS_PTR(UCS_ERR_IO_ERROR);
}

TEST(ucx, a_put_that_its_target_cannot_take_is_reported, 2, 0)
{
    const buffer_t buffer = buffer_create(PAGEABLE, 128 * KIB);
    weir_net_region_t region = {.base = buffer.at, .bytes = buffer.bytes};
    load();
    setenv("UCX_RNDV_THRESH", "16k", true);
    weir_net_t *net = open_net();
    unsetenv("UCX_RNDV_THRESH");
    CHECK_OK(weir_net_register(net, &region));
    const weir_net_remote_t remote = {.rank = rank, .key = region.key};
    weir_net_op_t put = {.local = buffer.at, .remote = &remote, .bytes = buffer.bytes};
    weir_ucp.am_recv_data_nbx = refuse_to_fetch;
    CHECK_OK(weir_net_put(net, &put));
    while (!weir_net_drain(net))
        CHECK_OK(weir_net_progress(net, &(weir_net_received_t){0}, &(bool){false}));
    CHECK_FAILS(weir_net_check_peer(net, rank), WEIR_ERR_SYSTEM, "Input/output error");
    weir_ucp = real;
    weir_net_close(net);
}

/* With TEST_BAR and WEIR_GPUDIRECT ------------------------------------------------------------- */

static ucs_status_t refuse_to_map(ucp_context_h context, const ucp_mem_map_params_t *params,
                                  ucp_mem_h *memh)
{
    (void)context, (void)params, (void)memh;
    return UCS_ERR_IO_ERROR;
}

TEST(ucx_gpu, a_failed_registration_names_the_cure, 2, NEEDS_GPU)
{
    static weir_device_t device;
    const buffer_t buffer = buffer_create(DEVICE, KIB);
    weir_net_region_t region = {.base = buffer.at, .bytes = buffer.bytes, .device = &device};
    load();
    weir_net_t *net = open_net();
    weir_ucp.mem_map = refuse_to_map;
    CHECK_FAILS(weir_net_register(net, &region), WEIR_ERR_SYSTEM, "nvidia-peermem");
    weir_ucp = real;
    CHECK(!region.handle);
    weir_net_close(net);
}

static int puts_to_refuse;

static ucs_status_ptr_t put_or_refuse(ucp_ep_h ep, const void *buffer, size_t bytes,
                                      uint64_t address, ucp_rkey_h rkey,
                                      const ucp_request_param_t *params)
{
    CHECK(params->op_attr_mask & UCP_OP_ATTR_FIELD_MEMH && params->memh);
    if (puts_to_refuse-- > 0)
        return UCS_STATUS_PTR(UCS_ERR_CONNECTION_RESET);
    return real.put_nbx(ep, buffer, bytes, address, rkey, params);
}

/* Each rank puts one half of its GPU memory into the other. */
TEST(ucx_gpu, a_put_is_tried_twice_and_no_signal_follows_a_lost_one, 2, NEEDS_GPU)
{
    static weir_device_t device;
    uint64_t word = 0;
    const buffer_t buffer = buffer_create(DEVICE, 2 * KIB);
    weir_net_region_t data = {.base = buffer.at, .bytes = buffer.bytes, .device = &device};
    weir_net_region_t words = {.base = (char *)&word, .bytes = sizeof word};
    load();
    weir_net_t *net = open_net();
    CHECK_OK(weir_net_register(net, &data));
    CHECK_OK(weir_net_register(net, &words));
    weir_net_remote_t remotes[] = {{.rank = rank, .key = data.key},
                                   {.rank = rank, .key = words.key}};
    CHECK_OK(weir_net_attach(net, &remotes[0]));
    CHECK_OK(weir_net_attach(net, &remotes[1]));
    weir_ucp.put_nbx = put_or_refuse;
    for (int round = 1; round <= 3; round++) {
        weir_net_op_t put = {.local = buffer.at,
                             .region = &data,
                             .remote = &remotes[0],
                             .offset = KIB,
                             .bytes = KIB,
                             .signal = {&remotes[1], 0, round, sizeof word}};
        puts_to_refuse = round % 3;
        buffer_fill(slice(buffer, 0, KIB), round);
        CHECK_OK(weir_net_put(net, &put));
        while (!weir_net_drain(net))
            CHECK_OK(weir_net_progress(net, &(weir_net_received_t){0}, &(bool){false}));
        CHECK(put.is_complete && (put.status == WEIR_OK) == (round == 1));
        CHECK_EQUAL(word, 1);
        CHECK_PATTERN(slice(buffer, KIB, KIB), round == 2 ? 1 : round);
    }
    weir_ucp = real;
    weir_net_close(net);
}
