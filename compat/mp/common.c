#include "common.h"

#include <stdlib.h>
#include <string.h>

bool log_failure(const char *function, weir_status_t status)
{
    if (status != WEIR_OK)
        weir_log(WEIR_LOG_WARN, "%s: %s", function, weir_last_error());
    return status != WEIR_OK;
}

typedef struct {
    struct CUstream_st *cuda;
    weir_stream_t *weir;
} wrapped_t;

static weir_status_t find_or_wrap(struct CUstream_st *cuda, weir_stream_t **stream)
{
    static wrapped_t *wrapped;
    static size_t count;
    static size_t room;
    for (size_t i = count; i-- > 0;) {
        if (wrapped[i].cuda == cuda) {
            *stream = wrapped[i].weir;
            return WEIR_OK;
        }
    }
    WEIR_TRY(make_room(&wrapped, &room, count, sizeof *wrapped));
    WEIR_TRY(weir_stream_from_cuda(cuda, stream));
    wrapped[count++] = (wrapped_t){cuda, *stream};
    return WEIR_OK;
}

weir_status_t stream_for(struct CUstream_st *cuda, weir_stream_t **stream)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&mutex);
    const weir_status_t status = find_or_wrap(cuda, stream);
    pthread_mutex_unlock(&mutex);
    return status == WEIR_OK ? weir_ext_stream_resolve(*stream, stream) : status;
}

weir_status_t make_room(void *array_pointer, size_t *room, size_t count, size_t element_bytes)
{
    if (count < *room)
        return WEIR_OK;
    void *array = NULL;
    memcpy(&array, array_pointer, sizeof array);
    array = reallocarray(array, 2 * count + 16, element_bytes);
    if (!array)
        return weir_fail_memory("a list");
    memcpy(array_pointer, &array, sizeof array);
    *room = 2 * count + 16;
    return WEIR_OK;
}
