#include "weir_methods.h"

#include "fatal.h"

static void send_one(const link_t *link, const buffer_t *buffer)
{
    must_weir(weir_send(buffer->start, buffer->bytes, link->group->peer, link->tag, link->weir,
                        link->stream));
}

static void recv_one(const link_t *link, const buffer_t *buffer)
{
    must_weir(weir_recv(buffer->start, buffer->bytes, link->group->peer, link->tag, link->weir,
                        link->stream, NULL));
}

static void move_together(const link_t *link, int peer, int messages, const buffer_t *out,
                          const buffer_t *in)
{
    weir_request_t *requests[2 * WINDOW];
    size_t count = 0;
    for (int i = 0; in && i < messages; i++)
        must_weir(weir_irecv(buffer_slot(in, i), in->bytes, peer, link->tag, link->weir,
                             link->stream, &requests[count++]));
    for (int i = 0; out && i < messages; i++)
        must_weir(weir_isend(buffer_slot(out, i), out->bytes, peer, link->tag, link->weir,
                             link->stream, &requests[count++]));
    must_weir(weir_wait(count, requests, link->stream, NULL));
}

static void move_window(const link_t *link, const buffer_t *out, const buffer_t *in)
{
    move_together(link, link->group->peer, WINDOW, out, in);
}

/* Awaited, as the copies that it stands beside are. */
static void send_to_self(trial_t *trial)
{
    const link_t *link = trial->link;
    move_together(link, link->group->rank, 1, &trial->payload->out, &trial->payload->in);
    if (link->mode->finish)
        link->mode->finish(link);
}

const messenger_t messenger_of_weir = {send_one, recv_one, move_window};
const method_t copy_by_message = {.run_round = send_to_self};
