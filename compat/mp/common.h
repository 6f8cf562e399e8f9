/* What the three libraries share. */
#ifndef MP_COMMON_H
#define MP_COMMON_H

#include "ext/ext.h"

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

/* libmp's: whether the handle is of a request that has not been released. */
bool mp_private_is_request(const void *handle);

/* libmp's, for its hang reports: word r of these counts the notices that rank r is ready. */
void mp_private_name_notices(const uint32_t *notices);

/* Makes room for one more element in a growing array. */
weir_status_t make_room(void *array_pointer, size_t *room, size_t count, size_t element_bytes);

/* words.c -------------------------------------------------------------------------------------- */

/* Checks the arguments of a store or a wait of 32 bits. */
weir_status_t word_op_create(weir_word_op_kind_t kind, uint32_t *ptr, uint32_t value, int compare,
                             weir_word_op_t *op);

static inline weir_word_op_t counter_op(weir_word_op_kind_t kind, weir_threshold_t counter)
{
    return (weir_word_op_t){kind,          counter.word, sizeof *counter.word,
                            counter.value, WEIR_GEQ,     (uintptr_t)counter.word};
}

weir_status_t word_op_run_now(const char *function, weir_word_op_t op);

/* What a call has yet to enqueue on its stream: first waits for requests, and then words. */
typedef struct {
    weir_stream_t *stream;
    weir_ext_stream_info_t info;
    size_t request_count, word_count;
    weir_request_t *requests[WEIR_EXT_MOST_CLAIMS];
    weir_word_op_t words[WEIR_EXT_MOST_WORD_OPS];
} batch_t;

/* Looks up the word's address, if that is 0. */
weir_status_t batch_add(batch_t *batch, weir_word_op_t op);
weir_status_t batch_flush(batch_t *batch);

/* Flushes even if `status` is a failure, since peers count on what has been posted. */
weir_status_t batch_end(batch_t *batch, weir_status_t status);

#endif
