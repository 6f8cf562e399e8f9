"""A sweep measures the neighbours of each size, checks them, and keeps to its time."""

import itertools
import unittest

from bench_case import COLLECTIVES, RIGGED_BENCH, BenchCase, cells, launch, tables_of

AMPLE = "--seconds=100000"
SUMS = ["reduce", "allreduce", "reduce-scatter", "scan"]


class Sweep(BenchCase):
    def test_every_operation_around_a_size(self) -> None:
        job, rows = self.measure("sweep", "--sizes=64", "--modes=mpi,weir-now", ranks=3)
        names = [
            "pingpong",
            "bandwidth",
            "bibandwidth",
            "put",
            "get",
            "plan",
            "dot",
            *COLLECTIVES[1:],
        ]
        tables = tables_of(job)
        self.assertEqual(list(tables), names)
        for name in names:
            odd = "4" if name in SUMS else "1"
            points = [("56", "0"), ("64", "0"), ("64", odd), ("64", "8"), ("72", "0")]
            if name == "dot":
                points.remove(("64", odd))
            self.assertEqual(cells(tables[name], "bytes", "offset"), points)
            own = [row for row in rows if (row["benchmark"], row["mode"]) == (name, "weir-now")]
            self.assertEqual(cells(own, "bytes", "offset"), points)

    def test_a_range_has_no_point_twice(self) -> None:
        options = ["pingpong", "--sizes=8:100", "--offsets=0", "--modes=weir-stream", AMPLE]
        job, _ = self.measure("sweep", *options)
        sizes = [int(row["bytes"]) for row in tables_of(job)["pingpong"]]
        self.assertEqual(sizes, [8, 16, 24, 32, 40, 56, 64, 72])

    def test_rewritten_buffers_through_a_ring(self) -> None:
        options = [
            "pingpong",
            "--sizes=300001",
            "--offsets=31",
            "--rewrite",
            "--modes=weir-now,weir-stream",
        ]
        job, rows = self.measure("sweep", *options)
        self.assertEqual(cells(rows, "rewrite"), [("yes",)] * 8)
        self.assertIn("pingpong, host memory, rewritten", job.stdout)

    def test_windows_between_nodes(self) -> None:
        options = ["put", "get", "--sizes=13", "--offsets=3", "--modes=weir-now"]
        _, rows = self.measure("sweep", *options, WEIR_RANKS_PER_NODE="1")
        expected = itertools.product(["put", "get"], [("13", "0"), ("13", "3"), ("21", "0")])
        found = cells(rows, "benchmark", "bytes", "offset")
        self.assertEqual(found, [(name, *point) for name, point in expected])

    def test_too_little_time_leaves_out_sizes_but_spans_them(self) -> None:
        # By the rigged clock each size takes 0.4 s, of which 0.3 are foreseen.
        options = ["pingpong", "--sizes=64:1K", "--modes=mpi,weir-now", "--seconds=1"]
        job, rows = self.measure("sweep", *options, program=RIGGED_BENCH)
        self.assertEqual({row["bytes"] for row in rows if row["offset"] == "8"}, {"64", "1024"})
        self.assertIn("give more --seconds: 128 256 512\n", job.stdout)

    def test_a_wrong_payload_ends_it(self) -> None:
        options = ["pingpong", "--quick", "--memory=host", "--sizes=64", "--modes=weir-now"]
        job = launch("sweep", *options, program=RIGGED_BENCH, TEST_DAMAGE="odd")
        self.assert_fails(job, 1, "rank 1, at byte 63 of block 0, of 64 bytes at offset 1")


unittest.main()
