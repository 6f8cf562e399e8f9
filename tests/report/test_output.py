"""Comparing runs, keeping labels as text, and where files go."""

import csv
import subprocess
import unittest

from report_case import BENCH_CSV, REPORT, ReportCase

OSU = "# OSU MPI-CUDA Latency Test\n# Size  Latency (us)\n8  20.00\n"


class Comparing(ReportCase):
    def test_runs_of_one_name_stay_apart(self):
        paths = [self.write(f"{folder}/run.csv", BENCH_CSV) for folder in ("old", "new")]
        names = self.report(*paths).sections["pingpong, gpu-gpu"][0]
        self.assertEqual(names[3::3], ["first (old): weir-stream", "first (new): weir-stream"])

    def test_placements_and_rank_counts_stay_apart(self):
        text = "benchmark,memory,peer_memory,mode,bytes,median_us,ranks,placement\n"
        for benchmark in ("pingpong", "allreduce"):
            for ending in ("2,same-gpu", "4,same-gpu", "4,other-node"):
                text += f"{benchmark},gpu,gpu,weir-now,8,1.0,{ending}\n"
        sections = self.report(self.write("all.csv", text), self.write("osu", OSU)).sections
        self.assertEqual(
            {title: len(rows[0]) - 1 for title, rows in sections.items() if "," in title},
            {
                "pingpong, gpu-gpu, same-gpu": 3,
                "pingpong, gpu-gpu, other-node": 2,
                "allreduce, gpu-gpu, same-gpu, 2 ranks": 1,
                "allreduce, gpu-gpu, same-gpu, 4 ranks": 1,
                "allreduce, gpu-gpu, other-node, 4 ranks": 1,
            },
        )

    def test_a_baseline_from_another_tool(self):
        paths = [self.write("osu.txt", OSU), self.write("run.csv", BENCH_CSV)]
        _, units, small, _ = self.report(*paths, "--baseline", "osu").sections["pingpong, gpu-gpu"]
        ratios = [cell for unit, cell in zip(units, small, strict=True) if unit == "speed-up"]
        self.assertEqual(ratios, ["1.33", "2.00", "5.00"])
        self.assert_refused(OSU, "'x' is not a run that measured MPI: 'bad'", "--baseline", "x")


class Labels(ReportCase):
    def test_they_stay_text(self):
        labels = ["=cmd|'/c calc'!A1", "<script>alert(1)</script>", "../../up", "a/b", "a?b", "1-2"]
        text = "Size," + ",".join(labels) + "\n8" + ",1.0" * len(labels)
        page = self.report(self.write("wide.csv", text))
        self.assertEqual(page.sections["pingpong"][0][1:], labels)
        self.assertNotIn("script", page.tags)
        written = (self.out / "commbench.csv").read_text()
        header = next(csv.reader(written.splitlines()))
        self.assertEqual([cell[0] for cell in header[1:]], list("'<'aa'"))
        self.assertEqual(len(list(self.out.glob("data-*.csv"))), len(labels))
        self.assertEqual({path.name for path in self.folder.iterdir()}, {"wide.csv", "out"})
        self.assertEqual(
            self.report(self.write("again", written)).sections["pingpong"][0][1:], labels
        )


class Files(ReportCase):
    def test_an_input_is_never_replaced(self):
        path = self.write("out/commbench.csv", "Size,a\n8,1.5\n")
        job = self.run_report(path)
        self.assertIn("would replace its input", job.stderr)
        self.assertEqual((job.returncode, path.read_text()), (1, "Size,a\n8,1.5\n"))

    def test_usage(self):
        self.assertEqual(self.run_report().returncode, 2)
        version = subprocess.check_output([REPORT, "--version"], text=True)
        self.assertRegex(version, r"^weir-report \d+\.\d+\.\d+\n$")
        job = self.run_report("absent.csv")
        self.assertEqual(job.stderr, "weir-report: absent.csv: No such file or directory\n")


if __name__ == "__main__":
    unittest.main()
