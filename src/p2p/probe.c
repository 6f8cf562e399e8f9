#include "p2p/match.h"
#include "p2p/post.h"
#include "p2p/stalls.h"
#include "profile/nvtx.h"
#include "profile/profile.h"

static bool has_answer(void *arg)
{
    weir_probe_t *probe = arg;
    if (probe->found || !weir_comm_is_open(probe->comm))
        return true;
    if (probe->peer == WEIR_PROC_NULL) {
        probe->envelope = (weir_envelope_t){.source = WEIR_PROC_NULL, .tag = WEIR_ANY_TAG};
        return probe->found = true;
    }
    weir_incoming_t *incoming = weir_match_probe(probe->comm, probe->peer, probe->tag);
    if (!incoming)
        return false;
    probe->envelope = (weir_envelope_t){
        .source = incoming->source, .tag = incoming->tag, .length = incoming->sender.bytes};
    if (probe->taken) {
        weir_match_take(incoming);
        *probe->taken = incoming;
    }
    return probe->found = true;
}

weir_status_t weir_probe_run(weir_probe_t *probe, bool blocks)
{
    weir_progress_lock();
    if (blocks) {
        weir_blocked_probe_t blocked = {
            .comm = probe->comm, .peer = probe->peer, .tag = probe->tag};
        weir_p2p_watch_probe(&blocked);
        weir_progress_wait(has_answer, probe);
        weir_list_remove(&blocked.link);
    } else {
        weir_progress_poll();
        weir_progress_do_cuda_work();
        has_answer(probe);
    }
    weir_status_t status = probe->found ? WEIR_OK : weir_error_raise(&probe->comm->failure);
    weir_progress_unlock();
    return status;
}

static weir_status_t run_probe(const char *function, weir_probe_t *probe, bool blocks,
                               weir_envelope_t *envelope)
{
    const uint64_t began = weir_profile_clock();
    WEIR_TRY(weir_check_address(function, probe->comm, probe->peer, probe->tag, true));
    weir_status_t status = weir_probe_run(probe, blocks);
    if (probe->found && envelope)
        *envelope = probe->envelope;
    weir_profile_count_since(began, (weir_sample_t){.operation = function});
    return status;
}

weir_status_t weir_probe(int peer, int tag, weir_comm_t *comm, weir_envelope_t *envelope)
{
    WEIR_NVTX_RANGE("%s peer=%d tag=%d", __func__, peer, tag);
    return run_probe(__func__, &(weir_probe_t){.comm = comm, .peer = peer, .tag = tag}, true,
                     envelope);
}

weir_status_t weir_iprobe(int peer, int tag, weir_comm_t *comm, int *found,
                          weir_envelope_t *envelope)
{
    WEIR_REQUIRE_POINTER(found);
    weir_probe_t probe = {.comm = comm, .peer = peer, .tag = tag};
    weir_status_t status = run_probe(__func__, &probe, false, envelope);
    *found = probe.found;
    return status;
}
