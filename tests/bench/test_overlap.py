"""overlap gives a figure for each operation and state, and ends even if Weir does not."""

import itertools
import unittest

from bench_case import OPERATIONS, RIGGED_BENCH, BenchCase, cells, tables_of

ROWS = [
    ("weir-now", "plan", "overlapped"),
    ("weir-stream", "plan", "overlapped"),
    *itertools.product(["weir-stream"], OPERATIONS, ["waiting", "running"]),
]


class Overlap(BenchCase):
    def overlap(self, *options, **settings):
        """Each row of the table with that of the CSV."""
        job, rows = self.measure("overlap", "--sizes", "68K", *options, **settings)
        lines = tables_of(job)["overlap"]
        self.assertCountEqual(cells(rows, "mode", "operation", "state"), ROWS)
        self.assertEqual(cells(lines, "operation", "state"), cells(rows, "operation", "state"))
        return list(zip(lines, rows, strict=True))

    def waiting_receive(self, damage):
        pairs = self.overlap(program=RIGGED_BENCH, TEST_DAMAGE=damage)
        return next(pair for pair in pairs if pair[1]["operation"] == "receive")

    def test_the_figures_follow_from_the_times(self):
        for line, row in self.overlap("--pair", "1,0"):
            if row["outcome"] != "ok":
                continue
            exchange, alone, both = (
                float(row[key]) for key in ("median_us", "compute_us", "together_us")
            )
            if row["state"] == "overlapped":
                figure = (exchange + alone - both) / min(exchange, alone)
                written, shown = row["hidden_share"], float(line["hidden"].rstrip("%")) / 100
            else:
                figure = both / alone
                written, shown = row["slowdown"], float(line["cpu"])
            for found in float(written), shown:
                self.assertAlmostEqual(found, figure, delta=0.01 + abs(figure) / 100)

    def test_split_into_nodes(self):
        pairs = self.overlap(WEIR_RANKS_PER_NODE="1")
        self.assertEqual({row["placement"] for _, row in pairs}, {"split-node"})

    def test_the_peer_calls_at_the_deadline(self):
        line, row = self.waiting_receive("wait")
        self.assertEqual((row["outcome"], line["cpu"][-1]), ("deadline", "!"))

    def test_a_deadlock_is_aborted_and_the_rest_is_measured(self):
        line, row = self.waiting_receive("deadlock")
        self.assertEqual(
            (row["outcome"], row["slowdown"], line["cpu"]), ("deadlock", "", "deadlock")
        )


unittest.main()
