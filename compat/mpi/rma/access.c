/* Weir makes an access to GPU memory. The MPI makes any other, on shadows of the GPU buffers. */
#include "rma/access.h"

#include "request.h"
#include "rma/gpu_window.h"

#include <stdlib.h>

static void count_access(const access_t *access, const char *path, const view_t *view)
{
    weir_profile_count_since(
        access->began, (weir_sample_t){access->call, path, view->memory.kind, view->bytes, 0});
}

static int counted_buffer(const access_t *access)
{
    return access->sides[ORIGIN].use ? ORIGIN : RESULT;
}

/* To GPU memory -------------------------------------------------------------------------------- */

static int check_fit(size_t bytes, size_t room)
{
    return bytes <= room ? MPI_SUCCESS
                         : fail(MPI_ERR_TRUNCATE, "%zu bytes do not fit into %zu", bytes, room);
}

static int make_in_weir(const access_t *access, const target_t *target, view_t views[BUFFERS])
{
    gpu_window_t *gpu = access->window->gpu;
    for (int i = 0; i < BUFFERS; i++)
        if (access->sides[i].use)
            TRY(side_view(access->call, &access->sides[i], &views[i]));
    TRY(check_fit(views[ORIGIN].bytes, target->bytes));
    if (access->sides[RESULT].use)
        TRY(check_fit(target->bytes, views[RESULT].bytes));
    if (!target->bytes)
        return MPI_SUCCESS;
    if (weir_ext_window_survive_reset(gpu->weir))
        gpu->has_live_memory = false;
    TRY(epoch_admit(gpu, target->rank));
    if (access->kind == ACCESS_PUT)
        return transfer_put(gpu, target, &views[ORIGIN], access->request);
    if (access->kind == ACCESS_GET)
        return transfer_get(gpu, target, &views[RESULT], access->request);
    return accumulate(gpu, target, access, views);
}

static int try_weir(access_t *access)
{
    target_t target;
    TRY(regions_locate(access->window->gpu, access, &target, &access->is_done));
    if (!access->is_done)
        return MPI_SUCCESS;
    view_t views[BUFFERS] = {0};
    const int error = make_in_weir(access, &target, views);
    for (int i = 0; i < BUFFERS; i++)
        view_close(&views[i]);
    TRY(error);
    if (access->request)
        *access->request = request_sent->handle;
    if (access->began)
        count_access(access, "Weir", &views[counted_buffer(access)]);
    return MPI_SUCCESS;
}

/* To host memory ------------------------------------------------------------------------------- */

static bool is_out_of_reach(const side_t *side)
{
    return side->use && view_is_out_of_reach(side_buffer(side), side->count, side->type);
}

static int stage(const access_t *access, side_t first, side_t second, staged_access_t **made)
{
    *made = malloc(sizeof **made);
    if (!*made)
        return fail_memory("an access");
    **made = (staged_access_t){.rank = access->rank,
                               .staged = {.call = access->call, .is_one_of_many = true}};
    TRY(staged_open(&(*made)->staged, (const side_t[SIDES]){first, second}));
    return staged_load(&(*made)->staged);
}

static int stage_buffers(access_t *access)
{
    side_t *sides = access->sides;
    if (access->rank == MPI_PROC_NULL || access->win == MPI_WIN_NULL ||
        !(is_out_of_reach(&sides[ORIGIN]) || is_out_of_reach(&sides[RESULT]) ||
          is_out_of_reach(&sides[COMPARE])))
        return MPI_SUCCESS;
    TRY(window_find_or_add(access->win, &access->window));
    const side_t target = {.count = access->count, .type = access->type};
    if (sides[RESULT].use && side_mean_bytes(&sides[RESULT]) != side_mean_bytes(&target))
        sides[RESULT].use = UPDATES; /* the MPI will write only a part */
    TRY(stage(access, sides[ORIGIN], sides[RESULT], &access->staged[0]));
    if (!sides[COMPARE].use)
        return MPI_SUCCESS;
    TRY(stage(access, sides[COMPARE], (side_t){0}, &access->staged[1]));
    access->staged[1]->staged.began = 0; /* the first counts in the profile */
    return MPI_SUCCESS;
}

static void drop_shadows(const access_t *access)
{
    staged_access_destroy(access->staged[0]);
    staged_access_destroy(access->staged[1]);
}

/* The program's request is the MPI's own, and the layer does not see it complete. So a result is
 * stored before the call returns, and other shadows are released now and then. */
static int flush_for_request(const access_t *access, bool has_result)
{
    enum { MOST_UNFLUSHED = 64 };
    const uint64_t count = access->window->staged_count;
    const bool is_all = count % MOST_UNFLUSHED == 0;
    if (!has_result && !is_all)
        return MPI_SUCCESS;
    TRY(is_all ? PMPI_Win_flush_local_all(access->win)
               : PMPI_Win_flush_local(access->rank, access->win));
    return window_raise(access->call, access->win,
                        window_finish(access->window, is_all ? ALL_RANKS : access->rank, count));
}

static int keep_shadows(const access_t *access)
{
    const bool has_result = staged_has_result(&access->staged[0]->staged);
    for (size_t i = 0; i < WEIR_COUNT_OF(access->staged) && access->staged[i]; i++) {
        access->staged[i]->staged.returned = layer_clock();
        window_keep(access->window, access->staged[i]);
    }
    return access->request ? flush_for_request(access, has_result) : MPI_SUCCESS;
}

int access_begin(access_t *access)
{
    access->began = layer_clock();
    access->window = window_of(access->win);
    int error = access->window && access->window->gpu ? try_weir(access) : MPI_SUCCESS;
    if (error == MPI_SUCCESS && !access->is_done)
        error = stage_buffers(access);
    if (error != MPI_SUCCESS)
        drop_shadows(access);
    return window_raise(access->call, access->win, error);
}

int access_end(access_t *access, int result)
{
    if (result != MPI_SUCCESS) {
        drop_shadows(access);
        return result;
    }
    if (access->staged[0])
        return keep_shadows(access);
    if (access->began) {
        view_t view;
        side_view(access->call, &access->sides[counted_buffer(access)], &view);
        view_close(&view);
        count_access(access, "passed through", &view);
    }
    return MPI_SUCCESS;
}
