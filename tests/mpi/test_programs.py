"""Unchanged programs: built with the wrappers of an installation that has moved, or preloaded."""

import os
import shlex
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).parent
LAUNCH = os.environ["TEST_LAUNCH"]
BUILD = Path(os.environ["TEST_BUILD"])
MPICC = os.environ["TEST_MPICC"]
AWARE = os.environ["TEST_CUDA_AWARE"]
FLAGS = [f"-fsanitize={names}" for names in os.environ["TEST_SANITIZE"].split()]
THROUGH_WEIR = "received 1 messages"

os.environ.update(OMPI_MCA_odls_base_sigkill_timeout="0", WEIR_LOG="info")


def run(*command, **variables):
    return subprocess.run(
        command, env=os.environ | variables, capture_output=True, text=True, check=False
    )


class Programs(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory()
        cls.addClassCleanup(folder.cleanup)
        cls.folder = Path(folder.name)
        for part in "src", "compat/mpi":
            command = "cmake", "--install", BUILD / part, "--prefix", cls.folder / "first"
            subprocess.run(command, check=True, capture_output=True)
        cls.prefix = (cls.folder / "first").rename(cls.folder / "moved here")

    def succeed(self, *command, **variables):
        job = run(*command, **variables)
        self.assertEqual(job.returncode, 0, job.stdout + job.stderr)
        return job

    def build(self, compiler, *arguments):
        program = self.folder / self.id()
        self.succeed(compiler, *FLAGS, *arguments, "-o", program)
        return program

    def assert_ring(self, *command, launcher=LAUNCH, ranks="2", **variables):
        job = self.succeed(launcher, ranks, *command, **{"WEIR_MPI": "always"} | variables)
        self.assertIn("rank 0 got 1", job.stdout)
        self.assertIn("rank 1 got 0", job.stdout)
        self.assertNotIn("warning", job.stderr)
        return job

    def assert_aware(self, job):
        self.assertIn(f"macro {AWARE}, query {AWARE}", job.stdout)
        self.assertIn(THROUGH_WEIR, job.stderr)

    def test_c_in_two_steps_through_a_link(self):
        link = self.folder / "cc"
        link.symlink_to(self.prefix / "bin/weir-mpicc")
        self.succeed(link, "-Wall", "-Werror", "-c", HERE / "ring.c", "-o", self.folder / "ring.o")
        self.assert_aware(self.assert_ring(self.build(link, self.folder / "ring.o"), "leave-open"))

    @unittest.skipUnless(shutil.which("g++"), "no g++")
    def test_cxx(self):
        compiler = self.prefix / "bin/weir-mpicxx"
        self.assert_aware(self.assert_ring(self.build(compiler, "-xc++", HERE / "ring.c")))

    @unittest.skipUnless(shutil.which("gfortran"), "no gfortran")
    def test_fortran(self):
        program = self.build(self.prefix / "bin/weir-mpifort", HERE / "ring.f90")
        self.assertIn(THROUGH_WEIR, self.assert_ring(program).stderr)

    @unittest.skipUnless(shutil.which("pkg-config"), "no pkg-config")
    def test_pkg_config(self):
        (self.folder / "plain").symlink_to(self.prefix)  # pkg-config mangles spaces
        path = str(self.folder / "plain/lib/pkgconfig")
        job = self.succeed("pkg-config", "--cflags", "--libs", "weir-mpi", PKG_CONFIG_PATH=path)
        self.assert_aware(
            self.assert_ring(self.build(MPICC, HERE / "ring.c", *shlex.split(job.stdout)))
        )

    if not FLAGS:  # a sanitizer's library must be loaded first

        def test_preloaded(self):
            command = (
                "env",
                f"LD_PRELOAD={BUILD}/lib/libweir-mpi.so",
                self.build(MPICC, HERE / "ring.c"),
            )
            self.assertIn(THROUGH_WEIR, self.assert_ring(*command).stderr)
            quiet = "never" if Path("/dev/nvidiactl").exists() else "auto"
            self.assertEqual(self.assert_ring(*command, WEIR_MPI=quiet).stderr, "")
            job = run(LAUNCH, "1", *command, WEIR_MPI="sometimes")
            self.assertNotEqual(job.returncode, 0)
            self.assertIn("WEIR_MPI=sometimes: expected auto|always|never", job.stderr)

        def test_beside_a_job_without_the_layer(self):
            program = self.build(MPICC, HERE / "spawn.c")
            if run(LAUNCH, "1", program, TEST_DEADLINE="20").returncode != 0:
                self.skipTest("this MPI cannot spawn")
            preload = f"LD_PRELOAD={BUILD}/lib/libweir-mpi.so"
            job = self.succeed(LAUNCH, "1", "env", preload, program, WEIR_MPI="always")
            self.assertEqual(job.stdout.count("2 processes"), 2)

    def test_funneled_on_two_hosts(self):
        launcher = HERE.parent / "two_hosts"
        if run(launcher, "1", "true").returncode == 77:
            self.skipTest("no namespaces")
        program = self.build(self.prefix / "bin/weir-mpicc", HERE / "ring.c")
        job = self.assert_ring(program, launcher=launcher, ranks="1")
        self.assertIn("received 1 messages straight from the network", job.stderr)


if __name__ == "__main__":
    unittest.main()
