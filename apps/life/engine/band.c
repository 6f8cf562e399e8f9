#include "band.h"

#include "base/bits.h"

#include <inttypes.h>

enum { HOST_ROWS_BYTES = 4 << 20 };

int64_t band_first_row(const band_t *band, int rank)
{
    return band_world(band)->height * rank / band->team->size;
}

static void lay_out(band_t *band, const world_t *world)
{
    layout_t *layout = &band->device.layout;
    layout->world = *world;
    layout->first_row = band_first_row(band, band->team->rank);
    layout->rows = band_first_row(band, band->team->rank + 1) - layout->first_row;
    int64_t bytes = divide_up(GHOST_COLUMNS + world->width + GHOST_COLUMNS, 8);
    layout->pitch = max64(PITCH_MIN, divide_up(bytes, PITCH_MULTIPLE) * PITCH_MULTIPLE);
    band->host_row_count = min64(divide_up(HOST_ROWS_BYTES, layout->pitch),
                                 divide_up(world->height, band->team->size));
}

/* Deep ghosts make exchanges rare, but both neighbours compute them: keep that to a few percent.
 * An exchange costs a GPU more rows' worth of time, so there they may be deeper.
 * They come from the next rank alone, so they cannot be deeper than the thinnest band. */
static int choose_ghost_rows(const band_t *band, int wanted)
{
    int64_t thinnest = band_world(band)->height / band->team->size;
    int fused = band->device.ops->fusable(&band->device, GHOST_ROWS_MAX);
    int64_t affordable = thinnest / (band->device.cpu_kernel ? 32 : 8);
    int64_t rows = wanted ? wanted : max64(1, affordable / fused) * fused;
    return (int)min64(min64(rows, GHOST_ROWS_MAX), thinnest);
}

static bool allocate_buffers(band_t *band)
{
    device_t *device = &band->device;
    const layout_t *layout = &device->layout;
    int64_t ghost_bytes = band->ghost_rows * layout->pitch;
    int64_t buffer_bytes = (layout->rows + SLACK_ROWS) * layout->pitch + 2 * ghost_bytes;
    band->memory = device->ops->allocate(device, band->team, 2 * buffer_bytes);
    if (!band->memory)
        return FAIL("a world of %" PRId64 "x%" PRId64 " does not fit in memory: %s",
                    layout->world.width, layout->world.height, error_text());
    if (!device->cpu_kernel && band->team->size > 1)
        must_weir(weir_register(band->memory, 2 * buffer_bytes, band->team->weir, &band->region));
    band->current = band->memory + ghost_bytes;
    band->spare = band->current + buffer_bytes;
    band->host_rows = device->ops->allocate_host(band->host_row_count * layout->pitch);
    if (band->exchange == EXCHANGE_MPI && !device->cpu_kernel)
        band->host_ghosts = device->ops->allocate_host(4 * ghost_bytes);
    return true;
}

static bool has_a_row_for_each_rank(const team_t *team, const world_t *world)
{
    return team->size <= world->height ||
           FAIL("%d ranks are too many for a world of %" PRId64 " rows: each needs one", team->size,
                world->height);
}

bool band_open(band_t *band, const team_t *team, const world_t *world, const method_t *method)
{
    *band = (band_t){.team = team, .exchange = method->exchange};
    device_t *device = &band->device;
    if (!team_agrees(team, has_a_row_for_each_rank(team, world)) ||
        !device_choose(device, team, method->device, method->simd))
        return false;
    lay_out(band, world);
    band->ghost_rows = choose_ghost_rows(band, method->ghost_rows);
    if (team_agrees(team, device->ops->open(device, team)) &&
        team_agrees(team, allocate_buffers(band)))
        return true;
    band_close(band);
    return false;
}

void band_close(band_t *band)
{
    const device_ops_t *ops = band->device.ops;
    if (!band->device.stream)
        return;
    if (band->region)
        must_weir(weir_deregister(band->region));
    ops->release_host(band->host_ghosts);
    ops->release_host(band->host_rows);
    ops->release(band->memory);
    ops->close(&band->device);
}

int64_t band_population(band_t *band)
{
    int64_t live = band->device.ops->population(&band->device, band->current);
    return team_reduce(band->team, live, MPI_SUM);
}
