import functools

import numpy as np
from mpi4py import MPI
from python_case import LIBRARY, RANK, SIZE, Case, arrays

import weir

ROOT = SIZE - 1
ALL = np.arange(SIZE * SIZE * 2).reshape(SIZE, SIZE, 2)  # by sender, receiver and element
OPS = {"sum": np.add, "prod": np.multiply, "min": np.minimum, "max": np.maximum}
BITWISE = {"band": np.bitwise_and, "bor": np.bitwise_or, "bxor": np.bitwise_xor}


def zeros(*shape):
    return arrays.make(np.zeros(shape, int))


class Collectives(Case):
    def test_broadcast(self):
        buf = arrays.make(ALL[RANK])
        self.comm.broadcast(buf, root=ROOT)
        self.assert_holds(buf, ALL[ROOT])

    def test_gathers(self):
        got = zeros(SIZE, 2)
        self.comm.allgather(arrays.make(ALL[RANK, 0]), got)
        self.assert_holds(got, ALL[:, 0])
        self.comm.gather(arrays.make(ALL[RANK, 1]), got if RANK == ROOT else None, ROOT)
        self.assert_holds(got, ALL[:, int(RANK == ROOT)])

    def test_scatter_and_alltoall(self):
        sent, one, each = arrays.make(ALL[RANK]), zeros(2), zeros(SIZE, 2)
        self.comm.scatter(sent if RANK == ROOT else None, one, ROOT)
        self.comm.alltoall(sent, each)
        self.assert_holds(one, ALL[ROOT, RANK])
        self.assert_holds(each, ALL[:, RANK])

    def test_in_place(self):
        def after(call, *more):
            buf = arrays.make(ALL[RANK])
            call(buf, buf, *more)
            return arrays.read(buf).tolist()

        diagonal = ALL[range(SIZE), range(SIZE)].tolist()
        self.assertEqual(after(self.comm.allgather), diagonal)
        self.assertEqual(after(self.comm.allgatherv, [2] * SIZE), diagonal)
        mine = ALL[RANK].tolist()
        self.assertEqual(after(self.comm.gather, ROOT), diagonal if RANK == ROOT else mine)
        self.assertEqual(after(self.comm.scatter, ROOT)[RANK], ALL[ROOT, RANK].tolist())
        self.assertEqual(after(self.comm.alltoall), ALL[:, RANK].tolist())
        self.assertEqual(after(self.comm.reduce_scatter)[RANK], ALL.sum(0)[RANK].tolist())
        self.assertEqual(after(self.comm.reduce), mine if RANK else ALL.sum(0).tolist())

    def test_uneven(self):
        counts = np.arange(SIZE)
        got = zeros(counts.sum())
        self.comm.allgatherv(arrays.make(np.full(RANK, RANK)), got, counts)
        self.assert_holds(got, np.repeat(counts, counts))
        got, offsets = zeros(SIZE, SIZE), [SIZE * rank for rank in range(SIZE)]
        sent = arrays.make(np.full(counts.sum(), RANK + 1))
        self.comm.alltoallv(sent, got, counts, [RANK] * SIZE, recv_offsets=offsets)
        self.assert_holds(got, np.outer(counts + 1, counts < RANK))

    def test_uneven_with_a_root(self):
        counts, own = np.arange(SIZE) + 1, np.full(RANK + 1, RANK + 1)
        every, back = zeros(counts.sum()), zeros(RANK + 1)
        if RANK == ROOT:
            self.comm.gatherv(arrays.make(own), every, counts, root=ROOT)
            self.comm.scatterv(every, back, counts, root=ROOT)
            self.comm.scatterv(every, every, counts, root=ROOT)
            self.comm.gatherv(every, every, counts, root=ROOT)
            self.assert_holds(every, np.repeat(counts, counts))
        else:
            self.comm.gatherv(arrays.make(own), root=ROOT)
            for _ in range(2):
                self.comm.scatterv(None, back, root=ROOT)
            self.comm.gatherv(back, root=ROOT)
        self.assert_holds(back, own)

    def test_scans(self):
        buf, before = arrays.make(ALL[RANK]), zeros(SIZE, 2)
        self.comm.exscan(buf, before)
        self.comm.scan(buf)
        self.assert_holds(before, ALL[:RANK].sum(0))
        self.assert_holds(buf, ALL[: RANK + 1].sum(0))

    def test_locations(self):
        for fields in "i4, i4", "i8, i4", "i8, i8", "f4, i4", "f8, i4", "f8, i8":
            pairs = np.array([(-1 - RANK, RANK), (7, -RANK)], np.dtype(fields, align=True))
            least = np.zeros_like(pairs)
            self.comm.allreduce(pairs, least, "minloc")
            self.comm.allreduce(pairs, op="maxloc")
            self.assertEqual(least.tolist(), [(-SIZE, SIZE - 1), (7, 1 - SIZE)])
            self.assertEqual(pairs.tolist(), [(-1, 0), (7, 1 - SIZE)])
        for wrong in np.zeros(2), np.zeros(2, "f8, i4"), np.zeros(2, "f8, f8"):
            with self.aborting(TypeError, "need aligned records") as comm:
                comm.allreduce(wrong, op="minloc")
        with self.aborting(TypeError, "different fields") as comm:
            comm.allreduce(np.zeros(1, "f8, i8"), np.zeros(1, "i8, i8"), "minloc")

    def test_reduce_and_reduce_scatter(self):
        sent, got, block = arrays.make(ALL[RANK]), zeros(SIZE, 2), zeros(2)
        self.comm.reduce(sent, got, "max", ROOT)
        self.comm.reduce_scatter(sent, block)
        self.assert_holds(got, ALL.max(0) * (RANK == ROOT))
        self.assert_holds(block, ALL.sum(0)[RANK])

    def test_each_type_and_op(self):
        """The signs and the fractions tell the types of one size apart."""
        for code in (
            "i1",
            "i2",
            "i4",
            "i8",
            "u1",
            "u2",
            "u4",
            "u8",
            "f2",
            "f4",
            "f8",
            "c8",
            "c16",
            "?",
        ):
            values = (np.arange(SIZE)[:, None] * [3, -2, 0] + [-4, 1, 0]).astype(code)
            if code[0] in "fc":
                values *= 0.5 + 1j if code[0] == "c" else 0.5
            ops = {"f": OPS, "c": {"sum": np.add}}.get(code[0], OPS | BITWISE)
            for op in ops:
                if (code, op) != ("?", "sum"):
                    buf = arrays.make(values[RANK])
                    self.comm.allreduce(buf, op=op)
                    self.assert_holds(buf, functools.reduce(ops[op], values))

    if LIBRARY.startswith("torch"):

        def test_bfloat16(self):
            buf = arrays.make([0.5 + RANK]).bfloat16()
            self.comm.allreduce(buf)
            self.assert_holds(buf.float(), [SIZE * SIZE / 2])

    def test_dots(self):
        """A sum in doubles would lose the ones."""
        for code in "f4", "f8":
            x, y = (
                arrays.make(np.array(each, code))
                for each in ([2.0**80, 1, -(2.0**80)], [1, RANK, 1])
            )
            product, out = sum(range(SIZE)), arrays.make([0.0, 0.0, 0.0])
            self.assertEqual((self.comm.dot(x), self.comm.dot(x, y)), (SIZE, product))
            self.assertEqual(self.comm.dots([x, y]), [SIZE, 2 * SIZE + product])
            self.comm.dot(x, y, out=out[:1])
            self.comm.dots([x, x], [None, y], out=out[1:])
            self.assert_holds(out, [product, SIZE, product])

    def test_refusals_of_dots(self):
        one, two = arrays.make([1.0]), arrays.make([1.0, 2.0])
        for error, text, call in (
            (TypeError, "x holds int64", lambda c: c.dot(zeros(1))),
            (TypeError, "both float32 and", lambda c: c.dot(one, np.ones(1, "f4"))),
            (TypeError, "out holds int64", lambda c: c.dot(one, out=zeros(1))),
            (ValueError, "1 elements, but another has 2", lambda c: c.dot(one, two)),
            (ValueError, "out has 1 elements, but needs 2", lambda c: c.dots([one, one], out=one)),
            (ValueError, "ys as many", lambda c: c.dots([one, one], [one])),
        ):
            with self.aborting(error, text) as comm:
                call(comm)

    def test_refusals(self):
        real, number = arrays.make([1.0]), arrays.make([1j])
        for error, text, call in (
            (
                TypeError,
                "send holds float64, but recv holds int64",
                lambda c: c.allreduce(real, zeros(1)),
            ),
            (
                TypeError,
                "cannot reduce complex128 by 'max'",
                lambda c: c.allreduce(number, op="max"),
            ),
            (TypeError, "cannot reduce float64 by 'bor'", lambda c: c.allreduce(real, op="bor")),
            (TypeError, "big-endian float64", lambda c: c.allreduce(np.ones(1, ">f8"))),
            (ValueError, "op is 'mean'", lambda c: c.allreduce(real, op="mean")),
            (
                ValueError,
                "2 elements in send, but 1 in recv",
                lambda c: c.allreduce(zeros(2), zeros(1)),
            ),
            (ValueError, "cannot share equally", lambda c: c.allgather(zeros(1), zeros(SIZE + 1))),
            (
                ValueError,
                "recv has 1 elements, but the block of rank 1",
                lambda c: c.allgatherv(zeros(1), zeros(1), [1] * SIZE),
            ),
            (
                ValueError,
                "a count and an offset for each",
                lambda c: c.allgatherv(zeros(1), zeros(1), [1]),
            ),
            (
                ValueError,
                r"send has 2 elements, but counts\[",
                lambda c: c.allgatherv(zeros(2), zeros(SIZE), [1] * SIZE),
            ),
        ):
            with self.aborting(error, text) as comm:
                call(comm)

    def test_one_rank_errs(self):
        with (
            weir.Comm(MPI.COMM_WORLD) as comm,
            self.assertRaises(weir.AbortedError if RANK else TypeError),
        ):
            comm.allreduce(np.ones(1) if RANK else [1.0])
