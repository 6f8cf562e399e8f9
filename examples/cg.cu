/*
 * Usage: cg [stream|graph|kernel]
 *
 * Conjugate gradients on an unstructured matrix, whose rows are split among the ranks. One plan
 * fetches the ghosts of whichever vector it is bound to. weir_dot is exact, so the result has the
 * same bits on any number of ranks. With `graph`, the GPU decides alone when to stop, and with
 * `kernel` one kernel does it all. Those give the same bits too.
 */
#include "cg.cuh"
#include "loops.h"

#include <map>
#include <set>
#include <string>

constexpr int rows = 3000, iterations_a_look = 10;

/* The matrix is the identity plus the Laplacian of this graph. */
static std::vector<std::set<int>> make_graph()
{
    std::vector<std::set<int>> neighbours(rows);
    for (int row = 0; row < rows; row++)
        for (const int other : {(row + 1) % rows, (row * 37 + 11) % rows, row * row % rows})
            if (other != row) {
                neighbours[row].insert(other);
                neighbours[other].insert(row);
            }
    return neighbours;
}

static int first_row(const example &self, int rank)
{
    return (rank * rows + self.ranks - 1) / self.ranks;
}

struct exchange {
    std::map<int, std::vector<size_t>> sent, received; /* places in a vector, by peer */
};

static matrix make_matrix(const example &self, exchange &lists)
{
    const std::vector<std::set<int>> graph = make_graph();
    const int first = first_row(self, self.rank);
    const int count = first_row(self, self.rank + 1) - first;
    std::map<int, int> place;
    for (int row = first; row < first + count; row++) {
        std::set<int> peers;
        for (const int other : graph[row]) {
            place[other] = other - first;
            peers.insert(other * self.ranks / rows);
        }
        peers.erase(self.rank);
        for (const int peer : peers)
            lists.sent[peer].push_back(row - first);
    }
    int ghosts = 0;
    for (auto &[row, at] : place)
        if (at < 0 || at >= count)
            lists.received[row * self.ranks / rows].push_back(at = count + ghosts++);
    std::vector<int> starts = {0};
    std::vector<int> columns;
    for (int row = first; row < first + count; row++) {
        for (const int other : graph[row])
            columns.push_back(place[other]);
        starts.push_back((int)columns.size());
    }
    return {count, ghosts, make_array(self, starts), make_array(self, columns)};
}

static void plan_halo(const example &self, const exchange &lists, solver &cg)
{
    std::vector<weir_transfer_t> transfers;
    for (const weir_direction_t direction : {WEIR_SEND, WEIR_RECV})
        for (const auto &[peer, places] : direction == WEIR_SEND ? lists.sent : lists.received) {
            weir_transfer_t transfer = {sizeof transfer, direction, peer,          0,
                                        WEIR_LIST,       cg.p,      sizeof(double)};
            transfer.indices = places.data();
            transfer.index_count = places.size();
            transfers.push_back(transfer);
        }
    cg.transfers = transfers.size();
    check(weir_plan_create(cg.transfers, transfers.data(), self.comm, &cg.halo));
}

static void multiply(const example &self, const solver &cg, double *product, double *vector)
{
    const matrix a = cg.a;
    check(weir_plan_bind(cg.halo, cg.transfers, std::vector<void *>(cg.transfers, vector).data()));
    check(weir_plan_run(cg.halo, self.stream));
    for_each(self, a.count,
             [=] __host__ __device__(int row) { product[row] = multiply_row(a, vector, row); });
}

static void dot(const example &self, const solver &cg, const double *x, const double *y,
                double *result)
{
    check(weir_dot(x, y, cg.a.count, WEIR_F64, result, self.comm, self.stream));
}

/* Past convergence it changes nothing, so the CPU may enqueue too many. */
static void iterate(const example &self, solver cg)
{
    multiply(self, cg, cg.q, cg.p);
    dot(self, cg, cg.p, cg.q, &cg.dots[2]);
    for_each(self, cg.a.count, [=] __host__ __device__(int row) {
        take_step(cg, cg.dots[0] > tolerance ? cg.dots[0] / cg.dots[2] : 0, row);
    });
    for_each(self, 1, [=] __host__ __device__(int) {
        *cg.iterations += cg.dots[0] > tolerance;
        cg.dots[1] = cg.dots[0];
    });
    dot(self, cg, cg.r, cg.r, &cg.dots[0]);
    for_each(self, cg.a.count,
             [=] __host__ __device__(int row) { turn(cg, cg.dots[0] / cg.dots[1], row); });
}

static void solve_on_stream(const example &self, const solver &cg)
{
    for (int done = 0; done < most_iterations && example_read(self, cg.iterations) == done;)
        for (int i = 0; i < iterations_a_look; i++, done++)
            iterate(self, cg);
}

#if CUDART_VERSION >= 12040
static __global__ void decide(cudaGraphConditionalHandle goes_on, solver cg,
                              weir_device_comm_t comm)
{
    cudaGraphSetConditional(goes_on, cg.dots[0] > tolerance && *cg.iterations < most_iterations &&
                                         !weir_device_is_aborted(weir_thread(), comm));
}

static void solve_in_graph(const example &self, const solver &cg)
{
    weir_device_comm_t comm;
    cudaGraph_t graph = NULL;
    cudaGraphNode_t node = NULL;
    cudaGraphExec_t runnable = NULL;
    cudaGraphNodeParams parameters = {cudaGraphNodeTypeConditional};
    cudaConditionalNodeParams &loop = parameters.conditional;
    check(weir_comm_for_device(self.comm, self.stream, &comm));
    check(cudaGraphCreate(&graph, 0));
    check(cudaGraphConditionalHandleCreate(&loop.handle, graph, 1, cudaGraphCondAssignDefault));
    loop.type = cudaGraphCondTypeWhile;
    loop.size = 1;
#if CUDART_VERSION >= 13000
    check(cudaGraphAddNode(&node, graph, NULL, NULL, 0, &parameters));
#else
    check(cudaGraphAddNode(&node, graph, NULL, 0, &parameters));
#endif
    check(cudaStreamBeginCaptureToGraph(self.cuda, loop.phGraph_out[0], NULL, NULL, 0,
                                        cudaStreamCaptureModeGlobal));
    iterate(self, cg);
    decide<<<1, 1, 0, self.cuda>>>(loop.handle, cg, comm);
    check(cudaStreamEndCapture(self.cuda, NULL));
    check(cudaGraphInstantiate(&runnable, graph, 0));
    check(cudaGraphLaunch(runnable, self.cuda));
    check(weir_stream_sync(self.stream));
    check(cudaGraphExecDestroy(runnable));
    check(cudaGraphDestroy(graph));
}
#else
static void solve_in_graph(const example &, const solver &)
{
    stop("this example needs a GPU, and CUDA 12.4 or later");
}
#endif

/* The blocks wait for each other, so there are few enough to run at once, also on a shared GPU. */
static void solve_in_kernel(const example &self, const solver &cg)
{
    weir_plan_t *collectives = NULL;
    weir_device_collectives_t all;
    weir_device_plan_t halo;
    check(weir_collectives_for_device(self.comm, self.stream, &collectives, &all));
    check(weir_plan_for_device(cg.halo, &halo));
    solve<<<4, 256, 0, self.cuda>>>(cg, halo, all);
    check(cudaGetLastError());
    check(weir_stream_sync(self.stream));
    check(weir_plan_destroy(collectives));
}

/* Returns the squared norm of b - A x, which it computes anew. */
static double find_residual(const example &self, solver cg, const double *b)
{
    multiply(self, cg, cg.q, cg.x);
    for_each(self, cg.a.count, [=] __host__ __device__(int row) { cg.q[row] -= b[row]; });
    dot(self, cg, cg.q, cg.q, &cg.dots[0]);
    return example_read(self, &cg.dots[0]);
}

int main(int argc, char **argv)
{
    const std::map<std::string, decltype(&solve_on_stream)> modes = {
        {"stream", solve_on_stream}, {"graph", solve_in_graph}, {"kernel", solve_in_kernel}};
    const std::string mode = argc > 1 ? argv[1] : "stream";
    const example self = example_begin(mode == "graph" || mode == "kernel");
    if (!modes.count(mode))
        stop("usage: cg [stream|graph|kernel]");
    exchange lists;
    solver cg = {make_matrix(self, lists)};
    std::vector<double> b(cg.a.count + cg.a.ghosts);
    cg.x = make_array(self, b);
    cg.q = make_array(self, b);
    for (int row = 0; row < cg.a.count; row++)
        b[row] = 1.0 / (1 + (first_row(self, self.rank) + row) % 97);
    cg.r = make_array(self, b);
    cg.p = make_array(self, b);
    cg.dots = make_array(self, std::vector<double>(3));
    cg.iterations = make_array(self, std::vector<int>(1));
    plan_halo(self, lists, cg);

    dot(self, cg, cg.r, cg.r, &cg.dots[0]);
    modes.at(mode)(self, cg);

    const double residual = find_residual(self, cg, make_array(self, b));
    const int iterations = example_read(self, cg.iterations);
    if (self.rank == 0)
        printf("%d iterations leave a squared residual of %a\n", iterations, residual);
    check(weir_plan_destroy(cg.halo));
    return example_end(self, residual < 100 * tolerance, true);
}
