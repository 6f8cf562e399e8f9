/* libgdsync: waits and writes on words, and mapped memory. It needs no MPI_Init or mp_init. */
#include "common.h"

#include <errno.h>
#include <gdsync/tools.h>
#include <stdlib.h>
#include <string.h>

static int errno_for(const char *function, weir_status_t status)
{
    if (!log_failure(function, status))
        return 0;
    return status == WEIR_ERR_ARGUMENT      ? EINVAL
           : status == WEIR_ERR_NO_MEMORY   ? ENOMEM
           : status == WEIR_ERR_UNSUPPORTED ? ENOTSUP
                                            : EIO;
}

#define RESULT(status) errno_for(__func__, status)

int gds_query_param(gds_param_t param, int *value)
{
    if (param != GDS_PARAM_VERSION || !value)
        return RESULT(refuse("param is not GDS_PARAM_VERSION, or value is NULL"));
    *value = GDS_API_VERSION;
    return 0;
}

static weir_status_t check_flags(int flags, int allowed)
{
    const int type = flags & GDS_MEMORY_MASK;
    if (type != GDS_MEMORY_GPU && type != GDS_MEMORY_HOST)
        return refuse("flags is %d, and must have either GDS_MEMORY_GPU or GDS_MEMORY_HOST", flags);
    if (flags & ~(GDS_MEMORY_MASK | allowed))
        return refuse("flags is %d, which has a bit of another call's", flags);
    return WEIR_OK;
}

/* Descriptors ---------------------------------------------------------------------------------- */

typedef struct {
    weir_word_op_t *ops;
    size_t count, room;
} list_t;

/* Without a list, these only check. */
static weir_status_t append(list_t *list, weir_word_op_t op)
{
    if (!list)
        return WEIR_OK;
    WEIR_TRY(make_room(&list->ops, &list->room, list->count, sizeof op));
    list->ops[list->count++] = op;
    return WEIR_OK;
}

static weir_status_t append_wait(list_t *list, const gds_wait_value32_t *desc)
{
    weir_word_op_t op;
    REQUIRE(desc);
    WEIR_TRY(check_flags(desc->flags, GDS_WAIT_POST_FLUSH));
    WEIR_TRY(word_op_create(WEIR_WORD_WAIT, desc->ptr, desc->value, (int)desc->cond_flags, &op));
    return append(list, op);
}

static weir_status_t append_write(list_t *list, const gds_write_value32_t *desc)
{
    weir_word_op_t op;
    REQUIRE(desc);
    WEIR_TRY(check_flags(desc->flags, GDS_WRITE_PRE_BARRIER));
    WEIR_TRY(word_op_create(WEIR_WORD_STORE, desc->ptr, desc->value, WEIR_GEQ, &op));
    return append(list, op);
}

/* The bytes travel in the kernel's parameters, as the widest words that fit. */
static weir_status_t append_memory(list_t *list, const gds_write_memory_t *desc)
{
    REQUIRE(desc);
    REQUIRE(desc->dest);
    WEIR_TRY(check_flags(desc->flags,
                         GDS_WRITE_MEMORY_POST_BARRIER_SYS | GDS_WRITE_MEMORY_PRE_BARRIER_SYS));
    weir_memory_t source;
    WEIR_TRY(weir_ext_locate("src", desc->src, desc->count, &source));
    if (source.kind == WEIR_MEMORY_DEVICE)
        return refuse("src must lie in host memory");
    for (size_t done = 0; list && done < desc->count;) {
        weir_word_op_t store = {WEIR_WORD_STORE, desc->dest + done, 1, .value = desc->src[done]};
        if ((uintptr_t)store.word % sizeof store.value == 0 &&
            desc->count - done >= sizeof store.value) {
            store.bytes = sizeof store.value;
            memcpy(&store.value, desc->src + done, store.bytes);
        }
        WEIR_TRY(append(list, store));
        done += store.bytes;
    }
    return WEIR_OK;
}

int gds_prepare_wait_value32(gds_wait_value32_t *desc, uint32_t *ptr, uint32_t value,
                             gds_wait_cond_flag_t cond_flags, int flags)
{
    if (desc)
        *desc = (gds_wait_value32_t){ptr, value, cond_flags, flags};
    return RESULT(append_wait(NULL, desc));
}

int gds_prepare_write_value32(gds_write_value32_t *desc, uint32_t *ptr, uint32_t value, int flags)
{
    if (desc)
        *desc = (gds_write_value32_t){ptr, value, flags};
    return RESULT(append_write(NULL, desc));
}

int gds_prepare_write_memory(gds_write_memory_t *desc, uint8_t *dest, const uint8_t *src,
                             size_t count, int flags)
{
    if (desc)
        *desc = (gds_write_memory_t){dest, src, count, flags};
    return RESULT(append_memory(NULL, desc));
}

static weir_status_t append_descriptor(list_t *list, const gds_descriptor_t *descs, size_t index)
{
    REQUIRE(descs);
    const gds_descriptor_t *desc = &descs[index];
    if (desc->tag == GDS_TAG_WAIT_VALUE32)
        return append_wait(list, &desc->wait32);
    if (desc->tag == GDS_TAG_WRITE_VALUE32)
        return append_write(list, &desc->write32);
    if (desc->tag == GDS_TAG_WRITE_MEMORY)
        return append_memory(list, &desc->writemem);
    return refuse("descs[%zu].tag is %d; only words and memory work without an adapter", index,
                  desc->tag);
}

/* `stream` is NULL to act at once. */
static weir_status_t run(const char *function, const list_t *list, weir_stream_t *stream)
{
    const uint64_t began = weir_profile_clock();
    batch_t batch = {.stream = stream};
    weir_status_t status = stream ? weir_ext_stream_check(function, stream, &batch.info) : WEIR_OK;
    for (size_t i = 0; i < list->count && status == WEIR_OK; i++)
        status = stream ? batch_add(&batch, list->ops[i]) : word_op_run_now(function, list->ops[i]);
    status = batch_end(&batch, status);
    weir_ext_count_call(function, began);
    return status;
}

static weir_status_t post(const char *function, size_t count, const gds_descriptor_t *descs,
                          int flags, weir_stream_t *stream)
{
    list_t list = {0};
    weir_status_t status = flags ? refuse("flags is %d, not 0", flags) : WEIR_OK;
    for (size_t i = 0; status == WEIR_OK && i < count; i++)
        status = append_descriptor(&list, descs, i);
    if (status == WEIR_OK)
        status = run(function, &list, stream);
    free(list.ops);
    return status;
}

int gds_stream_post_descriptors(CUstream stream, size_t n_descs, gds_descriptor_t *descs, int flags)
{
    weir_stream_t *wrapped = NULL;
    const weir_status_t status = stream_for(stream, &wrapped);
    return RESULT(status == WEIR_OK ? post(__func__, n_descs, descs, flags, wrapped) : status);
}

int gds_post_descriptors(size_t n_descs, gds_descriptor_t *descs, int flags)
{
    return RESULT(post(__func__, n_descs, descs, flags, NULL));
}

/* Mapped memory -------------------------------------------------------------------------------- */

static weir_status_t allocate(gds_mem_desc_t *desc, size_t size, int flags)
{
    weir_stream_t *stream = NULL;
    void *memory = NULL;
    REQUIRE(desc);
    WEIR_TRY(check_flags(flags, 0));
    WEIR_TRY(stream_for(NULL, &stream));
    WEIR_TRY(weir_shared_allocate(size, stream, &memory));
    *desc = (gds_mem_desc_t){(uintptr_t)memory, memory, NULL, flags, size};
    return WEIR_OK;
}

int gds_alloc_mapped_memory(gds_mem_desc_t *desc, size_t size, int flags)
{
    return RESULT(allocate(desc, size, flags));
}

int gds_free_mapped_memory(gds_mem_desc_t *desc)
{
    if (!desc || !desc->h_ptr)
        return RESULT(refuse("desc is NULL, or has been freed"));
    const weir_status_t status = weir_shared_free(desc->h_ptr);
    *desc = (gds_mem_desc_t){0};
    return RESULT(status);
}
