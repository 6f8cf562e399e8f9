/* The kernel that reduces a row of operands. Each thread takes 16 bytes of all of them. */
#ifndef WEIR_EXT_REDUCE_KERNEL_H
#define WEIR_EXT_REDUCE_KERNEL_H

#include "ext/operands.h"
#include "ext/pack_kernel.h"

#include <weir/detail/combine.h>

WEIR_SHARED_CODE uint64_t weir_operand_slot(const weir_operands_t *operands, uint32_t index)
{
    return operands->slots + index * operands->stride;
}

WEIR_SHARED_CODE uint64_t weir_operand(const weir_operands_t *operands, uint32_t index)
{
    return operands->apart && index == operands->apart_index ? operands->apart
                                                             : weir_operand_slot(operands, index);
}

WEIR_SHARED_CODE weir_vector_t *weir_vector_at(uint64_t address)
{
    return (weir_vector_t *)WEIR_POINTER_AT(address);
}

WEIR_SHARED_CODE void weir_reduce_column(const weir_operands_t *operands, uint64_t at)
{
    weir_vector_t total = *weir_vector_at(weir_operand(operands, 0) + at);
    weir_vector_t result = total;
    WEIR_KEEP_ROLLED
    for (uint32_t i = 0; i < operands->count; i++) {
        if (i) {
            const weir_vector_t next = *weir_vector_at(weir_operand(operands, i) + at);
            weir_combine(&total, &total, &next, sizeof total, operands->type, operands->op);
        }
        if (operands->keeps_prefixes)
            *weir_vector_at(weir_operand_slot(operands, i) + at) = total;
        if (i == operands->last)
            result = total;
    }
    if (operands->result)
        *weir_vector_at(operands->result + at) = result;
}

WEIR_SHARED_CODE void weir_execute_reduction(const weir_operands_t *operands, unsigned block,
                                             unsigned blocks)
{
    const uint64_t tile = WEIR_LONE_BLOCK_THREADS * sizeof(weir_vector_t);
    weir_await_earlier_kernels();
    for (uint64_t first = block * tile; first < operands->bytes; first += blocks * tile)
        WEIR_FOR_THREADS (i, WEIR_LONE_BLOCK_THREADS)
            if (first + i * sizeof(weir_vector_t) < operands->bytes)
                weir_reduce_column(operands, first + i * sizeof(weir_vector_t));
}

#endif
