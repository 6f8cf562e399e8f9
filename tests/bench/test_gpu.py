"""Real runs on GPU memory. weir-bench itself checks the payloads."""

import collections
import itertools
import sys
import unittest

from bench_case import COLLECTIVES, OPERATIONS, SKIPPED, WAITS, BenchCase, cells, launch, tables_of

MESSAGES = ["mpi-staged", "weir-now", "weir-stream"]
REPLAYED = [*MESSAGES, "weir-graph"]
COPIES = ["memcpy", "memcpy-pinned"]


class Gpu(BenchCase):
    def check(self, expected, sizes, memory="gpu", **settings):
        """Runs the benchmarks in `expected`, each of which must give its modes at each size."""
        modes = ",".join({mode for modes in expected.values() for mode in modes})
        options = ["--sizes", sizes, "--modes", modes]
        _, rows = self.measure(*expected, *options, memory=memory, **settings)
        found = {}
        for *case, mode in cells(rows, "benchmark", "memory", "peer_memory", "bytes", "mode"):
            found.setdefault(tuple(case), set()).add(mode)
        for (name, *_), modes in found.items():
            self.assertEqual(modes, set(expected[name]), name)
        sizes_each = [1 if name == "barrier" else len(sizes.split(",")) for name in expected]
        self.assertEqual(len(found), sum(sizes_each) * len(memory.split(",")))
        self.assertNotIn("", cells(rows, "gpu", "peer_gpu", "gpu_bus", "cuda_driver")[0])
        return rows

    def test_messages(self):
        in_kernel = [*MESSAGES, "weir-kernel"]
        pingpongs = {"pingpong": in_kernel, "pingpong-kernel": in_kernel}
        # The last size goes in chunks through mpi-staged.
        self.check(pingpongs | dict.fromkeys(["bandwidth", "bibandwidth"], MESSAGES), "0,1025K")

    def test_messages_between_host_and_gpu(self):
        expected = dict.fromkeys(["pingpong", "bibandwidth"], MESSAGES)
        self.check(expected, "13", memory="host-gpu,gpu-host")

    def test_kinds_of_gpu_memory(self):
        kinds = ["plain", "pool", "arena", "registered"]
        options = ["--gpu-memory", ",".join(kinds), "--modes", "mpi-staged,weir-stream"]
        job, rows = self.measure("pingpong", *options, "--sizes", "2M", memory="gpu")
        expected = [("mpi-staged", "plain"), *(("weir-stream", kind) for kind in kinds)]
        self.assertEqual(cells(rows, "mode", "gpu_memory"), expected)
        self.assertIn("weir-stream/arena", tables_of(job)["pingpong"][0])

    def test_sweep(self):
        names = ["pingpong", "put", "get", "plan", "alltoall", "scan"]
        _, rows = self.measure("sweep", *names, "--sizes=256K", memory="gpu", ranks=3)
        own = [row for row in rows if row["mode"] == "weir-stream"]
        expected = itertools.product(names, ["plain", "pool", "registered"])
        self.assertCountEqual(cells(own, "benchmark", "gpu_memory"), [*expected] * 5)

    def test_growth(self):
        _, rows = self.measure("growth", "--items=3", "--modes=weir-now,weir-stream", memory="gpu")
        counts = collections.Counter(row["benchmark"] for row in rows)
        self.assertEqual(counts, {"matching": 40, "waiting": 12, "setup": 16, "threads": 8})

    def test_plans(self):
        expected = {"face": [*REPLAYED, "weir-packed"], "step": [*REPLAYED, "weir-kernel"]}
        for row in self.check(expected, "1352", ranks=3):
            in_one_launch = {
                "weir-graph": str(min(100, int(row["messages"]))),
                "weir-kernel": row["messages"],
            }
            self.assertEqual(row["messages_in_launch"], in_one_launch.get(row["mode"], ""))

    def test_cg(self):
        for nodes in "0", "1":
            self.check({"cg": REPLAYED}, "27K", ranks=3, WEIR_RANKS_PER_NODE=nodes)

    def test_rebound_and_reverse_plans(self):
        modes = ["weir-rebound", "weir-rebound-graph", "weir-reverse", "weir-reverse-graph"]
        self.check(dict.fromkeys(["face", "plan", "step"], modes), "1352", ranks=3)

    def test_particles_and_dot(self):
        for nodes in "0", "1":
            expected = {"particles": REPLAYED, "dot": REPLAYED[1:]}
            self.check(expected, "48K", ranks=3, WEIR_RANKS_PER_NODE=nodes)

    def test_cublas(self):
        job = launch("dot", "--quick", "--memory=gpu", "--modes=weir-now,cublas,cublas-graph")
        self.assertEqual(job.returncode, 0, job.stderr)
        if "is not available" in job.stdout:
            self.skipTest("needs cuBLAS")
        self.assertIn("cublas-graph", tables_of(job)["dot"][0])

    def test_collectives(self):
        self.check(dict.fromkeys(COLLECTIVES, REPLAYED), "1352", ranks=3)

    def test_within_a_process(self):
        expected = {"copy": [*COPIES, *MESSAGES[1:]], "handover": [*COPIES, "weir-kernel"]}
        self.check(expected, "13,4097", memory="host-gpu", ranks=1)

    def test_split_into_nodes(self):
        expected = {"pingpong": [*MESSAGES, "weir-kernel"], "step": [*REPLAYED, "weir-kernel"]}
        self.check(expected, "13", WEIR_RANKS_PER_NODE="1")

    def test_overlap(self):
        split = {"WEIR_RANKS_PER_NODE": "1"}
        for memory, settings in ("gpu", {}), ("gpu-host", {}), ("gpu-host", split):
            with self.subTest(memory, **settings):
                job, rows = self.measure("overlap", "--sizes", "2M", memory=memory, **settings)
                computes = ["fma"] if "need cuBLAS" in job.stdout else ["fma", "dgemm", "hgemm"]
                expected = itertools.product(OPERATIONS, ["waiting", "running"], computes)
                self.assertCountEqual(
                    cells(rows, "operation", "state", "compute"),
                    [*expected, ("plan", "overlapped", "fma")],
                )
                self.assertNotIn("deadlock", {row["outcome"] for row in rows})
                self.assertEqual(rows[0]["peer_gpu"] == "", memory == "gpu-host")

    def test_idle(self):
        rows = self.check({"idle": REPLAYED}, "13")
        self.assertCountEqual(cells(rows, "wait_ms", "mode"), itertools.product(WAITS, REPLAYED))

    def check_other_library(self, mode, *others, **variables):
        names = ["pingpong", "bibandwidth", "step", *others, "allreduce"]
        options = ["--quick", "--memory", "gpu", "--sizes", "1360", "--modes", mode]
        job = launch(*names, *options, **variables)
        for line in job.stdout.splitlines():
            if "is not available" in line:
                self.skipTest(line)
        self.assertEqual(job.returncode, 0, job.stderr)
        self.assertEqual(list(tables_of(job)), names)

    def test_cuda_aware_mpi(self):
        self.check_other_library("mpi", "cg")

    def test_nvshmem(self):
        self.check_other_library("nvshmem", CUDA_MPS_ACTIVE_THREAD_PERCENTAGE="50")

    def test_nccl(self):
        network = {"NCCL_NET": "Socket", "NCCL_SOCKET_IFNAME": "=lo", "NCCL_RAS_ENABLE": "0"}
        self.check_other_library("nccl", "cg", WEIR_RANKS_PER_NODE="1", **network)


probe = launch("copy", "--quick", "--memory", "gpu", "--sizes", "8", "--modes", "memcpy", ranks=1)
if "has no GPU" in probe.stderr:
    print(probe.stderr)
    sys.exit(SKIPPED)
unittest.main(verbosity=2)
