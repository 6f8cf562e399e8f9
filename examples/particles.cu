/*
 * A particle code's exchange. Atoms lie on a ring, and each rank owns a stretch of it. In each step
 * a kernel lists the atoms near the left border, which go to the left neighbour as ghosts. That
 * rank computes the forces of each pair once, and those on the ghosts come back in the reverse
 * plan. The CPU never learns how many there were.
 */
#include "loops.h"

constexpr int atoms = 200, capacity = 50, steps = 20;
constexpr double cutoff = 4;

/* Each swings about its place. The values are multiples of 1/8, so all sums are exact. */
static __host__ __device__ double place_of(int atom, int step)
{
    return atom + (atom * 7 + step * 3) % 16 / 8.0;
}

/* On an atom, from another at that distance to its right. */
static __host__ __device__ double push(double distance)
{
    return distance == 0 || fabs(distance) >= cutoff ? 0 : distance - copysign(cutoff, distance);
}

struct counts {
    int border, ghosts, wrong;
};

struct particles {
    double *x, *force; /* of the rank's own atoms, and then of its ghosts */
    int *border;
    counts *count;
};

static weir_plan_t *plan_ghosts(const example &self, const particles &own)
{
    weir_transfer_t transfers[2] = {};
    for (weir_transfer_t &transfer : transfers) {
        transfer.size = sizeof transfer;
        transfer.element_bytes = sizeof(double);
        transfer.count_bytes = sizeof(int);
    }
    weir_transfer_t &send = transfers[0];
    send.direction = WEIR_SEND;
    send.peer = (self.rank + self.ranks - 1) % self.ranks;
    send.buf = own.x;
    send.dimensions = WEIR_LIST;
    send.counts[0] = atoms;
    send.device_indices = own.border;
    send.index_bytes = sizeof(int);
    send.index_count = capacity;
    send.device_count = &own.count->border;
    weir_transfer_t &receive = transfers[1];
    receive.direction = WEIR_RECV;
    receive.peer = (self.rank + 1) % self.ranks;
    receive.buf = own.x + atoms;
    receive.dimensions = 1;
    receive.counts[0] = capacity;
    receive.strides[0] = sizeof(double);
    receive.device_count = &own.count->ghosts;
    weir_plan_t *plan = NULL;
    check(weir_plan_create(2, transfers, self.comm, &plan));
    return plan;
}

/* Positions count from the rank's left border, so a ghost's is `atoms` more than it says. */
static void move_atoms(const example &self, particles own, int step)
{
    const int first = self.rank * atoms;
    for_each(self, 1, [=] __host__ __device__(int) { own.count->border = 0; });
    for_each(self, atoms, [=] __host__ __device__(int i) {
        own.x[i] = place_of(first + i, step) - first;
        if (own.x[i] < cutoff + 1)
            own.border[count_up(&own.count->border)] = i;
    });
}

static void compute_forces(const example &self, particles own)
{
    for_each(self, atoms + capacity, [=] __host__ __device__(int i) {
        const int all = atoms + own.count->ghosts;
        const auto x = [own](int atom) { return own.x[atom] + (atom < atoms ? 0 : atoms); };
        own.force[i] = 0;
        for (int other = 0; i < all && other < (i < atoms ? all : atoms); other++)
            own.force[i] += push(x(other) - x(i));
    });
}

static void compare_with_whole_ring(const example &self, particles own, int step)
{
    const int first = self.rank * atoms;
    const int all = self.ranks * atoms;
    for_each(self, atoms, [=] __host__ __device__(int i) {
        double force = 0;
        for (int near = first + i - 8; near <= first + i + 8; near++) {
            const int other = (near + all) % all;
            force += push(place_of(other, step) + (near - other) - place_of(first + i, step));
        }
        if (force != own.force[i])
            count_up(&own.count->wrong);
    });
}

int main()
{
    const example self = example_begin(false);
    const std::vector<double> zeros(atoms + capacity);
    const particles own = {make_array(self, zeros), make_array(self, zeros),
                           make_array(self, std::vector<int>(atoms)),
                           make_array(self, std::vector<counts>(1))};
    weir_plan_t *ghosts = plan_ghosts(self, own);
    weir_plan_t *forces = NULL;
    void *const force_buffers[] = {own.force, own.force + atoms};
    check(weir_plan_reverse(ghosts, WEIR_F64, WEIR_SUM, &forces));
    check(weir_plan_bind(forces, 2, force_buffers));

    for (int step = 0; step < steps; step++) {
        move_atoms(self, own, step);
        check(weir_plan_run(ghosts, self.stream));
        compute_forces(self, own);
        check(weir_plan_run(forces, self.stream));
        compare_with_whole_ring(self, own, step);
    }

    const int wrong = example_read(self, &own.count->wrong);
    check(weir_plan_destroy(forces));
    check(weir_plan_destroy(ghosts));
    return example_end(self, wrong, 0);
}
