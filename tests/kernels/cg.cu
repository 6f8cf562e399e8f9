/* The kernel of examples/cg.cu, on a ring of cells that the ranks share unevenly. */
#include "kernels/launch.h"

#include "../../examples/cg.cuh"

enum { RING = 40 };

static double right_side(int cell)
{
    return 1.0 / (1 + cell % 5);
}

/* The two ghosts follow the cells. */
static solver make_solver(int first, int count)
{
    const std::vector<double> zeros(count + 2);
    std::vector<int> starts = {0};
    std::vector<int> columns;
    std::vector<double> b = zeros;
    for (int row = 0; row < count; row++) {
        columns.push_back(row ? row - 1 : count);
        columns.push_back(row + 1 < count ? row + 1 : count + 1);
        starts.push_back((int)columns.size());
        b[row] = right_side(first + row);
    }
    return {{count, 2, on_gpu(starts), on_gpu(columns)},
            nullptr,
            0,
            on_gpu(zeros),
            on_gpu(b),
            on_gpu(b),
            on_gpu(zeros),
            on_gpu(zeros),
            on_gpu(std::vector<int>(1))};
}

/* Returns this rank's cells of the solution. */
static std::vector<double> solve_ring(weir_comm_t *comm, int first, int count, int left, int right,
                                      unsigned blocks, crew_kind crew)
{
    const stream_t stream = stream_create(DEVICE_STREAM);
    solver cg = make_solver(first, count);
    const auto cell = [&](weir_direction_t direction, int row, int peer, int tag) {
        return transfer_of(direction, {(char *)(cg.p + row), sizeof *cg.p, DEVICE}, peer, tag);
    };
    const weir_transfer_t transfers[] = {
        cell(WEIR_SEND, 0, left, 0), cell(WEIR_RECV, count + 1, right, 0),
        cell(WEIR_SEND, count - 1, right, 1), cell(WEIR_RECV, count, left, 1)};
    weir_plan_t *plan = nullptr;
    weir_device_collectives_t all;
    weir_device_plan_t halo;
    CHECK_OK(weir_plan_create(COUNT_OF(transfers), transfers, comm, &cg.halo));
    CHECK_OK(weir_plan_for_device(cg.halo, &halo));
    CHECK_OK(weir_collectives_for_device(comm, stream.weir, &plan, &all));
    CHECK_OK(weir_dot(cg.r, cg.r, count, WEIR_F64, cg.dots, comm, stream.weir));
    run_kernel(solve, blocks, crew, stream, cg, halo, all);
    std::vector<double> x(count);
    rig->copy(x.data(), cg.x, count * sizeof *cg.x, false);
    CHECK_OK(weir_plan_destroy(plan));
    CHECK_OK(weir_plan_destroy(cg.halo));
    return x;
}

static int first_cell(int owner)
{
    return owner * owner * (RING - ranks) / (ranks * ranks) + owner;
}

TEST(cg, blocks_on_all_ranks_get_the_bits_of_one_thread_alone, 1, NEEDS_GPU)
{
    weir_comm_t *alone = nullptr;
    CHECK_OK(weir_comm_create(MPI_COMM_SELF, nullptr, &alone));
    const std::vector<double> whole = solve_ring(alone, 0, RING, 0, 0, 1, BY_THREAD);
    CHECK_OK(weir_comm_destroy(alone));
    for (int i = 0; i < RING; i++)
        CHECK(std::fabs(3 * whole[i] - whole[(i + 1) % RING] - whole[(i + RING - 1) % RING] -
                        right_side(i)) < 1e-11);
    const int first = first_cell(rank);
    const int count = first_cell(rank + 1) - first;
    const std::vector<double> own = solve_ring(world, first, count, LEFT, RIGHT, 3, BY_BLOCK);
    CHECK(std::equal(own.begin(), own.end(), whole.begin() + first));
}
