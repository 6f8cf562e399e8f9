#include "shm/process.h"

#include "base/thread.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static _Atomic(weir_process_t *) processes;
static weir_process_t *own_process;

static weir_status_t find_or_map(const weir_region_key_t *key, weir_process_t **process)
{
    for (*process = processes; *process; *process = (*process)->next)
        if ((*process)->key.pid == key->pid && (*process)->key.inode == key->inode)
            return WEIR_OK;
    weir_process_t *added = calloc(1, sizeof *added);
    if (!added)
        return weir_fail_memory("a peer");
    weir_status_t status = weir_region_map(key, NULL, &added->segment);
    if (status != WEIR_OK) {
        free(added);
        return status;
    }
    added->key = *key;
    added->next = processes;
    processes = added;
    *process = added;
    return WEIR_OK;
}

weir_status_t weir_process_attach(const weir_region_key_t *key, weir_process_t **process)
{
    pthread_mutex_lock(&mutex);
    weir_status_t status = find_or_map(key, process);
    pthread_mutex_unlock(&mutex);
    return status;
}

weir_status_t weir_process_create_own(size_t bytes)
{
    weir_region_key_t key;
    WEIR_TRY(weir_region_create(bytes, &key));
    weir_status_t status = weir_process_attach(&key, &own_process);
    if (status != WEIR_OK)
        weir_region_close(&key);
    return status;
}

weir_process_t *weir_own_process(void)
{
    return own_process;
}

weir_process_t *weir_process_first(void)
{
    return processes;
}

void weir_process_wake(const weir_process_t *process)
{
    /* Sequentially consistent: either the sleeper sees the new count, or this sees it asleep. */
    weir_wakeup_t *wakeup = weir_process_wakeup(process);
    wakeup->wakes++;
    if (wakeup->asleep && atomic_exchange(&wakeup->asleep, 0))
        weir_futex_wake(&wakeup->wakes);
}

void weir_process_begin_life(const weir_process_t *own)
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&weir_process_wakeup(own)->life, &attributes);
    pthread_mutexattr_destroy(&attributes);
    pthread_mutex_lock(&weir_process_wakeup(own)->life);
}

void weir_process_end_life(const weir_process_t *own)
{
    pthread_mutex_unlock(&weir_process_wakeup(own)->life);
}

/* Only the first process to try the mutex gets EOWNERDEAD, so it records the death. */
static void look_for_life(weir_wakeup_t *wakeup)
{
    const int outcome = pthread_mutex_trylock(&wakeup->life);
    if (outcome == EOWNERDEAD) {
        wakeup->has_died = true;
        pthread_mutex_consistent(&wakeup->life);
    }
    if (outcome == EOWNERDEAD || outcome == 0)
        pthread_mutex_unlock(&wakeup->life);
}

int weir_process_read(const weir_process_t *process, void *to, uint64_t from, size_t bytes)
{
    const struct iovec own = {to, bytes};
    const struct iovec other = {(void *)(uintptr_t)from, bytes};
    const ssize_t copied = process_vm_readv(process->key.pid, &own, 1, &other, 1, 0);
    return copied < 0 ? errno : copied == (ssize_t)bytes ? 0 : EFAULT;
}

bool weir_process_find_dead(void)
{
    bool found = false;
    for (const weir_process_t *process = weir_process_first(); process; process = process->next) {
        look_for_life(weir_process_wakeup(process));
        found |= weir_process_has_died(process);
    }
    return found;
}

bool weir_process_is_gone(const weir_process_t *process)
{
    char text[4096];
    if (!weir_process_has_died(process))
        return false;
    snprintf(text, sizeof text, "/proc/%d/status", process->key.pid);
    FILE *status = fopen(text, "re");
    if (!status)
        return errno == ENOENT;
    text[fread(text, 1, sizeof text - 1, status)] = '\0';
    (void)fclose(status);
    return strstr(text, "\nState:\tZ") && strstr(text, "\nThreads:\t1\n");
}
