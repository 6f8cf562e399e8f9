"""What the tests of weir-report share: running it, and reading its page as a browser would."""

import contextlib
import io
import os
import runpy
import subprocess
import tempfile
import unittest
from html.parser import HTMLParser
from pathlib import Path
from unittest import mock

REPORT = os.environ["TEST_REPORT"]
SKIPPED = 77

BENCH_CSV = """\
benchmark,memory,peer_memory,mode,bytes,median_us,min_us,max_us,gb_per_s,label,cuda_driver
pingpong,gpu,gpu,mpi,8,15.0000,14.5000,16.0000,0.000533,"first",13.0
pingpong,gpu,gpu,mpi-staged,8,10.0000,9.5000,11.0000,0.000800,"first",13.0
pingpong,gpu,gpu,weir-stream,8,4.0000,3.9000,4.1250,0.002000,"first",13.0
pingpong,gpu,gpu,mpi-staged,67108864,8192.0000,8100.0000,8200.0000,8.192000,"first",13.0
pingpong,gpu,gpu,weir-stream,67108864,64.0000,63.0000,65.0000,1048.576000,"first",13.0
"""

WAITING_CSV = """\
benchmark,memory,peer_memory,mode,bytes,median_us,wait_ms,operation,state,compute,compute_us,\
together_us,slowdown,hidden_share,outcome
overlap,gpu,host,weir-stream,8,5.0,,plan,waiting,dgemm,2000.0,2100.0,1.0500,,ok
overlap,gpu,host,weir-stream,8,5.0,,plan,waiting,hgemm,200.0,250.0,1.2500,,ok
overlap,gpu,host,weir-stream,8,5.0,,plan,overlapped,fma,4.0,10.0,,-0.2500,ok
overlap,gpu,host,weir-stream,1048576,100.0,,plan,waiting,dgemm,2000.0,62000.0,31.0000,,deadline
overlap,gpu,host,weir-stream,1048576,100.0,,plan,waiting,hgemm,200.0,,,,deadlock
overlap,gpu,host,weir-stream,1048576,100.0,,plan,overlapped,fma,110.0,130.0,,0.8000,ok
idle,host,host,mpi,8,1.5,0,,,,,,,,
idle,host,host,weir-now,8,0.5,0,,,,,,,,
idle,host,host,mpi,8,15.5,50,,,,,,,,
idle,host,host,weir-now,8,99.5,50,,,,,,,,
"""

PROFILE_CSV = """\
record,ranks,rank,peer,operation,memory,path,size,calls,bytes,seconds
calls,3,0,,MPI_Send,device,eager,8,100,800,0.250000000
calls,3,0,,MPI_Send,device,eager,1024,2,2048,0.250000000
calls,3,2,,MPI_Send,device,eager,8,1,8,1.000000000
calls,3,2,,MPI_Wait,,,,100,0,0.003000000
traffic,3,0,1,,,,,102,2848,
traffic,3,2,0,,,,,1,8,
"""


class Page(HTMLParser):
    """`sections` has the rows of text under each heading."""

    def __init__(self, html):
        super().__init__()
        self.sections, self.tags, self.addresses = {}, set(), []
        self.rows, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]
        self.text = ""
        if tag == "tr":
            self.rows.append([])

    def handle_data(self, data):
        self.text += data

    def handle_endtag(self, tag):
        if tag == "h2":
            self.rows = self.sections[self.text] = []
        elif tag in ("td", "th"):
            self.rows[-1].append(self.text)


class ReportCase(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.out = self.folder / "out"

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def run_report(self, *arguments, plots=False):
        """In this process, as starting Python would take longer than the report."""
        command = [REPORT, "--out", self.out, *arguments, *([] if plots else ["--no-plots"])]
        with (
            mock.patch("sys.argv", [str(word) for word in command]),
            contextlib.redirect_stdout(io.StringIO()) as stdout,
            contextlib.redirect_stderr(io.StringIO()) as stderr,
            self.assertRaises(SystemExit) as ending,
        ):
            runpy.run_path(REPORT)
        status = ending.exception.code
        return subprocess.CompletedProcess(command, status, stdout.getvalue(), stderr.getvalue())

    def report(self, *arguments, plots=False):
        self.job = self.run_report(*arguments, plots=plots)
        self.assertEqual(self.job.returncode, 0, self.job.stderr)
        self.assertEqual(self.job.stdout, f"{self.out / 'report.html'}\n")
        return Page((self.out / "report.html").read_text(encoding="utf-8"))

    def assert_refused(self, content, text, *arguments):
        job = self.run_report(self.write("bad", content), *arguments)
        self.assertIn(text, job.stderr)
        self.assertEqual((job.returncode, job.stderr.count("\n")), (1, 1), job.stderr)
