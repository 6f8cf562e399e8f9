"""weir-info --check passes on the host and the simulated GPU, and finds the faults of rigged.c."""

import itertools
import os
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from info_case import ADAPTER, INFO, LAUNCH, RIGGED_INFO, SPEEDS, WAYS, InfoCase, sections_of
from run_case import run

NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}
SIM = {"program": RIGGED_INFO, "TEST_SIM": "1"}

hung_jobs = {}


def setUpModule():
    """Hung jobs only wait for their deadlines, so they run beside the other tests."""
    pool = ThreadPoolExecutor(2)
    unittest.addModuleCleanup(pool.shutdown)
    for damage, seconds, variables in [
        ("set-up", 1, {}),
        ("lost", 2, {"WEIR_RANKS_PER_NODE": "1"}),
        ("cuda", 2, {"TEST_SIM": "1"}),
    ]:
        rigged = {"program": RIGGED_INFO, "TEST_DAMAGE": damage, **variables}
        hung_jobs[damage] = pool.submit(InfoCase.check, 2, "--deadline", seconds, **rigged)


class Passes(InfoCase):
    def test_each_pair_in_and_between_nodes(self):
        found, paths = self.passed(3, WEIR_RANKS_PER_NODE="2", **NO_GPU)
        self.assertEqual(
            [row[:2] for row in found[SPEEDS][1:]],
            [["0 and 1", "same node"], ["0 and 2", "other node"], ["1 and 2", "other node"]],
        )
        self.assertGreater(min(float(cell) for row in found[SPEEDS][1:] for cell in row[2:]), 0)
        self.assertEqual(paths["host memory, messages of 4 KiB with WEIR_NOW"], ["eager"])
        self.assertEqual(
            paths["host memory, messages of 4 MiB on a stream"], ["shared memory", "MPI"]
        )
        self.assertEqual(found["Not checked"][0], ["GPU memory, as no rank has a GPU."])
        self.assertEqual(found["Network"][1][:3], ["0-2", "MPI", "the MPI's choice"])
        *ways, (fastest,) = found[WAYS][1:]
        self.assertEqual([way[3] for way in ways[::2]], ["right", "not tried: no rank has a GPU"])
        passed = {way[0]: float(way[1]) / float(way[2]) for way in ways if way[3] == "right"}
        best = passed[fastest.removeprefix("The fastest that passed: ")]
        self.assertLessEqual(best, 1.05 * min(passed.values()))

    def test_a_way_that_does_not_exist_is_no_failure(self):
        if "libucp.so" in run("ldd", INFO).stdout:
            self.skipTest("this MPI cannot start without UCX")
        with tempfile.TemporaryDirectory() as folder:
            (Path(folder) / "libucp.so.0").touch()
            path = f"{folder}:{os.environ.get('LD_LIBRARY_PATH', '')}"
            found, _ = self.passed(2, WEIR_RANKS_PER_NODE="1", LD_LIBRARY_PATH=path, **NO_GPU)
        self.assertRegex(found[WAYS][2][3], "^not tried: .*UCX")
        self.assertEqual(found[WAYS][4], ["The fastest that passed: WEIR_NET=mpi WEIR_GPUDIRECT=0"])

    def test_gpudirect_of_each_pair(self):
        found = self.sections(LAUNCH, 2, RIGGED_INFO, TEST_SIM="1", WEIR_GPUDIRECT="1", **ADAPTER)
        self.assertEqual(found["Network"][1][3], "on, flushed")
        self.assertEqual(found["GPUDirect RDMA"][1:], [["0-1", "0-1", "at both ends"]])

    def test_doorbell_of_each_rank(self):
        ringing = {"TEST_SIM": "1", "WEIR_DOORBELL": "1", "WEIR_RANKS_PER_NODE": "1"}
        found = self.sections(LAUNCH, 2, RIGGED_INFO, TEST_NET="1", **ringing)
        self.assertEqual(found["Doorbell"][1:], [["0-1", "on, test"]])
        found = self.sections(LAUNCH, 2, RIGGED_INFO, WEIR_NET="mpi", **ringing)
        self.assertRegex(found["Doorbell"][1][1], "^failed: .*set WEIR_NET=ucx$")

    def test_each_path_of_a_gpu(self):
        found = self.assert_takes_each_path(**SIM)
        self.assertNotIn("GPU", str(found.get("Not checked")))

    def test_links_and_their_paths(self):
        for links, far, path in (
            ("bridges", "PCIe", "CUDA IPC ring"),
            ("islands", "none", "shared memory"),
        ):
            found = self.sections(LAUNCH, 3, RIGGED_INFO, TEST_SIM="1", TEST_LINKS=links)
            self.assertEqual(
                found["Links"][1:], [["0-1", "0-1", "NVLink"], ["0-1", "2", far], ["2", "0-1", far]]
            )
            self.assertCountEqual(
                found["Paths of 1 MiB of registered GPU memory"][1:],
                [["0-1", "0-1", "CUDA IPC single copy"], ["0-1", "2", path], ["2", "0-1", path]],
            )

    def test_pairs_that_are_left_out_are_counted(self):
        found, _ = self.passed(3, program=RIGGED_INFO, TEST_DAMAGE="clock", WEIR_RANKS_PER_NODE="1")
        self.assertIn("2 of the 3 pairs between nodes, for lack of time", str(found["Not checked"]))
        self.assertEqual(len(found[SPEEDS][1:]), 1)


class Fails(InfoCase):
    def test_wrong_and_late_data_are_named_with_their_remedy(self):
        job = self.check(
            2, "--deadline", 50, TEST_DAMAGE="short,late,skip", WEIR_SINGLE_COPY_MIN="2M", **SIM
        )
        self.assert_fails(job, 1, "FAILED on rank 0, with rank 1 (same GPU), host memory, messages")
        self.assertTrue(job.stdout.endswith("\nThe check FAILED.\n"))
        found = sections_of(job)
        failures = [line for (line,) in found["Failures"]]
        pair, both = "on ranks 0 from 1 (same GPU)", "on ranks 0-1 from 0-1 (same GPU)"
        every = "among all ranks"
        for ranks, trial, remedy in [
            (
                pair,
                "host memory, messages of 4 MiB with WEIR_NOW (meant for: shared memory)",
                "WEIR_RANKS_PER_NODE=1.",
            ),
            (
                pair,
                "GPU memory, messages of 24 MiB with WEIR_NOW (meant for: CUDA IPC ring)",
                "WEIR_IPC=0,",
            ),
            (
                pair,
                "registered GPU memory, ping-pongs of 24 MiB on a stream",
                "WEIR_SINGLE_COPY_MIN=",
            ),
            (pair, "GPU memory, puts of 4 MiB on a stream", "WEIR_GPU_WAIT=stream,"),
            (pair, "host memory, puts of 1 MiB with WEIR_NOW", "WEIR_RANKS_PER_NODE=1."),
            (pair, "GPU memory, gets of 4 MiB with WEIR_NOW", "WEIR_IPC=0,"),
            (both, "GPU memory, plans of 8 KiB with WEIR_NOW", "WEIR_IPC=0,"),
            (every, "registered GPU memory, collectives of 4 MiB with WEIR_NOW", "WEIR_SINGLE_"),
            (every, "GPU memory, collectives of 256 B with WEIR_NOW", "WEIR_IPC=0,"),
        ]:
            self.assertIn(
                f"Wrong data {ranks}: {trial}. To avoid it, try {remedy}", "\n".join(failures)
            )
        for name, _, result, _ in found["Trials"][1:]:
            if any(word in name for word in ("messages of 4 KiB", "collectives of 32 KiB")):
                self.assertEqual(result, "right", name)
        self.assertIn(
            'Path "CUDA IPC single copy" for registered GPU memory, messages of 1 MiB on a stream: '
            'ranks 0-1 from 0-1 took "CUDA IPC ring".',
            itertools.chain(*found["Not checked"]),
        )

    def test_a_message_that_overtakes_another(self):
        job = self.check(2, program=RIGGED_INFO, TEST_DAMAGE="swap")
        self.assert_fails(
            job, 1, "FAILED on rank 0, with rank 1 (same node), host memory, messages of 4 KiB"
        )

    def test_bad_usage(self):
        self.assert_fails(self.check(1), 2, "--check needs two ranks or more")
        slurm = "PROCID=0 STEP_NUM_TASKS=4 LOCALID=0 NODEID=0 STEP_TASKS_PER_NODE=4"
        step = dict(f"SLURM_{pair}".split("=") for pair in slurm.split())
        self.assert_fails(run(INFO, "--check", **step), 2, "started 4 jobs of one rank")
        for line, text in [
            ("--check --settings", "choose one of"),
            ("--all-pairs", "go with --check"),
            ("--check --seconds 1.5", "--seconds: '1.5' is not a whole number from 0"),
            ("--check --deadline 0", "--deadline: '0' is not a whole number from 1"),
        ]:
            self.assert_fails(run(INFO, *line.split()), 2, text)


class TimesOut(InfoCase):
    def test_a_lost_message(self):
        self.assert_fails(
            hung_jobs["lost"].result(),
            1,
            "(other node), host memory, messages of 4 MiB with WEIR_NOW (meant for: MPI): "
            "it hung for 2 s. To avoid it, try another of the MPI's",
        )

    def test_a_hung_cuda_call(self):
        text = "GPU memory, messages of 128 B with WEIR_NOW (meant for: eager): it hung"
        self.assert_fails(hung_jobs["cuda"].result(), 1, text)

    def test_a_hang_in_setting_up(self):
        text = "making a communicator and opening the GPU: it hung for 4 s"
        self.assert_fails(hung_jobs["set-up"].result(), 1, text)


if __name__ == "__main__":
    unittest.main()
