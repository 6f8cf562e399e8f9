"""The output of nccl-tests, in the forms of its versions. The figures are made up."""

import unittest

from report_case import ReportCase

RANKS = "".join(
    f"#  Rank {rank:2} Group  0 Pid   {70 + rank} on      node1 device  {rank} [0000:1b:00] A GPU\n"
    for rank in range(4)
)
HEADER = """\
#                                                    out-of-place                in-place
#   size       count    type  redop  root   time  algbw  busbw #wrong   time  algbw  busbw #wrong
#    (B)  (elements)                        (us) (GB/s) (GB/s)          (us) (GB/s) (GB/s)
"""
NCCL_TESTS = f"""\
# nccl-tests version 2.17.6 nccl-headers=22809 nccl-library=22809
# Collective test starting: all_gather_perf
# nThread 1 nGpus 1 minBytes 8 maxBytes 4096 step: 2(factor) validation: 1 graph: 0
#
# Using devices
{RANKS}#
{HEADER}\
       0           0   float   none    -1   0.20   0.00   0.00      0   0.20   0.00   0.00      0
       0           0   float   none    -1   0.20   0.00   0.00      0   0.20   0.00   0.00      0
    4096         256   float   none    -1  16.00   0.26   0.19      0   8.00   0.51   0.38      0
# Out of bounds values : 0 OK
# Avg bus bandwidth    : 0.285
#
# Collective test concluded: all_gather_perf
"""
ALLGATHER = [["1 KiB", "16.0", "0.0640", "8.00", "0.128"]]
OF_2019 = """\
#   Rank  0 Pid     70 on      node1 device  0 [0x1b] A GPU
#   Rank  1 Pid     71 on      node1 device  1 [0x1c] A GPU
#   size       count    type  redop   time  algbw  busbw  error   time  algbw  busbw  error
#    (B)  (elements)                  (us) (GB/s) (GB/s)          (us) (GB/s) (GB/s)
    4096        1024   float    sum  16.00   0.26   0.26  2e-07   8.00   0.51   0.51  2e-07
# Out of bounds values : 0 OK
"""


def row(count=1024, operation="sum", root=-1, bus="0.26", checks=(0, 0), kind="float"):
    figures = f"16.0 0.26 {bus} {checks[0]} 8.0 0.5 0.5 {checks[1]}"
    return f"4096 {count} {kind} {operation} {root} {figures}\n"


class NcclTests(ReportCase):
    def tables(self, text, *arguments, name="log"):
        sections = self.report(self.write(name, text), *arguments).sections
        return {title: rows for title, rows in sections.items() if title not in ("Runs", "Notes")}

    def assert_figures(self, text, title, figures):
        self.assertEqual({t: rows[2:] for t, rows in self.tables(text).items()}, {title: figures})

    def test_the_size_is_one_ranks_block(self):
        runs, rows = self.report(self.write("log", NCCL_TESTS)).sections.values()
        self.assertEqual(runs[1][2:], ["nccl-tests", "2.28.9", "A GPU"])
        self.assertEqual([rows[0], *rows[2:]], [["", "nccl", "nccl/in-place"], *ALLGATHER])

    def test_the_number_of_ranks(self):
        shortened = NCCL_TESTS.replace(RANKS, "...\n" + RANKS.splitlines(keepends=True)[-1])
        self.assert_figures(shortened, "allgather, gpu-gpu, 4 ranks", ALLGATHER)
        in_groups = NCCL_TESTS.replace("Group  0", "Group  1", 2)
        self.assert_figures(in_groups, "allgather, gpu-gpu, 2 ranks", ALLGATHER)

    def test_older_forms(self):
        figures = [["4 KiB", "16.0", "0.256", "8.00", "0.512"]]
        self.assert_figures(OF_2019, "allreduce, gpu-gpu, 2 ranks", figures)
        in_milliseconds = "#  bytes  N  type  root  time  algbw  busbw  res\n"
        in_milliseconds += "  4096  1024  float  0  0.016  0.26  0.26  0e+00\n"
        self.assert_figures(in_milliseconds, "broadcast, gpu-gpu", [figures[0][:3]])
        blank = OF_2019.replace("1024   float    sum", "256 float").replace("2e-07\n", "N/A\n")
        self.assert_figures(blank, "alltoall, gpu-gpu, 2 ranks", [ALLGATHER[0][:3]])

    def test_further_columns(self):
        half = "time algbw busbw #wrong i_min i_max i_p99 i_cv%"
        text = f"# size count type redop root {half} {half} timestamp\n"
        text += (
            "4096 256 float sum -1 16.0 0.2 0.1 0 1 2 3 4 8.0 0.5 0.4 0 1 2 3 4 2026-01-02 03:04:05"
        )
        self.assert_figures(text, "reduce-scatter, gpu-gpu", ALLGATHER)

    def test_debug_lines_within_a_row(self):
        debug = "node1:70:70 [0] NCCL INFO Connected all rings\n"
        text = NCCL_TESTS.replace("-1  16.00", f"-1{debug}{debug}  16.00")
        text = text.replace("0   8.00", f"0{debug}   8.00").replace("# Using", f"{debug}# Using")
        self.assert_figures(text, "allgather, gpu-gpu, 4 ranks", ALLGATHER)

    def test_a_collective_that_is_not_stated(self):
        unchecked = ("N/A", "N/A")
        for benchmark, text, name, arguments in (
            ("allreduce", row(), "broadcast", []),
            ("allreduce", row(bus="0.39", checks=unchecked), "log", []),
            ("sendrecv", row(checks=(0, "N/A")), "log", []),
            ("reduce", row(root=0), "log", []),
            ("allgather", row(256, "none"), "log", []),
            ("scatter", row(256, "none", 0), "Scatter-8.txt", []),
            ("gather", row(256, "none", 0), "scatter", ["--collective=gather"]),
        ):
            tables = self.tables(HEADER + text, *arguments, name=name)
            self.assertEqual([*tables], [f"{benchmark}, gpu-gpu"])
        rooted = HEADER + row(256, "none", 0)
        tables = self.tables(f"+ ./gather_perf -b 8\n{rooted}+ ./scatter_perf -b 8\n{rooted}")
        self.assertEqual([*tables], ["gather, gpu-gpu", "scatter, gpu-gpu"])
        script = "./all_reduce_perf\n./gather_perf\n./scatter_perf\n"
        self.assertEqual([*self.tables(script + HEADER + row())], ["allreduce, gpu-gpu"])
        self.assert_refused(script + rooted, "give --collective gather or scatter")
        self.assert_refused(NCCL_TESTS + rooted, "give --collective gather or scatter")
        self.assert_refused(HEADER + row(checks=unchecked), "bad:4: the log does not state")

    def test_variants_have_their_own_lines(self):
        text = "# nThread 1 graph: 20\n" + HEADER + row(root=0) + row(2048, "max", 1, kind="half")
        names = self.tables(text)["reduce, gpu-gpu"][0]
        self.assertEqual(names[1::2], ["nccl-graph", "nccl-graph/half/max/root 1"])

    def test_what_is_left_out(self):
        for text, note in (
            (HEADER + row(checks=(5, "1e+06")), "4: left out: the data failed validation"),
            (OF_2019.replace("0 OK", "1 FAILED"), "3: left out: the data failed validation"),
            (HEADER.replace(" time", " cputime") + row(), "2: left out: these are the CPU's times"),
            (HEADER + row()[:30] + "\n", "4: left out: the row is cut or garbled"),
            (HEADER + row(bus="node1: Test failure"), "4: left out: the row is cut or garbled"),
        ):
            self.assert_figures(text + NCCL_TESTS, "allgather, gpu-gpu, 4 ranks", ALLGATHER)
            self.assertIn(f"log:{note}", self.job.stderr)

    def test_beside_weir_bench_on_as_many_ranks_and_osu(self):
        bench = "benchmark,memory,peer_memory,mode,bytes,median_us,placement,ranks\n"
        bench += "".join(f"allgather,gpu,gpu,weir,1024,4,same node,{ranks}\n" for ranks in (2, 4))
        osu = "# OSU MPI-CUDA Allgather Latency Test\n# Size Avg Latency(us)\n1024 32.0\n"
        tables = self.tables(osu + NCCL_TESTS, self.write("run.csv", bench))
        self.assertEqual(
            {title: len(rows[0]) - 1 for title, rows in tables.items()},
            {f"allgather, gpu-gpu, same node, {ranks} ranks": ranks for ranks in (2, 4)},
        )


if __name__ == "__main__":
    unittest.main()
