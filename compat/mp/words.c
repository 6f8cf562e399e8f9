/* Stores and waits on words, for libmp and libgdsync. On a stream, neighbours share a kernel. */
#include "common.h"

weir_status_t word_op_create(weir_word_op_kind_t kind, uint32_t *ptr, uint32_t value, int compare,
                             weir_word_op_t *op)
{
    REQUIRE(ptr);
    if ((uintptr_t)ptr % sizeof *ptr)
        return refuse("ptr is not a multiple of 4");
    if (compare < WEIR_GEQ || compare > WEIR_NOR)
        return refuse("the condition is %d, not GEQ, EQ, AND or NOR", compare);
    *op = (weir_word_op_t){kind, ptr, sizeof *ptr, value, (weir_compare_t)compare, 0};
    return WEIR_OK;
}

weir_status_t word_op_run_now(const char *function, weir_word_op_t op)
{
    weir_memory_t memory;
    WEIR_TRY(weir_ext_classify(function, "the word", op.word, op.bytes, &memory));
    if (memory.kind == WEIR_MEMORY_DEVICE)
        return refuse("the word is in GPU memory, which only a stream reaches");
    if (op.kind == WEIR_WORD_WAIT)
        return weir_ext_word_await(op);
    if (op.bytes == sizeof(uint8_t))
        __atomic_store_n((uint8_t *)op.word, (uint8_t)op.value, __ATOMIC_RELEASE);
    else if (op.bytes == sizeof(uint32_t))
        __atomic_store_n((uint32_t *)op.word, (uint32_t)op.value, __ATOMIC_RELEASE);
    else
        __atomic_store_n((uint64_t *)op.word, op.value, __ATOMIC_RELEASE);
    return WEIR_OK;
}

weir_status_t batch_flush(batch_t *batch)
{
    const size_t requests = batch->request_count;
    const size_t words = batch->word_count;
    batch->request_count = 0;
    if (requests)
        WEIR_TRY(weir_ext_stream_await(batch->stream, requests, batch->requests));
    batch->word_count = 0;
    return words ? weir_ext_stream_run(batch->stream, words, batch->words) : WEIR_OK;
}

weir_status_t batch_add(batch_t *batch, weir_word_op_t op)
{
    if (!op.address)
        WEIR_TRY(weir_ext_word_address(batch->stream, op.word, &op.address));
    if (batch->word_count == WEIR_COUNT_OF(batch->words))
        WEIR_TRY(batch_flush(batch));
    batch->words[batch->word_count++] = op;
    return WEIR_OK;
}

weir_status_t batch_end(batch_t *batch, weir_status_t status)
{
    if (status == WEIR_OK)
        return batch_flush(batch);
    weir_error_t error = {0};
    weir_error_keep(&error, status);
    batch_flush(batch);
    return weir_error_raise(&error);
}
