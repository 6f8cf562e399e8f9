/* File I/O, staged. A read may end early, so its buffer is copied both ways. */
#include "calls/counts.h"

#include <stdlib.h>

/* A file has at most one split collective under way. */
typedef struct {
    weir_link_t link;
    staged_t staged;
} split_t;

extern weir_link_t file_splits;

static int begin_split(staged_t *staged, int result)
{
    if (result != MPI_SUCCESS || !staged_needs_watching(staged)) {
        staged_close(staged);
        return result;
    }
    split_t *split = malloc(sizeof *split);
    if (!split) /* the shadow stays, as the MPI is using it */
        return staged_raise(staged, fail_memory("a split collective"));
    split->staged = *staged;
    split->staged.returned = layer_clock();
    layer_lock();
    weir_list_append(&file_splits, &split->link);
    layer_unlock();
    return MPI_SUCCESS;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): a qualifier cannot have any */
#define DEFINE(name, qualifier, use, position, at, parameter, argument, ending)                    \
    int CALL(File_##name)(MPI_File file UNWRAP position, qualifier void *buf, count_t count,       \
                          MPI_Datatype type UNWRAP parameter)                                      \
    {                                                                                              \
        staged_t staged = {.call = __func__, .file = file};                                        \
        if (layer.is_on)                                                                           \
            TRY(staged_begin(&staged, SIDES_OF(SIDE(buf, count, type, use))));                     \
        int result = REAL(File_##name)(file UNWRAP at, buf, count, type UNWRAP argument);          \
        return ending;                                                                             \
    }

/* clang-format off */
#define HERE (), ()
#define AT (, MPI_Offset offset), (, offset)
#define BLOCKING (, MPI_Status *status), (, status), staged_end(&staged, result, NULL)
#define NONBLOCKING                                                                                \
    (, MPI_Request *request), (, request), request_adopt(&staged, result, false, request)
#define SPLIT (), (), begin_split(&staged, result)

#define BOTH(prefix, suffix, ...)                                                                  \
    DEFINE(prefix##read##suffix, , UPDATES, __VA_ARGS__)                                           \
    DEFINE(prefix##write##suffix, const, READS, __VA_ARGS__)

BOTH(, , HERE, BLOCKING)
BOTH(, _all, HERE, BLOCKING)
BOTH(, _shared, HERE, BLOCKING)
BOTH(, _ordered, HERE, BLOCKING)
BOTH(, _at, AT, BLOCKING)
BOTH(, _at_all, AT, BLOCKING)
BOTH(i, , HERE, NONBLOCKING)
BOTH(i, _shared, HERE, NONBLOCKING)
BOTH(i, _at, AT, NONBLOCKING)
#if MPI_VERSION > 3 || MPI_SUBVERSION >= 1
BOTH(i, _all, HERE, NONBLOCKING)
BOTH(i, _at_all, AT, NONBLOCKING)
#endif
BOTH(, _all_begin, HERE, SPLIT)
BOTH(, _ordered_begin, HERE, SPLIT)
BOTH(, _at_all_begin, AT, SPLIT)
/* clang-format on */

#ifndef LARGE_COUNTS
weir_link_t file_splits;

/* Open MPI loads ROMIO here. */
int MPI_File_open(MPI_Comm comm, const char *path, int mode, MPI_Info info, MPI_File *file)
{
    entries_begin_loading();
    const int result = PMPI_File_open(comm, path, mode, info, file);
    entries_end_loading();
    return result;
}

static int end_split(MPI_File file, int result)
{
    split_t *found = NULL;
    layer_lock();
    weir_list_for_each (link, &file_splits)
        if (weir_container_of(link, split_t, link)->staged.file == file)
            found = weir_container_of(link, split_t, link);
    if (found)
        weir_list_remove(&found->link);
    layer_unlock();
    if (found)
        result = staged_end(&found->staged, result, NULL);
    free(found);
    return result;
}

/* The MPIs remember the buffer of the begin call, and ignore this one. */
#define DEFINE_END(name, qualifier)                                                                \
    int MPI_File_##name(MPI_File file, qualifier void *buf, MPI_Status *status)                    \
    {                                                                                              \
        return end_split(file, PMPI_File_##name(file, buf, status));                               \
    }

DEFINE_END(read_all_end, )
DEFINE_END(read_at_all_end, )
DEFINE_END(read_ordered_end, )
DEFINE_END(write_all_end, const)
DEFINE_END(write_at_all_end, const)
DEFINE_END(write_ordered_end, const)
#endif
/* NOLINTEND(bugprone-macro-parentheses) */
