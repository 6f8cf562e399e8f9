"""The benchmarks of growth run each case with some items and ten times as many."""

import itertools
import unittest

from bench_case import RIGGED_BENCH, BenchCase, cells, launch, tables_of

MODES = ["weir-now", "weir-stream"]
ORDERS = ["", "-reversed", "-shuffled", "-any-source", "-any-tag"]
CASES = {
    "matching": [first + order for first in ("posted", "unexpected") for order in ORDERS],
    "waiting": ["all-at-once", "one-by-one", "one-by-one-reversed"],
    "setup": ["communicators", "plans", "transfers", "windows"],
}


class Growth(BenchCase):
    def test_every_case_in_a_node_and_between_nodes(self) -> None:
        for nodes in "0", "1":
            _, rows = self.measure(*CASES, "--items=1", "--sizes=13", WEIR_RANKS_PER_NODE=nodes)
            expected = [
                (name, *rest)
                for name, cases in CASES.items()
                for rest in itertools.product(cases, MODES, ["1", "10"])
            ]
            self.assertEqual(cells(rows, "benchmark", "case", "mode", "items"), expected)

    def test_the_figure_is_for_an_item_and_a_slow_case_ends_early(self) -> None:
        # By the rigged clock a send takes 2 ms, so the two batches of a turn take 0.88 s.
        options = ["waiting", "--items=40", "--modes=weir-now"]
        job, rows = self.measure(*options, program=RIGGED_BENCH)
        self.assertEqual(cells(rows[:2], "min_us", "batches"), [("2000.0000", "2")] * 2)
        line = tables_of(job)["waiting"][0]
        self.assertAlmostEqual(
            float(line["growth"]), float(line["us_at_10x"]) / float(line["us"]), 2
        )

    def test_a_short_message_is_noticed(self) -> None:
        options = ["matching", "--items=2", "--memory=host", "--modes=weir-now"]
        job = launch(*options, program=RIGGED_BENCH, TEST_DAMAGE="weir")
        self.assert_fails(job, 1, "matching, weir-now: wrong payload on rank 1, at byte 7 of")

    def test_threads(self) -> None:
        job, rows = self.measure("threads")
        expected = itertools.product(["1", "2", "4", "8"], MODES)
        self.assertEqual(cells(rows, "threads", "mode"), list(expected))
        for row in rows:
            self.assertEqual(int(row["messages"]) % (64 * int(row["threads"])), 0)
        shown = float(tables_of(job)["threads"][-1]["weir-stream"])
        self.assertAlmostEqual(shown, 1 / float(rows[-1]["median_us"]), delta=0.001 + shown / 100)


unittest.main()
