"""The CSV keeps its columns, keeps text as text, and loses no earlier file to a failed run."""

import re
import unittest
from pathlib import Path

from bench_case import BenchCase, launch

ONE_RESULT = ["copy", "--sizes", "8", "--modes", "memcpy"]

# Files with these columns exist. New ones may follow; these never change.
COLUMNS = (
    "benchmark,memory,peer_memory,mode,bytes,median_us,min_us,max_us,gb_per_s,enqueue_us,batches,"
    "messages,ranks,label,started,host,peer_host,gpu,peer_gpu,gpu_bus,peer_gpu_bus,mps,cuda_driver,"
    "thread_level,mpi_version,weir_version,settings,placement,rank,peer_rank,p99_us,"
    "messages_in_launch,wait_ms,operation,state,compute,compute_us,together_us,slowdown,"
    "hidden_share,outcome,gpu_memory"
)


class Csv(BenchCase):
    def test_columns_are_kept_and_documented(self):
        _, (row,) = self.measure(*ONE_RESULT, ranks=1)
        self.assertRegex(",".join(row), f"^{COLUMNS}(,|$)")
        self.assertNotIn(None, row.values())
        self.assertRegex(row["started"], r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ$")
        manual = (Path(__file__).parents[2] / "docs/bench.md").read_text(encoding="utf-8")
        self.assertEqual(set(row) - set(re.findall(r"`(\w+)`", manual)), set())

    def test_labels_stay_text(self):
        for label, written in [
            ('größe, "new"\nline', 'größe, "new"\nline'),
            ("=1+1", "'=1+1"),
            ("007", "'007"),
            ("'tis", "''tis"),
        ]:
            with self.subTest(label):
                _, (row,) = self.measure(*ONE_RESULT, "--label", label, ranks=1)
                self.assertEqual(row["label"], written)

    def test_a_failed_run_keeps_the_old_file(self):
        self.csv.write_text("earlier results\n")
        job = launch("pingpong", "--memory", "host", "--modes", "mpi-staged", "--csv", self.csv)
        self.assert_fails(job, 1, "none of them is available for pingpong with host memory")
        self.assertIn("mpi-staged is not available: it is for GPU memory", job.stdout)
        self.assertEqual(self.csv.read_text(), "earlier results\n")

    def test_a_missing_folder_is_named_before_measuring(self):
        path = self.csv / "run.csv"
        job = launch(*ONE_RESULT, "--memory", "host", "--csv", path)
        self.assert_fails(job, 1, f"cannot write '{path}': No such file or directory")
        self.assertNotIn("copy", job.stdout)

    def test_a_full_disk_is_an_error(self):
        job = launch(*ONE_RESULT, "--quick", "--memory", "host", "--csv", "/dev/full", ranks=1)
        self.assert_fails(job, 1, "No space left on device")


unittest.main()
