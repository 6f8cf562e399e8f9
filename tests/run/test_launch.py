"""Real jobs on this machine."""

import os
import shutil
import signal
import unittest

from run_case import AWKWARD, CPUS, DEADLINE, RUN, RunCase, is_running, run

PREFERRED_POLICIES = (1, 5)  # one node, or many
GPU_VARIABLES = ["WEIR_GPU", "USE_GPU", "COMM_USE_GPU_ID"]
RANK_VARIABLES = ["OMPI_COMM_WORLD_LOCAL_RANK", "MV2_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID"]


class Ranks(RunCase):
    def assert_crossed(self):
        for number, rank in enumerate(self.ranks(2)):
            self.assertEqual(rank.cpus, {CPUS[1 - number]})
            for name in GPU_VARIABLES + RANK_VARIABLES:
                self.assertEqual(rank.variables[name], str(number))
            self.assertEqual(rank.variables["UCX_NET_DEVICES"], f"mlx5_{number}:1")
            self.assertEqual(rank.variables["CUDA_MODULE_LOADING"], "EAGER")
            self.assertEqual(rank.variables["CUDA_DEVICE_MAX_CONNECTIONS"], "32")
            self.assertEqual(rank.variables["WEIR_THREAD_MULTIPLE"], "1")
            self.assertFalse(rank.has_threads)

    def test_binding_environment_and_arguments(self):
        options = ["--topology", self.crossed_machine(), "--profile=all", "--profile-file", "a b"]
        job = self.succeed(
            RUN, "-n", 2, *options, *self.probe, *AWKWARD, CUDA_VISIBLE_DEVICES="0,1"
        )
        self.assertNotIn("weir-run", job.stderr)
        self.assert_crossed()
        for rank in self.ranks(2):
            self.assertEqual(rank.arguments, AWKWARD)
            self.assertEqual(rank.variables["CUDA_VISIBLE_DEVICES"], "0,1")
            self.assertEqual(rank.variables["WEIR_PROFILE"], "all")
            self.assertEqual(rank.variables["WEIR_PROFILE_FILE"], "a b")
        if rank.policy is None:
            self.skipTest("memory policies are forbidden here")
        self.assertIn(rank.policy, PREFERRED_POLICIES)
        self.assertEqual(rank.nodes, {0})

    def test_placing_alone_undoes_the_launchers_binding(self):
        launcher = [os.environ["TEST_LAUNCH"], 2, "taskset", "-c", CPUS[0]]
        self.succeed(*launcher, RUN, "--place", "--topology", self.crossed_machine(), *self.probe)
        self.assert_crossed()

    def test_the_callers_affinity_is_kept(self):
        self.succeed("taskset", "-c", CPUS[-1], RUN, "-n", 1, *self.probe)
        self.assertEqual(self.ranks(1)[0].cpus, {CPUS[-1]})

    def test_the_drivers_order_counts(self):
        driver = {
            "HWLOC_XMLFILE": str(self.crossed_machine()),
            "LD_LIBRARY_PATH": os.environ["TEST_MOCK_DRIVER"],
            "MOCK_BUSES": "0000:81:00.0,0000:01:00.0,0000:FF:00.0",
        }
        rows = self.table("-n", 2, **driver)
        self.assertEqual([row["cpus"] for row in rows], [str(cpu) for cpu in CPUS[:2]])
        self.assertEqual([row["adapter"] for row in rows], ["mlx5_1:1", "mlx5_0:1"])
        self.assertEqual(self.table("-n", 3, **driver)[2]["bus"], "0000:FF:00.0")

    def test_no_binding_and_one_hint(self):
        options = ["--no-bind", "--topology", self.crossed_machine()]
        job = self.succeed(RUN, "-n", 3, *options, *self.probe)
        self.assertEqual([rank.cpus for rank in self.ranks(3)], [set(CPUS)] * 3)
        self.assertEqual(job.stderr.count("--mps"), 1)

    def test_an_unchanged_program_is_profiled_through_the_layer(self):
        sanitizer = {"ASAN_OPTIONS": "verify_asan_link_order=0"}
        job = self.succeed(RUN, "-n", 2, "--cuda-aware", "--profile", *self.probe, **sanitizer)
        self.assertIn("Weir profile of 2 ranks", job.stderr)

    def test_preloading_from_a_moved_tree(self):
        source = self.write("layer.c", "int layer;")
        for name in ("plain", "with space"):
            tree = self.folder / name
            (tree / "lib").mkdir(parents=True)
            (tree / "bin").mkdir()
            command = [shutil.copy(RUN, tree / "bin"), "--cuda-aware", "-n", 1]
            self.assert_fails(run(*command, "true"), 1, "libweir-mpi.so': No such file")
            self.succeed("cc", "-shared", source, "-o", tree / "lib/libweir-mpi.so")
            maps = self.succeed(*command, "cat", "/proc/self/maps").stdout
            self.assertIn(f"{name}/lib/libweir-mpi.so", maps)


class Logs(RunCase):
    def test_each_mode(self):
        for mode, (files, left) in {
            "apart": ({"out": "out{0}\n", "err": "err{0}\n"}, ""),
            "merged": ({"log": "out{0}\nerr{0}\n"}, ""),
            "stdout": ({"out": "out{0}\n"}, "err0 err1"),
            "stderr": ({"err": "err{0}\n"}, "out0 out1"),
        }.items():
            folder = self.folder / "new $logs" / mode
            script = "echo out$LOCAL_RANK; echo err$LOCAL_RANK >&2"
            options = ["--log-dir", folder, "--log-mode", mode]
            job = self.succeed(RUN, "-n", 2, *options, "sh", "-c", script, CUDA_VISIBLE_DEVICES="")
            self.assertEqual(sorted((job.stdout + job.stderr).split()), left.split())
            self.assertEqual(
                {path.name: path.read_text() for path in folder.iterdir()},
                {f"rank-{r}.{end}": text.format(r) for r in (0, 1) for end, text in files.items()},
            )

    def test_a_missing_program_is_told_and_old_logs_stay(self):
        log = self.write("rank-0.err", "earlier")
        job = run(RUN, "-n", 1, "--log-dir", self.folder, "no-such-program")
        self.assert_fails(job, 127, "cannot run 'no-such-program'")
        self.assertEqual(log.read_text(), "earlier")


class Ending(RunCase):
    def test_exit_status(self):
        self.assertEqual(run(RUN, "-n", 2, "sh", "-c", "exit $((LOCAL_RANK * 7))").returncode, 7)

    def test_signals_end_the_ranks(self):
        for number in (signal.SIGTERM, signal.SIGKILL):
            job, pids = self.start_sleepers()
            job.send_signal(number)
            self.assertEqual(job.wait(DEADLINE), -9 if number == signal.SIGKILL else 128 + number)
            self.wait_until(lambda pids=pids: not any(map(is_running, pids)))

    def test_a_users_signal_reaches_the_ranks(self):
        job, _ = self.start_sleepers(prelude="trap 'touch got$LOCAL_RANK; exit 0' USR1")
        job.send_signal(signal.SIGUSR1)
        self.assertEqual(job.wait(DEADLINE), 0)
        self.assertEqual(len(list(self.folder.glob("got?"))), 2)


if __name__ == "__main__":
    unittest.main()
