"""Programs that end without cleaning up. None may hang, crash or lose data."""

import os
import subprocess
import sys
import textwrap
import unittest

START = """
import sys, threading, time
import weir
from mpi4py import MPI
comm = weir.Comm(MPI.COMM_WORLD)
words = memoryview(bytearray(24)).cast("q")
halo = comm.halo(words, ranks=[2])
window = comm.window(words)
"""

# Rank 0 ends first. Rank 1 still needs its stream, its request and its window.
UNFINISHED = """
large = 1 << 20
if comm.rank == 0:
    words[1] = 7
    stream = weir.HostStream()
    stream.call(lambda: time.sleep(0.1))
    comm.send(b"a" * large, 1, stream=stream)
    comm.isend(b"b" * large, 1, 1)
else:
    got, word = memoryview(bytearray(2 * large)), memoryview(bytearray(8)).cast("q")
    comm.recv(got[:large], 0)
    comm.recv(got[large:], 0, 1)
    time.sleep(0.2)
    window.get(word, 0, 8)
    print("got", got == b"a" * large + b"b" * large, word[0])
"""


def run(program, *options, **variables):
    return subprocess.run(
        [
            os.environ["TEST_LAUNCH"],
            "2",
            sys.executable,
            "-B",
            *options,
            "-c",
            START + textwrap.dedent(program),
        ],
        env=os.environ
        | {"TEST_DEADLINE": "100", "OMPI_MCA_odls_base_sigkill_timeout": "0"}
        | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )


class Exits(unittest.TestCase):
    def test_unfinished_work(self):
        job = run(UNFINISHED)
        self.assertEqual((job.stdout, job.returncode), ("got True 7\n", 0))

    def test_finalize_between_nodes(self):
        ending = """
MPI.Finalize()
try:
    halo.run()
except weir.StateError:
    comm.destroy()
else:
    sys.exit("the plan ran")
"""
        job = run(UNFINISHED + ending, WEIR_RANKS_PER_NODE="1")
        self.assertEqual((job.stdout, job.returncode), ("got True 7\n", 0))

    def test_a_daemon_thread_waits(self):
        job = run("""
            threading.Thread(target=comm.probe, args=[comm.rank], daemon=True).start()
            time.sleep(0.1)
        """)
        self.assertEqual((job.stdout, job.returncode), ("", 0))

    def test_an_exception_ends_the_others(self):
        job = run("comm.recv(words, 0 * (1 // comm.rank))")
        self.assertRegex(job.stdout, "ZeroDivisionError")
        self.assertRegex(job.stdout, "AbortedError: rank 0 aborted")
        self.assertEqual(job.returncode, 1)

    def test_a_timeout_names_the_plan(self):
        program = """
            halo.set_name("pressure")
            halo.run() if comm.rank else MPI.COMM_WORLD.Barrier()
        """
        job = run(program, "-m", "mpi4py", WEIR_TIMEOUT="1")
        self.assertRegex(job.stdout, "TimedOutError: .* plan pressure")

    def test_mpi4py_still_aborts_the_job(self):
        job = run("sys.exit(3) if comm.rank else MPI.COMM_WORLD.recv()", "-m", "mpi4py")
        self.assertEqual(job.returncode, 3, job.stdout)


if __name__ == "__main__":
    unittest.main()
