"""Real runs on host memory give a result for each size and mode."""

import itertools
import unittest

from bench_case import BenchCase, cells, tables_of

MODES = ["mpi", "weir-now", "weir-stream"]
FIGURES = {
    "pingpong": lambda row: float(row["median_us"]),
    "bandwidth": lambda row: float(row["gb_per_s"]),
    "rate": lambda row: 1 / float(row["median_us"]),
}


class Results(BenchCase):
    def test_the_table_shows_the_csv_and_the_speed_up(self):
        job, rows = self.measure(*FIGURES, "--sizes", "0,66561")
        expected = itertools.product(FIGURES, ["0", "66561"], MODES)
        self.assertEqual(cells(rows, "benchmark", "bytes", "mode"), list(expected))
        tables = tables_of(job)
        for row in rows:
            (line,) = (line for line in tables[row["benchmark"]] if line["bytes"] == row["bytes"])
            figure = FIGURES[row["benchmark"]](row)
            self.assertAlmostEqual(float(line[row["mode"]]), figure, delta=0.001 + figure / 100)
            self.assertEqual(row["enqueue_us"] != "", row["mode"] == "weir-stream")
        mpi, *weir = (float(tables["pingpong"][1][mode]) for mode in MODES)
        ratio = mpi / min(weir)
        shown = float(tables["pingpong"][1]["speed-up"])
        self.assertAlmostEqual(shown, ratio, delta=0.01 + ratio / 100)

    def test_split_into_nodes(self):
        names = ["pingpong", "step", "particles", "allreduce"]
        _, rows = self.measure(
            *names, "--sizes=69K", f"--modes={','.join(MODES)}", WEIR_RANKS_PER_NODE="1"
        )
        self.assertEqual(cells(rows, "benchmark", "mode"), list(itertools.product(names, MODES)))
        self.assertIn("WEIR_RANKS_PER_NODE=1", rows[0]["settings"])
        self.assertEqual({row["placement"] for row in rows}, {"split-node"})

    def test_cg_between_nodes(self):
        job, rows = self.measure("cg", "--rows", "4000", WEIR_RANKS_PER_NODE="1")
        self.assertEqual(cells(rows, "mode", "rows"), [(mode, "4000") for mode in MODES])
        self.assertIn("2 ranks of 4000 rows", job.stdout)

    def test_chosen_modes_on_a_pair_without_rank_0(self):
        options = "--sizes 8 --modes weir-now,mpi --batches 6 --thread-level single --pair 2,1"
        job, rows = self.measure("pingpong", *options.split(), "--show", "enqueue", ranks=3)
        self.assertEqual(
            cells(rows, "mode", "ranks", "batches", "thread_level", "rank", "peer_rank"),
            [(mode, "3", "6", "single", "2", "1") for mode in ("weir-now", "mpi")],
        )
        self.assertEqual(cells(tables_of(job)["pingpong"], "bytes", "mpi"), [("8", "-")])


unittest.main()
