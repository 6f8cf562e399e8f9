"""Each format, with figures whose conversions can be checked by eye."""

import csv
import os
import subprocess
import unittest

from report_case import BENCH_CSV, PROFILE_CSV, ReportCase

OSU = """\
0 gpu 0

# OSU MPI-CUDA Latency Test v5.6.2
# Send Buffer on HOST (H) and Receive Buffer on DEVICE (D)
# Size          Latency (us)
0                       1.50
1000000               100.00
[node1:77] a warning
# OSU MPI Bandwidth Test v7.4
# Datatype: MPI_CHAR.
# Size      Bandwidth (MB/s)        Validation
1024                 2048.00              Pass
2048                 9999.00              Fail

# OSU MPI Allreduce Latency Test v7.4
# Size       Avg Latency(us)   Min Latency(us)   Max Latency(us)  Iterations
4                       2.00              1.00              3.00        1000
# OSU MPI Barrier Latency Test v7.4
# Avg Latency(us)
             7.00
# OSU MPI Multiple Bandwidth / Message Rate Test v7.4
# [ pairs: 1 ] [ window size: 64 ]
# Size                  MB/s        Messages/s
8                      80.00       10000000.00
"""

# 2^17 doubles are 1 MiB. There and back in 1.953125 ms is 1 GiB/s.
COMM_BENCH = """\
logname=near
mpirun -np 2 mpisep.sh ./cpu2cpu 131072 10
TIME 0 : 1.953125e-02 (average 1.953125e+00 msec, min 1.900000e+00 msec, \
max 2.000000e+00 msec, average 1.000000 GByte/sec)
result: 131072.000000 131073.000000

logname=far
mpirun -np 2 ./cpu2cpu 131072 10
TIME 0 : 3.906250e-02 (average 3.906250e+00 msec, min 3.9e+00 msec, max 4.0e+00 msec)
TIME 0 : 1.000000e-04 (average 1.000000e-02 msec, min 1.0e-02 msec, max 1.0e-02 msec)
result: 1.000000
"""


class Bench(ReportCase):
    def test_figures_and_speed_up_over_the_faster_mpi(self):
        rows = self.report(self.write("run.csv", BENCH_CSV)).sections["pingpong, gpu-gpu"]
        self.assertEqual(rows[0], ["", "mpi", "mpi-staged", "weir-stream"])
        self.assertEqual(rows[2][1::2], ["15.0", "10.0", "4.00", "2.50"])
        self.assertEqual(rows[3], ["64 MiB", "", "", "8,192", "8.19", "64.0", "1,049", "128"])

    def test_kinds_of_gpu_memory_stay_apart(self):
        text = """\
benchmark,memory,peer_memory,mode,bytes,median_us,gpu_memory
pingpong,gpu,gpu,mpi,8,12.0,plain
pingpong,gpu,gpu,weir-now,8,6.0,plain
pingpong,gpu,gpu,weir-now,8,4.0,Pool
"""
        rows = self.report(self.write("run.csv", text)).sections["pingpong, gpu-gpu"]
        self.assertEqual(rows[0], ["", "mpi", "weir-now", "weir-now/pool"])
        self.assertEqual(
            [rows[2][at] for at in (1, 3, 5, 6, 8)], ["12.0", "6.00", "2.00", "4.00", "3.00"]
        )

    def test_cg_beside_nccl_keeps_its_rows_apart(self):
        text = """\
benchmark,memory,peer_memory,mode,bytes,median_us,ranks,nccl_version,rows
cg,gpu,gpu,mpi-staged,27648,160,4,,100000
cg,gpu,gpu,nccl,27648,200,4,2.28.9,100000
cg,gpu,gpu,mpi-staged,27648,120,4,,1000
"""
        sections = self.report(self.write("run.csv", text)).sections
        runs, large, small = sections.values()
        self.assertEqual((runs[0][-1], runs[1][-1]), ("NCCL", "2.28.9"))
        self.assertIn("cg, gpu-gpu, 4 ranks, 100,000 rows a rank", sections)
        self.assertEqual(large[0], ["", "mpi-staged", "nccl"])
        self.assertEqual([large[2][at] for at in (0, 1, 3, 5)], ["27 KiB", "160", "200", "0.800"])
        self.assertEqual(small[2][1], "120")

    def test_every_row_of_a_real_run_is_shown(self):
        path = self.folder / "real.csv"
        options = ["pingpong", "--quick", "--sizes", "8,4K", "--memory", "host", "--csv", path]
        command = [os.environ["TEST_LAUNCH"], "2", os.environ["TEST_BENCH"], *options]
        subprocess.run(
            [*command, "--modes=mpi,weir-now", "--label==1+1"], check=True, capture_output=True
        )
        run, _, (_, units, *rows) = self.report(path).sections.values()
        self.assertEqual(run[1][0], "=1+1")
        shown = [row[at] for row in rows for at, unit in enumerate(units) if unit == "µs"]
        with path.open(newline="") as file:
            measured = [float(row["median_us"]) for row in csv.DictReader(file)]
        for text, median in zip(shown, measured, strict=True):
            self.assertAlmostEqual(float(text.replace(",", "")) / median, 1, delta=0.006)


WAITS_CSV = """\
record,ranks,rank,peer,operation,memory,path,size,calls,bytes,seconds,name
waits,4,0,,weir_plan_run,,,,499,,3.000000000,"'=<b>halo"
waits,4,1,,weir_plan_run,,,,499,,5.000000000,"'=<b>halo"
waits,4,2,,weir_plan_run,,,,499,,1.000000000,"'=<b>halo"
waits,4,0,,weir_allreduce,,,,10,,2.000000000,"world"
waits,4,1,,weir_allreduce,,,,10,,1.500000000,"world"
waits,4,0,,weir_broadcast,,,,1,,0.100000000,"world"
waits,4,1,,weir_broadcast,,,,1,,9.900000000,"world"
"""


class Profile(ReportCase):
    def test_waits_name_the_late_rank(self):
        page = self.report(self.write("job.csv", WAITS_CSV))
        self.assertEqual(
            page.sections["Profile: job"][-3:],
            [
                ["weir_broadcast", "world", "", "2", "1", "0.100", "5.00", "9.90"],
                ["weir_plan_run", "=<b>halo", "2", "3", "499", "1.00", "3.00", "5.00"],
                ["weir_allreduce", "world", "", "2", "10", "1.50", "1.75", "2.00"],
            ],
        )
        self.assertNotIn("b", page.tags)
        self.assertIn("wait most for rank 2: 3.00 s each", (self.out / "report.html").read_text())

    def test_sums_and_the_files_of_single_ranks(self):
        rows = self.report(self.write("job.csv", PROFILE_CSV)).sections["Profile: job"]
        self.assertEqual(
            rows[1], ["MPI_Send", "device", "eager", "103", "2,856", "0", "0.500", "1.00"]
        )
        self.assertEqual(rows[4:], [["0", "1", "102", "2,848"], ["2", "0", "1", "8"]])
        header, *lines = PROFILE_CSV.splitlines(keepends=True)
        paths = [
            self.write(f"job.csv.{rank}", header + "".join(x for x in lines if f",3,{rank}," in x))
            for rank in range(3)
        ]
        self.assertEqual(self.report(*paths).sections["Profile: job"], rows)

    def test_damage(self):
        self.assert_refused(PROFILE_CSV.replace("3,0,1", "3,0,3"), "bad:6: peer 3 is not among 3")
        self.assert_refused(PROFILE_CSV.replace("2848", "2.8E+3"), "bad:6: bytes '2.8E+3' has been")


class Osu(ReportCase):
    def test_units_and_kinds(self):
        found = {t: rows[2:] for t, rows in self.report(self.write("o", OSU)).sections.items()}
        self.assertEqual(
            found["pingpong, host-gpu"], [["0 B", "1.50", ""], ["1,000,000 B", "100", "10.0"]]
        )
        self.assertEqual(found["bandwidth, host-host"], [["1 KiB", "0.500", "2.05"]])
        self.assertEqual(found["allreduce, host-host"], [["4 B", "2.00", "0.00200"]])
        self.assertEqual(found["barrier, host-host"], [["0 B", "7.00", ""]])
        self.assertIn([["8 B", "0.100", "0.0800"]], found.values())
        self.assertIn("o:13: left out: the data failed validation", self.job.stderr)

    def test_a_non_blocking_call_is_timed_without_the_computation(self):
        text = """\
# OSU MPI Non-blocking Allreduce Latency Test v7.5
# Overall = Coll. Init + Compute + MPI_Test + MPI_Wait

# Size  Overall(us)  Compute(us)  Pure Comm.(us)  Overlap(%)  Validation
4             21.00        11.00           10.00        0.00        Pass
8             21.00        11.00
# OSU MPI Non-blocking Broadcast Latency Test v7.5
# Size Overall(us) Compute(us) Coll. Init(us) MPI_Test(us) MPI_Wait(us) Pure Comm.(us) Min Comm.(us)
4            9.00        5.00           1.00         0.00         3.00           4.00          2.00
# OSU MPI Non-blocking Barrier Latency Test v5.6.2
    Overall(us)  Compute(us)  Pure Comm.(us)  Overlap(%)
           5.00         3.00            2.50       20.00
# OSU MPI Non-blocking Gather Latency Test v7.5;;;
# Size;Overall(us);Compute(us);Pure Comm.(us)
4;7,00;4,00;3,00
"""
        cut = text.rindex("# OSU")
        files = self.write("o", text[:cut]), self.write("s", text[cut:])
        found = {
            t: [row[:2] for row in rows[2:]] for t, rows in self.report(*files).sections.items()
        }
        self.assertEqual(found["non-blocking-allreduce, host-host"], [["4 B", "10.0"]])
        self.assertEqual(found["non-blocking-broadcast, host-host"], [["4 B", "4.00"]])
        self.assertEqual(found["non-blocking-barrier, host-host"], [["0 B", "2.50"]])
        self.assertEqual(found["non-blocking-gather, host-host"], [["4 B", "3.00"]])
        self.assertIn("o:6: left out", self.job.stderr)

    def test_another_programs_table_is_not_added(self):
        alone = self.report(self.write("a.txt", OSU))
        mixed = self.report(self.write("a.txt", OSU + "4 5 ranks done\n# pingpong\n16 1.9 2.0\n"))
        self.assertEqual(mixed.rows, alone.rows)

    def test_a_repeat_is_another_series(self):
        rows = self.report(self.write("o", OSU + OSU)).sections["allreduce, host-host"]
        self.assertEqual(rows[0], ["", "o", "o #2"])


class CommBench(ReportCase):
    def test_a_log_and_both_csv_forms(self):
        rows = self.report(self.write("log", COMM_BENCH)).sections["pingpong, host-host"]
        self.assertEqual(rows[0], ["", "near", "far"])
        self.assertEqual(rows[2], ["8 B", "", "", "5.00", "0.00160"])
        self.assertEqual(rows[3], ["1 MiB", "977", "1.07", "1,953", "0.537"])
        wide = (self.out / "commbench.csv").read_text()
        near = (self.out / "data-near.csv").read_text()
        self.assertEqual(wide, "Size,near,far\n1,,0.001490\n131072,1.000000,0.500000\n")
        self.assertEqual(near, "near\nSize,GBps\n131072,1.000000\n")
        self.assertEqual(self.report(self.write("w", wide)).sections["pingpong"], rows)
        again = self.report(self.write("n", near)).sections["pingpong"]
        self.assertEqual((again[0], again[2]), (["", "near"], rows[3][:3]))

    def test_a_column_of_remarks_is_named_and_left_out(self):
        path = self.write("w", "Remarks;a;Size\nchecked;1,0;131.072\n")
        self.assertEqual(self.report(path).sections["pingpong"][2], ["1 MiB", "977", "1.07"])
        self.assertIn("w:1: left out: column 1", self.job.stderr)

    def test_a_reduction_is_no_round_trip_and_takes_its_slowest_rank(self):
        log = "mpirun ./reduce_gpu 1 10\nresult: 3.000000e+00\n"
        log += "TIME 1 : 4e-05 (average 4e-03 msec)\nTIME 0 : 2e-05 (average 2e-03 msec)\n"
        rows = self.report(self.write("log", log)).sections["reduce, gpu-gpu"]
        self.assertEqual(rows[2:], [["8 B", "4.00", "0.00200"]])

    def test_a_table_in_other_units_is_refused(self):
        self.assert_refused("Size,Latency (us)\n1024,1.5\n", "names another unit")

    def test_a_log_without_sizes(self):
        log = "gpu2gpu\nTIME 0 : 2e-03 (average 2e-02 msec, min 1e-02 msec, max 5e-02 msec)\n"
        self.assert_refused(log, "bad:2: the log does not state the size: give --doubles")
        rows = self.report(self.write("log", log), "--doubles=128").sections["pingpong, gpu-gpu"]
        self.assertEqual(rows[2][:2], ["1 KiB", "10.0"])

    def test_damage(self):
        self.assert_refused(COMM_BENCH[:100], "bad:3: the TIME line is cut short")
        self.assert_refused(COMM_BENCH.replace("131072 10", "5 10"), "bad:3: the bandwidth is not")


if __name__ == "__main__":
    unittest.main()
