/* Sharing the MPI with the program: see progress.h. */
#include "bootstrap/thread_level.h"
#include "progress/state.h"

static _Thread_local bool is_in_mpi_hook;

void weir_progress_count_bans(int change)
{
    weir_progress.mpi.bans += change;
    weir_net_has_ban = weir_progress.mpi.bans && !weir_progress.mpi.has_programs_comm;
    if (change > 0 && !weir_net_is_in_call())
        weir_progress_await_net_poll();
}

weir_status_t weir_progress_note_programs_comm(void)
{
    if (weir_progress_is_left_to_callers())
        WEIR_TRY(weir_thread_level_check());
    weir_progress.mpi.has_programs_comm = true;
    weir_net_has_ban = false;
    return WEIR_OK;
}

bool weir_progress_is_mpi_transport(void)
{
    return weir_progress.mpi.is_transport;
}

bool weir_progress_is_program_in_mpi(void)
{
    return weir_progress.mpi.calls;
}

bool weir_progress_has_programs_comm(void)
{
    return weir_progress.mpi.has_programs_comm;
}

void weir_progress_on_failure(void (*fail)(weir_status_t status))
{
    weir_progress_lock();
    weir_progress.hooks.fail = fail;
    weir_progress_unlock();
}

/* The MPI may be running for Weir, in a thread that holds one of the two locks. */
static bool enter_from_mpi(void)
{
    if (is_in_mpi_hook || weir_net_is_in_call() || !weir_lock_try(&weir_progress.lock))
        return false;
    return is_in_mpi_hook = true;
}

static void leave_to_mpi(void)
{
    is_in_mpi_hook = false;
    weir_progress_unlock();
}

static bool poll_and_do_cuda_work(void)
{
    const bool moved = weir_progress_poll();
    weir_progress_do_cuda_work();
    return moved;
}

bool weir_progress_poll_from_mpi(void)
{
    if (!enter_from_mpi())
        return false;
    const bool moved = poll_and_do_cuda_work();
    leave_to_mpi();
    return moved;
}

/* Local senders wake the progress thread. Other nodes cannot, and waking it here would slow a short
 * call, so that is done only if it was needed last time. */
bool weir_progress_enter_mpi(void)
{
    if (!enter_from_mpi())
        return false;
    const bool needs_help = weir_progress_is_busy() || weir_progress_is_left_to_callers();
    const bool wakes = needs_help && weir_progress.mpi.has_helped;
    weir_progress.mpi.has_helped = false;
    if (needs_help) {
        weir_progress.mpi.calls++;
        weir_progress.mpi.calls_begun++;
        weir_process_wakeup(weir_own_process())->in_mpi++;
        poll_and_do_cuda_work();
    }
    leave_to_mpi();
    if (wakes)
        weir_process_wake(weir_own_process());
    return needs_help;
}

void weir_progress_leave_mpi(void)
{
    weir_process_wakeup(weir_own_process())->in_mpi--;
    weir_progress.mpi.calls--;
}
