/* What the three libraries share. */
#ifndef MP_COMMON_H
#define MP_COMMON_H

#include "ext/dispatch.h"

#define refuse(...) weir_fail(WEIR_ERR_ARGUMENT, __VA_ARGS__)

#define REQUIRE(pointer)                                                                           \
    do {                                                                                           \
        if (!(pointer))                                                                            \
            return refuse("%s is NULL", #pointer);                                                 \
    } while (0)

/* Returns whether it is a failure, which it logs. */
bool log_failure(const char *function, weir_status_t status);

/* Weir's stream for a CUDA stream. It lasts as long as the process. */
weir_status_t stream_for(struct CUstream_st *cuda, weir_stream_t **stream);

/* A store or a watch of 32 bits. */
weir_status_t word_action(weir_action_kind_t kind, uint32_t *ptr, uint32_t value, int compare,
                          weir_action_t *action);

/* libmp's: whether the handle is of a request that has not been released. */
bool mp_private_is_request(const void *handle);

/* Makes room for one more element in a growing array. */
weir_status_t make_room(void *array_pointer, size_t *room, size_t count, size_t element_bytes);

#endif
