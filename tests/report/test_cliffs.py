"""The list of cliffs has each rule's points, no noise, and no cliff twice."""

import csv
import unittest

from report_case import ReportCase

HEADER = "benchmark,mode,gpu_memory,bytes,offset,median_us,min_us,max_us\n"


def row(mode: str, size: int, us: float, offset: int = 0, best: float | None = None) -> str:
    mode, _, kind = mode.partition("/")
    return f"allreduce,{mode},{kind},{size},{offset},{us},{best or us},{us}\n"


class Cliffs(ReportCase):
    def cliffs(self, *rows: str) -> list[list[str]]:
        """Without the run and the benchmark."""
        self.sections = self.report(self.write("run.csv", HEADER + "".join(rows))).sections
        with (self.out / "cliffs.csv").open(encoding="utf-8") as file:
            written = list(csv.reader(file))
        self.assertEqual(self.sections["Cliffs"][1:], written[1:])
        return [line[2:] for line in written[1:]]

    def test_each_rule_at_its_limit(self) -> None:
        for rule, limit, size, offset, faster in [
            ("the next round size", 11.5, 1016, 0, row("weir-now", 1024, 10)),
            ("an alignment above 8 bytes", 11.5, 1024, 8, row("weir-now", 1024, 10)),
            ("an alignment of 8 bytes", 13, 1024, 1, row("weir-now", 1024, 10, 8)),
            ("a larger size", 13, 1024, 0, row("weir-now", 8192, 10)),
            ("a peer", 12, 1024, 8, row("mpi", 1024, 10, 8)),
        ]:
            with self.subTest(rule):
                self.assertEqual(
                    self.cliffs(row("weir-now", size, limit - 0.1, offset), faster), []
                )
                (found,) = self.cliffs(row("weir-now", size, limit + 0.1, offset), faster)
                self.assertEqual(found[0], rule)

    def test_one_cliff_over_sizes_and_modes_is_one_line(self) -> None:
        rows = []
        for mode in "weir-stream", "weir-graph/pool":
            for size in (1 << power for power in range(10, 20)):
                short = size * (3 if size == 4096 else 2 if size in (1024, 2048, 1 << 19) else 1)
                rows += [row(mode, size, size), row(mode, size - 8, short)]
        modes = "weir-graph/pool weir-stream"
        self.assertEqual(
            [line[:5] for line in self.cliffs(*rows)],
            [
                ["the next round size", "1,016 B to 4,088 B", modes, "6", "3.00"],
                ["the next round size", "524,280 B", modes, "2", "2.00"],
            ],
        )

    def test_a_point_is_listed_once_with_its_worst_rival(self) -> None:
        rows = [row("weir-stream", 64, 10), row("weir-stream", 64, 30, 8)]
        rows += [row("weir-stream", 64, 31, 1), row("nccl", 64, 20, 8)]
        rows += [row("nccl", 64, 8), row("mpi", 64, 5)]
        self.assertEqual(
            [line[-1] for line in self.cliffs(*rows)],
            [
                "weir-stream, 64 B at offset 8: 30.0 µs; 64 B: 10.0 µs",
                "weir-stream, 64 B: 10.0 µs; mpi: 5.00 µs",
            ],
        )
        table = self.sections["allreduce"]
        self.assertEqual(
            [line[:2] for line in table[-2:]],
            [["64 B at offset 1", "31.0"], ["64 B at offset 8", "30.0"]],
        )

    def test_noise_is_not_listed(self) -> None:
        slow_batches = [row("weir-now", 56, 20, best=10), row("weir-now", 64, 10)]
        sizes = [(64, 20), (72, 20), (128, 10)]
        drift = [row(mode, size, us) for mode in ("weir-now", "mpi") for size, us in sizes]
        self.assertEqual(self.cliffs(*slow_batches), [])
        self.assertEqual(self.cliffs(*drift), [])

    def test_a_busy_machine_is_named(self) -> None:
        for best, is_named in (7, False), (6, True):
            self.cliffs(row("weir-now", 64, 10, 8, best), row("weir-now", 64, 10, 1))
            self.assertEqual("at 50% of the sweep's points" in self.job.stderr, is_named)

    def test_only_a_peer_that_could_take_the_modes_place_counts(self) -> None:
        rows = [row("weir-now", 8, 9), row("weir-stream", 8, 5), row("weir-graph", 8, 3)]
        (found,) = self.cliffs(*rows, row("nccl", 8, 5), row("nccl-graph", 8, 1))
        self.assertEqual(found[-1], "weir-graph, 8 B: 3.00 µs; nccl-graph: 1.00 µs")

    def test_rewritten_buffers_stay_apart(self) -> None:
        text = "benchmark,memory,mode,bytes,median_us,rewrite\n"
        text += "put,host,mpi,8,1,\nput,host,weir-now,8,5,yes\n"
        sections = self.report(self.write("run.csv", text)).sections
        self.assertEqual(list(sections)[1:], ["Cliffs", "put, host", "put, host, rewritten"])
        self.assertEqual(sections["Cliffs"], [])

    def test_a_bad_offset_is_named(self) -> None:
        self.assert_refused(HEADER + "allreduce,mpi,,8,-1,1,1,1\n", "offset '-1' is not a number")


if __name__ == "__main__":
    unittest.main()
