"""weir-report reads the CSV files of a release."""

import unittest
from pathlib import Path

from report_case import ReportCase

FILES = Path(__file__).resolve().parent / "0.1.0"


class FirstRelease(ReportCase):
    def test_a_benchmark(self):
        sections = self.report(FILES / "bench.csv").sections
        self.assertEqual(self.job.stderr, "")
        run = dict(zip(*sections["Runs"], strict=True))
        self.assertEqual(
            [run[column] for column in ("Run", "Host", "MPI", "Weir")],
            ["0.1.0", "node1", "Open MPI v4.1.4", "0.1.0"],
        )
        self.assertEqual(
            sections["pingpong, host-host, same-socket"],
            [
                ["", "mpi", "weir-now"],
                ["Size", "µs", "GB/s", "µs", "GB/s", "speed-up"],
                ["8 B", "1,840", "0.00000435", "2,507", "0.00000319", "0.734"],
                ["64 KiB", "8,706", "0.00753", "6,076", "0.0108", "1.43"],
            ],
        )

    def test_a_profile(self):
        rows = self.report(FILES / "profile.csv").sections["Profile: profile"]
        self.assertEqual(self.job.stderr, "")
        self.assertEqual(
            rows[1],
            ["MPI_Allreduce", "pageable", "Weir", "2", "160,000", "0.00967", "0.0114", "0.0132"],
        )
        counts = [row[:5] for row in rows]
        for row in (
            ["MPI_Send", "pageable", "eager", "6", "900"],
            ["MPI_Send_init", "pageable", "single copy between CPUs", "4", "280,000"],
            ["MPI_Wait", "", "", "6", "0"],
        ):
            self.assertIn(row, counts)
        self.assertEqual(rows[13:], [["1", "0", "6", "140,607"], ["0", "1", "6", "140,307"]])


unittest.main()
