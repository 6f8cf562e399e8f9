/*
 * Each command costs the exec kernel a read of host memory, which a small collective cannot afford.
 * So the kernel brings a small input along when it falls back. A small output comes back in the
 * reply, as LL words that also end the kernel. In between, the CPU works on host memory alone.
 */
#include "coll/team.h"

void weir_reply_choose(const weir_coll_args_t *args, weir_collective_t *call)
{
    const size_t in = call->is_on_gpu[WEIR_IN] ? args->extents[WEIR_IN] : 0;
    const size_t out = call->is_on_gpu[WEIR_OUT] ? args->extents[WEIR_OUT] : 0;
    if (in >= WEIR_COLL_EARLY_BYTES)
        return;
    call->early_bytes = (uint16_t)in;
    /* The gaps between uneven blocks must stay as they are. */
    call->has_reply = !args->spans && out <= WEIR_COLL_REPLY_BYTES;
    call->reply_bytes = (uint16_t)(call->has_reply ? out : 0);
}

static void move_to_host(weir_collective_t *call, int side, char *buffer)
{
    call->buffers[side] = (uintptr_t)buffer;
    call->is_on_gpu[side] = call->overlaps = false;
}

/* The last reply has been read by now. It is cleared, as its stamp comes round again. */
void weir_reply_begin(weir_team_t *team)
{
    weir_coll_page_t *page = weir_coll_res_page(team->res);
    for (unsigned i = 0; i < team->reply_words; i++)
        weir_store(&page->reply[i], 0);
    team->reply_words = 0;
    if (team->call.early_bytes)
        move_to_host(&team->call, WEIR_IN, page->input);
    if (team->call.reply_bytes)
        move_to_host(&team->call, WEIR_OUT, page->output);
}

/* Each word is a release store, so output in the caller's host memory is there before it. */
void weir_reply_send(weir_team_t *team)
{
    weir_coll_page_t *page = weir_coll_res_page(team->res);
    team->reply_words = weir_ll_word_count(team->call.reply_bytes);
    weir_ll_write(page->reply, page->output, team->call.reply_bytes,
                  weir_reply_stamp(page->cmds_taken));
}
