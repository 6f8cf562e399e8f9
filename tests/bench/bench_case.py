"""What the tests of weir-bench share: running it, and reading what it wrote."""

import csv
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

LAUNCH = os.environ["TEST_LAUNCH"]
BENCH = os.environ["TEST_BENCH"]
RIGGED_BENCH = os.environ["TEST_RIGGED_BENCH"]
SKIPPED = 77
COLLECTIVES = [
    "barrier",
    "broadcast",
    "allgather",
    "allgatherv",
    "gather",
    "gatherv",
    "scatter",
    "scatterv",
    "alltoall",
    "alltoallv",
    "reduce",
    "allreduce",
    "reduce-scatter",
    "scan",
]
OPERATIONS = ["receive", "send", "plan", "window", "allreduce"]
WAITS = ["0", "1", "10", "50"]

# Open MPI would otherwise linger for two seconds after each job that fails.
os.environ.update(OMPI_MCA_odls_base_sigkill_timeout="0")
# On a busy machine, a rank that spins takes its peer's turn.
os.environ.update(OMPI_MCA_mpi_yield_when_idle="1")


def run(*command, **variables):
    return subprocess.run(
        command, env=os.environ | variables, capture_output=True, text=True, check=False
    )


def launch(*arguments, launcher=LAUNCH, program=BENCH, ranks=2, **variables):
    return run(launcher, str(ranks), program, *arguments, **variables)


def tables_of(job):
    """The printed tables by benchmark, each with a dictionary for each size."""
    tables = {}
    for text in job.stdout.split("\n#\n# ")[1:]:
        title, *lines = text.splitlines()
        header, *rows = (line.split() for line in lines if not line.startswith("#"))
        tables[title.split(",")[0]] = [dict(zip(header, row, strict=True)) for row in rows]
    return tables


def cells(rows, *columns):
    return [tuple(row[column] for column in columns) for row in rows]


class BenchCase(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.csv = Path(folder.name) / "results.csv"

    def measure(self, *arguments, memory="host", **settings):
        """Runs a job that must succeed, and returns it with the rows of its CSV."""
        job = launch(*arguments, "--quick", "--memory", memory, "--csv", self.csv, **settings)
        self.assertEqual(job.returncode, 0, job.stdout + job.stderr)
        with self.csv.open(newline="", encoding="utf-8") as file:
            return job, list(csv.DictReader(file, strict=True))

    def assert_fails(self, job, status, text):
        self.assertIn(text, job.stderr)
        self.assertEqual(job.returncode, status, job.stderr)
