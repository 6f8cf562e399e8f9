"""The profile of programs whose traffic is known."""

import csv
import os
import re
import signal
import subprocess
import tempfile
import time
import unittest
from collections import Counter
from pathlib import Path

LAUNCH = os.environ["TEST_LAUNCH"]
MPI_TRAFFIC = os.environ["TEST_MPI_TRAFFIC"]
WEIR_TRAFFIC = os.environ["TEST_WEIR_TRAFFIC"]
KERNELS = os.environ["TEST_KERNELS"]
ON_GPU = {} if "TEST_GPU" in os.environ else {"TEST_SIM": "1"}

# Open MPI would otherwise linger for two seconds after each job that fails.
os.environ.update(OMPI_MCA_odls_base_sigkill_timeout="0")


def totals(rows, record, *columns):
    """Calls and bytes for each combination of the columns."""
    calls, sizes = Counter(), Counter()
    for row in rows:
        if row["record"] == record:
            key = tuple(int(row[c]) if row[c].isdigit() else row[c] for c in columns)
            calls[key] += int(row["calls"])
            sizes[key] += int(row["bytes"])
    return {key: (calls[key], sizes[key]) for key in calls}


class Profile(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.csv = Path(folder.name) / "a, b.csv"

    def launch(self, ranks, *command, **variables):
        variables = os.environ | {"WEIR_PROFILE_FILE": str(self.csv)} | variables
        command = [LAUNCH, str(ranks), *command]
        return subprocess.run(command, env=variables, capture_output=True, text=True, check=False)

    def succeed(self, ranks, *command, **variables):
        job = self.launch(ranks, *command, **variables)
        self.assertEqual(job.returncode, 0, job.stdout + job.stderr)
        return job.stderr

    def rows(self, suffix=""):
        with open(f"{self.csv}{suffix}", newline="", encoding="utf-8") as file:
            return list(csv.DictReader(file, strict=True))

    def assert_mpi_traffic(self, rows):
        calls, traffic = {}, {}
        for rank in range(3):
            right, left = (rank + 1) % 3, (rank - 1) % 3
            own = {
                "MPI_Send": (4, 300 * (rank + 1)),
                "MPI_Irecv": (3, 300 * (left + 1)),
                "MPI_Wait": (3, 0),
                "MPI_Send_init": (2, 140000),
                "MPI_Recv_init": (2, 140000),
                "MPI_Waitall": (2, 0),
                "MPI_Sendrecv": (1, 7),
                "MPI_Allreduce": (1, 80000),
                "MPI_Scan": (1, 80000),
                "MPI_Exscan": (1, 80000),
                "MPI_Alltoall": (1, 30),
                "MPI_Barrier": (1, 0),
            }
            calls |= {(rank, operation): counts for operation, counts in own.items()}
            traffic[rank, right] = (5, 300 * (rank + 1) + 140000)
            traffic[rank, left] = (1, 7)
        self.assertEqual(totals(rows, "calls", "rank", "operation"), calls)
        self.assertEqual(totals(rows, "traffic", "rank", "peer"), traffic)

    def test_without_a_gpu_calls_pass_through(self):
        text = self.succeed(3, MPI_TRAFFIC, WEIR_MPI="never", WEIR_PROFILE="summary")
        self.assert_mpi_traffic(self.rows())
        self.assertEqual({row["path"] for row in self.rows()}, {"", "passed through"})
        self.assertRegex(text, r"MPI_Send +pageable +passed through +3 +3.0 +3 +300 +600 +900 ")
        self.assertRegex(text, r"\n +64 KiB +21 #+\n")
        self.assertNotIn("of rank", text)

    def test_through_weir(self):
        text = self.succeed(3, MPI_TRAFFIC, WEIR_MPI="always", WEIR_PROFILE="all")
        self.assert_mpi_traffic(self.rows())
        paths = totals(self.rows(), "calls", "operation", "path", "size")
        self.assertEqual(paths["MPI_Send", "eager", 256], (3, 900))
        # Which of the two it is depends on the right to trace a process.
        near = [("MPI_Send_init", p, 65536) for p in ("single copy between CPUs", "shared memory")]
        self.assertEqual([paths[key] for key in near if key in paths], [(6, 420000)])
        for operation in "MPI_Allreduce", "MPI_Scan", "MPI_Exscan":
            self.assertEqual(paths[operation, "Weir", 65536], (3, 240000))
        self.assertEqual(re.findall(r"profile of rank (\d)", text), ["0", "1", "2"])

    def test_weirs_own_calls(self):
        text = self.succeed(2, WEIR_TRAFFIC, "known_traffic", TEST_SIM="1")
        self.assertNotIn("profile", text)
        expected = {
            ("weir_send", "device"): (3, 132104),
            ("weir_recv", "device"): (3, 132104),
            ("weir_allreduce", "device"): (2, 800),
            ("weir_alltoall", "device"): (2, 120),
            ("weir_dot", "device"): (2, 40),
            ("weir_scatterv", "device"): (2, 11),
            ("weir_plan_run", "device"): (10, 2020),
            ("weir_put", "device"): (2, 66),
            ("weir_stream_sync", ""): (4, 0),
        }
        self.assertEqual(totals(self.rows(), "calls", "operation", "memory"), expected)
        sent, received = (
            {row["size"]: row["path"] for row in self.rows() if row["operation"] == operation}
            for operation in ("weir_send", "weir_recv")
        )
        self.assertEqual(sent, received)
        self.assertEqual(sent["8"], "packets")
        self.assertEqual(
            totals(self.rows(), "traffic", "rank", "peer"),
            {(0, 1): (14, 132104 + 1043), (1, 0): (11, 1043)},
        )

    def test_gpu_replays_count_and_captures_do_not(self):
        self.succeed(2, WEIR_TRAFFIC, "replays", **ON_GPU)
        rows = [row for row in self.rows() if row["operation"] != "weir_stream_sync"]
        expected = {
            "weir_plan_run": (1, 100),
            "weir_plan_start": (7, 700),
            "weir_plan_wait": (7, 0),
            "weir_allreduce": (14, 140),
            "weir_barrier": (7, 0),
            "weir_put": (7, 231),
        }
        self.assertEqual(
            totals(rows, "calls", "rank", "operation"),
            {(rank, name): counts for rank in (0, 1) for name, counts in expected.items()},
        )
        self.assertEqual(
            totals(rows, "traffic", "rank", "peer"), {(0, 1): (15, 1031), (1, 0): (15, 1031)}
        )
        waits = [row for row in rows if row["record"] == "waits" and row["rank"] == "1"]
        self.assertEqual(
            {row["operation"]: (int(row["calls"]), row["name"] == "halo") for row in waits},
            {name: (calls, "plan" in name) for name, (calls, _) in expected.items()},
        )

    def test_gpu_objects_that_are_gone_leave_only_their_counts(self):
        self.succeed(1, WEIR_TRAFFIC, "many_objects", **ON_GPU)
        calls = totals(self.rows(), "calls", "operation")
        self.assertEqual(calls["weir_plan_run",], (240, sum(range(241))))
        self.assertEqual(calls["weir_barrier",], (1, 0))

    def test_gpu_waits_for_a_late_rank_show_under_the_plans_name(self):
        text = self.succeed(2, WEIR_TRAFFIC, "a_late_rank", WEIR_PROFILE="all", **ON_GPU)
        waits = [row for row in self.rows() if row["record"] == "waits" and row["rank"] == "0"]
        long = "on a host stream, with a name that is too long to be kept: 123"
        self.assertEqual(
            {row["name"] for row in waits}, {"'=now()", 'a "stream",\nof the GPU', long}
        )
        # Rank 1 sleeps for 0.4 s, but a busy machine may be slow to run rank 0.
        for row in waits:
            self.assertTrue(0.02 < float(row["seconds"]) < 300, row)
        self.assertRegex(text, r"\nweir_plan_run +=now\(\) +1( +[\d.]+){3} +[01]\n")
        self.assertEqual(len(re.findall(r"\nweir_plan_run +=now\(\) +1 +[\d.]+\n", text)), 2)

    def test_gpu_kernels_count_their_own_calls(self):
        self.succeed(2, KERNELS, "profile", **ON_GPU)
        rows = [row for row in self.rows() if not row["operation"].startswith("weir_stream")]
        sizes = {"plan_start": 100, "plan_wait": 0, "barrier": 0, "dot": 32, "allreduce": 24}
        sizes |= {"put": 16, "wait": 0}
        self.assertEqual(
            totals(rows, "calls", "rank", "operation"),
            {(r, f"weir_device_{name}"): (5, 5 * n) for r in (0, 1) for name, n in sizes.items()},
        )
        self.assertEqual(
            totals(rows, "traffic", "rank", "peer"), {(0, 1): (10, 580), (1, 0): (10, 580)}
        )
        waits = {
            (row["rank"], row["operation"], row["name"]): float(row["seconds"])
            for row in rows
            if row["record"] == "waits"
        }
        self.assertEqual(len(waits), 2 * (len(sizes) - 1))
        self.assertTrue(all(0 <= seconds < 300 for seconds in waits.values()), waits)
        self.assertGreater(waits["0", "weir_device_plan_wait", "halo"], 0.01)

    def test_a_failing_rank_reports_alone(self):
        for ending in "abort", "error", "exit", "signal":
            with self.subTest(ending):
                Path(f"{self.csv}.0").unlink(missing_ok=True)
                job = self.launch(1, MPI_TRAFFIC, ending, WEIR_MPI="always")
                self.assertNotEqual(job.returncode, 0)
                self.assertEqual(
                    totals(self.rows(".0"), "calls", "operation")["MPI_Send",], (4, 300)
                )

    def test_a_signalled_job_loses_no_rank(self):
        """Rank 0 has reported before the others hear of it. They get two signals, as is common."""
        with subprocess.Popen(
            [LAUNCH, "3", MPI_TRAFFIC, "hang"],
            env=os.environ | {"WEIR_PROFILE_FILE": str(self.csv), "WEIR_MPI": "always"},
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
        ) as job:
            lines = sorted(job.stdout.readline() for _ in range(3))
            first, *others = (int(line.split()[-1]) for line in lines)
            os.kill(first, signal.SIGTERM)
            while not Path(f"{self.csv}.0").exists() and job.poll() is None:
                time.sleep(0.01)
            time.sleep(0.2)
            for number in signal.SIGUSR2, signal.SIGTERM:
                for pid in others:
                    os.kill(pid, number)
            job.communicate()
        self.assertNotEqual(job.returncode, 0)
        self.assert_mpi_traffic([row for rank in range(3) for row in self.rows(f".{rank}")])

    def test_gpu_replays_of_messages_count_and_captures_do_not(self):
        self.succeed(2, WEIR_TRAFFIC, "replayed_messages", **ON_GPU)
        rows = [row for row in self.rows() if row["operation"] != "weir_stream_sync"]
        both = {"weir_isend": (6, 21), "weir_irecv": (3, 21), "weir_wait": (3, 0)}
        self.assertEqual(
            totals(rows, "calls", "rank", "operation"),
            {(rank, name): counts for rank in (0, 1) for name, counts in both.items()}
            | {(0, "weir_send"): (9, 3 * 132104), (1, "weir_recv"): (9, 3 * 132104)},
        )
        self.assertEqual(
            totals(rows, "traffic", "rank", "peer"), {(0, 1): (12, 3 * 132111), (1, 0): (3, 21)}
        )

    def test_an_aborted_communicator_reports(self):
        text = self.succeed(2, WEIR_TRAFFIC, "an_abort", WEIR_PROFILE="summary")
        self.assertRegex(text, r"weir_recv +pageable +eager +2 +1032 ")
        self.assertEqual(totals(self.rows(".0"), "traffic", "peer"), {(1,): (3, 132104)})

    def test_only_one_rank_has_the_setting(self):
        command = "env", "WEIR_PROFILE_FILE=", MPI_TRAFFIC, ":", "-n", "1", MPI_TRAFFIC
        self.succeed(1, *command)
        self.assertEqual({(row["ranks"], row["rank"]) for row in self.rows()}, {("2", "1")})

    def test_a_file_that_cannot_be_written_is_named(self):
        text = self.succeed(1, MPI_TRAFFIC, WEIR_PROFILE_FILE=f"{self.csv}/x")
        self.assertIn(f"cannot write WEIR_PROFILE_FILE: {self.csv}/x: No such file", text)


if __name__ == "__main__":
    unittest.main()
