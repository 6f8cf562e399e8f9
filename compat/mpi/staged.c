#include "staged.h"

#include <stdlib.h>
#include <sys/mman.h>

enum { SHADOW_ALIGNMENT = 64 };
#define MAPPED_FROM (16 * WEIR_MIB) /* a wide shadow may be mostly holes */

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

static int allocate_shadow(shadow_t *shadow)
{
    TRY(pack_buf_take(&shadow->view, false, &shadow->pack_buf));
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

static int open_side(const char *call, const side_t *side, shadow_t *shadow)
{
    if (!side->use || side_buffer(side) == MPI_IN_PLACE)
        return MPI_SUCCESS;
    int error = side_view(call, side, &shadow->view);
    shadow->use = side->use;
    if (!view_is_on_gpu(&shadow->view))
        return error == MPI_ERR_NO_MEM ? error : MPI_SUCCESS;
    TRY(error);
    TRY(allocate_shadow(shadow));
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
        TRY(open_side(staged->call, &sides[i], &staged->shadows[i]));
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
}

static void copy_unpacked(const shadow_t *shadow, size_t bytes, bool unpacks)
{
    if (shadow->unpacked)
        layout_copy(shadow->view.layout, &shadow->view.part.node, shadow_base(shadow), bytes,
                    shadow->pack_buf.at, unpacks);
}

int staged_load(staged_t *staged)
{
    for (const shadow_t *shadow = staged->shadows; shadow < staged->shadows + SIDES; shadow++) {
        if (!shadow->pack_buf.at || !(shadow->use & READS))
            continue;
        TRY(view_pack(&shadow->view, &shadow->pack_buf));
        copy_unpacked(shadow, shadow->view.bytes, true);
    }
    staged_set_ban(staged, true);
    return MPI_SUCCESS;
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
        size_t bytes = bytes_written(staged, shadow, status);
        copy_unpacked(shadow, bytes, false);
        TRY(view_unpack(&shadow->view, &shadow->pack_buf, bytes));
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
