#include "device/worker.h"

#include "base/thread.h"

#include <stdlib.h>

enum { DEPTH = 1024 }; /* about what a CUDA stream holds */

typedef struct {
    void (*fn)(void *); /* NULL stops the thread */
    void *arg;
} call_t;

struct weir_worker {
    pthread_t thread;
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    /* Written under the mutex, and polled without it. */
    atomic_uint_fast64_t pushed, finished;
    call_t calls[DEPTH];
};

/* Waking a sleeper costs more than most calls take, so poll first. */
static void await_count(weir_worker_t *worker, atomic_uint_fast64_t *count, uint64_t target)
{
    weir_backoff_t backoff = {0};
    while (*count < target) {
        if (backoff.idle_since && weir_now() - backoff.idle_since > WEIR_WORKER_POLL_PERIOD) {
            pthread_mutex_lock(&worker->mutex);
            while (*count < target)
                pthread_cond_wait(&worker->changed, &worker->mutex);
            pthread_mutex_unlock(&worker->mutex);
            return;
        }
        weir_backoff(&backoff);
    }
}

static void count_and_unlock(weir_worker_t *worker, atomic_uint_fast64_t *count)
{
    ++*count;
    pthread_cond_broadcast(&worker->changed);
    pthread_mutex_unlock(&worker->mutex);
}

static void *run(void *arg)
{
    weir_worker_t *worker = arg;
    for (uint64_t next = 0;; next++) {
        await_count(worker, &worker->pushed, next + 1);
        call_t call = worker->calls[next % DEPTH];
        if (!call.fn)
            return NULL;
        call.fn(call.arg);
        pthread_mutex_lock(&worker->mutex);
        count_and_unlock(worker, &worker->finished);
    }
}

weir_status_t weir_worker_create(const char *name, weir_worker_t **worker)
{
    weir_worker_t *made = calloc(1, sizeof *made);
    if (!made)
        return weir_fail_memory("a stream");
    pthread_mutex_init(&made->mutex, NULL);
    pthread_cond_init(&made->changed, NULL);
    weir_status_t status = weir_thread_start(name, run, made, &made->thread);
    if (status == WEIR_OK)
        *worker = made;
    else
        free(made);
    return status;
}

void weir_worker_destroy(weir_worker_t *worker)
{
    weir_worker_push(worker, NULL, NULL);
    pthread_join(worker->thread, NULL);
    pthread_cond_destroy(&worker->changed);
    pthread_mutex_destroy(&worker->mutex);
    free(worker);
}

void weir_worker_push(weir_worker_t *worker, void (*fn)(void *), void *arg)
{
    pthread_mutex_lock(&worker->mutex);
    while (worker->pushed - worker->finished == DEPTH)
        pthread_cond_wait(&worker->changed, &worker->mutex);
    worker->calls[worker->pushed % DEPTH] = (call_t){fn, arg};
    count_and_unlock(worker, &worker->pushed);
}

void weir_worker_sync(weir_worker_t *worker)
{
    await_count(worker, &worker->finished, worker->pushed);
}

bool weir_worker_is_idle(const weir_worker_t *worker)
{
    return worker->finished == worker->pushed;
}
