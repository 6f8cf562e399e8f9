"""idle gives a figure for each wait and mode, without the wait itself."""

import itertools
import unittest

from bench_case import RIGGED_BENCH, WAITS, BenchCase, cells, tables_of

MODES = ["mpi", "weir-now", "weir-stream"]


class Idle(BenchCase):
    def test_the_table_shows_the_csv_between_nodes(self):
        job, rows = self.measure("idle", WEIR_RANKS_PER_NODE="1")
        self.assertEqual(cells(rows, "wait_ms", "mode"), list(itertools.product(WAITS, MODES)))
        lines = {line["wait_ms"]: line for line in tables_of(job)["idle"]}
        for row in rows:
            shown = float(lines[row["wait_ms"]][row["mode"]])
            self.assertAlmostEqual(shown, float(row["median_us"]), delta=0.001)

    def test_it_is_half_of_the_late_rank_s_round_trip_by_the_rigged_clock(self):
        _, rows = self.measure("idle", "--modes", "mpi,weir-now", program=RIGGED_BENCH)
        self.assertEqual(cells(rows, "median_us"), [("1000.0000",)] * 2 * len(WAITS))


unittest.main()
