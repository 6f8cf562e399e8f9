#include "rma/window.h"

#include <stdlib.h>

_Atomic(window_t *) window_buckets[1 << WINDOW_BUCKET_BITS];

static _Atomic(window_t *) *bucket_of(MPI_Win mpi)
{
    return &window_buckets[SLOT_OF(mpi, WINDOW_BUCKET_BITS)];
}

/* The attributes' callbacks may ask about a window that their thread is freeing, and another thread
 * may be given its handle at once. */
static window_t *find(MPI_Win mpi)
{
    window_t *window = *bucket_of(mpi);
    while (window && (window->mpi != mpi ||
                      (window->is_leaving && !pthread_equal(window->freer, pthread_self()))))
        window = window->next_in_bucket;
    return window;
}

window_t *window_look_up(MPI_Win mpi)
{
    layer_lock();
    window_t *window = find(mpi);
    layer_unlock();
    return window;
}

int window_find_or_add(MPI_Win mpi, window_t **window)
{
    layer_lock();
    *window = find(mpi);
    if (!*window && (*window = malloc(sizeof **window))) {
        **window = (window_t){
            .mpi = mpi, .next_in_bucket = *bucket_of(mpi), .mutex = PTHREAD_MUTEX_INITIALIZER};
        *bucket_of(mpi) = *window;
    }
    layer_unlock();
    return *window ? MPI_SUCCESS : fail_memory("a window");
}

static void unlist(const window_t *window)
{
    window_t *before = *bucket_of(window->mpi);
    while (before && before->next_in_bucket != window)
        before = before->next_in_bucket;
    if (before)
        before->next_in_bucket = window->next_in_bucket;
    else
        *bucket_of(window->mpi) = window->next_in_bucket;
}

int window_free(window_t *window, MPI_Win *mpi)
{
    layer_lock();
    window->is_leaving = true;
    window->freer = pthread_self();
    layer_unlock();
    const int result = PMPI_Win_free(mpi);
    layer_lock();
    window->is_leaving = false;
    if (result == MPI_SUCCESS)
        unlist(window);
    layer_unlock();
    TRY(result);
    weir_list_for_each (link, &window->staged)
        staged_access_destroy(weir_container_of(link, staged_access_t, link));
    free(window);
    return MPI_SUCCESS;
}

int window_translate(MPI_Group all, MPI_Group group, int **ranks, int *count)
{
    int size = 0;
    PMPI_Group_size(group, &size);
    *ranks = calloc(2 * (size_t)size + 1, sizeof **ranks);
    if (!*ranks)
        return fail_memory("an epoch");
    for (int i = 0; i < size; i++)
        (*ranks)[size + i] = i;
    PMPI_Group_translate_ranks(group, size, *ranks + size, all, *ranks);
    for (int i = 0; i < size; i++)
        if ((*ranks)[i] == MPI_UNDEFINED)
            return fail(MPI_ERR_GROUP, "rank %d of the group is not in the window", i);
    *count = size;
    return MPI_SUCCESS;
}

void staged_access_destroy(staged_access_t *access)
{
    if (!access)
        return;
    weir_list_remove(&access->link);
    staged_close(&access->staged);
    free(access);
}

void window_keep(window_t *window, staged_access_t *access)
{
    pthread_mutex_lock(&window->mutex);
    access->number = window->staged_count++;
    weir_list_append(&window->staged, &access->link);
    pthread_mutex_unlock(&window->mutex);
}

/* Under the mutex, as another thread's flush must not return before these are stored. */
int window_finish(window_t *window, int rank, uint64_t count)
{
    int error = MPI_SUCCESS;
    if (!count)
        return error;
    pthread_mutex_lock(&window->mutex);
    weir_list_for_each (link, &window->staged) {
        staged_access_t *access = weir_container_of(link, staged_access_t, link);
        if (access->number >= count || (rank != ALL_RANKS && rank != access->rank))
            continue;
        if (error == MPI_SUCCESS)
            error = staged_store(&access->staged, MPI_SUCCESS, NULL);
        staged_access_destroy(access);
    }
    pthread_mutex_unlock(&window->mutex);
    return error;
}
