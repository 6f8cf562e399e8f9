/*
 * The posted and unexpected queues are hash tables whose chains keep their order. A receive is
 * filed under its own source and tag, wildcards included; a send under each of the four keys that
 * could match it.
 */
#include "p2p/match.h"

#include "base/hash.h"
#include "base/table.h"
#include "p2p/request.h"

enum { ANY_TAG_BIT = 1, ANY_SOURCE_BIT = 2, ANYTHING = 3 };

static weir_table_t posted, unexpected[WEIR_PATTERNS];
static uint64_t last_serial;

typedef struct {
    weir_comm_t *comm;
    int source, tag;
} wanted_t;

static int pattern_of(wanted_t key)
{
    return (key.tag == WEIR_ANY_TAG ? ANY_TAG_BIT : 0) |
           (key.source == WEIR_ANY_SOURCE ? ANY_SOURCE_BIT : 0);
}

static wanted_t widen(wanted_t key, int pattern)
{
    return (wanted_t){key.comm, pattern & ANY_SOURCE_BIT ? WEIR_ANY_SOURCE : key.source,
                      pattern & ANY_TAG_BIT ? WEIR_ANY_TAG : key.tag};
}

static bool equal(wanted_t a, wanted_t b)
{
    return a.comm == b.comm && a.source == b.source && a.tag == b.tag;
}

static uint64_t hash_of(wanted_t key)
{
    const uint64_t origin = (uint64_t)key.comm->context << 32 | (uint32_t)key.source;
    return weir_hash_word(weir_hash_word(0, origin), (uint32_t)key.tag);
}

static wanted_t key_of_receive(const weir_request_t *receive)
{
    return (wanted_t){receive->comm, receive->peer, receive->tag};
}

static wanted_t key_of_send(const weir_incoming_t *incoming)
{
    return (wanted_t){incoming->comm, incoming->source, incoming->tag};
}

static weir_request_t *receive_at(weir_link_t *link)
{
    return weir_container_of(link, weir_request_t, match_link);
}

static weir_incoming_t *incoming_at(weir_link_t *link, int pattern)
{
    return weir_container_of(link - pattern, weir_incoming_t, by_pattern);
}

/* Queues --------------------------------------------------------------------------------------- */

static weir_link_t *receives_under(wanted_t key)
{
    return weir_table_chain(&posted, hash_of(key));
}

static weir_link_t *sends_under(wanted_t key)
{
    return weir_table_chain(&unexpected[pattern_of(key)], hash_of(key));
}

static uint64_t hash_of_receive(weir_link_t *link)
{
    return hash_of(key_of_receive(receive_at(link)));
}

static uint64_t hash_of_send(weir_link_t *link)
{
    return hash_of(key_of_send(incoming_at(link, 0)));
}

static uint64_t hash_of_sends_tag(weir_link_t *link)
{
    return hash_of(widen(key_of_send(incoming_at(link, ANY_SOURCE_BIT)), ANY_SOURCE_BIT));
}

static inline weir_request_t *first_posted_under(wanted_t key)
{
    if (!key.comm->posted[pattern_of(key)])
        return NULL;
    const weir_link_t *chain = receives_under(key);
    weir_list_for_each (link, chain)
        if (equal(key_of_receive(receive_at(link)), key))
            return receive_at(link);
    return NULL;
}

static inline weir_request_t *first_receive_for(wanted_t send)
{
    const size_t *counts = send.comm->posted;
    weir_request_t *first = first_posted_under(send);
    if (!(counts[ANY_TAG_BIT] | counts[ANY_SOURCE_BIT] | counts[ANYTHING]))
        return first;
    for (int pattern = 1; pattern < WEIR_PATTERNS; pattern++) {
        weir_request_t *receive = first_posted_under(widen(send, pattern));
        if (receive && (!first || receive->serial < first->serial))
            first = receive;
    }
    return first;
}

static inline weir_incoming_t *first_send_under(wanted_t key, bool only_triggered)
{
    int pattern = pattern_of(key);
    if (!(only_triggered ? key.comm->unexpected_triggered : key.comm->unexpected))
        return NULL;
    const weir_link_t *chain = sends_under(key);
    weir_list_for_each (link, chain) {
        weir_incoming_t *incoming = incoming_at(link, pattern);
        if (equal(widen(key_of_send(incoming), pattern), key) &&
            (incoming->sender.is_triggered || !only_triggered))
            return incoming;
    }
    return NULL;
}

static weir_incoming_t *first_send_for(wanted_t receive)
{
    return first_send_under(receive, receive.source == WEIR_ANY_SOURCE);
}

static weir_incoming_t *untriggered_at(weir_link_t *link)
{
    return weir_container_of(link, weir_incoming_t, untriggered_link);
}

/* A stream triggers its sends in order, so only its oldest is polled. */
static void add_untriggered(weir_incoming_t *incoming)
{
    weir_link_t *polled = &incoming->comm->untriggered;
    weir_list_for_each (link, polled) {
        weir_incoming_t *oldest = untriggered_at(link);
        if (!incoming->sender.stream)
            break;
        if (oldest->peer == incoming->peer && oldest->sender.stream == incoming->sender.stream) {
            weir_list_append(&oldest->stream_link, &incoming->stream_link);
            return;
        }
    }
    weir_list_append(polled, &incoming->untriggered_link);
}

static void remove_untriggered(weir_incoming_t *incoming)
{
    weir_link_t *next = weir_list_first(&incoming->stream_link);
    if (next && weir_link_is_listed(&incoming->untriggered_link))
        weir_list_append(&incoming->comm->untriggered,
                         &weir_container_of(next, weir_incoming_t, stream_link)->untriggered_link);
    weir_list_remove(&incoming->stream_link);
    weir_list_remove(&incoming->untriggered_link);
}

static void add_send(weir_incoming_t *incoming)
{
    static const weir_hash_of_t hashes[WEIR_PATTERNS] = {
        [0] = hash_of_send, [ANY_SOURCE_BIT] = hash_of_sends_tag};
    for (int pattern = 0; pattern < WEIR_PATTERNS; pattern++)
        weir_table_add(&unexpected[pattern], &incoming->by_pattern[pattern],
                       hash_of(widen(key_of_send(incoming), pattern)), hashes[pattern]);
    incoming->comm->unexpected++;
    incoming->comm->unexpected_triggered += incoming->sender.is_triggered;
    if (!incoming->sender.is_triggered && weir_peer_is_local(incoming->peer))
        add_untriggered(incoming);
}

static void remove_send(weir_incoming_t *incoming)
{
    for (int pattern = 0; pattern < WEIR_PATTERNS; pattern++)
        weir_table_remove(&unexpected[pattern], &incoming->by_pattern[pattern]);
    incoming->comm->unexpected--;
    incoming->comm->unexpected_triggered -= incoming->sender.is_triggered;
    remove_untriggered(incoming);
}

void weir_match_note_triggered(weir_incoming_t *incoming)
{
    if (!incoming->sender.is_triggered && weir_link_is_listed(&incoming->by_pattern[0]))
        incoming->comm->unexpected_triggered++;
    incoming->sender.is_triggered = true;
    remove_untriggered(incoming);
}

void weir_match_unpost(weir_request_t *receive)
{
    if (!weir_link_is_listed(&receive->match_link))
        return;
    receive->comm->posted[pattern_of(key_of_receive(receive))]--;
    weir_table_remove(&posted, &receive->match_link);
}

static weir_link_t *all_sends_chain(weir_comm_t *comm)
{
    return sends_under((wanted_t){comm, WEIR_ANY_SOURCE, WEIR_ANY_TAG});
}

/* Deferred matches ----------------------------------------------------------------------------- */

static bool look_at_oldest_sends(weir_comm_t *comm)
{
    bool changed = false;
    weir_list_for_each (link, &comm->untriggered) {
        weir_incoming_t *incoming = untriggered_at(link);
        if (weir_op_slot_is_triggered(incoming->peer->process, incoming->sender.end.handle)) {
            weir_match_note_triggered(incoming);
            changed = true;
        }
    }
    return changed;
}

/* Until nothing changes, so that no send can seem to overtake one that was triggered before it. */
static bool look_at_op_slots(weir_comm_t *comm)
{
    bool changed = false;
    while (look_at_oldest_sends(comm))
        changed = true;
    return changed;
}

static bool has_deferred_match(const weir_comm_t *comm)
{
    return weir_link_is_listed(&comm->deferred_match.link);
}

static bool may_match(const weir_request_t *receive, const weir_incoming_t *incoming)
{
    return receive->peer != WEIR_ANY_SOURCE || incoming->sender.is_triggered;
}

static bool poll_deferred_match(weir_progress_cb_t *cb)
{
    weir_comm_t *comm = weir_container_of(cb, weir_comm_t, deferred_match);
    bool changed = look_at_op_slots(comm);
    if (changed)
        weir_match_retry(comm);
    return changed;
}

/* Matches the receives and sends that are each other's first choice, in one pass. Sets *blocked if
 * a send that has a receive is left. */
static bool match_first_choices(weir_comm_t *comm, bool *blocked)
{
    const weir_link_t *chain = all_sends_chain(comm);
    const bool has_named_source = comm->posted[0] || comm->posted[ANY_TAG_BIT];
    size_t triggered_ahead = comm->unexpected_triggered;
    bool matched = *blocked = false;
    weir_list_for_each (link, chain) {
        if (*blocked && !has_named_source && !triggered_ahead)
            break; /* none of the rest may match */
        weir_incoming_t *incoming = incoming_at(link, ANYTHING);
        if (incoming->comm != comm)
            continue;
        triggered_ahead -= incoming->sender.is_triggered;
        weir_request_t *receive = first_receive_for(key_of_send(incoming));
        if (!receive)
            continue;
        if (!may_match(receive, incoming) || first_send_for(key_of_receive(receive)) != incoming) {
            *blocked = true;
            continue;
        }
        remove_send(incoming);
        weir_match_unpost(receive);
        weir_receive_matched(receive, incoming);
        matched = true;
    }
    return matched;
}

static void settle(weir_comm_t *comm)
{
    bool blocked = false;
    while (match_first_choices(comm, &blocked) && blocked)
        continue;
    comm->deferred_match.poll = poll_deferred_match;
    if (blocked)
        weir_progress_cb_add(&comm->deferred_match);
    else
        weir_list_remove(&comm->deferred_match.link);
}

void weir_match_retry(weir_comm_t *comm)
{
    if (has_deferred_match(comm))
        settle(comm);
}

/* Matching ------------------------------------------------------------------------------------- */

void weir_match_post(weir_request_t *receive)
{
    weir_comm_t *comm = receive->comm;
    wanted_t key = key_of_receive(receive);
    if (key.source == WEIR_ANY_SOURCE && look_at_op_slots(comm))
        weir_match_retry(comm);
    weir_incoming_t *incoming = first_send_for(key);
    if (incoming && !(has_deferred_match(comm) && first_receive_for(key_of_send(incoming)))) {
        remove_send(incoming);
        weir_receive_matched(receive, incoming);
        return;
    }
    receive->serial = ++last_serial;
    weir_table_add(&posted, &receive->match_link, hash_of(key), hash_of_receive);
    comm->posted[pattern_of(key)]++;
    if (!has_deferred_match(comm) && first_send_under(key, false))
        settle(comm);
}

weir_request_t *weir_match_peek(weir_comm_t *comm, int source, int tag)
{
    return has_deferred_match(comm) ? NULL : first_receive_for((wanted_t){comm, source, tag});
}

void weir_match_arrive(weir_incoming_t *incoming)
{
    weir_request_t *receive = first_receive_for(key_of_send(incoming));
    if (receive && !has_deferred_match(incoming->comm) && may_match(receive, incoming)) {
        weir_match_unpost(receive);
        weir_receive_matched(receive, incoming);
        return;
    }
    add_send(incoming);
    if (!receive)
        return;
    /* This send may be triggered, and must not overtake an earlier one of its stream. */
    look_at_op_slots(incoming->comm);
    settle(incoming->comm);
}

bool weir_match_follows_only_published(const weir_request_t *receive)
{
    wanted_t key = key_of_receive(receive);
    if (pattern_of(key) != 0 || has_deferred_match(key.comm))
        return false;
    for (int pattern = 1; pattern < WEIR_PATTERNS; pattern++)
        if (first_posted_under(widen(key, pattern)))
            return false;
    const weir_link_t *chain = receives_under(key);
    for (weir_link_t *link = weir_list_previous(chain, &receive->match_link); link;
         link = weir_list_previous(chain, link))
        if (equal(key_of_receive(receive_at(link)), key))
            return receive_at(link)->posted_recv != 0;
    return true;
}

weir_incoming_t *weir_match_probe(weir_comm_t *comm, int source, int tag)
{
    if (look_at_op_slots(comm))
        weir_match_retry(comm);
    weir_incoming_t *incoming = first_send_for((wanted_t){comm, source, tag});
    if (!incoming || !incoming->sender.is_triggered)
        return NULL;
    /* The send must be what a receive with its source and tag would get next. */
    wanted_t exact = key_of_send(incoming);
    return first_send_for(exact) == incoming && !first_receive_for(exact) ? incoming : NULL;
}

/* Finds the newest, as an eager send that has finished may have had the same id. */
weir_incoming_t *weir_match_find_send(weir_comm_t *comm, int source, int tag, uint64_t id)
{
    const wanted_t key = {comm, source, tag};
    const weir_link_t *chain = sends_under(key);
    for (weir_link_t *link = weir_list_last(chain); link; link = weir_list_previous(chain, link)) {
        weir_incoming_t *incoming = incoming_at(link, 0);
        if (equal(key_of_send(incoming), key) && incoming->sender.id == id)
            return incoming;
    }
    return NULL;
}

void weir_match_take(weir_incoming_t *incoming)
{
    remove_send(incoming);
    weir_match_retry(incoming->comm);
}

void weir_match_visit_unexpected(weir_comm_t *comm,
                                 void (*visit)(const weir_incoming_t *incoming, void *arg),
                                 void *arg)
{
    weir_list_for_each (link, all_sends_chain(comm))
        if (incoming_at(link, ANYTHING)->comm == comm)
            visit(incoming_at(link, ANYTHING), arg);
}

void weir_match_discard(weir_comm_t *comm)
{
    weir_list_remove(&comm->deferred_match.link);
    weir_list_for_each (link, all_sends_chain(comm)) {
        weir_incoming_t *incoming = incoming_at(link, ANYTHING);
        if (incoming->comm == comm) {
            remove_send(incoming);
            weir_incoming_free(incoming);
        }
    }
}
