"""The GPU modes, with stand-ins for the GPU and NCCL. weir-bench itself checks the payloads."""

import itertools
import os
import unittest

from bench_case import COLLECTIVES, BenchCase, cells, launch


def library_path(first):
    return f"{first}:{os.environ.get('LD_LIBRARY_PATH', '')}".rstrip(":")


NCCL = ["nccl", "nccl-graph"]
SPLIT = {
    "program": os.environ["TEST_STAND_IN_BENCH"],
    "LD_LIBRARY_PATH": library_path(os.environ["TEST_STAND_IN_NCCL"]),
    "WEIR_RANKS_PER_NODE": "1",
    "TEST_KEEP_TRANSPORT": "1",
}
OTHERS = ["mpi-staged", "weir-now", "weir-stream", "weir-graph"]


class Nccl(BenchCase):
    def test_messages(self):
        names = ["pingpong", "bandwidth", "bibandwidth"]
        job, rows = self.measure(*names, "--sizes=13", "--modes=nccl", memory="gpu", **SPLIT)
        self.assertEqual(cells(rows, "benchmark", "nccl_version"), [(n, "2.28.9") for n in names])
        self.assertIn("# nccl: NCCL 2.28.9\n", job.stdout)

    def test_the_step_and_the_collectives(self):
        options = ["plan", "step", "collectives", "--sizes=12", "--modes=nccl,nccl-graph"]
        _, rows = self.measure(*options, memory="gpu", ranks=3, **SPLIT)
        lacking = ("barrier", "allgatherv", "scan")
        names = ["plan", "step", *(name for name in COLLECTIVES if name not in lacking)]
        self.assertEqual(cells(rows, "benchmark", "mode"), list(itertools.product(names, NCCL)))

    def check_left_out(self, reason, **settings):
        """The default modes run without NCCL, and the table says why."""
        job, rows = self.measure("allreduce", "--sizes=8", memory="gpu", **SPLIT | settings)
        self.assertEqual(cells(rows, "mode", "nccl_version"), [(mode, "") for mode in OTHERS])
        for mode in NCCL:
            self.assertRegex(job.stdout, f"# {mode} is not available: {reason}")

    def test_a_library_that_does_not_load(self):
        (self.csv.parent / "libnccl.so.2").touch()
        reason = "on rank 0, .*libnccl.so.2: .*LD_LIBRARY_PATH"
        self.check_left_out(reason, LD_LIBRARY_PATH=library_path(self.csv.parent))

    def test_a_failure_on_one_rank_at_the_start(self):
        for rank, function in (0, "GetUniqueId"), (1, "CommInitRank"), (1, "AllReduce"):
            with self.subTest(function):
                reason = f"on rank {rank}, NCCL: unhandled system error: nccl{function}"
                self.check_left_out(reason, TEST_NCCL_FAILS=f"nccl{function}")

    def test_a_shared_gpu(self):
        self.check_left_out(".*needs a GPU for each rank of a node", WEIR_RANKS_PER_NODE="0")
        self.check_left_out(".*needs MPS", TEST_MPS="no")

    def test_the_users_host_id_is_kept(self):
        self.check_left_out(".*Duplicate GPU", NCCL_HOSTID="one-for-all")

    def test_a_later_failure_ends_the_run(self):
        options = ["step", "--quick", "--modes=nccl"]
        job = launch(*options, TEST_NCCL_FAILS="ncclSend", **SPLIT)
        self.assert_fails(job, 1, "NCCL: unhandled system error: ncclSend")


class Solvers(BenchCase):
    def check(self, benchmark, size, modes, *options):
        _, rows = self.measure(
            benchmark, f"--sizes={size}", *options, memory="gpu", ranks=3, **SPLIT
        )
        self.assertEqual([row["mode"] for row in rows], modes)

    def test_particles(self):
        self.check("particles", "48K", OTHERS)

    def test_dot(self):
        self.check("dot", "104", [*OTHERS[1:], "cublas", "cublas-graph"])

    def test_rebound_and_reverse_plans(self):
        modes = ["weir-rebound", "weir-rebound-graph", "weir-reverse", "weir-reverse-graph"]
        self.check("step", "13", modes, f"--modes={','.join(modes)}")


class Sweep(BenchCase):
    def test_every_mode_on_each_kind_of_memory(self):
        modes = ["mpi-staged", "weir-stream", "weir-graph", "nccl-graph"]
        options = ["sweep", "plan", "allreduce", "--sizes=64", f"--modes={','.join(modes)}"]
        _, rows = self.measure(*options, memory="gpu", **SPLIT)
        others = itertools.product(modes[1:3], ["pool", "registered"])
        columns = [*((mode, "plain") for mode in modes), *others]
        self.assertCountEqual(cells(rows, "mode", "gpu_memory"), columns * 2 * 5)


class Cg(BenchCase):
    def test_every_mode_finds_the_references_solution(self):
        # Of two ranks, each is both neighbours of the other.
        for ranks in 2, 3:
            options = ["cg", "--rows=1001", "--sizes=208"]
            _, rows = self.measure(*options, memory="gpu", ranks=ranks, **SPLIT)
            expected = [(mode, "208", "1001") for mode in OTHERS + NCCL]
            self.assertEqual(cells(rows, "mode", "bytes", "rows"), expected)

    def test_the_usual_size(self):
        _, rows = self.measure("cg", "--modes=mpi-staged", memory="gpu", **SPLIT)
        self.assertEqual(cells(rows, "bytes", "rows"), [("27648", "100000")])


unittest.main()
