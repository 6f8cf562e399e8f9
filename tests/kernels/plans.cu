/* Plans that kernels bind, reverse plans, and plans with counts and lists on the GPU. */
#include "kernels/launch.h"
#include "library/plan_model.h"

static __global__ void bind_and_run(weir_device_varying_plan_t plan, size_t count,
                                    void *const *buffers, int *failures)
{
    const weir_crew_t crew = weir_block();
    if (!weir_device_plan_bind(crew, plan, count, buffers) ||
        !weir_device_plan_start(crew, plan, blockIdx.x, gridDim.x) ||
        !weir_device_plan_wait(crew, plan, blockIdx.x, gridDim.x))
        *failures = 1;
}

/* The ranks take turns with threads and blocks, and with one part and three. */
static bool run_bound(const weir_device_varying_plan_t &plan, const std::vector<void *> &buffers,
                      stream_t stream)
{
    static int launches;
    const int turn = rank + launches++ / 2;
    void **pointers = on_gpu(buffers);
    int *failures = on_gpu(std::vector<int>(1));
    run_kernel(bind_and_run, turn % 2 ? 3 : 1, turn % 3 ? BY_BLOCK : BY_THREAD, stream, plan,
               buffers.size(), pointers, failures);
    const bool has_run = !from_gpu(failures);
    buffer_destroy({(char *)pointers, 0, DEVICE});
    buffer_destroy({(char *)failures, 0, DEVICE});
    return has_run;
}

TEST(plans, kernels_agree_with_the_model_also_in_turn_with_streams, 1, NEEDS_GPU)
{
    static weir_device_varying_plan_t plans[2];
    const plan_runner_t runner = {
        [](weir_plan_t *plan, bool is_reverse) {
            CHECK_OK(weir_plan_for_device(plan, &plans[is_reverse]));
        },
        [](bool is_reverse, size_t count, void *const *buffers, stream_t stream) {
            CHECK(run_bound(plans[is_reverse], {buffers, buffers + count}, stream));
        }};
    check_plan_models(false, &runner);
    check_plan_models(true, &runner);
}

constexpr size_t ROWS = 5, COLUMNS = 7, CELLS = (ROWS + 4) * (COLUMNS + 4);

struct halo_plans {
    weir_plan_t *plans[2]; /* forward, and in reverse */
    weir_device_varying_plan_t devices[2];
};

static halo_plans plan_halos(const std::vector<void *> &fields, bool for_kernels = true)
{
    const weir_halo_t halo = {sizeof halo,     2,      1,  {ranks, 1},     {1, 1},
                              {ROWS, COLUMNS}, {2, 2}, {}, sizeof(double), fields.size(),
                              fields.data()};
    halo_plans made = {};
    CHECK_OK(weir_plan_create_halo(&halo, world, &made.plans[0]));
    CHECK_OK(weir_plan_reverse(made.plans[0], WEIR_F64, WEIR_SUM, &made.plans[1]));
    for (int i = 0; for_kernels && i < 2; i++)
        CHECK_OK(weir_plan_for_device(made.plans[i], &made.devices[i]));
    return made;
}

static void destroy(const halo_plans &halos)
{
    for (weir_plan_t *plan : halos.plans)
        CHECK_OK(weir_plan_destroy(plan));
}

/* In the end both are one array, where the cells that the reverse plan has found do not hold. */
TEST(plans, fields_that_move_apart_get_the_bits_of_the_cpu, 1, NEEDS_GPU)
{
    const stream_t stream = stream_create(DEVICE_STREAM);
    std::vector<double> values[2] = {ragged_values(rank, CELLS), ragged_values(100 + rank, CELLS)};
    double *fields[2] = {on_gpu(values[0]), on_gpu(values[1])};
    const halo_plans halos = plan_halos({fields[1], fields[0]});
    const halo_plans references = plan_halos({values[0].data(), values[1].data()}, false);
    for (int round = 0; round < 8; round++) {
        CHECK_OK(weir_plan_run(references.plans[round % 2 == 0], WEIR_NOW));
        CHECK(run_bound(halos.devices[round % 2 == 0], {fields[0], fields[1]}, stream));
        CHECK_VALUES(fields[0], values[0]);
        CHECK_VALUES(fields[1], values[1]);
    }
    values[0] = ragged_values(200 + rank, CELLS);
    buffer_write({(char *)fields[0], CELLS * sizeof(double), DEVICE}, values[0].data());
    void *const twice[] = {values[0].data(), values[0].data()};
    CHECK_OK(weir_plan_bind(references.plans[1], 2, twice));
    for (int round = 0; round < 4; round++) {
        CHECK_OK(weir_plan_run(references.plans[1], WEIR_NOW));
        CHECK(run_bound(halos.devices[1], {fields[0], fields[0]}, stream));
        CHECK_VALUES(fields[0], values[0]);
    }
    destroy(references);
    destroy(halos);
}

/* Each round passes the newer array's first half on into the second half of the right rank's. */
static __global__ void swap_and_shift(weir_device_varying_plan_t plan, int *now, int *next,
                                      int rounds)
{
    const weir_crew_t crew = weir_block();
    for (int round = 0; round < rounds; round++) {
        if (!weir_device_plan_start(crew, plan) || !weir_device_plan_wait(crew, plan))
            return;
        for (unsigned i = crew.index; i < CELLS; i += crew.size)
            next[i] = now[CELLS + i] + 1;
        weir_device_plan_rebase(plan, now, next);
        int *const held = now;
        now = next;
        next = held;
    }
}

TEST(plans, a_kernel_swaps_its_arrays, 1, NEEDS_GPU)
{
    const int rounds = 2 * ranks;
    const stream_t stream = stream_create(DEVICE_STREAM);
    int *now = on_gpu(std::vector<int>(2 * CELLS, 1000 * rank));
    int *next = on_gpu(std::vector<int>(2 * CELLS + 1)) + 1;
    const buffer_t out = {(char *)now, CELLS * sizeof *now, DEVICE};
    weir_plan_t *plan = plan_shift(out, {out.at + out.bytes, out.bytes, DEVICE});
    weir_device_varying_plan_t device;
    CHECK_OK(weir_plan_for_device(plan, &device));
    run_kernel(swap_and_shift, 1, rank % 2 ? BY_THREAD : BY_BLOCK, stream, device, now, next,
               rounds);
    const std::vector<int> expected(CELLS, 1000 * rank + rounds);
    CHECK_VALUES(now, expected);
    CHECK_OK(weir_plan_destroy(plan));
}

static void refuse_binding(size_t count, ptrdiff_t skew, const char *words)
{
    const stream_t stream = stream_create(DEVICE_STREAM);
    char *field = (char *)on_gpu(std::vector<double>(CELLS));
    const halo_plans halos = plan_halos({field});
    weir_device_plan_t plain;
    CHECK_FAILS(weir_plan_for_device(halos.plans[1], &plain), WEIR_ERR_UNSUPPORTED,
                "needs a weir_device_varying_plan_t");
    void *const bad = skew < 0 ? nullptr : field + skew;
    barrier();
    if (rank == 0)
        CHECK(!run_bound(halos.devices[1], std::vector<void *>(count, bad), stream));
    await_failure(words);
    destroy(halos);
    CHECK_OK(weir_comm_destroy(world));
    create_world();
}

TEST(plans, a_bad_binding_aborts_with_its_cause, 1, NEEDS_GPU)
{
    refuse_binding(2, 0, "binds a plan on rank 0 to 2 buffers, but it has 1 fields");
    refuse_binding(1, 4, "buffers[0] is not aligned");
    refuse_binding(1, -1, "buffers[0] is NULL");
}
