import numpy as np
from mpi4py import MPI
from python_case import LEFT, LIBRARY, RANK, RIGHT, SIZE, Case, arrays, only_if

import weir
from weir import Recv, Send

HAS_NEGATIVE_STRIDES = not LIBRARY.startswith("torch")


def plain(values):
    return arrays.make(values)


def padded(values):
    return arrays.make(np.pad(values, 2, constant_values=-9))[(slice(2, -2),) * values.ndim]


def in_fortran_order(values):
    return arrays.transpose(arrays.make(values.T), tuple(reversed(range(values.ndim))))


def every_other(values):
    return arrays.make(np.repeat(values, 2, axis=-1))[..., ::2]


def backwards(values):
    return arrays.make(values[::-1])[::-1]


LAYOUTS = [plain, padded, in_fortran_order, every_other] + [backwards] * HAS_NEGATIVE_STRIDES


def blocks(ranks, ghosts, periodic, corners, cell=()):
    """This rank's block of a numbered grid, before and after an exchange. Ghosts begin as -1."""
    cells = [3 + axis for axis in range(len(ranks))]
    shape = (*np.multiply(ranks, cells), *cell)
    grid = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
    place = np.unravel_index(RANK, ranks)
    outside = np.zeros((), int)
    for axis, (count, depth) in enumerate(zip(cells, ghosts, strict=True)):
        at = np.arange(-depth, count + depth)
        at_in_grid = at + place[axis] * count
        beyond = (at_in_grid < 0) | (at_in_grid >= shape[axis])
        grid = grid.take(at_in_grid, axis, mode="wrap")
        if not periodic[axis]:
            grid[(slice(None),) * axis + (beyond,)] = -1
        outside = np.add.outer(outside, (at < 0) | (at >= count))
    outside = outside.reshape(outside.shape + (1,) * len(cell))
    return np.where(outside, -1, grid), np.where(outside > (4 if corners else 1), -1, grid)


class Halos(Case):
    def check(self, layouts, ranks, ghosts, periodic, corners, cell=()):
        before, after = blocks(ranks, ghosts, periodic, corners, cell)
        fields = [layout(before * (i + 1)) for i, layout in enumerate(layouts)]
        with self.comm.halo(
            *fields, ghosts=ghosts, ranks=ranks, periodic=periodic, corners=corners
        ) as halo:
            halo.run()
        for i, field in enumerate(fields):
            self.assert_holds(field, after * (i + 1))

    def test_each_layout(self):
        grid = MPI.Compute_dims(SIZE, 2)
        for layout in LAYOUTS:
            self.check([layout], [SIZE], [2], [True], False)
            self.check([layout] * 2, grid, [1, 2], [True, False], True)
            self.check([layout], [1, *grid[::-1]], [1, 0, 2], [True, True, False], False)
            self.check([layout], grid, [2, 1], [False, True], False, cell=(2,))

    def test_ranks_and_fields_differ_in_layout(self):
        ranks = [1, *MPI.Compute_dims(SIZE, 2)]
        self.check([LAYOUTS[2 * (RANK % 2)]], ranks, [1, 1, 1], [True] * 3, True)
        self.check(LAYOUTS, ranks, [1, 1, 1], [True] * 3, True)

    def test_c_makes_the_halo_where_it_can(self):
        """Only then does a run take one kernel."""
        for layout, allocated in (plain, [5, 6]), (padded, [5, 10]), (in_fortran_order, None):
            found = weir._plans.Halo([layout(np.ones((5, 6)))], 1, [1, 1], True, 1).padded_layout()
            self.assertEqual(found, allocated and (allocated, 8))

    def test_bind_and_reverse(self):
        grid = MPI.Compute_dims(SIZE, 2)
        before, after = blocks(grid, [1, 1], [True, True], True)
        counted = np.zeros(before.shape, np.float32)
        counted[1:-1, 1:-1] = np.outer([2, 1, 2], [2, 1, 1, 2]) - 1  # the ghosts of each cell
        for layout in padded, in_fortran_order:
            first, second, ones = layout(before), layout(before * 2), layout(np.ones_like(before))
            halo = self.comm.halo(first, ranks=grid, periodic=True, corners=True)
            halo.bind(second)
            halo.run()
            self.assert_holds(first, before)
            self.assert_holds(second, after * 2)
            back = halo.reverse()
            back.bind(ones)
            back.run()
            self.assert_holds(ones, counted + 1)

    def test_what_cannot_be_bound(self):
        values = np.zeros((3, 3))
        halo = self.comm.halo(plain(values), ranks=[SIZE, 1])
        self.assertRaisesRegex(TypeError, "has 1 arrays, but 0", halo.bind)
        self.assertRaisesRegex(TypeError, "holds int64", halo.bind, plain(values.astype(int)))
        for other in padded(values), plain(values[:2]):
            self.assertRaisesRegex(ValueError, "another shape or other strides", halo.bind, other)
        self.assertRaisesRegex(ValueError, "read-only", halo.bind, np.broadcast_to(values, (3, 3)))

    def test_cartesian_communicator(self):
        grid = MPI.Compute_dims(SIZE, 2)
        before, after = blocks(grid, [1, 1], [True, False], False)
        field = arrays.make(before)
        with weir.Comm(MPI.COMM_WORLD.Create_cart(grid, [True, False])) as comm:
            halo = comm.halo(field)
            halo.start()
            halo.wait()
        self.assert_holds(field, after)

    def test_refusals(self):
        field = arrays.make(np.zeros((4, 5)))
        for error, text, options in (
            (TypeError, "needs ranks=", {}),
            (ValueError, "whose product is the communicator's size", {"ranks": [SIZE, 2]}),
            (ValueError, "ghosts has 1 values", {"ranks": [SIZE, 1], "ghosts": [1]}),
            (ValueError, "length 4 on axis 0", {"ranks": [SIZE, 1], "ghosts": 2}),
            (ValueError, "the grid has 3 axes", {"ranks": [SIZE, 1, 1]}),
        ):
            with self.aborting(error, text) as comm:
                comm.halo(field, **options)


class Plans(Case):
    def test_strides_and_indices(self):
        values = np.arange(24).reshape(6, 4)
        sent, got = arrays.make(values), arrays.make(np.zeros((6, 4), int))
        plan = self.comm.plan(
            [
                Send(sent[:, 1], RIGHT),
                Send(
                    sent,
                    RIGHT,
                    1,
                    indices=arrays.make([-1, 2]),
                ),
                Send(sent[:0], RIGHT, 2),
                Send(sent, weir.PROC_NULL),
                Recv(got[3:, ::2], LEFT),
                Recv(got, LEFT, 1, indices=range(2)),
                Recv(got, LEFT, 2, indices=[]),
            ]
        )
        for step in 100, 200:
            arrays.write(sent, values + step * RANK)
            plan.run()
            expected = np.zeros_like(values)
            expected[3:, ::2] = values[:, 1].reshape(3, 2) + step * LEFT
            expected[:2] = values[[5, 2]] + step * LEFT
            self.assert_holds(got, expected)

    def test_counts_and_lists_of_each_round(self):
        values = np.arange(8.0).reshape(4, 2)
        sent, got = arrays.make(values + RANK), arrays.make(np.zeros((3, 4)))
        border, count, arrived = (
            arrays.make([0, 0, 0]),
            arrays.make([0]),
            arrays.make(np.zeros(1, "i4")),
        )
        plan = self.comm.plan(
            [
                Send(sent, RIGHT, device_indices=border, device_count=count),
                Recv(got[:, :2], LEFT, device_count=arrived),
            ]
        )
        arrays.write(border, [3, 1, 0])
        arrays.write(count, [2])
        plan.run()
        self.assert_holds(arrived, [2])
        self.assert_holds(got[:, :2], [values[3] + LEFT, values[1] + LEFT, [0, 0]])
        plan.reverse("sum").run()
        self.assert_holds(sent, (values + RANK) * [[1], [2], [1], [2]])

    def test_reversing_beside_a_rank_without_arrays(self):
        sent, got = arrays.make([5.0]), arrays.make([7.0])
        self.comm.plan([Send(sent, 0), Recv(got, 0)] if RANK == 0 else []).reverse("max").run()
        self.assert_holds(sent, [5 if RANK else 7])

    def test_reversing_complex_numbers(self):
        for code in "c8", "c16":
            sent, got = (arrays.make(np.array([each], code)) for each in (1 + 2j, 4 + 8j))
            self.comm.plan([Send(sent, RIGHT), Recv(got, LEFT)]).reverse().run()
            self.assert_holds(sent, [5 + 10j])

    def test_what_cannot_be_reversed(self):
        for error, text, sent in (
            (TypeError, "one type", np.zeros(1, "i1")),
            (ValueError, "read-only", b"x"),
        ):
            with self.aborting(error, text) as comm:
                plan = comm.plan([Send(sent, RANK), Recv(bytearray(1), RANK)])
                MPI.COMM_WORLD.Barrier()
                plan.reverse()

    def test_many_axes(self):
        values = np.arange(2**7).reshape((2,) * 7)
        got = arrays.make(np.zeros((2, 1) + (2,) * 5, int))
        self.comm.plan([Send(arrays.make(values)[:, :1], RANK), Recv(got, RANK)]).run()
        self.assert_holds(got, values[:, :1])

    def test_wrong_order(self):
        plan = self.comm.plan([])
        self.assertRaisesRegex(weir.StateError, "not been started", plan.wait)
        plan.start()
        self.assertRaisesRegex(weir.StateError, "not awaited", plan.destroy)
        plan.wait()
        plan.destroy()
        plan.destroy()
        self.assertRaisesRegex(weir.StateError, "the plan has been destroyed", plan.run)

    def test_a_missing_partner(self):
        self.assertRaises(weir.ArgumentError, self.comm.plan, [Send(arrays.make([1]), RIGHT)])

    @only_if(LIBRARY == "numpy")
    def test_refusals(self):
        line = np.zeros(4)
        shared = np.lib.stride_tricks.as_strided(line, (2, 2), (0, 8))
        for error, text, message in (
            (IndexError, "index 4, but its array has 4", Send(line, 0, indices=[4])),
            (TypeError, "a mask", Send(line, 0, indices=line > 0)),
            (ValueError, "be contiguous", Send(line[::2], 0, indices=[0])),
            (ValueError, "gaps along 5 axes", Send(np.zeros((3,) * 5).T, 0)),
            (ValueError, "may share memory", Recv(shared, 0)),
            (ValueError, r"messages\[0\] is read-only", Recv(b"x", 0)),
            (TypeError, "device_count holds float64", Send(line, 0, device_count=line[:1])),
            (ValueError, "one element", Send(line, 0, device_count=np.zeros(2, int))),
            (TypeError, "not a Send or a Recv", (line, 0)),
        ):
            with self.aborting(error, text) as comm:
                comm.plan([message])
