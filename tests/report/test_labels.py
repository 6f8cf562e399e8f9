"""Logs whose lines a launcher has labelled with ranks."""

import unittest

from report_case import BENCH_CSV, ReportCase
from test_nccl_tests import NCCL_TESTS
from test_readers import COMM_BENCH, OSU

LINE_LABELS = {
    "srun, Flux": "{}: ",
    "srun with many ranks": "  {}: ",
    "heterogeneous srun": "P1 {}: ",
    "jsrun": "1: {}: ",
    "Open MPI 5": "[1,{}]<stdout>: ",
    "Open MPI 5 in detail": "[Thu Dec  3 21:48:54 2026]<stdout>: [1,{}][a:18]<stdout>: ",
    "Open MPI 5 by name": "[Thu Dec  3 21:48:54 2026][prterun-a-17@1,{}]<stdout>: ",
    "in colour": "\x1b[1;32m{}:\x1b[0m ",
}
WRITE_LABELS = {
    "Open MPI 4": "[1,{}]<stdout>:",
    "Open MPI 4 with times": "Thu Dec 31 21:48:54 2026[1,{}]<stdout>:",
    "Hydra": "[{}] ",
    "PALS": "x3005c0s13b0n0.hsn.example.org {}: ",
}
LABELS = LINE_LABELS | WRITE_LABELS
LATENCY = "# OSU MPI Latency Test v7.5\n# Size  Avg Latency(us)\n1   3.00\n2   4.00\n"


def labelled(text, label):
    return [f"{label}{line}\n" for line in text.splitlines()]


class Labels(ReportCase):
    def read(self, lines):
        return self.report(self.write("log", "".join(lines))).sections

    def test_each_format_under_each_launcher(self):
        for text in (OSU, NCCL_TESTS, COMM_BENCH, BENCH_CSV):
            plain = self.read(text)
            for launcher, label in LABELS.items():
                with self.subTest(launcher):
                    self.assertEqual(self.read(labelled(text, label.format(0))), plain)

    def test_another_ranks_lines_are_no_part_of_a_table(self):
        plain = self.read(LATENCY)
        for label in LABELS.values():
            lines = labelled(LATENCY, label.format(0))
            lines[3:3] = [*labelled("8 9.00\n# done", label.format(1)), "srun: a warning\n"]
            self.assertEqual(self.read(["a script's line\n", *lines]), plain)

    def test_tables_that_ranks_print_together(self):
        other = LATENCY.replace("3.00", "5.00")
        pairs = zip(labelled(LATENCY, "0: "), labelled(other, "1: "), strict=True)
        self.assertEqual(self.read(map("".join, pairs)), self.read(LATENCY + other))

    def test_a_line_of_several_writes(self):
        plain = self.read(LATENCY)
        for label in WRITE_LABELS.values():
            own, other = label.format(0), label.format(1)
            text = "".join(labelled(LATENCY, own)).replace("1   3.00", f"1   3{own}.00")
            self.assertEqual(
                self.read(text.replace("2   4.00", f"2{other}8 9\n{own}   4.00")), plain
            )

    def test_nccls_gpu_is_no_label(self):
        lines = "".join(labelled(NCCL_TESTS, "[0] "))
        text = lines.replace("-1  16.00", "-1[1] node1:71:71 [0] NCCL INFO ready\n[0]   16.00")
        self.assertEqual(self.read(text), self.read(NCCL_TESTS))

    def test_a_programs_own_line_may_look_like_a_label(self):
        text = LATENCY.replace("2   4.00", "step 5: 16 7.00\n2   4.00")
        self.assertEqual(self.read(text), self.read(LATENCY))


if __name__ == "__main__":
    unittest.main()
