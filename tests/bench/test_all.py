"""`all` runs its benchmarks, finds a pair for each placement, and names what it left out."""

import os
import unittest

from bench_case import BENCH, COLLECTIVES, BenchCase, cells

MODES = ["mpi", "weir-now", "weir-stream"]
CPUS = sorted(os.sched_getaffinity(0))[:2]

# Describes two CPUs as two sockets, and binds ranks 0 and 2 to the first.
ON_TWO_SOCKETS = f"""
export HWLOC_SYNTHETIC='pack:2 pu:1(indexes={CPUS[0]},{CPUS[-1]})' HWLOC_THISSYSTEM=1
[ "${{OMPI_COMM_WORLD_RANK:-$PMI_RANK}}" = 1 ] && cpu={CPUS[-1]} || cpu={CPUS[0]}
exec taskset -c $cpu "$@"
"""


class All(BenchCase):
    def test_every_benchmark_runs_in_every_mode(self):
        # A face of 14 x 14 doubles.
        _, rows = self.measure("all", "--sizes", "1568", "--rows", "1000", ranks=3)
        modes = {}
        for benchmark, mode in cells(rows, "benchmark", "mode"):
            modes.setdefault(benchmark, []).append(mode)
        names = ["pingpong", "bandwidth", "bibandwidth", "rate", "put", "cg", "dot"]
        names += COLLECTIVES
        varied = ["weir-rebound", "weir-reverse"]
        others = dict.fromkeys(["plan", "step"], MODES + varied) | {
            "get": MODES[1:],
            "face": [*MODES, "weir-packed", *varied],
            "copy": ["memcpy", *MODES[1:]],
        }
        self.assertEqual(modes, dict.fromkeys(names, MODES) | others)

    @unittest.skipIf(len(CPUS) < 2, "needs two CPUs")
    def test_placements_on_two_sockets(self):
        options = ["all", "--sizes", "13,8", "--modes", "weir-packed"]
        job, rows = self.measure("-c", ON_TWO_SOCKETS, "sh", BENCH, *options, program="sh", ranks=3)
        self.assertEqual(
            cells(rows, "placement", "rank", "peer_rank"),
            [("same-socket", "0", "2"), ("other-socket", "0", "1")],
        )
        self.assertIn("13 bytes is left out: a face is N x N doubles", job.stdout)
        gaps = [line for line in job.stdout.splitlines() if "not measured" in line]
        self.assertEqual(
            gaps, ["# not measured: host memory, other-node: the job has no such pair"]
        )


unittest.main()
