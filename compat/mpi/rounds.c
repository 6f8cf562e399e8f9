#include "rounds.h"

int rounds_post(rounds_t *rounds, message_mode_t mode, int peer, const view_t *run)
{
    message_t *message = &rounds->messages[rounds->count];
    if (!run->bytes)
        return MPI_SUCCESS;
    message_address(rounds->call, rounds->comm, mode, peer, message);
    message->tag = rounds->tag;
    message->is_internal = true;
    message->view = *run;
    const int error = message_start(message, false);
    if (error != MPI_SUCCESS) {
        message_close(message);
        return error;
    }
    if (message->pending && rounds->is_watched)
        weir_ext_watch(message->pending, true);
    rounds->count++;
    return MPI_SUCCESS;
}

static void keep_error(rounds_t *rounds, int error)
{
    if (error == MPI_SUCCESS || rounds->error != MPI_SUCCESS)
        return;
    rounds->error = error;
    weir_error_keep(&rounds->cause, WEIR_ERR_STATE);
}

static bool are_messages_complete(rounds_t *rounds)
{
    while (rounds->complete < rounds->count &&
           message_is_complete(&rounds->messages[rounds->complete]))
        rounds->complete++;
    return rounds->complete == rounds->count;
}

static bool has_wishes(const rounds_t *rounds)
{
    return rounds->wants_watching != rounds->is_watched ||
           (!rounds->is_cancelled && (rounds->wants_cancelling || rounds->error != MPI_SUCCESS));
}

static void heed_wishes(rounds_t *rounds)
{
    if (rounds->wants_cancelling)
        keep_error(rounds, fail(MPI_ERR_PENDING, "it was still open in MPI_Finalize"));
    rounds->is_watched = rounds->wants_watching;
    rounds->is_cancelled = rounds->error != MPI_SUCCESS;
    for (int i = 0; i < rounds->count; i++) {
        weir_request_t *pending = rounds->messages[i].pending;
        if (pending)
            weir_ext_watch(pending, rounds->is_watched);
        if (pending && rounds->is_cancelled)
            weir_ext_cancel(pending);
    }
}

static bool is_due(weir_ext_task_t *task)
{
    rounds_t *rounds = weir_container_of(task, rounds_t, task);
    return has_wishes(rounds) || (rounds->launch.done ? weir_ext_launch_is_due(&rounds->launch)
                                                      : are_messages_complete(rounds));
}

static bool try_to_end_round(rounds_t *rounds)
{
    if (rounds->launch.done)
        keep_error(rounds, error_class_of(weir_ext_launch_test(&rounds->launch)));
    if (rounds->launch.done || !are_messages_complete(rounds))
        return false;
    for (int i = 0; i < rounds->count; i++) {
        keep_error(rounds, message_finish(&rounds->messages[i]));
        message_close(&rounds->messages[i]);
    }
    rounds->count = rounds->complete = 0;
    return true;
}

static void run(weir_ext_task_t *task, bool is_programs_thread)
{
    rounds_t *rounds = weir_container_of(task, rounds_t, task);
    if (has_wishes(rounds))
        heed_wishes(rounds);
    if (try_to_end_round(rounds)) {
        if (rounds->is_last || rounds->error != MPI_SUCCESS) {
            rounds->is_over = true;
            return;
        }
        keep_error(rounds, rounds->ops->advance(rounds, is_programs_thread));
    }
    weir_ext_task_post(task);
}

int rounds_start(rounds_t *rounds)
{
    const int error = rounds->ops->begin(rounds);
    if (error != MPI_SUCCESS)
        return rounds->ops->end(rounds, error);
    rounds->task = (weir_ext_task_t){.is_due = is_due, .run = run};
    rounds->error = MPI_SUCCESS;
    rounds->cause.status = WEIR_OK;
    rounds->is_last = rounds->is_watched = rounds->is_cancelled = false;
    rounds->wants_watching = false;
    rounds->is_over = !rounds->ops->advance;
    if (!rounds->is_over)
        run(&rounds->task, true);
    return MPI_SUCCESS;
}

static bool is_over(void *rounds)
{
    return ((const rounds_t *)rounds)->is_over;
}

int rounds_finish(rounds_t *rounds)
{
    if (!rounds->is_over) {
        rounds->wants_watching = true;
        weir_ext_await(is_over, rounds);
    }
    weir_error_raise(&rounds->cause);
    return rounds->ops->end(rounds, rounds->error);
}
