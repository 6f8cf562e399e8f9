/* The arithmetic of cg.cu, and its whole solver as one kernel. */
#ifndef EXAMPLE_CG_CUH
#define EXAMPLE_CG_CUH

#include <weir/device.cuh>

constexpr int most_iterations = 200;
constexpr double tolerance = 1e-24; /* of the squared residual */

/* A vector has the rank's own rows, and then its ghosts in the order of their rows. */
struct matrix {
    int count, ghosts;
    const int *starts, *columns;
};

struct solver {
    matrix a;
    weir_plan_t *halo;
    size_t transfers;
    double *x, *r, *p, *q;
    double *dots; /* of r now, of r before, and of p and q */
    int *iterations;
};

inline __host__ __device__ double multiply_row(const matrix &a, const double *vector, int row)
{
    double product = vector[row];
    for (int i = a.starts[row]; i < a.starts[row + 1]; i++)
        product += vector[row] - vector[a.columns[i]];
    return product;
}

inline __host__ __device__ void take_step(const solver &cg, double step, int row)
{
    cg.x[row] += step * cg.p[row];
    cg.r[row] -= step * cg.q[row];
}

inline __host__ __device__ void turn(const solver &cg, double ratio, int row)
{
    cg.p[row] = cg.r[row] + ratio * cg.p[row];
}

/* Each block is a part of the halo and of the dot products. A thread keeps to its own rows, so only
 * the halo and the product need a barrier. After an abort, each block leaves at its next wait. */
static __global__ void solve(solver cg, weir_device_plan_t halo, weir_device_collectives_t all)
{
    const weir_crew_t crew = weir_block();
    const unsigned part = blockIdx.x;
    const unsigned parts = gridDim.x;
    const int first = (int)(part * crew.size + crew.index);
    const int stride = (int)(parts * crew.size);
    double residual = cg.dots[0];
    for (int done = 0; done < most_iterations && residual > tolerance; done++) {
        if (!weir_device_grid_barrier(crew, all, parts) ||
            !weir_device_plan_start(crew, halo, part, parts) ||
            !weir_device_plan_wait(crew, halo, part, parts) ||
            !weir_device_grid_barrier(crew, all, parts))
            return;
        for (int row = first; row < cg.a.count; row += stride)
            cg.q[row] = multiply_row(cg.a, cg.p, row);
        const double before = residual;
        double curvature = 0;
        if (!weir_device_dot(all, cg.p, cg.q, cg.a.count, WEIR_F64, &curvature, part, parts))
            return;
        for (int row = first; row < cg.a.count; row += stride)
            take_step(cg, before / curvature, row);
        if (!weir_device_dot(all, cg.r, cg.r, cg.a.count, WEIR_F64, &residual, part, parts))
            return;
        for (int row = first; row < cg.a.count; row += stride)
            turn(cg, residual / before, row);
        if (first == 0)
            ++*cg.iterations;
    }
}

#endif
