"""The tables of overlap and idle."""

import os
import subprocess
import unittest

from report_case import BENCH_CSV, WAITING_CSV, ReportCase

OVERLAP, IDLE = "overlap, gpu-host", "idle, host-host"


class Waiting(ReportCase):
    def test_the_figures_and_their_marks(self):
        sections = self.report(self.write("run.csv", WAITING_CSV)).sections
        self.assertEqual(
            sections[OVERLAP],
            [
                ["Measured", "State", "Operation", "Size", "dgemm", "hgemm"],
                ["weir-stream", "waiting", "plan", "8 B", "1.05", "1.25"],
                ["weir-stream", "waiting", "plan", "1 MiB", "31.00!", "deadlock"],
                ["Measured", "Size", "Exchange µs", "Compute µs", "Together µs", "Hidden"],
                ["weir-stream", "8 B", "5.00", "4.00", "10.0", "-25%"],
                ["weir-stream", "1 MiB", "100", "110", "130", "80%"],
            ],
        )
        self.assertEqual(
            sections[IDLE],
            [
                ["Size", "Wait", "mpi", "weir-now"],
                ["8 B", "0 ms", "1.50", "0.500"],
                ["8 B", "50 ms", "15.5", "99.5"],
            ],
        )

    def test_runs_and_repeats_stay_apart(self):
        paths = [self.write("old.csv", WAITING_CSV), self.write("new.csv", WAITING_CSV * 2)]
        sections = self.report(*paths).sections
        self.assertEqual(sections[IDLE][0][2::2], ["old: mpi", "new: mpi", "new: mpi #2"])
        self.assertEqual([row[0] for row in sections[OVERLAP][1:7:2]], ["old", "new", "new #2"])

    def test_bandwidths_leave_them_out(self):
        bench = self.write("bench.csv", BENCH_CSV)
        self.report(bench)
        alone = (self.out / "commbench.csv").read_text()
        self.report(bench, self.write("run.csv", WAITING_CSV))
        self.assertEqual((self.out / "commbench.csv").read_text(), alone)

    def test_text_stays_text(self):
        text = WAITING_CSV
        for word in ("weir-stream", "weir-now", "plan", "waiting", "dgemm"):
            text = text.replace(word, "<script>")
        page = self.report(self.write("run.csv", text))
        self.assertNotIn("script", page.tags)
        self.assertEqual(page.sections[OVERLAP][1][:3], ["<script>"] * 3)

    def test_a_spreadsheet_s_decimal_commas(self):
        clean = self.report(self.write("run.csv", WAITING_CSV)).sections
        german = WAITING_CSV.translate(str.maketrans(",.", ";,"))
        self.assertEqual(self.report(self.write("run.csv", german)).sections, clean)

    def test_errors_name_the_cause_and_line(self):
        for old, new, text in (
            ("2100.0", "21000", "bad:2: slowdown '1.0500' is not together_us over compute_us"),
            ("2100.0", "", "bad:2: the row has no together_us"),
            ("4.0,10.0", "0,10.0", "bad:4: compute_us is 0"),
            ("deadline", "late", "bad:5: outcome 'late' is not one of"),
            ("15.5,50", "15.5,", "bad:10: the row has no wait_ms"),
        ):
            with self.subTest(text):
                self.assert_refused(WAITING_CSV.replace(old, new), text)

    def test_a_real_run(self):
        path = self.folder / "real.csv"
        options = ["--quick", "--sizes=8", "--memory=host", "--modes=weir-stream", "--csv", path]
        command = [os.environ["TEST_LAUNCH"], "2", os.environ["TEST_BENCH"], "overlap", "idle"]
        subprocess.run([*command, *options], check=True, capture_output=True)
        _, overlap, idle = self.report(path).sections.values()
        self.assertEqual((len(overlap), len(idle)), (1 + 10 + 1 + 1, 1 + 4))


if __name__ == "__main__":
    unittest.main()
