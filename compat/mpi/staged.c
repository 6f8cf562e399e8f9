#include "staged.h"

#include "data/datatype.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { SHADOW_ALIGNMENT = 64 };
#define MAPPED_FROM (16 * WEIR_MIB) /* a wide shadow may be mostly holes */

enum { PINNED_FROM = 2048 };

struct partitions {
    int count;
    MPI_Count elements; /* in each */
    layout_t *layout;   /* held */
    atomic_bool has_moved[];
};

static size_t unpacked_bytes(const view_t *view)
{
    return (size_t)(view->part.high - view->part.low) + SHADOW_ALIGNMENT;
}

/* The shadow's counterpart of the buffer. It keeps the data's alignment, for reductions. */
static uintptr_t shadow_base(const shadow_t *shadow)
{
    const view_t *view = &shadow->view;
    if (!shadow->unpacked)
        return (uintptr_t)shadow->pack_buf.at - view->part.low;
    uintptr_t base = (uintptr_t)shadow->unpacked - view->part.low;
    return base + (view->base - base) % SHADOW_ALIGNMENT;
}

static int allocate_shadow(const staged_t *staged, shadow_t *shadow)
{
    TRY(staged->is_one_of_many && shadow->view.bytes < PINNED_FROM
            ? pack_buf_take_pageable(shadow->view.bytes, &shadow->pack_buf)
            : pack_buf_take(&shadow->view, false, &shadow->pack_buf));
    if (view_is_run(&shadow->view))
        return MPI_SUCCESS;
    size_t bytes = unpacked_bytes(&shadow->view);
    if (bytes < MAPPED_FROM) {
        shadow->unpacked = malloc(bytes);
    } else {
        void *mapped = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        shadow->unpacked = mapped == MAP_FAILED ? NULL : mapped;
    }
    return shadow->unpacked ? MPI_SUCCESS
                            : fail_memory("a copy on the host as wide as the datatype");
}

static int open_side(const staged_t *staged, const side_t *side, shadow_t *shadow)
{
    if (!side->use || side_buffer(side) == MPI_IN_PLACE)
        return MPI_SUCCESS;
    int error = side_view(staged->call, side, &shadow->view);
    shadow->use = side->use;
    if (!view_is_on_gpu(&shadow->view))
        return error == MPI_ERR_NO_MEM ? error : MPI_SUCCESS;
    TRY(error);
    TRY(allocate_shadow(staged, shadow));
    side_redirect(side, (void *)shadow_base(shadow));
    return MPI_SUCCESS;
}

static bool is_stored(const shadow_t *shadow)
{
    return shadow->pack_buf.at && (shadow->use & WRITES);
}

bool staged_has_result(const staged_t *staged)
{
    return is_stored(&staged->shadows[0]) || is_stored(&staged->shadows[1]);
}

int staged_open(staged_t *staged, const side_t sides[SIDES])
{
    staged->began = layer_clock();
    for (int i = 0; i < SIDES; i++)
        TRY(open_side(staged, &sides[i], &staged->shadows[i]));
    const bool has_result = staged_has_result(staged);
    for (int i = 0; i < SIDES; i++)
        staged->shadows[i].view.is_followed = staged->blocks && has_result;
    return MPI_SUCCESS;
}

void staged_set_ban(staged_t *staged, bool has_ban)
{
    if (staged->needs_ban && has_ban != staged->has_ban)
        weir_ext_count_bans(has_ban ? 1 : -1);
    staged->has_ban = has_ban;
}

void staged_close(staged_t *staged)
{
    staged_set_ban(staged, false);
    for (shadow_t *shadow = staged->shadows; shadow < staged->shadows + SIDES; shadow++) {
        if (shadow->unpacked && unpacked_bytes(&shadow->view) >= MAPPED_FROM)
            munmap(shadow->unpacked, unpacked_bytes(&shadow->view));
        else if (shadow->unpacked)
            free(shadow->unpacked);
        if (shadow->pack_buf.at)
            pack_buf_release(&shadow->pack_buf);
        view_close(&shadow->view);
    }
    if (staged->partitions) {
        layout_release(staged->partitions->layout);
        free(staged->partitions);
    }
}

/* `part` is the shadow's view, or a part of it whose packed data are `packed`. */
static int move(const shadow_t *shadow, const view_t *part, const pack_buf_t *packed, size_t bytes,
                bool loads)
{
    if (loads)
        TRY(view_pack(part, packed));
    if (shadow->unpacked)
        layout_copy(part->layout, &part->part.node,
                    shadow_base(shadow) + (part->base - shadow->view.base), bytes, packed->at,
                    loads);
    return loads ? MPI_SUCCESS : view_unpack(part, packed, bytes);
}

int staged_partition(staged_t *staged, int partitions, MPI_Count count, MPI_Datatype type)
{
    layout_t *layout = NULL;
    TRY(datatype_layout(type, &layout));
    staged->partitions = calloc(1, sizeof(partitions_t) + partitions * sizeof(atomic_bool));
    if (!staged->partitions)
        return fail_memory("a request");
    *staged->partitions = (partitions_t){partitions, count, layout};
    layout_hold(layout);
    return MPI_SUCCESS;
}

static int move_range(const staged_t *staged, int first, int count)
{
    const shadow_t *shadow = staged->shadows;
    const partitions_t *partitions = staged->partitions;
    const MPI_Count before = first * partitions->elements;
    const size_t offset = before * part_bytes(&partitions->layout->whole);
    weir_scratch_t packed = *shadow->pack_buf.scratch;
    packed.at += offset;
    packed.memory.address += offset;
    view_t part;
    int error = view_open_layout(staged->call,
                                 (void *)(shadow->view.base + before * partitions->layout->extent),
                                 count * partitions->elements, partitions->layout, &part);
    if (error == MPI_SUCCESS)
        error =
            move(shadow, &part, &(pack_buf_t){packed.at, &packed}, part.bytes, shadow->use & READS);
    view_close(&part);
    return error;
}

int staged_move_partitions(const staged_t *staged, int first, int last)
{
    partitions_t *partitions = staged->partitions;
    if (first < 0 || last >= partitions->count)
        return MPI_SUCCESS;
    for (int end = first; first <= last; first = ++end) {
        while (end <= last && !partitions->has_moved[end])
            end++;
        if (end > first)
            TRY(move_range(staged, first, end - first));
        while (first < end)
            partitions->has_moved[first++] = true;
    }
    return MPI_SUCCESS;
}

/* A rank that only receives reads a byte while it would wait for its peers' kernels. That leaves a
 * kernel standing by, so the result needs no launch. */
static int prepare_to_store(const staged_t *staged)
{
    const shadow_t *shadow = &staged->shadows[staged->shadows[0].pack_buf.at ? 0 : 1];
    if (!shadow->view.is_followed || shadow->use != WRITES || !view_is_run(&shadow->view) ||
        shadow->view.bytes > WEIR_EXT_SHORT_RUN_BYTES)
        return MPI_SUCCESS;
    view_t first = view_cut(&shadow->view, 0, 1);
    first.is_followed = true;
    return view_pack(&first, &shadow->pack_buf);
}

int staged_load(staged_t *staged)
{
    if (staged->partitions) {
        memset(staged->partitions->has_moved, 0, staged->partitions->count * sizeof(atomic_bool));
        return MPI_SUCCESS;
    }
    for (const shadow_t *shadow = staged->shadows; shadow < staged->shadows + SIDES; shadow++)
        if (shadow->pack_buf.at && (shadow->use & READS))
            TRY(move(shadow, &shadow->view, &shadow->pack_buf, shadow->view.bytes, true));
    staged_set_ban(staged, true);
    return prepare_to_store(staged);
}

static size_t bytes_written(const staged_t *staged, const shadow_t *shadow,
                            const MPI_Status *status)
{
    MPI_Count bytes = 0;
    int is_cancelled = 0;
    if (!staged->receives)
        return shadow->view.bytes;
    PMPI_Test_cancelled(status, &is_cancelled);
    if (!is_cancelled)
        PMPI_Get_elements_x(status, MPI_BYTE, &bytes);
    return bytes < 0 ? 0 : weir_min((uint64_t)bytes, shadow->view.bytes);
}

static bool has_shadow(const staged_t *staged)
{
    return staged->shadows[0].pack_buf.at || staged->shadows[1].pack_buf.at;
}

static void count_call(const staged_t *staged, const MPI_Status *status)
{
    const shadow_t *shadow = &staged->shadows[staged->shadows[0].use ? 0 : 1];
    bool has_peer = staged->sends ? staged->peer != MPI_PROC_NULL
                                  : !staged->receives || status->MPI_SOURCE != MPI_PROC_NULL;
    weir_sample_t sample = {.operation = staged->call,
                            .nanoseconds =
                                (staged->returned ? staged->returned : weir_now()) - staged->began};
    if (shadow->use && has_peer) {
        sample.path = has_shadow(staged) ? "staged" : "passed through";
        sample.memory = shadow->view.memory.kind;
        sample.bytes =
            shadow->use & READS ? shadow->view.bytes : bytes_written(staged, shadow, status);
    }
    weir_profile_count(&sample);
    if (staged->sends)
        comm_count_traffic(staged->comm, staged->peer, sample.bytes);
}

static bool has_delivered(int result)
{
    int error_class = result;
    if (result != MPI_SUCCESS)
        PMPI_Error_class(result, &error_class);
    return error_class == MPI_SUCCESS || error_class == MPI_ERR_TRUNCATE;
}

int staged_store(staged_t *staged, int result, const MPI_Status *status)
{
    staged_set_ban(staged, false);
    if (!has_delivered(result))
        return MPI_SUCCESS;
    for (const shadow_t *shadow = staged->shadows; shadow < staged->shadows + SIDES; shadow++) {
        if (!is_stored(shadow))
            continue;
        TRY(staged->partitions ? staged_move_partitions(staged, 0, staged->partitions->count - 1)
                               : move(shadow, &shadow->view, &shadow->pack_buf,
                                      bytes_written(staged, shadow, status), false));
    }
    if (staged->began)
        count_call(staged, status);
    return MPI_SUCCESS;
}

bool staged_needs_watching(const staged_t *staged)
{
    return staged->began || staged->needs_ban || has_shadow(staged);
}

int staged_raise(const staged_t *staged, int error)
{
    if (error != MPI_SUCCESS && staged->file)
        return error_raise_on_file(staged->call, staged->file, error);
    return comm_raise(staged->call, staged->comm, error);
}

int staged_begin(staged_t *staged, const side_t sides[SIDES])
{
    int error = staged_open(staged, sides);
    if (error == MPI_SUCCESS)
        error = staged_load(staged);
    if (error == MPI_SUCCESS)
        return error;
    staged_close(staged);
    return staged_raise(staged, error);
}

int staged_end(staged_t *staged, int result, const MPI_Status *status)
{
    int error = staged_store(staged, result, status);
    staged_close(staged);
    return error == MPI_SUCCESS ? result : staged_raise(staged, error);
}
