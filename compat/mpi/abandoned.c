/*
 * Most abandoned requests have only memory to give back, so nobody can tell when that happens. Each
 * call looks at the oldest of a backlog, and all are looked at only when their weight has doubled.
 * But a receive whose data have yet to be unpacked is looked at in every call.
 */
#include "abandoned.h"

#include "request.h"

enum { FIRST_SCAN = 64, BYTES_OF_ONE = 64 << 10 };

atomic_size_t requests_abandoned;

static weir_link_t backlogs;
static backlog_t freed, unpacking;

/* Guards all backlogs. Unlike the layer's lock, it is held while a request settles. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

/* A callback of the program's may call the layer from inside the MPI's test of a request. */
static _Thread_local unsigned lock_depth;

static void lock(void)
{
    if (!lock_depth++)
        pthread_mutex_lock(&mutex);
}

static request_t *request_at(weir_link_t *link)
{
    return link ? weir_container_of(link, request_t, link) : NULL;
}

static void destroy(request_t *request)
{
    if (request->is_active && request->error != MPI_SUCCESS && !request->has_raised)
        weir_log(WEIR_LOG_WARN, "%s failed after its request was given up: %s", request->call,
                 weir_last_error());
    request_destroy(request);
}

/* Destroying a request may free a communicator and its backlog, so that waits for the unlock. */
static void unlock_and_destroy(weir_link_t *complete)
{
    if (!--lock_depth)
        pthread_mutex_unlock(&mutex);
    for (request_t *request; (request = request_at(weir_list_pop(complete)));)
        destroy(request);
}

/* A large copy counts as many requests, so that few of them are kept after they are complete. */
static uint64_t weight_of(const backlog_t *backlog)
{
    return backlog->count + backlog->bytes / BYTES_OF_ONE;
}

static void collect(backlog_t *backlog, bool visits_all, weir_link_t *complete)
{
    if (lock_depth > 1) /* an outer call is walking the lists */
        return;
    weir_list_for_each (link, &backlog->requests) {
        request_t *request = request_at(link);
        if (request_settle(request, false)) {
            weir_list_remove(link);
            weir_list_append(complete, link);
            backlog->count--;
            backlog->bytes -= request->charge;
            requests_abandoned--;
        } else if (!visits_all) {
            break;
        }
    }
    const uint64_t doubled = 2 * weight_of(backlog) + FIRST_SCAN;
    if (visits_all || backlog->next_scan > doubled)
        backlog->next_scan = doubled;
    if (!backlog->count)
        weir_list_remove(&backlog->link);
}

void backlog_add(backlog_t *backlog, request_t *request, uint64_t charge)
{
    if (request_settle(request, false)) {
        destroy(request);
        return;
    }
    weir_link_t complete = {0};
    lock();
    request->charge = charge;
    request->number = ++backlog->added;
    weir_list_append(&backlog->requests, &request->link);
    if (!weir_link_is_listed(&backlog->link))
        weir_list_append(&backlogs, &backlog->link);
    backlog->count++;
    backlog->bytes += charge;
    requests_abandoned++;
    collect(backlog, weight_of(backlog) >= backlog->next_scan, &complete);
    unlock_and_destroy(&complete);
}

void request_abandon(request_t *request)
{
    if (request->is_active)
        backlog_add(request_must_unpack(request) ? &unpacking : &freed, request,
                    request_copied_bytes(request));
    else
        destroy(request);
}

void backlog_scan(backlog_t *backlog)
{
    weir_link_t complete = {0};
    lock();
    collect(backlog, true, &complete);
    unlock_and_destroy(&complete);
}

static bool test_if_past(backlog_t *backlog, uint64_t count, bool watches)
{
    weir_link_t complete = {0};
    lock();
    collect(backlog, false, &complete);
    const request_t *oldest = request_at(weir_list_first(&backlog->requests));
    const bool is_past = !oldest || oldest->number > count;
    if (!is_past && watches && backlog->watched != oldest->number) {
        backlog->watched = oldest->number;
        request_watch(oldest, true);
    }
    unlock_and_destroy(&complete);
    return is_past;
}

bool backlog_is_past(backlog_t *backlog, uint64_t count, bool waits)
{
    for (weir_backoff_t backoff = {0}; !test_if_past(backlog, count, waits);
         weir_backoff(&backoff)) {
        if (!waits)
            return false;
        weir_ext_poll();
        progress_poke_mpi();
    }
    return true;
}

static void collect_in_each(bool visits_all, weir_link_t *complete)
{
    weir_list_for_each (link, &backlogs) {
        backlog_t *backlog = weir_container_of(link, backlog_t, link);
        collect(backlog, visits_all || backlog == &unpacking, complete);
    }
}

void requests_reap_abandoned(void)
{
    weir_link_t complete = {0};
    lock();
    collect_in_each(false, &complete);
    unlock_and_destroy(&complete);
}

void abandoned_for_each(void (*visit)(request_t *request))
{
    weir_list_for_each (listed, &backlogs)
        weir_list_for_each (link, &weir_container_of(listed, backlog_t, link)->requests)
            visit(request_at(link));
}

void abandoned_scan_all(void)
{
    weir_link_t complete = {0};
    lock();
    collect_in_each(true, &complete);
    unlock_and_destroy(&complete);
}
