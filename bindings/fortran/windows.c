#include "array.h"
#include "error.h"

void weir_f_window_create(void *base, size_t bytes, weir_comm_t **comm, weir_window_t **window,
                          int *ierror)
{
    CALL_COLLECTIVE(weir_window_create, base, bytes, *comm, window);
}

void weir_f_window_create_array(const CFI_cdesc_t *base, weir_comm_t **comm, weir_window_t **window,
                                int *ierror)
{
    const array_t array = weir_f_array("base", base);
    weir_f_window_create(array.at, array.bytes, comm, window, ierror);
}

void weir_f_window_destroy(weir_window_t **window, int *ierror)
{
    CALL_AND_CLEAR(weir_window_destroy, window);
}

void weir_f_put(const void *buf, size_t bytes, int peer, size_t offset, weir_window_t **window,
                weir_stream_t **stream, int *ierror)
{
    CALL(weir_put, buf, bytes, peer, offset, *window, *stream);
}

void weir_f_put_array(const CFI_cdesc_t *buf, int peer, size_t offset, weir_window_t **window,
                      weir_stream_t **stream, int *ierror)
{
    const array_t array = weir_f_array("buf", buf);
    weir_f_put(array.at, array.bytes, peer, offset, window, stream, ierror);
}

void weir_f_get(void *buf, size_t bytes, int peer, size_t offset, weir_window_t **window,
                weir_stream_t **stream, int *ierror)
{
    CALL(weir_get, buf, bytes, peer, offset, *window, *stream);
}

void weir_f_get_array(const CFI_cdesc_t *buf, int peer, size_t offset, weir_window_t **window,
                      weir_stream_t **stream, int *ierror)
{
    const array_t array = weir_f_array("buf", buf);
    weir_f_get(array.at, array.bytes, peer, offset, window, stream, ierror);
}

void weir_f_put_signal(const void *buf, size_t bytes, int peer, size_t offset, size_t signal_offset,
                       uint64_t value, weir_window_t **window, weir_stream_t **stream, int *ierror)
{
    CALL(weir_put_signal, buf, bytes, peer, offset, signal_offset, value, *window, *stream);
}

void weir_f_put_signal_array(const CFI_cdesc_t *buf, int peer, size_t offset, size_t signal_offset,
                             uint64_t value, weir_window_t **window, weir_stream_t **stream,
                             int *ierror)
{
    const array_t array = weir_f_array("buf", buf);
    weir_f_put_signal(array.at, array.bytes, peer, offset, signal_offset, value, window, stream,
                      ierror);
}

void weir_f_wait_value(size_t offset, weir_compare_t compare, uint64_t value,
                       weir_window_t **window, weir_stream_t **stream, int *ierror)
{
    CALL(weir_wait_value, offset, compare, value, *window, *stream);
}

void weir_f_atomic_add(uint64_t amount, int peer, size_t offset, weir_window_t **window,
                       weir_stream_t **stream, int *ierror)
{
    CALL(weir_atomic_add, amount, peer, offset, *window, *stream);
}

void weir_f_window_batch(const CFI_cdesc_t *accesses, weir_window_t **window,
                         weir_stream_t **stream, int *ierror)
{
    const array_t array = weir_f_array("accesses", accesses);
    CALL(weir_window_batch, array.count, array.at, *window, *stream);
}

void weir_f_shared_allocate(size_t bytes, weir_stream_t **stream, void **memory, int *ierror)
{
    CALL(weir_shared_allocate, bytes, *stream, memory);
}

void weir_f_shared_free(void *memory, int *ierror)
{
    CALL(weir_shared_free, memory);
}
